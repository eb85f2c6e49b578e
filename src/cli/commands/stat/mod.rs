//! The `stat` command.

mod args;
mod timeline;

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use wperf_engine::{CountOptions, CountReport, Input, PreparedCount, Schedule};
use wperf_render::counts::{Rerun, event_list};

pub use self::args::Args;
use self::timeline::TimelineFiles;
use crate::cli::context::Context;
use crate::cli::report;

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let options = args.options(context)?;
    context.check_program_path(&options.target)?;
    if let (Some(folder), Schedule::Runs { count, timeout }) = (args.run_folder(), options.schedule)
    {
        let one_run = CountOptions { schedule: Schedule::Runs { count: 1, timeout }, ..options };
        return run_into_folder(&args, &one_run, count, folder, context);
    }
    let mut prepared = PreparedCount::new(&options)?;
    let analysis = prepared.analysis.clone();
    let mut timeline = match options.schedule {
        Schedule::Runs { .. } => None,
        Schedule::Timeline(timeline) => {
            Some(TimelineFiles::plan(&args, &context.common, timeline, &analysis)?)
        }
    };
    let output = timeline.as_ref().map_or(&context.output, |files| &files.output).clone();
    output.check()?;
    args.data.as_deref().map(|path| context.check_data_path(path)).transpose()?;

    // A run can be long, so what is already known to be wrong with it is said at once.
    prepared.warnings().splice(0..0, args.idle_flags());
    let shown = prepared.warnings().len();
    output.warnings(prepared.warnings());
    if context.common.verbose {
        output.text(&event_list(&analysis.events))?;
    }
    let stop = context.stop_on_interrupt()?;
    if output.wants_progress() && options.target.launch().is_none() {
        output.note("counting; Ctrl-C ends it");
    }
    let mut written = Ok(());
    let counted = prepared.run(&stop, &mut |profile| {
        if let (Some(files), Ok(())) = (&mut timeline, &written) {
            written = files.update(profile).inspect_err(|_| stop.request());
        }
    });
    let finished = timeline.map_or(Ok(()), TimelineFiles::finish);

    // Whatever went wrong, the rounds before it are reported.
    let report = counted?;
    report::counts::show_live(&output, &report, &args.rerun(Rerun::of(&report.run)), shown)?;
    written.and(finished)?;
    exit_code(&args, report)
}

/// Counts each run into a file of its own, and reports on the folder as `analyze` does.
fn run_into_folder(
    args: &Args,
    options: &CountOptions,
    runs: u32,
    path: &Path,
    context: &Context,
) -> Result<ExitCode> {
    let folder = context.run_folder(path)?;
    context.output.check()?;
    let stop = context.stop_on_interrupt()?;
    for file in folder.files(runs) {
        let options = CountOptions { path: Some(file), ..options.clone() };
        wperf_engine::count(&options, &stop, |_| {})?.failure.map_or(Ok(()), Err)?;
        if stop.is_requested() {
            break;
        }
    }
    let warnings = args.idle_flags().collect();
    let input = Input { cpu: options.cpu.clone(), warnings, ..path.into() };
    let report = wperf_engine::open(input)?.counts(&[])?;
    report::counts::show_live(&context.output, &report, &args.rerun(Rerun::of(&report.run)), 0)?;
    exit_code(args, report)
}

fn exit_code(args: &Args, report: CountReport) -> Result<ExitCode> {
    report.failure.map_or(Ok(()), Err)?;
    let ending = report.run.outcome.ending.filter(|_| args.exit_code);
    Ok(ending.map_or(ExitCode::SUCCESS, super::record::exit_code))
}
