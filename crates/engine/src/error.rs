//! Why the engine could not do what was asked.

use std::io;
use std::path::PathBuf;

use wperf_analysis::FilterError;
use wperf_profile::Diagnostic;
use wperf_profile::merge::MergeError;

pub type Cause = Box<dyn std::error::Error + Send + Sync>;
pub type Result<T> = std::result::Result<T, Error>;

/// Why the engine could not do what was asked. The message names the cause and the next step.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("there is no file '{}'; check its name", .0.display())]
    NotFound(PathBuf),
    #[error("cannot read {input}: {cause}")]
    Read {
        input: String,
        #[source]
        cause: Cause,
    },
    #[error("'{name}': {cause}")]
    Merge { name: String, cause: MergeError },
    #[error("there is no folder '{}' to look for symbols in; check its path", .0.display())]
    NoSymbolFolder(PathBuf),
    #[error("{kind} file '{}' doesn't exist; check its path", path.display())]
    NoSymbolFile { kind: &'static str, path: PathBuf },
    #[error("a runtime delta is that of a program; name the program too")]
    DeltaWithoutProgram,
    #[error("cannot read the program '{}': {cause}", path.display())]
    BadProgram { path: PathBuf, cause: Cause },

    #[error(transparent)]
    Filter(#[from] FilterError),
    #[error(
        "a call stack has more than the limit of {0} frames, which no recorder writes; ask for a view without callers"
    )]
    StackTooDeep(usize),
    #[error(
        "this format spells out each stack, and they have over {0} frames in all; narrow them with a filter, or export HTML, JSON or a flame graph"
    )]
    TooManyFrames(u64),
    #[error("this profile was opened for other queries; use `open`, which keeps its samples")]
    SamplesNotKept,
    #[error("the file holds counts, and no samples; ask for its counts")]
    OnlyCounts,
    #[error("the file holds no whole round of counts{}", lines(.0))]
    NoRounds(Vec<Diagnostic>),
    #[error(
        "that format holds samples, and this file holds counts; export it as html, json or wperf"
    )]
    FormatNeedsSamples,
    #[error("a recording or a perf.data keeps every frame; hide frames when you read it")]
    FormatKeepsFrames,
    #[error("there are no samples to export, or none that pass the filters{}", lines(.0))]
    NothingToExport(Vec<Diagnostic>),
    #[error("metrics need counts, and this file has none; take some with `count`")]
    MetricsNeedCounts,
    #[error("this build has no Parquet; install wperf with its default features")]
    NoParquet,

    #[error(transparent)]
    Events(#[from] wperf_pmu::Error),
    #[error("{0}\nIf these counts are from an Arm core, name its model.")]
    UnknownCpu(Box<wperf_pmu::Error>),
    #[error("{what} in '{}': {cause}", path.display())]
    Definitions {
        what: &'static str,
        path: PathBuf,
        #[source]
        cause: Box<wperf_pmu::Error>,
    },
    #[error("'{}' defines {defined}, but the CPU model is {named}; leave one of them out", path.display())]
    OtherCpu { path: PathBuf, defined: String, named: String },
    #[error("bad list of events: {0}")]
    BadEventList(String),
    #[error("'{}' is larger than the limit of {mebibytes} MiB; check that it is the right file", path.display())]
    TooLarge { path: PathBuf, mebibytes: u64 },
    #[error(
        "the frequency would have no effect, as every event has a period; leave out one or the other"
    )]
    FrequencyUnused,
    /// Managed frames were asked for without stacks by unwind tables.
    #[error("managed frames need stacks by unwind tables")]
    ManagedNeedsUnwinding,
    #[error("no event specified; name events or metrics")]
    NoEvents,
    #[error(transparent)]
    Backend(Cause),

    #[error("cannot write '{}': {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("cannot write '{}' (choose a folder that exists and is writable): {cause}", path.display())]
    Create { path: PathBuf, cause: io::Error },
    #[error("cannot write '{}': it is a folder; name a file", .0.display())]
    IsFolder(PathBuf),
    #[error("repeated runs need a folder, and '{}' is not one; give a new name", .0.display())]
    NotAFolder(PathBuf),
    #[error("'{}' holds files already, which would be lost or mixed with the new runs; name a new folder, or remove this one", .0.display())]
    FolderInUse(PathBuf),
    #[error("'{}' is a recording, and would be lost; write to another file", .0.display())]
    IsRecording(PathBuf),
    #[error("'{}' is being read, and would be lost; write to another file", .0.display())]
    IsInput(PathBuf),
    #[error("'{}' is the program; give the recording another file", .0.display())]
    IsProgram(PathBuf),
    #[error("cannot keep '{}' as '{}': {cause}", path.display(), backup.display())]
    Backup { path: PathBuf, backup: PathBuf, cause: io::Error },
    #[error("a recording needs a file; name one")]
    RecordingNeedsFile,
    #[error("cannot write '{}': {cause}; make room, or name another place", path.display())]
    WriteRecording { path: PathBuf, cause: io::Error },
    #[error("{cause}\nThe samples so far are in '{}', for `wperf analyze`.", path.display())]
    Unfinished { path: PathBuf, cause: Box<Error> },
    #[error("standard output was closed")]
    ClosedPipe,
}

fn lines(warnings: &[Diagnostic]) -> String {
    warnings.iter().map(|warning| format!("\n{warning}")).collect()
}
