//! Counts saved by perf stat, simpleperf stat and WindowsPerf.
