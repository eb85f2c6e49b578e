//! The tree and callers views, as text and as JSON.

use serde::Serialize;
use wperf_analysis::Cost;
use wperf_analysis::query::{self, EventRows, View};

use super::header::banner;
use super::report::Report;
use crate::number::six_digits;
use crate::table::Align::{Left, Right};
use crate::table::Table;

/// Rows that would begin further in show their depth as a number, so that they stay on the screen.
const MAX_INDENT: usize = 72;

/// Which way to read the stacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
enum Direction {
    /// From the outermost function to those that it called.
    Tree,
    /// From the sampled function to those that called it.
    Callers,
}

/// What `--view tree --json` and `--view callers --json` print.
#[derive(Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct OutlineDocument<'a> {
    /// Always `wperf-calls`.
    format: &'static str,
    /// Raised when a key is removed or changes its meaning.
    version: u32,
    view: Direction,
    events: Vec<EventOutline<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

#[derive(Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
struct EventOutline<'a> {
    name: &'a str,
    samples: u64,
    weight: u64,
    /// In reading order: the deeper rows that follow a row belong to it.
    rows: Vec<Row<'a>>,
}

#[derive(Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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

/// A section for each event, without the branches that the query left out.
pub fn outline_text(report: &Report) -> String {
    let (title, arrow) = match report.query.view {
        View::Callers => ("callers", "<- "),
        _ => ("call tree", ""),
    };
    let section = |event: &EventRows| {
        let percent = |cost: Cost| match cost.samples {
            0 => String::new(),
            _ => format!("{:.2}", cost.percent_of(event.total)),
        };
        let mut table =
            Table::new(&[("total", Right), ("self", Right), ("count", Right), ("symbol", Left)]);
        for (row, guides) in event.rows.iter().zip(guides(&event.rows)) {
            let arrow = if row.depth == 0 { "" } else { arrow };
            let label = format!("{guides}{arrow}{}", row.name);
            table.row([percent(row.cost), percent(row.own), row.cost.samples.to_string(), label]);
        }
        let title = format!("{title} down to {}%", report.query.min_percent);
        format!("{}{table}", banner(event, &title))
    };
    report.answer.events.iter().map(section).collect::<Vec<_>>().join("\n")
}

/// What goes before each row's name. Lines join siblings; an only child moves in by one column,
/// since most of a deep stack is a chain of those.
fn guides(rows: &[query::Row]) -> Vec<String> {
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
    let guide = |(row, has_later): (&query::Row, bool)| {
        let (own, beneath) = match (has_later, above.len() > row.depth) {
            _ if row.depth == 0 => ("", ""),
            (true, _) => ("|- ", "|  "),
            (false, true) => ("`- ", "   "),
            (false, false) => (" ", " "),
        };
        above.truncate(row.depth);
        let guide = above[..above.len().min(MAX_INDENT + 1)].concat() + own;
        above.push(beneath);
        match guide.get(..MAX_INDENT) {
            Some(start) => format!("{start}[{}] ", row.depth),
            None => guide,
        }
    };
    rows.iter().zip(has_later_sibling).map(guide).collect()
}

/// The same rows as [`outline_text`] shows.
pub fn outline_document<'a>(report: &Report<'a>) -> OutlineDocument<'a> {
    let outline = |event: &'a EventRows| EventOutline {
        name: &event.event.name,
        samples: event.total.samples,
        weight: event.total.weight,
        rows: (event.rows.iter())
            .map(|row| Row {
                depth: row.depth,
                symbol: &row.name,
                percent: six_digits(row.percent),
                samples: row.cost.samples,
                weight: row.cost.weight,
                self_samples: row.own.samples,
                self_weight: row.own.weight,
            })
            .collect(),
    };
    OutlineDocument {
        format: "wperf-calls",
        version: 1,
        view: if report.query.view == View::Callers { Direction::Callers } else { Direction::Tree },
        events: report.answer.events.iter().map(outline).collect(),
        warnings: report.warnings(),
    }
}
