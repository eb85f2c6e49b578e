//! Takes the samples of one thread, and decides which of them need a stop.

mod activity;
mod followed;
mod untraced;

use std::cell::OnceCell;
use std::io::ErrorKind;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use wperf_profile::Arch;
use wperf_profile::unwind::Registers;

use self::activity::Accounted;
pub use self::followed::Thread;
use super::Clock;
use super::managed::ManagedReader;
use super::process::{Mappings, Memory};
use super::reason::Objects;
use super::registers::RegisterFile;
use super::replay::{Callers, Message, SampleHeader, ThreadState};
use super::syscall::StopCost;
use super::thread::{Schedstat, ThreadFiles, Wait};
use crate::linux::pipeline::MessageSender;
use crate::linux::{Subject, sys};
use crate::sampling::{CallGraph, Request};

/// A thread that is exiting cannot be read either, so fewer failures than this are not reported.
const REPORTED_MISSES: u32 = 3;
/// How many stops are made from a thread's own core: at first, and after one in the kernel.
const FIRST_LOCAL_STOPS: u32 = 8;
const LOCAL_STOPS: u32 = 200;
/// The bytes of a stack that hold the nearest callers of a system call, and its timeout.
const COMPARED_STACK: usize = 1024;

/// What a thread needs after [`ThreadSampler::visit`].
pub enum Next {
    Nothing,
    /// A stop, and then [`ThreadSampler::read_stopped`].
    Stop,
    /// It has exited.
    Forget,
}

pub struct ThreadSampler<'a> {
    request: &'a Request,
    sender: &'a MessageSender<'a, Message>,
    clock: Clock,
    /// Nanoseconds between samples.
    period: u64,
    began: Instant,
    target: Option<u32>,
    mappings: FxHashMap<u32, Mappings>,
    /// The nanoseconds of each thread that could not be read.
    missed: FxHashMap<u32, u64>,
    objects: Objects,
    managed: ManagedReader,
    /// Until when not to try perf_event again.
    clock_refused: Option<Instant>,
}

impl<'a> ThreadSampler<'a> {
    pub fn new(
        request: &'a Request,
        sender: &'a MessageSender<Message>,
        clock: Clock,
        period: u64,
        subject: &Subject,
    ) -> Self {
        let (mappings, missed, objects, managed, clock_refused) = Default::default();
        Self {
            request,
            sender,
            clock,
            period,
            began: subject.began(),
            target: subject.pid(),
            mappings,
            missed,
            objects,
            managed,
            clock_refused,
        }
    }

    /// A thread that started `after` that moment, or with none before the run.
    pub fn add(&self, pid: u32, tid: u32, after: Option<Instant>) -> Thread {
        let files = ThreadFiles::new(pid, tid);
        let system_time = || files.stat().map_or(0, |stat| stat.own.system.as_nanos() as u64);
        let (accounted, kernel_time) = match (self.clock, after) {
            (Clock::Cpu, None) => (files.cpu_time(), system_time()),
            (Clock::Cpu, Some(_)) | (Clock::Wall, None) => (0, 0),
            (Clock::Wall, Some(after)) => {
                (self.now().saturating_sub(after.elapsed().as_nanos() as u64 / 2), 0)
            }
        };
        let is_older = after.is_none() && self.request.off_cpu;
        let activity = Accounted::new(is_older.then(|| files.schedstat()).flatten());
        Thread {
            pid,
            tid,
            files,
            name: String::new(),
            core: 0,
            faults: 0,
            accounted,
            kernel_time,
            idle_at: None,
            visited: after,
            moved: Instant::now(),
            has_moved: after.is_some(),
            siblings: 0,
            is_signal_target: false,
            has_leak_check: OnceCell::new(),
            local_stops: FIRST_LOCAL_STOPS,
            sampled_wait: None,
            stopped_wait: None,
            stopped_stack: None,
            misses: 0,
            clock: None,
            has_samples: false,
            activity,
        }
    }

