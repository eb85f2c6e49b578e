//! A comparison as text. Its JSON is the comparison itself.

use wperf_analysis::diff::{
    Basis, Change, Comparison, CountDiff, EventDiff, FunctionDiff, Gate, GateOutcome, LineDiff,
    Verdict,
};
use wperf_profile::WeightUnit;
use wperf_profile::text::printable;

use crate::number::with_commas;
use crate::table::Align::{Left, Right};
use crate::table::Table;

/// The most lines to show for each function.
const MAX_LINES: usize = 10;
/// Lines that cannot be judged are shown if they have this fraction of their function's cost.
const LARGE_LINE: f64 = 0.1;

/// The tables of `comparison`. Functions that changed beyond noise always show their lines; with
/// `annotate`, all that are shown do.
pub fn diff_text(comparison: &Comparison, max_rows: usize, annotate: bool) -> String {
    let is_whole = comparison.incomplete_runs.is_empty();
    let mut sides =
        format!("before: {}\nafter:  {}\n", side(&comparison.before), side(&comparison.after));
    for run in &comparison.incomplete_runs {
        sides += &format!("incomplete: {}: {}\n", printable(&run.file), printable(&run.reason));
    }
    let events = comparison.events.iter().map(|each| event(each, max_rows, annotate, is_whole));
    let sections = [sides].into_iter().chain(events).chain(counts(comparison));
    sections.chain(comparison.gate.as_ref().map(gate)).collect::<Vec<_>>().join("\n")
}

fn gate(gate: &Gate) -> String {
    let outcome = match gate.outcome {
        GateOutcome::Passed => "passed",
        GateOutcome::Regressed => "FAILED",
        GateOutcome::Undecided => "CANNOT JUDGE",
    };
    format!("Gate at {}%: {outcome}.\n", gate.limit_percent)
}

fn side(files: &[String]) -> String {
    match files {
        [first, _, ..] => format!("{} and {} more", printable(first), files.len() - 1),
        _ => printable(&files.concat()).into(),
    }
}

fn event(event: &EventDiff, max_rows: usize, annotate: bool, is_whole: bool) -> String {
    let in_time = event.unit == WeightUnit::Nanoseconds.name();
    let (before, after) = if in_time { ("before ms", "after ms") } else { ("before", "after") };
    let figures = [before, after, "change", "before %", "after %"].map(|header| (header, Right));
    let mut table = Table::new(&[&figures[..], &[("verdict", Left), ("symbol", Left)]].concat());
    let cost = |cost: f64| if in_time { amount(cost / 1e6, 1) } else { amount(cost, 0) };
    let mut row = |change: &Change, label: String, [has_before, has_after]: [bool; 2]| {
        let only_if = |is_known: bool, text: String| if is_known { text } else { String::new() };
        table.row([
            only_if(has_before, cost(change.before.cost)),
            only_if(has_after, cost(change.after.cost)),
            only_if(has_before && has_after, growth(change.change_percent, change.after.cost)),
            only_if(has_before, format!("{:.2}", change.before.percent)),
            only_if(has_after, format!("{:.2}", change.after.percent)),
            mark(change.verdict).into(),
            label,
        ]);
    };
    let mut note = "";
    for function in event.functions.iter().take(max_rows) {
        row(&function.change, function.symbol.clone(), [true; 2]);
        for line in shown_lines(function, annotate) {
            let sides = [line.before_line, line.after_line];
            row(&line.change, label(line), sides.map(|it| it.is_some() || !function.lines_shifted));
            if function.lines_shifted {
                note = "? An edit inside a function may have shifted its lines, so each side's are apart.\n";
            }
        }
    }
    row(&event.total, "(total)".into(), [true; 2]);

    let real = event.functions.iter().filter(|function| function.change.verdict.is_real()).count();
    let outcome = match real {
        0 => "No function changed".into(),
        1 => "1 function changed".into(),
        real => format!("{real} functions changed"),
    };
    let basis = match event.basis {
        Basis::Share if !is_whole => "by share. Costs need several runs that succeed, to their end",
        Basis::Share => {
            "by share. To judge costs and the total, give a folder of runs for each side"
        }
        Basis::Cost => "by cost, against the spread of the runs",
    };
    let is_unjudged = |function: &FunctionDiff| function.change.verdict == Verdict::Unjudged;
    let summary = match (event.functions.iter().all(is_unjudged), is_whole) {
        (true, false) => "Nothing is judged, as some runs are incomplete".into(),
        _ if real == 0 && event.functions.iter().any(is_unjudged) => {
            format!("Rows marked ? cannot be judged. No other changed beyond noise, judged {basis}")
        }
        _ => format!("{outcome} beyond noise, judged {basis}"),
    };
    format!("{}:\n{table}\n{summary}.\n{note}", printable(&event.name))
}

