//! `--view branches`.

use schemars::JsonSchema;
use serde::Serialize;
use wperf_analysis::Names;
use wperf_analysis::operations::{BranchFigures, Branches, Target};

use super::Selection;
use super::rows::{Address, Breakdown, Place, percent};
use super::text::{Cells, rate};
use crate::number::with_commas;

/// Branches, by mispredictions.
pub type BranchView<'a> = Breakdown<'a, BranchStats<'a>>;

/// What a set of sampled branches adds up to.
#[derive(Serialize, JsonSchema)]
pub struct BranchStats<'a> {
    /// Their share of all the mispredictions, or of all the branches where there are none.
    percent: f64,
    branches: u64,
    /// Those whose outcome is known, of which the two percentages below are taken.
    resolved: u64,
    taken: u64,
    taken_percent: Option<f64>,
    mispredicted: u64,
    mispredicted_percent: Option<f64>,
    /// Where an instruction went when it was taken, commonest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    targets: Vec<BranchTarget<'a>>,
}

#[derive(Serialize, JsonSchema)]
struct BranchTarget<'a> {
    /// Null where the module is not known. The address is then as at run time.
    symbol: Option<&'a str>,
    #[serde(flatten)]
    place: Place<'a>,
    address: Address,
    branches: u64,
}

/// The view of what `sink` has taken.
pub fn branches<'a>(sink: &Branches, selection: &Selection<'a>) -> BranchView<'a> {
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

impl BranchStats<'_> {
    /// The statistics of `figures`, which are part of `whole`, without targets.
    pub fn new(figures: &BranchFigures, whole: &BranchFigures) -> Self {
        let BranchFigures { branches, resolved, taken, mispredicted, .. } = *figures;
        let share = percent(mispredicted, whole.mispredicted).or(percent(branches, whole.branches));
        Self {
            percent: share.unwrap_or(0.0),
            branches,
            resolved,
            taken,
            taken_percent: percent(taken, resolved),
            mispredicted,
            mispredicted_percent: percent(mispredicted, resolved),
            targets: Vec::new(),
        }
    }

    pub(super) fn warning(&self) -> Option<&'static str> {
        (self.branches == 0).then_some("no sample is of a branch; record with -e arm_spe_0/b=1/")
    }
}

impl<'a> BranchTarget<'a> {
    fn new(Target { location, address, count }: Target<'a>, names: &'a Names) -> Self {
        Self {
            symbol: location.map(|at| names.function(at.function).symbol.as_str()),
            place: location.and_then(|at| at.line).into(),
            address: Address(address),
            branches: count,
        }
    }

    fn label(&self) -> String {
        let address = self.address.0;
        match (self.symbol, self.place.short()) {
            (Some(symbol), Some(line)) => format!("{symbol} ({line})"),
            (Some(symbol), None) => format!("{symbol} ({address:x})"),
            (None, _) => format!("{address:#x}"),
        }
    }
}

impl Cells for BranchStats<'_> {
    const TITLE: &'static str = "branches by mispredictions";
    const NUMBERS: &'static [&'static str] = &["share", "branches", "taken", "mispredicted"];
    const LIST: &'static str = "targets";

    fn percent(&self) -> f64 {
        self.percent
    }

    fn numbers(&self) -> Vec<String> {
        let (share, count) = (rate(Some(self.percent)), with_commas(self.branches));
        vec![share, count, rate(self.taken_percent), rate(self.mispredicted_percent)]
    }

    fn list(&self) -> Vec<(String, u64)> {
        self.targets.iter().map(|target| (target.label(), target.branches)).collect()
    }
}
