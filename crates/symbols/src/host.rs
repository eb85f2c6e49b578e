//! This machine: whether it made a recording, and the modules of it that are not files.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::sync::LazyLock;

use wperf_profile::{Arch, Identity, Module, ModuleKind, Run};

use crate::binary::Binary;

const SECOND: u64 = 1_000_000_000;

/// The kernel that is running, as a module whose offsets are run-time addresses.
pub fn running_kernel() -> Module {
    let identity = kernel_identity();
    Module {
        path: "[kernel.kallsyms]".into(),
        kind: ModuleKind::Kernel,
        identity,
        ..Module::default()
    }
}

/// The vDSO that the running kernel gives to 64-bit processes.
pub fn running_vdso() -> Module {
    let identity = vdso().map(|vdso| vdso.identity).unwrap_or_default();
    Module { path: "[vdso]".into(), kind: ModuleKind::Vdso, identity, ..Module::default() }
}

/// Whether `run` took place on this machine, with the kernel release that it has now.
pub fn is_this_machine(run: &Run) -> bool {
    static NAME: LazyLock<String> = LazyLock::new(|| {
        kernel_setting("hostname")
            .or_else(|| std::env::var("COMPUTERNAME").ok())
            .unwrap_or_default()
    });
    static RELEASE: LazyLock<Option<String>> = LazyLock::new(|| kernel_setting("osrelease"));
    let host = &run.host;
    !host.name.is_empty()
        && host.name.eq_ignore_ascii_case(&NAME)
        && (host.os.is_empty() || (host.os == "windows") == cfg!(windows))
        && [Arch::NATIVE, Arch::Unknown].contains(&host.arch)
        && (cfg!(windows)
            || host.os_release.is_empty()
            || RELEASE.as_ref() == Some(&host.os_release))
}

/// Whether `run` began after this machine last booted, if that can be told.
pub fn is_this_boot(run: &Run) -> Option<bool> {
    let started = run.started?;
    let stat = fs::read_to_string("/proc/stat").ok()?;
    let booted: u64 = stat.lines().find_map(|line| line.strip_prefix("btime "))?.parse().ok()?;
    Some(started / SECOND >= booted)
}

/// Whether `time` is clearly after the end of `run`.
pub fn is_after(run: &Run, time: u64) -> bool {
    end_of(run).is_some_and(|ended| time > ended)
}

/// The latest that `run` can have ended.
pub fn end_of(run: &Run) -> Option<u64> {
    Some(run.started?.saturating_add(run.outcome.wall_time?).saturating_add(SECOND))
}

/// A copy of this process's vDSO.
pub fn vdso() -> Option<Binary> {
    let maps = fs::read("/proc/self/maps").ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let line = maps.lines().find(|line| line.ends_with(" [vdso]"))?;
    let (start, end) = line.split(' ').next()?.split_once('-')?;
    let [start, end] = [start, end].map(|hex| u64::from_str_radix(hex, 16).ok());
    let mut image = vec![0; end?.checked_sub(start?)? as usize];
    let mut memory = File::open("/proc/self/mem").ok()?;
    memory.seek(SeekFrom::Start(start?)).and_then(|_| memory.read_exact(&mut image)).ok()?;
    Binary::from_image("[vdso]", image).ok()
}

/// The build ID of the running kernel.
pub fn kernel_identity() -> Identity {
    let notes = fs::read("/sys/kernel/notes").unwrap_or_default();
    build_id_note(&notes).map(|id| Identity::BuildId(id.to_vec())).unwrap_or_default()
}

fn build_id_note(mut notes: &[u8]) -> Option<&[u8]> {
    const NT_GNU_BUILD_ID: usize = 3;
    loop {
        let (header, rest) = notes.split_first_chunk::<12>()?;
        let [name_len, len, kind] =
            std::array::from_fn(|at| u32::from_ne_bytes(header.as_chunks().0[at]) as usize);
        let (name, rest) = rest.split_at_checked(name_len.next_multiple_of(4))?;
        if kind == NT_GNU_BUILD_ID && name == b"GNU\0" {
            return rest.get(..len);
        }
        notes = rest.get(len.next_multiple_of(4)..)?;
    }
}

fn kernel_setting(name: &str) -> Option<String> {
    Some(fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim_end().to_owned())
}
