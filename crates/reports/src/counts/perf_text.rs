//! The table that `perf stat` prints for people, from perf 3 on.
//!
//! A row is `[TIME] [PLACE [CPUS]] COUNT [UNIT] EVENT [CGROUP] [# COMMENT] [(+- N%)] [(N%)]`.

use wperf_profile::Code;

use super::number;
use super::table::{Aggregate, Row, StatOutput, Table, Tool, numbered_lines};

const HEADING: &str = "Performance counter stats for ";

/// Where the reader is in the file.
#[derive(Clone, Copy, PartialEq)]
enum Section {
    Outside,
    Table,
    /// The table of `--summary`, which adds up the intervals before it.
    Summary,
}

pub fn parse(text: &str) -> StatOutput {
    let mut output = StatOutput::of(Tool::Perf);
    let mut section = Section::Outside;
    let mut lines = numbered_lines(text).peekable();
    while let Some((line, text)) = lines.next() {
        if let Some((_, target)) =
            text.split_once(HEADING).filter(|(_, target)| !is_windowsperfs(target))
        {
            section = if output.is_in_intervals() { Section::Summary } else { Section::Table };
            if section == Section::Table {
                output.begin(line);
            }
            output.tables.last_mut().into_iter().for_each(|table| read_heading(target, table));
        } else if output.tables.last_mut().and_then(|table| read_footer(text, table)).is_some() {
            section = Section::Outside;
        } else if !text.is_empty() && (section == Section::Table || is_interval(text)) {
            let is_cut = section == Section::Table && lines.peek().is_none();
            if is_cut || read_row(line, text, &mut output).is_none() && looks_like_row(text) {
                output.skip(line);
            }
        }
    }
    if section == Section::Table {
        let warning =
            "The table has no end: perf died or the file is cut, so events may be missing.";
        output.warnings.push(Code::Unfinished.with(warning));
    }
    output.finish()
}

/// WindowsPerf begins its tables with the same words.
fn is_windowsperfs(target: &str) -> bool {
    ["core ", "DSU cluster "].iter().any(|place| target.starts_with(place))
}

/// Reads `'sleep 1' (3 runs):`.
fn read_heading(text: &str, table: &mut Table) {
    let text = text.strip_suffix(':').unwrap_or(text);
    let repeated = text.strip_suffix(" runs)").and_then(|text| text.rsplit_once(" ("));
    table.runs = repeated.and_then(|(_, runs)| runs.parse().ok());
    table.target = Some(repeated.map_or(text, |(target, _)| target).into());
}

/// Reads `0.0555 +- 0.0009 seconds time elapsed ( +- 1.64% )`, or the user or system time.
fn read_footer(text: &str, table: &mut Table) -> Option<()> {
    let (figures, kind) = text.split_once(" seconds ")?;
    let seconds = Some(number::decimal(figures.split_whitespace().next()?)?);
    let mut notes = Row::default();
    match read_notes(kind, &mut notes) {
        "time elapsed" => (table.elapsed, table.elapsed_spread) = (seconds, notes.spread),
        "user" => table.user = seconds,
        "sys" => table.system = seconds,
        _ => return None,
    }
    Some(())
}

/// CSV with a space for its separator has a time too, but never pads its columns.
fn is_interval(text: &str) -> bool {
    let (time, rest) = next_word(text);
    number::timestamp(time).is_some() && rest.contains("   ")
}

fn looks_like_row(text: &str) -> bool {
    let word = next_word(text).0;
    // Each line of `--table` is a time and its deviation.
    let is_measurement = text.contains(") #");
    (word.starts_with(|c: char| c.is_ascii_digit() || c == '<') && !is_measurement)
        || Aggregate::from_label(word).is_some()
}

fn read_row(line: usize, text: &str, output: &mut StatOutput) -> Option<()> {
    let mut row = Row::default();
    let text = read_notes(text, &mut row);
    let (text, comment) = split_comment(text);
    row.comment = number::comment(comment);
    let (first, rest) = next_word(text);
    row.time = number::timestamp(first);
    let text = read_place(if row.time.is_some() { rest } else { text }, &mut row);
    if text.trim().is_empty() {
        // A second comment has a line of its own, and takes the notes of its row with it.
        let last = output.tables.last_mut()?.rows.last_mut()?;
        (last.running, last.spread) = (last.running.or(row.running), last.spread.or(row.spread));
        return Some(());
    }
    let (count, rest) = next_count(text);
    row.value = number::count(count)?;
    read_names(rest, &mut row)?;
    output.push(line, row);
    Some(())
}

