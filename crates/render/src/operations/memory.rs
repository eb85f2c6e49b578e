//! `--view memory`.

use schemars::JsonSchema;
use serde::Serialize;
use wperf_analysis::operations::{Memory, MemoryFigures, Misses, SourceLabel};

use super::Selection;
use super::rows::{Breakdown, percent};
use super::text::{Cells, rate};
use crate::number::with_commas;

/// Loads and stores, by total latency.
pub type MemoryView<'a> = Breakdown<'a, MemoryStats>;

/// What a set of sampled loads and stores adds up to.
#[derive(Serialize, JsonSchema)]
pub struct MemoryStats {
    /// Their share of all the latency, or of all the operations where none has a latency.
    percent: f64,
    operations: u64,
    /// An atomic may be both a load and a store.
    loads: u64,
    stores: u64,
    /// The first-level data cache.
    l1: MissRate,
    /// The last-level cache.
    llc: MissRate,
    /// The data TLB, whose misses are table walks.
    tlb: MissRate,
    /// The operations that went to another chip.
    remote: u64,
    /// Null where no operation has a latency.
    latency: Option<Latency>,
    /// Where the data came from, commonest first. Operations that do not say are left out.
    sources: Vec<DataSource>,
}

#[derive(Serialize, JsonSchema)]
struct MissRate {
    accesses: u64,
    misses: u64,
    /// The misses' share of the accesses. Null where there are none.
    miss_percent: Option<f64>,
}

/// Cycles from dispatch to completion.
#[derive(Serialize, JsonSchema)]
struct Latency {
    /// The operations that have a latency.
    operations: u64,
    total: u64,
    median: u32,
    p99: u32,
}

#[derive(Serialize, JsonSchema)]
struct DataSource {
    /// Such as `DRAM`, or `code 0xe` where the meaning on this CPU is not known.
    source: String,
    operations: u64,
    #[serde(skip)]
    is_code: bool,
}

/// The view of what `sink` has taken.
pub fn memory<'a>(sink: &Memory, selection: &Selection<'a>) -> MemoryView<'a> {
    let whole = sink.total();
    let stats = |figures: &MemoryFigures| MemoryStats::new(figures, &whole);
    Breakdown::new(sink, &whole, selection, stats, stats)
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
            return Some(
                "no sample has the record of a load or a store; record with \
                 -e arm_spe_0/ld=1,st=1/ on Arm, or with `perf mem record` on x86",
            );
        }
        (!self.sources.is_empty() && self.sources.iter().all(|source| source.is_code)).then_some(
            "data sources are shown as codes, because their meaning on this CPU is not known; if \
             the file does not name its CPU, give --cpu-model",
        )
    }
}

impl Cells for MemoryStats {
    const TITLE: &str = "loads and stores by latency in cycles";
    const NUMBERS: &[&str] =
        &["share", "operations", "L1 miss", "LLC miss", "TLB miss", "latency", "median", "p99"];
    const LIST: &str = "data sources";

    fn percent(&self) -> f64 {
        self.percent
    }

    fn numbers(&self) -> Vec<String> {
        let rates = [&self.l1, &self.llc, &self.tlb].map(|level| rate(level.miss_percent));
        let cycles = match &self.latency {
            Some(it) => [it.total, it.median.into(), it.p99.into()].map(with_commas),
            None => ["-"; 3].map(String::from),
        };
        let first = [rate(Some(self.percent)), with_commas(self.operations)];
        first.into_iter().chain(rates).chain(cycles).collect()
    }

    fn list(&self) -> Vec<(String, u64)> {
        self.sources.iter().map(|each| (each.source.clone(), each.operations)).collect()
    }
}
