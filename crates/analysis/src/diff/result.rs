//! The result of a comparison, which is also its JSON document.

use serde::Serialize;

use super::noise::RobustGrowth;
use super::tree::TreeDiff;

/// A comparison. Costs are means over the runs of a side.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(title = "wperf comparison"))]
pub struct Comparison {
    /// Always `wperf-diff`.
    pub format: &'static str,
    /// Raised when a key is removed or changes its meaning.
    pub version: u32,
    /// The files of the first side.
    pub before: Vec<String>,
    /// The files of the second side.
    pub after: Vec<String>,
    /// The events that both sides sampled.
    pub events: Vec<EventDiff>,
    /// The events that both sides counted. Of samples that leave much time in the kernel out, the
    /// sum of the user and the system time.
    pub counts: Vec<CountDiff>,
    /// The time from the start of a run to its end, in milliseconds. Null unless every file has it.
    pub elapsed: Option<CountDiff>,
    /// The runs that failed, were killed or were cut short.
    pub incomplete_runs: Vec<IncompleteRun>,
    /// What `--fail-above` decided. Null without that flag.
    pub gate: Option<Gate>,
    /// What to know before trusting the figures.
    pub warnings: Vec<String>,
    /// The number of runs on the side that has fewer.
    #[serde(skip)]
    pub(super) fewest_runs: usize,
    /// Whether all runs got equally far.
    #[serde(skip)]
    pub(super) ended_alike: bool,
    /// Whether the sides took turns, run by run.
    #[serde(skip)]
    pub(super) took_turns: bool,
    /// The second side's files that do not say how their program ended.
    #[serde(skip)]
    pub(super) unknown_endings: Vec<String>,
    /// Those that have a run which was quicker than any of the first side, and by how many percent.
    #[serde(skip)]
    pub(super) short_runs: Vec<(String, f64)>,
    /// The files whose counts cannot pass a gate, each with the reason.
    #[serde(skip)]
    pub(super) doubtful_runs: Vec<(String, &'static str)>,
    /// How the runs were measured differently.
    #[serde(skip)]
    pub(super) mismatches: Vec<String>,
}

/// A run that did not measure the whole of its program.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct IncompleteRun {
    /// Its file.
    pub file: String,
    /// What happened to it.
    pub reason: String,
}

/// Whether the second side stays within a limit.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Gate {
    /// The percentage of its own cost by which a row may grow.
    pub limit_percent: f64,
    /// The decision.
    pub outcome: GateOutcome,
    /// What is hotter beyond noise and beyond the limit.
    pub regressions: Vec<String>,
    /// What cannot be judged, each with the next step.
    pub doubts: Vec<String>,
}

/// What a gate decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum GateOutcome {
    /// There is no regression and no doubt. The exit status is 0.
    Passed,
    /// There is a regression. The exit status is 3.
    Regressed,
    /// There is a doubt, and no proven regression. The exit status is 4.
    Undecided,
}

/// One sampled event.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct EventDiff {
    /// Its name.
    pub name: String,
    /// What costs count: `events`, `nanoseconds` or `samples`.
    pub unit: &'static str,
    /// What the verdicts rest on.
    pub basis: Basis,
    /// The whole program.
    pub total: Change,
    /// Every function: those that changed beyond noise first, then by the size of the change.
    pub functions: Vec<FunctionDiff>,
    /// Both call trees, laid over each other.
    pub tree: TreeDiff,
}

/// What verdicts rest on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// A side has one run, or the runs ended differently, so only shares can be judged.
    Share,
    /// Both sides have several runs, so costs are judged against their spread.
    Cost,
}

/// One function.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct FunctionDiff {
    /// Its symbol.
    pub symbol: String,
    /// Its own code.
    #[serde(flatten)]
    pub change: Change,
    /// Its lines, in the same order as functions.
    pub lines: Vec<LineDiff>,
    /// Whether an edit inside it may have shifted its lines. They are then unjudged, and each is of
    /// one side only.
    pub lines_shifted: bool,
    /// Whether it is unjudged because one side lacks names.
    #[serde(skip)]
    pub(super) lacks_names: bool,
}

/// One line. Lines are paired by their distance from the start of their function.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct LineDiff {
    /// Its file, as the second side names it if that has the line.
    pub file: String,
    /// Its number on the first side, if it was sampled there.
    pub before_line: Option<u32>,
    /// Its number on the second side, if it was sampled there.
    pub after_line: Option<u32>,
    /// Its samples.
    #[serde(flatten)]
    pub change: Change,
}

impl LineDiff {
    /// A line of its own for each side that has this one.
    pub(super) fn apart(&self) -> impl Iterator<Item = Self> {
        let only = |before_line, after_line, before, after| {
            let verdict = Verdict::Unjudged;
            let change = Change { before, after, change_percent: None, verdict, ..self.change };
            Self { file: self.file.clone(), before_line, after_line, change }
        };
        let (Change { before, after, .. }, none) = (self.change, Amount::default());
        let before = self.before_line.map(|line| only(Some(line), None, before, none));
        before.into_iter().chain(self.after_line.map(|line| only(None, Some(line), none, after)))
    }
}

/// The cost of some code on both sides.
#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Change {
    /// The first side.
    pub before: Amount,
    /// The second side.
    pub after: Amount,
    /// The growth in cost, in percent. Null if there was none before.
    pub change_percent: Option<f64>,
    /// Whether it is more than noise.
    pub verdict: Verdict,
    /// How its fastest runs have grown.
    #[serde(skip)]
    pub(super) fastest: Option<RobustGrowth>,
    /// How it has grown within a turn, should the sides have taken turns.
    #[serde(skip)]
    pub(super) by_turn: Option<RobustGrowth>,
}

/// The cost of some code on one side.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Amount {
    /// The sum of its samples' periods in a mean run.
    pub cost: f64,
    /// Its share of the whole.
    pub percent: f64,
    /// Its samples in all the runs.
    pub samples: u64,
}

/// One counted event, summed over cores and scaled, or the elapsed time.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct CountDiff {
    /// Its name.
    pub name: String,
    /// Its mean on the first side.
    pub before: f64,
    /// Its mean on the second side.
    pub after: f64,
    /// The growth, in percent. Null if it was 0 before.
    pub change_percent: Option<f64>,
    /// Whether it is more than noise.
    pub verdict: Verdict,
    /// Whether it moved by more than the least that runs ever vary.
    #[serde(skip)]
    pub(super) exceeds_floor: bool,
    /// How its fastest runs have grown.
    #[serde(skip)]
    pub(super) fastest: Option<RobustGrowth>,
    /// How it has grown within a turn, should the sides have taken turns.
    #[serde(skip)]
    pub(super) by_turn: Option<RobustGrowth>,
}

/// Whether a change is more than noise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It costs more.
    Hotter,
    /// It costs less.
    Colder,
    /// Any change is within noise.
    Same,
    /// It cannot be told: one run is too few, a run is incomplete, one side lacks the names, or
    /// lines have shifted.
    Unjudged,
}

impl Verdict {
    /// Whether the change is more than noise.
    pub fn is_real(self) -> bool {
        matches!(self, Self::Hotter | Self::Colder)
    }

    pub(super) fn of(difference: f64, noise: f64) -> Self {
        match difference {
            _ if difference.abs() <= noise => Self::Same,
            ..0.0 => Self::Colder,
            _ => Self::Hotter,
        }
    }
}
