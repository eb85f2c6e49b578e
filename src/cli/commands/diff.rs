//! The `diff` command.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use wperf_analysis::diff::{self, Gate, GateOutcome};
use wperf_engine::{Detail, Input, Needs, RunFolder, files};
use wperf_profile::text::printable;

use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::cli::report::{self, FilterArgs, FrameArgs, SavedArgs};
use crate::cli::symbols::SymbolArgs;
use crate::cli::{browser, values};

/// The exit status of a regression. Errors have 1, and some shells give 2 for their own.
const REGRESSION: u8 = 3;
/// The exit status of a gate that cannot judge.
const UNDECIDED: u8 = 4;

const EXAMPLES: &str = "\
Examples:
  wperf diff wperf.data.old wperf.data            The last two recordings, by share
  wperf diff base/ branch/ --fail-above 10        Folders from -r; exit 3 on a regression
  wperf diff old.data new.data -o diff.html       With a differential flame graph";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A file of samples or counts, or a folder with one for each run
    before: PathBuf,
    /// The same, after the change
    after: PathBuf,
    /// Exit with 3 if anything is hotter beyond noise, by more than this percentage of its cost; with
    /// 4 if that cannot be judged
    #[arg(long, value_name = "PCT", value_parser = values::percent)]
    fail_above: Option<f64>,
    /// Vouch for other tools' files, which hold no exit status, so that a gain passes the gate
    #[arg(long, requires = "fail_above", hide_short_help = true)]
    runs_succeeded: bool,
    /// Show the lines of every function, not only of those that changed
    #[arg(long)]
    annotate: bool,
    #[command(flatten)]
    frames: FrameArgs,
    /// What -o gets [default: html for a name that ends in .html, else json]
    #[arg(short, long)]
    format: Option<Format>,
    /// Write the HTML form, and open it in a browser
    #[arg(long)]
    open: bool,
    /// Show this many functions for each event
    #[arg(long, value_name = "N", default_value_t = 20, hide_short_help = true)]
    sample_display_row: usize,
    #[command(flatten)]
    saved: SavedArgs,
    #[command(flatten)]
    filters: FilterArgs,
    #[command(flatten)]
    symbols: SymbolArgs,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq, Eq)]
enum Format {
    Json,
    Html,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    ensure!(args.saved.metrics.is_empty(), "diff compares events; for -m, `analyze` each side");
    let output = &context.output;
    let (before, after) = (runs_in(&args.before)?, runs_in(&args.after)?);
    if let Some(path) = context.common.output_path() {
        files::refuse_to_replace(&[&before[..], &after].concat(), &path)?;
    }
    output.check()?;
    let page = page_path(&args, context)?;
    let (input, filter) = args.saved.input(&before, &args.filters, &args.symbols, output)?;
    let needs = Needs {
        // All of a function's lines show whether an edit has shifted them.
        detail: Detail::Code,
        callers: args.frames.needs().callers || page.is_some() || output.wants_json(),
        ..Needs::default()
    };
    let naming = args.frames.naming();
    let snapshot = |path: &PathBuf| -> Result<_> {
        let run = wperf_engine::open_for(
            &Input { files: vec![path.clone()], ..input.clone() },
            &filter,
            needs,
        )?;
        Ok(args.frames.apply(run).snapshot(path.display().to_string(), naming))
    };
    let snapshots = |paths: &[PathBuf]| paths.iter().map(snapshot).collect::<Result<Vec<_>>>();
    let mut comparison = diff::compare(&mut snapshots(&before)?, &mut snapshots(&after)?)?;
    if let Some(limit) = args.fail_above {
        comparison.set_limit(limit, args.runs_succeeded);
    }

    if let Some(page) = &page {
        files::write_whole(page, |out| wperf_render::html::page(&comparison, out))?;
    }
    if page != context.common.output_path() || page.is_none() {
        output.json(&comparison)?;
    }
    output.text(&wperf_render::diff::diff_text(
        &comparison,
        args.sample_display_row,
        args.annotate,
    ))?;
    output.warnings(&comparison.warnings);
    page.filter(|_| args.open).inspect(|page| browser::open(page, output));

    Ok(comparison.gate.map_or(ExitCode::SUCCESS, |gate| report_gate(&gate, output)))
}

fn report_gate(gate: &Gate, output: &Output) -> ExitCode {
    for (label, lines) in [("regression", &gate.regressions), ("cannot judge", &gate.doubts)] {
        lines.iter().for_each(|line| output.note(&format!("{label}: {}", printable(line))));
    }
    match gate.outcome {
        GateOutcome::Passed => ExitCode::SUCCESS,
        GateOutcome::Regressed => REGRESSION.into(),
        GateOutcome::Undecided => UNDECIDED.into(),
    }
}

/// Where the HTML form goes, if it is wanted.
fn page_path(args: &Args, context: &Context) -> Result<Option<PathBuf>> {
    let named = context.common.output_path();
    let looks_like_html =
        |path: &PathBuf| path.extension().is_some_and(|it| it.eq_ignore_ascii_case("html"));
    let named = match args.format {
        Some(Format::Html) => named,
        Some(Format::Json) => None,
        None => named.filter(looks_like_html),
    };
    let page =
        named.or_else(|| args.open.then(|| context.common.prefixed(Path::new(report::PAGE_FILE))));
    if page.is_none() && args.format.is_some() && context.common.output.is_none() {
        bail!("name the file to write with -o FILE; -o - is standard output");
    }
    Ok(page)
}

/// The file itself, or the files in a folder.
fn runs_in(side: &Path) -> Result<Vec<PathBuf>> {
    let runs = if side.is_dir() { RunFolder::list(side)? } else { vec![side.into()] };
    ensure!(
        !runs.is_empty(),
        "'{}' has no files; fill it with `wperf record -r 5 --data FOLDER`",
        side.display()
    );
    Ok(runs)
}
