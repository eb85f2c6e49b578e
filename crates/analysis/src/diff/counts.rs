//! Compares counted events and elapsed time.

use indexmap::IndexSet;

use super::noise::{Mean, TIME_JITTER_MS, Threshold, growth};
use super::result::{CountDiff, Verdict};
use super::snapshot::Snapshot;
use super::totals::Counted;
use super::turns;

/// Counts of these events depend on the program and hardly on the machine's load, so one run a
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
/// Other processes cause these events too, as often as once in `TIME_SLICE_MS`.
const SCHEDULER_EVENTS: [&str; 4] = ["context-switches", "cs", "cpu-migrations", "migrations"];
const TIME_SLICE_MS: f64 = 2.0;
/// A single run can wait this many milliseconds for a core or a disk.
const ONE_RUN_DELAY_MS: f64 = 50.0;
/// Less system time than either of these is mostly that of starting, or of taking the samples.
const LEAST_SYSTEM_TIME_MS: f64 = 20.0;
const LEAST_SYSTEM_SHARE: f64 = 0.1;

pub fn is_repeatable(event: &str) -> bool {
    REPEATABLE.contains(&without_modifiers(event))
}

fn without_modifiers(event: &str) -> &str {
    event.split(':').next().unwrap_or(event)
}

/// What both sides counted of one thing.
struct Sides {
    before: Mean,
    after: Mean,
    /// Each run's value, as far as the files have them.
    runs: [Vec<f64>; 2],
}

impl Sides {
    /// Of what `pick` finds, if it is in every file.
    fn of<'a>(
        sides: [&'a [Snapshot]; 2],
        pick: impl Fn(&'a Snapshot) -> Option<&'a Counted>,
    ) -> Option<Self> {
        let [before, after] = sides.map(|side| {
            let files = side.iter().map(&pick).collect::<Option<Vec<_>>>()?;
            if let [Counted::Mean(mean)] = files[..] {
                return Some((*mean, Vec::new()));
            }
            let values = Vec::from_iter(files.iter().flat_map(|counted| match counted {
                Counted::Runs(values) => values.clone(),
                Counted::Mean(mean) => vec![mean.value],
            }));
            Some((Mean::of(values.iter().copied()), values))
        });
        let (before, after) = before.zip(after)?;
        Some(Self { before: before.0, after: after.0, runs: [before.1, after.1] })
    }
}

pub fn compare(
    before: &[Snapshot],
    after: &[Snapshot],
    ended_alike: bool,
    warnings: &mut Vec<String>,
) -> Vec<CountDiff> {
    let sides = [before, after];
    let names: IndexSet<_> = before.iter().chain(after).flat_map(|run| run.counts.keys()).collect();
    let threshold = Threshold::for_rows(names.len());
    let elapsed = Sides::of(sides, |run| run.elapsed.as_ref());
    let time_slices = elapsed.map_or(0.0, |it| it.before.value.max(it.after.value) / TIME_SLICE_MS);
    let mut rows = Vec::new();
    for name in names {
        let Some(counted) = Sides::of(sides, |run| run.counts.get(name)) else {
            warnings.push(format!("{name} is not compared, as it was not counted in every run"));
            continue;
        };
        let counting_noise = threshold.known(counted.before.value + counted.after.value);
        let floor = match without_modifiers(name) {
            _ if name.ends_with("(ms)") => TIME_JITTER_MS,
            // A value in a unit is no count of chance events.
            _ if name.ends_with(')') => 0.0,
            event if SCHEDULER_EVENTS.contains(&event) => counting_noise.max(time_slices),
            _ => counting_noise,
        };
        rows.push(judge(name, counted, threshold, floor, ended_alike));
    }
    rows
}

pub fn compare_elapsed(
    before: &[Snapshot],
    after: &[Snapshot],
    ended_alike: bool,
) -> Option<CountDiff> {
    let times = Sides::of([before, after], |run| run.elapsed.as_ref())?;
    Some(judge_time("elapsed time (ms)", times, ended_alike))
}

/// The files of `after` with no exit status whose quickest run beats all of `before`, and by how many percent.
pub fn short_runs(before: &[Snapshot], after: &[Snapshot]) -> Vec<(String, f64)> {
    let quickest = |run: &Snapshot| match run.elapsed.as_ref()? {
        Counted::Runs(times) => times.iter().copied().reduce(f64::min),
        Counted::Mean(mean) => Some(mean.value),
    };
    let base = before.iter().filter_map(quickest).reduce(f64::min);
    let gain = |run: &Snapshot| {
        let (base, time) =
            base.zip(quickest(run)).filter(|(base, time)| base - time > TIME_JITTER_MS)?;
        Some((run.name.clone(), -growth(base, time)?))
    };
    after.iter().filter(|run| !run.has_ending).filter_map(gain).collect()
}

/// All the CPU time, if the samples of either side leave out enough of it to hide a regression.
pub fn compare_cpu_time(
    before: &[Snapshot],
    after: &[Snapshot],
    ended_alike: bool,
) -> Option<CountDiff> {
    let [before, after] = [before, after].map(|side| {
        side.iter()
            .map(|run| run.cpu_times.clone())
            .collect::<Option<Vec<_>>>()
            .map(|it| it.concat())
    });
    let sides = [before?, after?];
    let hides_much = |runs: &Vec<[f64; 2]>| {
        let [user, system] = [0, 1].map(|mode| Mean::of(runs.iter().map(|run| run[mode])).value);
        system > LEAST_SYSTEM_TIME_MS.max(LEAST_SYSTEM_SHARE * (user + system))
    };
    sides.iter().any(hides_much).then_some(())?;
    let runs = sides.map(|runs| Vec::from_iter(runs.iter().map(|[user, system]| user + system)));
    let [before, after] = runs.each_ref().map(|runs| Mean::of(runs.iter().copied()));
    Some(judge_time("user and system time (ms)", Sides { before, after, runs }, ended_alike))
}

fn judge_time(name: &str, times: Sides, ended_alike: bool) -> CountDiff {
    let floor =
        if times.before.runs.min(times.after.runs) > 1 { TIME_JITTER_MS } else { ONE_RUN_DELAY_MS };
    judge(name, times, Threshold::for_rows(1), floor, ended_alike)
}

/// `floor` is the change that is noise even where the runs agree.
fn judge(
    name: &str,
    Sides { before, after, runs }: Sides,
    threshold: Threshold,
    floor: f64,
    ended_alike: bool,
) -> CountDiff {
    let (difference, floor) = (after.value - before.value, floor.max(DRIFT * before.value));
    let exceeds_floor = difference.abs() > floor;
    let verdict = if !ended_alike {
        Verdict::Unjudged
    } else if before.runs.min(after.runs) > 1 {
        Verdict::of(difference, threshold.spread(before, after).max(floor))
    } else if is_repeatable(name) || !exceeds_floor {
        Verdict::of(difference, floor)
    } else {
        Verdict::Unjudged
    };
    CountDiff {
        name: name.into(),
        before: before.value,
        after: after.value,
        change_percent: growth(before.value, after.value),
        verdict,
        exceeds_floor,
        by_turn: turns::growth(&runs, floor),
        fastest: threshold.fastest_runs(runs, floor),
    }
}
