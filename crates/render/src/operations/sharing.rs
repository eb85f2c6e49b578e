//! `--view sharing`.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;
use wperf_analysis::operations::{Access, CACHE_LINE, SharedLine, Sharing, Uses, Verdict};
use wperf_profile::Profile;

use super::Selection;
use super::rows::{Address, Instruction, Place};
use super::text::{banner, line_label, shorten};
use crate::number::with_commas;
use crate::sampling::SourceText;
use crate::table::Align::{Left, Right};
use crate::table::Table;

/// The most accesses that the text shows for a line, unless all are asked for.
const MAX_ACCESSES: usize = 12;

/// Cache lines that several threads or cores touched.
#[derive(Serialize, JsonSchema)]
pub struct SharingView<'a> {
    /// The bytes in a cache line.
    line_size: u64,
    /// The sampled loads and stores that have a data address.
    operations: u64,
    /// Those whose thread or core is known.
    attributed: u64,
    #[serde(skip)]
    has_stores: bool,
    #[serde(skip)]
    tells_users_apart: bool,
    /// How many lines have each verdict, listed or not.
    verdicts: Vec<VerdictCount>,
    /// First those that threads fight over, by total latency, and then the harmless ones.
    cache_lines: Vec<CacheLine<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum SharingVerdict {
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

#[derive(Serialize, JsonSchema)]
struct VerdictCount {
    verdict: SharingVerdict,
    cache_lines: usize,
}

#[derive(Serialize, JsonSchema)]
struct CacheLine<'a> {
    /// The virtual address of its first byte.
    address: Address,
    /// Null for the kernel's data, and where threads are not known.
    pid: Option<u32>,
    /// Where several runs were merged: its run, from 1, in the order of the inputs.
    #[serde(skip_serializing_if = "Option::is_none")]
    run: Option<u32>,
    verdict: SharingVerdict,
    #[serde(flatten)]
    uses: UseCounts,
    /// The IDs of the threads that touched it.
    threads: BTreeSet<u32>,
    /// The IDs of those that wrote.
    writers: BTreeSet<u32>,
    cores: BTreeSet<u32>,
    /// In order of offset.
    accesses: Vec<LineAccess<'a>>,
}

/// What one instruction did at one offset, on one thread.
#[derive(Serialize, JsonSchema)]
struct LineAccess<'a> {
    offset: u64,
    thread: Option<u32>,
    thread_name: Option<&'a str>,
    cores: BTreeSet<u32>,
    #[serde(flatten)]
    uses: UseCounts,
    symbol: &'a str,
    #[serde(flatten)]
    place: Place<'a>,
    #[serde(flatten)]
    instruction: Instruction<'a>,
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
struct UseCounts {
    /// The operations that only read.
    reads: u32,
    /// The operations that wrote, atomics included.
    writes: u32,
    /// The operations that are known to have taken the line from other cores.
    transfers: u32,
    /// The total, in cycles.
    latency: u64,
}

/// The view of what `sink` has taken.
pub fn sharing<'a>(sink: &mut Sharing, selection: &Selection<'a>) -> SharingView<'a> {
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

impl SharingView<'_> {
    /// Why the view may be empty, or mislead.
    pub fn warning(&self) -> Option<&'static str> {
        if self.operations == 0 {
            return Some(
                "no sample has a data address; record with -e arm_spe_0/ld=1,st=1/ on Arm, or with \
                 `perf mem record` on x86",
            );
        }
        if self.tells_users_apart && !self.has_stores {
            return Some(
                "no store was sampled, so a cache line that seems read-only may be falsely shared; \
                 use -e arm_spe_0/ld=1,st=1/ with no other filter",
            );
        }
        (!self.tells_users_apart).then_some(
            "the samples have neither threads nor several cores, so sharing cannot be seen; record \
             several cores on Linux",
        )
    }

    pub(super) fn text(&self, all: bool, source: SourceText) -> String {
        // Every busy line of a thread that is not pinned would otherwise be listed.
        let is_shown = |line: &&CacheLine| all || line.verdict != SharingVerdict::Moved;
        let shown: Vec<_> = self.cache_lines.iter().filter(is_shown).collect();
        let mut text = banner(&format!("shared cache lines, top {}", shown.len()));
        for line in &shown {
            text += &format!("{}\n{}\n", line.heading(), line.table(all, source));
        }
        let counts: Vec<_> = (self.verdicts.iter().filter(|count| count.cache_lines > 0))
            .map(|it| format!("{}: {}", it.verdict.words(), with_commas(it.cache_lines as u64)))
            .collect();
        let counts = if counts.is_empty() { "none".into() } else { counts.join("; ") };
        let operations = with_commas(self.operations);
        text += &format!("Shared lines among {operations} loads and stores: {counts}\n");
        if shown.len() < self.cache_lines.len() {
            text += "note: the lines of single threads are left out; --annotate shows them\n";
        }
        text
    }
}

