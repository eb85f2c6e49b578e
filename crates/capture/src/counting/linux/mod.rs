//! Counting through perf_event.

/// Counts on Linux.
pub struct LinuxCounter;

impl super::Counter for LinuxCounter {}
