//! ARM64 Windows, whose ABI keeps a chain of frame records.
//!
//! The chain skips the caller of a function that has no record at the moment: a leaf, or one in
//! its prologue or epilogue. There the return address is in the link register.

use wperf_profile::{Frame, Role};

use super::rule::Rule;
use crate::binary::Binary;
use crate::binary::runtime_functions::RuntimeFunctions;

/// More instructions than a prologue or an epilogue has.
const REACH: usize = 32;

pub fn rule(binary: &Binary, frame: Frame) -> Rule {
    let address = binary.stated(frame.offset).filter(|_| frame.role == Role::Sampled);
    let Some(address) = address else { return Rule::FramePointer };
    let Some(function) = RuntimeFunctions::of(binary).at(address) else {
        return Rule::AARCH64_LEAF;
    };
    let before = binary.bytes_at(function.range.start);
    let before = before.get(..(address - function.range.start) as usize).unwrap_or_default();
    let before = || before.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
    let in_prologue = before().len() < REACH && !before().any(|it| sets_fp(it) || is_call(it));
    let in_epilogue = before().rev().take(REACH).take_while(|&it| !is_branch(it)).any(loads_record);
    if in_prologue || in_epilogue { Rule::LinkRegister } else { Rule::FramePointer }
}

/// `mov x29, sp` or `add x29, sp, #n`.
fn sets_fp(instruction: u32) -> bool {
    instruction & 0xffc0_03ff == 0x9100_03fd
}

/// `ldp x29, x30, [sp ...]`, in any of its forms.
fn loads_record(instruction: u32) -> bool {
    instruction & 0xfe40_7fff == 0xa840_7bfd
}

/// `bl` or `blr`.
fn is_call(instruction: u32) -> bool {
    instruction >> 26 == 0b10_0101 || instruction & 0xffff_fc1f == 0xd63f_0000
}

/// `b`, `bl`, or any branch to a register.
fn is_branch(instruction: u32) -> bool {
    instruction >> 26 & 0x1f == 0b0_0101 || instruction >> 25 == 0b110_1011
}
