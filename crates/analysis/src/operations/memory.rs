//! Which loads and stores wait, for how long, and for what.

use std::cmp::Reverse;
use std::fmt;

use rustc_hash::FxHashMap;
use wperf_profile::operation::{Class, DataSource, Events, Kind};
use wperf_profile::{FrameId, IndexSort, Operation, Sample};

use super::{ByInstruction, Figures, Latencies};
use crate::cost::add_to;

/// The sink of the memory view.
pub type Memory = ByInstruction<MemoryFigures>;

/// What a set of loads and stores adds up to.
#[derive(Clone, Debug, Default)]
pub struct MemoryFigures {
    /// How many they are.
    pub operations: u64,
    /// Those that read. An atomic may both read and write.
    pub loads: u64,
    /// Those that wrote.
    pub stores: u64,
    /// The first-level data cache.
    pub l1: Misses,
    /// The last-level cache.
    pub llc: Misses,
    /// The data TLB, whose misses are table walks.
    pub tlb: Misses,
    /// Those that went to another chip.
    pub remote: u64,
    /// Their total latencies.
    pub latencies: Latencies,
    sources: FxHashMap<SourceLabel, u64>,
}

/// How a cache or a TLB fared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Misses {
    /// The operations that are known to have looked in it.
    pub accesses: u64,
    /// Those that did not find what they looked for.
    pub misses: u64,
}

impl Misses {
    #[inline]
    fn add(&mut self, events: Events, access: Events, miss: Events) {
        self.accesses += u64::from(events.intersects(access | miss));
        self.misses += u64::from(events.intersects(miss));
    }

    fn merge(&mut self, other: Self) {
        self.accesses += other.accesses;
        self.misses += other.misses;
    }
}

/// Where data came from, as far as is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SourceLabel {
    /// A place with a name.
    Named(DataSource),
    /// A code whose meaning on this CPU is not known.
    Code(u64),
}

impl SourceLabel {
    #[inline]
    fn of(operation: &Operation) -> Option<Self> {
        // The code of a store means nothing.
        let code = operation.source_code.filter(|_| operation.kind.is_some_and(Kind::reads));
        operation.source.map(Self::Named).or(code.map(Self::Code))
    }
}

impl fmt::Display for SourceLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(source) => f.write_str(source.name()),
            Self::Code(code) => write!(f, "code {code:#x}"),
        }
    }
}

impl MemoryFigures {
    /// Each source with its number of operations, commonest first.
    pub fn sources(&self) -> Vec<(SourceLabel, u64)> {
        let mut sources: Vec<_> = self.sources.iter().map(|(&label, &n)| (label, n)).collect();
        sources.index_sort_by_key(|&(label, count)| (Reverse(count), label));
        sources
    }
}

impl Figures for MemoryFigures {
    const CLASS: Class = Class::Memory;

    #[inline]
    fn add(&mut self, _: FrameId, _: &Sample, operation: &Operation) {
        let events = operation.events.unwrap_or_default();
        self.operations += 1;
        self.loads += u64::from(operation.kind.is_some_and(Kind::reads));
        self.stores += u64::from(operation.kind.is_some_and(Kind::writes));
        self.l1.add(events, Events::L1_ACCESS, Events::L1_MISS);
        self.llc.add(events, Events::LLC_ACCESS, Events::LLC_MISS);
        self.tlb.add(events, Events::TLB_ACCESS, Events::TLB_MISS);
        self.remote += u64::from(events.intersects(Events::REMOTE));
        if let Some(cycles) = operation.total_latency {
            self.latencies.add(cycles, 1);
        }
        if let Some(label) = SourceLabel::of(operation) {
            add_to(&mut self.sources, label, 1);
        }
    }

    fn merge(&mut self, other: &Self) {
        self.operations += other.operations;
        self.loads += other.loads;
        self.stores += other.stores;
        self.l1.merge(other.l1);
        self.llc.merge(other.llc);
        self.tlb.merge(other.tlb);
        self.remote += other.remote;
        self.latencies.merge(&other.latencies);
        for (&label, count) in &other.sources {
            *self.sources.entry(label).or_default() += count;
        }
    }

    fn rank(&self) -> (u64, u64) {
        (self.latencies.total(), self.operations)
    }
}
