//! The Linux back ends.

/// Samples on Linux.
pub struct LinuxSampler;

impl crate::sampling::Sampler for LinuxSampler {}
