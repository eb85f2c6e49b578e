//! Timelines, and their files.

use std::fs;
use std::io::Read;
use std::path::Path;
use std::process::Stdio;

use serde_json::Value;
use wperf_testkit::{run, scratch};

use super::live::{stat, wait_for};
use super::schema::assert_valid;
use super::squeezed;
use crate::support::{json, wperf};

const TWO_ROUNDS: &str = "-e page-faults,task-clock -t -i 10ms -n 2 --timeout 20ms";

fn two_rounds(folder: &Path, flags: &str) -> String {
    run(&mut stat(folder, &format!("{TWO_ROUNDS} {flags} -- sleep 600")))
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).expect("a folder").flatten();
    let mut names: Vec<String> =
        entries.map(|it| it.file_name().to_string_lossy().into()).collect();
    names.sort();
    names
}

/// `name` with a `9` for each digit.
fn shape(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii_digit() { '9' } else { c }).collect()
}

#[test]
fn the_csv_has_windowsperfs_layout_and_the_jsons_values() {
    let folder = scratch();
    let document = serde_json::from_str(&two_rounds(folder.path(), "--json")).unwrap();
    assert_valid(&document);
    let header = ["count_duration", "count_interval", "count_timeline"];
    assert_eq!(header.map(|key| document[key].as_f64().unwrap()), [0.02, 0.01, 2.0]);

    let [name] = &names_in(folder.path())[..] else { panic!("one file") };
    assert_eq!(shape(name), "wperf_system_side_9999_99_99_99_99_99.core.csv");
    let csv = fs::read_to_string(folder.path().join(name)).unwrap();
    let lines: Vec<_> = csv.lines().collect();
    assert_eq!(lines[..3], ["Multiplexing,FALSE", "Kernel mode,FALSE", "Count interval,0.01"]);
    assert!(lines[3].starts_with("Vendor,") && lines[6].ends_with("all cores,all cores,"));
    assert_eq!(lines[4..6], ["Event class,core", ""]);
    assert!(lines[7].ends_with("page-faults,task-clock,"));
    let row = |round: &Value| -> String {
        super::rows(round).iter().map(|row| format!("{},", row["counter_value"])).collect()
    };
    assert_eq!(lines[8..], [&row(&document["timeline"][0]), &row(&document["timeline"][1]), ""]);
}

#[test]
fn the_flags_name_the_files() {
    let default = "wperf_system_side_9999_99_99_99_99_99.core.csv";
    for (flags, names) in [
        ("-o {class}.{timestamp}.csv", &["core.9999_99_99_99_99_99.csv"][..]),
        ("--json -o t.json", &["t.json", default]),
        ("-o t.json --output-csv {core}.csv", &["9.csv", "t.json"]),
        ("-o -", &[]),
    ] {
        let folder = scratch();
        two_rounds(folder.path(), flags);
        assert_eq!(
            names_in(folder.path()).iter().map(|name| shape(name)).collect::<Vec<_>>(),
            names
        );
    }
    let folder = scratch();
    fs::create_dir(folder.path().join("out")).unwrap();
    let text = two_rounds(folder.path(), "--output-prefix out -o t.csv");
    let progress = "counting ... done\nsleeping ... done\ncounting ... done\n";
    assert_eq!(text, format!("{progress}timeline file: 'out/t.csv'\n"));
    assert!(
        fs::read_to_string(folder.path().join("out/t.csv")).unwrap().starts_with("Multiplexing")
    );
    assert!(two_rounds(folder.path(), "-o -").starts_with("Multiplexing"));
}

#[test]
fn a_reader_that_has_had_enough_ends_the_run() {
    let folder = scratch();
    let mut command = stat(folder.path(), "-e task-clock -t -i 0 --timeout 10ms -o - -- sleep 600");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 12]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn a_killed_run_keeps_its_rows() {
    let folder = scratch();
    let words = "-e task-clock -t -i 0 --timeout 20ms --json -o t.json --output-csv t.csv \
                 --data t.data -- sleep 600";
    let mut child = stat(folder.path(), words).stdout(Stdio::null()).spawn().unwrap();
    let read = |name: &str| fs::read_to_string(folder.path().join(name)).unwrap_or_default();
    wait_for(|| read("t.json").matches("Time_elapsed").count() >= 3);
    child.kill().unwrap();
    child.wait().unwrap();

    assert!(read("t.csv").lines().skip(8).count() >= 3);
    let document: Value = serde_json::from_str(&read("t.json")).unwrap();
    assert_valid(&document);
    let saved = json(wperf(folder.path()).args(["analyze", "t.data", "--json"]));
    assert_eq!(saved["timeline"][1], document["timeline"][1]);
    assert!(saved.to_string().contains("the recording is unfinished"));
    let text = squeezed(&run(wperf(folder.path()).args(["analyze", "t.data"])));
    let table = text.iter().skip_while(|line| *line != "Timeline, in seconds:");
    assert!(table.skip(3).take_while(|line| !line.is_empty()).count() >= 3, "{text:?}");
}

#[test]
fn each_class_has_a_file_and_what_is_not_counted_has_an_empty_cell() {
    let folder = scratch();
    two_rounds(
        folder.path(),
        "--cpu-model neoverse-n1 -e absent_pmu/a=1,b=2/,/dsu/l3d_cache -o t.csv",
    );
    assert_eq!(names_in(folder.path()), ["t.csv", "t.dsu.csv", "t.uncore.csv"]);
    let csv = fs::read_to_string(folder.path().join("t.uncore.csv")).unwrap();
    assert!(csv.ends_with("\n\"absent_pmu/a=1,b=2/\",\n,\n,\n\n"), "{csv}");
}

#[test]
fn a_users_event_names_stay_text() {
    let folder = scratch();
    fs::write(folder.path().join("events.txt"), "\u{feff}=cmd():1b\r\n").unwrap();
    two_rounds(folder.path(), "-E events.txt -e =cmd() -o t.csv");
    let csv = fs::read_to_string(folder.path().join("t.csv")).unwrap();
    assert!(csv.contains("task-clock,'=cmd(),\n"), "{csv}");
}

#[test]
fn timelines_of_one_second_get_a_file_each() {
    let folder = scratch();
    for _ in 0..3 {
        two_rounds(folder.path(), "");
    }
    assert_eq!(names_in(folder.path()).len(), 3);
}
