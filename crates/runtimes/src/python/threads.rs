//! Finds the thread states of a native thread.

use rustc_hash::FxHashMap;

use super::binary::{Binary, CODE_TYPE, RUNTIME, Refusal};
use super::code::CodeReader;
use super::layout::{Calls, Layout, Lists, THREAD_INTERPRETER, THREAD_NEXT};
use super::stack::{self, Stack, Thread};
use crate::memory::{Fields, Memory, pointer};

/// Ends a search that a changing list has sent in a circle.
const MAX_STATES: usize = 1 << 16;

/// CPython in one process.
pub struct Interpreter {
    layout: Layout,
    lists: Lists,
    runtime: u64,
    codes: CodeReader,
    /// Where each thread's state was last found.
    states: FxHashMap<u32, u64>,
}

impl Interpreter {
    /// The interpreter in some of a process's files, each with its [bias](crate::Exports::bias). The program
    /// comes first, since its copy of a variable is the one in use.
    pub fn find(files: &[(&Binary, u64)]) -> Option<Result<Self, Refusal>> {
        let (layout, lists) = match files.iter().find_map(|(file, _)| file.build.clone())? {
            Ok(build) => build,
            Err(refusal) => return Some(Err(refusal)),
        };
        let address = |name| {
            files.iter().find_map(|(it, bias)| Some(it.exports.stated(name)?.wrapping_add(*bias)))
        };
        let (runtime, codes) = (address(RUNTIME)?, CodeReader::new(layout, address(CODE_TYPE)?));
        Some(Ok(Self { layout, lists, runtime, codes, states: FxHashMap::default() }))
    }

    /// The frames of `thread`, which must not run until this returns. Other threads may.
    pub fn stack(&mut self, memory: &dyn Memory, thread: &Thread) -> Stack {
        self.codes.begin_sample();
        // Another thread may have been changing a list, so a failure gets a second try.
        self.read(memory, thread)
            .or_else(|| self.read(memory, thread))
            .unwrap_or_else(Stack::missed)
    }

    /// Forgets a thread that has exited.
    pub fn forget(&mut self, id: u32) {
        self.states.remove(&id);
    }

    fn read(&mut self, memory: &dyn Memory, thread: &Thread) -> Option<Stack> {
        let mut interpreter = pointer(memory, self.runtime, self.lists.interpreters_head)?;
        if let Some(stack) = self.read_known(memory, interpreter, thread) {
            return Some(stack);
        }
        // A thread that calls into a subinterpreter has a state in each.
        let (mut all, mut budget) = (Stack::default(), 0..MAX_STATES);
        while interpreter != 0 {
            budget.next()?;
            let mut address = pointer(memory, interpreter, self.lists.threads_head)?;
            while address != 0 {
                budget.next()?;
                let state = Fields::read(memory, address);
                state.u64(THREAD_INTERPRETER).filter(|&it| it == interpreter)?;
                if self.is_of(&state, thread) {
                    let stack = stack::walk(memory, &self.layout, &mut self.codes, &state, thread)?;
                    all.frames.extend(stack.frames);
                    all.is_cut |= stack.is_cut;
                    self.states.insert(thread.id, address);
                }
                address = state.u64(THREAD_NEXT)?;
            }
            interpreter = pointer(memory, interpreter, self.lists.interpreter_next)?;
        }
        all.frames.sort_by_key(|frame| frame.stack_address);
        Some(all)
    }

    /// Spares the search if there is one interpreter, and the thread still runs in its last state.
    fn read_known(&mut self, memory: &dyn Memory, only: u64, thread: &Thread) -> Option<Stack> {
        let state = Fields::read(memory, *self.states.get(&thread.id)?);
        let is_current = state.u64(THREAD_INTERPRETER)? == only
            && self.is_of(&state, thread)
            && pointer(memory, only, self.lists.interpreter_next)? == 0;
        is_current
            .then(|| stack::walk(memory, &self.layout, &mut self.codes, &state, thread))?
            .filter(|stack| !stack.is_empty())
    }

    /// Older versions note no native ID, or keep the parent's after a fork.
    fn is_of(&self, state: &Fields, thread: &Thread) -> bool {
        match self.layout.calls {
            Calls::OneForEachFrame { cframe, .. }
            | Calls::Flagged { cframe, .. }
            | Calls::EntryFramesByCFrame { cframe, .. } => {
                state.u64(cframe).is_some_and(|cframe| thread.stack.contains(&cframe))
            }
            Calls::EntryFrames { native_thread_id, .. } => {
                state.i32(native_thread_id) == Some(thread.id.cast_signed())
            }
        }
    }
}
