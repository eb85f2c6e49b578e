//! What reports say of other tools' counts.

use std::fs;

use wperf_testkit::{run, scratch};

use crate::support::wperf;

fn analyze(contents: &str, flags: &str) -> String {
    let folder = scratch();
    fs::write(folder.path().join("counts"), contents).unwrap();
    run(wperf(folder.path()).args(["analyze", "counts"]).args(flags.split_whitespace()))
}

#[test]
fn simpleperfs_multiplexing_is_in_the_heading_and_gives_no_metric() {
    let text = "Performance counter statistics:\n\n  400  cpu-cycles  # 1.0 GHz\n  \
                60  instructions  # 7.0 M/sec\n\nTotal test time: 1.0 seconds.\n";
    assert!(analyze(text, "-m ipc").contains("0.150"));
    let warned =
        format!("{text}simpleperf W a.cpp:9] It seems the number of hardware events are\n");
    let report = analyze(&warned, "-m ipc");
    assert!(report.contains("multiplexed and not scaled") && !report.contains("0.150"), "{report}");
    let saved = analyze(&warned, "--json");
    assert!(analyze(&saved, "").contains("multiplexed and not scaled"), "{saved}");
}

#[test]
fn only_cores_add_up_to_the_system() {
    let two =
        |a: &str, b: &str| analyze(&format!("{a},5,,cs,1,100.00,,\n{b},6,,cs,1,100.00,,\n"), "");
    assert!(two("CPU0", "CPU1").contains("\nSystem-wide Overall:\n"));
    assert!(two("app-7", "app-8").contains("\nOverall:\n"));
}

#[test]
fn json_with_no_counted_row_is_read_and_says_why() {
    let saved = analyze("<not supported>,,cycles,0,100.00,,\n", "--json");
    assert!(analyze(&saved, "--json").contains("not supported on all cores: cycles"));
}

#[test]
fn the_counters_of_appended_spe_documents_are_summed() {
    let spe = |count: u64| {
        let row = serde_json::json!({ "counter_value": count, "event_name": "sample_pop" });
        serde_json::json!({
            "counting": { "core": { "cores": [{ "core_number": 1, "Performance_counter": [row] }] } },
            "sampling": { "sampling": { "pe_file": "a.exe", "events": [
                { "type": "OTHER/retired", "samples": [{ "symbol": "f", "count": 1, "overhead": 100 }] }
            ] } },
        })
    };
    let report = analyze(&format!("{}\n{}", spe(1000), spe(3000)), "");
    assert!(report.contains("4,000  sample_pop"), "{report}");

    let folder = scratch();
    fs::write(folder.path().join("a.json"), spe(1000).to_string()).unwrap();
    fs::write(folder.path().join("b.json"), spe(3000).to_string()).unwrap();
    let report = run(wperf(folder.path()).args(["analyze", "a.json", "b.json", "--json"]));
    assert!(report.contains("b.json: its counts are not merged"), "{report}");
}
