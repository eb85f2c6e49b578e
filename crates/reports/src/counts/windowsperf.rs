//! WindowsPerf's `stat` and timeline documents. Their sums and metric values are derived anew.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Deserialize;
use serde_json::Value as Json;
use wperf_profile::counts::{
    Block, Count, CountedEvent, CounterKind, Counts, Reading, Round, Scope, Series, Tally, Timeline,
};
use wperf_profile::{Code, Profile};

use super::model::nanoseconds;
use super::{Error, event};

#[derive(Deserialize)]
struct TimelineDocument {
    count_duration: f64,
    count_interval: f64,
    #[serde(default)]
    count_timeline: u64,
    timeline: Vec<Stat>,
}

#[derive(Deserialize)]
struct Stat {
    core: Cores,
    /// Each cluster is under its number, beside `l3metric` and `overall`.
    #[serde(default)]
    dsu: BTreeMap<String, Json>,
    #[serde(default)]
    dmc: Json,
    #[serde(default, rename = "Time_elapsed")]
    elapsed: f64,
    #[serde(default)]
    warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Cores {
    #[serde(default, rename = "Multiplexing")]
    is_multiplexed: bool,
    #[serde(default, rename = "Kernel_mode")]
    kernel_mode: bool,
    #[serde(default)]
    cores: Vec<Core>,
    #[serde(default)]
    ts_metric: Json,
}

#[derive(Deserialize)]
struct Core {
    /// Negative for a process on all cores.
    core_number: i64,
    #[serde(rename = "Performance_counter")]
    rows: Vec<Row>,
}

#[derive(Deserialize)]
struct Row {
    counter_value: u64,
    event_name: String,
    #[serde(default)]
    event_idx: String,
    #[serde(default)]
    event_note: String,
    multiplexed: Option<String>,
    scaled_value: Option<u64>,
    pmu_id: Option<String>,
}

/// Whether `document` is one of WindowsPerf's stat or timeline documents.
pub fn is_windowsperf(document: &Json) -> bool {
    document["core"]["cores"].is_array() || document["timeline"].is_array()
}

/// What stat documents mean that were appended to one file. Timelines always follow one another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Appended {
    /// Runs of the same thing, which are averaged.
    Repeats,
    /// Parts of one whole, which are summed, as the samples beside them are.
    Parts,
}

/// Gives `profile` the counts of stat or timeline documents. Appended stat documents are repeats.
pub fn read_windowsperf(documents: &[Json], profile: &mut Profile) -> Result<(), Error> {
    read_appended(documents, Appended::Repeats, profile)
}

pub(crate) fn read_appended(
    documents: &[Json],
    appended: Appended,
    profile: &mut Profile,
) -> Result<(), Error> {
    let mut reader = Reader::default();
    let mut kind_of_first = None;
    for (number, document) in (1..).zip(documents) {
        let first_round = reader.counts.rounds.len();
        let timeline = reader.document(document)?;
        let kind = (timeline.is_some(), reader.counts.rounds.get(first_round).map(shape));
        if appended == Appended::Repeats
            && *kind_of_first.get_or_insert_with(|| kind.clone()) != kind
        {
            return Err(Error::UnlikeDocuments { number });
        }
        reader.counts.series = match timeline {
            Some(timeline) => Series::Timeline(timeline),
            None if number > 1 && appended == Appended::Parts => {
                Series::Timeline(Timeline::default())
            }
            None if number > 1 => Series::Repeats,
            None => Series::Single,
        };
    }
    if reader.counts.rounds.iter().all(|round| round.blocks.is_empty()) {
        return Err(Error::EmptyDocument);
    }
    keep_distinct(&mut reader.counts.metrics);
    reader.counts.check_size()?;
    if reader.counts.events.is_empty() && appended == Appended::Repeats {
        profile.warn(Code::NotMeasured, "not one event was counted in the run that wrote the file");
    }
    if documents.len() > 1 && appended == Appended::Repeats {
        let how = match reader.counts.series {
            Series::Repeats => "read as repeats of one run",
            _ => "shown end to end",
        };
        profile.warn(Code::Merged, format!("The file holds {} documents, {how}.", documents.len()));
    }
    reader.finish(profile);
    Ok(())
}

/// What was counted where.
fn shape(round: &Round) -> Vec<(Scope, Vec<usize>)> {
    let events = |block: &Block| block.counts.iter().map(|count| count.event).collect();
    round.blocks.iter().map(|block| (block.scope.clone(), events(block))).collect()
}

