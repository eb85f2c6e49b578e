//! The frames of Go code, by the sizes in its own table. Go preserves no register across a call.

use wperf_profile::unwind::Registers;
use wperf_profile::{Arch, Role};

use super::rule::{Base, Position, Restore, Rule, Value};
use crate::go::Pclntab;

/// The functions that a signal handler makes interrupted code appear to have called.
const INJECTED: [&[u8]; 4] =
    [b"runtime.asyncPreempt", b"runtime.sigpanic", b"runtime.sigpanic0", b"runtime.debugCallV2"];
/// On x86-64, the most bytes between making a frame and setting the frame pointer, and between
/// restoring that and dropping the frame.
const PROLOGUE: u64 = 16;
const EPILOGUE: u64 = 7;

/// The rule at `address`, if that is in a Go function.
pub fn rule(table: &Pclntab<'_>, arch: Arch, address: u64, role: Role) -> Option<Rule> {
    let function = table.function(address)?;
    let size = function.frame_size(address)?;
    match function.name {
        // The scheduler's stack begins here, and never returns to the goroutine that it left.
        b"runtime.mcall" if role == Role::Caller => return Some(Rule::Root),
        // The runtime stops here, but the signal's frame lies beyond.
        b"runtime.sigtramp" => {}
        _ if function.is_top_frame() => return Some(Rule::Root),
        _ => {}
    }
    let has_size = |address| function.frame_size(address) == Some(size);
    let is_in_body = || (address.saturating_sub(PROLOGUE)..=address + EPILOGUE).all(has_size);
    let has_record = arch == Arch::X86_64 && size > 0 && (role == Role::Caller || is_in_body());
    let frame_pointer = Registers::frame_pointer_number(arch);
    if function.switches_stacks() && has_record {
        let cfa = Value::Sum(Base::Register(frame_pointer), 16);
        let mut restore = Restore::call(cfa, Value::At(Base::Cfa, -8));
        restore.save(frame_pointer, Value::At(Base::Cfa, -16));
        return Some(Rule::Caller(restore));
    } else if function.switches_stacks() || !(0..1 << 30).contains(&size) {
        return Some(Rule::Unknown);
    }
    let link = Base::Register(Registers::LINK);
    let mut restore = match (arch, size) {
        (Arch::Aarch64, 0) => Restore::call(Value::Sum(Base::Sp, 0), Value::Sum(link, 0)),
        (Arch::Aarch64, _) => Restore::call(Value::Sum(Base::Sp, size), Value::At(Base::Sp, 0)),
        _ => Restore::call(Value::Sum(Base::Sp, size + 8), Value::At(Base::Cfa, -8)),
    };
    if has_record && !INJECTED.contains(&function.name) {
        restore.frame_record = Some(-16);
        restore.save(frame_pointer, Value::At(Base::Cfa, -16));
    } else if size > 0 {
        // The table does not say when it is saved.
        restore.save(frame_pointer, Value::Unknown);
    }
    if INJECTED.contains(&function.name) {
        restore.position = Position::Interrupted;
        if arch == Arch::Aarch64 {
            // The handler pushed the link register before it overwrote it.
            restore.sp = Value::Sum(Base::Cfa, 16);
            restore.save(Registers::LINK, Value::At(Base::Cfa, 0));
        }
    }
    Some(Rule::Caller(restore))
}
