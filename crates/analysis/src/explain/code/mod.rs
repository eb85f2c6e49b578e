//! What the instructions of the hottest functions show, whether or not they have names.

mod instruction;
mod optimization;
mod spinning;

use std::borrow::Cow;
use std::cmp::Reverse;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use wperf_profile::symbols::{Code, CodeBlock, Instruction};
use wperf_profile::{Arch, FrameId, IndexSort, ModuleId, Profile};

pub use self::instruction::Op;
pub use self::optimization::{Look, look};
pub use self::spinning::{Loop, is_yield, loop_at, spins_by_yielding};
use crate::cost::Cost;
use crate::listings::Listings;

/// Disassembly takes time, and no rule is decided by the functions after so many bytes of them.
const MAX_BYTES: usize = 192 << 10;
const MIN_BLOCKS: usize = 32;

/// The instructions of one function, and the samples on them.
pub struct Block<'a> {
    pub module: ModuleId,
    pub is_named: bool,
    /// Its sampled frames.
    pub frames: Vec<(FrameId, Cost)>,
    pub cost: Cost,
    arch: Arch,
    instructions: Cow<'a, [Instruction]>,
}

impl<'a> Block<'a> {
    /// The hottest functions among `frames` whose code is at hand, hottest first.
    pub fn hottest(
        profile: &'a Profile,
        code: &'a Listings<'a>,
        frames: impl Iterator<Item = (FrameId, Cost)>,
    ) -> Vec<Self> {
        let mut blocks = IndexMap::<_, (&CodeBlock, bool, Vec<_>), FxBuildHasher>::default();
        for (id, cost) in frames {
            let frame = profile.frames[id];
            let Some(symbols) = profile.symbols.get(&frame.module) else { continue };
            let named = symbols.code_block(frame.offset);
            // Another tool's listing has only the lines that were sampled.
            if let Some(block) = named.or_else(|| symbols.unnamed_block(frame.offset))
                && matches!(block.code, Code::Bytes { .. })
            {
                let entry = blocks.entry((frame.module, block.start));
                entry.or_insert((block, named.is_some(), Vec::new())).2.push((id, cost));
            }
        }
        let total = |frames: &[(FrameId, Cost)]| frames.iter().map(|it| it.1).sum::<Cost>();
        let mut blocks = Vec::from_iter(blocks);
        blocks.index_sort_by_key(|(_, (.., frames))| Reverse(total(frames)));
        let (mut count, mut size) = (0, 0);
        let hottest = blocks.into_iter().take_while(|(_, (block, ..))| {
            if let Code::Bytes { bytes, .. } = &block.code {
                (count, size) = (count + 1, size + bytes.len());
            }
            count <= MIN_BLOCKS || size <= MAX_BYTES
        });
        let blocks = hottest.map(|((module, start), (block, is_named, frames))| {
            let arch = profile.symbols[&module].arch;
            let instructions = match is_named {
                true => code.block(module, start).into(),
                false => wperf_symbols::disassemble(arch, block).into(),
            };
            Self { module, is_named, cost: total(&frames), frames, arch, instructions }
        });
        blocks.filter(|block| !block.instructions.is_empty()).collect()
    }

    pub fn ops(&self) -> Vec<Op<'_>> {
        instruction::parse(self.arch, &self.instructions)
    }

    /// The address of its first instruction.
    pub fn start(&self) -> u64 {
        self.instructions[0].stated.0
    }

    /// The instruction at a position in [`Self::ops`].
    pub fn instruction(&self, at: usize) -> &Instruction {
        &self.instructions[at]
    }

    /// The position of one of its frames in [`Self::ops`].
    pub fn position(&self, profile: &Profile, frame: FrameId) -> usize {
        let offset = profile.frames[frame].offset;
        self.instructions.partition_point(|it| it.offset <= offset).saturating_sub(1)
    }

    /// The number of samples at each position that has any.
    pub fn samples(&self, profile: &Profile) -> FxHashMap<usize, u64> {
        let mut samples = FxHashMap::default();
        for &(frame, cost) in &self.frames {
            *samples.entry(self.position(profile, frame)).or_default() += cost.samples;
        }
        samples
    }
}

/// Whether a function of the C library is a form of `memcpy`. It picks one for the CPU at run time,
/// and exports none. They alone both load and store vectors, and never look at what they move.
pub fn only_copies(ops: &[Op]) -> bool {
    let moves = || ops.iter().filter(|op| op.uses_vectors() && op.memory().is_some());
    let inspects = |op: &Op| op.is_call() || (op.uses_vectors() && op.memory().is_none());
    moves().filter(|op| op.is_store()).count() >= 4
        && moves().filter(|op| !op.is_store()).count() >= 4
        && ops.iter().filter(|op| inspects(op)).count() * 50 <= ops.len()
}
