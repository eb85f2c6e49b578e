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

use wperf_profile::{Code, Diagnostic};

use crate::linux::overflow::events::{Events, SLOW_FREQUENCY};

/// How long switches must have been sparse for the rate to rise, and dense for each thread that
/// makes them for it to fall.
const SETTLING_TIME: Duration = Duration::from_millis(20);

/// What the target did since the last tick.
pub struct Switching {
    pub is_dense: bool,
    pub threads: u32,
    pub has_forked: bool,
}

/// Which copy of the clocks runs.
pub struct ClockRate {
    is_slow: bool,
    /// When the switches last suited that.
    suited: Instant,
}

impl ClockRate {
    pub fn new() -> Self {
        Self { is_slow: false, suited: Instant::now() }
    }

    /// Changes to the rate that suits the switches. Says whether the slow one is in force.
    pub fn adjust(&mut self, switching: Switching, events: &Events) -> io::Result<bool> {
        let is_dense = switching.is_dense && !switching.has_forked;
        let delay = SETTLING_TIME
            * if is_dense { switching.threads } else { (!switching.has_forked).into() };
        if is_dense == self.is_slow || events.slow_clocks.is_empty() {
            self.suited = Instant::now();
        } else if self.suited.elapsed() >= delay {
            (self.is_slow, self.suited) = (is_dense, Instant::now());
            let has_copy = |planned| events.slow_clocks.iter().any(|it| it.planned == planned);
            let usual = events.sampled.iter().filter(|it| has_copy(it.planned));
            let clocks = usual.map(|it| (it, !is_dense));
            for (clock, runs) in clocks.chain(events.slow_clocks.iter().map(|it| (it, is_dense))) {
                if runs { clock.fd.enable()? } else { clock.fd.disable()? }
            }
        }
        Ok(self.is_slow)
    }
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
