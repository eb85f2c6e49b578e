//! The JavaScript frames of a Node that logs nothing, read from outside the process on x86-64.
//!
//! Node exports the layout of V8's heap as `v8dbg_` constants, for debuggers. Each JavaScript frame
//! holds its function, which leads to a name, a script and the line that it begins on.

mod functions;
mod heap;

use std::ops::Range;
use std::sync::Arc;

use wperf_profile::unwind::{FrameRegisters, StackCopy};

use self::functions::FunctionReader;
use self::heap::{Heap, Layout};
use crate::{Exports, Location, Memory, WalkedFrame};

/// How the names begin of the [`Exports`] that an [`Engine`] needs.
pub const EXPORTS: &str = "v8dbg_";

/// What a JavaScript frame keeps below its frame pointer.
const CONTEXT: u64 = 8;
const FUNCTION: u64 = 16;
const ARGUMENT_COUNT: u64 = 24;

/// V8's other frames have a small even number in the place of the context.
pub(crate) fn is_frame_marker(word: u64) -> bool {
    word.is_multiple_of(2) && (1..128).contains(&word)
}

/// The constant that Node lacks, or that has a value which wperf does not know.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the layout of its heap is not known ({EXPORTS}{0}); start it with `wperf record --managed`"
)]
pub struct Refusal(String);

/// V8 in one process.
pub struct Engine {
    exports: Arc<Exports>,
    bias: u64,
    /// Where the process has code that is in no file.
    generated: Vec<Range<u64>>,
    layout: Option<Result<Layout, Refusal>>,
    functions: FunctionReader,
}

impl Engine {
    /// The engine in a file with these exports and this [bias](Exports::bias).
    pub fn new(exports: Arc<Exports>, bias: u64) -> Self {
        let (generated, layout, functions) = Default::default();
        Self { exports, bias, generated, layout, functions }
    }

    /// Whether it is still the file's that is loaded with `bias`.
    pub fn is_at(&self, bias: u64) -> bool {
        self.bias == bias
    }

    /// Says where the process has code that is in no file.
    pub fn set_generated(&mut self, generated: Vec<Range<u64>>) {
        self.generated = generated;
    }

    /// The frames that may be on the stack of a thread, which must not run until this returns.
    pub fn frames(
        &mut self,
        memory: &dyn Memory,
        stack: StackCopy<'_>,
    ) -> Result<Vec<WalkedFrame>, Refusal> {
        let is_generated = |pc| self.generated.iter().any(|code| code.contains(&pc));
        let below = |fp: u64, distance| stack.word(fp.checked_sub(distance)?);
        let looks_like_javascript = |fp| {
            let is_object = |distance| below(fp, distance).is_some_and(|it| it & 7 == 1);
            let has_count = below(fp, ARGUMENT_COUNT).is_some_and(|it| it <= u16::MAX.into());
            is_object(CONTEXT) && is_object(FUNCTION) && has_count
        };
        let (pc, sp) = (stack.registers.pc, stack.registers.sp);
        let top = stack.registers.frame_pointer(stack.arch).map(|fp| FrameRegisters { pc, sp, fp });
        // A native frame may hold what a JavaScript one left there. But it is not called from V8's
        // own frames, and its code is in a file.
        let callers =
            (sp..sp.saturating_add(stack.bytes.len() as u64)).step_by(8).filter_map(|fp| {
                let caller = stack
                    .frame_record(fp)
                    .filter(|it| it.fp > fp && looks_like_javascript(it.fp))?;
                let is_marked = below(fp, CONTEXT).is_some_and(is_frame_marker);
                (is_generated(caller.pc) || is_marked || looks_like_javascript(fp))
                    .then_some(caller)
            });
        let mut frames =
            top.filter(|it| looks_like_javascript(it.fp)).into_iter().chain(callers).peekable();
        // Until JavaScript runs, the file with the constants may not be wholly loaded.
        if frames.peek().is_none() {
            return Ok(Vec::new());
        }
        let read = || Layout::read(memory, &self.exports, self.bias).map_err(Refusal);
        let layout = self.layout.get_or_insert_with(read).as_ref().map_err(Refusal::clone)?;
        let heap = Heap { memory, layout };
        self.functions.begin_sample();
        let frames = frames.filter_map(|FrameRegisters { pc, sp, fp }| {
            let function = self.functions.read(&heap, below(fp, FUNCTION)?, below(fp, CONTEXT)?);
            // The collector may be moving its objects.
            let location =
                function.or_else(|| is_generated(pc).then(|| Some(Location::not_read())))?;
            Some(WalkedFrame {
                pc,
                sp,
                locations: location.into_iter().collect(),
                caller: stack.frame_record(fp),
            })
        });
        Ok(frames.collect())
    }
}
