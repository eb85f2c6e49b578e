//! Opening the planned events on every thread and core.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::AsFd;

use super::plan::{Planned, Variant};
use super::rings::Rings;
use super::twin;
use super::wait_events::{WaitPlan, WaitRings};
use crate::linux::perf_event::{Attr, EventFd, OpenError, Scope};
use crate::linux::ring::Ring;
use crate::linux::{SamplingError, Subject};

/// How many times to look for threads that began while we opened events on the others.
const MAX_SCANS: usize = 4;
/// The rate of a clock's slow copy, whose period is at least that of any kernel's tick.
pub const SLOW_FREQUENCY: u64 = 100;

/// The open events of a run.
#[derive(Default)]
pub struct Events {
    pub sideband: Vec<EventFd>,
    pub sampled: Vec<Opened>,
    /// See [`twin`].
    pub twins: Vec<Opened>,
    /// The clocks again, at [`SLOW_FREQUENCY`].
    pub slow_clocks: Vec<Opened>,
    /// Those of a [`WaitPlan`].
    pub switches: Vec<EventFd>,
    pub switch_stacks: Vec<EventFd>,
    pub wakeups: Vec<EventFd>,
    /// What the events are attached to: a thread each, or `None` for whole cores.
    threads: BTreeSet<Option<u32>>,
    /// Whether a thread may have both inherited an event and been given its own.
    pub may_overlap: bool,
    /// The threads that this user may not sample.
    pub denied: BTreeSet<u32>,
}

/// A planned event, on one thread and core.
pub struct Opened {
    pub fd: EventFd,
    leader: Option<EventFd>,
    /// The index of the planned event.
    pub planned: usize,
    pub thread: Option<u32>,
}

impl Opened {
    /// The event that starts and stops it.
    pub fn switch(&self) -> &EventFd {
        self.leader.as_ref().unwrap_or(&self.fd)
    }
}

/// What to open, and where its records go.
pub struct EventSetup<'a> {
    pub planned: &'a [Planned],
    pub sideband: Attr,
    pub rings: &'a Rings,
    pub waits: Option<&'a (WaitPlan, WaitRings)>,
    pub has_slow_clocks: bool,
    /// Whether the target's exec enables the sideband, and the samples.
    pub sideband_on_exec: bool,
    pub samples_on_exec: bool,
}

impl Events {
    /// Opens the events on whole cores.
    pub fn on_system(setup: &EventSetup) -> Result<Self, SamplingError> {
        let mut events = Self::default();
        events.add(setup, None)?;
        Ok(events)
    }

    /// Opens the events on each thread of `subject`. Its later threads and children inherit them.
    pub fn on_threads(setup: &EventSetup, subject: &Subject) -> Result<Self, SamplingError> {
        let mut events = Self::default();
        if let Some(pid) = subject.pid() {
            events.add(setup, Some(pid))?;
        }
        for _ in 0..MAX_SCANS {
            let mut new = subject.threads();
            new.retain(|&tid| !events.threads.contains(&Some(tid)));
            if new.is_empty() {
                break;
            }
            events.may_overlap = true;
            for tid in new {
                match events.add(setup, Some(tid)) {
                    // A child may have become another user.
                    Err(SamplingError::Open(OpenError::Denied(_))) => _ = events.denied.insert(tid),
                    result => result?,
                }
            }
        }
        Ok(events)
    }

