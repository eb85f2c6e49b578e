//! Rebuilds a profile whose report has the figures of WindowsPerf's own.

mod costs;
mod frames;

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use wperf_pmu::Catalog;
use wperf_profile::symbols::UNLISTED;
use wperf_profile::{
    Arch, Caller, Code, Event, EventId, EventKind, Frame, Profile, Rate, Sample, SampleSink,
    WeightUnit,
};

use self::costs::{Cost, TableCosts};
use self::frames::SyntheticFrames;
use super::document::{EventTable, Line, Sampling};
use super::error::{Error, MAX_EVENTS, MAX_NAME_BYTES, MAX_SAMPLES};

const BATCH_LEN: usize = 1024;
const CLOCKS: [&str; 4] = ["cpu-clock", "task-clock", "cpu-timer", "wall-clock"];

/// Sums `documents` into `profile`, and passes `sink` one sample for each that they count.
pub(super) fn rebuild(
    documents: &[Sampling],
    is_spe: bool,
    profile: &mut Profile,
    sink: &mut dyn SampleSink,
) -> Result<(), Error> {
    let costs: Vec<_> = documents.iter().map(TableCosts::of).collect();
    let total = costs.iter().flatten().map(TableCosts::samples).fold(0, u64::saturating_add);
    if total > MAX_SAMPLES {
        return Err(Error::TooManySamples);
    }
    let annotations = documents.iter().flat_map(|it| &it.events).flat_map(|it| &it.annotate);
    let names = annotations.map(|it| it.function_name.len().saturating_mul(it.source_code.len()));
    if names.fold(0, usize::saturating_add) > MAX_NAME_BYTES {
        return Err(Error::NamesTooLong);
    }
    let events = add_events(documents, is_spe, profile);
    if events.len() > MAX_EVENTS {
        return Err(Error::TooManyEvents);
    }
    let mut frames = SyntheticFrames::default();
    let mut tallies = Vec::new();
    let mut has_excess_hits = false;
    let by_rank = documents.len() == 1;
    for (document, costs) in documents.iter().zip(&costs) {
        let program = frames.begin_document(document, profile);
        profile.run.main_module = profile.run.main_module.or(program);
        for (table, costs) in document.events.iter().zip(costs) {
            let Some(&event) = events.get(&*table.name) else { continue };
            let is_weighed = profile.events[event].unit != WeightUnit::Samples;
            let rows = tally(table, costs, by_rank, &mut frames, profile, &mut has_excess_hits);
            for (frame, cost) in rows {
                let sample = Sample::new(event, profile.push_frame(Caller::Root, frame));
                let weight = if is_weighed { cost.weight } else { cost.samples };
                tallies.push((sample, Cost { weight, ..cost }));
            }
        }
    }
    if has_excess_hits {
        profile.warn(
            Code::AmbiguousInput,
            "the lines of some functions in the file have more hits than the functions have \
             samples; the excess was left out",
        );
    }
    if costs.iter().flatten().any(|costs| costs.unlisted.samples > 0) {
        let message = format!(
            "the file lists only some functions, and the rest are shown together as {UNLISTED}; \
             record with a larger --sample-display-row to keep them all"
        );
        profile.warn(Code::MissingNames, message);
    }
    describe(documents, total, is_spe, profile);

    let mut batch = Vec::with_capacity(BATCH_LEN);
    for (sample, Cost { samples, weight }) in tallies {
        let (each, remainder) = (weight / samples.max(1), weight % samples.max(1));
        for index in 0..samples {
            batch.push(Sample { weight: each + u64::from(index < remainder), ..sample.clone() });
            if batch.len() == BATCH_LEN {
                sink.accept(profile, &batch)?;
                batch.clear();
            }
        }
    }
    Ok(sink.accept(profile, &batch)?)
}

