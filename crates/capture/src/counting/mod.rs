//! Counting events.

#[cfg(target_os = "linux")]
pub mod linux;

/// Counts events.
pub trait Counter {}
