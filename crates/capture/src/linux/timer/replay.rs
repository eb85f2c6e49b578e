//! Turns what the tracer saw into trace events.

use std::io;

use wperf_profile::unwind::{ManagedFrames, Registers, StackCopy};
use wperf_profile::{Arch, EventId, Role, RuntimeAddress, StackEnd, WaitKind};
use wperf_trace::{
    CpuMode, Loss, RawFrame, RawSample, Scheduling, Task, TraceEvent, Tracker, UserState,
};

use super::reason::{Object, ObjectNames};
use crate::linux::mappings::Mapping;
use crate::linux::pipeline::Replay;
use crate::linux::recorder::Recorder;
use crate::sampling::Tick;
use crate::sampling::managed::{ManagedNamer, ManagedState};

/// What the tracer sends.
#[allow(clippy::large_enum_variant, reason = "nearly every message is a sample")]
pub enum Message {
    /// The target has started.
    Started,
    /// A process has these mappings now. An exec changes them, and the command line too.
    Mapped { pid: u32, mappings: Vec<Mapping>, command: Vec<String> },
    /// A thread has this name now.
    Named { pid: u32, tid: u32, name: String },
    /// A thread has exited.
    Exited { tid: u32, time: u64 },
    /// Every thread has been looked at by this time.
    Ticked(u64),
    /// Measuring ended at this time.
    Ended(u64),
    /// A sample of time in the kernel, at an unknown place.
    InKernel(SampleHeader),
    /// Time in which a thread could not be read.
    Unread(SampleHeader),
    /// What a thread did, for a run that records waits.
    Tick { header: SampleHeader, state: ThreadState, activity: Activity },
    /// A sample. With no state, the thread is where its last sample was.
    Sample { header: SampleHeader, state: Option<ThreadState> },
    /// A sample was due, and there was no room for it.
    Dropped,
}

/// Whose sample it is, and what it stands for.
#[derive(Clone, Copy)]
pub struct SampleHeader {
    pub pid: u32,
    pub tid: u32,
    pub core: u32,
    pub time: u64,
    pub weight: u64,
}

/// What a thread did since it was last seen. Times are in nanoseconds.
pub struct Activity {
    pub on_cpu: u64,
    pub runnable: u64,
    pub was_waiting: bool,
    /// The wait that it is in now.
    pub wait: Option<(WaitKind, Object)>,
    /// If it is running, its time on a CPU since its last such sample.
    pub cpu_weight: u64,
}

/// Where a thread was.
pub struct ThreadState {
    pub arch: Arch,
    pub registers: Registers,
    pub callers: Callers,
    pub managed: Option<ManagedState>,
}

/// What was read of a thread's callers.
pub enum Callers {
    NotRequested,
    Stack(Vec<u8>),
    Returns { addresses: Vec<u64>, is_whole: bool },
}

impl ThreadState {
    /// Shows `visit` a sample like `sample`, at this place.
    fn locate<T>(
        &self,
        sample: RawSample,
        managed: &ManagedFrames,
        visit: impl FnOnce(&RawSample) -> T,
    ) -> T {
        let &Self { arch, registers, ref callers, .. } = self;
        let sample = RawSample { address: RuntimeAddress(registers.pc), ..sample };
        match callers {
            Callers::NotRequested => visit(&sample),
            Callers::Stack(bytes) => {
                let both = (StackCopy { arch, registers, bytes }, managed);
                let user_state = match managed.is_empty() {
                    true => UserState::Stack(&both.0),
                    false => UserState::Managed(&both),
                };
                visit(&RawSample { user_state, ..sample })
            }
            Callers::Returns { addresses, is_whole } => {
                let (mode, role) = (CpuMode::User, Role::Caller);
                let frame = |&address| RawFrame { address: RuntimeAddress(address), mode, role };
                let callers = &Vec::from_iter(addresses.iter().map(frame));
                let end = if *is_whole { StackEnd::Root } else { StackEnd::Cut };
                visit(&RawSample { callers, end, ..sample })
            }
        }
    }
}

pub struct TimerReplay {
    event: EventId,
    names: ObjectNames,
    managed: ManagedNamer,
}

impl TimerReplay {
    pub fn new(event: EventId) -> Self {
        Self { event, names: ObjectNames::default(), managed: ManagedNamer::default() }
    }

    fn sample(&self, header: SampleHeader) -> RawSample<'static> {
        let SampleHeader { pid, tid, core, time, weight } = header;
        RawSample {
            task: Some(Task { pid, tid }),
            core: Some(core),
            time: Some(time),
            weight,
            ..RawSample::new(self.event, RuntimeAddress(0))
        }
    }

    fn tick(
        &mut self,
        sample: &RawSample,
        activity: Activity,
        tracker: &mut Tracker,
    ) -> io::Result<()> {
        let Activity { on_cpu, runnable, was_waiting, wait, cpu_weight } = activity;
        let wait = wait.map(|(kind, object)| (kind, self.names.name(object)));
        let wait = wait.as_ref().map(|(kind, name)| (*kind, name.as_str()));
        Tick { on_cpu, runnable, was_waiting, wait }.emit(sample, tracker)?;
        match cpu_weight {
            0 => Ok(()),
            weight => tracker.apply(TraceEvent::Sample(&RawSample { weight, ..*sample })),
        }
    }
}

impl Replay for TimerReplay {
    type Message = Message;

    fn finish(&mut self, recorder: &mut Recorder) -> io::Result<()> {
        self.managed.finish(recorder.tracker.profile);
        Ok(())
    }

    fn take(&mut self, message: Message, recorder: &mut Recorder) -> io::Result<()> {
        let tracker = &mut recorder.tracker;
        let frames = match &message {
            Message::Sample { state: Some(ThreadState { managed: Some(managed), .. }), .. }
            | Message::Tick { state: ThreadState { managed: Some(managed), .. }, .. } => {
                self.managed.frames(tracker.profile, managed)
            }
            _ => ManagedFrames::default(),
        };
        match message {
            // The tracer's times count from the start of measuring.
            Message::Started => tracker.apply(TraceEvent::Begin(0)),
            Message::Mapped { pid, mappings, command } => {
                tracker.apply(TraceEvent::CommandLine(pid, &command))?;
                recorder.remap(pid, &mappings)
            }
            Message::Named { pid, tid, name } => recorder.rename(pid, tid, &name),
            Message::Exited { tid, time } => {
                tracker.apply(TraceEvent::Scheduling(Scheduling::End { tid, time }))?;
                tracker.apply(TraceEvent::ThreadExit(tid))
            }
            Message::Ticked(time) => tracker.reach(time),
            Message::Ended(time) => tracker.apply(TraceEvent::Scheduling(Scheduling::EndAll(time))),
            Message::Sample { header, state: Some(state) } => {
                state.locate(self.sample(header), &frames, |sample| {
                    tracker.apply(TraceEvent::Sample(sample))
                })
            }
            Message::Sample { header, state: None } => {
                tracker.apply(TraceEvent::RepeatedSample(&self.sample(header)))
            }
            Message::InKernel(header) => {
                tracker.apply(TraceEvent::KernelSample(&self.sample(header)))
            }
            Message::Unread(header) => {
                tracker.apply(TraceEvent::UnreadSample(&self.sample(header)))
            }
            Message::Tick { header, state, activity } => {
                state.locate(self.sample(header), &frames, |sample| {
                    self.tick(sample, activity, tracker)
                })
            }
            Message::Dropped => tracker.apply(TraceEvent::Lost(Loss::Dropped(1))),
        }
    }
}