/// One event for each name, whatever its interval was in each document.
fn add_events<'d>(
    documents: &'d [Sampling],
    is_spe: bool,
    profile: &mut Profile,
) -> FxHashMap<&'d str, EventId> {
    let tables = documents.iter().flat_map(|document| &document.events);
    let tables = tables.filter(|table| table.listed() > 0);
    let mut intervals = FxHashMap::<&str, (u64, u64)>::default();
    for &EventTable { ref name, interval, .. } in tables.clone() {
        let (least, most) = intervals.entry(name).or_insert((interval, interval));
        (*least, *most) = (interval.min(*least), interval.max(*most));
    }
    let catalog = Catalog::for_cpu(None, true);
    let add = |table: &'d EventTable| {
        // wperf writes this JSON too, and has clocks.
        let is_clock = CLOCKS.contains(&table.name.split(':').next().unwrap_or_default());
        let weighed = if is_clock { WeightUnit::Nanoseconds } else { WeightUnit::Events };
        let (rate, unit) = match intervals[&*table.name] {
            (0, _) => (Rate::Unknown, WeightUnit::Samples),
            (least, most) if least == most => (Rate::Period(least), weighed),
            _ => (Rate::Unknown, weighed),
        };
        let code = catalog.event(&table.name).map(|known| known.code.into());
        let kind = match &*table.name {
            _ if is_spe => EventKind::Spe,
            "wall-clock" => EventKind::WallClock,
            _ => EventKind::Overflow,
        };
        let event = Event { name: table.name.clone(), code, kind, rate, unit };
        (&*table.name, profile.events.intern(event))
    };
    tables.map(add).collect()
}

/// The rows of a table that have one name.
#[derive(Default)]
struct Namesakes<'d> {
    count: usize,
    seen: usize,
    /// Those of each row, in order.
    lines: VecDeque<&'d [Line]>,
    /// How many of them begin in each source file.
    by_file: FxHashMap<&'d str, usize>,
}

/// The samples of each line of each row. Those that no line accounts for stay with the function.
/// With `by_rank`, namesakes that no file tells apart are numbered, which holds in one report only.
fn tally<'d>(
    table: &'d EventTable,
    costs: &TableCosts,
    by_rank: bool,
    frames: &mut SyntheticFrames<'d>,
    profile: &mut Profile,
    has_excess_hits: &mut bool,
) -> Vec<(Frame, Cost)> {
    let mut by_name = FxHashMap::<&str, Namesakes>::default();
    table.samples.iter().for_each(|row| by_name.entry(&row.symbol).or_default().count += 1);
    for it in &table.annotate {
        let namesakes = by_name.entry(&it.function_name).or_default();
        namesakes.lines.push_back(&it.source_code);
        if let Some(line) = it.source_code.first() {
            *namesakes.by_file.entry(&line.filename).or_default() += 1;
        }
    }
    let mut tally = Vec::new();
    for (row, mut left) in table.samples.iter().zip(costs.rows.iter().copied()) {
        let namesakes = by_name.entry(&row.symbol).or_default();
        let lines = namesakes.lines.pop_front().unwrap_or_default();
        namesakes.seen += 1;
        let unit = match lines.first() {
            _ if namesakes.count == 1 => None,
            Some(line) if namesakes.by_file[&*line.filename] == 1 => Some(line.filename.clone()),
            _ => by_rank.then(|| format!("#{}", namesakes.seen)),
        };
        let function = (&*row.symbol, unit.as_deref());
        for line in lines {
            *has_excess_hits |= line.hits > left.samples;
            tally.push((frames.frame(function, Some(line), profile), left.take(line.hits)));
        }
        if left.samples > 0 {
            tally.push((frames.frame(function, None, profile), left));
        }
    }
    if costs.unlisted.samples > 0 {
        tally.push((frames.frame((UNLISTED, None), None, profile), costs.unlisted));
    }
    tally
}

fn describe(documents: &[Sampling], total: u64, is_spe: bool, profile: &mut Profile) {
    let run = &mut profile.run;
    run.recorder = "WindowsPerf".into();
    // wperf writes this JSON too, from any of its samplers.
    run.backend = if is_spe { "Arm SPE" } else { "an imported report" }.into();
    (run.host.os, run.host.arch) = ("windows".into(), Arch::Aarch64);
    run.command = documents.iter().map(|it| it.pe_file.clone()).take(1).collect();
    run.command.retain(|program| !program.is_empty());
    let sum = |of: fn(&Sampling) -> u64| documents.iter().map(of).fold(0, u64::saturating_add);
    run.losses.dropped_samples = sum(|document| document.samples_dropped);

    let stated = sum(Sampling::stated);
    // Some versions leave the figure at 0 for SPE.
    if stated > 0 && stated != total {
        let message = format!(
            "the file says that it has {stated} samples, but its rows add up to {total}; \
             percentages are of {total}"
        );
        profile.warn(Code::AmbiguousInput, message);
    }
    if documents.len() > 1 {
        profile.warn(
            Code::Merged,
            format!("the file holds {} reports, which were summed", documents.len()),
        );
    }
}
