//! The rules of an ELF file: its call frame information, and the code that is known to lack any.

use object::Object;
use wperf_profile::{Arch, Frame, Role};

use super::CallFrames;
use super::rule::{Base, Restore, Rule};
use crate::binary::{Binary, Segments};
use crate::names::stubs::plt_sections;
use crate::ranges::{Extent, extent};

/// The dynamic linker's entry code, up to its call of the initialisers, is shorter than this.
const ENTRY_CODE: u64 = 96;

/// `mov x8, #__NR_rt_sigreturn; svc #0`, which signal handlers return to.
const AARCH64_SIGRETURN: [u8; 8] = [0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4];
/// Where `x29` is in the frame that Linux pushes for a signal. `x30`, `sp` and `pc` follow it.
const SAVED_X29: i32 = 128 + 176 + 8 + 29 * 8;
const AARCH64_SIGNAL: Rule = Rule::Caller(Restore {
    fp: Base::Sp.at(SAVED_X29),
    interrupted_lr: Some(Base::Sp.at(SAVED_X29 + 8)),
    sp: Base::Sp.at(SAVED_X29 + 16),
    pc: Base::Sp.at(SAVED_X29 + 24),
});

/// A copy of what unwinding needs, so that overwriting the file during a long run does no harm.
pub struct ElfTables {
    arch: Arch,
    segments: Segments,
    frames: CallFrames,
    plt: Vec<Extent>,
    entry: Option<u64>,
    sigreturn: Option<u64>,
}

impl ElfTables {
    pub fn new(binary: &Binary, is_vdso: bool) -> Self {
        let sigreturn = (is_vdso && binary.arch == Arch::Aarch64)
            .then(|| memchr::memmem::find(binary.bytes(), &AARCH64_SIGRETURN));
        Self {
            arch: binary.arch,
            segments: binary.segments.clone(),
            frames: CallFrames::new(binary),
            plt: plt_sections(binary),
            entry: Some(binary.object().entry()).filter(|&entry| entry != 0 && !is_vdso),
            sigreturn: sigreturn.flatten().map(|offset| offset as u64),
        }
    }

    pub fn rule(&self, frame: Frame) -> Rule {
        let pc = frame.offset.0.wrapping_add(u64::from(frame.role == Role::Caller));
        if self.sigreturn.is_some_and(|start| extent(start, 8).contains(&pc)) {
            return AARCH64_SIGNAL;
        }
        let Some(address) = self.segments.stated(frame.offset) else { return Rule::FramePointer };
        let rule = self.frames.rule(address);
        let is_entry = self.entry.is_some_and(|entry| match self.frames.function(address) {
            Some(function) => function.start == entry && frame.role == Role::Caller,
            None => extent(entry, ENTRY_CODE).contains(&address),
        });
        match rule {
            _ if is_entry => Rule::Root,
            Some(rule) => rule,
            None if !self.plt.iter().any(|stubs| stubs.contains(&address)) => Rule::FramePointer,
            None if self.arch == Arch::Aarch64 => Rule::AARCH64_LEAF,
            None => Rule::X86_64_LEAF,
        }
    }
}
