//! The sections at the end of a perf.data: the machine, the command, the builds and the events.

use wperf_profile::{Arch, Identity, ModuleKind, Profile};

use super::bytes::Bytes;
use super::records::{MISC_KERNEL, MISC_USER};
use super::{ATTR_LEN, PerfEvent};

const BUILD_ID: u32 = 2;
const HOSTNAME: u32 = 3;
const OS_RELEASE: u32 = 4;
const ARCH: u32 = 6;
const CPU_DESCRIPTION: u32 = 8;
const CPU_ID: u32 = 9;
const COMMAND_LINE: u32 = 11;
const EVENT_DESCRIPTIONS: u32 = 12;

const BUILD_ID_HAS_LEN: u16 = 1 << 15;

/// Each section that has something to say, in order of number.
pub(super) fn sections(profile: &Profile, events: &[PerfEvent]) -> Vec<(u32, Bytes)> {
    let host = &profile.run.host;
    let midr = host.cpu.midr.map(|midr| format!("{midr:#018x}")).unwrap_or_default();
    let mut sections = vec![
        (BUILD_ID, build_ids(profile)),
        (HOSTNAME, text(&host.name)),
        (OS_RELEASE, text(&host.os_release)),
        (ARCH, text(machine(host.arch))),
        (CPU_DESCRIPTION, text(&host.cpu.description)),
        (CPU_ID, text(&midr)),
        (COMMAND_LINE, command_line(&profile.run.command)),
        (EVENT_DESCRIPTIONS, descriptions(events)),
    ];
    sections.retain(|(_, section)| !section.is_empty());
    sections
}

fn text(text: &str) -> Bytes {
    let mut section = Bytes::default();
    if !text.is_empty() {
        section.counted_text(text);
    }
    section
}

/// As `uname -m` prints it.
fn machine(arch: Arch) -> &'static str {
    match arch {
        Arch::Aarch64 => "aarch64",
        Arch::X86_64 => "x86_64",
        Arch::Arm => "armv7l",
        Arch::X86 => "i686",
        Arch::Unknown => "",
    }
}

fn build_ids(profile: &Profile) -> Bytes {
    let (mut section, mut record) = (Bytes::default(), Bytes::default());
    for (_, module) in profile.modules.iter() {
        let Identity::BuildId(id) = &module.identity else { continue };
        let Some(padded) = Bytes::padded_build_id(id) else { continue };
        let mode = if module.kind == ModuleKind::Kernel { MISC_KERNEL } else { MISC_USER };
        section.raw(record.record(0, mode | BUILD_ID_HAS_LEN, |body| {
            body.u32(u32::MAX).raw(&padded).u32(id.len() as u32).text(&module.path);
        }));
    }
    section
}

fn command_line(command: &[String]) -> Bytes {
    let recorder =
        if command.is_empty() { ["wperf", "sample", "-a"] } else { ["wperf", "record", "--"] };
    let mut section = Bytes::default();
    section.u32((recorder.len() + command.len()) as u32);
    for argument in recorder.into_iter().chain(command.iter().map(String::as_str)) {
        section.counted_text(argument);
    }
    section
}

fn descriptions(events: &[PerfEvent]) -> Bytes {
    let mut section = Bytes::default();
    section.u32(events.len() as u32).u32(ATTR_LEN as u32);
    for event in events {
        let id_count = 1;
        section.raw(&event.attr).u32(id_count).counted_text(&event.name).u64(event.id);
    }
    section
}
