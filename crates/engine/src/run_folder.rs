//! A folder with a file for each run of one command, as `diff` compares them.

use std::fs;
use std::path::{Path, PathBuf};

use wperf_profile::counts::Series;
use wperf_profile::merge::MergeError;
use wperf_profile::{Code, Ending, IndexSort, Profile};

use crate::error::{Error, Result};

const EXTENSION: &str = "data";

/// A folder for repeated runs. If none was saved, dropping it removes a folder that it made.
pub struct RunFolder {
    path: PathBuf,
    is_new: bool,
}

impl RunFolder {
    /// Makes the folder and its parents. One that holds files is refused, since new runs would
    /// replace them or be compared along with them.
    pub fn create(path: &Path) -> Result<Self> {
        if crate::files::is_standard_stream(path) || path.exists() && !path.is_dir() {
            return Err(Error::NotAFolder(path.into()));
        }
        let is_new = !path.exists();
        fs::create_dir_all(path).map_err(|cause| Error::Write { path: path.into(), cause })?;
        match Self::list(path)?.is_empty() {
            true => Ok(Self { path: path.into(), is_new }),
            false => Err(Error::FolderInUse(path.into())),
        }
    }

    /// The files for this many runs, named so that they sort in order.
    pub fn files(&self, runs: u32) -> impl Iterator<Item = PathBuf> {
        let width = runs.to_string().len();
        (1..=runs).map(move |run| self.path.join(format!("{run:0width$}.{EXTENSION}")))
    }

    /// The runs in a folder: its files, but for hidden ones and the backups of re-recorded runs.
    pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
        let entries = folder.read_dir().and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
        let entries = entries.map_err(|cause| Error::Read {
            input: format!("'{}'", folder.display()),
            cause: cause.into(),
        })?;
        let mut runs: Vec<_> = (entries.iter())
            .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
            .map(|entry| entry.path())
            .filter(|path| path.is_file() && path.extension().is_none_or(|it| it != "old"))
            .collect();
        runs.index_sort();
        Ok(runs)
    }

    /// The runs in `path`, if it is a folder that holds numbered runs and nothing else.
    pub(crate) fn numbered_runs(path: &Path) -> Option<Vec<PathBuf>> {
        let is_numbered = |run: &PathBuf| {
            let number = run.file_stem().and_then(|stem| stem.to_str()?.parse::<u32>().ok());
            number.is_some() && run.extension().is_some_and(|it| it == EXTENSION)
        };
        Self::list(path).ok().filter(|runs| !runs.is_empty() && runs.iter().all(is_numbered))
    }
}

impl Drop for RunFolder {
    fn drop(&mut self) {
        if self.is_new {
            // This fails, as it should, once the folder holds a run.
            let _ = fs::remove_dir(&self.path);
        }
    }
}

/// Adds `next` to `all` as one more repeat, as if one session had counted both.
pub(crate) fn add_repeat(all: &mut Profile, next: Profile) -> std::result::Result<(), MergeError> {
    let (Some(counts), Some(more)) = (&mut all.counts, next.counts) else {
        return Err(MergeError::Counts);
    };
    let is_repeat = matches!(counts.series, Series::Single | Series::Repeats)
        && more.series == Series::Single
        && (&counts.events, &all.run.command) == (&more.events, &next.run.command);
    if !is_repeat {
        return Err(MergeError::Counts);
    }
    counts.series = Series::Repeats;
    let (sum, outcome) = (&mut all.run.outcome, next.run.outcome);
    if outcome.ending == Some(Ending::Interrupted) {
        // Part of a run would drag the mean down.
        all.warn(Code::Unfinished, "a run was interrupted, and is left out of the mean");
        return Ok(());
    }
    counts.rounds.extend(more.rounds);
    let endings = [sum.ending, outcome.ending].into_iter().flatten();
    sum.ending = endings.min_by_key(|&it| (!it.is_failure(), it != Ending::Timeout));
    for (sum, time) in [
        (&mut sum.wall_time, outcome.wall_time),
        (&mut sum.user_time, outcome.user_time),
        (&mut sum.system_time, outcome.system_time),
        (&mut sum.page_faults, outcome.page_faults),
    ] {
        *sum = sum.zip(time).map(|(sum, time)| sum.saturating_add(time));
    }
    all.add_warnings(next.warnings);
    Ok(())
}
