//! How to run a plan.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

/// How to run a plan. Start from the default, and set what you need.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The program to measure on the target, and its arguments. Empty for none.
    pub workload: Vec<String>,
    /// The longest that measuring may last.
    pub timeout: Option<Duration>,
    /// The tool's program on this machine, which is pushed to a target that lacks it.
    pub push: Option<PathBuf>,
    /// The folder on the target in which the run gets a folder of its own.
    pub remote_dir: Option<String>,
    /// Whether to pull the binaries that the samples need as well.
    pub binaries: bool,
    /// A target that hears nothing from this machine for between one and two times this long
    /// ends the run. One that is silent for four times this long counts as lost.
    pub patience: Duration,
    /// Ends the run from another thread.
    pub stop: Stop,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            workload: Vec::new(),
            timeout: None,
            push: None,
            remote_dir: None,
            binaries: false,
            patience: Duration::from_secs(30),
            stop: Stop::default(),
        }
    }
}

/// A way to end a run from another thread. Its clones share one state.
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<AtomicU8>);

impl Stop {
    const REQUESTED: u8 = 1;
    const ABANDONED: u8 = 2;

    /// Ends the measuring. The post commands still run, and the results can be pulled.
    pub fn request(&self) {
        self.0.fetch_max(Self::REQUESTED, Ordering::Relaxed);
    }

    /// Hangs up at once. The target ends what is running, and keeps the data.
    pub fn abandon(&self) {
        self.0.store(Self::ABANDONED, Ordering::Relaxed);
    }

    pub(crate) fn is_requested(&self) -> bool {
        self.0.load(Ordering::Relaxed) >= Self::REQUESTED
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        self.0.load(Ordering::Relaxed) == Self::ABANDONED
    }
}
