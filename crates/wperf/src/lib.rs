//! Internal to wperf: A CPU profiler for Linux and Windows, Arm64 and x64, with WindowsPerf's command line.
