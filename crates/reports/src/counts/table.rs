//! Counts as a tool printed them.

use std::fmt::{self, Display};

use wperf_profile::{Code, Diagnostic};

/// All that one file of stat output says.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StatOutput {
    /// Who printed it.
    pub tool: Tool,
    /// One table for each run that was appended, or each time that simpleperf printed.
    pub tables: Vec<Table>,
    /// The tool's own warnings, and what could not be read.
    pub warnings: Vec<Diagnostic>,
    /// Whether the tool said that events shared counters, without saying which or for how long.
    pub is_multiplexed: bool,
    /// The first line that looks like a count and is none, and the number of such lines.
    unreadable: Option<(usize, usize)>,
    /// Whether each run begins with `# started on`.
    pub(super) has_headings: bool,
}

/// A program that prints counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tool {
    /// Linux perf, which scales the count of an event that shared its counter.
    #[default]
    Perf,
    /// Android's simpleperf, which does not.
    Simpleperf,
}

/// The counts of one run. Times are in seconds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    /// The line at which it begins, counting from 1.
    pub line: usize,
    /// What was measured, in the tool's words: `'sleep 1'`, `process id '42'`.
    pub target: Option<String>,
    /// The number of runs of which it is the mean.
    pub runs: Option<u32>,
    /// Its rows, in order.
    pub rows: Vec<Row>,
    /// How long it lasted.
    pub elapsed: Option<f64>,
    /// The standard error of `elapsed`, in percent.
    pub elapsed_spread: Option<f64>,
    /// The target's time in its own code.
    pub user: Option<f64>,
    /// The target's time in the kernel.
    pub system: Option<f64>,
}

/// One event's count in one place.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    /// The end of its interval, in seconds from the start.
    pub time: Option<f64>,
    /// Where it was counted.
    pub place: Aggregate,
    /// The control group that it was limited to.
    pub cgroup: Option<String>,
    /// The event, as printed.
    pub event: String,
    /// The count.
    pub value: Value,
    /// The unit of the count, such as `msec`.
    pub unit: Option<String>,
    /// The percentage of the time for which it had a counter.
    pub running: Option<f64>,
    /// The standard error of a mean, in percent.
    pub spread: Option<f64>,
    /// The figure that the tool derived from it.
    pub comment: Option<Comment>,
}

/// Where an event was counted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Aggregate {
    /// Everywhere that was measured.
    #[default]
    All,
    /// One logical CPU.
    Cpu(u32),
    /// A socket, die, core, cache or node.
    Cpus {
        /// The tool's label, such as `S0-C1`.
        label: String,
        /// The number of logical CPUs in it.
        count: Option<u32>,
    },
    /// A thread, as `NAME-TID`.
    Thread(String),
    /// A thread's time on one logical CPU.
    ThreadOnCpu(String, u32),
}

impl Aggregate {
    /// The place that perf calls `CPU3`, `S0-D0-C1`, `N0` or `python3-4211`.
    pub(super) fn from_label(label: &str) -> Option<Self> {
        let numbered = |part: &str| {
            let kind = part.trim_end_matches(|c: char| c.is_ascii_digit());
            kind.len() < part.len() && ["S", "D", "C", "N", "L", "ID", "CLS"].contains(&kind)
        };
        if let Some(cpu) = label.strip_prefix("CPU").and_then(|cpu| cpu.parse().ok()) {
            Some(Self::Cpu(cpu))
        } else if label.split('-').all(numbered) {
            Some(Self::Cpus { label: label.into(), count: None })
        } else {
            let (name, tid) = label.rsplit_once('-')?;
            (!name.is_empty() && tid.parse::<u32>().is_ok()).then(|| Self::Thread(label.into()))
        }
    }
}

impl Display for Aggregate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => Ok(()),
            Self::Cpu(cpu) => write!(f, "CPU{cpu}"),
            Self::Cpus { label, .. } | Self::Thread(label) => f.write_str(label),
            Self::ThreadOnCpu(thread, cpu) => write!(f, "{thread} CPU{cpu}"),
        }
    }
}