    /// Samples a thread, if that can be done without stopping it.
    pub fn visit(&mut self, thread: &mut Thread, is_traced: bool) -> Next {
        let previous = thread.visited.replace(Instant::now());
        let schedstat = thread.files.schedstat();
        // Most threads of a large program sleep, so for them this one read must do.
        if schedstat.is_some() && schedstat == thread.idle_at {
            self.repeat(thread);
            return Next::Nothing;
        }
        thread.idle_at = None;
        if previous.is_some() {
            (thread.moved, thread.has_moved) = (Instant::now(), true);
        }
        // This would otherwise be done while the thread is stopped. The target's mappings say which
        // is the program, even if only its children work.
        if thread.has_samples || Some(thread.tid) == self.target {
            self.update_mappings(thread, None);
        }
        let stat = match thread.files.stat() {
            Ok(stat) => stat,
            Err(it)
                if it.kind() == ErrorKind::NotFound || it.raw_os_error() == Some(libc::ESRCH) =>
            {
                return self.forget(thread);
            }
            Err(_) => {
                self.miss(thread);
                return Next::Nothing;
            }
        };
        thread.core = stat.core;
        thread.note_siblings(&stat);
        if thread.name != stat.name {
            // An exec renames the thread, and makes it the first.
            if thread.tid == thread.pid {
                self.mappings.entry(thread.pid).or_default().expire();
                self.objects.forget(thread.pid);
            }
            thread.has_leak_check.take();
            thread.name.clone_from(&stat.name);
            let Thread { pid, tid, .. } = *thread;
            self.sender.send(Message::Named { pid, tid, name: stat.name.clone() }, 0);
        }
        let cores = &self.request.cores;
        let is_measured = cores.is_empty() || cores.contains(&stat.core);
        if self.sample_untraced(thread, &stat, is_measured) {
            return Next::Nothing;
        }
        match (stat.state, self.clock) {
            // Its files stay until it is reaped, but its life ends here.
            ('Z' | 'X', _) if self.request.off_cpu => {
                thread.idle_at = schedstat;
                self.sender.send(Message::Exited { tid: thread.tid, time: self.now() }, 0);
            }
            ('Z' | 'X', _) => {}
            _ if !is_measured => {
                self.take_weight(thread);
            }
            ('R', _) => {
                thread.sampled_wait = None;
                return Next::Stop;
            }
            (_, Clock::Cpu) => thread.idle_at = schedstat,
            (state, Clock::Wall) => match thread.files.wait() {
                // It has woken meanwhile, and the next sample stands for this time too.
                Ok(None) => {}
                Ok(Some(wait)) => {
                    // Only a thread in an ordinary sleep would wake to be stopped.
                    // On x86-64 a stack can be walked without the other registers.
                    let is_spared =
                        is_traced || Arch::NATIVE == Arch::X86_64 && thread.is_signal_target;
                    let began_after = (state == 'S' && !is_spared).then_some(previous);
                    return self.visit_waiting(thread, wait, schedstat, began_after);
                }
                Err(_) => self.miss(thread),
            },
        }
        Next::Nothing
    }

    /// Leaves a waiting thread asleep where it can. Stopping it gives all its registers, which a
    /// walk of its stack may need, so that is done once in each wait that it would not disturb.
    /// `interruptible` holds the moment after which the wait began, if that is known.
    fn visit_waiting(
        &mut self,
        thread: &mut Thread,
        wait: Wait,
        schedstat: Option<Schedstat>,
        interruptible: Option<Option<Instant>>,
    ) -> Next {
        let timeslices = schedstat.map_or(0, |it| it.timeslices);
        let is_same = |(last, most): (Wait, u64)| {
            (last.pc, last.sp) == (wait.pc, wait.sp) && most >= timeslices
        };
        // After a stop it may have begun another wait, by the same call from another line.
        let is_unchanged = (thread.stopped_stack.take())
            .is_none_or(|top| top == Memory::open(thread.tid).read(wait.sp, COMPARED_STACK));
        if thread.sampled_wait.is_some_and(is_same) && is_unchanged {
            thread.idle_at = schedstat;
            self.repeat(thread);
            return Next::Nothing;
        }
        // A 32-bit thread has other numbers for its calls.
        let wants_registers = self.request.call_graph.is_some() && wait.sp > u32::MAX.into();
        let call = wait.call.filter(|_| wants_registers && interruptible.is_some());
        let cost = call.map_or(StopCost::Unknown, |call| call.stop_cost(thread.tid));
        // This may be the very same wait, after a spurious wake-up, so its age is not known.
        let known = thread.stopped_wait.as_ref().filter(|(last, _)| *last == wait).map(|it| *it.1);
        let may_stop = match cost {
            StopCost::None => true,
            StopCost::RestartsTimeout(limit) => {
                known.is_none() && interruptible.flatten().is_some_and(|at| at.elapsed() <= limit)
            }
            StopCost::Unknown => false,
        };
        if may_stop {
            // It takes one timeslice to stop, and another to go back to sleep.
            thread.sampled_wait = Some((wait, timeslices + 2));
            return Next::Stop;
        }
        (thread.sampled_wait, thread.idle_at) = (Some((wait, timeslices)), schedstat);
        let registers = known.unwrap_or_else(|| Registers::new(wait.pc, wait.sp));
        self.send(thread, Some((Arch::NATIVE, registers, &Memory::open(thread.tid))));
        Next::Nothing
    }

