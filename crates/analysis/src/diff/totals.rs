//! The counts and the elapsed time of one file.

use indexmap::IndexMap;
use rustc_hash::FxHashSet;
use wperf_profile::counts::{Counts, Round, Series, Unit};
use wperf_profile::{ModuleId, Profile, Run};

use super::noise::Mean;
use crate::{Cost, EventTally};

/// perf's three decimals give a smaller figure to no better than 1%.
const LEAST_UTILIZED: f64 = 0.05;

/// What one file says of one event.
#[derive(Debug)]
pub enum Counted {
    /// Its total in each run.
    Runs(Vec<f64>),
    /// Another tool's mean of several runs.
    Mean(Mean),
}

/// Turns a sum over the runs that a file merges into their mean, so that it compares with one run.
#[derive(Clone, Copy)]
pub struct PerRun(u64);

impl PerRun {
    pub fn of(profile: &Profile, event: &EventTally) -> Self {
        // The runs may have sampled different events. Those of a JSON report share their modules.
        if profile.modules.since(0).all(|module| module.run == 0) {
            return Self(profile.runs().count() as u64);
        }
        let modules = event.stacks.iter().map(|(stack, _)| profile.leaf(stack).module);
        let known = modules.filter(|&module| module != ModuleId::UNKNOWN);
        Self(FxHashSet::from_iter(known.map(|it| profile.modules[it].run)).len().max(1) as u64)
    }

    /// It keeps the number of samples, on which the noise of that mean depends.
    pub fn cost(self, sum: Cost) -> Cost {
        Cost { weight: sum.weight.div_ceil(self.0), ..sum }
    }
}

/// The events that were counted in every round. Timelines are summed.
pub fn counted_events(counts: &Counts) -> IndexMap<String, Counted> {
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
                Counted::Mean(Mean {
                    value: value * scale,
                    variance,
                    runs: runs as usize,
                    range: None,
                })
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

/// The milliseconds of each run, from the CPU time and the CPUs utilized that perf's CSV and JSON give.
fn implied_durations(counts: &Counts) -> Option<Vec<f64>> {
    let clock = counts.events.iter().position(|event| event.unit == Some(Unit::clock()))?;
    let duration = |round: &Round| {
        let utilized = round.cpus_utilized.filter(|&it| it >= LEAST_UTILIZED)?;
        Some(total(round, clock)?.0 / 1e6 / utilized)
    };
    counts.rounds.iter().map(duration).collect::<Option<Vec<_>>>().filter(|it| !it.is_empty())
}

/// Why these counts cannot show that nothing grew.
pub fn doubt(counts: &Counts) -> Option<&'static str> {
    let waited = |round: &Round| round.cpus_utilized.is_some_and(|it| it < LEAST_UTILIZED);
    let has_duration = counts.events.iter().any(|event| is_duration(&event.name));
    if counts.events.iter().any(|event| event.is_unscaled) {
        Some("its events shared counters, so the counts are too small; count fewer at once")
    } else {
        (counts.rounds.iter().any(waited) && !has_duration)
            .then_some("it mostly waited, and has no elapsed time; count duration_time too")
    }
}

/// The user and the system time of each run, in milliseconds, if its samples leave the latter out.
pub fn cpu_times(profile: &Profile) -> Option<Vec<[f64; 2]>> {
    let times = |run: &Run| {
        (!run.kernel_mode && !run.system_wide && !profile.holds_only_counts()).then_some(())?;
        Some([run.outcome.user_time?, run.outcome.system_time?].map(|time| time as f64 / 1e6))
    };
    profile.runs().map(times).collect()
}

/// Whether `name` is that of perf's count of the elapsed time.
pub fn is_duration(name: &str) -> bool {
    name.starts_with("duration_time")
}

/// The elapsed time in milliseconds, if the file states it.
pub fn elapsed(profile: &Profile) -> Option<Counted> {
    let milliseconds = |nanoseconds: u64| (nanoseconds > 0).then(|| nanoseconds as f64 / 1e6);
    let counts = profile.counts.as_ref().filter(|_| profile.holds_only_counts());
    if let Some(times) = counts.and_then(implied_durations) {
        return Some(Counted::Runs(times));
    }
    Some(match counts.map(|counts| (counts.series, &counts.rounds[..])) {
        Some((Series::Repeats, rounds @ [_, ..])) => Counted::Runs(
            rounds.iter().map(|round| milliseconds(round.duration)).collect::<Option<_>>()?,
        ),
        Some((Series::MeanOf(runs), [Round { duration, duration_spread: Some(spread), .. }])) => {
            let value = milliseconds(*duration)?;
            let variance = (value * spread).powi(2);
            Counted::Mean(Mean { value, variance, runs: runs as usize, range: None })
        }
        _ => {
            let times = profile.runs().map(|run| milliseconds(run.outcome.wall_time?));
            Counted::Runs(times.collect::<Option<_>>()?)
        }
    })
}
