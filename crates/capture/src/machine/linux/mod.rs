//! What a Linux machine can measure.

/// Inspects Linux.
pub struct LinuxInspector;

impl super::Inspector for LinuxInspector {}
