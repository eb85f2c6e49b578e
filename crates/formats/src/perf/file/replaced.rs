//! Finds the mappings of files that were replaced during a recording. perf keeps one build ID for
//! each path, and takes it at the end, so it is not that of an earlier file.

use std::collections::BTreeSet;
use std::time::Duration;

use rustc_hash::FxHashMap;
use wperf_profile::{Code, Diagnostic};

use super::metadata::Metadata;
use super::walk::Walk;
use crate::perf::record::{Mmap, Record};
use crate::perf_header::kind;

/// The times of files are only as fine as the kernel's tick.
const FILE_TIME_SLACK: Duration = Duration::from_millis(20);

/// A path, and the major and minor numbers of its device.
type Place<'a> = (&'a [u8], u32, u32);

/// The last file that was mapped from a place.
#[derive(Clone, Copy)]
struct LastFile {
    time: Option<u64>,
    inode: u64,
    generation: u64,
}

#[derive(Default)]
pub(super) struct ReplacedFiles<'a> {
    last_files: FxHashMap<Place<'a>, LastFile>,
    /// The times of the first and the last sample that are stored.
    span: Option<(u64, u64)>,
    paths: BTreeSet<String>,
}

impl<'a> ReplacedFiles<'a> {
    /// Reads the mappings ahead, as a sample cannot be taken back. perf lists no build IDs for
    /// compressed records, so those are left out.
    pub fn read_ahead(metadata: &Metadata, mut walk: Walk<'a, '_>) -> Self {
        let mut found = Self::default();
        if metadata.features.build_ids.is_empty() {
            return found;
        }
        let events = &metadata.events;
        let (mut first, mut last) = (None, None);
        while let Some(entry) = walk.next() {
            if entry.kind == kind::SAMPLE {
                (first, last) = (first.or(Some(entry.record)), Some(entry.record));
            } else if entry.kind == kind::MMAP2
                && let Some(Record::Mmap(mmap)) =
                    Record::parse(entry.record, events.layout_of(entry.record))
            {
                found.add(&mmap, events.time_for_ordering(entry.record));
            }
        }
        let [first, last] = [first, last].map(|sample| events.time_for_ordering(sample?));
        found.span = first.zip(last);
        found
    }

    fn add(&mut self, mmap: &Mmap<'a>, time: Option<u64>) {
        let Some((major, minor, inode @ 1..)) = mmap.inode else { return };
        let file = LastFile { time, inode, generation: mmap.generation };
        let last = self.last_files.entry((mmap.path, major, minor)).or_insert(file);
        if time >= last.time {
            *last = file;
        }
    }

    /// Whether the file that `mmap` mapped at `time` was gone when perf took the build IDs.
    /// `age` is what [`FileAge`](super::FileAge) gives.
    pub fn check(&mut self, mmap: &Mmap, time: Option<u64>, age: Option<Duration>) -> bool {
        let is_replaced =
            self.is_mapped_anew(mmap) || self.is_written_later(time, age) == Some(true);
        if is_replaced {
            self.paths.insert(mmap.path_text().into());
        }
        is_replaced
    }

    fn is_mapped_anew(&self, mmap: &Mmap) -> bool {
        let Some((major, minor, inode @ 1..)) = mmap.inode else { return false };
        self.last_files.get(&(mmap.path, major, minor)).is_some_and(|last| {
            // A linker's new file often gets the old one's inode. /proc gives no generation.
            let generations = [last.generation, mmap.generation];
            last.inode != inode || !generations.contains(&0) && generations[0] != generations[1]
        })
    }

    fn is_written_later(&self, time: Option<u64>, age: Option<Duration>) -> Option<bool> {
        let (first, last) = self.span?;
        let least_age_of_mapping = Duration::from_nanos(last.checked_sub(time.unwrap_or(first))?);
        Some(age? + FILE_TIME_SLACK < least_age_of_mapping)
    }

    pub fn warning(&self) -> Option<Diagnostic> {
        let others = match self.paths.len() {
            0 | 1 => String::new(),
            count => format!(" (and {} more)", count - 1),
        };
        Some(Code::AmbiguousInput.with(format!(
            "{}{others} was replaced or touched during the recording, and perf kept no build ID \
             from before, so its earlier samples have no names; record with `perf record --buildid-mmap`, \
             or with wperf",
            self.paths.first()?
        )))
    }
}
