//! The seam between the sources that hold copies of stacks and the code that reads unwind tables.

use crate::{AddressSpace, Arch, Frame, Profile, StackEnd};

/// The registers that a walk of the stack starts from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    /// The instruction pointer.
    pub pc: u64,
    /// The stack pointer.
    pub sp: u64,
    /// The frame pointer: `rbp` or `x29`.
    pub fp: u64,
    /// The link register on Arm, and 0 elsewhere.
    pub lr: u64,
}

/// A thread's user-mode state at the moment of a sample.
#[derive(Clone, Copy, Debug)]
pub struct StackCopy<'a> {
    /// The instruction set of the thread.
    pub arch: Arch,
    /// Its registers.
    pub registers: Registers,
    /// Its memory, upwards from the stack pointer.
    pub bytes: &'a [u8],
}

/// Recovers callers from a copy of a stack.
pub trait Unwinder: Send {
    /// Appends the callers of the sampled instruction to `callers`, innermost first. A frame in no
    /// mapping is left out, and ends the stack.
    fn unwind(
        &mut self,
        profile: &Profile,
        space: &AddressSpace,
        stack: StackCopy<'_>,
        callers: &mut Vec<Frame>,
    ) -> StackEnd;
}
