//! Finds the target's threads, and attaches to each only for as long as it takes to read it.

mod guards;
mod signals;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use self::guards::Guard;
use super::affinity::{self, Affinity};
use super::jitter::jittered;
use super::process::Memory;
use super::ptrace::{self, Event};
use super::registers::RegisterFile;
use super::sampler::{Next, Thread, ThreadSampler};
use super::sanitizer;
use super::tracee::{ReturnPoint, Stop, Tracee};
use crate::linux::procfs::{self, Status};
use crate::linux::{Subject, sys};

/// About how many nanoseconds a thread runs on after we come to its core, before we look at it.
const SETTLING_TIME: u64 = 40_000;

pub struct Tracer<'a> {
    sampler: ThreadSampler<'a>,
    threads: FxHashMap<u32, Followed>,
    traced: FxHashMap<u32, Tracee>,
    /// Whether the target ends with the run.
    is_launched: bool,
    /// By process, the signal targets whose siblings have been guarded on this tick.
    guarded: FxHashMap<u32, BTreeSet<u32>>,
    /// When this tick began, and how many threads it has woken only to guard them.
    ticked: Instant,
    wakes: u32,
    scanned: Instant,
    next_scan: Instant,
}

struct Followed {
    thread: Thread,
    guard: Guard,
    returned: Option<ReturnPoint>,
}

impl<'a> Tracer<'a> {
    /// Begins to follow the threads of `subject`, which were started at `launched`, if by us.
    pub fn new(sampler: ThreadSampler<'a>, subject: &Subject, launched: Option<Instant>) -> Self {
        let now = Instant::now();
        let mut tracer = Self {
            sampler,
            threads: FxHashMap::default(),
            traced: FxHashMap::default(),
            is_launched: launched.is_some(),
            guarded: FxHashMap::default(),
            ticked: now,
            wakes: 0,
            scanned: now,
            next_scan: now,
        };
        tracer.find_threads(subject, launched);
        tracer
    }

    /// Samples each thread, or asks it to stop for that.
    pub fn tick(&mut self, subject: &Subject) {
        if Instant::now() >= self.next_scan {
            self.find_threads(subject, Some(self.scanned));
        }
        self.guarded.clear();
        (self.ticked, self.wakes) = (Instant::now(), 0);
        let mut by_core = BTreeMap::<u32, Vec<u32>>::new();
        for tid in Vec::from_iter(self.threads.keys().copied()) {
            let core = self.threads[&tid].thread.core_to_visit();
            match core.filter(|_| affinity::can_be_preempted(tid)) {
                Some(core) => by_core.entry(core).or_default().push(tid),
                None => self.visit(tid),
            }
        }
        self.renew_guards();
        let affinity = by_core.keys().next().and_then(|_| Affinity::current());
        for (core, tids) in by_core {
            while let Some((tid, event)) = ptrace::try_wait() {
                self.handle(tid, event);
            }
            if affinity.as_ref().is_some_and(|affinity| affinity.move_to(core)) {
                // Our arrival was a request from another core too.
                std::thread::sleep(jittered(SETTLING_TIME));
            }
            tids.into_iter().for_each(|tid| self.visit(tid));
        }
        for (&tid, tracee) in &self.traced {
            if tracee.restart.as_ref().is_some_and(|restart| restart.needs_waking()) {
                let _ = ptrace::interrupt(tid);
            }
        }
        self.sampler.end_tick();
    }

    fn visit(&mut self, tid: u32) {
        let Some(Followed { thread, .. }) = self.threads.get_mut(&tid) else { return };
        let is_awaited = |tracee: &Tracee| tracee.is_stopping || tracee.restart.is_some();
        // An exec by another thread replaces a traced one without any event.
        if self.traced.get(&tid).is_some_and(is_awaited) && Status::of(tid).tracer().is_none() {
            self.traced.remove(&tid);
        }
        let tracee = self.traced.get(&tid);
        if tracee.is_some_and(|tracee| tracee.is_sample_due) || thread.is_visited(self.ticked) {
            return;
        }
        match self.sampler.visit(thread, tracee.is_some()) {
            Next::Nothing => {}
            Next::Forget => _ = self.threads.remove(&tid),
            Next::Stop => {
                let pid = thread.pid();
                // The first thread may have started another since it was looked at.
                if tid == pid || thread.is_signal_target() {
                    self.guard_process(pid, tid);
                }
                match self.stop(pid, tid) {
                    Some(tracee) => tracee.is_sample_due = true,
                    None => self.miss(tid),
                }
            }
        }
    }

    fn miss(&mut self, tid: u32) {
        if let Some(followed) = self.threads.get_mut(&tid) {
            self.sampler.miss(&mut followed.thread);
        }
    }

    /// Asks a thread to stop, unless it cannot be traced.
    fn stop(&mut self, pid: u32, tid: u32) -> Option<&mut Tracee> {
        if !self.traced.contains_key(&tid) || ptrace::interrupt(tid).is_err() {
            self.traced.remove(&tid);
            seize(pid, tid)?;
            // If the thread has exited meanwhile, `wait` says so.
            let _ = ptrace::interrupt(tid);
        }
        let tracee = self.traced.entry(tid).or_insert_with(|| Tracee::new(pid));
        tracee.is_stopping = true;
        Some(tracee)
    }

