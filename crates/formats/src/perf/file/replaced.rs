//! Notices files that were replaced during a recording. perf keeps one build ID for each path, and
//! takes it at the end, so it may not be that of the earlier file.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use wperf_profile::{Code, Diagnostic};

use crate::perf::record::Mmap;

#[derive(Default)]
pub(super) struct ReplacedFiles {
    /// The inode last seen at each path and device.
    inodes: FxHashMap<(String, u32, u32), u64>,
    paths: BTreeSet<String>,
}

impl ReplacedFiles {
    /// Takes a mapping whose build ID was found by its `path`.
    pub fn note(&mut self, path: &str, mmap: &Mmap) {
        if let Some((major, minor, inode @ 1..)) = mmap.inode
            && self.inodes.insert((path.into(), major, minor), inode).is_some_and(|it| it != inode)
        {
            self.paths.insert(path.into());
        }
    }

    pub fn warning(&self) -> Option<Diagnostic> {
        let others = match self.paths.len() {
            0 | 1 => String::new(),
            count => format!(" (and {} more)", count - 1),
        };
        Some(Code::AmbiguousInput.with(format!(
            "{}{others} was replaced during the recording, so unless it is the same build, its \
             earlier samples have wrong names; record with `perf record --buildid-mmap`, or with wperf",
            self.paths.first()?
        )))
    }
}
