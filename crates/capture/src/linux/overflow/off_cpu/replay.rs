//! Turns what the watcher saw, in order of time, into trace events.

use std::io;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};
use wperf_formats::perf::{Header, Layout, Record};
use wperf_profile::unwind::{Registers, StackCopy};
use wperf_profile::{Arch, Code, Diagnostic, EventId, RuntimeAddress, WaitKind};
use wperf_trace::{RawSample, Scheduling, Task, TraceEvent, Tracker, UserState};

use super::clock_rate;
use crate::linux::overflow::wait_events::WaitPlan;
use crate::linux::perf_event::bindings;
use crate::linux::timer::reason::{Object, ObjectNames};

/// Where a tracepoint's data begins in a sample: after the header, five words and its own size.
const RAW_DATA: usize = Header::LEN + 5 * 8 + 4;
/// The bits of a tracepoint's `common_flags` for a hard, a soft and a non-maskable interrupt.
const IN_INTERRUPT: u8 = 0x08 | 0x10 | 0x40;

/// A change in a thread's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Switch {
    In,
    Blocked,
    /// It was preempted, or is new.
    Runnable,
    Exec,
    Exit,
}

impl Switch {
    /// That of a switch record.
    pub fn of(header: Header) -> Self {
        let has = |flag: u32| u32::from(header.misc) & flag != 0;
        match has(bindings::PERF_RECORD_MISC_SWITCH_OUT) {
            false => Self::In,
            true if has(bindings::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) => Self::Runnable,
            true => Self::Blocked,
        }
    }
}

/// Something that the watcher saw.
pub enum Observation {
    Switch {
        task: Task,
        core: Option<u32>,
        switch: Switch,
    },
    Reading(Box<Reading>),
    /// Every earlier switch has been seen.
    Drained,
    /// Measuring ended.
    End,
}

/// What /proc showed of a blocked thread. It is queued under the time at which reading ended.
pub struct Reading {
    pub task: Task,
    /// When reading began.
    pub since: u64,
    pub registers: Registers,
    pub stack: Vec<u8>,
    pub kind: WaitKind,
    pub object: Object,
}

pub struct WaitReplay {
    event: EventId,
    switch_layout: Layout,
    wakeup_layout: Layout,
    wakeup_ids: FxHashSet<u64>,
    /// Where the woken thread's ID is in the tracepoint's data.
    woken_at: usize,
    /// By thread, the sample that comes just before its switch record.
    switch_samples: FxHashMap<u32, (Rc<Vec<u8>>, Range<usize>)>,
    /// The threads of each process, since an exec ends them without a record for each.
    threads: FxHashMap<u32, FxHashSet<u32>>,
    names: ObjectNames,
    pub lost: u64,
    pub denied: u64,
    pub slowed: Duration,
}

impl WaitReplay {
    pub fn new(event: EventId, plan: &WaitPlan, wakeup_ids: FxHashSet<u64>) -> Self {
        let [_, switch_layout, wakeup_layout] = plan.layouts();
        Self {
            event,
            switch_layout,
            wakeup_layout,
            wakeup_ids,
            woken_at: plan.wakeups.map_or(0, |(_, at)| at),
            switch_samples: FxHashMap::default(),
            threads: FxHashMap::default(),
            names: ObjectNames::default(),
            lost: 0,
            denied: 0,
            slowed: Duration::ZERO,
        }
    }

    pub fn observe(
        &mut self,
        time: u64,
        seen: Observation,
        tracker: &mut Tracker,
    ) -> io::Result<()> {
        match seen {
            Observation::Switch { task, core, switch } => {
                self.switch(time, task, core, switch, tracker)
            }
            Observation::Reading(reading) => {
                let Reading { task, since, registers, stack, kind, object } = *reading;
                let object = &self.names.name(object);
                apply(tracker, Scheduling::Reason { tid: task.tid, since, kind, object })?;
                let copy = StackCopy { arch: Arch::NATIVE, registers, bytes: &stack };
                apply(tracker, Scheduling::Stack(&self.sample(task, since, &copy)))
            }
            Observation::Drained => tracker.reach(time),
            Observation::End => apply(tracker, Scheduling::EndAll(time)),
        }
    }

