//! The set of back ends that the commands run on.

use std::time::Duration;

use crate::counting::Counter;
use crate::machine::Inspector;
use crate::sampling::Sampler;

/// Any back end's own error type. Its message names the cause and the next step.
pub type BackendError = Box<dyn std::error::Error + Send + Sync>;

/// Choices that concern WindowsPerf's driver. Other back ends ignore them.
#[derive(Clone, Debug, Default)]
pub struct BackendOptions {
    /// Take the driver from another process that holds it.
    pub force_lock: bool,
    /// Talk to a driver whose protocol is not known.
    pub allow_unknown_driver: bool,
    /// How often the driver reads and rotates its counters.
    pub count_period: Option<Duration>,
}

/// The ways to measure one machine. Making them opens nothing.
pub struct Backends {
    /// Takes samples.
    pub sampler: Box<dyn Sampler>,
    /// Counts events.
    pub counter: Box<dyn Counter>,
    /// Says what can be measured.
    pub inspector: Box<dyn Inspector>,
}

/// The back ends of the system that this program runs on.
#[cfg(target_os = "linux")]
pub fn native(_options: &BackendOptions) -> Backends {
    Backends {
        sampler: Box::new(crate::linux::LinuxSampler),
        counter: Box::new(crate::counting::linux::LinuxCounter),
        inspector: Box::new(crate::machine::linux::LinuxInspector),
    }
}

/// The back ends of the system that this program runs on.
#[cfg(windows)]
pub fn native(options: &BackendOptions) -> Backends {
    crate::windows::backends(std::sync::Arc::new(crate::windows::Windows::default()), options)
}
