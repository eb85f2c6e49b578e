//! The tree and callers views, as text and as JSON.

use schemars::JsonSchema;
use serde::Serialize;
use wperf_analysis::{CallTree, Cost, EventTally, Outline, OutlineRow};

use super::Report;
use super::run_facts::banner;
use crate::number::six_digits;
use crate::table::Align::{Left, Right};
use crate::table::Table;

/// Rows that would begin further in show their depth as a number, so that they stay on the screen.
const MAX_INDENT: usize = 72;

/// Which way to read the stacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    /// From the outermost function to those that it called.
    Tree,
    /// From the sampled function to those that called it.
    Callers,
}

/// What `--view tree --json` and `--view callers --json` print.
#[derive(Serialize, JsonSchema)]
pub struct OutlineDocument<'a> {
    /// Always `wperf-calls`.
    format: &'static str,
    /// Raised when a key is removed or changes its meaning.
    version: u32,
    view: Direction,
    events: Vec<EventOutline<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    warnings: &'a [String],
}

#[derive(Serialize, JsonSchema)]
struct EventOutline<'a> {
    name: &'a str,
    samples: u64,
    weight: u64,
    /// In reading order: the deeper rows that follow a row belong to it.
    rows: Vec<Row<'a>>,
}

#[derive(Serialize, JsonSchema)]
struct Row<'a> {
    depth: usize,
    symbol: &'a str,
    /// The share of the event's weight that lies on this path.
    percent: f64,
    samples: u64,
    weight: u64,
    self_samples: u64,
    self_weight: u64,
}

fn rows(report: &Report, event: &EventTally, view: Direction, min_percent: f64) -> Vec<OutlineRow> {
    let outline = Outline { focus: report.symbol, max_roots: report.max_rows, min_percent };
    let tree = CallTree::new(report.names, event);
    match view {
        Direction::Tree => outline.callees(report.names, &tree),
        Direction::Callers => outline.callers(report.names, &tree),
    }
}

/// A section for each event, without the branches below `min_percent`.
pub fn outline_text(report: &Report, view: Direction, min_percent: f64) -> String {
    let (title, arrow) = match view {
        Direction::Tree => ("call tree", ""),
        Direction::Callers => ("callers", "<- "),
    };
    let section = |event: &&EventTally| {
        let percent = |cost: Cost| match cost.samples {
            0 => String::new(),
            _ => format!("{:.2}", cost.percent_of(event.total)),
        };
        let mut table =
            Table::new(&[("total", Right), ("self", Right), ("count", Right), ("symbol", Left)]);
        let rows = rows(report, event, view, min_percent);
        for (row, guides) in rows.iter().zip(guides(&rows)) {
            let arrow = if row.depth == 0 { "" } else { arrow };
            let label = format!("{guides}{arrow}{}", report.names.symbol(row.function));
            table.row([percent(row.total), percent(row.own), row.total.samples.to_string(), label]);
        }
        let title = format!("{title} down to {min_percent}%");
        format!("{}{table}", banner(report.profile(), event, &title))
    };
    report.events().iter().map(section).collect::<Vec<_>>().join("\n")
}

/// What goes before each row's name. Lines join siblings; an only child moves in by one column,
/// since most of a deep stack is a chain of those.
fn guides(rows: &[OutlineRow]) -> Vec<String> {
    let mut has_later_sibling = vec![false; rows.len()];
    let mut last_at_depth: Vec<usize> = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        if let Some(&sibling) = last_at_depth.get(row.depth) {
            has_later_sibling[sibling] = true;
        }
        last_at_depth.truncate(row.depth);
        last_at_depth.push(index);
    }
    let mut above: Vec<&str> = Vec::new();
    let guide = |(row, has_later): (&OutlineRow, bool)| {
        let (own, beneath) = match (has_later, above.len() > row.depth) {
            _ if row.depth == 0 => ("", ""),
            (true, _) => ("|- ", "|  "),
            (false, true) => ("`- ", "   "),
            (false, false) => (" ", " "),
        };
        above.truncate(row.depth);
        let guide = above.concat() + own;
        above.push(beneath);
        match guide.get(..MAX_INDENT) {
            Some(start) => format!("{start}[{}] ", row.depth),
            None => guide,
        }
    };
    rows.iter().zip(has_later_sibling).map(guide).collect()
}

/// The same rows as [`outline_text`] shows.
pub fn outline_document<'a>(
    report: &Report<'a>,
    view: Direction,
    min_percent: f64,
    warnings: &'a [String],
) -> OutlineDocument<'a> {
    let outline = |event: &EventTally| EventOutline {
        name: &report.profile().events[event.event].name,
        samples: event.total.samples,
        weight: event.total.weight,
        rows: (rows(report, event, view, min_percent).iter())
            .map(|row| Row {
                depth: row.depth,
                symbol: report.names.symbol(row.function),
                percent: six_digits(row.total.percent_of(event.total)),
                samples: row.total.samples,
                weight: row.total.weight,
                self_samples: row.own.samples,
                self_weight: row.own.weight,
            })
            .collect(),
    };
    let events = report.events().into_iter().map(outline).collect();
    OutlineDocument { format: "wperf-calls", version: 1, view, events, warnings }
}
