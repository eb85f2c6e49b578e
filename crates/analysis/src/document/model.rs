//! The document's types.

use serde::Serialize;

use super::run::Run;
use crate::operations::view::{BranchView, MemoryView, SharingView};

/// All that is known of the samples.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Document {
    /// Always `wperf-profile`.
    pub format: &'static str,
    /// Raised when a key is removed or changes its meaning.
    pub version: u32,
    /// One run, unless several files were merged.
    pub runs: Vec<Run>,
    /// What to know before trusting the figures.
    pub warnings: Vec<String>,
    /// The executables and libraries.
    pub modules: Vec<Module>,
    /// The source files.
    pub files: Vec<File>,
    /// The functions on any stack.
    pub functions: Vec<Function>,
    /// The threads that have samples.
    pub threads: Vec<Thread>,
    /// The sampled events.
    pub events: Vec<Event>,
    /// All the groups of SPE records in `events` as one event, `arm_spe`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spe: Option<Event>,
    /// The loads and stores that SPE, PEBS or IBS sampled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<MemoryView>,
    /// The branches that SPE sampled, or that the samples' branch records hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branches: Option<BranchView>,
    /// The cache lines that several threads or cores touched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sharing: Option<SharingView>,
}

/// An executable or library.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Module {
    /// Its name in symbols. Empty for addresses in no known mapping.
    pub name: String,
    /// Its path on the machine that was measured.
    pub path: String,
    /// Its ELF build ID, or its PDB's GUID and age.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build: Option<String>,
}

/// A source file.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct File {
    /// Its path on the machine that compiled it.
    pub path: String,
    /// The hash of the bytes that were compiled, or else of the file as it was when recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hash: Option<Hash>,
    /// Its text. Only the HTML report embeds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// Why its text was wanted and is missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing: Option<String>,
}

/// A hash of a file.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Hash {
    /// `md5`, `sha1` or `sha256`; or `outdated` for a file that had been edited since the build.
    pub algorithm: &'static str,
    /// In lower-case hex.
    pub value: String,
}

/// A function, or all of a module's code that has no name.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Function {
    /// What reports call it, such as `memcpy:libc.so.6`. No two are the same.
    pub symbol: String,
    /// Its name without its module. One that several source files define has its file: `init (a.c)`.
    pub name: String,
    /// Its module.
    pub module: u32,
    /// Whether it stands for code that has no name.
    pub unknown: bool,
    /// Where it is declared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub declared: Option<Line>,
    /// Its instructions in order, if it was sampled and its code is known.
    pub instructions: Vec<Instruction>,
}

/// A line of source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Line {
    /// The file.
    pub file: u32,
    /// The number of the line, from 1.
    pub line: u32,
}

/// An instruction.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Instruction {
    /// Its address in the binary, in hex with no prefix. For a PE file, its RVA.
    pub address: String,
    /// Its mnemonic and operands.
    pub text: String,
    /// Its line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Line>,
}

/// A thread under one name.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Thread {
    /// Its process's ID.
    pub pid: u32,
    /// Its ID.
    pub tid: u32,
    /// Its name, or nothing.
    pub name: String,
    /// Its process's name, or nothing.
    pub process_name: String,
}

/// The samples of one event. Shares are by weight.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Event {
    /// Its name, or the name of a group of SPE records.
    pub name: String,
    /// `overflow`, `wall_clock`, `spe` or `off_cpu`.
    pub kind: &'static str,
    /// What weights count: `events`, `nanoseconds` or `samples`.
    pub unit: &'static str,
    /// The period that was asked for, else the mean period, else 0.
    pub period: u64,
    /// The number of samples.
    pub samples: u64,
    /// The sum of their periods.
    pub weight: u64,
    /// Every function on its stacks, by falling weight in the function's own code.
    pub functions: Vec<FunctionHits>,
    /// The samples on each line and in all that it called, most first. A line that is on a stack
    /// several times counts once.
    pub inclusive_lines: Vec<LineHits>,
    /// Its call tree. Without call stacks, the root's children are the sampled functions.
    pub tree: Tree,
    /// Its samples over time, where they have times.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub activity: Option<Activity>,
}

/// The samples of one event in one function.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct FunctionHits {
    /// The function.
    pub function: u32,
    /// The samples in its own code.
    pub samples: u64,
    /// Their weight.
    pub weight: u64,
    /// The samples in it and in all that it called.
    pub total_samples: u64,
    /// Their weight.
    pub total_weight: u64,
    /// Its own samples by line, most first. They add up to `samples`.
    pub lines: Vec<LineHits>,
    /// Its own samples by instruction, where its instructions are listed.
    pub instructions: Vec<InstructionHits>,
}

/// The samples on one line.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct LineHits {
    /// The line. It is absent for the function's code that has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<Line>,
    /// The number of samples.
    pub samples: u64,
    /// Their weight.
    pub weight: u64,
}

/// The samples on one instruction.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct InstructionHits {
    /// The `address` of one of the function's instructions.
    pub address: String,
    /// The number of samples.
    pub samples: u64,
    /// Their weight.
    pub weight: u64,
}

/// A call tree, as lists with one entry for each node. Node 0 is the root, and a parent comes
/// before its children. What a node has beyond the sum of its children is its own.
#[derive(Debug, Default, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Tree {
    /// The index of each node's caller.
    pub parent: Vec<u32>,
    /// Each node's function. It is null for the root, and for the lost part of cut stacks.
    pub function: Vec<Option<u32>>,
    /// The samples in each node and beneath it.
    pub samples: Vec<u64>,
    /// Their weight.
    pub weight: Vec<u64>,
    /// Always 0: no node is left out.
    pub omitted_nodes: usize,
}

/// Samples over time.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Activity {
    /// The time that each bucket covers, in nanoseconds. The first begins with the run.
    pub bucket_width: u64,
    /// A row for each thread, busiest first.
    pub rows: Vec<ActivityRow>,
}

/// One thread's samples over time.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ActivityRow {
    /// The thread, where the source can tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<u32>,
    /// The bucket that `samples` begins with.
    pub first_bucket: u32,
    /// The samples in each bucket.
    pub samples: Vec<u64>,
}
