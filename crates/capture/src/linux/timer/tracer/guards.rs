//! Keeping the signals that a stop lets in from ending the waits of other threads.
//!
//! The kernel drops an ignored signal only if the thread that it is addressed to is not traced. If
//! that thread is stopped, it wakes another, whose `epoll_wait` or the like then fails. So before
//! such a signal target is stopped, the threads that could be in those calls are guarded.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::time::{Duration, Instant};

use super::{Followed, SETTLING_TIME, Tracer, seize};
use crate::linux::timer::process::Memory;
use crate::linux::timer::ptrace;
use crate::linux::timer::registers::RegisterFile;
use crate::linux::timer::sampler::Thread;
use crate::linux::timer::syscall::StopCost;
use crate::linux::timer::thread;
use crate::linux::timer::timeout::Timeout;
use crate::linux::timer::tracee::{Asleep, Tracee, YOUNG_WAIT};

/// The stops that a guarded thread may make between ticks. One that makes few calls stays guarded,
/// so its waits need no restart. One that makes many is let go, so it is not slowed.
const SPARE_STOPS: u32 = 12;
/// The stops that keep a woken thread guarded until its wait ends: for us, into the call, and out.
const WAIT_STOPS: u32 = 3;
/// How many threads that were never seen in a vulnerable call are woken for a guard on one tick.
const WAKES_PER_TICK: u32 = 4;
/// How often the threads are counted again, in a process that keeps starting more.
const GUARD_ROUNDS: u32 = 4;

/// What is known of a thread's need for a guard.
#[derive(Default)]
pub struct Guard {
    /// Whether it has been seen in a call that an ignored signal cuts short.
    is_vulnerable: bool,
    /// When it last ran before a wait that needs no guard, or that no guard could repair.
    passed_over: Option<Instant>,
    /// When it last ran before a wait after which it needs one.
    deferred: Option<Instant>,
    /// When it was last woken from a wait to be guarded.
    woken: Option<Instant>,
    /// For a signal target, how many threads its process had when they were last guarded.
    guarded_threads: u64,
}

/// What a thread is doing, as far as guarding it goes.
enum Need {
    None,
    /// It may enter a vulnerable call at any moment.
    Soon,
    /// It may do so after its wait, which a stop does not disturb.
    AfterWait,
    /// It is in one.
    Now(Timeout, Option<Asleep>),
}

impl Guard {
    /// Learns from the call that a thread has stopped in.
    pub fn note_stop(&mut self, tid: u32, thread: &Thread, file: &RegisterFile, memory: &Memory) {
        self.is_vulnerable = self.is_vulnerable
            || thread.siblings() > 0
                && file.in_system_call() == Some(true)
                && file.system_call().timeout(tid, memory).is_some();
    }

    fn need(&mut self, tid: u32, thread: &Thread, is_target: bool) -> Need {
        if self.passed_over == Some(thread.moved()) && thread.is_unmoved() {
            return Need::None;
        }
        if self.deferred == Some(thread.moved()) && !is_target && thread.is_unmoved() {
            return Need::AfterWait;
        }
        let sleep_count = thread::sleep_count(tid);
        let wait = match thread.files().wait() {
            Ok(Some(wait)) => wait,
            Ok(None) => return Need::Soon,
            Err(_) => return Need::None,
        };
        // A 32-bit thread has other numbers for its calls.
        let call = wait.call.filter(|_| wait.sp > u32::MAX.into());
        if let Some(timeout) = call.and_then(|call| call.timeout(tid, &Memory::open(tid))) {
            self.is_vulnerable = true;
            let seen = if thread.is_unmoved() { thread.moved() } else { Instant::now() };
            let is_older = !thread.has_moved() && timeout != Timeout::Never;
            let since = is_older.then(|| start_of_wait(tid, thread)).flatten().unwrap_or(seen);
            return Need::Now(
                timeout,
                sleep_count.map(|sleep_count| Asleep { seen, since, sleep_count }),
            );
        }
        // A stop does nothing to a wait for a page or a disk, which is also short.
        if thread.files().stat().is_ok_and(|stat| stat.state != 'S') {
            return Need::Soon;
        }
        // That state may be of a later wait.
        if thread.files().wait().is_ok_and(|now| now != Some(wait)) {
            return Need::Soon;
        }
        let is_harmless = call.is_some_and(|call| call.stop_cost(tid) == StopCost::None);
        if is_harmless && (self.is_vulnerable || !is_target) {
            self.deferred = Some(thread.moved()).filter(|_| !self.is_vulnerable);
            return if self.is_vulnerable { Need::Soon } else { Need::AfterWait };
        }
        self.passed_over = Some(thread.moved());
        Need::None
    }
}

/// When a wait began that is older than the run.
fn start_of_wait(tid: u32, thread: &Thread) -> Option<Instant> {
    let core = thread.files().stat().ok()?.core;
    let asleep = thread::time_asleep(tid, core)?;
    Instant::now().checked_sub(asleep)
}

