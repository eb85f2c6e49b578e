//! Other tools' counts.

// The helpers of tests may fail as the tests do.
#![allow(clippy::unwrap_used)]

mod corpus;
mod forms;
mod properties;
mod resaved;
mod sizes;
mod windowsperf;

use wperf_profile::counts::Counts;
use wperf_reports::counts::read_stat_text;

#[track_caller]
fn counts(text: &str) -> Counts {
    read_stat_text(text).unwrap().counts.unwrap()
}

/// Each count of a round as `PLACE: EVENT=VALUE`, with `@N%` if it shared its counter.
fn listed(counts: &Counts, round: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for block in &counts.rounds[round].blocks {
        for count in &block.counts {
            let value = match count.reading.tally() {
                Some(tally) if tally.is_multiplexed() => {
                    let percent = 100.0 * tally.running as f64 / tally.enabled as f64;
                    format!("{}@{percent:.2}%", tally.scaled)
                }
                Some(tally) => tally.scaled.to_string(),
                None => count.reading.absence().unwrap().into(),
            };
            let line = format!("{}: {}={value}", block.scope, counts.events[count.event].name);
            lines.push(line.trim_start_matches("all cores: ").into());
        }
    }
    lines
}
