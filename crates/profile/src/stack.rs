//! Frames, and call stacks as a tree that shares common callers.

use crate::{FrameId, ModuleId, ModuleOffset, StackId};

/// A place in the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    /// The module.
    pub module: ModuleId,
    /// The place to look up. For a caller it is the return address less one, which lies inside the
    /// call instruction and so on the line of the call.
    pub offset: ModuleOffset,
    /// Why the place is on a stack.
    pub role: Role,
}

/// Why a frame is on a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// The instruction was running, or was interrupted by the kernel or a signal.
    Sampled,
    /// The instruction is a call that has not yet returned.
    Caller,
}

/// A frame and all that called it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stack {
    /// The innermost frame.
    pub frame: FrameId,
    /// The rest of the stack.
    pub caller: Caller,
}

/// What lies beyond a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Caller {
    /// Nothing: the thread began here, or stacks were not recorded.
    Root,
    /// Callers that could not be recovered.
    Cut,
    /// More frames.
    Stack(StackId),
}

/// Whether a walk of a stack came to its true end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackEnd {
    /// It did, or stacks were not recorded.
    Root,
    /// It stopped early.
    Cut,
}

impl From<StackEnd> for Caller {
    fn from(end: StackEnd) -> Self {
        match end {
            StackEnd::Root => Self::Root,
            StackEnd::Cut => Self::Cut,
        }
    }
}
