//! `false-sharing`, `cache-misses` and `branch-mispredictions`, from samples that say what their
//! instruction did: SPE, branch records, and precise loads and stores.

use rustc_hash::FxHashSet;
use wperf_profile::{EventKind, IndexSort, WeightUnit};

use super::counts::{FOR_MISPREDICTIONS, FOR_MISSES};
use crate::cost::Cost;
use crate::explain::finding::{Evidence, Finding, FindingCode, NextStep};
use crate::explain::subject::{Subject, busy_threads, ranked, shortlist};
use crate::operations::view::{self, CacheLine, LineKeys, MemoryStats, Selection, SharingVerdict};
use crate::query::View;

const MAX_ROWS: usize = 20;
/// One line or cache line needs this many samples for its rates to mean anything.
const MIN_OPERATIONS: u64 = 20;
const MIN_PERCENT: f64 = 15.0;
/// In cycles: beyond a core's own caches.
const SLOW_LATENCY: u64 = 60;
/// A branch that is missed less often is as good as predicted.
const MIN_MISPREDICTED_PERCENT: f64 = 10.0;
/// Of all branches. At a branch in every six instructions, this is about a sixth of the time.
const MIN_OVERALL_MISPREDICTED_PERCENT: f64 = 3.0;
const CYCLES_PER_NANOSECOND: f64 = 3.0;

/// A line's owner must change often to cost anything, and then its accesses are slow.
pub fn false_sharing(subject: &Subject) -> Option<Finding> {
    let mut lines = fought_over(subject);
    lines.retain(|line| line.verdict == SharingVerdict::FalseSharing);
    let all = view::memory(&subject.aggregates.memory, &selection(subject, 0)).total.latency?.total;
    let share = |latency: u64| 100.0 * latency as f64 / all.max(1) as f64;
    let latency = lines.iter().map(|it| it.uses.latency).sum();
    if share(latency) < MIN_PERCENT || !costs_time(subject, latency) {
        return None;
    }
    let accesses = lines.iter().flat_map(|line| line.accesses.iter().map(move |it| (line, it)));
    let places = ranked(accesses.map(|(line, it)| {
        let key = (&it.symbol, &it.place.source, line.address.0, line.threads.len());
        (key, Cost { weight: it.uses.latency, samples: 1 })
    }));
    let evidence = places.into_iter().map(|((symbol, line, address, threads), cost)| Evidence {
        function: Some(symbol.clone()),
        location: line.clone(),
        percent: Some(share(cost.weight)),
        detail: format!("{threads} threads use different parts of the cache line at {address:#x}"),
    });
    Some(Finding {
        basis: "memory latency".into(),
        evidence: shortlist(evidence),
        advice: "Give each thread's data a cache line of its own, or gather results locally and \
                 write them once.",
        next: NextStep::View(View::Sharing),
        ..subject.finding(FindingCode::FalseSharing, share(latency), "Threads share a cache line")
    })
}

/// A miss that the prefetcher hides is quick, so a line must be slow as well. One that misses
/// because another thread wrote gains nothing from better locality.
pub fn cache_misses(subject: &Subject) -> Option<Finding> {
    let memory = view::memory(&subject.aggregates.memory, &selection(subject, MAX_ROWS));
    let shared = fought_over(subject);
    let shared: FxHashSet<_> = shared
        .iter()
        .flat_map(|it| &it.accesses)
        .map(|it| (&it.symbol, &it.place.source))
        .collect();
    let is_slow = |stats: &MemoryStats| {
        let is_slow =
            stats.latency.as_ref().is_some_and(|it| it.total >= it.operations * SLOW_LATENCY);
        is_slow && stats.operations >= MIN_OPERATIONS && stats.l1.misses * 5 >= stats.operations
    };
    let lines =
        memory.functions.iter().flat_map(|it| it.lines.iter().map(|line| (&it.symbol, line)));
    let mut lines: Vec<_> = lines
        .filter(|&(symbol, it)| is_slow(&it.stats) && !shared.contains(&(symbol, &it.place.source)))
        .collect();
    lines.index_sort_by(|a, b| b.1.stats.percent.total_cmp(&a.1.stats.percent));
    let percent: f64 = lines.iter().map(|it| it.1.stats.percent).sum();
    let latency =
        lines.iter().filter_map(|it| it.1.stats.latency.as_ref()).map(|it| it.total).sum();
    let evidence = lines.iter().filter_map(|&(symbol, line)| {
        let (stats, latency) = (&line.stats, line.stats.latency.as_ref()?);
        let detail = format!(
            "{} of {} accesses miss L1, and they take {} cycles on average",
            stats.l1.misses,
            stats.operations,
            latency.total / latency.operations.max(1)
        );
        Some(place(symbol, &line.place, Some(stats.percent), detail))
    });
    (percent >= MIN_PERCENT && costs_time(subject, latency)).then(|| Finding {
        basis: "memory latency".into(),
        evidence: shortlist(evidence),
        advice: FOR_MISSES,
        next: NextStep::View(View::Memory),
        ..subject.finding(FindingCode::CacheMisses, percent, "Loads miss the cache")
    })
}

