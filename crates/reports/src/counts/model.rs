//! Fits printed tables to the model of counts.

use std::collections::{HashMap, HashSet};

use wperf_profile::counts::{
    Block, Count, CountedEvent, CounterKind, Counts, Reading, Round, Scope, Series, Timeline, Unit,
};
use wperf_profile::{Code, Profile};

use super::table::{Aggregate, Row, StatOutput, Table, Tool, Value};
use super::{Error, event};

/// The finest fraction of a unit that perf prints.
const MILLIONTH: f64 = 1e-6;

pub fn profile(output: StatOutput) -> Result<Profile, Error> {
    let StatOutput { tool, mut tables, warnings, is_multiplexed, .. } = output;
    tables.retain(|table| !table.rows.is_empty());
    let first = tables.first().ok_or(Error::NoCounts)?;
    let kind_of_first = kind(first);
    if let Some(other) = tables.iter().find(|table| kind(table) != kind_of_first) {
        return Err(Error::UnlikeRuns { line: other.line });
    }
    let mut profile = Profile::default();
    // simpleperf repeats its warning with every interval.
    profile.add_warnings(warnings);
    warn_of_ambiguities(tool, &tables, &mut profile);

    let mut events = Events::new(tool, &tables);
    let mut counts = Counts::default();
    for table in &tables {
        add_rounds(table, &mut events, &mut counts.rounds);
    }
    counts.events = events.list;
    for event in counts.events.iter_mut().filter(|it| it.source != CounterKind::Kernel) {
        event.is_unscaled = is_multiplexed && !events.scaled.contains(event.name.as_str());
    }
    counts.check_size()?;
    counts.series = series(&tables, &counts.rounds);
    if tool == Tool::Simpleperf && are_simpleperf_intervals(&counts.rounds) {
        make_timeline(&mut counts, &mut profile);
    }
    describe_run(tool, &tables, &counts, &mut profile);
    profile.counts = Some(counts);
    Ok(profile)
}

/// What must be alike for tables to be runs of the same thing. Each run has its own process id.
fn kind(table: &Table) -> impl PartialEq {
    let events: HashSet<&str> = table.rows.iter().map(|row| row.event.as_str()).collect();
    (command(table), table.runs, table.rows.iter().any(|row| row.time.is_some()), events)
}

fn command(table: &Table) -> Option<&str> {
    let quoted = table.target.as_deref()?.strip_prefix('\'')?.strip_suffix('\'')?;
    (quoted != "system wide" && !quoted.starts_with("CPU(s) ")).then_some(quoted)
}

fn warn_of_ambiguities(tool: Tool, tables: &[Table], profile: &mut Profile) {
    let rows = || tables.iter().flat_map(|table| &table.rows);
    if rows().filter_map(|row| row.cgroup.as_ref()).collect::<HashSet<_>>().len() > 1 {
        profile.warn(
            Code::AmbiguousInput,
            "The sums count an event twice if one of these cgroups lies within another.",
        );
    }
    if tables.len() > 1 && rows().any(|row| row.time.is_some()) {
        profile.warn(
            Code::Merged,
            format!("The file holds {} timelines, shown end to end.", tables.len()),
        );
    } else if tables.len() > 1 && tool == Tool::Perf && tables[0].target.is_none() {
        profile.warn(
            Code::Merged,
            format!(
                "The file holds {} runs, which are averaged. It does not name their commands: if \
             those differ, save each run to its own file.",
                tables.len()
            ),
        );
    }
}

/// The events met so far. One that is counted twice in a place, in two groups, is two events.
struct Events<'a> {
    tool: Tool,
    list: Vec<CountedEvent>,
    by_name_and_occurrence: HashMap<(&'a str, usize), usize>,
    fractional: HashSet<&'a str>,
    /// simpleperf's events that state their time on a counter.
    scaled: HashSet<&'a str>,
}

impl<'a> Events<'a> {
    fn new(tool: Tool, tables: &'a [Table]) -> Self {
        let rows = tables.iter().flat_map(|table| &table.rows);
        let fractional = rows.filter(|row| matches!(row.value, Value::Fractional(_)));
        let fractional = fractional.map(|row| row.event.as_str()).collect();
        let (list, by_name_and_occurrence, scaled) = Default::default();
        Self { tool, list, by_name_and_occurrence, fractional, scaled }
    }

