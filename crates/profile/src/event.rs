//! What was sampled, and how often.

use serde::{Deserialize, Serialize};

/// A source of samples. Reports have one section for each.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Event {
    /// The name that reports show, such as `cycle`, `ld_spec` or `cpu-clock`.
    pub name: String,
    /// The PMU's number for the event, where it has one.
    pub code: Option<u64>,
    /// How its samples were taken.
    pub kind: EventKind,
    /// The rate that was asked for.
    pub rate: Rate,
    /// What a sample's weight counts.
    pub unit: WeightUnit,
}

impl Event {
    /// Whether its time includes waiting, so that it must not pass for time on a CPU.
    pub fn includes_waiting(&self) -> bool {
        matches!(self.kind, EventKind::WallClock | EventKind::OffCpu)
            && self.unit == WeightUnit::Nanoseconds
    }

    /// An ordinary event of which only the name is known.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

/// How an event's samples were taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    /// A counter or a clock of running threads overflowed.
    #[default]
    Overflow,
    /// A timer, which caught waiting threads too.
    WallClock,
    /// Arm SPE. Each of WindowsPerf's groups of records is an event of its own.
    Spe,
    /// Each sample is one [`Wait`](crate::Wait), which begins at its time and lasts for its weight.
    OffCpu,
}

/// How often an event is sampled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rate {
    /// The source does not say.
    #[default]
    Unknown,
    /// Once in this many events.
    Period(u64),
    /// This many times a second, with the period adjusted to suit.
    Frequency(u64),
}

/// What a sample's weight counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WeightUnit {
    /// Occurrences of the event.
    #[default]
    Events,
    /// Time.
    Nanoseconds,
    /// Nothing but the sample itself: the period is unknown, and each weight is 1.
    Samples,
}

impl WeightUnit {
    /// The unit as a plural noun.
    pub fn name(self) -> &'static str {
        match self {
            Self::Events => "events",
            Self::Nanoseconds => "nanoseconds",
            Self::Samples => "samples",
        }
    }
}

/// Whether perf could have put these `letters` after an event's name, as in `cycles:uP`. The second
/// half of a tracepoint's name stands in the same place.
pub fn are_modifiers(letters: &str) -> bool {
    letters.chars().all(|letter| "ukhpPGHIDSWebR".contains(letter))
}
