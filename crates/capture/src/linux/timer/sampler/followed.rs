//! What the sampler remembers of a thread.

use std::cell::OnceCell;
use std::time::Instant;

use wperf_profile::unwind::Registers;

use super::activity::Accounted;
use crate::linux::procfs::Stat;
use crate::linux::timer::overflows::CpuClock;
use crate::linux::timer::registers::RegisterFile;
use crate::linux::timer::sanitizer;
use crate::linux::timer::thread::{Schedstat, ThreadFiles, Wait, is_signal_target};

/// What is known of a thread between ticks.
pub struct Thread {
    pub(super) pid: u32,
    pub(super) tid: u32,
    pub(super) files: ThreadFiles,
    pub(super) name: String,
    pub(super) core: u32,
    /// Its page faults, as of its last stop.
    pub(super) faults: u64,
    /// The CPU or wall time, in nanoseconds, that its samples so far stand for.
    pub(super) accounted: u64,
    /// The part of its system time that has been left out, or is too old to be.
    pub(super) kernel_time: u64,
    /// Until this changes, it has not run, and is where it was last seen.
    pub(super) idle_at: Option<Schedstat>,
    /// When it was last looked at. A wait that is new began after that.
    pub(super) visited: Option<Instant>,
    /// When it was last found to have run. A wait that it is still in had begun by then.
    pub(super) moved: Instant,
    /// Whether it has run since the run began.
    pub(super) has_moved: bool,
    /// How many other threads its process has.
    pub(super) siblings: u64,
    pub(super) is_signal_target: bool,
    /// Whether its program looks for leaks at exit.
    pub(super) has_leak_check: OnceCell<bool>,
    /// How many of its next stops are to be made from its own core, as it makes system calls.
    pub(super) local_stops: u32,
    /// The wait of its last sample, and the most timeslices that it can have had while still there.
    pub(super) sampled_wait: Option<(Wait, u64)>,
    /// The last wait that it was stopped in, and its registers there.
    pub(super) stopped_wait: Option<(Wait, Box<Registers>)>,
    /// The top of its stack at that stop, until it is next seen waiting.
    pub(super) stopped_stack: Option<Vec<u8>>,
    /// The ticks in a row on which it could not be read.
    pub(super) misses: u32,
    /// What samples it while it runs, in place of a stop.
    pub(super) clock: Option<CpuClock>,
    pub(super) has_samples: bool,
    /// For a run that records waits, what its ticks so far account for.
    pub(super) activity: Accounted,
}

impl Thread {
    pub fn pid(&self) -> u32 {
        self.pid
    }

    pub fn files(&self) -> &ThreadFiles {
        &self.files
    }

    pub fn moved(&self) -> Instant {
        self.moved
    }

    pub fn has_moved(&self) -> bool {
        self.has_moved
    }

    pub fn siblings(&self) -> u64 {
        self.siblings
    }

    /// How many threads its process has now.
    pub fn count_threads(&mut self) -> Option<u64> {
        let stat = self.files.stat().ok()?;
        self.note_siblings(&stat);
        Some(stat.threads)
    }

    pub(super) fn note_siblings(&mut self, stat: &Stat) {
        self.siblings = stat.threads.saturating_sub(1);
        // One that has had children may have another by the time that it stops.
        self.is_signal_target =
            self.is_signal_target && stat.threads > 1 || is_signal_target(self.pid, self.tid, stat);
    }

    pub fn is_visited(&self, since: Instant) -> bool {
        self.visited.is_some_and(|visited| visited >= since)
    }

    /// Allows for timeslices that we cause, so that its wait is still taken for the same one.
    pub fn expect_timeslices(&mut self, count: u64) {
        if let Some((_, most)) = &mut self.sampled_wait {
            *most += count;
        }
    }

    /// See [`crate::linux::timer::thread::is_signal_target`].
    pub fn is_signal_target(&self) -> bool {
        self.is_signal_target
    }

    /// See [`sanitizer::has_leak_check`].
    pub fn has_leak_check(&self) -> bool {
        *self.has_leak_check.get_or_init(|| sanitizer::has_leak_check(self.pid))
    }

    /// Whether it is where it was last seen.
    pub fn is_unmoved(&self) -> bool {
        self.idle_at.is_some() && self.files.schedstat() == self.idle_at
    }

    /// The core to look at it from, if that matters. Its state has no say in this, since samples
    /// would then favour the ends of its runs.
    pub fn core_to_visit(&self) -> Option<u32> {
        let is_needed = self.local_stops > 0 && self.clock.is_none() && !self.is_unmoved();
        is_needed.then(|| self.files.stat().ok().map(|stat| stat.core))?
    }

    /// Keeps the registers with which it enters a call, for the stack of a wait there.
    pub fn enter_call(&mut self, file: &RegisterFile) {
        let registers = file.registers();
        let wait = Wait { pc: registers.pc, sp: registers.sp, call: Some(file.system_call()) };
        self.stopped_wait = Some((wait, Box::new(registers)));
        self.expect_timeslices(1);
    }
}
