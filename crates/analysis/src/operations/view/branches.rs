//! Branches, by mispredictions.

use serde::Serialize;

use super::rows::{Address, Breakdown, LineKeys, Selection, percent};
use crate::names::Names;
use crate::number::six_digits;
use crate::operations::branches::{BranchFigures, Branches, Target};

/// Branches, by mispredictions.
pub type BranchView = Breakdown<BranchStats>;

/// What a set of sampled branches adds up to.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct BranchStats {
    /// Their share of all the mispredictions, or of all the branches where there are none.
    pub percent: f64,
    pub branches: u64,
    /// Those that are unused entries of branch records. perf counts them too, and no rate does.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub empty: u64,
    /// Those whose outcome is known.
    pub resolved: u64,
    pub taken: u64,
    /// Of `resolved`. Null for branch records, which hold only taken branches.
    pub taken_percent: Option<f64>,
    /// Those of which the hardware says whether they were mispredicted.
    pub with_prediction: u64,
    /// Those of `with_prediction` that were.
    pub mispredicted: u64,
    /// Of `with_prediction`. Null where there are none.
    pub mispredicted_percent: Option<f64>,
    /// The sum of the cycles from the recorded branch before each to that one. Null where the
    /// hardware counted none.
    pub cycles: Option<u64>,
    /// The mean, over the branches that have a count of cycles.
    pub mean_cycles: Option<f64>,
    /// Where an instruction went when it was taken, commonest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<BranchTarget>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct BranchTarget {
    /// Null where the module is not known. The address is then as at run time.
    pub symbol: Option<String>,
    #[serde(flatten)]
    pub place: LineKeys,
    pub address: Address,
    pub branches: u64,
}

/// The view of what `sink` has taken.
pub fn branches(sink: &Branches, selection: &Selection) -> BranchView {
    let (whole, names) = (sink.total(), selection.names);
    let stats = |figures: &BranchFigures| BranchStats::new(figures, &whole);
    let with_targets = |figures: &BranchFigures| BranchStats {
        targets: figures
            .targets(names)
            .into_iter()
            .map(|to| BranchTarget::new(to, names))
            .collect(),
        ..stats(figures)
    };
    Breakdown::new(sink, &whole, selection, stats, with_targets)
}

impl BranchStats {
    /// The statistics of `figures`, which are part of `whole`, without targets.
    pub fn new(figures: &BranchFigures, whole: &BranchFigures) -> Self {
        let BranchFigures { branches, empty, resolved, taken, .. } = *figures;
        let BranchFigures { with_prediction, mispredicted, with_cycles, cycles, .. } = *figures;
        let share = percent(mispredicted, whole.mispredicted).or(percent(branches, whole.branches));
        let cycles = (with_cycles > 0).then_some(cycles);
        Self {
            percent: share.unwrap_or(0.0),
            branches,
            empty,
            resolved,
            taken,
            taken_percent: percent(taken, resolved).filter(|_| figures.records == 0),
            with_prediction,
            mispredicted,
            mispredicted_percent: percent(mispredicted, with_prediction),
            cycles,
            mean_cycles: cycles.map(|cycles| six_digits(cycles as f64 / with_cycles as f64)),
            targets: Vec::new(),
        }
    }

    pub(super) fn warning(&self) -> Option<&'static str> {
        if self.branches == 0 {
            return Some(
                "no sample is of a branch or has branch records; record with -b, or with \
                 -e arm_spe_0/b=1/",
            );
        }
        (self.resolved > 0 && self.with_prediction == 0).then_some(
            "these branch records do not say which branches were mispredicted; to see where that \
             happens, record with -e branch-misses",
        )
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl BranchTarget {
    fn new(Target { location, address, count }: Target, names: &Names) -> Self {
        Self {
            symbol: location.map(|at| names.function(at.function).symbol.clone()),
            place: location.and_then(|at| at.line).into(),
            address: Address(address),
            branches: count,
        }
    }
}
