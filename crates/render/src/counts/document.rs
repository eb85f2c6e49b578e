//! The counts in our own JSON document, which the HTML report and the extension read.

use serde::Serialize;
use wperf_analysis::counts::{Analysis, MetricValue, Summary, Topdown};
use wperf_profile::counts::{Count, Counts, Round, Series};

use super::cells;

/// What was counted. Each list of `counts` follows `events`, and each of `metrics` follows `metrics`.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct CountsDocument {
    /// The CPU whose formulas gave the metrics.
    pub cpu_model: String,
    /// The events, with their values for all places together.
    pub events: Vec<EventTotal>,
    /// The metrics, with their values for all cores together.
    pub metrics: Vec<MetricTotal>,
    /// The time counted, in nanoseconds. It is a mean if `runs` is more than 1.
    pub duration: u64,
    /// The number of runs that the values are the mean of.
    pub runs: u64,
    /// The values of each core or device.
    pub places: Vec<PlaceValues>,
    /// The values of each round, if the run is a timeline.
    pub timeline: Vec<RoundValues>,
    /// The top-down tree, if it was asked for.
    pub topdown: Option<TopdownTree>,
}

/// An event, and its value for all places together.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct EventTotal {
    /// Its name.
    pub name: String,
    /// Its group and metrics, such as `g0,ipc`.
    pub note: String,
    /// The unit of its values, unless they are occurrences.
    pub unit: Option<String>,
    /// Its value, scaled if it was multiplexed.
    pub value: Option<f64>,
    /// Why it has no value: `not counted`, `not supported` or `not permitted`.
    pub absence: Option<String>,
    /// The percentage of the time that it had a counter, if it was multiplexed.
    pub percent_counted: Option<f64>,
    /// The standard error of a mean, as a percentage of it.
    pub spread_percent: Option<f64>,
}

/// A metric, and its value for all cores together.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct MetricTotal {
    /// Its name.
    pub name: String,
    /// Its unit.
    pub unit: String,
    /// Its value, if it is available.
    pub value: Option<f64>,
}

/// The values of one core or device.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct PlaceValues {
    /// Its name, such as `core 3`.
    pub name: String,
    /// The value of each event.
    pub counts: Vec<Option<f64>>,
    /// The value of each metric. A device has none.
    pub metrics: Vec<Option<f64>>,
}

/// The values of one round, for all places together.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct RoundValues {
    /// When it began, in nanoseconds from the start of the run.
    pub start: u64,
    /// How long it lasted, in nanoseconds.
    pub duration: u64,
    /// The value of each event.
    pub counts: Vec<Option<f64>>,
    /// The value of each metric.
    pub metrics: Vec<Option<f64>>,
}

/// The first stage of Arm's top-down method.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct TopdownTree {
    /// The branches, each before its children.
    pub branches: Vec<TopdownBranch>,
    /// The groups of metrics to count next.
    pub next_groups: Vec<String>,
    /// The events to sample next.
    pub sample_events: Vec<String>,
}

/// One branch of the top-down tree.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct TopdownBranch {
    /// Its metric's name.
    pub name: String,
    /// The number of branches above it.
    pub depth: usize,
    /// Its percentage of `base`.
    pub percent: Option<f64>,
    /// `slots` or `cycles` at the top, and some stall events below.
    pub base: String,
    /// Whether it lies on the path of the largest shares.
    pub dominant: bool,
}

impl CountsDocument {
    /// The document for `counts`, whose events `analysis` was made for.
    pub fn new(counts: &Counts, analysis: &Analysis) -> Self {
        let summary = analysis.run(counts);
        let is_timeline = matches!(counts.series, Series::Timeline(_));
        let rounds = counts.rounds.iter().filter(|_| is_timeline);
        let metric = |metric: &MetricValue| MetricTotal {
            name: metric.name.clone(),
            unit: metric.unit.clone(),
            value: metric.value,
        };
        Self {
            cpu_model: analysis.cpu_model.clone(),
            events: event_totals(analysis, &summary),
            metrics: summary.overall_metrics.iter().map(metric).collect(),
            duration: summary.duration,
            runs: counts.runs().unwrap_or(1),
            places: places(analysis, &summary),
            timeline: rounds.map(|round| round_values(analysis, round)).collect(),
            topdown: summary.topdown.as_ref().map(tree),
        }
    }
}

fn value(analysis: &Analysis, count: &Count) -> Option<f64> {
    let scale = analysis.events[count.event].unit.as_ref().map_or(1.0, |unit| unit.scale);
    Some(count.reading.tally()?.scaled as f64 * scale)
}

fn values<'a>(analysis: &Analysis, counts: impl Iterator<Item = &'a Count>) -> Vec<Option<f64>> {
    let mut values = vec![None; analysis.events.len()];
    counts.for_each(|count| values[count.event] = value(analysis, count));
    values
}

fn event_totals(analysis: &Analysis, summary: &Summary) -> Vec<EventTotal> {
    let mut totals: Vec<_> = (analysis.events.iter())
        .map(|event| EventTotal {
            name: event.name.clone(),
            note: cells::note(event),
            unit: event.unit.as_ref().map(|unit| unit.name.clone()),
            value: None,
            absence: Some("not counted".into()),
            percent_counted: None,
            spread_percent: None,
        })
        .collect();
    for count in summary.totals() {
        let shared = count.reading.tally().filter(|tally| tally.is_multiplexed());
        let total = &mut totals[count.event];
        total.value = value(analysis, count);
        total.absence = count.reading.absence().map(str::to_owned);
        total.percent_counted = shared.map(|it| 100.0 * it.running as f64 / it.enabled as f64);
        total.spread_percent = count.spread.map(|fraction| 100.0 * fraction);
    }
    totals
}

fn places(analysis: &Analysis, summary: &Summary) -> Vec<PlaceValues> {
    // The cores come first, in the order of their metrics.
    let mut metrics = summary.metrics.iter().map(|(_, metrics)| metrics);
    (summary.blocks())
        .map(|block| PlaceValues {
            name: block.scope.to_string(),
            counts: values(analysis, block.counts.iter()),
            metrics: metrics.next().into_iter().flatten().map(|metric| metric.value).collect(),
        })
        .collect()
}

fn round_values(analysis: &Analysis, round: &Round) -> RoundValues {
    let summary = analysis.round(round);
    RoundValues {
        start: round.start,
        duration: round.duration,
        counts: values(analysis, summary.totals()),
        metrics: summary.overall_metrics.iter().map(|metric| metric.value).collect(),
    }
}

fn tree(topdown: &Topdown) -> TopdownTree {
    let branches = topdown.branches.iter().map(|branch| TopdownBranch {
        name: branch.metric.name.clone(),
        depth: branch.depth,
        percent: branch.metric.value,
        base: topdown
            .core
            .iter()
            .fold(branch.base.clone(), |base, core| format!("{base} ({core})")),
        dominant: branch.is_dominant,
    });
    TopdownTree {
        branches: branches.collect(),
        next_groups: topdown.next_groups.clone(),
        sample_events: topdown.sample_events.clone(),
    }
}