    fn count(&mut self, row: &'a Row, occurrence: usize) -> Count {
        let (unit, steps) = self.unit(row);
        let event =
            *self.by_name_and_occurrence.entry((&row.event, occurrence)).or_insert_with(|| {
                self.list.push(CountedEvent { unit, ..event::named(&row.event) });
                self.list.len() - 1
            });
        // For one core or thread, simpleperf's share is also less for time spent elsewhere.
        let needs_scaling = self.tool == Tool::Simpleperf
            && row.place == Aggregate::All
            && self.list[event].source != CounterKind::Kernel;
        if needs_scaling && row.running.is_some() {
            self.scaled.insert(&row.event);
        }
        let counted = |value| match row.running {
            Some(running) if running < 100.0 && needs_scaling => {
                Reading::timed(value, (running * 100.0).round() as u64, 10_000)
            }
            Some(running) if running < 100.0 && self.tool == Tool::Perf => {
                Reading::estimated(value, running)
            }
            _ => Reading::exact(value),
        };
        let reading = match row.value {
            Value::Whole(value) => counted(value.saturating_mul(steps)),
            Value::Fractional(value) => counted((value * steps as f64).round() as u64),
            Value::NotCounted => Reading::NotCounted,
            Value::NotSupported => Reading::NotSupported,
        };
        Count { event, reading, spread: row.spread.map(|percent| percent / 100.0) }
    }

    /// The model's unit for the row's event, and how many of its steps make one printed unit.
    fn unit(&self, row: &Row) -> (Option<Unit>, u64) {
        let is_fractional = self.fractional.contains(row.event.as_str());
        let is_clock = event::named(&row.event).unit.is_some();
        match row.unit.as_deref() {
            Some("msec") => (Some(Unit::clock()), 1_000_000),
            // With no unit, a clock is in milliseconds in the oldest perf and in nanoseconds else.
            None if is_clock => (Some(Unit::clock()), if is_fractional { 1_000_000 } else { 1 }),
            Some("ns") => (Some(Unit::clock()), 1),
            Some(name) if is_fractional => {
                (Some(Unit { name: name.into(), scale: MILLIONTH }), 1_000_000)
            }
            name => (name.map(|name| Unit { name: name.into(), scale: 1.0 }), 1),
        }
    }
}

/// Adds a round for each of the table's intervals, or one for the whole of it.
fn add_rounds<'a>(table: &'a Table, events: &mut Events<'a>, rounds: &mut Vec<Round>) {
    let origin = rounds.last().map_or(0, |last| last.start.saturating_add(last.duration));
    let mut since = 0;
    for rows in table.rows.chunk_by(|a, b| a.time == b.time) {
        let end = rows.first().and_then(|row| row.time).or(table.elapsed).map_or(0, nanoseconds);
        rounds.push(Round {
            start: origin.saturating_add(since),
            duration: end.saturating_sub(since),
            duration_spread: table.elapsed_spread.map(|percent| percent / 100.0),
            cpus_utilized: cpus_utilized(rows).filter(|_| end == 0),
            blocks: blocks(rows, events),
        });
        since = end;
    }
}

fn cpus_utilized(rows: &[Row]) -> Option<f64> {
    let clock = rows.iter().find(|row| event::named(&row.event).unit.is_some())?;
    let is_whole = clock.place == Aggregate::All && clock.cgroup.is_none();
    clock.comment.as_ref().filter(|it| is_whole && it.unit == "CPUs utilized").map(|it| it.value)
}

fn blocks<'a>(rows: &'a [Row], events: &mut Events<'a>) -> Vec<Block> {
    let mut blocks: Vec<Block> = Vec::new();
    let mut by_scope = HashMap::new();
    let mut occurrences: HashMap<(usize, &str), usize> = HashMap::new();
    for row in rows {
        let index = *by_scope.entry(scope(row)).or_insert_with_key(|scope| {
            blocks.push(Block { scope: scope.clone(), counts: Vec::new() });
            blocks.len() - 1
        });
        let occurrence = occurrences
            .entry((index, &row.event))
            .and_modify(|occurrence| *occurrence += 1)
            .or_default();
        blocks[index].counts.push(events.count(row, *occurrence));
    }
    blocks.iter_mut().for_each(|block| block.counts.shrink_to_fit());
    blocks.shrink_to_fit();
    blocks
}

