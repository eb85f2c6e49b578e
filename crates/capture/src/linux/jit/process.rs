//! The files in which one process names its code.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::dotnet;
use super::hotspot::MapRequest;
use crate::linux::module_files::open_regular;
use crate::linux::procfs;

#[derive(Default)]
pub struct Process {
    pub pid: u32,
    /// Its ID in its own namespace, which names its files.
    pub inner_pid: u32,
    /// Its root folder, unless it has our `/tmp`.
    pub root: String,
    /// Whether the timer reads its frames, so that its logs are not needed.
    pub is_read: bool,
    /// Whether to look for its perf map, and whether to remove that.
    pub awaits_map: bool,
    pub owns_map: bool,
    pub has_map: bool,
    /// A perf map that was last written before this is that of an earlier process.
    pub started: Option<SystemTime>,
    /// The folder in which V8 leaves a log for each isolate.
    pub v8_log_folder: Option<PathBuf>,
    /// What a JVM is working on, and since when on the monotonic clock.
    pub request: Option<MapRequest>,
    pub requested_at: u64,
    pub next_request: u64,
    /// The jitdump that .NET writes because it was asked to.
    pub jitdump: Option<dotnet::Jitdump>,
}

impl Process {
    pub fn identify(&mut self, pid: u32) {
        if self.pid == pid {
            return;
        }
        let place = |path: &str| fs::metadata(path).ok().map(|found| (found.dev(), found.ino()));
        (self.pid, self.inner_pid) = (pid, procfs::inner_pid(pid).unwrap_or(pid));
        self.started =
            procfs::start_time(pid).map(|it| SystemTime::UNIX_EPOCH + Duration::from_nanos(it));
        if place(&format!("/proc/{pid}/root/tmp")).is_some_and(|its| Some(its) != place("/tmp")) {
            self.root = format!("/proc/{pid}/root");
        }
    }

    pub fn map_path(&self) -> String {
        format!("{}/tmp/perf-{}.map", self.root, self.inner_pid)
    }

    pub fn java_socket(&self) -> PathBuf {
        format!("{}/tmp/.java_pid{}", self.root, self.inner_pid).into()
    }

    /// Opens its perf map. `run_started` stands in for a start that is not known.
    pub fn open_map(&mut self, run_started: SystemTime) -> Option<File> {
        /// File times come from a coarser clock than ours.
        const SLACK: Duration = Duration::from_secs(1);
        let since = self.started.unwrap_or(run_started) - SLACK;
        let is_new =
            |file: &File| file.metadata().and_then(|it| it.modified()).is_ok_and(|at| at >= since);
        let file = open_regular(&self.map_path(), libc::O_NOFOLLOW).filter(is_new)?;
        (self.awaits_map, self.has_map) = (false, true);
        if self.owns_map {
            _ = fs::remove_file(self.map_path());
        }
        Some(file)
    }

    pub fn remove_v8_logs(&self) {
        let suffix = format!("-{}-v8.log", self.inner_pid);
        for entry in self.v8_log_folder.iter().flat_map(fs::read_dir).flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with("isolate-") && name.ends_with(&suffix) {
                _ = fs::remove_file(entry.path());
            }
        }
    }
}
