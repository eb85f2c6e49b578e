//! The counts in a `stat` command's output.

use std::fs;
use std::path::Path;

use serde::{Serialize, Serializer};
use wperf_profile::counts::{Counts, Scope, Series};
use wperf_profile::{Profile, text};
use wperf_reports::counts::{self, Aggregate, Row, Table, Value};

/// More than a day of intervals. A larger file is still pulled.
const LARGEST_FILE: u64 = 256 << 20;

/// One count, as the tool printed it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Metric {
    /// The event.
    pub event: String,
    /// The count. An event that was not counted has none, and never a 0.
    #[serde(serialize_with = "whole_if_it_is")]
    pub value: Option<f64>,
    /// Why there is no value: `not counted` or `not supported`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing: Option<String>,
    /// The unit of the value, such as `msec`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    /// Where it was counted, if not everywhere: `CPU3`, `S0-C1` or `python3-4211`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
    /// The number of logical CPUs in that scope.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpus: Option<u32>,
    /// The control group that it was limited to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cgroup: Option<String>,
    /// The end of its interval, in seconds from the start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<f64>,
    /// How long the counting lasted, in seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub elapsed: Option<f64>,
    /// The percentage of the time for which it had a counter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub running: Option<f64>,
    /// The standard error of a mean of several runs, in percent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread: Option<f64>,
    /// The figure that the tool derived from it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comment_value: Option<f64>,
    /// What that figure is, such as `insn per cycle`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comment_unit: Option<String>,
}

fn whole_if_it_is<S: Serializer>(value: &Option<f64>, serializer: S) -> Result<S::Ok, S::Error> {
    match *value {
        Some(value) if value.fract() == 0.0 => serializer.serialize_u64(value as u64),
        other => other.serialize(serializer),
    }
}

/// The counts in the file at `path`, if it has any.
pub fn read(path: &Path, warnings: &mut Vec<String>) -> Vec<Metric> {
    let is_small = fs::metadata(path).is_ok_and(|file| file.len() <= LARGEST_FILE);
    let Some(Ok(bytes)) = is_small.then(|| fs::read(path)) else { return Vec::new() };
    let text = text::decode(&bytes);
    let mut profile = Profile::default();
    if let Ok(document) = serde_json::from_str(&text)
        && counts::read_windowsperf(&[document], &mut profile).is_ok()
    {
        warnings.extend(profile.warnings.drain(..).map(|warning| warning.message));
        return profile.counts.as_ref().map(from_counts).unwrap_or_default();
    }
    let mut output = counts::parse_stat_text(&text);
    warnings.extend(output.warnings.drain(..).map(|warning| warning.message));
    output
        .tables
        .iter()
        .flat_map(|table| table.rows.iter().map(|row| from_row(table, row)))
        .collect()
}

fn from_row(table: &Table, row: &Row) -> Metric {
    Metric {
        event: row.event.clone(),
        value: row.value.number(),
        missing: match row.value {
            Value::NotCounted => Some("not counted".into()),
            Value::NotSupported => Some("not supported".into()),
            Value::Whole(_) | Value::Fractional(_) => None,
        },
        unit: row.unit.clone(),
        scope: (row.place != Aggregate::All).then(|| row.place.to_string()),
        cpus: if let Aggregate::Cpus { count, .. } = row.place { count } else { None },
        cgroup: row.cgroup.clone(),
        time: row.time,
        elapsed: table.elapsed,
        running: row.running,
        spread: row.spread,
        comment_value: row.comment.as_ref().map(|comment| comment.value),
        comment_unit: row.comment.as_ref().map(|comment| comment.unit.clone()),
    }
}

/// The counts of wperf's own JSON.
fn from_counts(counts: &Counts) -> Vec<Metric> {
    let seconds = |nanoseconds: u64| nanoseconds as f64 / 1e9;
    let is_timeline = matches!(counts.series, Series::Timeline(_));
    let mut metrics = Vec::new();
    for round in &counts.rounds {
        for (block, count) in round
            .blocks
            .iter()
            .flat_map(|block| block.counts.iter().map(move |count| (block, count)))
        {
            let Some(event) = counts.events.get(count.event) else { continue };
            let tally = count.reading.tally();
            let scale = event.unit.as_ref().map_or(1.0, |unit| unit.scale);
            metrics.push(Metric {
                event: event.name.clone(),
                value: tally.map(|tally| tally.scaled as f64 * scale),
                missing: count.reading.absence().map(String::from),
                unit: event.unit.as_ref().map(|unit| unit.name.clone()),
                scope: match &block.scope {
                    Scope::All => None,
                    Scope::Core(core) => Some(Aggregate::Cpu(*core).to_string()),
                    other => Some(other.to_string()),
                },
                time: is_timeline.then(|| seconds(round.start.saturating_add(round.duration))),
                elapsed: Some(seconds(round.duration)),
                running: (tally.filter(|tally| tally.is_multiplexed()))
                    .map(|tally| 100.0 * tally.running as f64 / tally.enabled as f64),
                ..Metric::default()
            });
        }
    }
    metrics
}
