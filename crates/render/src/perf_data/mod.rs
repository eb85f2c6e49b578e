//! Writes a perf.data that perf reads.
