//! Keeping a file that a new recording takes the place of.

use std::cell::LazyCell;
use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use wperf_formats::recognize::{Kind, recognize};
use wperf_profile::format::{self, Worth};

use crate::error::{Error, Result};
use crate::input::Bytes;

/// Whether `path` is a recording by any tool, which unlike a report cannot be made again.
pub fn holds_recording(path: &Path) -> bool {
    // Opening a pipe would wait for its writer.
    let bytes = path.is_file().then(|| Bytes::open(path).ok()).flatten();
    bytes.is_some_and(|bytes| match recognize(&bytes) {
        Kind::Recording | Kind::PerfData | Kind::Etl | Kind::EtlArchive | Kind::BareSpe => true,
        Kind::WindowsPerf | Kind::StatText | Kind::Other(_) => false,
    })
}

/// Makes room for a run's recording: the one there becomes `FILE.old`. One that a failed run left
/// never takes the place of a better one, and becomes `FILE.unfinished.old` instead. A file that is not
/// one of our recordings replaces nothing, and is never replaced.
pub fn before_run(path: &Path) -> Result<()> {
    let Ok(found) = path.symlink_metadata() else { return Ok(()) };
    if is_other_file(path) {
        return rename(path, first_backup(path, is_free));
    }
    let old = first_backup(path, |name| !is_other_file(name));
    let own = LazyCell::new(|| worth(path));
    if !old.exists() || *own == Worth::Successful {
        rename(path, old)
    } else if found.len() == 0 {
        fs::remove_file(path).map_err(|cause| Error::Create { path: path.into(), cause })
    } else if *own >= worth(&old) {
        rename(path, old)
    } else {
        rename(path, path.with_added_extension("unfinished.old"))
    }
}

/// Makes room for the export in `draft`. An export can be made again and a recording cannot, so no
/// earlier backup is replaced.
pub fn before_export(path: &Path, draft: &Path) -> Result<()> {
    if !holds_recording(path) || have_same_bytes(path, draft) {
        return Ok(());
    }
    rename(path, first_backup(path, is_free))
}

/// The first of `FILE.old`, `FILE.2.old` and so on that `fits`.
fn first_backup(path: &Path, fits: fn(&Path) -> bool) -> PathBuf {
    let (mut name, mut number) = (path.with_added_extension("old"), 1u64);
    while !fits(&name) {
        number += 1;
        name = path.with_added_extension(format!("{number}.old"));
    }
    name
}

fn is_free(name: &Path) -> bool {
    name.symlink_metadata().is_err()
}

fn is_other_file(path: &Path) -> bool {
    first_bytes(path).is_some_and(|start| !start.is_empty() && !format::is_recording(&start))
}

fn rename(path: &Path, backup: PathBuf) -> Result<()> {
    fs::rename(path, &backup).map_err(|cause| Error::Backup { path: path.into(), backup, cause })
}

/// What cannot be read is kept like a good recording.
fn worth(path: &Path) -> Worth {
    match first_bytes(path) {
        None => Worth::Successful,
        Some(start) if start.is_empty() => Worth::Empty,
        Some(_) => Bytes::open(path).map_or(Worth::Unfinished, |bytes| format::worth(&bytes)),
    }
}

fn first_bytes(path: &Path) -> Option<Vec<u8>> {
    let mut start = Vec::new();
    // Opening a pipe would wait for its writer.
    path.is_file().then(|| File::open(path).ok())??.take(32).read_to_end(&mut start).ok()?;
    Some(start)
}

fn have_same_bytes(a: &Path, b: &Path) -> bool {
    let open =
        |path| File::open(path).ok().map(|file| BufReader::new(file).bytes().map(|byte| byte.ok()));
    let len = |path: &Path| path.metadata().ok().map(|found| found.len());
    len(a) == len(b) && open(a).zip(open(b)).is_some_and(|(a, b)| a.eq(b))
}
