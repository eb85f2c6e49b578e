//! Machine code as text, in the syntax of LLVM's disassembler.

mod aarch64;
mod width;
mod x86;

use std::fmt::Write;

use wperf_profile::symbols::{Code, CodeBlock, Instruction};
use wperf_profile::{Arch, ModuleOffset, StatedAddress};

pub use self::width::access_width;

/// No function that needs its end found by reading it is longer.
const MAX_LEAF: usize = 64 << 10;

/// One instruction, as far as the flow of control goes.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub address: u64,
    pub len: u8,
    pub flow: Flow,
}

/// Where an instruction sends control.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// To the next instruction.
    Next,
    /// Always to this address.
    Jump(u64),
    /// To this address, or to the next instruction.
    Branch(u64),
    /// To this address, and then back.
    Call(u64),
    /// To wherever the pointer at this address leads.
    Through { slot: u64, returns: bool },
    /// Away: a return, a computed jump or a trap.
    Leave,
}

impl Flow {
    /// The address that the instruction's text shows.
    pub fn target(self) -> Option<u64> {
        match self {
            Self::Jump(to) | Self::Branch(to) | Self::Call(to) => Some(to),
            Self::Through { slot, .. } => Some(slot),
            Self::Next | Self::Leave => None,
        }
    }
}

/// All that the rest of the crate knows of a disassembler.
trait Decoder {
    /// Decodes the next instruction. Bytes that are none count as one that leaves.
    fn step(&mut self) -> Option<Step>;

    /// The mnemonic and the operands of the instruction last decoded, if it is valid.
    fn text(&mut self) -> Option<(String, String)>;
}

fn decoder(arch: Arch, code: &[u8], address: u64) -> Option<Box<dyn Decoder + '_>> {
    match arch {
        Arch::Aarch64 => Some(Box::new(aarch64::Aarch64::new(code, address))),
        Arch::X86_64 => Some(Box::new(x86::X86::new(64, code, address))),
        Arch::X86 => Some(Box::new(x86::X86::new(32, code, address))),
        Arch::Arm | Arch::Unknown => None,
    }
}

/// Builds the decoder's tables for `arch`, which on x86 takes a millisecond or two.
pub fn prepare(arch: Arch) {
    decoder(arch, &[], 0);
}

/// The instructions of `block`, or none if `arch` is neither 64-bit Arm nor x86.
pub fn disassemble(arch: Arch, block: &CodeBlock) -> Vec<Instruction> {
    let (bytes, targets) = match &block.code {
        Code::Listing(instructions) => return instructions.clone(),
        Code::Bytes { bytes, targets } => (bytes, targets),
    };
    let Some(mut decoder) = decoder(arch, bytes, block.stated.0) else { return Vec::new() };
    let name = |address| {
        let found = targets.binary_search_by_key(&StatedAddress(address), |(at, _)| *at);
        found.ok().map(|index| &targets[index].1)
    };
    let label = |target: u64| match target.wrapping_sub(block.stated.0) {
        within @ 1.. if within < bytes.len() as u64 => {
            Some(format!("{}+{within:#x}", name(block.stated.0)?))
        }
        _ => name(target).cloned(),
    };
    let instructions = std::iter::from_fn(|| {
        let step = decoder.step()?;
        let mut text = match decoder.text() {
            Some((mnemonic, operands)) if operands.is_empty() => mnemonic,
            Some((mnemonic, operands)) => format!("{mnemonic:7} {operands}"),
            None => "<unknown>".to_owned(),
        };
        if let Some(label) = step.flow.target().and_then(label) {
            _ = write!(text, " <{label}>");
        }
        let offset = block.start.0.wrapping_add(step.address.wrapping_sub(block.stated.0));
        let (offset, stated) = (ModuleOffset(offset), StatedAddress(step.address));
        Some(Instruction { offset, stated, len: step.len, text })
    });
    instructions.collect()
}

/// The instructions of `code`, which begins at `address`.
pub fn steps(arch: Arch, code: &[u8], address: u64) -> impl Iterator<Item = Step> {
    let mut decoder = decoder(arch, code, address);
    std::iter::from_fn(move || decoder.as_mut()?.step())
}

/// The end of the function at `start`: the first exit that no earlier branch within `code` skips.
pub fn end_of_function(arch: Arch, code: &[u8], start: u64) -> u64 {
    let mut reached = start;
    for step in steps(arch, &code[..code.len().min(MAX_LEAF)], start) {
        match step.flow {
            Flow::Branch(target) if target.wrapping_sub(start) < code.len() as u64 => {
                reached = reached.max(target);
            }
            Flow::Jump(_) | Flow::Through { returns: false, .. } | Flow::Leave
                if step.address >= reached =>
            {
                return step.address.saturating_add(step.len.into());
            }
            _ => {}
        }
    }
    start
}
