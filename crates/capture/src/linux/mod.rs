//! The Linux back ends.

mod child;
mod keeper;
pub mod perf_event;
pub mod procfs;
mod subject;
pub mod sys;

pub use subject::Subject;

use crate::BackendError;
use crate::sampling::{Prepared, Request, Sampler};

/// Samples on Linux.
pub struct LinuxSampler;

impl Sampler for LinuxSampler {
    fn prepare(&self, _: &Request) -> Result<Box<dyn Prepared>, BackendError> {
        Err("sampling is not built yet".into())
    }
}
