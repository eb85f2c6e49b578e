//! What Linux says about its cores and PMUs in `/sys` and `/proc`.
//!
//! This only reads files under a given root, so it runs on any host against a made-up tree.

mod checks;
mod cpu;
mod error;
mod events;
mod pmu;
mod resolve;
#[cfg(test)]
mod tests;
mod x86;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use wperf_profile::IndexSort;

pub use error::ResolveError;
pub use pmu::{Pmu, PmuKind};
pub use resolve::PerfEvent;

/// A view of `/sys` and `/proc`. Making one reads nothing.
#[derive(Debug)]
pub struct Sysfs {
    root: PathBuf,
    pmus: OnceLock<Vec<Pmu>>,
    vendor: OnceLock<String>,
}

impl Sysfs {
    /// This machine's.
    pub fn system() -> Self {
        Self::at("/")
    }

    /// The one in the folders `sys` and `proc` of `root`.
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), pmus: OnceLock::new(), vendor: OnceLock::new() }
    }

    /// The PMUs, in the order of their names and numbers.
    pub fn pmus(&self) -> &[Pmu] {
        self.pmus.get_or_init(|| {
            let folder = self.root.join("sys/bus/event_source/devices");
            let mut pmus: Vec<Pmu> = file_names(&folder)
                .into_iter()
                .filter_map(|name| Pmu::load(&folder, name))
                .collect();
            pmus.index_sort_by_key(|pmu| {
                (pmu.family().to_owned(), pmu.name.len(), pmu.name.clone())
            });
            pmus
        })
    }

    /// The PMU with exactly this name.
    pub fn pmu(&self, name: &str) -> Option<&Pmu> {
        self.pmus().iter().find(|pmu| pmu.name == name)
    }

    /// The PMUs of the cores: one for each kind of core.
    pub fn core_pmus(&self) -> impl Iterator<Item = &Pmu> {
        self.pmus().iter().filter(|pmu| pmu.kind == PmuKind::Core)
    }

    /// Whether the cores have counters that the kernel can use.
    pub fn has_core_pmu(&self) -> bool {
        self.core_pmus().next().is_some()
    }

    /// Whether cycles too need a general counter, as on AMD's cores and those derived from them.
    pub fn lacks_fixed_counters(&self) -> bool {
        ["AuthenticAMD", "HygonGenuine"].contains(&self.vendor())
    }

    /// The maker of an x86 CPU, as CPUID names it.
    fn vendor(&self) -> &str {
        self.vendor.get_or_init(|| self.cpuinfo(["vendor_id"]).concat())
    }

    /// Whether the NMI watchdog is on, which keeps a counter of cycles pinned on each core.
    pub fn has_watchdog(&self) -> bool {
        self.read("proc/sys/kernel/nmi_watchdog").is_some_and(|on| on == "1")
    }

    /// The text of a file such as `proc/sys/kernel/osrelease`, trimmed.
    pub fn read(&self, path: &str) -> Option<String> {
        read_trimmed(&self.root.join(path))
    }

    /// The places where the folder of tracepoints may be mounted.
    fn tracepoint_folders(&self) -> [PathBuf; 2] {
        ["sys/kernel/tracing/events", "sys/kernel/debug/tracing/events"].map(|p| self.root.join(p))
    }

    /// The tracepoints that this user can see, as `SYSTEM:NAME`.
    pub fn tracepoints(&self) -> Vec<String> {
        let read = |folder: &PathBuf| read_trimmed(&folder.with_file_name("available_events"));
        let text = self.tracepoint_folders().iter().find_map(read).unwrap_or_default();
        let mut names: Vec<String> = text.lines().map(String::from).collect();
        names.index_sort();
        names
    }
}

fn read_trimmed(path: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).trim().into())
}

/// The names in a folder, sorted. One that cannot be read has none.
fn file_names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries.filter_map(|e| e.file_name().into_string().ok()).collect();
    names.index_sort();
    names
}

/// The numbers of a list such as `0-3,8`, which is how sysfs writes both cores and bits.
fn parse_ranges(text: &str) -> Option<Vec<u32>> {
    let mut numbers = Vec::new();
    for range in text.split_terminator(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last): (u16, u16) = (first.parse().ok()?, last.parse().ok()?);
        numbers.extend((first..=last).map(u32::from));
    }
    Some(numbers)
}