    fn add(&mut self, setup: &EventSetup, thread: Option<u32>) -> Result<(), SamplingError> {
        self.threads.insert(thread);
        let EventSetup { sideband, rings, sideband_on_exec, samples_on_exec, .. } = setup;
        self.sideband.extend(open_each(sideband, thread, *sideband_on_exec, &rings.sideband)?);
        for (planned, event) in setup.planned.iter().enumerate() {
            for variant in &event.variants {
                let groups = open_groups(variant, thread, *samples_on_exec, &rings.samples)?;
                let opened = |(fd, leader)| Opened { fd, leader, planned, thread };
                self.sampled.extend(groups.into_iter().map(opened));
                let twin = Variant { attr: twin::of(variant.attr), ..variant.clone() };
                let twins = open_groups(&twin, thread, *samples_on_exec, &rings.twins)?;
                self.twins.extend(twins.into_iter().map(opened));
                if setup.has_slow_clocks && event.is_clock_faster_than(SLOW_FREQUENCY) {
                    let mut slow = variant.clone();
                    slow.attr.sample_freq = SLOW_FREQUENCY;
                    let clocks = open_groups(&slow, thread, false, &rings.samples)?;
                    self.slow_clocks.extend(clocks.into_iter().map(opened));
                }
            }
        }
        if let Some((plan, rings)) = setup.waits {
            let open = |attr: Option<Attr>, rings| match attr {
                Some(attr) => open_each(&attr, thread, *samples_on_exec, rings),
                None => Ok(Vec::new()),
            };
            self.switches.extend(open(Some(plan.switches), &rings.switches)?);
            self.switch_stacks.extend(open(plan.switch_stacks, &rings.stacks)?);
            self.wakeups.extend(open(plan.wakeups.map(|(attr, _)| attr), &rings.stacks)?);
        }
        Ok(())
    }

    /// The events that copy a stack at each switch or wake-up.
    pub fn stacks(&self) -> impl Iterator<Item = &EventFd> {
        self.switch_stacks.iter().chain(&self.wakeups)
    }

    /// Each thread, or the system, on each of `cores`.
    pub fn scopes(&self, cores: &[u32]) -> impl Iterator<Item = Scope> {
        self.threads
            .iter()
            .flat_map(move |&thread| cores.iter().map(move |&core| scope(thread, core)))
    }

    /// What the kernel has counted for the sampled events.
    pub fn totals(&self, planned: usize) -> io::Result<Totals> {
        let mut totals = Totals::default();
        let mut enabled = BTreeMap::new();
        for (index, opened) in self.sampled.iter().enumerate().filter(|(_, o)| o.planned == planned)
        {
            let words = opened.fd.read(4)?;
            let word = |index: usize| words.get(index).copied().unwrap_or(0);
            // A thread's event on one core is also enabled while the thread runs on the others.
            let longest = enabled.entry(opened.thread.ok_or(index)).or_insert(0);
            *longest = word(1).max(*longest);
            totals.running += word(2);
            totals.lost += word(3);
        }
        for slow in self.slow_clocks.iter().filter(|it| it.planned == planned) {
            totals.lost += slow.fd.read(4)?.get(3).unwrap_or(&0);
        }
        Ok(Totals { enabled: enabled.values().sum(), ..totals })
    }
}

/// What the kernel has counted for one event. Times are in nanoseconds.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub enabled: u64,
    /// The part of that time in which it had a counter.
    pub running: u64,
    /// Samples that found their ring full. Older kernels do not say.
    pub lost: u64,
}

/// Opens `attr` on each core that has one of `rings`.
fn open_each(
    attr: &Attr,
    thread: Option<u32>,
    on_exec: bool,
    rings: &BTreeMap<u32, Ring>,
) -> Result<Vec<EventFd>, SamplingError> {
    let alone = Variant { attr: *attr, cores: None, leader: None };
    Ok(open_groups(&alone, thread, on_exec, rings)?.into_iter().map(|(fd, _)| fd).collect())
}

/// Opens `variant` and any leader on each of its cores that has one of `rings`.
fn open_groups(
    variant: &Variant,
    thread: Option<u32>,
    on_exec: bool,
    rings: &BTreeMap<u32, Ring>,
) -> Result<Vec<(EventFd, Option<EventFd>)>, SamplingError> {
    let mut variant = variant.clone();
    variant.attr.set_inherit(thread.is_some().into());
    variant.attr.set_enable_on_exec(on_exec.into());
    let mut groups = Vec::new();
    for (&core, ring) in rings.iter().filter(|&(&core, _)| variant.is_on(core)) {
        let (fd, leader) = match variant.open(scope(thread, core)) {
            Err(OpenError::ThreadGone) => break,
            result => result?,
        };
        fd.share_ring_of(ring.as_fd())?;
        groups.push((fd, leader));
    }
    Ok(groups)
}

/// A thread on a core, or the whole core.
fn scope(thread: Option<u32>, core: u32) -> Scope {
    thread.map_or(Scope::Core(core), |tid| Scope::ThreadOnCore { tid, core })
}
