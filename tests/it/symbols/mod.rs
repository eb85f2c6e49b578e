//! Symbols and stacks of real programs, from `record` to the report.
#![cfg(target_os = "linux")]

mod go;
mod namesakes;
mod servers;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use wperf_testkit::{TempDir, compile, program, run, scratch, tool};

use crate::support::{json, wperf};

/// A folder with `app`, built from a copy of `workload.c`.
fn built() -> Option<TempDir> {
    let folder = scratch();
    let source = folder.path().join("workload.c");
    fs::write(&source, include_str!("workload.c")).expect("a writable folder");
    compile("gcc", &source, &["-O1", "-fomit-frame-pointer"], &folder.path().join("app"))?;
    Some(folder)
}

fn record(folder: &Path, flags: &str) -> Command {
    let mut command = wperf(folder);
    command.args(["record", "-q", "-e", "cpu-clock"]).args(flags.split_whitespace()).arg("--");
    command
}

fn hottest(report: &Value) -> &str {
    report["sampling"]["events"][0]["samples"][0]["symbol"].as_str().expect("a function")
}

/// The share of all samples, in percent, below the rows of the call tree that end in `symbol`.
fn share_below(folder: &Path, symbol: &str) -> f64 {
    let tree = run(wperf(folder).args(["analyze", "--view", "tree"]));
    let rows = tree.lines().filter(|row| row.ends_with(&format!(" {symbol}")));
    rows.filter_map(|row| row.split_whitespace().next()?.parse::<f64>().ok()).sum()
}

#[test]
fn cpythons_stacks_reach_main() {
    let Some(python) = program("python3.11d") else { return };
    let folder = scratch();
    run(record(folder.path(), "-g -F 1000").arg(python).args(["-c", "10**10**6 * 7**10**6"]));
    assert!(share_below(folder.path(), "main") >= 99.0);
}

#[test]
fn stacks_pass_through_signal_handlers_and_threads_have_roots() {
    let Some(folder) = built() else { return };
    run(record(folder.path(), "-g").args(["./app", "signal"]));
    assert!(share_below(folder.path(), "interrupted") > 90.0);
    run(record(folder.path(), "-g").args(["./app", "thread"]));
    assert!(share_below(folder.path(), "in_thread") > 90.0);
    let folded = run(wperf(folder.path()).args(["export", "--format", "folded", "-o", "-"]));
    let is_cut = |stack: &str| stack.contains("[cut stack]") && stack.contains(";in_thread");
    assert!(!folded.lines().any(is_cut), "{folded}");
}

#[test]
fn a_stack_is_cut_where_a_handler_follows_a_call_through_null() {
    let Some(folder) = built() else { return };
    run(record(folder.path(), "-g").args(["./app", "null"]));
    let folded = run(wperf(folder.path()).args(["export", "--format", "folded", "-o", "-"]));
    let stacks = Vec::from_iter(folded.lines().filter(|stack| stack.contains(";burn")));
    assert!(
        !stacks.is_empty() && stacks.iter().all(|it| it.starts_with("[cut stack]")),
        "{folded}"
    );
}

#[test]
fn a_debug_file_alone_gives_callers() {
    let (Some(perf), Some(folder)) = (program("perf"), built()) else { return };
    let script =
        "gcc -O1 -g -fomit-frame-pointer -fno-asynchronous-unwind-tables -fno-unwind-tables \
            -Wl,--build-id workload.c -o app
        objcopy --only-keep-debug app kept
        \"$0\" record -q -N --no-bpf-event -e cpu-clock:u -F 200 --call-graph dwarf -o perf.data ./app
        rm app";
    run(Command::new("sh").args(["-ec", script]).arg(perf).current_dir(&folder));
    let export = "export perf.data --pdb_file kept --format folded -o -";
    let folded = run(wperf(folder.path()).args(export.split(' ')));
    assert!(folded.contains(";main;burn "), "{folded}");
}

#[test]
fn the_vdso_has_names_and_callers() {
    let Some(folder) = built() else { return };
    run(record(folder.path(), "-g").args(["./app", "clock"]));
    let report = json(wperf(folder.path()).args(["analyze", "--json"]));
    assert!(hottest(&report).contains("clock_gettime"), "{}", hottest(&report));
    assert!(share_below(folder.path(), "read_clock") > 90.0);
}

#[test]
fn pythons_perf_map_gives_python_names_and_whole_stacks() {
    let Some(python) = tool("python3.12/bin/python3.12") else { return };
    let folder = scratch();
    let script = "import os\ndef churn(n):\n  while n: n -= 1\n\
                  def drive():\n  for _ in range(30): churn(10**6)\n\
                  drive()\nopen('pid', 'w').write(str(os.getpid()))";
    run(record(folder.path(), "-g").arg(python).args(["-X", "perf", "-c", script]));
    let pid = fs::read_to_string(folder.path().join("pid")).expect("the script's note");
    fs::remove_file(format!("/tmp/perf-{pid}.map")).expect("Python's map");
    let folded = run(wperf(folder.path()).args(["export", "--format", "folded", "-o", "-"]));
    let stacks: Vec<_> = folded.lines().filter(|stack| stack.contains("py::churn:")).collect();
    assert!(!stacks.is_empty(), "{folded}");
    for stack in stacks {
        let calls = ["Py_BytesMain", "py::<module>:<string>", "py::drive:<string>", "py::churn:"];
        let places = calls.map(|name| stack.find(name));
        assert!(places[0].is_some() && places.is_sorted(), "{stack}");
    }
}

#[test]
fn flags_bring_back_the_names_and_sources_of_a_moved_program() {
    let Some(folder) = built() else { return };
    let path = |name: &str| -> PathBuf { folder.path().join(name) };
    run(record(folder.path(), "--no-symbols").arg("./app"));
    fs::create_dir(path("moved")).expect("a folder");
    for name in ["app", "workload.c"] {
        fs::rename(path(name), path("moved").join(name)).expect("a move");
    }
    let lost = json(wperf(folder.path()).args(["analyze", "--json"]));
    assert_eq!(hottest(&lost), "unknown:app");
    assert!(lost["warnings"].to_string().contains("--symbol-path"));

    let map = format!("{}=moved", folder.path().display());
    for flag in [["--symbol-path", "moved"], ["--pe_file", "moved/app"]] {
        let mut analyze = wperf(folder.path());
        let text = run(analyze.args(["analyze", "--annotate", "--source-map", &map]).args(flag));
        assert!(text.contains("sink += i * i;"), "{text}");
    }
}

#[test]
fn a_mistyped_flag_is_refused_before_the_run() {
    let folder = scratch();
    for (flags, message) in [
        ("--symbol-path nowhere", "--symbol-path nowhere: there is no such folder"),
        ("--pdb_file no.pdb", "PDB file 'no.pdb' doesn't exist"),
        ("--source-map src", "FROM=TO"),
    ] {
        let output = record(folder.path(), flags).arg("true").output().expect("the program runs");
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(message)
        );
        assert!(!folder.path().join("wperf.data").exists());
    }
}

#[test]
fn a_report_of_the_clock_can_be_compared_with_a_recording() {
    let Some(folder) = built() else { return };
    run(record(folder.path(), "-o report.json").arg("./app"));
    let diff = json(wperf(folder.path()).args(["diff", "--json", "report.json", "wperf.data"]));
    let total = &diff["events"][0]["total"];
    assert!(total["before"]["samples"].as_u64() > Some(0), "{diff}");
    assert_eq!(total["before"]["cost"], total["after"]["cost"]);
}