fn shown_lines(function: &FunctionDiff, all: bool) -> impl Iterator<Item = &LineDiff> {
    let Change { before, after, verdict, .. } = function.change;
    let is_large = move |line: &Change| {
        line.before.cost + line.after.cost >= LARGE_LINE * before.cost.max(after.cost)
    };
    let stands_out = move |line: &Change| match function.lines_shifted {
        true => is_large(line),
        false => line.verdict.is_real(),
    };
    let is_shown = move |line: &&LineDiff| all || verdict.is_real() && stands_out(&line.change);
    function.lines.iter().filter(is_shown).take(MAX_LINES)
}

fn label(line: &LineDiff) -> String {
    let number = line.after_line.or(line.before_line).unwrap_or_default();
    let moved = line.before_line.filter(|&old| old != number).map(|old| format!(" (was {old})"));
    format!("  {}:{number}{}", line.file, moved.unwrap_or_default())
}

/// The counts and the elapsed time, if there are any.
fn counts(comparison: &Comparison) -> Option<String> {
    let rows: Vec<&CountDiff> = comparison.counts.iter().chain(&comparison.elapsed).collect();
    let is_sampled = comparison.counts.is_empty() || !comparison.events.is_empty();
    let (title, command) = if is_sampled { ("time", "record") } else { ("counts", "stat") };
    let mut table = Table::new(&[
        ("before", Right),
        ("after", Right),
        ("change", Right),
        ("verdict", Left),
        ("event name", Left),
    ]);
    for row in &rows {
        let decimals = if row.before.fract() == 0.0 && row.after.fract() == 0.0 { 0 } else { 2 };
        let (before, after) = (amount(row.before, decimals), amount(row.after, decimals));
        let growth = growth(row.change_percent, row.after);
        table.row([&before, &after, &growth, mark(row.verdict), &row.name]);
    }
    let note = if rows.iter().all(|row| row.verdict != Verdict::Unjudged) {
        String::new()
    } else if comparison.incomplete_runs.is_empty() {
        format!(
            "\n? One run cannot tell this change from noise. Use `{command} -r 5 --data FOLDER`.\n"
        )
    } else {
        "\n? Not judged, as some runs are incomplete.\n".into()
    };
    (!rows.is_empty()).then(|| format!("{title}:\n{table}{note}"))
}

fn amount(value: f64, decimals: usize) -> String {
    let text = format!("{value:.decimals$}");
    let (whole, fraction) = text.split_at(text.find('.').unwrap_or(text.len()));
    whole.parse().map_or_else(|_| whole.into(), with_commas) + fraction
}

fn growth(percent: Option<f64>, after: f64) -> String {
    match percent {
        Some(percent) => format!("{percent:+.1}%"),
        None if after > 0.0 => "new".into(),
        None => String::new(),
    }
}

fn mark(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Hotter => "HOTTER",
        Verdict::Colder => "colder",
        Verdict::Same => "",
        Verdict::Unjudged => "?",
    }
}
