//! Figures for each instruction, grouped by line and by function.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use rustc_hash::FxHashMap;
use wperf_profile::operation::Class;
use wperf_profile::{Branch, FrameId, IndexSort, Operation, Profile, Sample, SampleSink, TableId};

use super::copies::Copies;
use crate::{FunctionId, Line, Names};

/// What a set of operations adds up to.
pub trait Figures: Default + Send {
    /// The operations that count.
    const CLASS: Class;

    /// Counts the `operation` of `sample`, whose instruction is at `frame`.
    fn add(&mut self, frame: FrameId, sample: &Sample, operation: &Operation);

    /// Counts a sample's branch records in `sink`, if these figures are of branches.
    fn add_records(_sink: &mut ByInstruction<Self>, _profile: &Profile, _records: &[Branch]) {}

    /// Counts all that `other` has counted.
    fn merge(&mut self, other: &Self);

    /// Rows with a higher rank come first.
    fn rank(&self) -> (u64, u64);
}

/// A sink that keeps figures for each instruction.
#[derive(Debug, Default)]
pub struct ByInstruction<F> {
    /// Parallel to the profile's frames.
    frames: Vec<Option<Box<F>>>,
    copies: Copies,
}

/// The figures of a function, and of its lines.
#[derive(Debug)]
pub struct FunctionRow<'p, F> {
    /// The function.
    pub function: FunctionId,
    /// The sum of its lines.
    pub figures: F,
    /// By rank.
    pub lines: Vec<LineRow<'p, F>>,
}

/// The figures of a line, and of its instructions.
#[derive(Debug)]
pub struct LineRow<'p, F> {
    /// `None` for all the code of a function that has no line.
    pub line: Option<Line<'p>>,
    /// The sum of its instructions.
    pub figures: F,
    /// By rank.
    pub instructions: Vec<InstructionRow<F>>,
}

/// The figures of an instruction.
#[derive(Debug)]
pub struct InstructionRow<F> {
    /// Where it is. A merged profile may have more frames for it.
    pub frame: FrameId,
    /// The address that reports show.
    pub address: u64,
    /// Its figures.
    pub figures: F,
}

impl<F: Figures> SampleSink for ByInstruction<F> {
    fn accept(&mut self, profile: &Profile, samples: &[Sample]) -> io::Result<()> {
        for sample in samples {
            F::add_records(self, profile, sample.branches());
            let Some(operation) = sample.operation.as_deref().filter(|it| it.is(F::CLASS)) else {
                continue;
            };
            if self.copies.is_copy(profile, sample, operation) {
                continue;
            }
            let frame = profile.stacks[sample.stack].frame;
            self.at(profile, frame).add(frame, sample, operation);
        }
        Ok(())
    }

    fn accept_branches(&mut self, profile: &Profile, branches: &[Branch]) {
        F::add_records(self, profile, branches);
    }
}

impl<F: Figures> ByInstruction<F> {
    #[inline]
    pub(super) fn at(&mut self, profile: &Profile, frame: FrameId) -> &mut F {
        if self.frames.len() <= frame.index() {
            self.frames.resize_with(profile.frames.len(), || None);
        }
        self.frames[frame.index()].get_or_insert_default()
    }

    /// Each sampled instruction with its figures.
    pub fn iter(&self) -> impl Iterator<Item = (FrameId, &F)> {
        (self.frames.iter().enumerate())
            .filter_map(|(index, figures)| Some((FrameId::from_index(index), figures.as_deref()?)))
    }

    /// The figures of all instructions together.
    pub fn total(&self) -> F {
        sum(self.iter().map(|(_, figures)| figures))
    }

    /// Every function, by rank.
    pub fn functions<'p>(&self, names: &Names<'p>) -> Vec<FunctionRow<'p, F>> {
        type Instructions<F> = BTreeMap<u64, InstructionRow<F>>;
        let mut functions = BTreeMap::<FunctionId, FxHashMap<_, Instructions<F>>>::new();
        for (frame, figures) in self.iter() {
            let (location, place) = (names.location(frame), names.profile().frames[frame]);
            let address = names.shown_address(place.module, place.offset).unwrap_or_default();
            let line = functions.entry(location.function).or_default().entry(location.line);
            let empty = || InstructionRow { frame, address, figures: F::default() };
            line.or_default().entry(address).or_insert_with(empty).figures.merge(figures);
        }
        let function_row = |(function, lines): (_, FxHashMap<_, Instructions<F>>)| {
            let mut lines: Vec<_> =
                lines.into_iter().map(|(line, all)| line_row(line, all.into_values())).collect();
            lines.index_sort_by_key(|row| {
                (Reverse(row.figures.rank()), row.instructions[0].address)
            });
            FunctionRow { function, figures: sum(lines.iter().map(|row| &row.figures)), lines }
        };
        let mut rows: Vec<_> = functions.into_iter().map(function_row).collect();
        rows.index_sort_by_key(|row| {
            (Reverse(row.figures.rank()), &names.function(row.function).symbol)
        });
        rows
    }
}

fn line_row<F: Figures>(
    line: Option<Line<'_>>,
    instructions: impl Iterator<Item = InstructionRow<F>>,
) -> LineRow<'_, F> {
    let mut instructions: Vec<_> = instructions.collect();
    instructions.index_sort_by_key(|row| Reverse(row.figures.rank()));
    LineRow { line, figures: sum(instructions.iter().map(|row| &row.figures)), instructions }
}

fn sum<'a, F: Figures + 'a>(parts: impl Iterator<Item = &'a F>) -> F {
    let mut whole = F::default();
    parts.for_each(|part| whole.merge(part));
    whole
}
