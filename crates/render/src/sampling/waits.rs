//! The view of waits, as text and as JSON.

use std::collections::BTreeMap;

use serde::Serialize;
use wperf_analysis::SourceLocation;
use wperf_analysis::waits::{TimeSplit, WaitCost, WaitPlace, WaitingThread, WaitsView};
use wperf_profile::{IndexSort, WaitKind};

use super::report::Report;
use crate::number::{duration, with_commas};
use crate::table::Align::{Left, Right};
use crate::table::Table;

/// How many functions of a stack, and how many rows under a place, the text shows.
const SHOWN_FRAMES: usize = 4;
const SHOWN_DETAILS: usize = 2;

/// How the time divides, and then the places that wait.
pub fn waits_text(view: &WaitsView) -> String {
    if view.threads.is_empty() {
        return String::new();
    }
    let (idle, active): (Vec<_>, Vec<_>) = view.threads.iter().partition(|thread| thread.is_idle);
    let mut text = format!(
        "In {}, {} spent {}:\n",
        duration(view.elapsed),
        threads(active.len()),
        duration(view.time.total)
    );
    let waiting = view.time.waiting.iter().map(|(kind, &time)| (time, kind.name()));
    let mut parts: Vec<_> = waiting.collect();
    parts.index_sort_by_key(|&(time, _)| std::cmp::Reverse(time));
    let mut split = Table::new(&[("share", Right), ("time", Right), ("state", Left)]);
    for (time, name) in view.time.running.map(|time| (time, "computing")).into_iter().chain(parts) {
        let share = 100.0 * time as f64 / view.time.total.max(1) as f64;
        split.row([&format!("{share:.1}%"), &duration(time), name]);
    }
    text += &split.to_string();
    if !view.places.is_empty() {
        text += &format!("\nWaits that hold the program up:\n{}", table(&view.places));
    }
    if !view.idle_places.is_empty() {
        text += &format!(
            "\nOnly waiting for work ({}):\n{}",
            threads(idle.len()),
            table(&view.idle_places)
        );
    }
    text
}

fn threads(count: usize) -> String {
    format!("{} thread{}", with_commas(count as u64), if count == 1 { "" } else { "s" })
}

fn table(places: &[WaitPlace]) -> Table {
    let mut table = Table::new(&[
        ("total", Right),
        ("count", Right),
        ("longest", Right),
        ("kind", Left),
        ("waits for", Left),
        ("place", Left),
    ]);
    for place in places {
        let object = match &place.objects[..] {
            [] => String::new(),
            [only] => only.name.clone(),
            [first, ..] => format!("{} and others", first.name),
        };
        let WaitCost { total, count, longest } = place.cost;
        let at = path(&place.stack, place.location.as_ref());
        table.row([
            duration(total),
            with_commas(count),
            duration(longest),
            place.kind.name().into(),
            object,
            at,
        ]);
        let caught: u64 = place.sampled.iter().map(|it| it.count).sum();
        for brief in place.sampled.iter().take(SHOWN_DETAILS) {
            let (count, caught) = (with_commas(brief.count), with_commas(caught));
            let (kind, at) = (brief.kind.name(), path(&brief.stack, brief.location.as_ref()));
            let hint =
                format!("  {count} of {caught} such short waits that were caught: {kind} in {at}");
            table.row(["", "", "", "", "", &hint]);
        }
        for waker in place.wakers.iter().take(SHOWN_DETAILS) {
            let WaitingThread { tid, name, .. } = &waker.thread;
            let at = path(&waker.stack, waker.location.as_ref());
            let by = format!("  {} ended by {name} ({tid}) in {at}", duration(waker.cost.total));
            table.row(["", "", "", "", "", &by]);
        }
    }
    table
}

/// Such as `deposit (bank.c:31) <- teller`.
fn path(stack: &[String], location: Option<&SourceLocation>) -> String {
    let mut frames: Vec<String> = stack.iter().take(SHOWN_FRAMES).cloned().collect();
    // What starts a thread says nothing of it.
    while frames.len() > 1 && frames.pop_if(|frame| frame.contains(":libc.so")).is_some() {}
    if let (Some(first), Some(location)) = (frames.first_mut(), location) {
        *first += &format!(" ({location})");
    }
    frames.join(" <- ")
}

/// What `--json` prints with `--view waits`. Times are in nanoseconds.
#[derive(Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct WaitsDocument<'a> {
    /// Always `wperf-waits`.
    format: &'static str,
    /// Raised when a key is removed or changes its meaning.
    version: u32,
    /// From the start of the first thread to the end of the last.
    elapsed: u64,
    /// The sum over the threads that are not idle.
    time: Time,
    /// In order of start.
    threads: Vec<ThreadTime<'a>>,
    /// Those of the threads that are not idle, and then the others, each longest total first.
    places: Vec<Place<'a>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

