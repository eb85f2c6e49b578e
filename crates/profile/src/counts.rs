//! Events that were counted rather than sampled.

use serde::{Deserialize, Serialize};

/// The counts of a run. A recording stores the rounds one by one, and the rest as a header.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    /// One round for a plain count; one for each interval of a timeline, or each repeat.
    #[serde(skip)]
    pub rounds: Vec<Round>,
}

/// One period of counting.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Round {
    /// How long it lasted, in nanoseconds.
    pub duration: u64,
}
