//! Sums, means, metrics and the top-down tree, from counts of any source.
//!
//! An [`Analysis`] binds a CPU's formulas to the events of a run. It then makes a [`Summary`] of
//! one round, or of the whole run.

mod bandwidth;
mod formulas;
mod missed;
mod names;
mod topdown;
mod totals;

use rustc_hash::FxHashSet;
use wperf_pmu::{Catalog, Metric};
use wperf_profile::counts::{
    Block, Count, CountedEvent, CounterKind, Counts, Reading, Round, Scope, Series,
};
use wperf_profile::{Code, Diagnostic, IndexSort};

pub use self::bandwidth::{L3Row, MemoryRow};
use self::formulas::Formulas;
pub use self::formulas::MetricValue;
use self::topdown::Tree;
pub use self::topdown::{Branch, Topdown};

const L3_METRIC: &str = "l3_cache";
const MEMORY_METRIC: &str = "ddr_bw";

/// The events of a run, and what is to be computed from them.
#[derive(Clone, Debug)]
pub struct Analysis {
    /// The events, which every [`Count`] of a [`Summary`] indexes safely.
    pub events: Vec<CountedEvent>,
    /// The CPU whose formulas are used.
    pub cpu_model: String,
    formulas: Formulas,
    /// One for each kind of core.
    trees: Vec<Tree>,
    wants_l3: bool,
    wants_memory: bool,
}

/// All that a report shows of one round, or of a whole run.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// How long it lasted, in nanoseconds.
    pub duration: u64,
    /// The standard error of a duration that is a mean, as a fraction of it.
    pub duration_spread: Option<f64>,
    /// The counts of the places where code runs.
    pub cores: ScopeCounts,
    /// The counts of the DynamIQ Shared Units.
    pub clusters: ScopeCounts,
    /// The counts of the memory controllers.
    pub channels: ScopeCounts,
    /// The counts of all other devices.
    pub devices: ScopeCounts,
    /// The metrics of each block of `cores`.
    pub metrics: Vec<(Scope, Vec<MetricValue>)>,
    /// The metrics of all of `cores` together.
    pub overall_metrics: Vec<MetricValue>,
    /// The rows of `-m l3_cache`.
    pub l3: Vec<L3Row>,
    /// The rows of `-m ddr_bw`.
    pub memory: Vec<MemoryRow>,
    /// The tree of `-m topdown`, for all of `cores` together.
    pub topdown: Option<Topdown>,
    /// In a hybrid x86 CPU, `topdown` is for the kind of core that ran most, and these for the rest.
    pub other_topdown: Vec<Topdown>,
}

impl Summary {
    /// The blocks of every kind of place, the cores first.
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.kinds().flat_map(|places| &places.blocks)
    }

    /// Each event's sum over its places.
    pub fn totals(&self) -> impl Iterator<Item = &Count> {
        self.kinds().flat_map(|places| &places.overall)
    }

    /// The metrics of each block of `cores`, less those of another kind of core than the block's.
    pub fn own_metrics<'a>(
        &'a self,
        events: &'a [CountedEvent],
    ) -> impl Iterator<Item = (&'a Scope, &'a MetricValue)> {
        self.cores.blocks.iter().zip(&self.metrics).flat_map(move |(block, (scope, metrics))| {
            let is_counted =
                |pmu: &str| block.counts.iter().any(|it| events[it.event].name.starts_with(pmu));
            let is_own = move |metric: &&MetricValue| {
                metric.name.split(':').skip(1).filter(|it| it.starts_with("cpu_")).all(is_counted)
            };
            metrics.iter().filter(is_own).map(move |metric| (scope, metric))
        })
    }

    fn kinds(&self) -> impl Iterator<Item = &ScopeCounts> {
        [&self.cores, &self.clusters, &self.channels, &self.devices].into_iter()
    }
}

/// The counts of places of one kind.
#[derive(Clone, Debug, Default)]
pub struct ScopeCounts {
    /// Each place's own.
    pub blocks: Vec<Block>,
    /// Their sum. For cores, it is sorted by event.
    pub overall: Vec<Count>,
}

impl ScopeCounts {
    /// The sum, if it adds anything to the blocks.
    pub fn overall_of_several(&self) -> Option<&[Count]> {
        (self.blocks.len() > 1).then_some(&self.overall)
    }

    /// The sums of the events that every place has. A ratio with any other would mislead.
    fn overall_of_all(&self) -> Vec<Count> {
        let lacking = self.blocks.iter().flat_map(|block| {
            // Where the program never ran nothing was counted, and nothing is missing.
            let has_run =
                block.counts.iter().any(|it| it.reading.tally().is_some_and(|it| it.raw > 0));
            block.counts.iter().filter(move |count| match count.reading {
                Reading::Counted(_) => false,
                Reading::NotCounted => has_run,
                Reading::NotSupported | Reading::NotPermitted => true,
            })
        });
        let lacking: FxHashSet<usize> = lacking.map(|count| count.event).collect();
        self.overall.iter().copied().filter(|count| !lacking.contains(&count.event)).collect()
    }

    /// Whether any event shared a counter for an unknown time, so that its count is too small.
    pub fn has_unscaled(&self, events: &[CountedEvent]) -> bool {
        self.overall.iter().any(|count| events[count.event].is_unscaled)
    }

