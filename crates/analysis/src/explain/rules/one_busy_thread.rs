//! `one-busy-thread`: one thread works alone, while cores idle.
//!
//! A program with one thread, or with helpers that never work, was not meant to use more cores. So
//! other threads must have worked beside the busy one at some time, and not just for a runtime.

use wperf_profile::EventKind;

use crate::cost::Cost;
use crate::explain::finding::{Evidence, Finding, FindingCode, NextStep};
use crate::explain::known::{self, Work};
use crate::explain::subject::{Subject, threads};
use crate::query::View;

const MIN_PERCENT: f64 = 50.0;
const MIN_OTHERS_PERCENT: f64 = 3.0;
/// A thread is alone in a window if it has this many tenths of its samples.
const ALONE_TENTHS: u64 = 9;
/// In nanoseconds. Threads that take turns on a core all run within a window.
const WINDOW: u64 = 32_000_000;

pub fn find(subject: &Subject) -> Option<Finding> {
    let (profile, run) = (subject.profile, &subject.profile.run);
    let cores = match run.cores.len() {
        0 => run.host.cpu.core_count? as usize,
        chosen => chosen,
    };
    let is_one_run = !subject.is_system_wide() && profile.other_runs.is_empty();
    let threads = threads(subject.aggregates, &subject.events);
    let busiest = &profile.threads[threads.first()?.0];
    let siblings = threads.iter().filter(|it| {
        let thread = &profile.threads[it.0];
        thread.pid == busiest.pid && thread.tid != busiest.tid
    });
    let others = siblings.clone().map(|it| it.1).sum::<Cost>().percent_of(subject.total);
    if cores < 2
        || !is_one_run
        || !subject.has_enough_samples()
        || subject.events.first.kind == EventKind::WallClock
        || others - runtime_percent(subject) < MIN_OTHERS_PERCENT
    {
        return None;
    }
    let activity = &subject.aggregates.activity;
    let ratio = WINDOW.div_ceil(activity.bucket_width) as usize;
    let mut windows = std::collections::BTreeMap::<usize, (u64, u64)>::new();
    for (key, row) in activity.rows.iter().filter(|it| subject.events.ids.contains(&it.0.0)) {
        let is_busiest = key.1.is_some_and(|it| profile.threads[it].tid == busiest.tid);
        for (bucket, &samples) in (row.first..).zip(&row.samples).filter(|it| *it.1 > 0) {
            let (own, all) = windows.entry(bucket / ratio).or_default();
            (*own, *all) = (*own + u64::from(is_busiest) * samples, *all + samples);
        }
    }
    let is_alone = |&&(own, all): &&(u64, u64)| own * 10 >= all * ALONE_TENTHS;
    let alone = windows.values().filter(is_alone).count();
    // A thread that prepares the work and then waits for another overlaps with it in one window.
    let shared = windows.values().filter(|it| it.0 > 0 && !is_alone(it)).count();
    let has_worked_together = shared > 1 || siblings.clone().count() > 1;
    let window = (ratio as u64 * activity.bucket_width) as f64;
    // An export of a part of a run has the elapsed time of the whole.
    let elapsed = if subject.time.is_charged() { subject.time.elapsed } else { 0.0 };
    let elapsed = elapsed.max(window * windows.len().max(1) as f64);
    // Time in the kernel that the busiest thread had no room for is that of others, beside it.
    let own = subject.time.sampled * threads[0].1.percent_of(subject.total) / 100.0;
    let beside = (subject.time.unsampled_kernel - (elapsed - own)).max(0.0);
    let percent = 100.0 * (window * alone as f64 - beside) / elapsed;
    let is_running = subject.time.off_cpu() < subject.time.on_cpu();
    (percent >= MIN_PERCENT && has_worked_together && is_running).then(|| Finding {
        basis: "elapsed time".into(),
        evidence: vec![Evidence::fact(format!(
            "thread {} ({}) works alone on {cores} cores, and its {} siblings have {others:.0}% of \
             the samples",
            busiest.name,
            busiest.tid,
            siblings.count()
        ))],
        advice: "Divide the work more evenly or more finely, or split up the phase that one thread \
                 runs alone.",
        next: NextStep::View(View::Threads),
        ..subject.finding(FindingCode::OneBusyThread, percent, "One thread works while cores idle")
    })
}

/// The share of the samples that a runtime's collector and compiler threads could account for.
fn runtime_percent(subject: &Subject) -> f64 {
    let profile = subject.profile;
    let of_runtime = subject.stacks.iter().filter(|it| {
        it.work == Work::Collector
            || known::is_jit_runtime(&profile.modules[profile.frames[it.leaf].module])
    });
    of_runtime.map(|it| it.cost).sum::<Cost>().percent_of(subject.total)
}
