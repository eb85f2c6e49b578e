//! The worker of the timer sampler.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use crate::windows::watch::Shift;
use crate::windows::{Probe, Process, Thread};

/// A thread that is being sampled.
pub struct Tracked {
    pub process: Arc<dyn Process>,
    pub thread: Arc<dyn Thread>,
    /// Its cycles when it was last probed.
    cycles: AtomicU64,
}

impl Tracked {
    pub fn new(process: Arc<dyn Process>, thread: Arc<dyn Thread>) -> Self {
        Self { process, thread, cycles: AtomicU64::new(0) }
    }

    /// Where the thread is, if it is running its own code.
    fn probe_if_busy(&self, stack_size: usize) -> Option<Probe> {
        if self.thread.cycles()? == self.cycles.load(Ordering::Relaxed) {
            return None;
        }
        let probe = self.thread.probe(stack_size);
        // A probe makes the thread run for a moment, which must not count as work.
        self.cycles.store(self.thread.cycles().unwrap_or(0), Ordering::Relaxed);
        probe.filter(|probe| !probe.in_system_call)
    }
}

/// The threads to sample. The calling thread replaces the list as they come and go.
#[derive(Default)]
pub struct Roster(Mutex<Arc<[Arc<Tracked>]>>);

impl Roster {
    pub fn get(&self) -> Arc<[Arc<Tracked>]> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn set(&self, threads: Arc<[Arc<Tracked>]>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = threads;
    }
}

/// One sample, before its addresses have modules.
pub struct Sighting {
    pub of: Arc<Tracked>,
    pub probe: Probe,
    pub time: Duration,
    /// The time since the tick before.
    pub weight: Duration,
}

/// Probes every thread at each tick.
pub struct Ticker {
    pub period: Duration,
    pub stack_size: usize,
    pub includes_waiting_threads: bool,
}

impl Ticker {
    /// Windows' high-resolution timers are no finer than this.
    pub const SHORTEST_PERIOD: Duration = Duration::from_micros(500);

    /// Ticks until the run is over, and returns how many times it did.
    pub fn run(&self, roster: &Roster, shift: &Shift<'_, Sighting>) -> u64 {
        let (mut ticks, mut previous, mut next) = (0, Duration::ZERO, self.period);
        while shift.wait_until(next) {
            let time = shift.elapsed();
            for tracked in roster.get().iter() {
                let probe = match self.includes_waiting_threads {
                    true => tracked.thread.probe(self.stack_size),
                    false => tracked.probe_if_busy(self.stack_size),
                };
                if let Some(probe) = probe {
                    shift.send(Sighting {
                        of: tracked.clone(),
                        probe,
                        time,
                        weight: time - previous,
                    });
                }
            }
            // Late ticks are not made up for. A thread that is probed again before it has had time
            // to run starves, and is seen in the same place over and over.
            let done = shift.elapsed();
            let rest = (done - time).clamp(self.period / 2, self.period);
            next = next.saturating_add(self.period).max(done + rest);
            (ticks, previous) = (ticks + 1, time);
        }
        ticks
    }
}
