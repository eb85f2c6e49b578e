//! The output of `simpleperf stat`, as text or with `--csv`.
//!
//! A row is `[THREAD PID TID] [CPU] COUNT EVENT # COMMENT [(N%)]`.

use wperf_profile::Code;

use super::fields::Splitter;
use super::number;
use super::table::{Aggregate, Comment, Row, StatOutput, Tool, Value, numbered_lines};

const HEADING: &str = "Performance counter statistics";
const MULTIPLEXING_WARNING: &str = "It seems the number of hardware events";

pub fn parse(text: &str) -> StatOutput {
    let mut output = StatOutput::of(Tool::Simpleperf);
    let (mut within_table, mut within_message) = (false, false);
    let (mut is_csv, mut has_cpu) = (false, false);
    let mut splitter = Splitter::new(b',');
    let mut lines = numbered_lines(text).peekable();
    while let Some((line, text)) = lines.next() {
        let is_whole = lines.peek().is_some();
        let continues_message = std::mem::take(&mut within_message);
        let row = match (within_table && is_whole, is_csv) {
            (false, _) => None,
            (true, true) => read_csv_row(&splitter.split(text)),
            (true, false) => read_text_row(text, has_cpu),
        };
        let unquoted = text.trim_start_matches('"');
        if let Some(end) = unquoted.strip_prefix(HEADING).filter(|end| is_end_of_heading(end)) {
            (within_table, is_csv) = (true, end != ":");
            output.begin(line);
        } else if let Some(time) = unquoted.strip_prefix("Total test time") {
            within_table = false;
            let seconds = time.split([':', ',', ' ', '"']).find_map(number::decimal);
            output.tables.last_mut().into_iter().for_each(|table| table.elapsed = seconds);
        } else if let Some(message) = logged_message(unquoted) {
            within_message = true;
            output.is_multiplexed |= message.starts_with(MULTIPLEXING_WARNING);
            output.warnings.push(Code::FromOtherTool.with(format!("simpleperf warned: {message}")));
        } else if let Some(row) = row {
            output.push(line, row);
        } else if text.starts_with('#') {
            has_cpu = text.split_whitespace().any(|title| title == "cpu");
        } else if continues_message && !text.is_empty() {
            within_message = true;
            output
                .warnings
                .last_mut()
                .into_iter()
                .for_each(|last| last.message.extend([" ", text]));
        } else if within_table && !text.trim_matches([',', '"']).is_empty() {
            output.skip(line);
        }
    }
    if within_table {
        let warning = "The table has no end: simpleperf died or the file is cut.";
        output.warnings.push(Code::Unfinished.with(warning));
    }
    output.finish()
}

/// A spreadsheet adds empty fields to the CSV's one comma.
fn is_end_of_heading(end: &str) -> bool {
    end == ":" || end.contains(',') && end.trim_matches([',', '"']).is_empty()
}

/// The message of `simpleperf W cmd_stat.cpp:946] It seems ...`.
fn logged_message(text: &str) -> Option<&str> {
    let logged = text.strip_prefix("simpleperf W ").or_else(|| text.strip_prefix("simpleperf E "));
    Some(logged?.split_once("] ")?.1)
}

fn read_text_row(text: &str, has_cpu: bool) -> Option<Row> {
    let (columns, notes) = text.rsplit_once('#')?;
    let mut words: Vec<&str> = columns.split_whitespace().collect();
    let (event, count) = (words.pop()?, words.pop()?);
    let cpu = if has_cpu { Some(words.pop()?.parse().ok()?) } else { None };
    let mut row = row(count, event, place(&words, " ", cpu)?)?;
    let (comment, brackets) = notes.split_once('(').unwrap_or((notes, ""));
    row.comment = number::comment(comment);
    row.running = brackets.split(['(', ')']).find_map(number::percent);
    Some(row)
}

fn read_csv_row(fields: &[&str]) -> Option<Row> {
    let is_event = |field: &str| field.starts_with(char::is_alphabetic);
    let at = fields.windows(2).position(|pair| count(pair[0]).is_some() && is_event(pair[1]))?;
    let (before, [count, event, notes @ ..]) = fields.split_at(at) else { return None };
    // There is no line of titles. A thread has two numbers, and a CPU one.
    let numbers = before.iter().rev().take_while(|field| number::is_digits(field)).count();
    let place = match before.split_last() {
        Some((cpu, thread)) if numbers % 2 == 1 => place(thread, ",", Some(cpu.parse().ok()?)),
        _ => place(before, ",", None),
    };
    let mut row = row(count, event, place?)?;
    if let [value, unit, ..] = notes {
        let unit = if value.ends_with('%') { format!("% {unit}") } else { (*unit).into() };
        let value = number::decimal(value.trim_end_matches('%'));
        row.comment = value.map(|value| Comment { value, unit });
    }
    let bracketed = notes.iter().filter_map(|note| note.strip_prefix('(')?.strip_suffix(')'));
    row.running = bracketed.filter_map(number::percent).next();
    Some(row)
}

/// `thread` is empty, or the parts of a name and then two ids.
fn place(thread: &[&str], joint: &str, cpu: Option<u32>) -> Option<Aggregate> {
    let thread = match thread {
        [] => return Some(cpu.map_or(Aggregate::All, Aggregate::Cpu)),
        [name @ .., _, tid] if number::is_digits(tid) => format!("{}-{tid}", name.join(joint)),
        _ => return None,
    };
    Some(match cpu {
        Some(cpu) => Aggregate::ThreadOnCpu(thread, cpu),
        None => Aggregate::Thread(thread),
    })
}

fn row(printed: &str, event: &str, place: Aggregate) -> Option<Row> {
    let (value, unit) = count(printed)?;
    Some(Row { place, event: event.into(), value, unit: unit.map(String::from), ..Row::default() })
}

fn count(printed: &str) -> Option<(Value, Option<&'static str>)> {
    Some(match printed.strip_suffix("(ms)") {
        Some(time) => (Value::Fractional(number::decimal(time)?), Some("msec")),
        None => (number::count(printed)?, None),
    })
}
