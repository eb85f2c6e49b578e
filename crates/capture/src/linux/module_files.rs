//! Opening the very file that a process has mapped, while it can still be had.
//!
//! Its path may by now name another build, or mean something else in our mount namespace. So each
//! candidate must match the build ID or the inode that the kernel reported.

use std::fs::{self, File, Metadata, OpenOptions};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::time::{Duration, SystemTime};

use rustc_hash::FxHashSet;
use wperf_formats::perf::{Mmap, mapping_of};
use wperf_profile::path::DELETED;
use wperf_profile::{Identity, Module, ModuleKind};
use wperf_symbols::{Locator, identify, running_vdso};
use wperf_trace::Mapping;

use super::{procfs, sys};

/// For a file that can no longer be opened. No file matches it, where any would match `Identity::Unknown`.
const MATCHES_NOTHING: Identity = Identity::File { size: 0, modified: 0 };

/// Identifies modules, and hands their files to the locator.
pub struct ModuleFiles<'a> {
    locator: &'a Locator,
    /// The files that the locator has, and the JITs that have been seen.
    known: FxHashSet<Module>,
    vdso: Option<Module>,
    /// The JITs in containers that have yet to write a perf map, each with its process.
    awaited_perf_maps: Vec<(u32, Module)>,
}

impl<'a> ModuleFiles<'a> {
    pub fn new(locator: &'a Locator) -> Self {
        // The locator keeps each file open.
        sys::raise_open_file_limit();
        Self { locator, known: FxHashSet::default(), vdso: None, awaited_perf_maps: Vec::new() }
    }

    /// The module that `mmap` maps, with its identity. `made` is when it was mapped.
    pub fn load(&mut self, mmap: &Mmap, made: Option<SystemTime>) -> Mapping {
        let mut mapping = mapping_of(mmap);
        let Mapping { module, placement, .. } = &mut mapping;
        match module.kind {
            _ if self.known.contains(module) => {}
            ModuleKind::File => {
                if let Some(file) = open_and_identify(module, mmap, made)
                    && self.known.insert(module.clone())
                {
                    self.locator.provide(module, file);
                }
            }
            // A 32-bit process has another vDSO than ours.
            ModuleKind::Vdso if placement.start.0 < 1 << 32 => module.kind = ModuleKind::Unknown,
            ModuleKind::Vdso => *module = self.vdso.get_or_insert_with(running_vdso).clone(),
            ModuleKind::Jit { pid } => {
                self.known.insert(module.clone());
                self.awaited_perf_maps.extend(is_in_container(pid).then(|| (pid, module.clone())));
            }
            _ => {}
        }
        mapping
    }

    /// Opens the perf maps that JITs in containers have begun since the last look.
    pub fn look_for_perf_maps(&mut self) {
        self.awaited_perf_maps.retain(|(pid, module)| {
            let Some(inner_pid) = procfs::inner_pid(*pid) else { return false };
            let path = format!("/proc/{pid}/root/tmp/perf-{inner_pid}.map");
            // A link would be followed in our own root, to wherever the container chose.
            let is_plain = fs::symlink_metadata(&path).is_ok_and(|found| found.is_file());
            let file = is_plain.then(|| open_regular(&path, libc::O_NOFOLLOW)).flatten();
            file.map(|file| self.locator.provide(module, file)).is_none()
        });
    }
}

fn is_in_container(pid: u32) -> bool {
    let place = |path: &str| fs::metadata(path).ok().map(|found| (found.dev(), found.ino()));
    procfs::inner_pid(pid).is_some_and(|inner| inner != pid)
        || place(&format!("/proc/{pid}/root/tmp")) != place("/tmp")
}

/// Opens the mapped file, and gives `module` its identity if the kernel has not.
fn open_and_identify(module: &mut Module, mmap: &Mmap, made: Option<SystemTime>) -> Option<File> {
    if let Some(path) = module.path.strip_suffix(DELETED) {
        module.path = path.into();
    }
    let mut files = candidates(mmap, &module.path).filter_map(|path| open_regular(&path, 0));
    if mmap.build_id.is_some() {
        return files.find(|file| identify(file).is_ok_and(|found| found == module.identity));
    }
    let is_mapped = |found: Metadata| {
        has_inode_of(mmap, &found)
            && !made.is_some_and(|made| may_have_been_rewritten(&found, made))
    };
    let file = files.find(|file| file.metadata().is_ok_and(is_mapped));
    let identity = file.as_ref().and_then(|file| identify(file).ok());
    module.identity = identity.unwrap_or(MATCHES_NOTHING);
    file
}

/// Opens the file with the inode that `mmap` maps now.
pub fn open_mapped(mmap: &Mmap) -> Option<File> {
    let path = mmap.path_text();
    let path = path.strip_suffix(DELETED).unwrap_or(&path);
    let mut files = candidates(mmap, path).filter_map(|path| open_regular(&path, 0));
    files.find(|file| file.metadata().is_ok_and(|found| has_inode_of(mmap, &found)))
}

/// Devices are not compared: overlayfs and btrfs report another to `stat` than to perf_event.
fn has_inode_of(mmap: &Mmap, file: &Metadata) -> bool {
    mmap.inode.is_some_and(|(_, _, inode)| inode == file.ino())
}

/// While the process lives, `map_files` (for root) and `exe` reach even a deleted file.
fn candidates(mmap: &Mmap, path: &str) -> impl Iterator<Item = String> + use<> {
    let (pid, start) = (mmap.pid, mmap.placement.start.0);
    [
        format!("/proc/{pid}/map_files/{start:x}-{:x}", start.saturating_add(mmap.len)),
        format!("/proc/{pid}/root{path}"),
        format!("/proc/{pid}/exe"),
        path.into(),
    ]
    .into_iter()
}

/// A new file often gets the inode number of the one that it replaces.
fn may_have_been_rewritten(file: &Metadata, since: SystemTime) -> bool {
    let changed = Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
    // A time in the future is a file server's clock, which proves nothing.
    let is_recent = |changed| since < changed && changed <= SystemTime::now();
    file.nlink() > 0 && SystemTime::UNIX_EPOCH.checked_add(changed).is_some_and(is_recent)
}

/// Opening a device may act on it, and opening a pipe may block.
pub fn open_regular(path: &str, flags: i32) -> Option<File> {
    let path = wperf_profile::path::to_os(path);
    let flags = flags | libc::O_NONBLOCK | libc::O_NOCTTY;
    let open = || OpenOptions::new().read(true).custom_flags(flags).open(&path).ok();
    path.is_file().then(open).flatten()
}
