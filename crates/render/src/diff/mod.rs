//! A comparison as text. Its JSON is the comparison itself.

use wperf_analysis::diff::{
    Basis, Change, Comparison, CountDiff, EventDiff, FunctionDiff, Verdict,
};
use wperf_profile::WeightUnit;
use wperf_profile::text::printable;

use crate::number::with_commas;
use crate::table::Align::{Left, Right};
use crate::table::Table;

/// The most lines to show for each function.
const MAX_LINES: usize = 10;

/// The tables of `comparison`. Functions that changed beyond noise always show their lines; with
/// `annotate`, all that are shown do.
pub fn diff_text(comparison: &Comparison, max_rows: usize, annotate: bool) -> String {
    let events = comparison.events.iter().map(|each| event(each, max_rows, annotate));
    let counts = (!comparison.counts.is_empty()).then(|| counts(&comparison.counts));
    let sides =
        format!("before: {}\nafter:  {}\n", side(&comparison.before), side(&comparison.after));
    [sides].into_iter().chain(events).chain(counts).collect::<Vec<_>>().join("\n")
}

fn side(files: &[String]) -> String {
    match files {
        [first, _, ..] => format!("{} and {} more", printable(first), files.len() - 1),
        _ => printable(&files.concat()).into(),
    }
}

fn event(event: &EventDiff, max_rows: usize, annotate: bool) -> String {
    let in_time = event.unit == WeightUnit::Nanoseconds.name();
    let (before, after) = if in_time { ("before ms", "after ms") } else { ("before", "after") };
    let figures = [before, after, "change", "before %", "after %"].map(|header| (header, Right));
    let mut table = Table::new(&[&figures[..], &[("verdict", Left), ("symbol", Left)]].concat());
    let mut row = |change: &Change, label: String| {
        let cost = |cost: f64| if in_time { amount(cost / 1e6, 1) } else { amount(cost, 0) };
        table.row([
            cost(change.before.cost),
            cost(change.after.cost),
            growth(change.change_percent, change.after.cost),
            format!("{:.2}", change.before.percent),
            format!("{:.2}", change.after.percent),
            mark(change.verdict).into(),
            label,
        ]);
    };
    for function in event.functions.iter().take(max_rows) {
        row(&function.change, function.symbol.clone());
        if annotate || function.change.verdict.is_real() {
            lines(function, annotate).for_each(|(change, label)| row(change, label));
        }
    }
    row(&event.total, "(total)".into());

    let real = event.functions.iter().filter(|function| function.change.verdict.is_real()).count();
    let outcome = match real {
        0 => "No function changed".into(),
        1 => "1 function changed".into(),
        real => format!("{real} functions changed"),
    };
    let basis = match event.basis {
        Basis::Share => {
            "by share. To judge costs and the total, give a folder of runs for each side"
        }
        Basis::Cost => "by cost, against the spread of the runs",
    };
    format!("{}:\n{table}\n{outcome} beyond noise, judged {basis}.\n", printable(&event.name))
}

fn lines(function: &FunctionDiff, all: bool) -> impl Iterator<Item = (&Change, String)> {
    let shown = function.lines.iter().filter(move |line| all || line.change.verdict.is_real());
    shown.take(MAX_LINES).map(|line| {
        let number = line.after_line.or(line.before_line).unwrap_or_default();
        let moved =
            line.before_line.filter(|&old| old != number).map(|old| format!(" (was {old})"));
        (&line.change, format!("  {}:{number}{}", line.file, moved.unwrap_or_default()))
    })
}

fn counts(rows: &[CountDiff]) -> String {
    let mut table = Table::new(&[
        ("before", Right),
        ("after", Right),
        ("change", Right),
        ("verdict", Left),
        ("event name", Left),
    ]);
    for row in rows {
        let decimals = if row.before.fract() == 0.0 && row.after.fract() == 0.0 { 0 } else { 2 };
        let (before, after) = (amount(row.before, decimals), amount(row.after, decimals));
        let growth = growth(row.change_percent, row.after);
        table.row([&before, &after, &growth, mark(row.verdict), &row.name]);
    }
    let note = "\n? One run cannot tell this event's change from noise. Count with `stat -r 5`.\n";
    let has_unjudged = rows.iter().any(|row| row.verdict == Verdict::Unjudged);
    format!("counts:\n{table}{}", if has_unjudged { note } else { "" })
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
