//! Sampling events.

/// Takes samples.
pub trait Sampler {}
