//! Where the samples of one event fell: by function, then line, then instruction.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use wperf_profile::symbols::Instruction;
use wperf_profile::{FrameId, IndexSort, ModuleId, ModuleKind, ModuleOffset};

use crate::{Cost, EventTally, FunctionId, Line, Listings, Names};

/// The functions of one event, hottest first.
#[derive(Debug)]
pub struct FunctionTable {
    /// The rows. Their costs add up to the event's total.
    pub rows: Vec<FunctionCost>,
}

/// The samples in one function's own code.
#[derive(Debug)]
pub struct FunctionCost {
    /// The function.
    pub function: FunctionId,
    /// Its samples.
    pub cost: Cost,
    /// The same samples, by frame.
    pub frames: Vec<(FrameId, Cost)>,
}

/// The samples on one line of a function.
#[derive(Debug)]
pub struct LineCost<'p> {
    /// The line. `None` gathers the function's code that has no line.
    pub line: Option<Line<'p>>,
    /// Its samples.
    pub cost: Cost,
    /// The address of its hottest instruction.
    pub hottest: Option<u64>,
    /// All its instructions in order, sampled or not, where code was asked for and is known.
    pub instructions: Vec<InstructionCost<'p>>,
}

/// The samples on one instruction.
#[derive(Debug)]
pub struct InstructionCost<'p> {
    /// Its address, as reports show it.
    pub address: u64,
    /// Its mnemonic and operands.
    pub text: &'p str,
    /// Its line.
    pub line: Option<Line<'p>>,
    /// Its samples.
    pub cost: Cost,
}

impl<'p> LineCost<'p> {
    /// Lines with a lower rank come first.
    pub(crate) fn rank(&self) -> impl Ord + use<'p> {
        (Reverse(self.cost.samples), self.line.map(|line| (&line.file.path, line.number)))
    }
}

impl FunctionTable {
    /// Groups an event's samples by function.
    pub fn new(names: &Names, event: &EventTally) -> Self {
        let mut frames = FxHashMap::<FunctionId, Vec<_>>::default();
        for (frame, cost) in event.leaves(names.profile()) {
            frames.entry(names.owner(frame)).or_default().push((frame, cost));
        }
        let mut rows: Vec<_> = (frames.into_iter())
            .map(|(function, frames)| FunctionCost {
                function,
                cost: frames.iter().map(|frame| frame.1).sum(),
                frames,
            })
            .collect();
        rows.index_sort_by_key(|row| (Reverse(row.cost), &names.function(row.function).symbol));
        Self { rows }
    }
}

impl FunctionCost {
    /// The function's sampled lines, most hits first. Their costs add up to the function's.
    pub fn lines<'p>(&self, names: &Names<'p>, code: Option<&'p Listings>) -> Vec<LineCost<'p>> {
        let mut frames = IndexMap::<_, Vec<_>, FxBuildHasher>::default();
        for &(frame, cost) in &self.frames {
            frames.entry(names.location(frame).line).or_default().push((frame, cost));
        }
        let mut instructions = FxHashMap::<_, Vec<_>>::default();
        for instruction in code.into_iter().flat_map(|code| self.instructions(names, code)) {
            instructions.entry(instruction.line).or_default().push(instruction);
        }
        let mut lines: Vec<_> = (frames.into_iter())
            .map(|(line, frames)| {
                let instructions = instructions.remove(&line).unwrap_or_default();
                let listed = instructions.iter().map(|each| (each.cost, Reverse(each.address)));
                let sampled = frames.iter().filter_map(|&(frame, cost)| {
                    let frame = names.profile().frames[frame];
                    Some((cost, Reverse(names.shown_address(frame.module, frame.offset)?)))
                });
                let hottest = listed.max().or_else(|| sampled.max()).map(|(_, address)| address.0);
                let cost = frames.iter().map(|frame| frame.1).sum();
                LineCost { line, cost, hottest, instructions }
            })
            .collect();
        lines.index_sort_by_key(LineCost::rank);
        lines
    }

    /// Whether the hits of its instructions were measured. Another tool's report gives only a
    /// line's hits, and they all stand on the one instruction that it names.
    pub fn has_instruction_hits(&self, names: &Names) -> bool {
        names.profile().modules[names.function(self.function).module].kind != ModuleKind::Summary
    }

    /// The function's instructions in order of address, from each block of it that was sampled.
    pub fn instructions<'p>(
        &self,
        names: &Names<'p>,
        code: &'p Listings,
    ) -> Vec<InstructionCost<'p>> {
        let mut listed = FxHashSet::<(ModuleId, ModuleOffset)>::default();
        // Copies of one build at several paths are several modules, with the same addresses.
        let mut by_address = BTreeMap::<_, InstructionCost>::new();
        for &(frame, cost) in &self.frames {
            let frame = names.profile().frames[frame];
            let (module, block) = (frame.module, code.block(frame.module, frame.offset));
            let Some(first) = block.first() else { continue };
            let image_base = names.profile().symbols[&module].image_base;
            let mut row = |instruction: &'p Instruction, at, cost| {
                let location = names.location_at(module, at);
                if location.function == self.function {
                    let address = instruction.stated.0.wrapping_sub(image_base.0);
                    let (text, line) = (instruction.text.as_str(), location.line);
                    let key = (address, line.map(|line| (&line.file.path, line.number)));
                    let blank = InstructionCost { address, text, line, cost: Cost::default() };
                    by_address.entry(key).or_insert(blank).cost += cost;
                }
            };
            if listed.insert((module, first.offset)) {
                block.iter().for_each(|each| row(each, each.offset, Cost::default()));
            }
            if let Some(instruction) = code.instruction(module, frame.offset) {
                row(instruction, frame.offset, cost);
            }
        }
        by_address.into_values().collect()
    }
}