    /// Whether any event had to share a counter.
    pub fn is_multiplexed(&self) -> bool {
        let counts = self.blocks.iter().flat_map(|block| &block.counts);
        counts.filter_map(|count| count.reading.tally()).any(|tally| tally.is_multiplexed())
    }
}

impl Analysis {
    /// The metrics that have values, though a catalog gives them no formula.
    pub const UNCORE_METRICS: [&str; 2] = [L3_METRIC, MEMORY_METRIC];

    /// An analysis that computes no metrics.
    pub fn plain(events: &[CountedEvent]) -> Self {
        Self {
            events: events.to_vec(),
            cpu_model: String::new(),
            formulas: Formulas::default(),
            trees: Vec::new(),
            wants_l3: false,
            wants_memory: false,
        }
    }

    /// An analysis for `names`, which are what `-m` takes. Returns it with warnings about the
    /// names that `catalog` lacks, and the metrics whose events were not counted.
    pub fn new(
        events: &[CountedEvent],
        catalog: &Catalog,
        names: &[String],
    ) -> (Self, Vec<Diagnostic>) {
        let mut analysis = Self { cpu_model: catalog.name.to_string(), ..Self::plain(events) };
        let mut warnings = Vec::new();
        let mut metrics: Vec<Metric> = Vec::new();
        let cores = names::x86_cores(&names::operands(events, catalog), catalog);
        // A group may have members for a kind of core that was not counted.
        let applies = |metric: &Metric| {
            metric.forms().iter().any(|form| form.pmu.is_none_or(|pmu| cores.contains(&pmu)))
        };
        for name in names.iter().flat_map(|list| list.split(',')).map(str::trim) {
            match name {
                L3_METRIC => analysis.wants_l3 = true,
                MEMORY_METRIC => analysis.wants_memory = true,
                _ => match catalog.expand_metrics(&[name.to_owned()]) {
                    Ok(found) => {
                        metrics
                            .extend(found.into_iter().filter(|it| it.name == name || applies(it)));
                    }
                    Err(_) => warnings.push(format!(
                        "{} has no metric '{name}'; name the CPU with --cpu-model or --definitions",
                        catalog.name
                    )),
                },
            }
            if name == Catalog::TOPDOWN {
                analysis.trees = Tree::bind_all(events, catalog);
            }
        }
        analysis.formulas = Formulas::bind(events, catalog, &Vec::from_iter(&metrics));
        warnings.extend(analysis.formulas.warnings());
        (analysis, warnings.into_iter().map(|message| Code::Metric.with(message)).collect())
    }

    /// The names of all the metrics of `catalog` that can be computed from `events`.
    pub fn computable(events: &[CountedEvent], catalog: &Catalog) -> Vec<String> {
        let all: Vec<&Metric> = catalog.metrics.iter().collect();
        Formulas::bind(events, catalog, &all).computable()
    }

    /// The summary of one round.
    pub fn round(&self, round: &Round) -> Summary {
        self.summarize(std::slice::from_ref(round), false)
    }

    /// The summary of a run: the sum of a timeline's rounds, or the mean of repeats.
    pub fn run(&self, counts: &Counts) -> Summary {
        if counts.series != Series::Repeats {
            return self.summarize(&counts.rounds, false);
        }
        let durations: Vec<u64> = counts.rounds.iter().map(|round| round.duration).collect();
        let (duration, duration_spread) = totals::mean_and_spread(&durations);
        Summary { duration, duration_spread, ..self.summarize(&counts.rounds, true) }
    }

    fn summarize(&self, rounds: &[Round], are_repeats: bool) -> Summary {
        let combine = if are_repeats { totals::mean } else { totals::sum };
        let places = |is_wanted| {
            let mut places = totals::places(rounds, self.events.len(), is_wanted, combine);
            if !are_repeats {
                missed::scale_for_missed_rounds(rounds, &self.events, &mut places);
            }
            places
        };
        let cores = places(Scope::runs_code);
        let mut clusters = places(|scope| matches!(scope, Scope::Cluster { .. }));
        // As on a core, the `cycle` row comes first.
        for counts in
            clusters.blocks.iter_mut().map(|it| &mut it.counts).chain([&mut clusters.overall])
        {
            counts.index_sort_by_key(|count| {
                self.events[count.event].source != CounterKind::DsuCycleCounter
            });
        }
        let channels = places(|scope| matches!(scope, Scope::Channel(_)));
        let evaluate = |block: &Block| (block.scope.clone(), self.formulas.evaluate(&block.counts));
        let overall = cores.overall_of_all();
        let mut trees = Tree::evaluate_all(&self.trees, &overall).into_iter();
        Summary {
            duration: rounds.iter().map(|round| round.duration).fold(0, u64::saturating_add),
            duration_spread: rounds.first().and_then(|round| round.duration_spread),
            metrics: cores.blocks.iter().map(evaluate).collect(),
            topdown: trees.next(),
            other_topdown: trees.collect(),
            overall_metrics: self.formulas.evaluate(&overall),
            l3: if self.wants_l3 { bandwidth::l3(&self.events, &clusters) } else { vec![] },
            memory: if self.wants_memory {
                bandwidth::memory(&self.events, &channels)
            } else {
                vec![]
            },
            devices: places(|scope| matches!(scope, Scope::Device(_))),
            cores,
            clusters,
            channels,
        }
    }
}