    /// Adds the threads that are new. They began after `previous`, or with none before the run.
    fn find_threads(&mut self, subject: &Subject, previous: Option<Instant>) {
        /// Looking takes at most one part in this many of the time.
        const SHARE: u32 = 10;
        let cpu_before = sys::thread_cpu_time();
        self.scanned = Instant::now();
        // The orphans of an attached process are no longer among its descendants.
        let known = self.threads.values().map(|followed| followed.thread.pid());
        let processes: BTreeSet<u32> = known.chain(subject.processes()).collect();
        processes.into_iter().for_each(|pid| self.add_threads(pid, previous));
        self.next_scan = self.scanned + (sys::thread_cpu_time() - cpu_before) * SHARE;
    }

    fn add_threads(&mut self, pid: u32, after: Option<Instant>) {
        for tid in procfs::threads(pid) {
            self.threads.entry(tid).or_insert_with(|| Followed {
                thread: self.sampler.add(pid, tid, after),
                guard: Guard::default(),
                returned: None,
            });
        }
    }

    /// Deals with a traced thread that has stopped or exited.
    pub fn handle(&mut self, tid: u32, event: Event) {
        let tracee = self.traced.remove(&tid);
        if event == Event::Exited {
            return;
        }
        let (Some(mut tracee), Ok(file)) = (tracee, RegisterFile::read(tid)) else {
            return ptrace::detach(tid, event);
        };
        let (memory, mut forgotten) = (Memory::open(tid), None);
        if let Some(Followed { thread, guard, .. }) = self.threads.get_mut(&tid) {
            if tracee.is_entering(event) {
                thread.enter_call(&file);
            }
            if std::mem::take(&mut tracee.is_sample_due) {
                self.sampler.read_stopped(thread, &file, &memory);
            }
            guard.note_stop(tid, thread, &file, &memory);
        }
        self.catch_woken(tracee.pid);
        // A first thread that is traced may itself be waiting for us.
        if tid != tracee.pid && !self.traced.contains_key(&tracee.pid) {
            signals::let_first_thread_take_them(tracee.pid, tid);
        }
        let is_exposed = tracee.is_guarded && self.is_exposed(tracee.pid);
        let stop = Stop { tid, event, file: &file, memory: &memory, is_exposed };
        let returned = self.threads.get_mut(&tid).map_or(&mut forgotten, |it| &mut it.returned);
        if tracee.resume(&stop, returned) {
            self.traced.insert(tid, tracee);
        } else {
            // The next stop of a signal target must guard it anew.
            self.guarded.remove(&tracee.pid);
        }
    }

    /// Ends the restarted calls whose timeouts have passed, and says when the next one does.
    pub fn enforce_timeouts(&mut self) -> Option<Instant> {
        let now = Instant::now();
        let pending = self.traced.iter_mut().filter_map(|(&tid, tracee)| {
            let restart = tracee.restart.as_mut()?;
            if restart.deadline()? <= now {
                restart.end(tid);
            }
            restart.deadline()
        });
        pending.min()
    }

    /// Whether any thread has been asked to stop, and has not yet.
    pub fn awaits_stops(&self) -> bool {
        self.traced.values().any(|tracee| tracee.is_stopping)
    }

    /// How many threads it follows.
    pub fn thread_count(&self) -> usize {
        self.threads.len()
    }

    /// Whether every thread that is traced can be left as it is.
    pub fn is_settled(&self) -> bool {
        self.traced.values().all(Tracee::is_settled)
    }

    /// Whether any transfer, or wait for an io_uring, is still being finished.
    pub fn has_transfers(&self) -> bool {
        self.traced.values().flat_map(|it| &it.restart).any(|it| it.needs_tracer())
    }

    /// Makes the transfers that are still being finished return at once, and says how many they were.
    pub fn cancel_transfers(&mut self) -> usize {
        let mut count = 0;
        for (&tid, tracee) in &mut self.traced {
            if let Some(restart) = tracee.restart.as_mut().filter(|it| it.needs_tracer()) {
                restart.end(tid);
                count += 1;
            }
        }
        count
    }

    /// Takes no more samples, and says what could not be sampled: how many threads, for how long.
    pub fn stop_sampling(&mut self) -> (usize, Duration) {
        self.threads.clear();
        for (&tid, tracee) in &mut self.traced {
            tracee.is_guarded = false;
            if !tracee.is_settled() && tracee.restart.is_none() {
                tracee.is_stopping = ptrace::interrupt(tid).is_ok();
            }
        }
        self.sampler.missed()
    }
}

fn seize(pid: u32, tid: u32) -> Option<()> {
    (!sanitizer::is_tracing_itself(pid) && ptrace::seize(tid).is_ok()).then_some(())
}

/// Fails if ptrace cannot be used on the process `pid`. It leaves the process alone.
pub fn check_access(pid: u32) -> io::Result<()> {
    // Where the call itself is allowed, it finds that the process is not traced by us.
    if let Err(error) = ptrace::interrupt(pid)
        && error.raw_os_error() != Some(libc::ESRCH)
    {
        return Err(error);
    }
    // Opening a thread's memory takes the same permission as attaching to it.
    let check = |tid: u32| match Status::of(tid).tracer() {
        Some(_) => Err(io::Error::from_raw_os_error(libc::EPERM)),
        None => std::fs::File::open(format!("/proc/{tid}/mem")).map(drop),
    };
    let threads = procfs::threads(pid);
    if threads.iter().any(|&tid| check(tid).is_ok()) { Ok(()) } else { check(pid) }
}