/// Takes `( +- 4.11% )`, `(37.55%)` and the older `[37.55%]` from the end of `text`.
fn read_notes<'a>(mut text: &'a str, row: &mut Row) -> &'a str {
    while let Some((rest, note)) =
        text.strip_suffix([')', ']']).and_then(|text| text.rsplit_once(['(', '[']))
    {
        let spread = note.trim_start().strip_prefix("+-");
        let Some(percent) = number::percent(spread.unwrap_or(note)) else { break };
        *(if spread.is_some() { &mut row.spread } else { &mut row.running }) = Some(percent);
        text = rest.trim_end();
    }
    text
}

fn split_comment(text: &str) -> (&str, &str) {
    match text.strip_prefix('#') {
        Some(comment) => ("", comment),
        // A thread's name may hold a `#` too, but is followed by its id.
        None => (text.rsplit_once(" #"))
            .filter(|(_, after)| after.is_empty() || after.starts_with(' ') || !after.contains('-'))
            .unwrap_or((text, "")),
    }
}

/// Takes `CPU3`, `S0-C1  2` or `Web Content-4211` from the start of `text`.
fn read_place<'a>(text: &'a str, row: &mut Row) -> &'a str {
    /// The kernel's names for threads have at most 15 bytes.
    const MOST_WORDS: usize = 8;
    let text = text.trim_start();
    let mut rest = text;
    for _ in 0..MOST_WORDS {
        rest = next_word(rest).1;
        let Some(mut place) = Aggregate::from_label(&text[..text.len() - rest.len()]) else {
            continue;
        };
        if let Aggregate::Cpus { count, .. } = &mut place {
            let (cpus, after) = next_word(rest);
            if after.trim().is_empty() || starts_with_count(after) {
                (*count, rest) = (cpus.parse().ok(), after);
            }
        }
        // An event's name may end as a thread's does, in `-1`.
        if starts_with_count(rest) || !starts_with_count(text) {
            row.place = place;
            return rest;
        }
    }
    text
}

fn starts_with_count(text: &str) -> bool {
    number::count(next_count(text).0).is_some()
}

/// Reads `[UNIT] EVENT [CGROUP]`, or the older `EVENT (UNIT)`.
fn read_names(text: &str, row: &mut Row) -> Option<()> {
    let (first, after_first) = next_word(text);
    let (second, after_second) = next_word(after_first);
    let bracketed = second.strip_prefix('(').and_then(|unit| unit.strip_suffix(')'));
    // A unit keeps close to its count and its event. An event's column is wide, and padded.
    let is_close = !text.starts_with("  ") && !after_first.starts_with("      ");
    let (event, unit, rest) = match bracketed {
        Some(unit) => (first, Some(unit), after_second),
        None if !second.is_empty() && is_close => (second, Some(first), after_second),
        None => (first, None, after_first),
    };
    let (cgroup, rest) = next_word(rest);
    if !event.starts_with(char::is_alphanumeric) || number::count(event).is_some() {
        return None;
    }
    // With `--no-merge`, each device's row has its PMU there.
    let pmu = cgroup.strip_prefix('[').and_then(|pmu| pmu.strip_suffix(']'));
    row.event = pmu.map_or_else(|| event.into(), |pmu| format!("{pmu}/{event}/"));
    row.unit = unit.map(String::from);
    row.cgroup = (!cgroup.is_empty() && pmu.is_none()).then(|| cgroup.into());
    rest.trim().is_empty().then_some(())
}

/// The first word of `text`, and all that follows it. A no-break space is part of a number.
fn next_word(text: &str) -> (&str, &str) {
    let text = text.trim_ascii_start();
    text.split_at(text.find([' ', '\t']).unwrap_or(text.len()))
}

/// Like [`next_word`], for a count that may have spaces in it: `<not counted>` or `1 234,56`.
fn next_count(text: &str) -> (&str, &str) {
    let text = text.trim_ascii_start();
    if let Some(end) = text.strip_prefix("<not ").and_then(|_| text.find('>')) {
        return text.split_at(end + 1);
    }
    let is_group = |word: &str| {
        let digits = word.split(['.', ',']).next().unwrap_or_default();
        digits.len() == 3 && number::is_digits(digits)
    };
    let mut rest = next_word(text).1;
    while !rest.starts_with("  ") && is_group(next_word(rest).0) {
        rest = next_word(rest).1;
    }
    text.split_at(text.len() - rest.len())
}
