//! The `record` and `sample` commands: capture into a file, and then the report on that file.

mod args;
mod options;
mod progress;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use wperf_engine::{DEFAULT_FILE, Ending, Input, RecordOptions, Recording, Stop};

pub use self::args::{Args, Flags, SampleArgs};
pub use self::options::build as options;
use self::progress::ProgressLine;
use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::cli::report;

pub fn run(Args { flags, command }: Args, context: &Context) -> Result<ExitCode> {
    let path = flags.data.clone().unwrap_or_else(|| DEFAULT_FILE.into());
    let path = Some(&*path).filter(|&path| path != "/dev/null");
    ensure!(
        flags.repeat.is_none() || flags.data.is_some(),
        "-r makes a file for each run; name their folder with --data FOLDER"
    );
    record(&flags, command, path, context)
}

pub fn run_sample(
    SampleArgs { flags, command }: SampleArgs,
    context: &Context,
) -> Result<ExitCode> {
    ensure!(command.is_empty(), "`sample` launches nothing; use `wperf record -- PROGRAM`");
    run(Args { flags, command }, context)
}

/// Records `command` as `record` does, but keeps the recording only if `--data` names a file.
pub fn run_unsaved(flags: Flags, command: Vec<OsString>, context: &Context) -> Result<ExitCode> {
    match (&flags.data, flags.repeat) {
        (None, None) => record(&flags, command, None, context),
        _ => run(Args { flags, command }, context),
    }
}

fn record(
    flags: &Flags,
    command: Vec<OsString>,
    path: Option<&Path>,
    context: &Context,
) -> Result<ExitCode> {
    let (output, report) = (&context.output, &flags.report);
    let query = report.query(report.filters.filter(), context.common.verbose);
    let options = options::build(flags, command, path, &query, context)?;
    let runs = flags.repeat.unwrap_or(1);
    ensure!(
        runs == 1 || options.target.launch().is_some() || options.timeout.is_some(),
        "-r needs runs that end; give a program after --, or a --timeout"
    );
    context.check_program_path(&options.target)?;
    let folder = flags.repeat.and(path).map(|path| context.run_folder(path)).transpose()?;
    output.check()?;
    path.map(|path| context.check_data_path(path)).transpose()?;
    let stop = context.stop_on_interrupt()?;

    let mut files = folder.as_ref().map(|folder| folder.files(runs));
    let mut recordings = Vec::new();
    for _ in 0..runs {
        let path = files.as_mut().map_or_else(|| options.path.clone(), Iterator::next);
        recordings.push(record_once(&RecordOptions { path, ..options.clone() }, &stop, output)?);
        if stop.is_requested() {
            break;
        }
    }

    let wants_report =
        output.wants_text() || output.wants_json() || report.export_perf_data || report.open;
    if flags.no_symbols && !wants_report {
        recordings.iter().for_each(|recording| output.warnings(&recording.warnings));
    } else {
        let files = recordings.iter().flat_map(|recording| recording.input().files).collect();
        report::show(context, report, &Input { files, ..recordings[0].input() }, &query, &[])?;
    }
    let runtime = recordings.iter().find_map(|recording| recording.unrecorded_runtime);
    let can_record = |&it: &_| cfg!(target_os = "linux") || it == wperf_engine::Runtime::Python;
    if let Some(runtime) = runtime.filter(can_record) {
        output.note(&format!(
            "note: most samples are in the {runtime} runtime; add --managed to see the {runtime} \
             functions and lines"
        ));
    }
    if !query.view.is_of_operations() {
        let views = [
            (options.branches.is_some(), "`--view branches` shows the branch records"),
            (options.memory, "`--view memory` and `--view sharing` show the loads and stores"),
        ];
        for (_, view) in views.iter().filter(|(is_recorded, _)| *is_recorded) {
            output.note(&format!("note: {view}, here or with `wperf analyze`"));
        }
    }
    let endings = recordings.iter().filter_map(|recording| recording.run.outcome.ending);
    let failure = endings.map(exit_code).find(|&code| code != ExitCode::SUCCESS);
    Ok(failure.filter(|_| flags.exit_code).unwrap_or(ExitCode::SUCCESS))
}

fn record_once(options: &RecordOptions, stop: &Stop, output: &Output) -> Result<Recording> {
    let mut line = output.wants_progress().then(|| ProgressLine::new(options.timeout));
    let recording = wperf_engine::record(options, stop, move |progress| {
        line.iter_mut().for_each(|line| line.update(progress));
    })?;
    if let Some((path, now)) = options.path.as_ref().zip(recording.moved_to.as_ref()) {
        let outcome = match now {
            Ok(now) => format!("the recording is in '{}'", now.display()),
            Err(error) => format!("the recording could not be saved again: {error}"),
        };
        output.note(&format!(
            "note: '{}' was moved or removed during the run; {outcome}",
            path.display()
        ));
    }
    Ok(recording)
}

/// The target's status, as a shell would give it.
pub fn exit_code(ending: Ending) -> ExitCode {
    let status = match ending {
        Ending::Exited(status) => status,
        Ending::Signalled(signal) => 128 + signal,
        Ending::Gone | Ending::Timeout | Ending::Interrupted => 0,
    };
    // Windows has larger statuses than fit, and all of them are failures.
    u8::try_from(status).map_or(ExitCode::FAILURE, ExitCode::from)
}
