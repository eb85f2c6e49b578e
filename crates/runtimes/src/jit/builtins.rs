//! The callers of V8's builtins, which have no unwind table, and often no frame.

use wperf_profile::Arch;
use wperf_profile::unwind::FrameRegisters;

use super::callers::Stopped;
use crate::v8::is_frame_marker;

/// The caller of the builtin that a log calls `name`, where the frame pointer would skip it.
pub fn caller(at: &Stopped, name: &str, is_code: impl Fn(u64) -> bool) -> Option<FrameRegisters> {
    let (stack, sp, fp) = (at.stack, at.registers.sp, at.frame_pointer()?);
    let is_x64 = stack.arch == Arch::X86_64;
    if name.starts_with("Builtin:") {
        let has_pushed_rbp = is_x64 && stack.word(sp) == Some(fp);
        return if has_pushed_rbp { at.above(8) } else { at.of_leaf() };
    }
    let has_frame = fp == sp || stack.word(fp.checked_sub(8)?).is_some_and(is_frame_marker);
    if !name.starts_with("BytecodeHandler:") || has_frame {
        return None;
    }
    if !is_x64 {
        return at.of_leaf();
    }
    // A handler restores rbp several instructions before it frees its slots, which may hold old
    // return addresses. The interpreter's frame holds no address of code, so the last is the one.
    let depths = 0..fp.checked_sub(sp)?.min(stack.bytes.len() as u64) / 8;
    depths.rev().filter_map(|depth| at.above(8 * depth)).find(|it| is_code(it.pc))
}

#[test]
fn a_builtins_caller_is_found_at_every_stage_of_its_frame() {
    use wperf_profile::unwind::{Registers, StackCopy};

    const CALLER: u64 = 0xc0de_0001;
    const STALE: u64 = 0xc0de_0002;
    // A handler's two slots, its marker and its frame record, below the interpreter's frame.
    let (handler_fp, fp) = (0x1018, 0x1040);
    let words = [STALE, 0, 0x22, fp, CALLER, 7 << 32, 0xabc1, 0xdef1, 0x1080, STALE];
    let bytes = words.map(u64::to_le_bytes).concat();
    let found = |name, sp: u64, fp| {
        let mut registers = Registers::new(0, sp);
        registers.set(Registers::frame_pointer_number(Arch::X86_64), fp);
        let stack =
            StackCopy { arch: Arch::X86_64, registers, bytes: &bytes[sp as usize - 0x1000..] };
        let at = Stopped { stack: &stack, registers: &registers, is_sampled: true };
        caller(&at, name, |pc| pc >> 16 == 0xc0de)
    };
    let interpreter = Some(FrameRegisters { pc: CALLER, sp: 0x1028, fp });
    for name in ["BytecodeHandler:JumpLoop", "Builtin:LoadIC"] {
        assert_eq!(found(name, 0x1020, fp), interpreter, "at the start");
        assert_eq!(found(name, 0x1018, fp), interpreter, "after push rbp");
    }
    let handler = "BytecodeHandler:JumpLoop";
    assert_eq!(found(handler, 0x1018, handler_fp), None, "after mov rbp, rsp");
    assert_eq!(found(handler, 0x1000, handler_fp), None, "in its frame");
    assert_eq!(found(handler, 0x1000, fp), interpreter, "after mov rbp, [rbp]");
    assert_eq!(found("node::Start", 0x1020, fp), None);
}
