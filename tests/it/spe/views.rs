//! The three views find what was planted, and clear what only looks like it.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use wperf_story::{FALSELY_SHARED_LINES, MISPREDICTED_LINE, MISSING_LINE, line_of, plant};
use wperf_testkit::{run, scratch};

use super::view;
use crate::support::wperf;

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

#[test]
fn the_memory_view_finds_the_load_that_misses_to_dram() {
    let folder = scratch();
    let Some((program, mut planted)) = plant(folder.path()) else { return };
    let memory = view(folder.path(), "perf.data", "memory", &[]);
    assert_eq!((&memory["format"], &memory["version"]), (&json!("wperf-operations"), &json!(1)));
    assert_eq!(memory["warnings"], Value::Null);
    assert_eq!(memory["total"]["operations"], planted.memory_operations);

    let function = &memory["functions"][0];
    let line = &function["lines"][0];
    assert_eq!(function["symbol"], "chase");
    assert_eq!(line["file"], program.source.to_str().unwrap());
    assert_eq!(line["line"], line_of(MISSING_LINE));
    assert!(line["instructions"][0]["instruction"].as_str().unwrap().starts_with("ldr"));

    let latencies = &mut planted.missing_latencies;
    latencies.sort_unstable();
    let count = latencies.len();
    let latency = json!({
        "operations": count,
        "total": latencies.iter().map(|&cycles| u64::from(cycles)).sum::<u64>(),
        "median": latencies[(count - 1) / 2],
        "p99": latencies[count - 1 - count / 100],
    });
    assert_eq!(line["latency"], latency);
    assert_eq!(line["l1"]["miss_percent"], 100.0);
    assert_eq!(line["llc"]["misses"], planted.from_dram);
    assert_eq!(line["sources"][0], json!({"source": "DRAM", "operations": planted.from_dram}));

    let innocent = &function["lines"][1];
    assert_eq!(innocent["l1"]["miss_percent"], 0.0);
    assert_eq!(innocent["llc"]["miss_percent"], Value::Null);
}

#[test]
fn the_branch_view_finds_the_mispredicted_branch_and_names_targets() {
    let folder = scratch();
    let Some((_, planted)) = plant(folder.path()) else { return };
    let branches = view(folder.path(), "perf.data", "branches", &[]);
    assert_eq!(branches["total"]["branches"], planted.branches);
    let [guess, call] = [0, 1].map(|index| &branches["functions"][0]["lines"][index]);
    assert_eq!(guess["line"], line_of(MISPREDICTED_LINE));
    assert_eq!(guess["mispredicted"], planted.mispredicted);
    assert!((45.0..55.0).contains(&guess["taken_percent"].as_f64().unwrap()), "{guess}");

    let targets = |line: &Value| -> Vec<Value> {
        let targets = items(&line["instructions"][0]["targets"]);
        targets.map(|target| json!([target["symbol"], target["branches"]])).collect()
    };
    assert_eq!(targets(guess), [json!(["classify", guess["taken"]])]);
    assert_eq!(targets(call), [json!(["note_odd", call["branches"]])]);
}

#[test]
fn the_sharing_view_tells_false_sharing_from_true() {
    let folder = scratch();
    let Some((program, _)) = plant(folder.path()) else { return };
    let sharing = view(folder.path(), "perf.data", "sharing", &[]);
    let lines: Vec<_> = items(&sharing["cache_lines"]).collect();
    let found: Vec<_> =
        lines.iter().map(|it| json!([it["address"], it["verdict"], it["writers"]])).collect();
    let at = |name| format!("{:#x}", program.variable(name));
    let expected = [
        json!([at("stats"), "false_sharing", [4201, 4202]]),
        json!([at("total"), "true_sharing", [4201, 4202]]),
        json!([at("step"), "read_only", []]),
    ];
    assert_eq!(found[..3], expected);
    assert!(found[3..].iter().all(|line| line[1] == "moved"), "{found:?}");

    let accesses = items(&lines[0]["accesses"]);
    let accesses =
        accesses.map(|it| ["offset", "thread", "line"].map(|key| it[key].as_u64().unwrap()));
    let [hits, misses] = FALSELY_SHARED_LINES.map(|text| u64::from(line_of(text)));
    assert_eq!(accesses.collect::<BTreeSet<_>>(), [[0, 4201, hits], [8, 4202, misses]].into());

    assert!(lines[0].get("run").is_none());
    std::fs::copy(folder.path().join("perf.data"), folder.path().join("again.data")).unwrap();
    let merged = view(folder.path(), "perf.data", "sharing", &["again.data"]);
    let runs = items(&merged["cache_lines"]).filter(|line| line["address"] == at("stats"));
    assert_eq!(
        runs.map(|line| line["run"].as_u64().unwrap()).collect::<BTreeSet<_>>(),
        [1, 2].into()
    );
}

#[test]
fn the_text_shows_each_fault_with_its_source_and_instruction() {
    let folder = scratch();
    let Some(_) = plant(folder.path()) else { return };
    for (view, expected) in [
        ("memory", ["story.c:19 node = ", "ldr x8, [x8]", "DRAM 9"]),
        ("branches", ["story.c:30 if (*value & 1)", " tbz w8", "classify (story.c:33) 100%"]),
        ("sharing", [": false sharing", "story.c:37 stats.hits += by;", "4202 misser"]),
    ] {
        let text = run(wperf(folder.path()).args(["analyze", "perf.data", "--view", view]));
        expected.iter().for_each(|part| assert!(text.contains(part), "{part} in:\n{text}"));
    }
}

#[test]
fn filters_apply_after_the_fact() {
    let folder = scratch();
    let Some((_, planted)) = plant(folder.path()) else { return };
    let filtered = |name, flags: &[&str]| view(folder.path(), "perf.data", name, flags);

    let slow = filtered("memory", &["-e", "arm_spe_0/ld=1,min_latency=200/"]);
    assert_eq!(slow["total"]["operations"], planted.from_dram);
    assert!(slow["warnings"].to_string().contains("passed min_latency=200,"), "{slow}");
    let twice = ["analyze", "perf.data", "-e", "arm_spe_0/ld=1/", "-e", "arm_spe_0/b=1/"];
    assert!(crate::support::failure(wperf(folder.path()).args(twice)).contains("join them"));
    let wrong = filtered("branches", &["-e", "arm_spe_0/b=1,event_filter=0x80/"]);
    assert_eq!(wrong["total"]["branches"], planted.mispredicted);
    let none = filtered("branches", &["-e", "arm_spe_0/st=1/"]);
    assert!(
        none["warnings"][0].as_str().unwrap().starts_with("no sample is of a branch"),
        "{none}"
    );

    let one = filtered("memory", &["--symbol", "note_odd"]);
    assert_eq!(items(&one["functions"]).map(|it| &it["symbol"]).collect::<Vec<_>>(), ["note_odd"]);
    assert_eq!(one["total"]["operations"], planted.memory_operations);
}

#[test]
fn our_own_format_keeps_every_view_without_the_program() {
    let folder = scratch();
    let Some((program, _)) = plant(folder.path()) else { return };
    let views =
        |file| ["memory", "branches", "sharing"].map(|it| view(folder.path(), file, it, &[]));
    let before = views("perf.data");
    assert_eq!(before[0]["functions"][0]["symbol"], "chase");
    run(wperf(folder.path()).args(["export", "perf.data", "-f", "wperf", "-o", "kept.data"]));
    std::fs::remove_file(program.path).unwrap();
    assert_eq!(views("kept.data"), before);
}
