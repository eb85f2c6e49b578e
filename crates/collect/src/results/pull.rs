//! Copying a run's files from its target.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::io;
use std::path::Path;

use super::outcome::{self, local_name};
use super::{LabelResult, Results, TargetResults, binaries};
use crate::invocation::Invocation;
use crate::remote::{Job, JobRecord, Remote};
use crate::{Error, Options, Target, names};

/// The state file that holds the run's warnings.
pub const WARNINGS: &str = "warnings";
/// The state file that says that every command was run.
pub const FINISHED: &str = "finished";
/// The state file that lists the jobs which were not seen to be ready in time.
pub const LATE: &str = "late";

/// Files gather in a hidden folder first, so that results which can be seen are whole.
pub fn pull(
    remote: &mut Remote,
    target: &Target,
    folder: &Path,
    options: &Options,
) -> Result<TargetResults, Error> {
    let partial = create_partial(folder)?;
    let mut results = TargetResults {
        target: target.to_string(),
        folder: ".".into(),
        tool_version: remote.read_state("version")?.concat(),
        warnings: remote.read_state(WARNINGS)?,
        ..TargetResults::default()
    };
    if remote.read_state(FINISHED)?.is_empty() {
        results.warnings.push("The run was cut short, so some commands may not have run.".into());
    }
    let (workloads, history): (Vec<JobRecord>, _) =
        remote.history()?.into_iter().partition(|record| record.job == Job::Workload);
    let commands: Vec<Invocation> = history.iter().map(description).collect::<Result<_, _>>()?;
    let files = fetch_files(remote, &commands, &partial, &mut results.warnings)?;
    if let Some(record) = workloads.first() {
        results.workload = Some(outcome::of_workload(record, description(record)?, &files));
    }
    let late = remote.read_state(LATE)?;
    for (record, command) in history.iter().zip(&commands) {
        let mut result = outcome::of_command(record, command, &files, &partial);
        if command.counts {
            for note in outcome::add_metrics(&mut result, &commands, &partial) {
                let warning = format!("{}: {note}", command.label);
                if !results.warnings.contains(&warning) {
                    results.warnings.push(warning);
                }
            }
        }
        if result.ok && late.contains(&record.job.to_string()) {
            (result.ok, result.error) = (false, Some(outcome::NOT_READY.into()));
        }
        let workload = workloads.first().filter(|_| result.ok);
        results
            .warnings
            .extend(workload.and_then(|it| outcome::early_exit_warning(record, command, it)));
        let label = label_result(&mut results.labels, &command.label, &files);
        label.ok &= result.ok;
        label.commands.push(result);
    }
    results.ok = results.labels.iter().all(|label| label.ok);
    if options.binaries {
        binaries::pull(remote, &partial, &mut results)?;
    }
    move_into_place(&partial, folder).map_err(Error::file("move the results into", folder))?;
    Results::new(vec![results.clone()]).save(folder)?;
    Ok(results)
}

/// Makes the hidden folder afresh, in a folder that holds nothing but an unfinished run.
fn create_partial(folder: &Path) -> Result<std::path::PathBuf, Error> {
    let partial = folder.join(names::PARTIAL);
    let is_ours = |entry: &fs::DirEntry| {
        [names::PARTIAL, names::UNFINISHED].iter().any(|name| entry.file_name() == *name)
    };
    if fs::read_dir(folder).is_ok_and(|entries| !entries.flatten().all(|entry| is_ours(&entry))) {
        return Err(Error::Occupied(folder.into()));
    }
    if partial.exists() {
        fs::remove_dir_all(&partial).map_err(Error::file("remove", &partial))?;
    }
    fs::create_dir_all(&partial).map_err(Error::file("create", &partial))?;
    Ok(partial)
}

fn description<T: serde::de::DeserializeOwned>(record: &JobRecord) -> Result<T, Error> {
    serde_json::from_str(&record.description)
        .map_err(|error| Error::Target(format!("the state of the run is damaged: {error}")))
}

/// Fetches every file, and gives their paths under `to`.
fn fetch_files(
    remote: &mut Remote,
    commands: &[Invocation],
    to: &Path,
    warnings: &mut Vec<String>,
) -> Result<BTreeSet<String>, Error> {
    let local_names = |files: fn(&Invocation) -> &[String]| -> HashSet<String> {
        let of = |command| files(command).iter().filter_map(move |file| local_name(command, file));
        commands.iter().flat_map(of).collect()
    };
    let mut captures = local_names(|command| &command.captures);
    captures.extend(names::WORKLOAD_OUTPUT.map(String::from));
    // A recording can hold a program's memory, which is why perf lets only its owner read it.
    let recordings = local_names(|command| command.recording.as_slice());
    // One that is written in parts has the time after its name.
    let is_recording = |name: &str| {
        recordings.contains(name)
            || name.rsplit_once('.').is_some_and(|(stem, _)| recordings.contains(stem))
    };

    let listing = remote.list()?;
    warnings.extend(listing.others.iter().map(|path| {
        let path = String::from_utf8_lossy(path);
        format!(
            "'{}' is a link or a special file, and was left out.",
            path.trim_start_matches("./")
        )
    }));
    let mut files = BTreeSet::new();
    for listed in &listing.files {
        let mut name = names::local_path(listed).ok_or_else(|| {
            let listed = String::from_utf8_lossy(listed);
            Error::Target(format!("the target lists '{listed}', which is outside the run's folder"))
        })?;
        // Two names can be one here, through escaping or case, and the top level has ours too.
        while to.join(&name).exists() || [names::RESULTS, names::UNFINISHED].contains(&&*name) {
            name.push('~');
        }
        let path = to.join(&name);
        let size = remote.fetch(&remote.output_path(listed), &path, is_recording(&name))?;
        if size == 0 && captures.contains(&name) {
            fs::remove_file(&path).map_err(Error::file("remove", &path))?;
        } else {
            files.insert(name);
        }
    }
    Ok(files)
}

fn label_result<'a>(
    labels: &'a mut Vec<LabelResult>,
    label: &str,
    files: &BTreeSet<String>,
) -> &'a mut LabelResult {
    let index = labels.iter().position(|known| known.label == label).unwrap_or_else(|| {
        let prefix = format!("{label}/");
        let files = files.iter().filter(|file| file.starts_with(&prefix)).cloned().collect();
        labels.push(LabelResult { label: label.into(), ok: true, files, commands: Vec::new() });
        labels.len() - 1
    });
    &mut labels[index]
}

fn move_into_place(partial: &Path, folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(partial)?.collect::<io::Result<Vec<_>>>()? {
        fs::rename(entry.path(), folder.join(entry.file_name()))?;
    }
    fs::remove_dir(partial)
}
