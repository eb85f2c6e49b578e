//! How to get from a frame to its caller, in one form for every kind of unwind table.

use wperf_profile::Arch;
use wperf_profile::unwind::Registers;

use super::expression::Expression;

/// What lies beyond the frame at one address.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Rule {
    /// Nothing: the thread began here.
    Root,
    /// A caller that cannot be found.
    Unknown,
    /// No call returns to this address, so the walk that led here has gone wrong.
    NotAReturnAddress,
    /// There is no table, so the frame pointer is all there is to go by.
    FramePointer,
    /// A caller with these registers.
    Caller(Restore),
}

/// Where the registers of the caller are.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Restore {
    /// The canonical frame address, which the others may be relative to.
    pub cfa: Value,
    pub sp: Value,
    pub pc: Value,
    /// The general registers that differ in the caller, by DWARF's numbers.
    pub saved: Vec<(u8, Value)>,
    /// What the caller was doing.
    pub position: Position,
    /// Whether this is the code that signal handlers return to, which nothing has called.
    pub is_signal_trampoline: bool,
    /// Where the frame record of Arm's or Go's code is, from the canonical frame address.
    pub frame_record: Option<i32>,
}

/// How a frame's `pc` relates to what it has done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Position {
    /// It was stopped before the instruction at `pc`, by the sampler, a signal or an exception.
    Interrupted,
    /// It is in the call before `pc`.
    InCall,
    /// Likewise, but the stack is as that call will leave it. This matters on ARM64 Windows, where
    /// a call in a prologue or an epilogue may move the stack pointer.
    AfterCall,
}

/// How to compute one of the caller's registers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    Unknown,
    /// A base plus an offset.
    Sum(Base, i32),
    /// The word at a base plus an offset.
    At(Base, i32),
    Expression(Box<Expression>),
}

/// What a [`Value`] is relative to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    Sp,
    Cfa,
    /// A general register, by DWARF's number.
    Register(u8),
}

impl Restore {
    /// An ordinary call that has changed no general register.
    pub const fn call(cfa: Value, pc: Value) -> Self {
        Self {
            cfa,
            sp: Value::Sum(Base::Cfa, 0),
            pc,
            saved: Vec::new(),
            position: Position::InCall,
            is_signal_trampoline: false,
            frame_record: None,
        }
    }

    /// Whether the frame pointer points to the caller's, and to the return address above that.
    pub fn keeps_frame_record(&self, arch: Arch) -> bool {
        let frame_pointer = Base::Register(Registers::frame_pointer_number(arch));
        self.frame_record.is_some()
            || arch == Arch::X86_64 && self.cfa == Value::Sum(frame_pointer, 16)
    }

    /// Says where a register is, in place of what was said before.
    pub fn save(&mut self, register: u8, value: Value) {
        self.saved.retain(|(other, _)| *other != register);
        self.saved.push((register, value));
    }
}

impl Rule {
    /// For x86-64 code that has pushed nothing.
    pub const X86_64_LEAF: Self = Self::x86_64_frame(0);
    /// For Arm code whose return address is still in the link register.
    pub const AARCH64_LEAF: Self = Self::Caller(Restore::call(
        Value::Sum(Base::Sp, 0),
        Value::Sum(Base::Register(Registers::LINK), 0),
    ));

    /// For x86-64 code that has `size` bytes below its return address, and has saved no register.
    pub const fn x86_64_frame(size: i32) -> Self {
        Self::Caller(Restore::call(Value::Sum(Base::Sp, size + 8), Value::At(Base::Cfa, -8)))
    }
}
