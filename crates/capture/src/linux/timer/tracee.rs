//! A thread while it is traced, and when to let it go.
//!
//! Most are traced for one stop. A guarded one is also stopped at each system call, so that any
//! signal that cuts a call short is seen and undone. A stop for the signal alone would not do:
//! a thread that the kernel has woken for a signal returns `EINTR` even if another takes it first.

use std::time::{Duration, Instant};

use wperf_profile::Arch;

use super::process::Memory;
use super::ptrace::{self, Event};
use super::registers::{RegisterFile, Syscall};
use super::restart::{self, Repair, Restart};
use super::thread;

/// A wait that is younger than this is simply made again, and times out that much later.
pub const YOUNG_WAIT: Duration = Duration::from_millis(2);

pub struct Tracee {
    pub pid: u32,
    /// Whether it has been asked to stop, and whether that is for a sample.
    pub is_stopping: bool,
    pub is_sample_due: bool,
    pub is_guarded: bool,
    /// How many more stops it stays guarded for, when nothing else keeps it so.
    pub spare_stops: u32,
    /// The wait that it was found in, if it has not stopped since.
    pub asleep: Option<Asleep>,
    /// The call that it has been seen to enter, and when.
    call: Option<(Syscall, Instant)>,
    /// When the call began that the next stop is to repair.
    cut_call: Option<Instant>,
    pub restart: Option<Box<Restart>>,
}

/// A wait that the thread was first seen in at `seen`, and that had begun by `since`.
#[derive(Clone, Copy)]
pub struct Asleep {
    pub seen: Instant,
    pub since: Instant,
    /// The thread's [`thread::sleep_count`] in that wait.
    pub sleep_count: u64,
}

/// The `pc`, `sp` and result with which a transfer returned.
pub type ReturnPoint = (u64, u64, i64);

fn return_point(file: &RegisterFile) -> ReturnPoint {
    let registers = file.registers();
    (registers.pc, registers.sp, file.result())
}

/// A stop of a traced thread.
pub struct Stop<'a> {
    pub tid: u32,
    pub event: Event,
    pub file: &'a RegisterFile,
    pub memory: &'a Memory,
    /// Whether a signal for another thread of its process may come to it now.
    pub is_exposed: bool,
}

impl Tracee {
    pub fn new(pid: u32) -> Self {
        Self {
            pid,
            is_stopping: false,
            is_sample_due: false,
            is_guarded: false,
            spare_stops: 0,
            asleep: None,
            call: None,
            cut_call: None,
            restart: None,
        }
    }

    /// Whether it can be left as it is when tracing ends.
    pub fn is_settled(&self) -> bool {
        match &self.restart {
            Some(restart) => restart.is_settled(),
            None => !self.is_stopping && (self.call.is_some() || self.asleep.is_some()),
        }
    }

    /// Whether this stop is on the way into a system call of the program's own.
    pub fn is_entering(&self, event: Event) -> bool {
        event == Event::Syscall && self.call.is_none() && self.restart.is_none()
    }

    /// Deals with a stop, and lets the thread go on. Says whether it is still traced. `returned`
    /// is where its last transfer ended, which may be short for a reason of its own.
    pub fn resume(&mut self, stop: &Stop, returned: &mut Option<ReturnPoint>) -> bool {
        self.is_stopping = false;
        self.spare_stops = self.spare_stops.saturating_sub(1);
        let is_kept = self.is_guarded && (stop.is_exposed || self.spare_stops > 0);
        let stays = self.handle(stop, is_kept, returned)
            && stop.event != Event::GroupStop
            && stop.file.arch() == Arch::NATIVE;
        match stays {
            true => ptrace::run_to_syscall(stop.tid, stop.event),
            false => ptrace::detach(stop.tid, stop.event),
        }
        stays
    }

    fn handle(&mut self, stop: &Stop, is_kept: bool, returned: &mut Option<ReturnPoint>) -> bool {
        let &Stop { tid, event, file, memory, .. } = stop;
        if let Some(restart) = &mut self.restart {
            let Some(file) = restart.step(tid, event, memory) else { return true };
            // An io_uring's calls all return alike, and its queue shows which are over.
            let is_transfer =
                file.result() > 0 && file.system_call().number != libc::SYS_io_uring_enter;
            *returned = is_transfer.then(|| return_point(&file));
            self.restart = None;
            return is_kept;
        }
        if self.is_entering(event) {
            *returned = None;
            return self.enter(file.system_call(), is_kept);
        }
        if let Some((call, began)) = self.call.take() {
            // Only a stop on the way to a signal can have a call made again.
            self.cut_call =
                restart::is_cut_short(tid, &call, file.result(), memory).then_some(began);
            self.is_stopping = self.cut_call.is_some() && ptrace::interrupt(tid).is_ok();
            return self.is_stopping || is_kept;
        }
        let began = self.cut_call.take().or_else(|| self.take_wait(tid));
        returned.take_if(|point| *point != return_point(file));
        if returned.is_some() {
            return is_kept;
        }
        match restart::repair(tid, event, file, memory, began) {
            Repair::NotNeeded => is_kept,
            // Guarding it anew on each tick would start its timeout again for ever.
            Repair::Repeated => self.is_guarded,
            Repair::Begun(restart) => {
                self.restart = Some(restart);
                true
            }
        }
    }

    /// Detaching acts like a signal, so it waits for the end of any call that this could cut short.
    fn enter(&mut self, call: Syscall, is_kept: bool) -> bool {
        self.call = Some((call, Instant::now()));
        // Set-user-ID has no effect on a traced thread.
        let is_exec = matches!(call.number, libc::SYS_execve | libc::SYS_execveat);
        !is_exec && (is_kept || !call.is_resumed_by_kernel())
    }

    /// When the wait began that the thread was found in, if that is the one that it stopped in.
    fn take_wait(&mut self, tid: u32) -> Option<Instant> {
        let Asleep { since, sleep_count, .. } = self.asleep.take()?;
        (thread::sleep_count(tid)? <= sleep_count + 1 && since.elapsed() > YOUNG_WAIT)
            .then_some(since)
    }
}
