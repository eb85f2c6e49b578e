//! The `wperf` program.

fn main() -> std::process::ExitCode {
    wperf::cli::main(wperf_capture::native)
}
