# The real readers of what `wperf export` writes. The Firefox Profiler's needs Node 24.
apt_install chromium libxml2-utils
conda_install readers duckdb-cli=1.5 go-nocgo=1.26 nodejs=24
(
    cd "$WPERF_TOOLS"
    export PATH=$PWD/readers/bin:$PATH
    # This is the program that `go tool pprof` builds and runs.
    [[ -x pprof ]] || CGO_ENABLED=0 go build -o pprof cmd/pprof
    [[ -d viewers/node_modules ]] ||
        npm install --silent --prefix viewers speedscope@1.25.0 @firefox-devtools/profiler-cli@0.10.0
)
