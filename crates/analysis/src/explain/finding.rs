//! What the rules find. It borrows nothing.

use serde::Serialize;
use wperf_profile::Diagnostic;

use crate::location::SourceLocation;
use crate::query::View;

/// Why a run was slow.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// The largest share first. There are none if nothing stands out.
    pub findings: Vec<Finding>,
    /// The functions with the most samples in their own code.
    pub hottest: Vec<Evidence>,
    /// Where to look if there is no finding.
    pub next: NextStep,
    /// What to know before trusting the figures.
    pub warnings: Vec<Diagnostic>,
}

/// One cause.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finding {
    /// Its kind.
    pub code: FindingCode,
    /// What was found, in a few words.
    pub title: String,
    /// Its share. Findings may overlap, as a hot line does with unoptimised code.
    pub percent: f64,
    /// What that is a share of, such as `CPU time`.
    pub basis: String,
    /// What shows it, the most telling first.
    pub evidence: Vec<Evidence>,
    /// What to try.
    pub advice: &'static str,
    /// How to see more.
    pub next: NextStep,
}

/// The kind of a [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FindingCode {
    /// Hot code was built without optimisation.
    Unoptimized,
    /// Time in the allocator.
    Allocation,
    /// Threads wait for a lock, or spin on one.
    LockContention,
    /// One of the program's own lines dominates.
    HotLine,
    /// Time in `memcpy` and its kind.
    Copying,
    /// Time in the kernel's handling of page faults.
    PageFaults,
    /// System calls that each do little.
    SmallSystemCalls,
    /// Time in the kernel, for a reason that is not known.
    KernelTime,
    /// One of several threads does the work, while cores idle.
    OneBusyThread,
    /// Waits for files, pipes and sockets.
    IoWait,
    /// Waits for child processes.
    ChildWait,
    /// Sleeps.
    Sleep,
    /// Time off a CPU, for a reason that is not known.
    Waiting,
    /// Time in an interpreter.
    Interpreter,
    /// Time in a garbage collector.
    GarbageCollection,
    /// The core waits for data.
    CacheMisses,
    /// The core throws away work after mispredicted branches.
    BranchMispredictions,
    /// Threads write to different parts of one cache line.
    FalseSharing,
    /// The core waits for instructions.
    FrontendBound,
    /// The core waits for its own execution units, or for data.
    BackendBound,
    /// The recording is too thin to judge.
    TooFewSamples,
}

/// A place, a figure, or both.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Evidence {
    /// The function, as reports name it when they show inlined ones.
    pub function: Option<String>,
    /// The line.
    pub location: Option<SourceLocation>,
    /// Its share, of the same whole as the finding's.
    pub percent: Option<f64>,
    /// What happens there, or nothing.
    pub detail: String,
}

/// What to look at, or to measure, next.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NextStep {
    /// The lines of the hottest functions, or the lines and instructions of this one.
    Annotate(Option<String>),
    /// Another view of the same recording.
    View(View),
    /// Record with call stacks.
    RecordStacks,
    /// Record the kernel too.
    RecordKernel,
    /// Record the waits.
    RecordWaits,
    /// Record an interpreter's frames.
    RecordManaged,
    /// Record at a higher rate.
    RecordMore,
    /// Sample these events.
    RecordEvents(Vec<String>),
}

impl Evidence {
    /// A figure that belongs to no place.
    pub(super) fn fact(detail: impl Into<String>) -> Self {
        Self { detail: detail.into(), ..Self::default() }
    }
}
