//! Compares counted events.

use indexmap::IndexMap;
use wperf_profile::counts::{Counts, Round, Series};

use super::noise::{Mean, Threshold};
use super::snapshot::Snapshot;
use super::{CountDiff, Verdict, growth};

/// Counts of these events depend on the program and hardly on the machine's mood, so one run a
/// side is enough to judge them.
const REPEATABLE: [&str; 9] = [
    "instructions",
    "inst_retired",
    "branches",
    "branch-instructions",
    "br_retired",
    "page-faults",
    "faults",
    "minor-faults",
    "syscalls",
];
/// Counts wander by at least this fraction, even if a few runs happen to agree closely.
const DRIFT: f64 = 0.01;

/// What one file says of one event.
#[derive(Debug)]
pub enum Counted {
    /// Its total in each run.
    Runs(Vec<f64>),
    /// Another tool's mean of several runs.
    Mean(Mean),
}

pub fn is_repeatable(event: &str) -> bool {
    event.split(':').next().is_some_and(|plain| REPEATABLE.contains(&plain))
}

/// The events that were counted in every round. Timelines are summed.
pub fn totals(counts: &Counts) -> IndexMap<String, Counted> {
    let mut totals = IndexMap::new();
    for (index, event) in counts.events.iter().enumerate() {
        let rounds = counts.rounds.iter().map(|round| total(round, index));
        let Some(rounds) = rounds.collect::<Option<Vec<_>>>() else { continue };
        let scale = event.unit.as_ref().map_or(1.0, |unit| unit.scale);
        let values = rounds.iter().map(|(value, _)| value * scale);
        let counted = match (counts.series, &rounds[..]) {
            (_, []) => continue,
            (Series::Repeats, _) => Counted::Runs(values.collect()),
            (Series::MeanOf(runs), &[(value, Some(error))]) => {
                let variance = (error * scale).powi(2);
                Counted::Mean(Mean { value: value * scale, variance, runs: runs as usize })
            }
            _ => Counted::Runs(vec![values.sum()]),
        };
        let name = match &event.unit {
            Some(unit) => format!("{} ({})", event.name, unit.name),
            None => event.name.clone(),
        };
        totals.entry(name).or_insert(counted);
    }
    totals
}

/// The event's scaled count in all places, with its standard error. `None` if any part is missing.
fn total(round: &Round, event: usize) -> Option<(f64, Option<f64>)> {
    let counts = round.blocks.iter().flat_map(|block| &block.counts);
    let mut parts = counts.filter(|count| count.event == event).peekable();
    parts.peek()?;
    parts.try_fold((0.0, Some(0.0)), |(sum, error), count| {
        let value = count.reading.tally()?.scaled as f64;
        Some((sum + value, error.zip(count.spread).map(|(error, spread)| error + value * spread)))
    })
}

fn mean(side: &[Snapshot], name: &str) -> Option<Mean> {
    let files = side.iter().map(|run| run.counts.get(name)).collect::<Option<Vec<_>>>()?;
    if let [Counted::Mean(mean)] = files[..] {
        return Some(*mean);
    }
    let values = files.iter().flat_map(|counted| match counted {
        Counted::Runs(values) => values.clone(),
        Counted::Mean(mean) => vec![mean.value],
    });
    Some(Mean::of(values.collect::<Vec<_>>().into_iter()))
}

pub fn compare(
    before: &[Snapshot],
    after: &[Snapshot],
    warnings: &mut Vec<String>,
) -> Vec<CountDiff> {
    let all = before.iter().chain(after).flat_map(|run| run.counts.keys());
    let names: indexmap::IndexSet<_> = all.collect();
    let threshold = Threshold::for_rows(names.len());
    let mut rows = Vec::new();
    for name in names {
        let Some((before, after)) = mean(before, name).zip(mean(after, name)) else {
            warnings.push(format!("{name} is not compared, as it was not counted in every run"));
            continue;
        };
        rows.push(CountDiff {
            name: name.clone(),
            before: before.value,
            after: after.value,
            change_percent: growth(before.value, after.value),
            verdict: judge(name, threshold, before, after),
        });
    }
    rows
}

fn judge(name: &str, threshold: Threshold, before: Mean, after: Mean) -> Verdict {
    let floor = (DRIFT * before.value).max(threshold.known(before.value + after.value));
    let noise = if before.runs > 1 && after.runs > 1 {
        // A value in a unit, such as milliseconds, is no count of chance events.
        let floor = if name.ends_with(')') { DRIFT * before.value } else { floor };
        threshold.estimated(before, after).max(floor)
    } else if is_repeatable(name) {
        floor
    } else {
        return Verdict::Unjudged;
    };
    Verdict::of(after.value - before.value, noise)
}
