//! Inclusive cost, the groupings, and choosing functions.

use serde_json::Value;
use wperf_profile::{Process, Thread};
use wperf_testkit::run;

use super::story::Story;
use super::{counts, report, saved, words};
use crate::support::wperf;

/// Each row of the first event, as its values of `keys` joined by `/`.
fn rows(document: &Value, keys: &[&str]) -> String {
    let text = |value: &Value| value.as_str().map_or(value.to_string(), String::from);
    let row = |row: &Value| keys.iter().map(|&key| text(&row[key])).collect::<Vec<_>>().join("/");
    document["events"][0]["rows"].as_array().unwrap().iter().map(row).collect::<Vec<_>>().join(" ")
}

#[test]
fn inclusive_cost_counts_recursion_once() {
    let folder = saved(&Story::new());
    assert_eq!(
        counts(&report(&folder, "--inclusive")),
        "main=99 solve=79 parse=20 copy:libcopy.so=14 unknown:libcopy.so=5 unknown=1"
    );
    let annotated = report(&folder, "--inclusive --annotate -s solve");
    let event = &annotated["sampling"]["events"][0];
    assert_eq!(event["samples"][0]["self_count"], 60);
    let lines = event["annotate"][0]["source_code"].as_array().unwrap().iter();
    let lines: Vec<_> =
        lines.map(|line| format!("{}={}", line["line_number"], line["hits"])).collect();
    // Line 4 has 7 samples of its own, and makes the calls that have 40, 14 and 5.
    assert_eq!(lines, ["4=66", "3=50", "0=3"]);
}

#[test]
fn an_exec_starts_a_row_and_a_rename_does_not() {
    let mut story = Story::new();
    let phases = [(10, "sh", "sh"), (20, "app", "app"), (50, "app", "busy")];
    for (first, program, name) in phases {
        let command = vec![program.into()];
        let process = Some(story.profile.processes.intern(Process { pid: 9, command }));
        let thread =
            Thread { pid: 9, tid: 9, name: name.into(), process_name: name.into(), process };
        let thread = story.profile.threads.intern(thread);
        story.samples[first..].iter_mut().for_each(|sample| sample.thread = Some(thread));
    }
    let view = report(&saved(&story), "--view processes");
    assert_eq!(rows(&view, &["pid", "name", "samples"]), "9/busy/90 9/sh/10");
}

#[test]
fn samples_are_grouped_by_task_module_file_and_line() {
    let folder = saved(&Story::new());
    for (flags, keys, expected) in [
        ("processes", &["pid", "name", "samples"][..], "70/app/100"),
        ("threads", &["tid", "name", "process", "percent"], "71/worker/app/80.0 70/app/app/20.0"),
        ("modules", &["name", "samples"], "app/80 libcopy.so/19 unknown/1"),
        (
            "modules --inclusive",
            &["name", "samples", "self_samples"],
            "app/99/80 libcopy.so/19/19 unknown/1/1",
        ),
        (
            "files",
            &["name", "samples"],
            "/build/app.c/57 unknown:app/23 unknown:libcopy.so/19 unknown/1",
        ),
        ("lines -s solve", &["name", "line", "samples"], "solve/3/50 solve/4/7 solve/null/3"),
        (
            "lines --inclusive --sample-display-row 2",
            &["name", "line", "samples"],
            "main/6/99 solve/4/66",
        ),
    ] {
        assert_eq!(rows(&report(&folder, &format!("--view {flags}")), keys), expected, "{flags}");
    }
}

#[test]
fn text_that_is_no_name_is_part_of_one_or_gets_the_nearest() {
    let folder = saved(&Story::new());
    assert_eq!(counts(&report(&folder, "-s olv")), "solve=60");
    assert_eq!(counts(&report(&folder, "-s ^olv")), "");
    let warnings = report(&folder, "-s slove")["warnings"].to_string();
    assert!(warnings.contains("matches 'slove'; the nearest names are: solve, "), "{warnings}");
}

#[test]
fn folded_frames_can_have_their_lines() {
    let folder = saved(&Story::new());
    let flags = "export -e cycle --format folded --lines --by weight -o -";
    let folded = run(wperf(folder.path()).args(words(flags)));
    let expected = "main (/build/app.c:6);solve (/build/app.c:4);copy:libcopy.so 14000";
    assert!(folded.lines().any(|line| line == expected), "{folded}");
}

#[test]
fn hidden_frames_are_charged_to_their_callers() {
    let folder = saved(&Story::new());
    for (flags, expected) in [
        ("--hide libcopy", "solve=79 parse=20 unknown=1"),
        ("--hide copy", "solve=74 parse=20 unknown:libcopy.so=5 unknown=1"),
        ("--hide solve --hide ^LIBC", "main=79 parse=20 unknown=1"),
        ("--hide solve -s main", "main=60"),
        ("--hide square --inlines -s solve", "solve=60"),
        // Samples with no other frame keep their own function.
        ("--hide app", "solve=60 parse=20 copy:libcopy.so=14 unknown:libcopy.so=5 unknown=1"),
    ] {
        assert_eq!(counts(&report(&folder, flags)), expected, "{flags}");
    }
    let lines = report(&folder, "--hide libcopy --view lines -s solve");
    assert_eq!(rows(&lines, &["line", "samples"]), "3/50 4/26 null/3");
    let folded =
        run(wperf(folder.path()).args(words("export -e cycle -f folded --hide solve -o -")));
    assert!(
        folded.contains("main 60\n") && folded.contains("main;copy:libcopy.so 14\n"),
        "{folded}"
    );
    let warnings = report(&folder, "--hide libcpoy")["warnings"].to_string();
    assert!(warnings.contains("'libcpoy'; the nearest names are: libcopy.so"), "{warnings}");
}
