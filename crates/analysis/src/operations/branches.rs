//! Which branches are taken, which are mispredicted, and where they go.

use std::cmp::Reverse;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use wperf_profile::operation::{Class, Events};
use wperf_profile::{
    Branch, BranchOutcome, Frame, FrameId, IndexSort, ModuleId, ModuleOffset, Operation, Profile,
    Role, Sample,
};

use super::{ByInstruction, Figures};
use crate::{Location, Names};

/// The sink of the branch view.
pub type Branches = ByInstruction<BranchFigures>;

/// What a set of branches adds up to.
#[derive(Clone, Debug, Default)]
pub struct BranchFigures {
    /// How many they are.
    pub branches: u64,
    /// Those that come from branch records, which hold only taken branches, and not from SPE.
    pub records: u64,
    /// The records that are unused entries. perf counts them as branches too.
    pub empty: u64,
    /// Those whose outcome is known. The rest are empty, or on a path that the core abandoned.
    pub resolved: u64,
    /// Those that were taken.
    pub taken: u64,
    /// Those of which the hardware says whether they were mispredicted.
    pub with_prediction: u64,
    /// Those that were mispredicted.
    pub mispredicted: u64,
    /// Those that have a count of cycles.
    pub with_cycles: u64,
    /// The sum of the cycles from the recorded branch before each to that one.
    pub cycles: u64,
    jumps: FxHashMap<Jump, u64>,
    recorded_targets: FxHashMap<FrameId, u64>,
}

/// A taken branch, with what it takes to find its target's module later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Jump {
    target: u64,
    from: FrameId,
    load_bias: u64,
    run: u16,
}

/// A place that branches went to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target<'p> {
    /// Its function and line, if its module is known.
    pub location: Option<Location<'p>>,
    /// The address that reports show, or else its run-time address.
    pub address: u64,
    /// How many went there.
    pub count: u64,
}

impl BranchFigures {
    /// The targets of the taken branches, commonest first.
    pub fn targets<'p>(&self, names: &Names<'p>) -> Vec<Target<'p>> {
        let mut counts = IndexMap::<_, u64>::new();
        let profile = names.profile();
        let of_spe = self.jumps.iter().map(|(jump, n)| (jump.landing(profile), jump.target, n));
        let recorded = self.recorded_targets.iter().map(|(&target, count)| {
            let Frame { module, offset, .. } = profile.frames[target];
            ((module != ModuleId::UNKNOWN).then_some((module, offset)), offset.0, count)
        });
        // Address 0 stands for a target that was not recorded.
        let known = recorded.filter(|&(landing, address, _)| landing.is_some() || address != 0);
        for (landing, address, count) in of_spe.chain(known) {
            let place = landing.and_then(|(module, offset)| {
                Some((
                    Some(names.location_at(module, offset)),
                    names.shown_address(module, offset)?,
                ))
            });
            *counts.entry(place.unwrap_or((None, address))).or_default() += count;
        }
        let target = |((location, address), count)| Target { location, address, count };
        let mut targets: Vec<_> = counts.into_iter().map(target).collect();
        targets.index_sort_by_key(|target| (Reverse(target.count), target.address));
        targets
    }

    fn add_record(&mut self, branch: &Branch) {
        use BranchOutcome::{Empty, Mispredicted, Predicted, Taken};
        self.branches += 1;
        self.records += 1;
        self.empty += u64::from(branch.outcome == Empty);
        if !matches!(branch.outcome, Taken | Predicted | Mispredicted) {
            return;
        }
        self.resolved += 1;
        self.taken += 1;
        self.with_prediction += u64::from(branch.outcome != Taken);
        self.mispredicted += u64::from(branch.outcome == Mispredicted);
        self.with_cycles += u64::from(branch.cycles.is_some());
        self.cycles += branch.cycles.map_or(0, |cycles| u64::from(cycles.get()));
        *self.recorded_targets.entry(branch.to).or_default() += 1;
    }
}

impl Jump {
    /// The place of the target. Decoders make each target a frame, so it lies in the module that
    /// has a frame there: the branch's own, or else one other, as it was first loaded.
    fn landing(&self, profile: &Profile) -> Option<(ModuleId, ModuleOffset)> {
        let within = |module: ModuleId, bias: u64| {
            let offset = ModuleOffset(self.target.wrapping_sub(bias));
            let frame = profile.frames.find(&Frame { module, offset, role: Role::Sampled });
            frame.filter(|_| module != ModuleId::UNKNOWN).map(|_| (module, offset))
        };
        within(profile.frames[self.from].module, self.load_bias).or_else(|| {
            let mut others = (profile.placements.iter())
                .filter(|(module, _)| profile.modules[**module].run == self.run)
                .filter_map(|(&module, placement)| within(module, placement.bias()));
            others.next().filter(|_| others.next().is_none())
        })
    }
}

impl Figures for BranchFigures {
    const CLASS: Class = Class::Branch;

    #[inline]
    fn add(&mut self, from: FrameId, sample: &Sample, operation: &Operation) {
        let is_resolved = operation.had(Events::RETIRED | Events::NOT_TAKEN | Events::MISPREDICTED);
        let is_taken = is_resolved && !operation.had(Events::NOT_TAKEN);
        self.branches += 1;
        self.resolved += u64::from(is_resolved);
        self.with_prediction += u64::from(is_resolved);
        self.taken += u64::from(is_taken);
        self.mispredicted += u64::from(operation.had(Events::MISPREDICTED));
        if let Some(target) = operation.branch_target.filter(|_| is_taken) {
            let jump = Jump { target, from, load_bias: sample.load_bias, run: sample.run };
            *self.jumps.entry(jump).or_default() += 1;
        }
    }

    #[inline]
    fn add_records(sink: &mut Branches, profile: &Profile, records: &[Branch]) {
        records.iter().for_each(|branch| sink.at(profile, branch.from).add_record(branch));
    }

    fn merge(&mut self, other: &Self) {
        self.branches += other.branches;
        self.records += other.records;
        self.empty += other.empty;
        self.with_prediction += other.with_prediction;
        self.with_cycles += other.with_cycles;
        self.cycles += other.cycles;
        for (&target, count) in &other.recorded_targets {
            *self.recorded_targets.entry(target).or_default() += count;
        }
        self.resolved += other.resolved;
        self.taken += other.taken;
        self.mispredicted += other.mispredicted;
        for (&jump, count) in &other.jumps {
            *self.jumps.entry(jump).or_default() += count;
        }
    }

    fn rank(&self) -> (u64, u64) {
        (self.mispredicted, self.branches)
    }
}
