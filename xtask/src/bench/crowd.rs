//! What `record -g` keeps when the target leaves it no CPU to spare.

use std::fs;

use anyhow::{Context, Result};
use serde_json::Value;

use super::measure::{once, state};
use super::rig::Rig;
use super::shared_folder::SharedFolder;

const SECONDS: &str = "5";
const FREQUENCY: f64 = 4000.0;
const ROUNDS: usize = 3;
const ON_TWO_CORES: [&str; 3] = ["taskset", "-c", "0,1"];

pub fn run(rig: &Rig) -> Result<()> {
    let folder = &SharedFolder::with_program(rig, "crowd", include_str!("crowd.c"))?;
    for (user, wrapper) in &folder.users()? {
        let rounds = (0..ROUNDS).map(|_| kept(folder, wrapper)).collect::<Result<Vec<_>>>()?;
        let [samples, stacks, time] = [0, 1, 2]
            .map(|column| rounds.iter().map(|it| it[column]).fold(f64::INFINITY, f64::min));
        state(
            &format!("Kept of 64 busy threads on 2 cores with `-g`, as {user}; worst of {ROUNDS}"),
            format!(
                "{samples:.1}% of the samples, {stacks:.1}% with whole stacks; they cover \
                 {time:.1}% of its CPU time"
            ),
            "",
        );
    }
    Ok(())
}

/// The percentages of the kernel's samples that were kept, and that have whole stacks. The third is
/// of the target's CPU time, as a check. A little of that is in the kernel, which is not sampled.
fn kept(folder: &SharedFolder, wrapper: &[&str]) -> Result<[f64; 3]> {
    let record = ["./wperf", "record", "--json", "-g", "-e", "cpu-clock", "--", "./crowd", SECONDS];
    let report = once(&mut folder.command(&[&ON_TWO_CORES, wrapper, &record].concat()))?;
    let report: Value = serde_json::from_str(&report.stdout)?;
    let dropped = report["sampling"]["samples_dropped"].as_f64().context("no dropped samples")?;
    let seconds: f64 = folder.take("crowd.time")?.parse()?;
    let folded = once(&mut folder.command(&["./wperf", "export", "-f", "folded", "-o", "-"]))?;
    let (mut kept, mut whole) = (0.0, 0.0);
    for line in folded.stdout.lines() {
        let (stack, count) = line.rsplit_once(' ').context("a folded stack with no count")?;
        let count: f64 = count.parse()?;
        kept += count;
        whole += if stack.contains(";worker;") { count } else { 0.0 };
    }
    fs::remove_file(folder.path().join("wperf.data"))?;
    let taken = kept + dropped;
    Ok([kept / taken, whole / taken, kept / (seconds * FREQUENCY)].map(|share| 100.0 * share))
}
