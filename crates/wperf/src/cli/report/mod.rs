//! The one reporting path, behind `analyze`, `record`, `sample` and `demo`.

mod args;
mod selection;
mod source;
mod source_lines;

use std::path::PathBuf;

use anyhow::Result;
use wperf_analysis::{Caveats, Listings, Names, SymbolPattern, Tally, caveats};
use wperf_profile::text::printable;
use wperf_render::sampling::{self, Direction, Report};
use wperf_symbols::Locator;

pub use self::args::{ReportArgs, View};
pub use self::selection::{FilterArgs, SavedArgs};
pub use self::source::{Opened, Source};
use self::source_lines::SourceLines;
use super::context::Context;

/// What to report on.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    /// Several are merged, and none means `wperf.data`.
    pub paths: &'a [PathBuf],
    pub locator: &'a Locator,
    /// The flags that only `analyze` has.
    pub analyze: Option<&'a AnalyzeArgs>,
}

/// The report flags that only make sense for a saved file.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct AnalyzeArgs {
    #[command(flatten)]
    pub saved: SavedArgs,
}

/// Reads the files and prints the report.
pub fn show(context: &Context, args: &ReportArgs, inputs: &Inputs) -> Result<()> {
    let analyze = inputs.analyze.cloned().unwrap_or_default();
    let source = Source {
        paths: inputs.paths,
        saved: &analyze.saved,
        filters: &args.filters,
        symbols: &args.symbols,
        locator: inputs.locator,
        detail: args.detail(),
        callers: matches!(args.view, View::Tree | View::Callers) || args.export_perf_data,
    };
    let verbose = context.common.verbose;
    let mut tally = if verbose { Tally::keeping_addresses() } else { Tally::default() };
    let Opened { profile, unfiltered_samples } = source.read(&mut tally)?;

    let names = Names::new(&profile, args.naming());
    let listings = Listings::new(&profile);
    let symbol = args.symbol.as_deref().map(SymbolPattern::new);
    let report = Report {
        names: &names,
        tally: &tally,
        max_rows: args.sample_display_row,
        symbol: symbol.as_ref(),
        annotate: args.shows_lines(),
        code: args.disassemble.then_some(&listings),
        verbose,
        unfiltered_samples,
    };
    let options = Caveats { lines: args.shows_lines(), all_modules: verbose };
    let mut warnings = caveats(&names, &tally, options);
    warnings.extend(why_empty(args, &report));
    match args.view {
        View::Tree => show_outline(context, args, &report, Direction::Tree, &warnings)?,
        View::Callers => show_outline(context, args, &report, Direction::Callers, &warnings)?,
        _ => show_functions(context, args, &report, &warnings)?,
    }
    context.output.warnings(&warnings);
    Ok(())
}

/// Why the report has less in it than the user expects.
fn why_empty(args: &ReportArgs, report: &Report) -> Option<String> {
    let profile = report.names.profile();
    if report.unfiltered_samples == 0 {
        // A back end knows better why, and has said so.
        return profile.warnings.is_empty().then(|| "the recording holds no samples".into());
    }
    if report.tally.sample_count() == 0 {
        return Some(format!("none of the {} samples passes the filters", report.unfiltered_samples));
    }
    let wants_callers = matches!(args.view, View::Tree | View::Callers);
    if wants_callers && !profile.runs().any(|run| run.call_stacks) {
        return Some("the recording has no call stacks; record with -g to get them".into());
    }
    let (pattern, text) = report.symbol.zip(args.symbol.as_ref())?;
    let mut functions = (profile.frames.iter())
        .filter(|(_, frame)| wants_callers || frame.role == wperf_profile::Role::Sampled)
        .flat_map(|(frame, _)| report.names.chain(frame));
    (!functions.any(|location| pattern.matches(report.names.function(location.function)))).then(|| {
        format!("no sampled function matches '{text}'; use a whole name, ^PREFIX or SUFFIX$")
    })
}

fn show_functions(
    context: &Context,
    args: &ReportArgs,
    report: &Report,
    warnings: &[String],
) -> Result<()> {
    let output = &context.output;
    if output.wants_json() {
        output.json(&sampling::functions_json(report, warnings))?;
    }
    if output.wants_text() {
        let mut sources = SourceLines::new(args.symbols.source_finder());
        let tables = sampling::functions_text(report, &mut |line| sources.text(line));
        output.text(&framed(report, &tables))?;
        // Not a warning: the figures are whole, and the JSON must not differ between machines.
        sources.note.inspect(|note| output.note(&format!("note: {}", printable(note))));
    }
    Ok(())
}

fn show_outline(
    context: &Context,
    args: &ReportArgs,
    report: &Report,
    view: Direction,
    warnings: &[String],
) -> Result<()> {
    let output = &context.output;
    if output.wants_json() {
        output.json(&sampling::outline_document(report, view, args.min_percent, warnings))?;
    }
    if output.wants_text() {
        output.text(&framed(report, &sampling::outline_text(report, view, args.min_percent)))?;
    }
    Ok(())
}

fn framed(report: &Report, tables: &str) -> String {
    sampling::header(report) + tables + &sampling::footer(report)
}
