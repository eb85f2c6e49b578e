//! What this machine can measure.

#[cfg(target_os = "linux")]
pub mod linux;

/// Says what can be measured.
pub trait Inspector {}
