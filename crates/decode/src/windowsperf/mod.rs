//! WindowsPerf's JSON.