    /// Takes the sample of a switch or a wake-up that lies at `range` of `round`.
    pub fn take_sample(
        &mut self,
        time: u64,
        round: Rc<Vec<u8>>,
        range: Range<usize>,
        tracker: &mut Tracker,
    ) -> io::Result<()> {
        let (record, layout) = (&round[range.clone()], &self.wakeup_layout);
        // The kernel also reports wake-ups by other programs, which are not ours to record.
        let task = self.switch_layout.task_of(record).filter(|&(_, tid)| tracker.follows(tid));
        let Some((pid, tid)) = task else { return Ok(()) };
        if !self.switch_layout.id_of(record).is_some_and(|id| self.wakeup_ids.contains(&id)) {
            self.switch_samples.insert(tid, (round, range));
            return Ok(());
        }
        // An interrupt wakes threads on top of whichever one happens to run.
        let data = record
            .get(RAW_DATA..)
            .filter(|data| data.get(2).is_some_and(|flags| flags & IN_INTERRUPT == 0));
        let woken = data.and_then(|data| data.get(self.woken_at..)?.first_chunk().copied());
        let (Some(woken), Some(copy)) = (woken, stack_copy(record, layout)) else { return Ok(()) };
        let by = &self.sample(Task { pid, tid }, time, &copy);
        apply(tracker, Scheduling::Wake { tid: u32::from_ne_bytes(woken), by })
    }

    fn switch(
        &mut self,
        time: u64,
        task: Task,
        core: Option<u32>,
        switch: Switch,
        tracker: &mut Tracker,
    ) -> io::Result<()> {
        let Task { pid, tid } = task;
        let sample = self.switch_samples.remove(&tid);
        if !tracker.follows(tid) {
            self.threads.entry(pid).or_default().insert(tid);
        }
        let kind = match switch {
            Switch::Blocked => WaitKind::Unknown,
            Switch::Runnable => WaitKind::Runnable,
            Switch::In => return apply(tracker, Scheduling::On { task, time }),
            Switch::Exec => {
                let others = self.threads.insert(pid, FxHashSet::from_iter([tid]));
                for tid in others.into_iter().flatten().filter(|&other| other != tid) {
                    apply(tracker, Scheduling::End { tid, time })?;
                }
                return apply(tracker, Scheduling::On { task, time });
            }
            Switch::Exit => {
                if self.threads.get_mut(&pid).is_some_and(|all| all.remove(&tid) && all.is_empty())
                {
                    self.threads.remove(&pid);
                }
                return apply(tracker, Scheduling::End { tid, time });
            }
        };
        apply(tracker, Scheduling::Off { task, time, core, kind })?;
        let record = sample.as_ref().map(|(round, range)| &round[range.clone()]);
        let Some(copy) = record.and_then(|it| stack_copy(it, &self.switch_layout)) else {
            return Ok(());
        };
        apply(tracker, Scheduling::Stack(&self.sample(task, time, &copy)))
    }

    fn sample<'a>(&self, task: Task, time: u64, copy: &'a StackCopy<'a>) -> RawSample<'a> {
        let sample = RawSample::new(self.event, RuntimeAddress(copy.registers.pc));
        RawSample {
            task: Some(task),
            time: Some(time),
            user_state: UserState::Stack(copy),
            ..sample
        }
    }

    /// What went wrong.
    pub fn warnings(&self) -> impl Iterator<Item = Diagnostic> {
        let lost = (self.lost > 0).then(|| {
            Code::LostSamples.with(format!(
                "{} records of context switches were lost, so some waits are missing or too long; \
                 raise `ulimit -l`, or record again when the machine is less busy",
                self.lost
            ))
        });
        let denied = (self.denied > 0).then(|| {
            Code::NotMeasured.with(format!(
                "{} waits have their time but no stack, as this user may not read the threads; \
                 launch the program with `record`, run as root, or lower kernel.yama.ptrace_scope",
                self.denied
            ))
        });
        [lost, denied, clock_rate::warning(self.slowed)].into_iter().flatten()
    }
}

fn apply(tracker: &mut Tracker, event: Scheduling) -> io::Result<()> {
    tracker.apply(TraceEvent::Scheduling(event))
}

fn stack_copy<'a>(record: &'a [u8], layout: &Layout) -> Option<StackCopy<'a>> {
    let Record::Sample(sample) = Record::parse(record, layout)? else { return None };
    // A thread that is exiting has no stack left.
    sample.stack_copy(Arch::NATIVE).filter(|copy| !copy.bytes.is_empty())
}
