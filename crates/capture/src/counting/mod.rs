//! Counting events.
//!
//! A back end implements [`Counter`] and [`Session`], which only start, read and stop counters.
//! [`measure`] makes plain counts, repeats and timelines out of those steps.

mod meter;
mod rounds;

use std::time::{Duration, Instant};

use wperf_pmu::{Plan, Planned, Selector, Unit};
use wperf_profile::counts::{self, Block, CountedEvent, CounterKind};
use wperf_profile::{Diagnostic, Ending, Outcome};

pub use self::meter::{Meter, Totals};
pub use self::rounds::{MeasureError, Schedule, measure};
use crate::target::Target;
use crate::{BackendError, Stop};

/// What to count.
#[derive(Clone, Debug)]
pub struct Request {
    /// Whose events. A back end that cannot tell processes apart counts the whole of `cores`.
    pub target: Target,
    /// The cores to count on, each apart, and to pin a launched program to. Empty means all.
    pub cores: Vec<u32>,
    /// The events and their groups. The back end adds the `cycle` row.
    pub plan: Plan,
    /// Whether to count in the kernel too.
    pub kernel_mode: bool,
    /// The one memory controller to count on, if not all.
    pub memory_controller: Option<u32>,
}

/// Counts events.
pub trait Counter {
    /// Makes every check that it can, and launches nothing.
    fn prepare(&self, request: Request) -> Result<Box<dyn Session>, BackendError>;

    /// The events to count when the user names none.
    fn default_events(&self) -> &'static [&'static str] {
        &["inst_retired", "br_retired", "br_mis_pred_retired", "l1d_cache", "l1d_cache_refill"]
    }
}

/// Counters that are ready for use. Dropping a session ends a program that it launched.
pub trait Session {
    /// The back end's name, such as `perf_event`.
    fn backend(&self) -> String;

    /// What is counted. The counts of [`Self::take`] index this list.
    fn events(&self) -> Vec<CountedEvent>;

    /// What the user should know about the counts so far, in whole sentences.
    fn warnings(&self) -> Vec<Diagnostic>;

    /// The target's program and arguments, where the back end knows more than the request says.
    fn command(&self) -> Option<Vec<String>> {
        None
    }

    /// Launches the target, if there is one, lets its delay pass, and starts the counters at zero.
    /// It may be called again after [`Self::finish`], to repeat the run.
    fn start(&mut self, stop: &Stop) -> Result<(), BackendError>;

    /// When the counters started, if that was some time before [`Self::start`] returned.
    fn began(&self) -> Option<Instant> {
        None
    }

    /// Waits for `limit`, which is short. Returns at once, and says how, if the target has ended.
    fn wait(&mut self, limit: Duration) -> Result<Option<Ending>, BackendError>;

    /// The counts since the start or the previous call. The counters keep running.
    fn take(&mut self) -> Result<Vec<Block>, BackendError>;

    /// When the counts of the latest [`Self::take`] end, if that is some time after it was called.
    fn ended(&self) -> Option<Instant> {
        None
    }

    /// Stops the counters and ends a launched program. Gives its CPU times, where they are known.
    fn finish(&mut self) -> Result<Outcome, BackendError>;
}

/// How a report describes an event of the plan.
pub fn describe(planned: &Planned) -> CountedEvent {
    // The kernel's numbers for `cpu-clock` and `task-clock`.
    const CLOCKS: [u64; 2] = [0, 1];
    let event = &planned.event;
    let source = match event.unit() {
        Some(Unit::Core) => CounterKind::Core,
        Some(Unit::Dsu) => CounterKind::Dsu,
        Some(Unit::DmcClk) => CounterKind::DmcClk,
        Some(Unit::DmcClkDiv2) => CounterKind::DmcClkDiv2,
        None if matches!(event.selector, Selector::Pmu { .. }) => CounterKind::Uncore,
        None => CounterKind::Kernel,
    };
    let is_clock = matches!(event.selector, Selector::Software(id) if CLOCKS.contains(&id));
    CountedEvent {
        name: event.label(),
        code: event.code().filter(|_| source != CounterKind::Kernel),
        source,
        group: planned.group,
        metrics: planned.metrics.clone(),
        unit: is_clock.then(counts::Unit::clock),
        misses_kernel: false,
        is_unscaled: false,
    }
}
