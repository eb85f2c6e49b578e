//! Events that were counted rather than sampled.
//!
//! [`Counts`] lists the events once. Each [`Round`] is one period of counting, with a [`Block`] for
//! each core or device that was counted apart. Sums and metrics are derived, and never stored.

mod limits;

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

pub use self::limits::TooLarge;

/// The counts of a run. A recording stores the rounds one by one, and the rest as a header.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    /// How the rounds relate to one another.
    pub series: Series,
    /// What was counted, in the order of the report. An event of two groups is here twice.
    pub events: Vec<CountedEvent>,
    /// The metrics, and groups of metrics, that were asked for. Reports show these by default.
    pub metrics: Vec<String>,
    /// The CPU whose formulas they are, such as `neoverse-n1`, where the source names it.
    pub cpu_model: Option<String>,
    /// One round for a plain count; one for each interval of a timeline, or each repeat.
    #[serde(skip)]
    pub rounds: Vec<Round>,
}

impl Counts {
    /// The number of runs that a report is the mean of, if it is a mean.
    pub fn runs(&self) -> Option<u64> {
        match self.series {
            Series::Repeats => Some(self.rounds.len() as u64),
            Series::MeanOf(runs) => Some(runs.into()),
            Series::Single | Series::Timeline(_) => None,
        }
    }
}

/// How the rounds of a run relate to one another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Series {
    /// There is one round.
    #[default]
    Single,
    /// Each round is a run of the same command.
    Repeats,
    /// The one round is another tool's mean of this many runs, with [`Count::spread`].
    MeanOf(u32),
    /// The rounds follow one another in time.
    Timeline(Timeline),
}

/// The schedule of a timeline. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Timeline {
    /// How long each round is meant to last.
    pub duration: u64,
    /// The pause between rounds, in which nothing is counted.
    pub pause: u64,
    /// The number of rounds that was asked for. 0 sets no limit.
    pub limit: u64,
}

/// An event that was given to a counter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CountedEvent {
    /// The name that reports show, such as `ld_spec`, `cycles:u` or `/dsu/l3d_cache`.
    pub name: String,
    /// Its PMU's number for it, where that is known.
    pub code: Option<u64>,
    /// What counts it.
    pub source: CounterKind,
    /// Events with the same source and group were on the counters at the same moments.
    pub group: Option<u32>,
    /// The metrics that it was counted for.
    pub metrics: Vec<String>,
    /// What one count stands for, if not one occurrence.
    pub unit: Option<Unit>,
    /// Whether it left out the kernel without being asked to, as the `cycle` of WindowsPerf's driver does.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub misses_kernel: bool,
    /// Whether it may have shared its counter, for a time that the source does not give.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_unscaled: bool,
}

impl CountedEvent {
    /// An ungrouped core event of which only the name is known.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// The `cycle` row that comes first wherever there is a PMU.
    pub fn cycle() -> Self {
        Self { source: CounterKind::CycleCounter, ..Self::named("cycle") }
    }
}

/// What counts an event.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CounterKind {
    /// A general counter of a core.
    #[default]
    Core,
    /// The fixed cycle counter of a core.
    CycleCounter,
    /// The kernel: software events, tracepoints and breakpoints.
    Kernel,
    /// A general counter of a cluster's DynamIQ Shared Unit.
    Dsu,
    /// The fixed cycle counter of a DynamIQ Shared Unit.
    DsuCycleCounter,
    /// A memory controller, in its `clk` domain.
    DmcClk,
    /// A memory controller, in its `clkdiv2` domain.
    DmcClkDiv2,
    /// Any other PMU that belongs to no core, such as a mesh.
    Uncore,
}

/// What one count stands for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unit {
    /// The unit, such as `Joules`.
    pub name: String,
    /// How many of it one count is.
    pub scale: f64,
}

impl Unit {
    /// The unit of the kernel's clocks, whose counts are nanoseconds.
    pub fn clock() -> Self {
        Self { name: "ms".into(), scale: 1e-6 }
    }
}

/// One period of counting. Times are in nanoseconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Round {
    /// When it began, from the start of the run.
    pub start: u64,
    /// How long it lasted.
    pub duration: u64,
    /// The standard error of a duration that is a mean, as a fraction of it.
    pub duration_spread: Option<f64>,
    /// The first clock's count over the duration, from a tool that rounds that and gives no duration.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpus_utilized: Option<f64>,
    /// The counts, place by place. No two blocks overlap, so their sum is the whole.
    pub blocks: Vec<Block>,
}

/// The counts of one place in one round.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Block {
    /// The place.
    pub scope: Scope,
    /// A count for each event that applies there.
    pub counts: Vec<Count>,
}

