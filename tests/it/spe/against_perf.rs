//! perf decodes SPE on any machine, so it can check our reading of the planted files.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use wperf_story::{Attribution, Program, Recording, plant};
use wperf_testkit::{program, run, scratch};

use super::{rows, view};

/// The words of each line of `perf script`, for the samples that `itrace` makes.
fn perf_script(folder: &Path, itrace: &str, fields: &str) -> Option<Vec<Vec<String>>> {
    let mut perf = Command::new(program("perf")?);
    perf.current_dir(folder).args(["script", "-f", "-i", "perf.data", "--ns", "-F", fields]);
    let text = run(perf.arg(format!("--itrace={itrace}")));
    Some(text.lines().map(|line| line.split_whitespace().map(String::from).collect()).collect())
}

#[test]
fn perf_counts_the_same_misses_in_each_function() {
    let folder = scratch();
    let Some(_) = plant(folder.path()) else { return };
    let Some(samples) = perf_script(folder.path(), "Mfmtb", "event,ip,sym") else { return };
    let mut theirs = BTreeMap::<_, u64>::new();
    for words in samples.iter().filter(|words| words[0] != "branch:") {
        *theirs.entry((words[0].trim_end_matches(':'), words[2].clone())).or_default() += 1;
    }

    let mut ours = BTreeMap::new();
    for (name, group, pointer) in [
        ("memory", "memory", "/operations"),
        ("memory", "l1d-access", "/l1/accesses"),
        ("memory", "l1d-miss", "/l1/misses"),
        ("memory", "llc-access", "/llc/accesses"),
        ("memory", "llc-miss", "/llc/misses"),
        ("memory", "tlb-access", "/tlb/accesses"),
        ("memory", "tlb-miss", "/tlb/misses"),
        ("branches", "branch-miss", "/mispredicted"),
    ] {
        for function in view(folder.path(), "perf.data", name, &[])["functions"].as_array().unwrap()
        {
            let symbol = function["symbol"].as_str().unwrap().to_owned();
            ours.insert((group, symbol), function.pointer(pointer).unwrap().as_u64().unwrap());
        }
    }
    // Since 6.13 perf has a group of all branches in place of the mispredicted ones.
    let has_misses = samples.iter().all(|words| words[0] != "branch:");
    ours.retain(|(group, _), count| *count > 0 && (has_misses || *group != "branch-miss"));
    assert!(ours.len() > 15, "{ours:?}");
    assert_eq!(ours, theirs);
}

#[test]
fn perf_gives_each_load_and_store_the_same_thread_addresses_and_latency() {
    let folder = scratch();
    let Some(story) = Program::build(folder.path()) else { return };
    for attribution in [Attribution::Switches, Attribution::ContextPackets, Attribution::PerThread]
    {
        let recording = Recording { attribution, ..Recording::default() };
        let planted = recording.write(&story, &folder.path().join("perf.data")).unwrap();
        let Some(mut theirs) = perf_script(folder.path(), "M", "tid,addr,weight,ip") else {
            return;
        };
        let rows = rows(folder.path(), "perf.data");
        let memory = rows.iter().filter(|row| row["class"] == "memory");
        let columns = ["tid", "data_address", "latency", "address"];
        let mut ours: Vec<Vec<String>> =
            memory.map(|row| columns.map(|name| row[name].replace("0x", "")).into()).collect();
        ours.sort();
        theirs.sort();
        assert_eq!(ours.len() as u64, planted.memory_operations, "{attribution:?}");
        assert!(
            ours == theirs,
            "{attribution:?}: {:?}",
            ours.iter().zip(&theirs).find(|(a, b)| a != b)
        );
    }
}

#[test]
fn perf_gives_each_record_the_same_core_and_time() {
    let folder = scratch();
    let Some(_) = plant(folder.path()) else { return };
    let Some(samples) = perf_script(folder.path(), "i1i", "cpu,time") else { return };
    let number = |text: &str| text.replace(['[', ']', '.', ':'], "").parse::<u64>().unwrap();
    let since_first = |mut all: Vec<[u64; 2]>| {
        all.sort_unstable();
        all.iter().map(|[time, core]| [time - all[0][0], *core]).collect::<Vec<_>>()
    };
    let theirs = samples.iter().map(|words| [number(&words[1]), number(&words[0])]).collect();
    let rows = rows(folder.path(), "perf.data");
    let ours: Vec<_> =
        rows.iter().map(|row| [number(&row["time"]), number(&row["core"])]).collect();
    assert_eq!(ours.len() as u64, Recording::default().records);
    assert!(since_first(ours) == since_first(theirs));
}

#[test]
fn an_operation_that_perf_turned_into_several_samples_counts_once() {
    let folder = scratch();
    let (Some((_, planted)), Some(perf)) = (plant(folder.path()), program("perf")) else { return };
    let inject = ["inject", "-f", "--itrace", "-i", "perf.data", "-o", "injected.data"];
    run(Command::new(perf).current_dir(folder.path()).args(inject));
    let memory = view(folder.path(), "injected.data", "memory", &[]);
    assert_eq!(memory["total"]["operations"], planted.memory_operations);
}
