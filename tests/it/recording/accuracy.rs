//! The figures are right.

use std::path::Path;
use std::process::Command;

use serde_json::Value;
use wperf_testkit::{program, run, skip};

use super::rig::{Report, Rig, Running, eventually, paranoid, send_signal};

#[test]
fn cpython_multiplies_in_x_mul_and_analyze_says_the_same() {
    let (Some(rig), Some(_)) = (Rig::new(), program("python3.11d")) else { return };
    let flags = "--annotate --disassemble";
    // Start-up would be a large part of a short run on a busy machine, so this counts samples.
    let line = format!("record --json -e cpu-clock -c 0 {flags} -- python3.11d -c 10**10**100");
    let recorder = Running::start(&mut rig.wperf(&line));
    rig.await_samples(6000);
    send_signal("INT", recorder.pid());
    let report = recorder.report();
    assert_eq!(report.top(), "x_mul");
    assert!((55.0..90.0).contains(&report.percent("x_mul")), "{}", report.percent("x_mul"));

    let lines = report.events()[0]["annotate"][0]["source_code"].as_array().unwrap();
    assert!(lines[0]["filename"].as_str().unwrap().ends_with("longobject.c"), "{}", lines[0]);
    let hits = |line: &Value| line["hits"].as_u64().unwrap();
    assert_eq!(lines.iter().map(hits).sum::<u64>(), report.count("x_mul"));
    for line in lines {
        let listing = line["disassembled_line"]["disassemble"].as_array().unwrap();
        assert!(listing.iter().any(|it| it["address"] == line["instruction_address"]), "{line}");
    }
    assert_eq!(Report::of(&mut rig.wperf(&format!("analyze --json {flags}"))), report);
}

#[test]
fn a_fixed_split_is_reported_within_three_points() {
    let Some(rig) = Rig::new() else { return };
    rig.record("-e cpu-clock -- ./workload split").assert_split();
}

#[test]
fn threads_that_end_before_their_first_sample_lend_their_share_to_no_other() {
    let Some(rig) = Rig::new() else { return };
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/recording/brief.c");
    let Some(gcc) = program("gcc") else { return };
    run(Command::new(gcc).args(["-O1", "-pthread", "-o"]).arg(rig.path("brief")).arg(source));
    for event in ["cpu-clock", "cpu-timer"] {
        let report = rig.record(&format!("-e {event} -F 100 -- ./brief"));
        let [steady, missed] = ["steady", "[not sampled]"].map(|name| report.percent(name));
        assert!(steady < 45.0 && missed > 45.0, "{event}: {steady} and {missed}");
        let filtered = Report::of(&mut rig.wperf("analyze --json --process brief"));
        assert_eq!(filtered.percent("[not sampled]"), missed, "{event}");
    }
}

#[test]
fn each_fresh_page_gives_one_sample() {
    let Some(rig) = Rig::new() else { return };
    let count = rig.record("-e page-faults:1 -- ./workload fault=10000").count("touch");
    // A page that the kernel moves faults again.
    assert!((10_000..10_020).contains(&count), "{count}");
}

#[test]
fn a_period_is_kept_beside_an_event_with_a_rate() {
    let Some(rig) = Rig::new() else { return };
    let report =
        rig.record("-c 0 -F 500 -e page-faults:100,cpu-clock -- ./workload fault=10000 spin=200");
    let event = |name: &str| report.events().iter().find(|event| event["type"] == name).unwrap();
    assert_eq!(event("page-faults")["samples"][0]["symbol"], "touch");
    assert_eq!(event("page-faults")["samples"][0]["count"], 100);
    assert_eq!(event("page-faults")["interval"], 100);
    assert_eq!(event("cpu-clock")["samples"][0]["symbol"], "spin");
    assert_eq!(event("cpu-clock")["interval"], 2_000_000);
}

#[test]
fn an_ordinary_user_gets_stacks_with_little_locked_memory() {
    let Some(rig) = Rig::new() else { return };
    if paranoid() > 2 {
        skip::<()>("perf_event for ordinary users");
        return;
    }
    let line = "record --json -e cpu-clock -F 1000 -g --stack-size 8K -- ./workload spin=300";
    assert_eq!(Report::of(&mut rig.wperf_as_user(line)).top(), "spin");
    let recording = rig.recording();
    assert_eq!(recording.stack(recording.samples_in("spin")[0])[..2], ["spin", "main"]);
}

#[test]
fn the_targets_times_are_stated_and_a_waiting_target_is_pointed_out() {
    let Some(rig) = Rig::new() else { return };
    rig.record("-- ./workload spin=100 child=100 nap=100");
    let outcome = rig.recording().profile.run.outcome;
    let cpu_time = outcome.user_time.unwrap() + outcome.system_time.unwrap();
    assert!((200_000_000..400_000_000).contains(&cpu_time), "{outcome:?}");
    assert!(outcome.wall_time.unwrap() >= 300_000_000, "{outcome:?}");

    let warnings = rig.record("-- ./workload nap=500").warnings();
    assert!(warnings.contains("`-e wall-clock` shows where it waits"), "{warnings}");
}

#[test]
fn no_samples_come_with_the_reason() {
    let Some(rig) = Rig::new() else { return };
    let warnings = rig.record("-e page-faults:1000000 -- ./workload").warnings();
    assert!(warnings.contains("no samples of 'page-faults'"), "{warnings}");
    assert!(warnings.contains("fewer than 1000000 times"), "{warnings}");
}

#[test]
fn samples_that_find_no_room_are_all_counted() {
    let Some(rig) = Rig::new() else { return };
    let line = "record --json -g -e page-faults:1 -- ./workload announce=ready await=go fault=5000 \
                announce=done await=end fault=10";
    let recorder = Running::start(&mut rig.wperf(line));
    rig.await_pid("ready");
    rig.await_samples(0);
    send_signal("STOP", recorder.pid());
    rig.signal_workload("go");
    rig.await_pid("done");
    send_signal("CONT", recorder.pid());
    eventually("the ring to be drained", || (rig.recording().samples.len() > 200).then_some(()));
    rig.signal_workload("end");
    let report = recorder.report();
    let dropped = report.0["sampling"]["samples_dropped"].as_u64().unwrap();
    assert!(report.count("touch") < 5000, "{:#}", report.0);
    assert!((5010..5200).contains(&(report.count("touch") + dropped)), "{:#}", report.0);
    assert!(report.warnings().contains("dropped"), "{}", report.warnings());
}
