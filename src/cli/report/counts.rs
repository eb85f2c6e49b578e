//! Prints counts, whether just taken or read from a file.

use anyhow::Result;
use wperf_engine::{CountReport, Diagnostic};
use wperf_profile::counts::Series;
use wperf_render::counts::{self as render, Rerun, StatJson, TimelineJson};

use crate::cli::output::Output;

/// Reports on the counts of a saved file.
pub fn show_saved(output: &Output, report: &CountReport) -> Result<()> {
    show(output, report, Some(tables(report)), &Rerun::of(&report.run), 0)
}

/// Ends a run, before which `shown` warnings were given. A timeline's tables are its files.
pub fn show_live(output: &Output, report: &CountReport, rerun: &Rerun, shown: usize) -> Result<()> {
    let is_timeline = matches!(report.counts.series, Series::Timeline(_));
    let tables = (!is_timeline).then(|| format!("counting ... done\n{}", tables(report)));
    show(output, report, tables, rerun, shown)
}

fn show(
    output: &Output,
    report: &CountReport,
    tables: Option<String>,
    rerun: &Rerun,
    shown: usize,
) -> Result<()> {
    let CountReport { run, counts, analysis, summary, .. } = report;
    let mut warnings = Diagnostic::messages(&report.warnings);
    warnings.extend(run.outcome.ending.filter(|it| it.is_failure()).map(|it| it.to_string()));
    // The tables state a failure themselves.
    let has_tables = tables.is_some() && output.wants_text();
    output.text(&tables.unwrap_or_default())?;
    output.text(&render::topdown(summary, &analysis.cpu_model, rerun))?;
    output.warnings(
        &warnings[shown..if has_tables { report.warnings.len() } else { warnings.len() }],
    );
    match counts.series {
        Series::Timeline(timeline) => {
            output.json(&TimelineJson::new(run, timeline, &counts.rounds, analysis, &warnings))
        }
        _ => output.json(&StatJson::of_run(run, counts, analysis, summary, &warnings)),
    }
}

fn tables(report: &CountReport) -> String {
    render::report(&report.run, &report.counts, &report.analysis, &report.summary)
}
