//! Sampling CPU time less often while context switches are dense.
//!
//! A clock event restarts its timer at each switch. If that timer is due before the kernel's own
//! tick, the hardware's is set anew too, which in a virtual machine costs several times what the
//! switch does. The rate of an inherited event cannot be changed, so each clock has a slow copy,
//! and one of the two runs. A sample weighs its own period, so shares stay true.
//!
//! Each thread's first sample comes after a whole period. So the slow copy runs only while no threads
//! are being started, and once the switches have gone on for long enough to make up for that loss.

use std::io;
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;
use wperf_profile::{Code, Diagnostic};

use crate::linux::overflow::events::{Events, SLOW_FREQUENCY};

/// How long switches must have been dense for the rate to fall, for each thread that makes them.
const DENSE_TIME: Duration = Duration::from_millis(20);
/// How long they must have been sparse for it to rise again.
const SPARSE_TIME: Duration = Duration::from_millis(20);

/// Which copy of the clocks runs.
pub struct ClockRate {
    is_slow: bool,
    /// When the switches last suited that.
    suited: Instant,
    /// The threads that have switched since then.
    threads: FxHashSet<u32>,
    /// Whether a thread or a process has begun since the last adjustment.
    has_forked: bool,
}

impl ClockRate {
    pub fn new() -> Self {
        let (is_slow, threads, has_forked) = Default::default();
        Self { is_slow, suited: Instant::now(), threads, has_forked }
    }

    pub fn note_switches(&mut self, tids: impl Iterator<Item = u32>) {
        self.threads.extend(tids);
    }

    pub fn note_fork(&mut self) {
        self.has_forked = true;
    }

    /// Changes to the rate that suits the switches. Says whether the slow one is in force.
    pub fn adjust(&mut self, is_dense: bool, events: &Events) -> io::Result<bool> {
        let (wants_slow, delay) = match (std::mem::take(&mut self.has_forked), is_dense) {
            (true, _) => (false, Duration::ZERO),
            (false, false) => (false, SPARSE_TIME),
            (false, true) => {
                (!events.slow_clocks.is_empty(), DENSE_TIME * self.threads.len() as u32)
            }
        };
        if wants_slow != self.is_slow && self.suited.elapsed() >= delay {
            self.is_slow = wants_slow;
            run_clocks(events, wants_slow)?;
        }
        if wants_slow == self.is_slow {
            self.suited = Instant::now();
            self.threads.clear();
        }
        Ok(self.is_slow)
    }
}

/// Runs the slow copy of each clock, or else the usual one.
fn run_clocks(events: &Events, slow: bool) -> io::Result<()> {
    let has_copy = |planned| events.slow_clocks.iter().any(|it| it.planned == planned);
    let usual = events.sampled.iter().filter(|it| has_copy(it.planned)).map(|it| (it, !slow));
    let mut clocks = usual.chain(events.slow_clocks.iter().map(|it| (it, slow)));
    clocks.try_for_each(|(clock, runs)| if runs { clock.fd.enable() } else { clock.fd.disable() })
}

/// Says that the slow rate was in force for `time`.
pub fn warning(time: Duration) -> Option<Diagnostic> {
    (!time.is_zero()).then(|| {
        Code::RequestAdjusted.with(format!(
            "for {:.2} s of dense context switches the CPU was sampled {SLOW_FREQUENCY} times a \
             second, to slow the program less; those samples weigh more, and -F fixes the rate",
            time.as_secs_f64()
        ))
    })
}