#[derive(Default)]
struct Reader {
    counts: Counts,
    /// Each event's index, by its source, name, note and occurrence among its equals in a block.
    known: BTreeMap<(CounterKind, String, String, usize), usize>,
    /// When the next round begins.
    clock: u64,
    kernel_mode: bool,
    warnings: Vec<String>,
}

impl Reader {
    fn document(&mut self, document: &Json) -> Result<Option<Timeline>, Error> {
        if document.get("timeline").is_none() {
            return self.round(parse(document)?, 0).map(|()| None);
        }
        let document: TimelineDocument = parse(document)?;
        let pause = nanoseconds(document.count_interval);
        document.timeline.into_iter().try_for_each(|stat| self.round(stat, pause))?;
        let duration = nanoseconds(document.count_duration);
        Ok(Some(Timeline { duration, pause, limit: document.count_timeline }))
    }

    fn round(&mut self, mut stat: Stat, pause: u64) -> Result<(), Error> {
        let mut blocks = Vec::new();
        for core in &stat.core.cores {
            let scope = core.core_number.try_into().map_or(Scope::All, Scope::Core);
            let block = self.block(scope, &core.rows)?;
            // wperf writes this of counts that simpleperf did not scale.
            if stat.core.is_multiplexed && core.rows.iter().all(|row| row.multiplexed.is_none()) {
                for count in &block.counts {
                    let event = &mut self.counts.events[count.event];
                    event.is_unscaled = event.source == CounterKind::Core;
                }
            }
            blocks.push(block);
        }
        let mut clusters = cores_by_cluster(&stat);
        for (index, cluster) in numbered(stat.dsu.iter().map(|(key, value)| (&**key, value))) {
            let rows: Vec<Row> = parse(&cluster["Performance_counter"])?;
            let cores = clusters.remove(&index).unwrap_or_default();
            blocks.push(self.block(Scope::Cluster { index, cores }, &rows)?);
        }
        let rows: Option<Vec<Row>> = parse(&stat.dmc["pmu"]["PMU_Performance_Counters"])?;
        let mut channels: BTreeMap<u32, Vec<Row>> = BTreeMap::new();
        for row in rows.into_iter().flatten() {
            let channel = row.pmu_id.as_ref().and_then(|id| id.strip_prefix("dmc ")?.parse().ok());
            if let Some(channel) = channel {
                channels.entry(channel).or_default().push(row);
            }
        }
        for (channel, rows) in channels {
            blocks.push(self.block(Scope::Channel(channel), &rows)?);
        }
        self.note_metrics(&stat);
        self.kernel_mode |= stat.core.kernel_mode;
        self.warnings.append(&mut stat.warnings);
        let duration = nanoseconds(stat.elapsed);
        self.counts.rounds.push(Round { start: self.clock, duration, blocks, ..Round::default() });
        self.clock = self.clock.saturating_add(duration).saturating_add(pause);
        Ok(())
    }

    fn block(&mut self, scope: Scope, rows: &[Row]) -> Result<Block, Error> {
        let mut occurrences: HashMap<(&str, &str), usize> = HashMap::new();
        let mut counts = Vec::new();
        for row in rows {
            let occurrence = occurrences.entry((&row.event_name, &row.event_note)).or_default();
            *occurrence += 1;
            let event = row.event(&scope);
            let key =
                (event.source.clone(), event.name.clone(), row.event_note.clone(), *occurrence);
            let index = *self.known.entry(key).or_insert_with(|| {
                self.counts.events.push(event);
                self.counts.events.len() - 1
            });
            counts.push(Count::new(index, row.reading()?));
        }
        Ok(Block { scope, counts })
    }

    fn note_metrics(&mut self, stat: &Stat) {
        let Counts { metrics, cpu_model, .. } = &mut self.counts;
        for row in rows_of(&stat.core.ts_metric["Telemetry_Solution_Metrics"]) {
            metrics.extend(row["metric_name"].as_str().map(String::from));
            *cpu_model = cpu_model.take().or(row["product_name"].as_str().map(String::from));
        }
        metrics.extend(l3_rows(stat).first().map(|_| "l3_cache".into()));
        metrics.extend(rows_of(&stat.dmc["ddr"]["DDR_Metrics"]).first().map(|_| "ddr_bw".into()));
    }