/// A count, or why there is none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Value {
    /// A whole number.
    Whole(u64),
    /// A number with a fraction: a time, an energy or a mean.
    Fractional(f64),
    /// It never had a counter, or the target never ran.
    #[default]
    NotCounted,
    /// The machine cannot count it.
    NotSupported,
}

impl Value {
    /// The count, if there is one.
    pub fn number(self) -> Option<f64> {
        match self {
            Self::Whole(count) => Some(count as f64),
            Self::Fractional(count) => Some(count),
            Self::NotCounted | Self::NotSupported => None,
        }
    }
}

/// A figure that the tool derived, such as 0.26 `insn per cycle`.
#[derive(Clone, Debug, PartialEq)]
pub struct Comment {
    /// The figure.
    pub value: f64,
    /// What it is.
    pub unit: String,
}

impl StatOutput {
    pub(super) fn of(tool: Tool) -> Self {
        Self { tool, ..Self::default() }
    }

    /// Runs appended from standard error have no heading, and show only as rows that repeat.
    pub(super) fn split_repeats(mut self) -> Self {
        let [Table { line, rows, .. }] = &self.tables[..] else { return self };
        let same = |a: &Row, b: &Row| {
            a.time.is_none() && (&a.place, &a.cgroup, &a.event) == (&b.place, &b.cgroup, &b.event)
        };
        if !self.has_headings
            && let Some(len) = (1..rows.len()).find(|&at| same(&rows[at], &rows[0]))
            && rows.len().is_multiple_of(len)
            && rows.iter().zip(&rows[len..]).all(|(a, b)| same(a, b))
        {
            let table = |rows: &[Row]| Table { line: *line, rows: rows.into(), ..Table::default() };
            self.tables = rows.chunks(len).map(table).collect();
        }
        self
    }

    /// Begins a table at `line`.
    pub(super) fn begin(&mut self, line: usize) {
        self.tables.last_mut().into_iter().for_each(|table| table.rows.shrink_to_fit());
        self.tables.push(Table { line, ..Table::default() });
    }

    /// Adds a row to the last table, or to a new one if it cannot belong there.
    pub(super) fn push(&mut self, line: usize, row: Row) {
        let follows =
            |last: &Row| last.time.is_some() == row.time.is_some() && last.time <= row.time;
        if !self.tables.last().is_some_and(|table| table.rows.last().is_none_or(follows)) {
            self.begin(line);
        }
        if let Some(table) = self.tables.last_mut() {
            table.rows.push(row);
        }
    }

    /// Whether the last row belongs to an interval. Rows with no time then only sum those up.
    pub(super) fn is_in_intervals(&self) -> bool {
        let last_row = self.tables.last().and_then(|table| table.rows.last());
        last_row.is_some_and(|row| row.time.is_some())
    }

    /// Notes a line that looks like a count and cannot be read as one.
    pub(super) fn skip(&mut self, line: usize) {
        self.unreadable.get_or_insert((line, 0)).1 += 1;
    }

    pub(super) fn finish(mut self) -> Self {
        if let Some((first, count)) = self.unreadable.take() {
            let lines = match count - 1 {
                0 => format!("Line {first} looks like a count, but is"),
                more => format!("Line {first} and {more} more look like counts, but are"),
            };
            self.warnings
                .push(Code::Damaged.with(format!("{lines} damaged or cut short, and left out.")));
        }
        self
    }
}

/// The lines of `text`, trimmed and numbered from 1. Old devices end lines in `\r\r\n`, and files
/// that were joined have a byte-order mark at each seam.
pub(super) fn numbered_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    /// No row is nearly this long, and the fields of a line are all held at once.
    const MAX_LEN: usize = 1 << 20;
    let lines = text.split(line_end(text)).map(|line| line.trim_start_matches('\u{feff}').trim());
    (1..).zip(lines.map(|line| &line[..line.floor_char_boundary(MAX_LEN)]))
}

pub(super) fn line_end(text: &str) -> char {
    if text.contains('\n') { '\n' } else { '\r' }
}
