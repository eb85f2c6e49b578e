//! What the reader of perf.data needs from this machine.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use wperf_formats::perf::{Mmap, file};
use wperf_profile::{Identity, Profile, Run, SampleSink, path};
use wperf_symbols::{Locator, Unwinder, is_this_machine};

use super::bytes::Bytes;
use crate::error::Cause;
use crate::files::is_standard_stream;

pub fn read(
    bytes: &Bytes,
    path: &Path,
    locator: &Locator,
    midr: Option<u64>,
    callers: bool,
    sink: &mut dyn SampleSink,
) -> Result<Profile, Cause> {
    let file = fs::metadata(path).ok().filter(|found| found.is_file() && !is_standard_stream(path));
    let created = file.as_ref().and_then(|file| file.created().ok());
    let saved = file.and_then(|file| file.modified().ok());
    let written = Mutex::new(HashMap::new());
    let file_age = |run: &Run, mmap: &Mmap| {
        let mut written = written.lock().ok()?;
        let written = written.entry(mmap.path.to_vec()).or_insert_with(|| {
            let path = mmap.path_text();
            is_this_machine(run).then(|| fs::metadata(path::to_os(&path)).ok()?.modified().ok())?
        });
        saved?.duration_since(written.filter(|&it| created.is_some_and(|began| it > began))?).ok()
    };
    let mut known = HashMap::new();
    let mut identify = |mmap: &Mmap| {
        let ((.., inode), saved) = mmap.inode.zip(saved)?;
        let identity = known.entry((mmap.path.to_vec(), inode));
        identity
            .or_insert_with(|| {
                identify_if_unchanged(&path::to_os(&path::from_bytes(mmap.path)), inode, saved)
            })
            .clone()
    };
    let beside = path.parent().map(Path::to_owned);
    let folders = Vec::from_iter(locator.search().folders.iter().cloned().chain(beside));
    let namer = |is_monotonic| super::jitdumps::namer(folders.clone(), saved, is_monotonic);
    let options = file::Options {
        skip_callers: !callers,
        midr,
        unwinder: Some(Box::new(Unwinder::new(locator))),
        namer: Some(&namer),
        identify: Some(&mut identify),
        file_age: Some(&file_age),
        demangle: Some(wperf_symbols::demangle),
        release: Some(&|range| bytes.release(range)),
    };
    let mut profile = file::read(bytes, options, sink)?;
    // As for perf, the file's own time stands in where the recording has none.
    let run = &mut profile.run;
    run.started = run.started.or_else(|| {
        let ended = u64::try_from(saved?.duration_since(UNIX_EPOCH).ok()?.as_nanos()).ok()?;
        ended.checked_sub(run.outcome.wall_time.unwrap_or(0))
    });
    Ok(profile)
}

/// A recording whose recorder was killed names neither its machine nor any build. The file at
/// `path` is still the one that was mapped if it has the same inode and is the older file.
fn identify_if_unchanged(path: &Path, inode: u64, recorded: SystemTime) -> Option<Identity> {
    let found = fs::metadata(path).ok().filter(|found| found.is_file() && path.is_absolute())?;
    let changed = UNIX_EPOCH + Duration::from_nanos(wperf_symbols::time::changed(&found)?);
    (inode_of(&found)? == inode && changed <= recorded).then_some(())?;
    wperf_symbols::identify(&File::open(path).ok()?).ok()
}

#[cfg(unix)]
fn inode_of(found: &fs::Metadata) -> Option<u64> {
    Some(std::os::unix::fs::MetadataExt::ino(found))
}

#[cfg(not(unix))]
fn inode_of(_: &fs::Metadata) -> Option<u64> {
    None
}
