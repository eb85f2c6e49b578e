//! What got hotter or colder between two sets of runs, and whether that is more than noise.
//!
//! Each run is reduced to a [`Snapshot`] that names code by function and line, not by address,
//! so that rebuilt binaries can be compared. [`compare`] takes the snapshots of both sides.

mod completion;
mod counts;
mod gate;
mod lines;
mod noise;
mod renamed;
mod result;
mod samples;
mod snapshot;
mod symbols;
mod totals;
mod tree;
mod turns;

use self::completion::Comparable;
pub use self::result::{
    Amount, Basis, Change, Comparison, CountDiff, EventDiff, FunctionDiff, Gate, GateOutcome,
    IncompleteRun, LineDiff, Verdict,
};
pub use self::snapshot::Snapshot;
pub use self::tree::TreeDiff;

/// Why two sides cannot be compared.
#[derive(Debug, thiserror::Error)]
#[error(
    "the two sides have no event in common (before: {before}; after: {after}); measure both with \
     the same command and the same -e"
)]
pub struct NothingInCommon {
    before: String,
    after: String,
}

/// Compares two sides, each of at least one run.
pub fn compare(
    before: &mut [Snapshot],
    after: &mut [Snapshot],
) -> Result<Comparison, NothingInCommon> {
    let renamed = renamed::align(before, after);
    let (before, after) = (&*before, &*after);
    let mut warnings: Vec<_> = (before.iter().chain(after))
        .flat_map(|run| run.warnings.iter().map(|warning| format!("{}: {warning}", run.name)))
        .chain(renamed)
        .collect();
    let runs = || before.iter().chain(after);
    let comparable = Comparable::of(&Vec::from_iter(runs().map(|run| &run.completion)));
    let ended_alike = comparable == Comparable::Everything;
    let events = samples::compare(before, after, comparable, &mut warnings);
    let mut counts = counts::compare(before, after, ended_alike, &mut warnings);
    let elapsed = counts::compare_elapsed(before, after, ended_alike);
    // A program that only waits has no samples, and still has an elapsed time.
    let only_waited =
        elapsed.is_some() && runs().all(|run| !run.events.is_empty() && run.sample_count() == 0);
    // A run that was killed may have no figures, and must still be named.
    if events.is_empty() && counts.is_empty() && !only_waited && comparable != Comparable::Nothing {
        return Err(NothingInCommon { before: contents(before), after: contents(after) });
    }
    counts.extend(counts::compare_cpu_time(before, after, ended_alike));
    let mut mismatches = Vec::new();
    if runs().any(|run| run.kernel_mode) && runs().any(|run| !run.kernel_mode) {
        mismatches
            .push("only some of the runs include the kernel; use -k for all or for none".into());
    }
    if runs().all(|run| run.sample_count() == 0) && runs().any(|run| run.unfiltered_samples > 0) {
        mismatches.push("the filters keep none of the samples; widen them".into());
    }
    warnings.extend(mismatches.iter().cloned());
    let incomplete = |run: &Snapshot| {
        Some(IncompleteRun { file: run.name.clone(), reason: run.completion.reason()? })
    };
    let names = |side: &[Snapshot]| side.iter().map(|run| run.name.clone()).collect();
    let run_count = |side: &[Snapshot]| side.iter().map(|run| run.repeats).sum::<usize>();
    Ok(Comparison {
        format: "wperf-diff",
        version: 1,
        before: names(before),
        after: names(after),
        events,
        counts,
        elapsed,
        incomplete_runs: runs().filter_map(incomplete).collect(),
        gate: None,
        warnings,
        fewest_runs: run_count(before).min(run_count(after)),
        ended_alike,
        took_turns: turns::took_turns(before, after),
        unknown_endings: (after.iter().filter(|run| !run.has_ending))
            .map(|run| run.name.clone())
            .collect(),
        short_runs: counts::short_runs(before, after),
        doubtful_runs: runs().filter_map(|run| Some((run.name.clone(), run.doubt?))).collect(),
        mismatches,
    })
}

fn contents(side: &[Snapshot]) -> String {
    let parts: Vec<_> = (side.iter().take(1))
        .flat_map(|run| {
            let sampled = run.events.keys().map(|name| format!("samples of {name}"));
            sampled.chain(run.counts.keys().map(|name| format!("a count of {name}")))
        })
        .collect();
    if parts.is_empty() { "nothing".into() } else { parts.join(", ") }
}
