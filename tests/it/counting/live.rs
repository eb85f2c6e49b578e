//! Counting real programs, with the kernel's events.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use wperf_testkit::{TempDir, compile, program, run, scratch, workspace};

use super::schema::assert_valid;
use super::{assert_lines, rows};
use crate::support::{failure, json, wperf};

const PAGES: u64 = 3000;
/// More than the page faults of starting a small program, or a shell and two of them.
const START_UP: u64 = 500;

/// A folder that holds `./pages`.
pub fn with_pages() -> Option<TempDir> {
    let folder = scratch();
    let source = workspace().join("tests/it/counting/pages.c");
    compile("gcc", &source, &[], &folder.path().join("pages"))?;
    Some(folder)
}

/// `wperf stat` with `words`, which are split at spaces.
pub fn stat(folder: &Path, words: &str) -> Command {
    let mut command = wperf(folder);
    command.arg("stat").args(words.split_whitespace());
    command
}

/// Waits, for far longer than it should need to, until `has_happened`.
#[track_caller]
pub fn wait_for(has_happened: impl Fn() -> bool) {
    let waited = (0..6000).take_while(|_| !has_happened());
    let naps = waited.map(|_| std::thread::sleep(Duration::from_millis(10))).count();
    assert!(naps < 6000, "it never happened");
}

fn value(row: &Value) -> u64 {
    row["counter_value"].as_u64().expect("a count")
}

fn value_of(stat: &Value, event: &str) -> Option<u64> {
    rows(stat).iter().find(|row| row["event_name"] == event).map(value)
}

#[track_caller]
fn assert_faults(stat: &Value, pages: u64) {
    let faults = value_of(stat, "page-faults").expect("page faults");
    assert!((pages..pages + START_UP).contains(&faults), "{faults} faults for {pages} pages");
}

fn result_of(child: Child) -> Value {
    let output = child.wait_with_output().expect("its output");
    assert!(output.status.success(), "{}", output.status);
    serde_json::from_slice(&output.stdout).expect("JSON")
}

#[test]
fn the_default_events_agree_with_perf() {
    let (Some(folder), Some(perf)) = (with_pages(), program("perf")) else { return };
    let document = json(&mut stat(folder.path(), "--json -- ./pages 3000"));
    assert_valid(&document);
    assert_eq!(document["core"]["cores"][0]["core_number"], -1);
    assert!(value_of(&document, "task-clock") > Some(0));

    let words = "stat -x, --log-fd 1 -e page-faults:u ./pages 3000".split(' ');
    let theirs = run(Command::new(perf).args(words).current_dir(&folder));
    let theirs: u64 = theirs.split(',').next().unwrap().parse().unwrap();
    assert!(value_of(&document, "page-faults").unwrap().abs_diff(theirs) <= 10, "{document}");
}

#[test]
fn children_are_counted_and_stay_off_the_json() {
    let Some(folder) = with_pages() else { return };
    let mut command = stat(folder.path(), "--json -e {page-faults,task-clock} -- sh -c");
    let output = command.arg("./pages 3000 & ./pages 3000; wait; echo hello").output().unwrap();
    assert_eq!(output.stderr, b"hello\n");
    let document = serde_json::from_slice(&output.stdout).unwrap();
    assert_faults(&document, 2 * PAGES);
    assert_eq!(rows(&document).last().unwrap()["event_note"], "g0");
}

#[test]
fn chosen_cores_are_counted_apart_and_summed() {
    let Some(folder) = with_pages() else { return };
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap();
    let words = format!("--json -e page-faults -c {allowed} -- ./pages 3000");
    let document = json(&mut stat(folder.path(), &words));
    assert_valid(&document);
    let last = |rows: &Value| value(rows.as_array().unwrap().last().unwrap());
    let cores = document["core"]["cores"].as_array().unwrap();
    let sum: u64 = cores.iter().map(|core| last(&core["Performance_counter"])).sum();
    assert!((PAGES..PAGES + START_UP).contains(&sum), "{document}");
    if cores.len() > 1 {
        let overall = &document["core"]["overall"]["Systemwide_Overall_Performance_Counters"];
        assert_eq!(last(overall), sum);
    }
}

