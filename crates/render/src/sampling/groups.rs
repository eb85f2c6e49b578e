//! The views of processes, threads, modules, files and lines, as text and as JSON.

use serde::Serialize;
use wperf_analysis::query::{self, EventRows, View};

use super::header::banner;
use super::report::{Report, SourceText};
use super::text::{NO_FILE, tidy};
use crate::number::six_digits;
use crate::table::Align::{Left, Right};
use crate::table::Table;

/// A compiler's command line can fill a screen. Its ends say the most: the program and the file.
const MAX_COMMAND_WIDTH: usize = 120;

/// What `--json` prints with `--view processes`, `threads`, `modules`, `files` or `lines`.
#[derive(Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct GroupsDocument<'a> {
    /// Always `wperf-groups`.
    format: &'static str,
    /// Raised when a key is removed or changes its meaning.
    version: u32,
    /// `processes`, `threads`, `modules`, `files` or `lines`.
    view: &'static str,
    /// Whether each row includes all that its code called.
    inclusive: bool,
    events: Vec<EventGroups<'a>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

#[derive(Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
struct EventGroups<'a> {
    name: &'a str,
    /// What weights count: `events`, `nanoseconds` or `samples`.
    unit: &'static str,
    samples: u64,
    weight: u64,
    /// Costliest first.
    rows: Vec<Group<'a>>,
}

#[derive(Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
struct Group<'a> {
    /// The name of the process, thread or module, the path of the file, or the line's function.
    name: &'a str,
    /// Its share of the event's weight.
    percent: f64,
    samples: u64,
    weight: u64,
    /// The part in its own code, which is all of it unless the document is inclusive.
    self_samples: u64,
    self_weight: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tid: Option<u32>,
    /// The name of a thread's process.
    #[serde(skip_serializing_if = "Option::is_none")]
    process: Option<&'a str>,
    /// A process's program and arguments. Empty where they were not recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<&'a [String]>,
    /// Where several runs were merged: the run of a process or thread, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    run: Option<u32>,
    /// A line's file. It is absent for a function's code that has no line.
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
}

/// The view's name, and the headers of the columns that follow the figures.
fn layout(view: View) -> (&'static str, &'static [&'static str]) {
    match view {
        View::Processes => ("processes", &["pid", "process", "command"]),
        View::Threads => ("threads", &["pid", "tid", "thread", "process"]),
        View::Modules => ("modules", &["module"]),
        View::Files => ("files", &["file"]),
        _ => ("lines", &["line", "symbol", "source"]),
    }
}

/// A section for each event.
pub fn groups_text(report: &Report, source: SourceText) -> String {
    let (view, inclusive) =
        (report.query.view, report.query.inclusive && report.query.uses_callers());
    let (name, words) = layout(view);
    let figures = if inclusive { &["total", "self", "count"][..] } else { &["overhead", "count"] };
    let columns = figures.iter().map(|&it| (it, Right)).chain(words.iter().map(|&it| (it, Left)));
    let columns: Vec<_> = columns.collect();
    let callees = if inclusive { " with callees" } else { "" };
    let section = |event: &EventRows| {
        let mut table = Table::new(&columns);
        for row in &event.rows {
            let shares = [Some(row.cost), inclusive.then_some(row.own)].into_iter().flatten();
            let shares = shares.map(|cost| format!("{:.2}", cost.percent_of(event.total)));
            table.row(shares.chain([row.cost.samples.to_string()]).chain(cells(view, row, source)));
        }
        let title = format!("top {} {name}{callees}", report.query.max_rows);
        format!("{}{table}", banner(event, &title))
    };
    report.answer.events.iter().map(section).collect::<Vec<_>>().join("\n")
}

fn cells(view: View, row: &query::Row, source: SourceText) -> Vec<String> {
    let name = row.name.clone();
    let task = row.task.clone().unwrap_or_default();
    let [pid, tid] = [row.task.as_ref().map(|task| task.pid), task.tid]
        .map(|id| id.map_or("-".into(), |id| id.to_string()));
    match (view, &row.location) {
        (View::Processes, _) => vec![pid, name, without_middle(&task.command.join(" "))],
        (View::Threads, _) => vec![pid, tid, name, task.process_name],
        (View::Lines, Some(line)) => {
            vec![line.to_string(), name, tidy(&source(line).unwrap_or_default())]
        }
        (View::Lines, None) => vec![NO_FILE.into(), name],
        _ => vec![name],
    }
}

fn without_middle(command: &str) -> String {
    let characters: Vec<char> = command.chars().collect();
    if characters.len() <= MAX_COMMAND_WIDTH {
        return command.into();
    }
    let (start, end) = (MAX_COMMAND_WIDTH / 2, characters.len() - MAX_COMMAND_WIDTH / 2);
    format!(
        "{} ... {}",
        String::from_iter(&characters[..start]),
        String::from_iter(&characters[end..])
    )
}

/// The same rows as [`groups_text`] shows.
pub fn groups_document<'a>(report: &Report<'a>) -> GroupsDocument<'a> {
    let is_merged = !report.profile.other_runs.is_empty();
    let group = |row: &'a query::Row| {
        let (task, line) = (row.task.as_ref(), row.location.as_ref());
        Group {
            name: &row.name,
            percent: six_digits(row.percent),
            samples: row.cost.samples,
            weight: row.cost.weight,
            self_samples: row.own.samples,
            self_weight: row.own.weight,
            pid: task.map(|task| task.pid),
            tid: task.and_then(|task| task.tid),
            process: task.filter(|task| task.tid.is_some()).map(|task| &*task.process_name),
            command: task.filter(|task| task.tid.is_none()).map(|task| &*task.command),
            run: task.filter(|_| is_merged).map(|task| u32::from(task.run) + 1),
            file: line.map(|line| &*line.file.path),
            line: line.map(|line| line.number),
        }
    };
    let events = report.answer.events.iter().map(|event| EventGroups {
        name: &event.event.name,
        unit: event.event.unit.name(),
        samples: event.total.samples,
        weight: event.total.weight,
        rows: event.rows.iter().map(group).collect(),
    });
    GroupsDocument {
        format: "wperf-groups",
        version: 1,
        view: layout(report.query.view).0,
        inclusive: report.query.inclusive,
        events: events.collect(),
        warnings: report.warnings(),
    }
}
