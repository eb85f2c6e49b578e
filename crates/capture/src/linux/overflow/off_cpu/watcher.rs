//! Follows the switch records as they come, and reads each thread that has blocked.

use std::io;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use wperf_formats::perf::{Layout, Record, kind};
use wperf_profile::unwind::Registers;
use wperf_trace::Task;

use super::clock_rate::ClockRate;
use super::replay::{Observation, Reading, Switch};
use crate::linux::overflow::compact;
use crate::linux::overflow::events::Events;
use crate::linux::overflow::wait_events::{WaitPlan, WaitRings};
use crate::linux::perf_event::EventFd;
use crate::linux::timer::reason::{self, Objects};
use crate::linux::timer::{Memory, ThreadFiles};
use crate::linux::{Subject, procfs, sys};

/// A wait that lasts this long is read. The kernel could wake us at each switch, but that would
/// cost the target more than the switch does.
const TICK: Duration = Duration::from_micros(400);
/// Where switches are this dense, most waits end before they can be read, and trying costs.
const BUSY_TICK: Duration = Duration::from_millis(4);
const BUSY_SWITCHES_PER_SECOND: f64 = 20_000.0;
/// The longest that reading may keep the rings waiting.
const MAX_READING: Duration = Duration::from_millis(2);
/// The most stacks that the kernel may copy in a second, and in a burst.
const STACK_LIMITS: (f64, f64) = (4000.0, 2000.0);
/// Dense switches leave little of the overhead to spare.
const BUSY_STACK_LIMITS: (f64, f64) = (500.0, 250.0);
/// Copying starts again once this many may be copied.
const LEAST_ALLOWANCE: f64 = 200.0;

/// What was seen of waits since the last round.
#[derive(Default)]
pub struct WaitRound {
    pub observations: Vec<(u64, Observation)>,
    /// Samples of switches and wake-ups.
    pub stacks: Vec<u8>,
    /// How many switch records found their ring full.
    pub lost: u64,
    /// How many waits this user was not allowed to read.
    pub denied: u64,
    /// For how long the clocks ran at their slow rate.
    pub slowed: Duration,
    copied_bytes: usize,
}

impl WaitRound {
    /// About how much memory it holds.
    pub fn size(&self) -> usize {
        let observations = self.observations.capacity() * size_of::<(u64, Observation)>();
        observations + self.stacks.capacity() + self.copied_bytes
    }
}

pub struct Watcher<'a> {
    rings: WaitRings,
    events: &'a Events,
    layout: Layout,
    stack_size: usize,
    round: WaitRound,
    records: Vec<u8>,
    /// The threads that have switched since they were read: when, and whether they then blocked.
    changed: FxHashMap<Task, (u64, bool)>,
    files: FxHashMap<u32, ThreadFiles>,
    objects: Objects,
    /// When the rings were last emptied, if that was in this round.
    drained: Option<u64>,
    ticked: Instant,
    interval: Duration,
    /// How many more stacks the kernel may copy, and whether it is doing so.
    allowance: f64,
    is_copying: bool,
    clock_rate: ClockRate,
}

impl<'a> Watcher<'a> {
    pub fn new(plan: &WaitPlan, rings: WaitRings, events: &'a Events) -> Self {
        Self {
            rings,
            events,
            layout: plan.layouts()[0],
            stack_size: plan.stack_size as usize,
            round: WaitRound::default(),
            records: Vec::new(),
            changed: FxHashMap::default(),
            files: FxHashMap::default(),
            objects: Objects::default(),
            drained: None,
            ticked: Instant::now(),
            interval: TICK,
            allowance: STACK_LIMITS.1,
            is_copying: true,
            clock_rate: ClockRate::new(),
        }
    }

    /// Enables the events on a target that is running already, and gives each of its threads a
    /// state as of `time`. A state that is out of date is corrected by the thread's first record.
    pub fn begin(&mut self, subject: &Subject, time: u64) -> io::Result<()> {
        self.events.switches.iter().chain(self.events.stacks()).try_for_each(EventFd::enable)?;
        for pid in subject.processes() {
            for tid in
                procfs::threads(pid).into_iter().filter(|it| !self.events.denied.contains(it))
            {
                let task = Task { pid, tid };
                let switch = match ThreadFiles::new(pid, tid).stat().map(|stat| stat.state) {
                    Ok('Z' | 'X') | Err(_) => continue,
                    Ok('R') => Switch::In,
                    Ok(_) => Switch::Blocked,
                };
                self.note(time, task, None, switch);
            }
        }
        Ok(())
    }

    /// Disables the events, and ends the waits that are open.
    pub fn end(&mut self) -> io::Result<()> {
        self.read_blocked(Duration::MAX);
        self.events.switches.iter().chain(self.events.stacks()).try_for_each(EventFd::disable)?;
        self.drain();
        self.round.observations.push((sys::monotonic_now(), Observation::End));
        Ok(())
    }

    /// How long until [`Self::tick`] is due.
    pub fn interval(&self) -> Duration {
        self.interval
    }