#[derive(Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
struct Time {
    total: u64,
    /// The part on a core. It is absent where a filter leaves some waits out.
    #[serde(skip_serializing_if = "Option::is_none")]
    running: Option<u64>,
    /// The rest, by the kind of wait.
    #[cfg_attr(feature = "schema", schemars(with = "BTreeMap<String, u64>"))]
    waiting: BTreeMap<WaitKind, u64>,
}

#[derive(Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
struct Thread<'a> {
    pid: u32,
    tid: u32,
    name: &'a str,
}

#[derive(Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
struct ThreadTime<'a> {
    #[serde(flatten)]
    thread: Thread<'a>,
    /// Whether it did little but wait for work.
    idle: bool,
    time: Time,
}

#[derive(Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
struct Figures {
    total: u64,
    count: u64,
    longest: u64,
}

#[derive(Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
struct Code<'a> {
    /// The program's functions, innermost first, without the system's that they called.
    stack: &'a [String],
    /// The line in the first of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
}

#[derive(Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
struct Place<'a> {
    /// `lock`, `condition`, `sleep`, `pipe_or_socket`, `file`, `child`, `page_fault`, `runnable`
    /// (with no core) or `unknown`.
    #[cfg_attr(feature = "schema", schemars(with = "String"))]
    kind: WaitKind,
    /// Whether these are the waits of idle threads.
    idle: bool,
    #[serde(flatten)]
    figures: Figures,
    #[serde(flatten)]
    code: Code<'a>,
    /// The system's function that was called.
    #[serde(skip_serializing_if = "Option::is_none")]
    call: Option<&'a str>,
    /// What was waited for, where that is known, longest total first.
    objects: Vec<Object<'a>>,
    /// Who ended the waits, where that is known, longest total first.
    wakers: Vec<Waker<'a>>,
    /// For the waits whose stacks were missed: where the same threads were caught in short waits,
    /// most often first. Those are a random sample of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    sampled: Vec<Sampled<'a>>,
}

#[derive(Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
struct Sampled<'a> {
    #[cfg_attr(feature = "schema", schemars(with = "String"))]
    kind: WaitKind,
    count: u64,
    #[serde(flatten)]
    code: Code<'a>,
}

#[derive(Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
struct Object<'a> {
    /// A variable, an address, a path or a peer.
    name: &'a str,
    #[serde(flatten)]
    figures: Figures,
}

#[derive(Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
struct Waker<'a> {
    thread: Thread<'a>,
    #[serde(flatten)]
    figures: Figures,
    #[serde(flatten)]
    code: Code<'a>,
}

/// All that [`waits_text`] shows, with whole stacks and each thread's time.
pub fn waits_document<'a>(report: &Report, view: &'a WaitsView) -> WaitsDocument<'a> {
    let time =
        |it: &TimeSplit| Time { total: it.total, running: it.running, waiting: it.waiting.clone() };
    let thread = |it: &'a WaitingThread| Thread { pid: it.pid, tid: it.tid, name: &it.name };
    let figures = |WaitCost { total, count, longest }| Figures { total, count, longest };
    let code = |stack: &'a [String], at: &'a Option<SourceLocation>| Code {
        stack,
        file: at.as_ref().map(|at| &*at.file.path),
        line: at.as_ref().map(|at| at.number),
    };
    let place = |place: &'a WaitPlace, idle| Place {
        kind: place.kind,
        idle,
        figures: figures(place.cost),
        code: code(&place.stack, &place.location),
        call: place.call.as_deref(),
        objects: place
            .objects
            .iter()
            .map(|it| Object { name: &it.name, figures: figures(it.cost) })
            .collect(),
        wakers: (place.wakers.iter())
            .map(|it| Waker {
                thread: thread(&it.thread),
                figures: figures(it.cost),
                code: code(&it.stack, &it.location),
            })
            .collect(),
        sampled: (place.sampled.iter())
            .map(|it| Sampled {
                kind: it.kind,
                count: it.count,
                code: code(&it.stack, &it.location),
            })
            .collect(),
    };
    let idle_places = view.idle_places.iter().map(|it| place(it, true));
    WaitsDocument {
        format: "wperf-waits",
        version: 1,
        elapsed: view.elapsed,
        time: time(&view.time),
        threads: (view.threads.iter())
            .map(|it| ThreadTime {
                thread: thread(&it.thread),
                idle: it.is_idle,
                time: time(&it.time),
            })
            .collect(),
        places: view.places.iter().map(|it| place(it, false)).chain(idle_places).collect(),
        warnings: report.warnings(),
    }
}