/// The share is that of the functions that hold the branches, which bounds what they can cost.
pub fn mispredictions(subject: &Subject) -> Option<Finding> {
    // A rate among calls alone, say, tells nothing of how often the code meets a miss.
    if !subject.has_enough_samples() || subject.profile.runs().any(|run| run.filters_branches) {
        return None;
    }
    let branches = view::branches(&subject.aggregates.branches, &selection(subject, MAX_ROWS));
    branches.total.mispredicted_percent.filter(|&it| it >= MIN_OVERALL_MISPREDICTED_PERCENT)?;
    let lines =
        branches.functions.iter().flat_map(|it| it.lines.iter().map(|line| (&it.symbol, line)));
    let mut lines: Vec<_> = lines
        .filter(|(_, it)| it.stats.mispredicted >= MIN_OPERATIONS)
        .filter(|(_, it)| it.stats.mispredicted_percent >= Some(MIN_MISPREDICTED_PERCENT))
        .collect();
    lines.index_sort_by_key(|it| std::cmp::Reverse(it.1.stats.mispredicted));
    let symbols: FxHashSet<_> = lines.iter().map(|it| it.0).collect();
    let names = subject.names;
    let in_functions = (subject.stacks.iter()).filter(|it| {
        names.chain(it.leaf).any(|at| symbols.contains(&names.function(at.function).symbol))
    });
    let percent = subject.percent(in_functions.map(|it| it.cost).sum());
    let evidence = lines.iter().map(|&(symbol, line)| {
        let (missed, all) = (line.stats.mispredicted, line.stats.branches);
        place(symbol, &line.place, None, format!("{missed} of {all} branches are mispredicted"))
    });
    (percent >= MIN_PERCENT).then(|| Finding {
        evidence: shortlist(evidence),
        advice: FOR_MISPREDICTIONS,
        next: NextStep::View(View::Branches),
        ..subject.finding(FindingCode::BranchMispredictions, percent, "Branches are mispredicted")
    })
}

/// The cache lines that one thread writes and another uses, at a cost.
fn fought_over(subject: &Subject) -> Vec<CacheLine> {
    let sharing = view::sharing(&subject.aggregates.sharing, &selection(subject, MAX_ROWS));
    let mut lines = sharing.cache_lines;
    lines.retain(|line| {
        let operations = u64::from(line.uses.reads) + u64::from(line.uses.writes);
        !matches!(line.verdict, SharingVerdict::ReadOnly | SharingVerdict::Moved)
            && operations >= MIN_OPERATIONS
            && line.uses.latency >= operations * SLOW_LATENCY / 2
    });
    lines
}

/// Whether sampled accesses with this total `latency` matter to the run. Where only slow loads are
/// sampled, the slowest of any program have a large share of them.
fn costs_time(subject: &Subject, latency: u64) -> bool {
    let (event, run) = (&subject.events.first, &subject.profile.run);
    let (samples, latency) = (subject.total.samples.max(1) as f64, latency as f64);
    match run.outcome.user_time.or(run.outcome.wall_time) {
        // An operation takes half a cycle or so, and misses overlap.
        _ if event.kind == EventKind::Spe => latency >= samples,
        Some(time) if event.unit == WeightUnit::Events && !subject.events.measure_time => {
            // Slow loads are rarer than the stores that are sampled beside them.
            let events = subject.aggregates.tally.events(subject.profile).into_iter();
            let period = events.map(|it| it.period(subject.profile)).min().unwrap_or(0) as f64;
            let cores = match run.outcome.user_time {
                Some(_) => 1,
                None => busy_threads(subject.aggregates, &subject.events).len().max(1),
            };
            let cycles = time as f64 * cores as f64 * CYCLES_PER_NANOSECOND;
            100.0 * latency * period >= cycles * MIN_PERCENT
        }
        _ => true,
    }
}

fn selection<'a>(subject: &'a Subject, max_rows: usize) -> Selection<'a> {
    Selection { names: subject.names, code: subject.code, max_rows, symbol: None }
}

fn place(symbol: &str, line: &LineKeys, percent: Option<f64>, detail: String) -> Evidence {
    Evidence { function: Some(symbol.into()), location: line.source.clone(), percent, detail }
}