#[test]
fn a_running_process_is_counted_until_it_ends() {
    let Some(folder) = with_pages() else { return };
    let mut target = Command::new(folder.path().join("pages"));
    target.args(["3000", "wait"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut target = target.spawn().unwrap();
    BufReader::new(target.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();

    // The first row shows that counting has begun.
    let words = "--json -e page-faults -t -i 0 --timeout 50ms --output-csv t.csv --pid";
    let mut counter = stat(folder.path(), words);
    let counter = counter.arg(target.id().to_string()).stdout(Stdio::piped()).spawn().unwrap();
    wait_for(|| folder.path().join("t.csv").exists());
    writeln!(target.stdin.as_mut().unwrap()).unwrap();
    assert!(target.wait().unwrap().success());

    let document = result_of(counter);
    let rounds = document["timeline"].as_array().unwrap();
    assert_eq!(value_of(&rounds[0], "page-faults"), Some(0));
    let faults: u64 = rounds.iter().filter_map(|round| value_of(round, "page-faults")).sum();
    assert!((PAGES..PAGES + 30).contains(&faults), "{faults}");
}

#[test]
fn a_delay_leaves_the_start_out() {
    let Some(folder) = with_pages() else { return };
    let words = "--json -e page-faults --record_spawn_delay 2000 --timeout 0.1 -- sh -c";
    let document = json(stat(folder.path(), words).arg("./pages 3000; sleep 600"));
    assert!(value_of(&document, "page-faults").is_some_and(|faults| faults < PAGES), "{document}");
    let words = "-e page-faults --record_spawn_delay 600000 -- ./pages 3000";
    assert!(failure(&mut stat(folder.path(), words)).contains("shorten the delay"));
}

#[test]
fn what_cannot_be_counted_is_never_a_zero() {
    let folder = scratch();
    let words = "-e absent_pmu/event=1/,page-faults -- true";
    let text = run(&mut stat(folder.path(), words));
    assert_lines(&text, &["<not supported> absent_pmu/event=1/ - e"]);
    let document = json(&mut stat(folder.path(), &format!("--json {words}")));
    assert_eq!(value_of(&document, "absent_pmu/event=1/"), None);
    assert!(document["warnings"][0].as_str().unwrap().contains("which this machine lacks"));
    assert_eq!(document["warnings"][1], "not supported on all cores: absent_pmu/event=1/");
}

#[test]
fn context_switches_are_counted_or_marked_as_not_permitted() {
    let folder = scratch();
    let paranoid = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    let paranoid: i32 = paranoid.trim().parse().unwrap();
    let is_root = fs::metadata("/proc/self").unwrap().uid() == 0;
    let check = |command: &mut Command, is_permitted: bool| {
        let document = json(command.args("stat --json -e cs,page-faults -- sleep 0.01".split(' ')));
        assert_eq!(value_of(&document, "cs").map(|count| count > 0), is_permitted.then_some(true));
        assert_eq!(document["warnings"].to_string().contains("not permitted"), !is_permitted);
        assert!(value_of(&document, "page-faults") > Some(0));
    };
    check(&mut wperf(folder.path()), is_root || paranoid < 2);
    if is_root && paranoid <= 2 {
        // The checkout may be closed to other users. `cp` leaves us no descriptor for a fork to hold.
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
        run(Command::new("cp").arg(env!("CARGO_BIN_EXE_wperf")).arg(folder.path()));
        let mut as_nobody = Command::new(folder.path().join("wperf"));
        check(as_nobody.uid(65534).current_dir("/").env("PATH", "/usr/bin:/bin"), paranoid < 2);
    }
}

#[test]
fn repeats_give_the_mean_and_its_spread() {
    let Some(folder) = with_pages() else { return };
    // 1,000, 3,000 and 5,000 pages.
    let script = "echo >>runs; exec ./pages $(($(wc -l <runs) * 2000 - 1000))";
    let mut command = stat(folder.path(), "--json -e page-faults -r 3 --data r.data -- sh -c");
    let document = json(command.arg(script));
    assert_valid(&document);
    assert_faults(&document, PAGES);
    assert_eq!(document["repeats"]["runs"], 3);
    let faults = document["repeats"]["counters"].as_array().unwrap().last().unwrap();
    let error =
        faults["spread_percent"].as_f64().unwrap() / 100.0 * faults["mean"].as_f64().unwrap();
    assert!((error - 2000.0 / 3f64.sqrt()).abs() < 30.0, "{faults}");

    assert_eq!(json(wperf(folder.path()).args(["analyze", "r.data", "--json"])), document);
    assert!(run(wperf(folder.path()).args(["analyze", "r.data"])).contains("(mean of 3 runs, +- "));
    assert!(!folder.path().join("wperf.data").exists());
}

#[test]
fn the_targets_fate_is_stated_and_passed_on_when_asked() {
    let folder = scratch();
    let crash = "kill -SEGV $$";
    let text = run(stat(folder.path(), "-- sh -c").arg(crash));
    assert_lines(&text, &["note: the target was killed by signal 11 (SIGSEGV)"]);
    let document = json(stat(folder.path(), "--json -- sh -c").arg("exit 7"));
    assert!(document["warnings"].to_string().contains("the target exited with status 7"));

    let first_fails = "test -e ran || { touch ran; exit 3; }";
    for (script, status) in [(crash, 139), ("exit 7", 7), ("true", 0), (first_fails, 3)] {
        let output = stat(folder.path(), "-q -r 2 --exit-code -- sh -c").arg(script).output();
        assert_eq!(output.unwrap().status.code(), Some(status), "{script}");
    }
}

#[test]
fn a_timeout_ends_the_program() {
    let folder = scratch();
    let document = json(&mut stat(folder.path(), "--json -e task-clock sleep 0.2 -- sleep 600"));
    assert!((0.2..600.0).contains(&document["Time_elapsed"].as_f64().unwrap()));
}

#[test]
fn an_interrupt_keeps_the_runs_that_finished() {
    let folder = scratch();
    let script = "echo >>runs; test $(wc -l <runs) -lt 3 || { touch stuck; exec sleep 600; }";
    let mut command = stat(folder.path(), "--json -e page-faults -r 9 -- sh -c");
    let child = command.arg(script).stdout(Stdio::piped()).spawn().unwrap();
    wait_for(|| folder.path().join("stuck").exists());
    run(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]));
    let document = result_of(child);
    assert_eq!(document["repeats"]["runs"], 2);
    assert_eq!(document["warnings"][0], "interrupted: the mean is of 2 of 9 runs");
}

#[test]
fn mistakes_are_refused_before_anything_is_launched_or_overwritten() {
    let folder = scratch();
    fs::write(folder.path().join("kept"), "kept").unwrap();
    for (flags, message) in [
        ("-e page-fault", "unknown event name: page-fault"),
        ("-m ipcc", "metric 'ipcc' not supported"),
        ("-c 60000", "core index 60000 not allowed"),
        ("-o missing/out.json", "cannot write 'missing/out.json'"),
        ("-t --output-csv missing/t.csv", "cannot write 'missing/t.csv'"),
        ("-t --output-csv kept", "'kept' is named for two outputs"),
        ("-t --timeout 0", "the length of a round"),
        ("-t -r 2", "cannot be used with"),
        ("--timeout 1x", "input: \"1x\" to argument '--timeout' is invalid"),
    ] {
        let stderr =
            failure(&mut stat(folder.path(), &format!("{flags} --data kept -- touch ran")));
        assert!(stderr.contains(message), "{flags}: {stderr}");
    }
    assert!(failure(&mut stat(folder.path(), "--data kept -- absent")).contains("cannot find"));
    assert!(failure(&mut stat(folder.path(), "-c 0")).contains("no event specified"));
    assert!(failure(&mut stat(folder.path(), "-e cs -r 2")).contains("-r needs runs that end"));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    assert_eq!(fs::read(folder.path().join("kept")).unwrap(), b"kept");
}

#[test]
fn a_timeline_is_not_written_over_the_backup_that_its_run_made() {
    let folder = scratch();
    run(&mut stat(folder.path(), "-e page-faults --data kept -- true"));
    let earlier = fs::read(folder.path().join("kept")).unwrap();
    let line =
        "-t -i 0 -n 1 --timeout 0.1 -e page-faults --data kept --output-csv kept.old -- sleep 1";
    let output = stat(folder.path(), line).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("is a recording"), "{output:?}");
    assert_eq!(fs::read(folder.path().join("kept.old")).unwrap(), earlier);
}

#[test]
fn a_modifier_that_cannot_apply_is_pointed_out() {
    let folder = scratch();
    let words = "-e task-clock:k,context-switches:u -- true";
    let output = stat(folder.path(), words).output().unwrap();
    let [table, warnings] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(table.contains("<not supported>") && table.contains("except for :k"), "{table}");
    assert!(warnings.contains("leave out :u") && warnings.contains("alike"), "{warnings}");
}

#[test]
fn a_program_that_the_kernel_stops_counting_has_no_counts() {
    let Some(rig) = crate::recording::rig::Rig::new() else { return };
    for (mode, is_counted) in [(0o755, true), (0o111, false)] {
        fs::set_permissions(rig.path("workload"), fs::Permissions::from_mode(mode)).unwrap();
        let output =
            rig.wperf_as_user("stat -e task-clock -- ./workload spin=300").output().unwrap();
        let [text, messages] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert_eq!(text.contains("<not permitted>"), !is_counted, "{text}");
        assert_eq!(messages.contains("CPU time was counted"), !is_counted, "{messages}");
    }
}
