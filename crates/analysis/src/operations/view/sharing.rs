//! Cache lines that several threads or cores touched.

use std::collections::BTreeSet;

use serde::Serialize;
use wperf_profile::{IndexSort, Profile};

use super::rows::{Address, Instruction, LineKeys, Selection};
use crate::operations::sharing::{Access, CACHE_LINE, SharedLine, Sharing, Uses, Verdict};

/// Cache lines that several threads or cores touched.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct SharingView {
    /// The bytes in a cache line.
    pub line_size: u64,
    /// The sampled loads and stores that have a data address.
    pub operations: u64,
    /// Those whose thread or core is known.
    pub attributed: u64,
    #[serde(skip)]
    pub has_stores: bool,
    #[serde(skip)]
    pub tells_users_apart: bool,
    /// How many lines have each verdict, listed or not.
    pub verdicts: Vec<VerdictCount>,
    /// First those that threads fight over, by total latency, and then the harmless ones.
    pub cache_lines: Vec<CacheLine>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum SharingVerdict {
    /// One thread writes, and the others use only other offsets.
    FalseSharing,
    /// Some offsets are truly shared, and others only lie beside them.
    Mixed,
    /// One thread writes at an offset that another uses.
    TrueSharing,
    /// No write was sampled.
    ReadOnly,
    /// One thread used it, from several cores.
    Moved,
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct VerdictCount {
    pub verdict: SharingVerdict,
    pub cache_lines: usize,
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct CacheLine {
    /// The virtual address of its first byte.
    pub address: Address,
    /// Null for the kernel's data, and where threads are not known.
    pub pid: Option<u32>,
    /// Where several runs were merged: its run, from 1, in the order of the inputs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<u32>,
    pub verdict: SharingVerdict,
    #[serde(flatten)]
    pub uses: UseCounts,
    /// The IDs of the threads that touched it.
    pub threads: BTreeSet<u32>,
    /// The IDs of those that wrote.
    pub writers: BTreeSet<u32>,
    pub cores: BTreeSet<u32>,
    /// In order of offset.
    pub accesses: Vec<LineAccess>,
}

/// What one instruction did at one offset, on one thread.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct LineAccess {
    pub offset: u64,
    pub thread: Option<u32>,
    pub thread_name: Option<String>,
    pub cores: BTreeSet<u32>,
    #[serde(flatten)]
    pub uses: UseCounts,
    pub symbol: String,
    #[serde(flatten)]
    pub place: LineKeys,
    #[serde(flatten)]
    pub instruction: Instruction,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct UseCounts {
    /// The operations that only read.
    pub reads: u32,
    /// The operations that wrote, atomics included.
    pub writes: u32,
    /// The operations that are known to have taken the line from other cores.
    pub transfers: u32,
    /// The total, in cycles.
    pub latency: u64,
}

/// The view of what `sink` has taken.
pub fn sharing(sink: &Sharing, selection: &Selection) -> SharingView {
    let (operations, attributed) = (sink.operations(), sink.attributed());
    let (has_stores, tells_users_apart) = (sink.has_stores(), sink.tells_users_apart());
    let mut lines = sink.lines(selection.names.profile());
    let is_wanted = |it: &Access| selection.matches(selection.names.owner(it.frame));
    lines.retain(|line| line.accesses.iter().any(is_wanted));
    let count = |verdict: Verdict| VerdictCount {
        verdict: verdict.into(),
        cache_lines: lines.iter().filter(|line| line.verdict == verdict).count(),
    };
    let all = [Verdict::False, Verdict::Mixed, Verdict::True, Verdict::ReadOnly, Verdict::Moved];
    let shown = lines.iter().take(selection.max_rows);
    SharingView {
        line_size: CACHE_LINE,
        operations,
        attributed,
        has_stores,
        tells_users_apart,
        verdicts: all.map(count).into(),
        cache_lines: shown.map(|line| CacheLine::new(line, selection)).collect(),
    }
}

impl SharingView {
    /// Why the view may be empty, or mislead.
    pub fn warning(&self) -> Option<&'static str> {
        if self.operations == 0 {
            return Some("no sample has a data address; record with --mem");
        }
        if self.tells_users_apart && !self.has_stores {
            return Some(
                "no store was sampled, so a cache line that seems read-only may be falsely shared; \
                 record with --mem and no -e",
            );
        }
        (!self.tells_users_apart).then_some(
            "the samples have neither threads nor several cores, so sharing cannot be seen; record \
             several cores on Linux",
        )
    }
}

impl CacheLine {
    fn new(line: &SharedLine, selection: &Selection) -> Self {
        let profile = selection.names.profile();
        let tids = |of: fn(&&Access) -> bool| {
            line.accesses.iter().filter(of).filter_map(|access| tid(profile, access)).collect()
        };
        let site =
            |it: &Access| (it.address, it.frame, it.thread, it.thread.is_none().then_some(it.core));
        let mut accesses: Vec<_> = (line.accesses.chunk_by(|a, b| site(a) == site(b)))
            .map(|on_each_core| LineAccess::new(on_each_core, selection))
            .collect();
        accesses.index_sort_by_key(|it| (it.offset, it.thread, it.instruction.address.0));
        Self {
            address: Address(line.address),
            pid: line.pid,
            run: (!profile.other_runs.is_empty()).then_some(u32::from(line.run) + 1),
            verdict: line.verdict.into(),
            uses: line.uses.into(),
            threads: tids(|_| true),
            writers: tids(|access| access.uses.writes > 0),
            cores: cores(line.accesses),
            accesses,
        }
    }
}

impl LineAccess {
    /// `accesses` differ only in their cores, and there is at least one.
    fn new(accesses: &[Access], selection: &Selection) -> Self {
        let (first, names) = (&accesses[0], selection.names);
        let (location, profile) = (names.location(first.frame), names.profile());
        let name = first.thread.map(|thread| profile.threads[thread].name.clone());
        Self {
            offset: first.offset(),
            thread: tid(profile, first),
            thread_name: name.filter(|name| !name.is_empty()),
            cores: cores(accesses),
            uses: accesses.iter().map(|access| access.uses).sum::<Uses>().into(),
            symbol: names.function(location.function).symbol.clone(),
            place: location.line.into(),
            instruction: Instruction::at(first.frame, selection),
        }
    }
}

fn tid(profile: &Profile, access: &Access) -> Option<u32> {
    access.thread.map(|thread| profile.threads[thread].tid)
}

fn cores(accesses: &[Access]) -> BTreeSet<u32> {
    accesses.iter().filter_map(|access| access.core).collect()
}

impl From<Verdict> for SharingVerdict {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::False => Self::FalseSharing,
            Verdict::Mixed => Self::Mixed,
            Verdict::True => Self::TrueSharing,
            Verdict::ReadOnly => Self::ReadOnly,
            Verdict::Moved => Self::Moved,
        }
    }
}

impl From<Uses> for UseCounts {
    fn from(Uses { reads, writes, transfers, latency }: Uses) -> Self {
        Self { reads, writes, transfers, latency }
    }
}
