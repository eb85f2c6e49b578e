//! What a reader should know before trusting a result.

use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

/// A warning. Programs match on its code, and show its message, whose wording may change.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Diagnostic {
    /// The kind of trouble.
    pub code: Code,
    /// The cause and the next step.
    pub message: String,
}

/// The kind of trouble that a [`Diagnostic`] reports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Code {
    /// Part of a file is damaged, and was left out.
    Damaged,
    /// A file or a run ends early.
    Unfinished,
    /// Part of a file is intact, and of a kind that is not read.
    SkippedInput,
    /// The file does not say how to read it, so an assumption was made.
    AmbiguousInput,
    /// Several runs or documents were combined.
    Merged,
    /// The tool that wrote the file gave this warning.
    FromOtherTool,

    /// The target crashed, or exited with a failure.
    TargetFailed,
    /// Measuring changed what the target saw.
    TargetDisturbed,
    /// Samples or records were taken, and lost.
    LostSamples,
    /// The kernel paused sampling.
    Throttled,
    /// An event had a counter for only part of the time.
    Multiplexed,
    /// There are no samples, or fewer than the length of the run suggests.
    FewSamples,
    /// Some cores, threads, modes or events were not measured.
    NotMeasured,
    /// The figures include more than the target.
    NotOnlyTarget,
    /// Cores were idle, and that time is left out of the shares.
    Idle,
    /// The method favours some samples over others, or is imprecise.
    Biased,
    /// A lesser back end stood in for the usual one.
    Fallback,
    /// Part of the request was changed, or has no effect.
    RequestAdjusted,
    /// The driver's protocol is not known.
    UnknownDriver,

    /// Call stacks lack their outermost callers, or there are none.
    CutStacks,
    /// Sampled code has no name.
    MissingNames,
    /// Sampled code has no source line.
    MissingLines,
    /// A file gave symbols, though its identity could not be checked.
    UncheckedIdentity,
    /// A symbol server failed.
    SymbolServer,

    /// Nothing passes a filter or matches a pattern.
    NoMatch,
    /// The recording was exported with a filter that left some waits out.
    FilteredWaits,
    /// A metric has no value, or a doubtful one.
    Metric,
    /// The view or the export format needs or holds other data than the profile has.
    FormatLimit,

    /// A kind that this version does not know, or a warning that was saved without a code.
    #[default]
    #[serde(other)]
    Other,
}

impl Code {
    /// A diagnostic with this code.
    pub fn with(self, message: impl Into<String>) -> Diagnostic {
        Diagnostic { code: self, message: message.into() }
    }
}

impl Diagnostic {
    /// The messages alone, as JSON documents list them.
    pub fn messages(diagnostics: &[Self]) -> Vec<String> {
        diagnostics.iter().map(|diagnostic| diagnostic.message.clone()).collect()
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Deref for Diagnostic {
    type Target = str;

    fn deref(&self) -> &str {
        &self.message
    }
}

impl PartialEq<&str> for Diagnostic {
    fn eq(&self, message: &&str) -> bool {
        self.message == *message
    }
}
