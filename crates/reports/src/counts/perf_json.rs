//! The output of `perf stat -j`: one object a line, unless a tool such as `jq` has laid it out anew.

use serde_json::{Map, Value as Json};

use super::number;
use super::table::{Aggregate, Comment, Row, StatOutput, Tool, Value, numbered_lines};

const COUNT: &str = "\"counter-value\"";

pub fn parse(text: &str) -> StatOutput {
    let mut output = StatOutput::of(Tool::Perf);
    let whole = text.trim_start_matches('\u{feff}').trim();
    let is_array = whole.starts_with('[') && whole.ends_with(']');
    if is_array || !numbered_lines(text).any(|(_, text)| is_count(text)) {
        return parse_reformatted(text);
    }
    for (line, text) in numbered_lines(text) {
        if text.starts_with("# started on") {
            output.begin(line);
            output.has_headings = true;
        } else if is_count(text) {
            add_row(&mut output, line, text);
        }
    }
    output.split_repeats().finish()
}

/// Objects that span lines, or stand in an array. None has another inside it.
fn parse_reformatted(text: &str) -> StatOutput {
    let (mut output, mut line) = (StatOutput::of(Tool::Perf), 1);
    if !text.trim_start_matches('\u{feff}').trim_start().starts_with(['{', '[']) {
        return output;
    }
    for part in text.split_inclusive('}') {
        line += part.matches('\n').count();
        if let Some(object) = part.find('{').map(|at| &part[at..]).filter(|it| is_count(it)) {
            add_row(&mut output, line, object);
        }
    }
    output.split_repeats().finish()
}

fn add_row(output: &mut StatOutput, line: usize, object: &str) {
    match read_row(object) {
        Some(row) if row.time.is_none() && output.is_in_intervals() => {}
        Some(row) => output.push(line, row),
        None => output.skip(line),
    }
}

fn is_count(text: &str) -> bool {
    text.starts_with('{') && text.contains(COUNT)
}

fn read_row(text: &str) -> Option<Row> {
    let object: Map<String, Json> = serde_json::from_str(&repair(text)).ok()?;
    // perf's versions differ in which numbers they quote.
    let text = |key: &str| {
        let field = object.get(key)?;
        let text = field.as_str().map_or_else(|| field.to_string(), String::from);
        (!text.is_empty()).then_some(text)
    };
    let figure = |key: &str| number::decimal(&text(key)?);
    let set = ["core", "cluster", "cache", "die", "socket", "node"].into_iter().find_map(text);
    let place = if let Some(label) = set {
        let count = text("aggregate-number").or_else(|| text("counters"));
        Aggregate::Cpus { label, count: count.and_then(|count| count.parse().ok()) }
    } else if let Some(cpu) = text("cpu") {
        Aggregate::Cpu(cpu.parse().ok()?)
    } else {
        text("thread").map_or(Aggregate::All, Aggregate::Thread)
    };
    let value = number::count(&text("counter-value")?)?;
    let comment = figure("metric-value").zip(text("metric-unit"));
    Some(Row {
        time: object.get("interval").and_then(Json::as_f64),
        place,
        cgroup: text("cgroup"),
        event: text("event")?,
        value,
        unit: text("unit"),
        running: Some(figure("pcnt-running")?),
        spread: figure("variance"),
        comment: (comment.filter(|_| value != Value::NotCounted))
            .map(|(value, unit)| Comment { value, unit }),
    })
}

/// Corrects what perf gets wrong: the locale's decimal comma, `nan`, and a missing brace.
fn repair(text: &str) -> String {
    let unclosed = text.strip_suffix(',').map(|open| format!("{open}}}"));
    let mut json = String::with_capacity(text.len());
    for (index, part) in unclosed.as_deref().unwrap_or(text).split('"').enumerate() {
        json.push_str(if index == 0 { "" } else { "\"" });
        let is_quoted = index % 2 == 1;
        match part.split_once(',') {
            _ if is_quoted => json.push_str(part),
            Some((whole, rest)) if rest.starts_with(|c: char| c.is_ascii_digit()) => {
                json.extend([whole, ".", rest]);
            }
            _ => json.push_str(
                &part.replace("-nan", "nan").replace("inf", "nan").replace("nan", "null"),
            ),
        }
    }
    json
}
