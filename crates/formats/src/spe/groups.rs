//! Samples from records, with an event for each of WindowsPerf's groups.

use std::io;

use rustc_hash::FxHashMap;
use wperf_profile::operation::{Class, DataSource, Events, Kind};
use wperf_profile::{Event, EventId, EventKind, Operation, Profile, Rate, WeightUnit};
use wperf_trace::{CpuMode, RawSample, Task, TraceEvent, Tracker};

use super::Record;

/// WindowsPerf's names for events, misspelling and all, in the order in which it joins them.
const LABELS: [(Events, &str); 14] = [
    (Events::MISALIGNED, "alignment"),
    (Events::RETIRED, "retired"),
    (Events::EMPTY_PREDICATE, "sve-empty-predicate"),
    (Events::EXCEPTION, "generated-exception"),
    (Events::LLC_ACCESS, "last-level-cache-access"),
    (Events::LLC_MISS, "last-level-cache-miss"),
    (Events::L1_ACCESS, "level1-data-cache-access"),
    (Events::L1_MISS, "level1-data-cache-refill"),
    (Events::MISPREDICTED, "mispredicted"),
    (Events::NOT_TAKEN, "not-taken"),
    (Events::PARTIAL_PREDICATE, "sve-partial-predicate"),
    (Events::REMOTE, "remote-acess"),
    (Events::TLB_ACCESS, "tlb_access"),
    (Events::TLB_MISS, "tlb-walk"),
];

/// What a record does not say of itself.
#[derive(Clone, Copy, Debug, Default)]
pub struct RecordContext {
    /// The `MIDR_EL1` of the CPU, which gives the source of a load its name.
    pub midr: Option<u64>,
    /// Whose address space the instruction is in.
    pub mode: CpuMode,
    /// The thread.
    pub task: Option<Task>,
    /// The core.
    pub core: Option<u32>,
    /// The time in nanoseconds.
    pub time: Option<u64>,
}

/// What decides a record's group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct GroupKey {
    pub kind: Option<Kind>,
    /// Those that have labels are all in the lower half.
    events: u32,
}

impl GroupKey {
    #[inline(always)]
    pub fn new(kind: Option<Kind>, events: Events) -> Self {
        Self { kind, events: events.0 as u32 }
    }

    #[inline(always)]
    pub fn of(operation: &Operation) -> Self {
        Self::new(operation.kind, operation.events.unwrap_or_default())
    }

    /// A form that is quick to hash.
    #[inline(always)]
    fn packed(self) -> u64 {
        let kind = self.kind.map_or(u16::MAX, |it| (it.class as u16) << 8 | u16::from(it.subclass));
        u64::from(kind) << 32 | u64::from(self.events)
    }

    fn name(self) -> String {
        let labels =
            LABELS.iter().filter(|(event, _)| Events(self.events.into()).intersects(*event));
        let labels: Vec<_> = labels.map(|label| label.1).collect();
        format!("{}/{}", kind_name(self.kind), labels.join("+"))
    }
}

/// Makes the samples of one profile.
#[derive(Debug, Default)]
pub struct Groups {
    events: FxHashMap<u64, EventId>,
}

impl Groups {
    /// Gives `tracker` the sample for `record`.
    #[inline(always)]
    pub fn emit(
        &mut self,
        record: &Record,
        context: RecordContext,
        tracker: &mut Tracker,
    ) -> io::Result<()> {
        let RecordContext { midr, mode, task, core, time } = context;
        let mut operation = record.operation.clone();
        name_source(&mut operation, midr);
        let event = self.event(tracker.profile, GroupKey::of(&operation));
        let sample = RawSample::new(event, record.address);
        let sample = RawSample { mode, task, core, time, operation: Some(&operation), ..sample };
        tracker.apply(TraceEvent::Sample(&sample))
    }

    #[inline(always)]
    pub(super) fn event(&mut self, profile: &mut Profile, group: GroupKey) -> EventId {
        match self.events.get(&group.packed()) {
            Some(&event) => event,
            None => self.add_event(profile, group),
        }
    }

    #[cold]
    fn add_event(&mut self, profile: &mut Profile, group: GroupKey) -> EventId {
        let event = profile.events.intern(Event {
            name: group.name(),
            code: None,
            kind: EventKind::Spe,
            rate: Rate::Unknown,
            unit: WeightUnit::Samples,
        });
        *self.events.entry(group.packed()).or_insert(event)
    }
}

/// Says where a load's data came from, which takes knowing the CPU.
#[inline(always)]
pub(super) fn name_source(operation: &mut Operation, midr: Option<u64>) {
    // A store has a source packet too, but it means nothing.
    if let (Some(code), Some(midr)) = (operation.source_code, midr)
        && operation.kind.is_some_and(Kind::reads)
    {
        operation.source = DataSource::from_spe(code, midr);
    }
}

fn kind_name(kind: Option<Kind>) -> String {
    match kind {
        Some(kind @ Kind { class: Class::Memory, subclass }) => {
            let direction = if kind.reads() { "LOAD" } else { "STORE" };
            let registers = match subclass >> 1 {
                0 => "GP",
                2 => "SIMD-FP",
                _ => "OTHER",
            };
            format!("LOAD_STORE_ATOMIC-{direction}-{registers}")
        }
        Some(kind @ Kind { class: Class::Branch, .. }) => {
            let un = if kind.is_conditional_branch() { "" } else { "UN" };
            let target = if kind.is_indirect_branch() { "INDIRECT" } else { "DIRECT" };
            format!("BRANCH_OR_EXCEPTION-{un}CONDITIONAL-{target}")
        }
        Some(Kind { class: Class::Other, .. }) => "OTHER".into(),
        Some(Kind { class: Class::Reserved, .. }) | None => "UNKNOWN".into(),
    }
}