impl<'a> CacheLine<'a> {
    fn new(line: &SharedLine, selection: &Selection<'a>) -> Self {
        let profile = selection.names.profile();
        let tids = |of: fn(&&Access) -> bool| {
            line.accesses.iter().filter(of).filter_map(|access| tid(profile, access)).collect()
        };
        let site =
            |it: &Access| (it.address, it.frame, it.thread, it.thread.is_none().then_some(it.core));
        let mut accesses: Vec<_> = (line.accesses.chunk_by(|a, b| site(a) == site(b)))
            .map(|on_each_core| LineAccess::new(on_each_core, selection))
            .collect();
        accesses.sort_by_key(|it| (it.offset, it.thread, it.instruction.address.0));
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

    fn heading(&self) -> String {
        let process = self.pid.map(|pid| format!(" of process {pid}")).unwrap_or_default();
        let run = self.run.map(|run| format!(" in run {run}")).unwrap_or_default();
        let counts = [
            ("threads", self.threads.len() as u64),
            ("writers", self.writers.len() as u64),
            ("cores", self.cores.len() as u64),
            ("latency", self.uses.latency),
        ];
        let known = counts.iter().filter(|(_, count)| *count > 0);
        let counts: Vec<_> = known.map(|(what, n)| format!("{what} {}", with_commas(*n))).collect();
        let (address, verdict) = (self.address.0, self.verdict.words());
        format!("{address:#x}{process}{run}: {verdict} ({})", counts.join(", "))
    }

    fn table(&self, all: bool, source: SourceText) -> String {
        let numbers = ["reads", "writes", "transfers", "latency"].map(|name| (name, Right));
        let who = [("offset", Right), ("thread", Left), ("cores", Left)];
        let code = ["function", "line", "instruction"].map(|name| (name, Left));
        let mut table = Table::new(&[&who[..], &numbers, &code].concat());
        let mut shown: Vec<_> = self.accesses.iter().enumerate().collect();
        shown.sort_by_key(|(_, it)| std::cmp::Reverse((it.uses.latency, it.uses.writes)));
        shown.truncate(if all { usize::MAX } else { MAX_ACCESSES });
        shown.sort_by_key(|&(index, _)| index);
        shown.iter().for_each(|(_, access)| table.row(access.cells(source)));
        match self.accesses.len() - shown.len() {
            0 => table.to_string(),
            more => format!("{table}        and {more} more; --annotate shows them\n"),
        }
    }
}

impl<'a> LineAccess<'a> {
    /// `accesses` differ only in their cores, and there is at least one.
    fn new(accesses: &[Access], selection: &Selection<'a>) -> Self {
        let (first, names) = (&accesses[0], selection.names);
        let (location, profile) = (names.location(first.frame), names.profile());
        let name = first.thread.map(|thread| profile.threads[thread].name.as_str());
        Self {
            offset: first.offset(),
            thread: tid(profile, first),
            thread_name: name.filter(|name| !name.is_empty()),
            cores: cores(accesses),
            uses: accesses.iter().map(|access| access.uses).sum::<Uses>().into(),
            symbol: &names.function(location.function).symbol,
            place: location.line.into(),
            instruction: Instruction::at(first.frame, selection),
        }
    }

    fn cells(&self, source: SourceText) -> Vec<String> {
        let name = self.thread_name.unwrap_or_default();
        let thread = self.thread.map_or("-".into(), |tid| format!("{tid} {name}"));
        let cores = match self.cores.len() {
            0 => "-".into(),
            1..=4 => self.cores.iter().map(u32::to_string).collect::<Vec<_>>().join(","),
            many => format!("{many} cores"),
        };
        let UseCounts { reads, writes, transfers, latency } = self.uses;
        let numbers = [reads.into(), writes.into(), transfers.into(), latency].map(with_commas);
        let instruction = shorten(&self.instruction.to_string());
        let code = [self.symbol.to_owned(), line_label(&self.place, source), instruction];
        [self.offset.to_string(), thread, cores].into_iter().chain(numbers).chain(code).collect()
    }
}

fn tid(profile: &Profile, access: &Access) -> Option<u32> {
    access.thread.map(|thread| profile.threads[thread].tid)
}

fn cores(accesses: &[Access]) -> BTreeSet<u32> {
    accesses.iter().filter_map(|access| access.core).collect()
}

impl SharingVerdict {
    fn words(self) -> &'static str {
        match self {
            Self::FalseSharing => "false sharing",
            Self::Mixed => "true and false sharing",
            Self::TrueSharing => "true sharing",
            Self::ReadOnly => "read-only",
            Self::Moved => "one thread on several cores",
        }
    }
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
