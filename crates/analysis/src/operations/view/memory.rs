//! Loads and stores, by latency.

use serde::Serialize;
use wperf_profile::{Code, Diagnostic, Profile};

use super::rows::{Breakdown, Selection, percent};
use crate::operations::memory::{Memory, MemoryFigures, Misses, SourceLabel};

/// Loads and stores, by total latency.
pub type MemoryView = Breakdown<MemoryStats>;

/// What a set of sampled loads and stores adds up to.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct MemoryStats {
    /// Their share of all the latency, or of all the operations where none has a latency.
    pub percent: f64,
    pub operations: u64,
    /// An atomic may be both a load and a store.
    pub loads: u64,
    pub stores: u64,
    /// The first-level data cache.
    pub l1: MissRate,
    /// The last-level cache.
    pub llc: MissRate,
    /// The data TLB, whose misses are table walks.
    pub tlb: MissRate,
    /// The operations that went to another chip.
    pub remote: u64,
    /// Null where no operation has a latency.
    pub latency: Option<Latency>,
    /// Where the data came from, commonest first. Operations that do not say are left out.
    pub sources: Vec<DataSource>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct MissRate {
    pub accesses: u64,
    pub misses: u64,
    /// The misses' share of the accesses. Null where there are none.
    pub miss_percent: Option<f64>,
}

/// Cycles from dispatch to completion.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Latency {
    /// The operations that have a latency.
    pub operations: u64,
    pub total: u64,
    pub median: u32,
    pub p99: u32,
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct DataSource {
    /// Such as `DRAM`, or `code 0xe` where the meaning on this CPU is not known.
    pub source: String,
    pub operations: u64,
    #[serde(skip)]
    pub is_code: bool,
}

/// The view of what `sink` has taken.
pub fn memory(sink: &Memory, selection: &Selection) -> MemoryView {
    let whole = sink.total();
    let stats = |figures: &MemoryFigures| MemoryStats::new(figures, &whole);
    Breakdown::new(sink, &whole, selection, stats, stats)
}

/// A warning if Intel's PEBS was told to pick only slow loads, as it is by default.
pub fn load_threshold(profile: &Profile) -> Option<Diagnostic> {
    /// No load is quicker than this, which is the least that the hardware takes.
    const EVERY_LOAD: u64 = 3;
    let threshold = |name: &str| {
        let (_, rest) = name.split_once("ldlat=")?;
        wperf_pmu::parse_integer(rest.split([',', '/', ':']).next()?)
    };
    let cycles = profile.events.since(0).filter_map(|event| threshold(&event.name)).max()?;
    (cycles > EVERY_LOAD).then(|| {
        Code::Biased.with(format!(
            "only loads of over {cycles} cycles were sampled, so rates and latencies are those of \
             the slow ones; for all, record with --mem -e cpu/mem-loads,ldlat={EVERY_LOAD}/"
        ))
    })
}

impl MemoryStats {
    /// The statistics of `figures`, which are part of `whole`.
    pub fn new(figures: &MemoryFigures, whole: &MemoryFigures) -> Self {
        let miss_rate = |Misses { accesses, misses }| MissRate {
            accesses,
            misses,
            miss_percent: percent(misses, accesses),
        };
        let source = |(label, operations): (SourceLabel, u64)| DataSource {
            source: label.to_string(),
            operations,
            is_code: matches!(label, SourceLabel::Code(_)),
        };
        let share = percent(figures.latencies.total(), whole.latencies.total());
        Self {
            percent: share.or(percent(figures.operations, whole.operations)).unwrap_or(0.0),
            operations: figures.operations,
            loads: figures.loads,
            stores: figures.stores,
            l1: miss_rate(figures.l1),
            llc: miss_rate(figures.llc),
            tlb: miss_rate(figures.tlb),
            remote: figures.remote,
            latency: figures.latencies.summary().map(|summary| Latency {
                operations: summary.count,
                total: summary.total,
                median: summary.median,
                p99: summary.p99,
            }),
            sources: figures.sources().into_iter().map(source).collect(),
        }
    }

    pub(super) fn warning(&self) -> Option<&'static str> {
        if self.operations == 0 {
            return Some("no sample has the record of a load or a store; record with --mem");
        }
        (!self.sources.is_empty() && self.sources.iter().all(|source| source.is_code)).then_some(
            "data sources are shown as codes, because their meaning on this CPU is not known; if \
             the file does not name its CPU, give --cpu-model",
        )
    }
}