    fn finish(mut self, profile: &mut Profile) {
        profile.add_warnings(self.warnings.drain(..).map(|it| Code::FromOtherTool.with(it)));
        let run = &mut profile.run;
        if run.recorder.is_empty() {
            run.recorder = "WindowsPerf".into();
        }
        run.kernel_mode = self.kernel_mode;
        let cycles =
            self.counts.events.iter_mut().filter(|it| it.source == CounterKind::CycleCounter);
        cycles.for_each(|cycles| cycles.misses_kernel = self.kernel_mode);
        let blocks = self.counts.rounds.iter().flat_map(|round| &round.blocks);
        let mut seen = HashSet::new();
        run.cores = blocks
            .filter_map(|block| if let Scope::Core(core) = block.scope { Some(core) } else { None })
            .filter(|&core| seen.insert(core))
            .collect();
        let end = self.counts.rounds.last().map(|last| last.start.saturating_add(last.duration));
        run.outcome.wall_time = end.filter(|&end| end > 0).or(run.outcome.wall_time);
        profile.counts = Some(self.counts);
    }
}

impl Row {
    fn event(&self, scope: &Scope) -> CountedEvent {
        let is_fixed = self.event_idx == "fixed";
        let name = self.event_name.as_str();
        let mut event = event::named(name);
        let uncore = |unit: &str| format!("/{unit}/{}", name.rsplit('/').next().unwrap_or(name));
        (event.source, event.name) = match scope {
            Scope::Cluster { .. } if is_fixed => (CounterKind::DsuCycleCounter, event.name),
            Scope::Cluster { .. } => (CounterKind::Dsu, uncore("dsu")),
            Scope::Channel(_) if is_in_clk_domain(name) => (CounterKind::DmcClk, uncore("dmc_clk")),
            Scope::Channel(_) => (CounterKind::DmcClkDiv2, uncore("dmc_clkdiv2")),
            _ if is_fixed => (CounterKind::CycleCounter, event.name),
            _ => (event.source, event.name),
        };
        let hex = self.event_idx.strip_prefix("0x");
        event.code = hex.and_then(|hex| u64::from_str_radix(hex, 16).ok());
        // The note is `e` or `gN`, and then the metrics.
        let mut note = self.event_note.split(',');
        event.group = note.next().and_then(|group| group.strip_prefix('g')?.parse().ok());
        event.metrics = note.map(String::from).collect();
        event
    }

    fn reading(&self) -> Result<Reading, Error> {
        let Some(share) = &self.multiplexed else { return Ok(Reading::exact(self.counter_value)) };
        let (running, enabled) = (share.split_once('/'))
            .and_then(|(running, enabled)| running.parse().ok().zip(enabled.parse().ok()))
            .ok_or_else(|| Error::Document(format!("'{share}' is not a share, such as 36/108")))?;
        Ok(match Reading::timed(self.counter_value, running, enabled) {
            // WindowsPerf scales in floating point, which may differ in the last digit.
            Reading::Counted(tally) => Reading::Counted(Tally {
                scaled: self.scaled_value.unwrap_or(tally.scaled),
                ..tally
            }),
            absent => absent,
        })
    }
}

/// The document does not name a memory controller's clock domain, so the event's name decides.
fn is_in_clk_domain(name: &str) -> bool {
    name.starts_with("/dmc_clk/") || wperf_pmu::Unit::DmcClk.event_code(name).is_some()
}

fn parse<'a, T: Deserialize<'a>>(json: &'a Json) -> Result<T, Error> {
    T::deserialize(json).map_err(|error| Error::Document(error.to_string()))
}

/// The entries whose keys are numbers, in the order of those.
fn numbered<'a>(entries: impl Iterator<Item = (&'a str, &'a Json)>) -> BTreeMap<u32, &'a Json> {
    entries.filter_map(|(key, value)| Some((key.parse().ok()?, value))).collect()
}

fn rows_of(table: &Json) -> &[Json] {
    table.as_array().map_or(&[], Vec::as_slice)
}

fn l3_rows(stat: &Stat) -> &[Json] {
    stat.dsu.get("l3metric").map_or(&[], |table| rows_of(&table["L3_Cache_Metrics"]))
}

/// Only the table of L3 metrics says which cores a cluster has.
fn cores_by_cluster(stat: &Stat) -> HashMap<u32, Vec<u32>> {
    let entry = |row: &Json| {
        let cores = row["cores"].as_str()?.split(',').filter_map(|core| core.trim().parse().ok());
        Some((row["cluster"].as_str()?.parse().ok()?, cores.collect()))
    };
    l3_rows(stat).iter().filter_map(entry).collect()
}

fn keep_distinct(texts: &mut Vec<String>) {
    let mut seen = HashSet::new();
    texts.retain(|text| seen.insert(text.clone()));
}