fn scope(row: &Row) -> Scope {
    match (&row.place, &row.cgroup) {
        (Aggregate::All, None) => Scope::All,
        (Aggregate::Cpu(cpu), None) => Scope::Core(*cpu),
        (place, None) => Scope::Labelled(place.to_string()),
        (place, Some(cgroup)) => Scope::Labelled(format!("{place} cgroup {cgroup}").trim().into()),
    }
}

fn series(tables: &[Table], rounds: &[Round]) -> Series {
    match tables {
        [first, ..] if first.rows.iter().any(|row| row.time.is_some()) => timeline(rounds),
        [only] => only.runs.map_or(Series::Single, Series::MeanOf),
        _ => Series::Repeats,
    }
}

/// The interval that was asked for is not printed. The first one is the nearest to it.
fn timeline(rounds: &[Round]) -> Series {
    let duration = rounds.first().map_or(0, |first| first.duration / 1_000_000 * 1_000_000);
    Series::Timeline(Timeline { duration, ..Timeline::default() })
}

/// With `--interval`, simpleperf prints whole tables, each with the time since the start.
fn are_simpleperf_intervals(rounds: &[Round]) -> bool {
    let times: Vec<u64> = rounds.iter().map(|round| round.duration).collect();
    times.is_sorted() && matches!(times[..], [first, .., last] if last / 3 > first / 2)
}

/// Turns simpleperf's times since the start, and its running totals, into intervals.
fn make_timeline(counts: &mut Counts, profile: &mut Profile) {
    let mut differences = counts.rounds.clone();
    let mut totals: HashMap<(Scope, usize), u64> = HashMap::new();
    let mut always_grow = true;
    for Block { scope, counts } in differences.iter_mut().flat_map(|round| &mut round.blocks) {
        for count in counts {
            let Some(tally) = count.reading.tally() else { continue };
            let before = totals.insert((scope.clone(), count.event), tally.raw).unwrap_or(0);
            always_grow &= before <= tally.raw;
            let growth = tally.raw.saturating_sub(before);
            count.reading = Reading::timed(growth, tally.running, tally.enabled);
        }
    }
    if always_grow {
        counts.rounds = differences;
        profile.warn(
            Code::AmbiguousInput,
            "The tables were read as the running totals of simpleperf's --interval, since no \
             count ever falls. That is wrong for separate runs, or --interval-only-values.",
        );
    }
    let mut since = 0;
    for round in &mut counts.rounds {
        (round.start, round.duration, since) = (since, round.duration - since, round.duration);
    }
    counts.series = timeline(&counts.rounds);
}

fn describe_run(tool: Tool, tables: &[Table], counts: &Counts, profile: &mut Profile) {
    let run = &mut profile.run;
    let (recorder, os) = match tool {
        Tool::Perf => ("perf stat", "linux"),
        Tool::Simpleperf => ("simpleperf stat", "android"),
    };
    (run.recorder, run.host.os) = (recorder.into(), os.into());
    run.backend = "perf_event".into();
    let command = tables.first().and_then(command).unwrap_or_default();
    run.command = command.split_whitespace().map(String::from).collect();
    run.kernel_mode = !counts.events.iter().all(|each| event::is_user_only(&each.name));
    let total = |time: fn(&Table) -> Option<f64>| tables.iter().map(time).sum::<Option<f64>>();
    run.outcome.user_time = total(|table| table.user).map(nanoseconds);
    run.outcome.system_time = total(|table| table.system).map(nanoseconds);
    let end = counts.rounds.last().map(|last| last.start.saturating_add(last.duration));
    run.outcome.wall_time = end.filter(|&end| end > 0);
}

pub fn nanoseconds(seconds: f64) -> u64 {
    (seconds * 1e9).round() as u64
}
