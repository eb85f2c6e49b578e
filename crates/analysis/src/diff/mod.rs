//! What got hotter or colder between two sets of runs, and whether that is more than noise.
//!
//! Each run is boiled down to a [`Snapshot`] that names code by function and line, not by address,
//! so that rebuilt binaries can be compared. [`compare`] takes the snapshots of both sides.

mod counts;
mod noise;
mod renamed;
mod samples;
mod snapshot;
mod symbols;
mod tree;

use schemars::JsonSchema;
use serde::Serialize;

pub use self::snapshot::Snapshot;
pub use self::tree::TreeDiff;

/// Why two sides cannot be compared.
#[derive(Debug, thiserror::Error)]
#[error(
    "the two sides have no event in common (before: {before}; after: {after}); measure both with \
     the same command and the same -e"
)]
pub struct NothingInCommon {
    before: String,
    after: String,
}

/// A comparison. Costs are means over the runs of a side.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(title = "wperf comparison")]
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
    /// The events that both sides counted.
    pub counts: Vec<CountDiff>,
    /// What to know before trusting the figures.
    pub warnings: Vec<String>,
}

/// One sampled event.
#[derive(Debug, Serialize, JsonSchema)]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// A side has one run, so the spread of costs is not known, and shares are judged.
    Share,
    /// Both sides have several runs, so costs are judged against their spread.
    Cost,
}

/// One function.
#[derive(Debug, Serialize, JsonSchema)]
pub struct FunctionDiff {
    /// Its symbol.
    pub symbol: String,
    /// Its own code.
    #[serde(flatten)]
    pub change: Change,
    /// Its lines, in the same order as functions.
    pub lines: Vec<LineDiff>,
}

/// One line. Lines are paired by their distance from the start of their function.
#[derive(Debug, Serialize, JsonSchema)]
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

/// The cost of some code on both sides.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct Change {
    /// The first side.
    pub before: Amount,
    /// The second side.
    pub after: Amount,
    /// The growth in cost, in percent. Null if there was none before.
    pub change_percent: Option<f64>,
    /// Whether it is more than noise.
    pub verdict: Verdict,
}

/// The cost of some code on one side.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct Amount {
    /// The sum of its samples' periods in a mean run.
    pub cost: f64,
    /// Its share of the whole.
    pub percent: f64,
    /// Its samples in all the runs.
    pub samples: u64,
}

/// One counted event, summed over cores and scaled.
#[derive(Debug, Serialize, JsonSchema)]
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
}

/// Whether a change is more than noise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It costs more.
    Hotter,
    /// It costs less.
    Colder,
    /// Any change is within noise.
    Same,
    /// It cannot be told: one run is too few, or one side lacks the names.
    Unjudged,
}

impl Verdict {
    /// Whether the change is more than noise.
    pub fn is_real(self) -> bool {
        matches!(self, Self::Hotter | Self::Colder)
    }

    fn of(difference: f64, noise: f64) -> Self {
        match difference {
            _ if difference.abs() <= noise => Self::Same,
            ..0.0 => Self::Colder,
            _ => Self::Hotter,
        }
    }
}

/// Compares two sides, each of at least one run.
pub fn compare(
    before: &mut [Snapshot],
    after: &mut [Snapshot],
) -> Result<Comparison, NothingInCommon> {
    let renamed = renamed::align(before, after);
    let (before, after) = (&*before, &*after);
    let mut warnings: Vec<_> = (before.iter().chain(after))
        .flat_map(|run| run.warnings.iter().map(|warning| format!("{}: {warning}", run.name)))
        .chain(renamed)
        .collect();
    let events = samples::compare(before, after, &mut warnings);
    let counts = counts::compare(before, after, &mut warnings);
    if events.is_empty() && counts.is_empty() {
        return Err(NothingInCommon { before: contents(before), after: contents(after) });
    }
    let runs = || before.iter().chain(after);
    if runs().any(|run| run.kernel_mode) && runs().any(|run| !run.kernel_mode) {
        warnings
            .push("only some of the runs include the kernel; use -k for all or for none".into());
    }
    let names = |side: &[Snapshot]| side.iter().map(|run| run.name.clone()).collect();
    let (before, after) = (names(before), names(after));
    Ok(Comparison { format: "wperf-diff", version: 1, before, after, events, counts, warnings })
}

fn contents(side: &[Snapshot]) -> String {
    let parts: Vec<_> = (side.iter().take(1))
        .flat_map(|run| {
            let sampled = run.events.keys().map(|name| format!("samples of {name}"));
            sampled.chain(run.counts.keys().map(|name| format!("a count of {name}")))
        })
        .collect();
    if parts.is_empty() { "nothing".into() } else { parts.join(", ") }
}

fn growth(before: f64, after: f64) -> Option<f64> {
    (before > 0.0).then(|| 100.0 * (after - before) / before)
}

impl Comparison {
    /// What got hotter beyond noise, and by more than `limit` percent of its own cost.
    pub fn regressions(&self, limit: f64) -> Vec<String> {
        let sampled = self.events.iter().flat_map(|event| {
            let functions = event.functions.iter().map(|each| (each.symbol.as_str(), each.change));
            functions.chain([("the whole program", event.total)]).map(|(what, change)| {
                (format!("{} in {what}", event.name), change.verdict, change.change_percent)
            })
        });
        let counted =
            self.counts.iter().map(|row| (row.name.clone(), row.verdict, row.change_percent));
        (sampled.chain(counted))
            .filter(|(_, verdict, _)| *verdict == Verdict::Hotter)
            .filter_map(|(what, _, growth)| match growth {
                Some(growth) => (growth > limit).then(|| format!("{what} grew by {growth:.1}%")),
                None => Some(format!("{what} is new")),
            })
            .collect()
    }
}
