//! What every command is given to work with.

use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Context as _;
use wperf_capture::{BackendOptions, Backends, Stop};

use super::common::Common;
use super::output::Output;

/// A second Ctrl-C this long after the first gives up on the report. An earlier one is a slip.
const PATIENCE: Duration = Duration::from_secs(3);
/// What shells report for a program that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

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
        let mut first_heard = None;
        let on_signal = move || {
            heard.request();
            if first_heard.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                // What has been written is a valid recording, and a launched target ends with us.
                #[allow(clippy::exit, reason = "the main thread may be stuck, as in a download")]
                std::process::exit(INTERRUPTED);
            }
        };
        Stop::sparing_nohup(|| ctrlc::set_handler(on_signal))
            .context("cannot listen for Ctrl-C")?;
        if let Some(file) = std::env::var_os("WPERF_STOP_FILE") {
            stop_when_there_is(file.into(), stop.clone());
        }
        Ok(stop)
    }
}

/// For editors on Windows, which cannot send Ctrl-C to a program that has no console.
fn stop_when_there_is(file: PathBuf, stop: Stop) {
    thread::spawn(move || {
        while !file.exists() {
            thread::sleep(Duration::from_millis(50));
        }
        stop.request();
    });
}
