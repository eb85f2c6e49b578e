//! What the reader of perf.data needs from this machine.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::Mutex;
use std::time::{SystemTime, UNIX_EPOCH};

use wperf_formats::perf::file::LocalFile;
use wperf_formats::perf::{Mmap, file};
use wperf_profile::{Profile, Run, SampleSink, path};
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
    let mut identify = |run: &Run, mmap: &Mmap| {
        let found = known.entry((mmap.path.to_vec(), mmap.inode, mmap.generation));
        found.or_insert_with(|| local_file(run, mmap, saved)).clone()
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

/// For a recording that names no build, as when its recorder was killed. The file at the mapping's
/// path is the one that was mapped if it has the same inode and is older than the recording. A copy
/// of a recording has a new time, so another inode is the surer sign of another file.
#[cfg(target_os = "linux")]
fn local_file(run: &Run, mmap: &Mmap, saved: Option<SystemTime>) -> Option<LocalFile> {
    use std::os::unix::fs::MetadataExt;

    use wperf_capture::linux::sys::{device_numbers, inode_generation};

    let (path, (major, minor, inode)) = (mmap.path_text(), mmap.inode.filter(|it| it.2 != 0)?);
    let path = path::to_os(&path);
    let found = fs::metadata(&path).ok().filter(|found| found.is_file() && path.is_absolute())?;
    if found.ino() != inode {
        let is_comparable = is_this_machine(run) && device_numbers(found.dev()) == (major, minor);
        return is_comparable.then_some(LocalFile::Later);
    }
    // A linker's new file often gets the old one's inode.
    let file = fs::File::open(path).ok()?;
    if inode_generation(&file).is_some_and(|now| ![0, now.into()].contains(&mmap.generation)) {
        return Some(LocalFile::Later);
    }
    let changed = wperf_symbols::time::changed(&found)?;
    (changed <= wperf_symbols::time::nanoseconds(Ok(saved?))?).then_some(())?;
    wperf_symbols::identify(&file).ok().map(LocalFile::Mapped)
}

#[cfg(not(target_os = "linux"))]
fn local_file(_: &Run, _: &Mmap, _: Option<SystemTime>) -> Option<LocalFile> {
    None
}
