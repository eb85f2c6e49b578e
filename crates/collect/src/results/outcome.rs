//! Whether a job succeeded, and if not, why.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use wperf_reports::counts::ending_by_signal;

use super::{CommandResult, metrics};
use crate::invocation::Invocation;
use crate::remote::JobRecord;
use crate::{Phase, names};

/// perf ends by raising the SIGINT that it was sent, or the SIGTERM that it sent to its child.
const STATUSES_OF_INTERRUPT: [i32; 2] = [130, 143];

/// The error of a command whose figures may lack the start of the workload.
pub const NOT_READY: &str = "it was not seen to be measuring when the run began, so its figures \
                             may be too low; raise --patience";

/// The path here of a command's `file`.
pub fn local_name(command: &Invocation, file: &str) -> Option<String> {
    names::local_path(format!("{}/{file}", command.label).as_bytes())
}

pub fn of_workload(record: &JobRecord, line: String, pulled: &BTreeSet<String>) -> CommandResult {
    let files = names::WORKLOAD_OUTPUT.into_iter().filter(|file| pulled.contains(*file));
    let ok = record.status == Some(0) || record.interrupted;
    CommandResult {
        files: files.map(String::from).collect(),
        ..result(record, Phase::Main, line, ok)
    }
}

pub fn of_command(
    record: &JobRecord,
    command: &Invocation,
    pulled: &BTreeSet<String>,
    folder: &Path,
) -> CommandResult {
    let ok = match (record.status, record.interrupted) {
        (Some(status), true) if command.phase == Phase::Main => {
            status == 0 || !command.handles_interrupt && STATUSES_OF_INTERRUPT.contains(&status)
        }
        (status, interrupted) => status == Some(0) && !interrupted,
    };
    let here = |file: &String| local_name(command, file).filter(|name| pulled.contains(name));
    let mut result = result(record, command.phase, command.line.clone(), ok);
    result.files = command.files.iter().filter_map(here).collect();
    result.recording = command.recording.as_ref().and_then(here).filter(|_| !command.counts);
    if let Some(file) = command.recording.as_ref().filter(|file| here(file).is_none()) {
        let parts = parts_of(command, file, pulled);
        if ok && parts.is_empty() {
            (result.ok, result.error) = (false, Some("it wrote no recording".into()));
        }
        result.files.extend(parts);
    }
    let errors = command.errors.as_ref().and_then(here).map(|file| folder.join(file));
    // `perf stat` exits with 0 when its own program crashes.
    let may_hide_crash = result.ok && command.counts && !command.is_attached && !record.interrupted;
    let text = errors.as_ref().filter(|_| may_hide_crash).and_then(|path| end_of(path));
    if let Some(ending) = text.and_then(|text| ending_by_signal(&text, command.program.as_deref()))
    {
        (result.ok, result.error) = (false, Some(ending.to_string()));
    } else if let Some(error) = &mut result.error
        && let Some(tail) = errors.and_then(|path| stderr_tail(&path))
    {
        error.extend([":\n", &tail]);
    }
    result
}

/// Gives `result` the counts in its files, and returns any warnings. `all` has every command.
pub fn add_metrics(result: &mut CommandResult, all: &[Invocation], folder: &Path) -> Vec<String> {
    let mut notes = Vec::new();
    for file in &result.files {
        let metrics = metrics::read(&folder.join(file), &mut notes);
        if metrics.is_empty() {
            continue;
        }
        let writes = |it: &&Invocation| {
            it.counts && it.files.iter().any(|own| local_name(it, own).as_ref() == Some(file))
        };
        if all.iter().filter(writes).count() > 1 {
            return vec![format!(
                "{file} has the counts of several commands, so they are not listed as metrics; \
                 give each `stat` an output file of its own."
            )];
        }
        result.metrics = metrics;
        return notes;
    }
    if result.ok {
        notes.push("No counts could be read from the output of `stat`.".into());
    }
    notes
}

/// A warning if `command` was to measure `workload`, and ended of itself well before that did.
pub fn early_exit_warning(
    record: &JobRecord,
    command: &Invocation,
    workload: &JobRecord,
) -> Option<String> {
    /// A busy target may be this many seconds late in noting an end.
    const SLACK: f64 = 0.5;
    let early = workload.end? - record.end?;
    (command.is_attached && !record.interrupted && early > SLACK).then(|| {
        format!("'{}' ended {early:.1} s before the workload, and missed that part.", command.label)
    })
}

/// With `--switch-output`, perf writes a recording in parts, with the time after their names.
fn parts_of(command: &Invocation, recording: &str, pulled: &BTreeSet<String>) -> Vec<String> {
    let Some(stem) = local_name(command, &format!("{recording}.")) else { return Vec::new() };
    pulled.iter().filter(|name| name.starts_with(&stem)).cloned().collect()
}

fn result(record: &JobRecord, phase: Phase, line: String, ok: bool) -> CommandResult {
    let error = match record.status {
        _ if ok => None,
        None => Some("the target lost track of it, as it would in a reboot".into()),
        Some(137) if record.interrupted => {
            Some("it did not end when interrupted, and was killed".into())
        }
        Some(0 | 130) if record.interrupted => Some("it was interrupted".into()),
        // perf itself exits with 129 after printing its usage.
        Some(status @ 130..=192) => Some(format!("it died of signal {}", status - 128)),
        Some(status) => Some(format!("it exited with status {status}")),
    };
    CommandResult {
        phase,
        line,
        ok,
        status: record.status,
        interrupted: record.interrupted,
        duration: record.seconds,
        error,
        files: Vec::new(),
        recording: None,
        metrics: Vec::new(),
    }
}

fn end_of(path: &Path) -> Option<String> {
    const MOST_BYTES: u64 = 32 << 10;
    let mut file = File::open(path).ok()?;
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(MOST_BYTES))).ok()?;
    file.read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into())
}

/// A few lines from the end of a file of errors. perf puts its usage after the cause.
fn stderr_tail(path: &Path) -> Option<String> {
    const MOST_LINES: usize = 6;
    let text = end_of(path)?;
    let is_informative = |line: &&str| !["", "Events disabled", "Events enabled"].contains(line);
    let lines = text.lines().take_while(|line| !line.starts_with(" Usage: perf"));
    let lines: Vec<&str> = lines.map(str::trim_end).filter(is_informative).collect();
    let last = lines[lines.len().saturating_sub(MOST_LINES)..].iter();
    let cut: Vec<String> = last.map(|line| line.chars().take(200).collect()).collect();
    (!cut.is_empty()).then(|| cut.join("\n"))
}
