//! What every command is given to work with.

use anyhow::Context as _;
use wperf_capture::{BackendOptions, Backends, Stop};

use super::common::Common;
use super::output::Output;

/// What every command is given to work with.
pub struct Context {
    /// The flags that every command takes.
    pub common: Common,
    /// Where results and warnings go.
    pub output: Output,
    backends: fn(&BackendOptions) -> Backends,
}

impl Context {
    pub fn new(common: Common, backends: fn(&BackendOptions) -> Backends) -> Self {
        Self { output: Output::new(&common), common, backends }
    }

    /// The ways to measure this machine.
    pub fn backends(&self) -> Backends {
        let Common { force_lock, allow_unknown_driver, count_period, .. } = self.common;
        (self.backends)(&BackendOptions { force_lock, allow_unknown_driver, count_period })
    }

    /// From now on, Ctrl-C, SIGTERM and SIGHUP ask for a stop instead of ending this program.
    /// A command may call this once.
    pub fn stop_on_interrupt(&self) -> anyhow::Result<Stop> {
        let stop = Stop::default();
        let heard = stop.clone();
        ctrlc::set_handler(move || heard.request()).context("cannot listen for Ctrl-C")?;
        Ok(stop)
    }
}
