//! What a reader must know before trusting a report: what was lost, cut or left without a name.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use wperf_profile::symbols::Problem;
use wperf_profile::{Code, Diagnostic, IndexSort, ModuleId, ModuleKind, Profile, Run, TableId};

use crate::tally::cut_stacks;
use crate::{Names, Tally};

/// How many modules are named, for each kind of trouble, unless all are asked for.
const MAX_MODULES: usize = 5;
/// A module that lacks lines is only worth a warning from this share of the samples.
const MIN_SHARE_WITHOUT_LINES: f64 = 0.01;

/// Which warnings bear on a report.
#[derive(Clone, Copy, Debug, Default)]
pub struct Caveats {
    /// The report shows source lines.
    pub lines: bool,
    /// Name every module that has a problem.
    pub all_modules: bool,
}

/// The profile's own warnings, and then those that follow from its samples.
pub fn caveats(names: &Names, tally: &Tally, options: Caveats) -> Vec<Diagnostic> {
    let profile = names.profile();
    let mut warnings = profile.warnings.clone();
    warnings.extend(profile.runs().filter_map(failed_target));
    warnings.extend(losses(profile));
    warnings.extend(cut(profile, tally));

    let (mut nameless, mut lineless) = (BTreeMap::new(), BTreeMap::new());
    let mut on_first_lines = 0;
    for (frame, cost) in tally.events(profile).iter().flat_map(|event| event.leaves(profile)) {
        let module = profile.frames[frame].module;
        if names.function(names.owner(frame)).is_unknown {
            *nameless.entry(module).or_default() += cost.samples;
        } else if options.lines && names.location(frame).line.is_none() {
            *lineless.entry(module).or_default() += cost.samples;
        } else if options.lines && names.has_stand_in_line(names.location(frame)) {
            on_first_lines += cost.samples;
        }
    }
    let least = tally.sample_count() as f64 * MIN_SHARE_WITHOUT_LINES;
    warnings.extend((on_first_lines as f64 > least).then(|| {
        Code::MissingLines.with(format!(
            "{} in [node] stand on their function's first line: V8 tells the others only of \
             optimised code, in a Node that `record --managed` has started",
            samples(on_first_lines)
        ))
    }));
    lineless.retain(|module, samples: &mut u64| {
        (options.all_modules || *samples as f64 >= least)
            && profile.symbols.get(module).is_some_and(|symbols| symbols.missing_lines.is_some())
    });
    let limit = if options.all_modules { usize::MAX } else { MAX_MODULES };
    warnings.extend(by_module(names, nameless, (Code::MissingNames, "name"), limit, |module| {
        why_nameless(profile, module)
    }));
    warnings.extend(by_module(
        names,
        lineless,
        (Code::MissingLines, "source line"),
        limit,
        |module| profile.symbols.get(&module)?.missing_lines.clone(),
    ));
    warnings
}

fn failed_target(run: &Run) -> Option<Diagnostic> {
    let failure = run.outcome.ending.filter(|it| it.is_failure())?;
    Some(Code::TargetFailed.with(failure.to_string()))
}

fn losses(profile: &Profile) -> impl Iterator<Item = Diagnostic> {
    let sum = |of: fn(&Run) -> u64| {
        Some(profile.runs().map(of).fold(0, u64::saturating_add)).filter(|&sum| sum > 0)
    };
    let dropped = sum(|run| run.losses.dropped_samples).map(|count| {
        Code::LostSamples.with(format!(
            "{} dropped while recording; sample less often to keep them all",
            samples(count)
        ))
    });
    let stackless = sum(|run| run.losses.dropped_stacks).map(|count| {
        Code::CutStacks.with(format!(
            "the machine was too busy for the recorder, so it kept {} without call stacks: each \
             function's own share is true, and callers lack that part; to keep them, run as root, \
             raise `ulimit -l`, or lower -F or --stack-size",
            samples(count)
        ))
    });
    let throttled = sum(|run| run.losses.throttles).map(|count| {
        Code::Throttled.with(format!(
            "the kernel paused sampling {count} times because the rate was too high, so parts of \
             the run are missing; sample less often"
        ))
    });
    let damaged = sum(|run| run.losses.damaged_samples)
        .map(|count| Code::Damaged.with(format!("{} lost to damage in the file", samples(count))));
    [dropped, stackless, throttled, damaged].into_iter().flatten()
}

fn cut(profile: &Profile, tally: &Tally) -> Option<Diagnostic> {
    let is_cut = cut_stacks(profile);
    let stacks = tally.events(profile).into_iter().flat_map(|event| event.stacks.iter());
    let cut: u64 = stacks.filter(|(id, _)| is_cut[id.index()]).map(|(_, cost)| cost.samples).sum();
    let dropped = profile.runs().map(|run| run.losses.dropped_stacks).fold(0, u64::saturating_add);
    // Those have a warning of their own.
    (cut > dropped).then(|| {
        let others = if dropped > 0 { ", or were dropped" } else { "" };
        let why = match profile.runs().all(|run| run.backend == "ETW") {
            true => "Windows logged no user part for them, or they are deeper than its 192 frames",
            false => {
                "they are deeper than --stack-size, go on in another stack, or go through code with \
                 no unwind table or frame pointer"
            }
        };
        Code::CutStacks.with(format!(
            "{cut} of {} call stacks are cut short of their outermost callers: {why}{others}",
            tally.sample_count()
        ))
    })
}

fn why_nameless(profile: &Profile, module: ModuleId) -> Option<Problem> {
    let stated = profile.symbols.get(&module).and_then(|symbols| symbols.missing_names.clone());
    let (reason, remedy) = match profile.modules[module].kind {
        ModuleKind::Summary => ("the imported report gives none", "record again with wperf"),
        ModuleKind::Unknown => (
            "no known mapping holds the addresses",
            "they may be kernel, JIT or other processes' code; `analyze -v` lists them",
        ),
        _ => ("no symbol covers the addresses", "name its debug file's folder with --symbol-path"),
    };
    stated.or_else(|| Some(Problem { reason: reason.into(), remedy: remedy.into() }))
}

fn by_module(
    names: &Names,
    counts: BTreeMap<ModuleId, u64>,
    (code, lack): (Code, &str),
    limit: usize,
    why: impl Fn(ModuleId) -> Option<Problem>,
) -> Vec<Diagnostic> {
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.index_sort_by_key(|&(_, count)| Reverse(count));
    let rest = counts.split_off(limit.min(counts.len()));
    let named = counts.into_iter().filter_map(|(module, count)| {
        let Problem { reason, remedy } = why(module)?;
        let place = match names.module_label(module) {
            "" => String::new(),
            label => format!(" in {label}"),
        };
        Some(format!("no {lack} for {}{place}: {reason}; {remedy}", samples(count)))
    });
    let others = (!rest.is_empty()).then(|| {
        let count = samples(rest.iter().map(|&(_, count)| count).sum());
        format!("no {lack} for {count} in {} more modules; -v gives the reasons", rest.len())
    });
    named.chain(others).map(|message| code.with(message)).collect()
}

fn samples(count: u64) -> String {
    if count == 1 { "1 sample".into() } else { format!("{count} samples") }
}
