//! perf.data, as perf and simpleperf write it to a file or a pipe.
//!
//! [`read`] gathers what describes the recording (`container`, `metadata`, `replaced`), then walks
//! its records (`walk`, `zstd`), puts them in order (`ordering`) and replays them into the model
//! (`replay`). The replay has a thread to itself (`batch`). It holds two rounds of records at a time,
//! however long the file is. A file from `perf stat record` has counts instead (`stat`).

mod batch;
mod container;
mod entry;
mod error;
mod events;
mod features;
mod flat;
mod metadata;
mod names;
mod ordering;
mod replaced;
mod replay;
mod simpleperf;
mod stat;
mod target;
mod trace;
mod walk;
mod zstd;

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::Range;
use std::sync::mpsc;
use std::time::Duration;
use std::{io, panic, thread};

use wperf_profile::symbols::Function;
use wperf_profile::unwind::Unwinder;
use wperf_profile::{Code, Identity, Profile, Run, SampleSink};
use wperf_trace::CodeNamer;

use self::batch::BatchSender;
use self::container::Container;
pub use self::container::is_perf_data;
pub use self::error::{Error, MAX_EVENTS, MAX_STREAMS};
use self::metadata::Metadata;
use self::ordering::Ordering;
use self::replaced::ReplacedFiles;
use self::replay::Replay;
use self::walk::{RELEASE_STEP, Walk};
use self::zstd::Inflater;
use super::record::Mmap;
use crate::perf_header::kind;

/// How many batches of records the reading thread may be ahead of the replay.
const BATCHES_AHEAD: usize = 8;

/// What the file that is now at a mapping's path has to do with the mapping.
#[derive(Clone, Debug)]
pub enum LocalFile {
    /// It is the one that was mapped, and has this identity.
    Mapped(Identity),
    /// It has taken that one's place.
    Later,
}

/// Tells which build of a file a mapping of a run holds.
pub type Identify<'a> = &'a mut (dyn FnMut(&Run, &Mmap) -> Option<LocalFile> + Send);

/// Tells how long before the end of a run the file at a mapping's path was written, if that was
/// during the run.
pub type FileAge<'a> = &'a (dyn Fn(&Run, &Mmap) -> Option<Duration> + Sync);

/// Is told of parts of the file that are unlikely to be needed again.
pub type Release<'a> = &'a (dyn Fn(Range<usize>) + Sync);

/// Makes what names generated code, given whether the file's times are monotonic.
pub type MakeNamer<'a> = &'a (dyn Fn(bool) -> Box<dyn CodeNamer> + Sync);

/// What the reader cannot do with the bytes alone.
#[derive(Default)]
pub struct Options<'a> {
    /// Gives each sample its innermost frame only, which is quicker.
    pub skip_callers: bool,
    /// The processor's `MIDR_EL1`, for SPE data in a recording that does not have it.
    pub midr: Option<u64>,
    /// Walks the copies of stacks that `--call-graph dwarf` makes.
    pub unwinder: Option<Box<dyn Unwinder>>,
    /// Reads the jitdumps that the file's processes mapped.
    pub namer: Option<MakeNamer<'a>>,
    /// Asked about each mapped file for which the recording has no build ID.
    pub identify: Option<Identify<'a>>,
    /// Asked about each mapped file whose build ID perf took at the end.
    pub file_age: Option<FileAge<'a>>,
    /// Makes the names that a recording holds readable.
    pub demangle: Option<fn(&str) -> Function>,
    /// Lets a long file be read in little memory.
    pub release: Option<Release<'a>>,
}

/// Reads a perf.data, passing its samples to `sink` in order of time. Damage becomes warnings.
pub fn read(bytes: &[u8], options: Options, sink: &mut dyn SampleSink) -> Result<Profile, Error> {
    let container = Container::parse(bytes)?;
    let release = options.release;
    let metadata = Metadata::gather(&container, Walk::new(&container, release))?;
    if metadata.has_counts {
        return stat::read(&container, &metadata);
    }
    let replaced = ReplacedFiles::read_ahead(&metadata, Walk::new(&container, release));
    let mut profile = Profile::default();
    let damage = thread::scope(|scope| {
        let mut replay = Replay::new(&metadata, replaced, options, &mut profile, sink);
        if let Some(spe) = &mut replay.dispatcher.spe {
            spe.decode_ahead(scope, release_behind(bytes, release));
        }
        let (sender, batches) = mpsc::sync_channel(BATCHES_AHEAD);
        let sender = BatchSender::new(replay.flattener(), sender);
        let read = || read_records(&container, Ordering::new(&metadata.events, sender), release);
        let reader = thread::Builder::new().name("perf.data".into()).spawn_scoped(scope, read)?;
        batches.into_iter().try_for_each(|batch| batch.replay(&mut replay))?;
        let damage = reader.join().unwrap_or_else(|panic| panic::resume_unwind(panic))?;
        replay.finish().map(|()| damage)
    })?;
    profile.warnings.splice(0..0, damage.map(|message| Code::Damaged.with(message)));
    Ok(profile)
}

/// Passes the records to `ordering`, and returns what was wrong with them.
fn read_records<'a>(
    container: &Container<'a>,
    mut ordering: Ordering<'a, '_>,
    release: Option<Release>,
) -> io::Result<Option<String>> {
    let mut take = |record| ordering.take(record);
    let mut walk = Walk::new(container, release);
    let mut inflater = Inflater::default();
    while let Some(entry) = walk.next() {
        if entry.follows_damage {
            inflater.interrupt(&mut take)?;
        }
        match entry.kind {
            kind::COMPRESSED | kind::COMPRESSED2 => inflater.inflate(&entry, &mut take)?,
            _ if inflater.is_behind() => inflater.defer(&entry),
            _ => take(Cow::Borrowed(entry.record))?,
        }
    }
    inflater.finish(&mut take)?;
    ordering.finish()?;

    let warnings = [container.warning(), walk.warning(), inflater.warning()];
    // Each later kind of damage follows from the one before it, if there is one.
    Ok(warnings.into_iter().flatten().next())
}

/// Is shown each part of `bytes` that has been used, and releases what lies before it. That is done
/// in large steps, since each interrupts the other threads.
fn release_behind<'a>(bytes: &'a [u8], release: Option<Release<'a>>) -> impl Fn(&[u8]) + Send + 'a {
    let next = Cell::new(RELEASE_STEP);
    move |used| {
        let start = used.first().and_then(|first| bytes.element_offset(first));
        if let Some((release, start)) = release.zip(start.filter(|&start| start >= next.get())) {
            release(0..start);
            next.set(start + RELEASE_STEP);
        }
    }
}