    /// Samples a thread that has stopped.
    pub fn read_stopped(&mut self, thread: &mut Thread, file: &RegisterFile, memory: &Memory) {
        let registers = file.registers();
        thread.idle_at = thread.files.schedstat();
        thread.sampled_wait.take_if(|(wait, _)| wait.sp != registers.sp);
        if let Some((wait, _)) = thread.sampled_wait {
            thread.stopped_wait = Some((wait, Box::new(registers)));
            thread.stopped_stack = Some(memory.read(wait.sp, COMPARED_STACK));
        }
        let in_call = memory.in_system_call(file);
        if thread.sampled_wait.is_none() {
            let fewer = thread.local_stops.saturating_sub(1);
            thread.local_stops = if in_call { LOCAL_STOPS } else { fewer };
        }
        let (at, accounted) = (Some((file.arch(), registers, memory)), thread.accounted);
        let is_due =
            self.clock == Clock::Wall || self.is_user_time_due(thread, file, memory, in_call);
        // A line of a script costs its system calls and page faults too.
        let in_kernel =
            if self.request.managed { thread.accounted.saturating_sub(accounted) } else { 0 };
        let weight = in_kernel + if is_due { self.take_weight(thread) } else { 0 };
        if weight > 0 {
            self.send_weighing(thread, weight, at);
        }
    }

    /// Leaves out time in the kernel, as perf_event does without -k, and says whether there is time
    /// left for a sample here.
    ///
    /// A thread stops on its way out of the kernel, so a stop after a system call or a page fault
    /// stands for time there. Such stops are more common than that time warrants, so the kernel's
    /// own coarse figure caps what is left out.
    fn is_user_time_due(
        &self,
        thread: &mut Thread,
        file: &RegisterFile,
        memory: &Memory,
        in_call: bool,
    ) -> bool {
        let cpu_time = thread.files.cpu_time();
        // After an exec, the ID may be that of a younger thread.
        thread.accounted = thread.accounted.min(cpu_time);
        let Ok(stat) = thread.files.stat() else { return false };
        let [system, tick] = [stat.own.system, sys::clock_tick()].map(|it| it.as_nanos() as u64);
        let has_faulted = std::mem::replace(&mut thread.faults, stat.faults) != stat.faults;
        if in_call || has_faulted && memory.may_be_retrying(file) {
            // Stops from another core drift to page faults as they do to calls.
            thread.local_stops = LOCAL_STOPS;
            // That figure is itself a count of ticks, with the error of one.
            let most = system + tick + (system / tick).isqrt() * tick / 2;
            let left_out =
                (cpu_time - thread.accounted).min(most.saturating_sub(thread.kernel_time));
            thread.kernel_time += left_out;
            thread.accounted += left_out;
        }
        // System time that no stop fell in must not be taken out of later code.
        thread.kernel_time = thread.kernel_time.max(system.saturating_sub(tick));
        // What exceeds the cap is the time of the faulting code, or of the code around the call.
        !in_call && cpu_time - thread.accounted >= self.period / 2
    }

    /// Samples a thread that has not moved since its last sample.
    pub fn repeat(&mut self, thread: &mut Thread) {
        match self.clock {
            // The tracker keeps a wait open until it is told otherwise.
            Clock::Wall if self.request.off_cpu => {
                if thread.activity.is_waiting {
                    self.take_weight(thread);
                }
            }
            Clock::Wall => self.send(thread, None),
            Clock::Cpu => {}
        }
    }

    /// Counts a tick on which a thread could not be read.
    pub fn miss(&mut self, thread: &mut Thread) {
        thread.sampled_wait = None;
        thread.misses += 1;
        if thread.misses >= REPORTED_MISSES {
            let weight = self.take_weight(thread);
            *self.missed.entry(thread.tid).or_default() += weight;
            // CPU time that is missed shows against the system's own figure. A thread's waits have none.
            if self.clock == Clock::Wall && !self.request.off_cpu && !self.sender.is_full() {
                let Thread { pid, tid, core, .. } = *thread;
                let header = SampleHeader { pid, tid, core, time: self.now(), weight };
                self.sender.send(Message::Unread(header), 0);
            }
        }
    }

