//! The text of `--view sharing`.

use wperf_analysis::operations::view::{
    CacheLine, LineAccess, SharingVerdict, SharingView, UseCounts,
};
use wperf_profile::IndexSort;

use super::text::{banner, figure, line_label, shorten};
use crate::number::with_commas;
use crate::sampling::SourceText;
use crate::table::Align::{Left, Right};
use crate::table::Table;

/// The most accesses that the text shows for a line, unless all are asked for.
const MAX_ACCESSES: usize = 12;

pub fn text(view: &SharingView, all: bool, source: SourceText) -> String {
    // Every busy line of a thread that is not pinned would otherwise be listed.
    let is_shown = |line: &&CacheLine| all || line.verdict != SharingVerdict::Moved;
    let shown: Vec<_> = view.cache_lines.iter().filter(is_shown).collect();
    let mut text = banner(&format!("shared cache lines, top {}", shown.len()));
    for line in &shown {
        text += &format!("{}\n{}\n", heading(line), table(line, all, source));
    }
    let counts: Vec<_> = (view.verdicts.iter().filter(|count| count.cache_lines > 0))
        .map(|it| format!("{}: {}", words(it.verdict), with_commas(it.cache_lines as u64)))
        .collect();
    let counts = if counts.is_empty() { "none".into() } else { counts.join("; ") };
    let operations = with_commas(view.operations);
    text += &format!("Shared lines among {operations} loads and stores: {counts}\n");
    if shown.len() < view.cache_lines.len() {
        text += "note: the lines of single threads are left out; --annotate shows them\n";
    }
    text
}

fn heading(line: &CacheLine) -> String {
    let process = line.pid.map(|pid| format!(" of process {pid}")).unwrap_or_default();
    let run = line.run.map(|run| format!(" in run {run}")).unwrap_or_default();
    let counts = [
        ("threads", line.threads.len() as u64),
        ("writers", line.writers.len() as u64),
        ("cores", line.cores.len() as u64),
        ("latency", line.uses.latency),
    ];
    let known = counts.iter().filter(|(_, count)| *count > 0);
    let counts: Vec<_> = known.map(|(what, n)| format!("{what} {}", with_commas(*n))).collect();
    let (address, verdict) = (line.address.0, words(line.verdict));
    format!("{address:#x}{process}{run}: {verdict} ({})", counts.join(", "))
}

fn table(line: &CacheLine, all: bool, source: SourceText) -> String {
    let numbers = ["reads", "writes", "transfers", "latency"].map(|name| (name, Right));
    let who = [("offset", Right), ("thread", Left), ("cores", Left)];
    let code = ["function", "line", "instruction"].map(|name| (name, Left));
    let mut table = Table::new(&[&who[..], &numbers, &code].concat());
    let mut shown: Vec<_> = line.accesses.iter().enumerate().collect();
    shown.index_sort_by_key(|(_, it)| std::cmp::Reverse((it.uses.latency, it.uses.writes)));
    shown.truncate(if all { usize::MAX } else { MAX_ACCESSES });
    shown.index_sort_by_key(|&(index, _)| index);
    shown.iter().for_each(|(_, access)| table.row(cells(access, source)));
    match line.accesses.len() - shown.len() {
        0 => table.to_string(),
        more => format!("{table}        and {more} more; --annotate shows them\n"),
    }
}

fn cells(access: &LineAccess, source: SourceText) -> Vec<String> {
    let name = access.thread_name.as_deref().unwrap_or_default();
    let thread = access.thread.map_or("-".into(), |tid| format!("{tid} {name}"));
    let cores = match access.cores.len() {
        0 => "-".into(),
        1..=4 => access.cores.iter().map(u32::to_string).collect::<Vec<_>>().join(","),
        many => format!("{many} cores"),
    };
    let UseCounts { reads, writes, transfers, latency } = access.uses;
    // Most x86 cores give no latency for a store.
    let latency = Some(latency).filter(|&cycles| cycles > 0);
    let numbers =
        [Some(reads.into()), Some(writes.into()), Some(transfers.into()), latency].map(figure);
    let instruction = shorten(&access.instruction.to_string());
    let code = [access.symbol.clone(), line_label(&access.place, source), instruction];
    [access.offset.to_string(), thread, cores].into_iter().chain(numbers).chain(code).collect()
}

fn words(verdict: SharingVerdict) -> &'static str {
    match verdict {
        SharingVerdict::FalseSharing => "false sharing",
        SharingVerdict::Mixed => "true and false sharing",
        SharingVerdict::TrueSharing => "true sharing",
        SharingVerdict::ReadOnly => "read-only",
        SharingVerdict::Moved => "one thread on several cores",
    }
}
