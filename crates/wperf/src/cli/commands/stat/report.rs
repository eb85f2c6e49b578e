//! Reporting on counts, whether just taken or read from a file.

use anyhow::{Context as _, Result, ensure};
use wperf_analysis::counts::{Analysis, Summary};
use wperf_pmu::Catalog;
use wperf_profile::Profile;
use wperf_profile::counts::{Counts, Reading, Series};
use wperf_render::counts::{self as render, Rerun, StatJson, TimelineJson};

use crate::cli::context::Context;
use crate::cli::cpu::CpuArgs;
use crate::cli::output::Output;

/// Reports on the counts of a saved profile, with the `metrics` of `-m`.
pub fn show_saved(
    context: &Context,
    profile: &Profile,
    metrics: &[String],
    cpu: &CpuArgs,
) -> Result<()> {
    let (analysis, warnings) = analysis_of(profile, metrics, cpu)?;
    let counts = profile.counts.as_ref().filter(|counts| !counts.rounds.is_empty());
    let counts =
        counts.context("the file holds no counts: its run ended before the first round did")?;
    let report = Report::new(profile, counts, &analysis, warnings);
    if context.output.wants_text() {
        context.output.text(&report.text(&Rerun::of(&profile.run)))?;
    }
    report.warn(&context.output, 0, true);
    report.json(&context.output)
}

/// What to compute from a saved profile, with warnings. With no `metrics` that is what the run
/// asked for or, failing that, all that the named CPU's formulas allow.
pub fn analysis_of(
    profile: &Profile,
    metrics: &[String],
    cpu: &CpuArgs,
) -> Result<(Analysis, Vec<String>)> {
    let Some(counts) = &profile.counts else {
        ensure!(
            metrics.is_empty(),
            "-m needs counts, and this file has none; take some with `wperf stat --data FILE`"
        );
        return Ok((Analysis::plain(&[]), Vec::new()));
    };
    let saved_model = counts.cpu_model.clone().filter(|name| Catalog::named(name).is_ok());
    let catalog = match saved_model.filter(|_| !cpu.names_a_cpu()) {
        None => cpu.for_host(&profile.run.host)?,
        cpu_model => CpuArgs { cpu_model, ..cpu.clone() }.for_host(&profile.run.host)?,
    };
    if let Err(error) = catalog.expand_metrics(metrics) {
        let is_known = cpu.names_a_cpu() || catalog.is_one_core();
        ensure!(
            is_known,
            "{error}\nIf these counts are from an Arm core, name it with --cpu-model."
        );
        return Err(error.into());
    }
    Ok(if !metrics.is_empty() {
        Analysis::new(&counts.events, &catalog, metrics)
    } else if counts.metrics.is_empty() && cpu.names_a_cpu() {
        Analysis::new(&counts.events, &catalog, &Analysis::computable(&counts.events, &catalog))
    } else {
        Analysis::as_saved(counts, &catalog)
    })
}

/// The report on a whole run.
pub struct Report<'a> {
    profile: &'a Profile,
    counts: &'a Counts,
    analysis: &'a Analysis,
    summary: Summary,
    /// The profile's own come first.
    warnings: Vec<String>,
}

impl<'a> Report<'a> {
    pub fn new(
        profile: &'a Profile,
        counts: &'a Counts,
        analysis: &'a Analysis,
        more: Vec<String>,
    ) -> Self {
        let summary = analysis.run(counts);
        let starved = starved_events(analysis, &summary);
        let warnings = profile.warnings.iter().cloned().chain(more).chain(starved).collect();
        Self { profile, counts, analysis, summary, warnings }
    }

    pub fn text(&self, rerun: &Rerun) -> String {
        render::report(&self.profile.run, self.counts, self.analysis, &self.summary)
            + &self.topdown(rerun)
    }

    pub fn topdown(&self, rerun: &Rerun) -> String {
        let tree = self.summary.topdown.as_ref();
        tree.map(|tree| render::topdown(tree, &self.analysis.cpu_model, rerun)).unwrap_or_default()
    }

    /// Shows the warnings after the first `shown`, and a failure that no text has stated.
    pub fn warn(&self, output: &Output, shown: usize, printed_text: bool) {
        output.warnings(&self.warnings[shown..]);
        if !(printed_text && output.wants_text()) {
            output.warnings(self.failure().as_slice());
        }
    }

    pub fn json(&self, output: &Output) -> Result<()> {
        let Self { profile: Profile { run, .. }, counts, analysis, summary, .. } = self;
        let warnings: Vec<_> = self.warnings.iter().cloned().chain(self.failure()).collect();
        match counts.series {
            Series::Timeline(timeline) => {
                output.json(&TimelineJson::new(run, timeline, &counts.rounds, analysis, &warnings))
            }
            _ => output.json(&StatJson::of_run(run, counts, analysis, summary, &warnings)),
        }
    }

    fn failure(&self) -> Option<String> {
        let ending = self.profile.run.outcome.ending;
        ending
            .filter(|&ending| wperf_capture::counting::has_failed(ending))
            .map(|it| it.to_string())
    }
}

fn starved_events(analysis: &Analysis, summary: &Summary) -> Option<String> {
    let starved = summary.totals().filter(|count| count.reading == Reading::NotCounted);
    let names: Vec<_> = starved.map(|count| analysis.events[count.event].name.as_str()).collect();
    (!names.is_empty()).then(|| {
        format!(
            "{} never had a counter; count for longer, or use fewer events or smaller groups",
            names.join(", ")
        )
    })
}