    /// How many threads could not be read, and how much of their time has no samples.
    pub fn missed(&self) -> (usize, Duration) {
        (self.missed.len(), Duration::from_nanos(self.missed.values().sum()))
    }

    fn forget(&mut self, thread: &Thread) -> Next {
        // The first thread of a process is the last to go.
        self.mappings.remove(&thread.tid);
        self.objects.forget(thread.tid);
        self.managed.forget(thread.pid, thread.tid);
        self.sender.send(Message::Exited { tid: thread.tid, time: self.now() }, 0);
        Next::Forget
    }

    fn now(&self) -> u64 {
        self.began.elapsed().as_nanos() as u64
    }

    /// The time since the thread's last sample. Ticks come late, so it is not just the period.
    fn take_weight(&self, thread: &mut Thread) -> u64 {
        let now = match self.clock {
            Clock::Cpu => thread.files.cpu_time(),
            Clock::Wall => self.now(),
        };
        now.saturating_sub(std::mem::replace(&mut thread.accounted, now)).max(1)
    }

    fn send(&mut self, thread: &mut Thread, at: Option<(Arch, Registers, &Memory)>) {
        let weight = self.take_weight(thread);
        self.send_weighing(thread, weight, at);
    }

    fn send_weighing(
        &mut self,
        thread: &mut Thread,
        weight: u64,
        at: Option<(Arch, Registers, &Memory)>,
    ) {
        let Some(header) = self.header(thread, weight) else { return };
        let Some((arch, registers, memory)) = at else {
            return self.sender.send(Message::Sample { header, state: None }, 0);
        };
        let callers = self.read_callers(arch, &registers, memory);
        let mut state = ThreadState { arch, registers, callers, managed: None };
        let mut bytes = self.prepare(thread, &state);
        // A waiting thread may be read without a stop, and can wake meanwhile.
        let has_moved = || self.clock == Clock::Wall && thread.files.schedstat() != thread.idle_at;
        if let Callers::Stack(stack) = &mut state.callers {
            let task = (thread.pid, thread.tid);
            state.managed = self.managed.read(task, &registers, stack, memory, has_moved);
            bytes = stack.capacity() + state.managed.as_ref().map_or(0, |it| it.size());
        }
        let message = match self.request.off_cpu {
            true => Message::Tick { header, state, activity: self.activity(thread, memory) },
            false => Message::Sample { header, state: Some(state) },
        };
        self.sender.send(message, bytes);
    }

    /// The header of a thread's next sample, unless that must be dropped.
    fn header(&mut self, thread: &mut Thread, weight: u64) -> Option<SampleHeader> {
        thread.misses = 0;
        if self.sender.is_full() {
            (thread.sampled_wait, thread.idle_at) = (None, None);
            self.sender.send(Message::Dropped, 0);
            return None;
        }
        thread.has_samples = true;
        let Thread { pid, tid, core, .. } = *thread;
        Some(SampleHeader { pid, tid, core, time: self.now(), weight })
    }

    /// Sends the mappings of a thread's process, if they have changed. `pc` must be in one of them.
    fn update_mappings(&mut self, &Thread { pid, tid, .. }: &Thread, pc: Option<u64>) {
        if let Some(mappings) = self.mappings.entry(pid).or_default().changed(tid, pc) {
            if self.request.managed {
                self.managed.remap(self.request, (pid, tid), &mappings);
            }
            let command = crate::linux::procfs::command(tid);
            self.sender.send(Message::Mapped { pid, mappings, command }, 0);
        }
    }

    /// Sends the mappings that `state` needs, and returns how much memory it holds.
    fn prepare(&mut self, thread: &Thread, state: &ThreadState) -> usize {
        self.update_mappings(thread, Some(state.registers.pc));
        match &state.callers {
            Callers::Stack(bytes) => bytes.capacity(),
            Callers::Returns { addresses, .. } => addresses.capacity() * 8,
            Callers::NotRequested => 0,
        }
    }

    fn read_callers(&self, arch: Arch, registers: &Registers, memory: &Memory) -> Callers {
        match self.request.call_graph {
            None => Callers::NotRequested,
            Some(CallGraph::FramePointers) if registers.frame_pointer(arch).is_some() => {
                let (addresses, is_whole) = memory.follow_frame_pointers(arch, registers);
                Callers::Returns { is_whole: is_whole && !addresses.is_empty(), addresses }
            }
            Some(_) => {
                Callers::Stack(memory.read(registers.sp, self.request.stack_size() as usize))
            }
        }
    }
}
