apt_install gcc g++ linux-perf python3.11-dbg llvm-19 clang-19 lld-19