impl Tracer<'_> {
    /// Guards the other threads of the process `pid`, whose thread `target` is to be traced.
    pub(super) fn guard_process(&mut self, pid: u32, target: u32) {
        // Two targets between them have every thread guarded.
        let targets = self.guarded.entry(pid).or_default();
        if targets.len() == 2 || !targets.insert(target) {
            return;
        }
        // Each thread that is woken may delay us, while the target starts more.
        let mut guarded = 1;
        for _ in 0..GUARD_ROUNDS {
            let Some(Followed { thread, guard, .. }) = self.threads.get_mut(&target) else { break };
            let Some(count) = thread.count_threads().filter(|&it| it != guarded) else { break };
            // A guard lasts as long as its wait, and would still be there at the exit.
            if thread.has_leak_check() {
                break;
            }
            let has_grown = std::mem::replace(&mut guard.guarded_threads, count) < count;
            let known = self.threads.values().filter(|it| it.thread.pid() == pid).count();
            if count != known as u64 {
                self.add_threads(pid, Some(self.scanned));
            }
            self.guard_siblings(pid, target);
            guarded = count;
            if has_grown {
                // More are likely. With a new timeslice, we keep the core from the count to the stop.
                std::thread::sleep(Duration::from_nanos(SETTLING_TIME));
            }
        }
    }

    fn guard_siblings(&mut self, pid: u32, target: u32) {
        let others =
            self.threads.iter().filter(|&(&tid, it)| it.thread.pid() == pid && tid != target);
        // A signal target's own stop lets signals in, so those come last. Of the others, the
        // least recently woken come first.
        let mut others = Vec::from_iter(
            others.map(|(&tid, it)| (it.thread.is_signal_target(), it.guard.woken, tid)),
        );
        others.sort_unstable();
        for (is_target, _, tid) in others {
            self.guard(pid, tid, is_target);
        }
    }

    fn guard(&mut self, pid: u32, tid: u32, is_target: bool) -> Option<()> {
        let Followed { thread, guard, .. } = self.threads.get_mut(&tid)?;
        let (mut asleep, mut may_wake, mut spare_stops) = (None, true, 0);
        if !self.traced.contains_key(&tid) {
            match guard.need(tid, thread, is_target) {
                Need::None => return None,
                // Guarding it would let in more signals than it keeps out.
                Need::Soon if is_target && !guard.is_vulnerable => return None,
                Need::Soon => {}
                Need::AfterWait if self.wakes == WAKES_PER_TICK => return None,
                Need::AfterWait => {
                    (self.wakes, spare_stops) = (self.wakes + 1, WAIT_STOPS);
                    guard.woken = Some(self.ticked);
                    // Once woken, it would be sampled as running.
                    self.visit(tid);
                }
                Need::Now(timeout, found) => {
                    // Once we have left, nothing ends a restarted wait on time.
                    let is_young = thread.has_moved() && found?.since.elapsed() <= YOUNG_WAIT;
                    may_wake = self.is_launched || timeout == Timeout::Never || is_young;
                    asleep = found;
                }
            }
        }
        let Followed { thread, guard, .. } = self.threads.get_mut(&tid)?;
        if let Entry::Vacant(entry) = self.traced.entry(tid) {
            seize(pid, tid)?;
            let is_stopping = may_wake && ptrace::interrupt(tid).is_ok();
            entry.insert(Tracee::new(pid)).is_stopping = is_stopping;
            thread.expect_timeslices(if is_stopping { 2 } else { 0 });
        }
        let tracee = self.traced.get_mut(&tid)?;
        tracee.is_guarded |= !is_target || guard.is_vulnerable;
        let spare_stops = if guard.is_vulnerable { SPARE_STOPS } else { spare_stops };
        tracee.spare_stops = tracee.spare_stops.max(spare_stops);
        tracee.asleep = tracee.asleep.or(asleep);
        Some(())
    }

    /// Guards the processes that have a signal target that is traced from an earlier tick.
    pub(super) fn renew_guards(&mut self) {
        let targets = self.traced.iter().filter(|&(&tid, _)| self.is_target(tid));
        for (pid, tid) in Vec::from_iter(targets.map(|(&tid, tracee)| (tracee.pid, tid))) {
            self.guard_process(pid, tid);
        }
        let unwoken = self.traced.values().filter(|it| it.asleep.is_some() && !it.is_stopping);
        for pid in BTreeSet::from_iter(unwoken.map(|tracee| tracee.pid)) {
            self.catch_woken(pid);
        }
    }

    /// Stops the threads of a process that were left asleep with only their signals traced, and
    /// have woken. Another thread that takes the signal first would leave them with `EINTR`.
    pub(super) fn catch_woken(&mut self, pid: u32) {
        for (&tid, tracee) in &mut self.traced {
            if tracee.pid == pid
                && let Some(Asleep { seen, .. }) = tracee.asleep
                && !tracee.is_stopping
                && let Some(Followed { thread, .. }) = self.threads.get(&tid)
                && (thread.moved() > seen || !matches!(thread.files().wait(), Ok(Some(_))))
            {
                tracee.is_stopping = ptrace::interrupt(tid).is_ok();
            }
        }
    }

    /// Whether a signal target of the process is on its way to a stop.
    pub(super) fn is_exposed(&self, pid: u32) -> bool {
        self.traced.iter().any(|(&tid, it)| it.pid == pid && it.is_stopping && self.is_target(tid))
    }

    fn is_target(&self, tid: u32) -> bool {
        self.threads.get(&tid).is_some_and(|followed| followed.thread.is_signal_target())
    }
}
