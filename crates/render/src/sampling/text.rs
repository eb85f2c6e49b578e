//! WindowsPerf's text for hot functions, their lines and their instructions.

use wperf_analysis::{Cost, EventTally, FunctionCost, Line, LineCost};
use wperf_profile::text::printable;

use super::Report;
use super::run_facts::banner;
use crate::number::with_commas;
use crate::table::Align::{Left, Right};
use crate::table::Table;

/// Generated code can have lines of any length.
const MAX_SOURCE_WIDTH: usize = 100;
const NO_FILE: &str = "(no source line)";

/// Gives the text of a line of source, where its file is found.
pub type SourceText<'a> = &'a mut dyn FnMut(Line<'_>) -> Option<String>;

/// A section for each event.
pub fn functions_text(report: &Report, source: SourceText) -> String {
    let sections: Vec<_> =
        report.events().iter().map(|each| section(report, each, source)).collect();
    if sections.is_empty() { summary_table().to_string() } else { sections.join("\n") }
}

fn summary_table() -> Table {
    Table::new(&[("overhead", Right), ("count", Right), ("symbol", Left)])
}

fn section(report: &Report, event: &EventTally, source: SourceText) -> String {
    let mut text =
        banner(report.profile(), event, &format!("top {} hot functions", report.max_rows));
    let rows = report.rows(event);
    let mut summary = summary_table();
    for row in &rows {
        text.extend(annotation(report, row, source));
        let overhead = format!("{:.2}", row.cost.percent_of(event.total));
        summary.row([&overhead, &row.cost.samples.to_string(), report.symbol_of(row)]);
    }
    let shown: Cost = rows.iter().map(|row| row.cost).sum();
    let (percent, samples) = (shown.percent_of(event.total), shown.samples);
    text += &format!("{summary}{percent:>16.2}% {samples:>5}  top {} in total\n", rows.len());
    for (address, count, symbol) in report.addresses(event) {
        text += &format!("pc: {address:#018x} {count:>8}  {}\n", printable(symbol));
    }
    text
}

fn annotation(report: &Report, function: &FunctionCost, source: SourceText) -> Option<String> {
    let lines = report.lines(function)?;
    let sources: Vec<_> =
        lines.iter().map(|row| row.line.and_then(&mut *source).map(|text| tidy(&text))).collect();
    let mut columns = vec![("line_number", Left), ("hits", Left), ("filename", Left)];
    if report.code.is_some() {
        columns.extend([("instruction_address", Left), ("disassembled_line", Left)]);
    } else if sources.iter().any(Option::is_some) {
        columns.push(("source", Left));
    }
    let mut table = Table::new(&columns);
    for (row, source) in lines.iter().zip(&sources) {
        let number = with_commas(row.line.map_or(0, |line| line.number.into()));
        let hits = with_commas(row.cost.samples);
        let file = row.line.map_or(NO_FILE, |line| &line.file.path);
        let source = source.as_deref().unwrap_or("");
        if report.code.is_none() {
            table.row([&number, &hits, file, source]);
            continue;
        }
        let address = row.hottest.map(|address| format!("{address:x}")).unwrap_or_default();
        let mut listing = listing(row, function.has_instruction_hits(report.names)).into_iter();
        table.row([&number, &hits, file, &address, &listing.next().unwrap_or_default()]);
        // The source goes under the file's name, where it makes the table no wider than need be.
        let underline = listing.next().unwrap_or_default();
        if !(source.is_empty() && underline.is_empty()) {
            table.row(["", "", source, "", &underline]);
        }
        listing.for_each(|line| table.row(["", "", "", "", &line]));
    }
    Some(format!("{}\n{table}\n", printable(report.symbol_of(function))))
}

/// The lines of the nested table of instructions.
fn listing(row: &LineCost, has_hits: bool) -> Vec<String> {
    if row.instructions.is_empty() {
        return Vec::new();
    }
    let mut table = Table::new(&[("address", Left), ("instruction", Left), ("hits", Right)]);
    for instruction in &row.instructions {
        let hits = Some(instruction.cost.samples)
            .filter(|&hits| hits > 0)
            .map(|hits| if has_hits { with_commas(hits) } else { "<-".into() });
        let (address, text) = (instruction.address, instruction.text.replace('\t', " "));
        table.row([format!("{address:x}"), text, hits.unwrap_or_default()]);
    }
    table.lines().collect()
}

fn tidy(source: &str) -> String {
    let source = source.trim().replace('\t', " ");
    match source.char_indices().nth(MAX_SOURCE_WIDTH) {
        Some((end, _)) => format!("{}...", &source[..end]),
        None => source,
    }
}