    pub fn tick(&mut self) -> io::Result<()> {
        let elapsed = std::mem::replace(&mut self.ticked, Instant::now()).elapsed();
        let seconds = elapsed.as_secs_f64();
        let (switches, stacks) = self.drain();
        self.clock_rate.note_switches(self.changed.keys().map(|task| task.tid));
        self.read_blocked(MAX_READING);
        let is_busy = switches as f64 > BUSY_SWITCHES_PER_SECOND * seconds.max(TICK.as_secs_f64());
        self.interval = if is_busy { BUSY_TICK } else { TICK };
        if self.clock_rate.adjust(is_busy, self.events)? {
            self.round.slowed += elapsed;
        }
        self.limit_stacks(stacks, seconds)
    }

    pub fn take_round(&mut self) -> WaitRound {
        self.round
            .observations
            .extend(self.drained.take().map(|time| (time, Observation::Drained)));
        std::mem::take(&mut self.round)
    }

    /// Empties the rings. Returns the number of switches and of stacks in them.
    fn drain(&mut self) -> (usize, usize) {
        self.drained = Some(sys::monotonic_now());
        let mut bytes = std::mem::take(&mut self.records);
        let (known, mut rings) =
            (self.round.observations.len(), std::mem::take(&mut self.rings.switches));
        for (&core, ring) in &mut rings {
            bytes.clear();
            ring.drain(|unread| unread.append_to(&mut bytes));
            self.take_switches(&bytes, core);
        }
        self.rings.switches = rings;
        self.records = bytes;
        let stacks = &mut self.round.stacks;
        let start = stacks.len();
        for ring in self.rings.stacks.values_mut() {
            ring.drain(|unread| compact::copy_records(unread, self.stack_size, stacks));
        }
        ((self.round.observations.len() - known) / 2, compact::records(&stacks[start..]).count())
    }

    fn take_switches(&mut self, bytes: &[u8], core: u32) {
        for (header, range) in compact::records(bytes) {
            let record = &bytes[range];
            let (Some(time), Some((pid, tid))) =
                (self.layout.time_of(record), self.layout.task_of(record))
            else {
                continue;
            };
            let (task, core) = (Task { pid, tid }, Some(core));
            match Record::parse(record, &self.layout) {
                _ if header.kind == kind::SWITCH => self.note(time, task, core, Switch::of(header)),
                Some(Record::Fork { child, .. }) => {
                    self.clock_rate.note_fork();
                    self.note(time, child, core, Switch::Runnable)
                }
                Some(Record::Comm(comm)) if comm.is_exec => {
                    self.note(time, task, core, Switch::Exec)
                }
                Some(Record::Exit(task)) => self.note(time, task, core, Switch::Exit),
                Some(Record::Lost(count)) => self.round.lost += count,
                _ => {}
            }
        }
    }

    fn note(&mut self, time: u64, task: Task, core: Option<u32>, switch: Switch) {
        self.round.observations.push((time, Observation::Switch { task, core, switch }));
        // Each core has its own ring, so a thread's records may come out of order.
        let latest = self.changed.entry(task).or_default();
        *latest = (time, switch == Switch::Blocked).max(*latest);
        if matches!(switch, Switch::Exec | Switch::Exit) {
            self.files.remove(&task.tid);
            self.objects.forget(task.tid);
        }
    }

    fn read_blocked(&mut self, limit: Duration) {
        let began = Instant::now();
        let mut changed = std::mem::take(&mut self.changed);
        changed.retain(|&task, &mut (_, is_blocked)| {
            let is_postponed = is_blocked && began.elapsed() > limit;
            if is_blocked && !is_postponed {
                self.read(task);
            }
            is_postponed
        });
        self.changed = changed;
    }

    fn read(&mut self, task: Task) {
        let Task { pid, tid } = task;
        let files = self.files.entry(tid).or_insert_with(|| ThreadFiles::new(pid, tid));
        let since = sys::monotonic_now();
        let wait = match files.wait() {
            Ok(Some(wait)) => wait,
            Ok(None) => return,
            Err(error) => {
                self.round.denied += u64::from(error.kind() == io::ErrorKind::PermissionDenied);
                self.files.remove(&tid);
                return;
            }
        };
        let memory = Memory::open(tid);
        let stack = memory.read(wait.sp, self.stack_size);
        let (kind, object) = reason::of(tid, &wait, files, &memory);
        let until = sys::monotonic_now();
        let (registers, object) =
            (Registers::new(wait.pc, wait.sp), self.objects.locate(pid, tid, object));
        self.round.copied_bytes += stack.capacity();
        let reading = Reading { task, since, registers, stack, kind, object };
        self.round.observations.push((until, Observation::Reading(reading.into())));
    }

    /// Pauses the copying of stacks while it is over its rate.
    fn limit_stacks(&mut self, copied: usize, seconds: f64) -> io::Result<()> {
        let (rate, burst) =
            if self.interval == BUSY_TICK { BUSY_STACK_LIMITS } else { STACK_LIMITS };
        self.allowance = (self.allowance + seconds * rate).min(burst);
        self.allowance -= copied as f64;
        let least = if self.is_copying { 0.0 } else { LEAST_ALLOWANCE };
        let may_copy = self.allowance > least;
        if std::mem::replace(&mut self.is_copying, may_copy) == may_copy {
            return Ok(());
        }
        self.events.stacks().try_for_each(if may_copy { EventFd::enable } else { EventFd::disable })
    }
}
