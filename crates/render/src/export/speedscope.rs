//! speedscope's JSON, with a profile for each thread.

use std::io::{self, Write};

use indexmap::IndexSet;
use serde::Serialize;
use serde_json::json;
use wperf_analysis::{Cost, FunctionId};
use wperf_profile::{IndexSort, Sample, WeightUnit};

use super::{Measure, OneEvent};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct File<'a> {
    #[serde(rename = "$schema")]
    schema: &'a str,
    name: String,
    exporter: &'a str,
    profiles: Vec<ThreadProfile>,
    shared: serde_json::Value,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ThreadProfile {
    r#type: &'static str,
    name: String,
    unit: &'static str,
    start_value: u64,
    end_value: u64,
    samples: Vec<Vec<u32>>,
    weights: Vec<u64>,
}

/// Writes the file. The busiest thread comes first, and is the one that opens. Time that includes
/// waiting always goes by weight, since one sample may stand for any length of it.
pub fn speedscope(input: OneEvent, measure: Measure, out: &mut dyn Write) -> io::Result<()> {
    let measure = if input.includes_waiting() { Measure::Weight } else { measure };
    let mut frames = IndexSet::new();
    let mut profiles: Vec<_> = (input.by_thread().into_iter())
        .map(|((_, thread), samples)| {
            let thread = input.thread(thread);
            let name = format!("{} ({})", thread.name, thread.tid);
            profile(input, measure, name, &samples, &mut frames)
        })
        .collect();
    profiles.index_sort_by_key(|profile| std::cmp::Reverse(profile.end_value));
    let frames = frames.into_iter().map(|step| {
        let name = input.names.symbol(step);
        match step.and_then(|function| input.names.function(function).declared) {
            Some(line) => json!({ "name": name, "file": line.file.path, "line": line.number }),
            None => json!({ "name": name }),
        }
    });
    let file = File {
        schema: "https://www.speedscope.app/file-format-schema.json",
        name: input.title(),
        exporter: concat!("wperf@", env!("CARGO_PKG_VERSION")),
        profiles,
        shared: json!({ "frames": frames.collect::<Vec<_>>() }),
    };
    Ok(serde_json::to_writer(out, &file)?)
}

fn profile(
    input: OneEvent,
    measure: Measure,
    name: String,
    samples: &[&Sample],
    frames: &mut IndexSet<Option<FunctionId>>,
) -> ThreadProfile {
    let (mut stacks, mut weights) = (Vec::new(), Vec::<u64>::new());
    for sample in samples {
        let path = input.names.path(sample.stack).into_iter();
        let stack: Vec<_> = path.map(|step| frames.insert_full(step).0 as u32).collect();
        let weight = measure.of(Cost::of(sample));
        // Every entry spells out its whole stack, so neighbours that are alike become one.
        match weights.last_mut() {
            Some(last) if stacks.last() == Some(&stack) => *last = last.saturating_add(weight),
            _ => {
                stacks.push(stack);
                weights.push(weight);
            }
        }
    }
    let in_time = measure == Measure::Weight && input.unit() == WeightUnit::Nanoseconds;
    ThreadProfile {
        r#type: "sampled",
        name,
        unit: if in_time { "nanoseconds" } else { "none" },
        start_value: 0,
        end_value: weights.iter().copied().fold(0, u64::saturating_add),
        samples: stacks,
        weights,
    }
}
