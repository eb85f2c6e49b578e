//! The flags that choose whose events and metrics to use.

/// The flags that choose whose events and metrics to use.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct CpuArgs {}
