//! Programs that stop their own threads with ptrace, as LeakSanitizer does to look for leaks at exit.
//! It cannot stop a thread that we trace, and then takes what that thread holds for leaked.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use object::{Object, ObjectSection, ReadCache};

use super::thread;
use crate::linux::procfs;

/// Whether the process `pid` will look for leaks.
pub fn has_leak_check(pid: u32) -> bool {
    let is_turned_off = || {
        let variables = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        let variables = String::from_utf8_lossy(&variables);
        ["detect_leaks=0", "detect_leaks=false"].iter().any(|option| variables.contains(option))
    };
    has_leak_sanitizer(pid) && !is_turned_off()
}

/// Whether its program has LeakSanitizer, alone or in AddressSanitizer.
fn has_leak_sanitizer(pid: u32) -> bool {
    let Ok(file) = File::open(format!("/proc/{pid}/exe")) else { return false };
    let cache = ReadCache::new(file);
    let Ok(program) = object::File::parse(&cache) else { return false };
    let names_entry = |table: &str| {
        let names = program.section_by_name(table).and_then(|it| it.data().ok());
        let is_entry = |name: &[u8]| matches!(name, b"__asan_init" | b"__lsan_init");
        names.is_some_and(|names| names.split(|&byte| byte == 0).any(is_entry))
    };
    // A sanitizer starts from this section. Few other programs have one, so theirs are not read.
    program.section_by_name(".preinit_array").is_some()
        && [".dynstr", ".strtab"].into_iter().any(names_entry)
}

/// Whether a process may be about to trace itself. It does so from a new child that sends no signal
/// when it ends.
pub fn is_tracing_itself(pid: u32) -> bool {
    const TIME_TO_ATTACH: Duration = Duration::from_secs(1);
    let helper_age = || {
        let children = thread::children(pid, pid).ok()?;
        let child = children.split_ascii_whitespace().next_back()?.parse().ok()?;
        procfs::stat(child).filter(|it| it.exit_signal == Some(0) && !it.has_exited())?;
        let started = SystemTime::UNIX_EPOCH + Duration::from_nanos(procfs::start_time(child)?);
        Some(started.elapsed().unwrap_or_default())
    };
    helper_age().is_some_and(|age| age < TIME_TO_ATTACH)
}