/// A place whose events are counted apart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// Every core that the target ran on, together.
    #[default]
    All,
    /// One logical core.
    Core(u32),
    /// Another tool's set of cores, or a thread, under that tool's label: `S0-C1`, `python3-4211`.
    Labelled(String),
    /// A cluster's DynamIQ Shared Unit.
    Cluster {
        /// The cluster's number.
        index: u32,
        /// Its cores, where they are known.
        cores: Vec<u32>,
    },
    /// A memory controller.
    Channel(u32),
    /// Any other PMU that belongs to no core, by its name.
    Device(String),
}

impl Scope {
    /// Whether this is a place where code runs, rather than a device beside the cores.
    pub fn runs_code(&self) -> bool {
        matches!(self, Self::All | Self::Core(_) | Self::Labelled(_))
    }
}

impl Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => f.write_str("all cores"),
            Self::Core(core) => write!(f, "core {core}"),
            Self::Cluster { index, .. } => write!(f, "DSU cluster {index}"),
            Self::Channel(index) => write!(f, "dmc {index}"),
            Self::Labelled(name) | Self::Device(name) => f.write_str(name),
        }
    }
}

/// What one event came to in one block.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Count {
    /// The event's index in [`Counts::events`]. A file may hold any number here.
    pub event: usize,
    /// Its value, or why it has none.
    pub reading: Reading,
    /// The standard error of a value that is a mean, as a fraction of it: perf's `+- 1.57%`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spread: Option<f64>,
}

impl Count {
    /// A count from a single run.
    pub fn new(event: usize, reading: Reading) -> Self {
        Self { event, reading, spread: None }
    }
}

/// An event's value, or why it has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reading {
    /// It was counted, for all or part of the time.
    Counted(Tally),
    /// It never had a counter.
    NotCounted,
    /// The machine cannot count it.
    NotSupported,
    /// The user may not count it.
    NotPermitted,
}

/// The value of an event that was counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// What the counter saw.
    pub raw: u64,
    /// The estimate for the whole time.
    pub scaled: u64,
    /// The time on a counter, in the unit of `enabled`.
    pub running: u64,
    /// The time that it wanted a counter, in any unit: ticks, nanoseconds or parts of a whole.
    pub enabled: u64,
}

impl Tally {
    /// Whether the event had to share its counter, so that `scaled` is an estimate.
    pub fn is_multiplexed(&self) -> bool {
        self.running < self.enabled
    }
}

impl Reading {
    /// An event that had a counter all the time.
    pub fn exact(value: u64) -> Self {
        Self::Counted(Tally { raw: value, scaled: value, running: 1, enabled: 1 })
    }

    /// `raw` events in `running` of the `enabled` time. A target that slept through the whole
    /// period has no enabled time, and its 0 is true.
    pub fn timed(raw: u64, running: u64, enabled: u64) -> Self {
        let scaled = match running {
            _ if running >= enabled => raw,
            0 => return Self::NotCounted,
            _ => (u128::from(raw) * u128::from(enabled) / u128::from(running))
                .try_into()
                .unwrap_or(u64::MAX),
        };
        Self::Counted(Tally { raw, scaled, running: running.min(enabled), enabled })
    }

    /// A value that another tool has scaled, having counted it for `percent` of the time.
    pub fn estimated(scaled: u64, percent: f64) -> Self {
        const WHOLE: u64 = 10_000;
        let running = ((percent * 100.0).round() as u64).min(WHOLE);
        let raw = (u128::from(scaled) * u128::from(running) / u128::from(WHOLE)) as u64;
        Self::Counted(Tally { raw, scaled, running, enabled: WHOLE })
    }

    /// The value, if there is one.
    pub fn tally(&self) -> Option<Tally> {
        match self {
            Self::Counted(tally) => Some(*tally),
            _ => None,
        }
    }

    /// Why there is no value, in two words.
    pub fn absence(&self) -> Option<&'static str> {
        match self {
            Self::Counted(_) => None,
            Self::NotCounted => Some("not counted"),
            Self::NotSupported => Some("not supported"),
            Self::NotPermitted => Some("not permitted"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scaled(reading: Reading) -> Option<u64> {
        reading.tally().map(|tally| tally.scaled)
    }

    #[test]
    fn a_shared_counter_is_scaled_and_an_absent_one_is_no_zero() {
        assert_eq!(scaled(Reading::timed(8_796_444, 36, 108)), Some(26_389_332));
        assert_eq!(scaled(Reading::timed(60_333_515, 13, 17)), Some(78_897_673));
        assert_eq!(scaled(Reading::timed(u64::MAX, 1, 2)), Some(u64::MAX));
        assert_eq!(scaled(Reading::timed(0, 0, 0)), Some(0));
        assert_eq!(Reading::timed(0, 0, 17), Reading::NotCounted);
    }

    #[test]
    fn an_estimate_keeps_the_other_tools_value() {
        let tally = Reading::estimated(1000, 37.55).tally().unwrap();
        assert_eq!((tally.raw, tally.scaled, tally.is_multiplexed()), (375, 1000, true));
    }
}
