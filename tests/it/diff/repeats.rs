//! `record -r` and `stat -r` into a folder, and the gate on real runs.
#![cfg(target_os = "linux")]

use std::fs;
use std::path::Path;
use std::process::Command;

use wperf_testkit::{run, scratch};

use super::gate::gate;
use crate::recording::rig::eventually;
use crate::support::{failure, json, wperf};

fn repeat(folder: &Path, command: &str, data: &str, script: &str) -> Command {
    let mut wperf = wperf(folder);
    wperf.args([command, "-r", "4", "--data", data]).args(["--", "sh", "-c", script]);
    wperf
}

fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_program_that_waits_longer_fails_the_gate() {
    for command in ["record", "stat"] {
        let folder = scratch();
        run(&mut repeat(folder.path(), command, "runs/base", "exec sleep 0.05"));
        run(&mut repeat(folder.path(), command, "runs/branch", "exec sleep 0.6"));
        assert_eq!(
            names(&folder.path().join("runs/base")),
            ["1.data", "2.data", "3.data", "4.data"]
        );
        let (status, _, messages) = gate(folder.path(), "runs/base", "runs/branch");
        assert!(status == 3 && messages.contains("regression: elapsed time"), "{messages}");
        assert_eq!(gate(folder.path(), "runs/base", "runs/base").0, 0);
    }
}

#[test]
fn the_one_run_that_crashed_is_named() {
    let crashes_once = "echo >> count; [ $(wc -l < count) != 3 ] || kill -KILL $$";
    for command in ["record", "stat"] {
        let folder = scratch();
        run(&mut repeat(folder.path(), command, "base", ":"));
        let mut branch = wperf(folder.path());
        branch.args([command, "--exit-code", "-r", "4", "--data", "branch"]);
        let output = branch.args(["--", "sh", "-c", crashes_once]).output().unwrap();
        assert_eq!(output.status.code(), Some(128 + 9), "{output:?}");
        let (status, _, messages) = gate(folder.path(), "base", "branch");
        let named = "cannot judge: branch/3.data: the target was killed by signal 9";
        assert!(status == 4 && messages.contains(named), "{messages}");
    }
}

#[test]
fn a_run_in_which_wperf_was_killed_is_named() {
    for command in ["record", "stat"] {
        let folder = scratch();
        run(&mut repeat(folder.path(), command, "base", ":"));
        let hangs_once = "echo >> count; [ $(wc -l < count) != 3 ] || exec sleep 60";
        let mut recorder = repeat(folder.path(), command, "branch", hangs_once).spawn().unwrap();
        let third = folder.path().join("branch/3.data");
        eventually("the third run", || fs::metadata(&third).ok().filter(|it| it.len() > 200));
        recorder.kill().unwrap();
        recorder.wait().unwrap();
        let (status, _, messages) = gate(folder.path(), "base", "branch");
        assert!(status == 4 && messages.contains("cannot judge: branch/3.data"), "{messages}");
    }
}

#[test]
fn a_crash_that_perf_stat_reports_is_named() {
    let (Some(perf), folder) = (wperf_testkit::program("perf"), scratch()) else { return };
    for format in ["--no-big-num", "-x,"] {
        for (file, script) in [("good", ":"), ("crashed", "sleep 0.1; kill -SEGV $$")] {
            let words = ["stat", format, "-e", "task-clock:u", "--", "sh", "-c", script];
            let stat = || Command::new(&perf).args(words).env("LC_ALL", "C").output().unwrap();
            // perf says nothing of a program that dies before perf waits for it.
            let is_told = |it: &String| file == "good" || it.contains("Segmentation fault");
            let mut attempts = (0..100).map(|_| String::from_utf8(stat().stderr).unwrap());
            let printed = attempts.find(is_told).unwrap();
            fs::write(folder.path().join(file), printed).unwrap();
        }
        let (status, _, messages) = gate(folder.path(), "good", "crashed");
        let named = "cannot judge: crashed: the target was killed by signal 11";
        assert!(status == 4 && messages.contains(named), "{messages}");
    }
}

#[test]
fn earlier_runs_are_neither_replaced_nor_mixed_in() {
    for command in ["record", "stat"] {
        let folder = scratch();
        fs::create_dir(folder.path().join("base")).unwrap();
        fs::write(folder.path().join("base/7.data"), "earlier").unwrap();
        let error = failure(&mut repeat(folder.path(), command, "base", ": > ran"));
        assert!(error.contains("'base' holds files already"), "{error}");
        assert_eq!(names(&folder.path().join("base")), ["7.data"]);

        failure(wperf(folder.path()).args([command, "-r", "2", "--data", "new", "--", "./absent"]));
        let flags = [command, "-r", "2", "--data", "new", "-o", "new/report.json", "--", "true"];
        assert!(failure(wperf(folder.path()).args(flags)).contains("would be taken for a run"));
        assert_eq!(names(folder.path()), ["base"]);
    }
}

#[test]
fn counts_read_the_same_from_a_file_and_from_a_folder() {
    let folder = scratch();
    for (data, is_folder) in [("runs.data", false), ("runs", true), ("v1.2/", true)] {
        let flags = ["stat", "--json", "-r", "3", "--data", data, "--", "true"];
        let live = json(wperf(folder.path()).args(flags));
        assert_eq!(folder.path().join(data).is_dir(), is_folder);
        assert_eq!(live["repeats"]["runs"], 3);
        assert_eq!(json(wperf(folder.path()).args(["analyze", "--json", data])), live);
    }
}

#[test]
fn a_folder_of_samples_is_one_report() {
    let folder = scratch();
    run(&mut repeat(folder.path(), "record", "runs", ":"));
    let document = json(wperf(folder.path()).args("export runs --format json -o -".split(' ')));
    assert_eq!(document["runs"].as_array().unwrap().len(), 4);
    let error = failure(wperf(folder.path()).args(["record", "-r", "2", "--", "true"]));
    assert!(error.contains("--data FOLDER"), "{error}");
}

#[test]
fn lines_are_paired_across_an_edit_above_their_function_but_not_inside_it() {
    let (Some(gcc), folder) = (wperf_testkit::program("gcc"), scratch()) else { return };
    let folder = folder.path();
    let record = |name: &str, above: &str, inside: &str| {
        let spin = |rounds| format!("for (volatile int i = 0; i < {rounds}; i++);");
        let (short, long) = (spin(20_000_000), spin(100_000_000));
        let source = format!("{above}int main(void) {{\n{inside}{short}\n{long}\n}}\n");
        fs::write(folder.join("app.c"), source).unwrap();
        run(Command::new(&gcc).current_dir(folder).args(["-g", "app.c", "-o", "app"]));
        run(wperf(folder).args(["record", "-q", "--data", name, "--", "./app"]));
    };
    record("base.data", "", "");
    record("above.data", "int unused;\n", "");
    record("inside.data", "", "volatile int unused = 0;\n");
    let diff = |after| run(wperf(folder).args(["diff", "base.data", after, "--annotate"]));
    let text = diff("above.data");
    assert!(text.contains("app.c:4 (was 3)") && !text.contains("shifted"), "{text}");
    let text = diff("inside.data");
    let lines: Vec<_> = text.lines().filter(|line| line.contains("app.c:")).collect();
    assert!(lines.len() >= 4 && lines.iter().all(|line| line.contains(" ? ")), "{text}");
    assert!(text.contains("may have shifted its lines"), "{text}");
}

#[test]
fn a_comment_inside_a_scripts_function_shifts_its_lines() {
    let (Some(python), folder) = (wperf_testkit::program("python3"), scratch()) else { return };
    let folder = folder.path();
    for (name, comment) in [("base.data", ""), ("edited.data", "    # New.\n")] {
        let loops = "    for i in range(10**6): pass\n    for i in range(10**7): pass\n";
        fs::write(folder.join("app.py"), format!("def work():\n{comment}{loops}work()\n")).unwrap();
        // A process's start is known only to a tick.
        let script = fs::File::options().write(true).open(folder.join("app.py")).unwrap();
        script.set_modified(std::time::UNIX_EPOCH).unwrap();
        let mut record = wperf(folder);
        run(record
            .args(["record", "-q", "--managed", "--data", name, "--"])
            .arg(&python)
            .arg("app.py"));
    }
    let flags = ["diff", "base.data", "edited.data", "--frames", "managed", "--json"];
    let document = json(wperf(folder).args(flags));
    let mut functions = document["events"][0]["functions"].as_array().unwrap().iter();
    let work = functions.find(|row| row["symbol"] == "work:[python]").unwrap();
    assert_eq!(work["lines_shifted"], true, "{work}");
}

#[test]
fn more_time_in_the_kernel_is_a_row_though_the_samples_leave_it_out() {
    let folder = scratch();
    for (side, blocks) in [("base", 10), ("branch", 150)] {
        let script =
            format!("exec dd if=/dev/urandom of=/dev/null bs=1M count={blocks} status=none");
        run(&mut repeat(folder.path(), "record", side, &script));
    }
    let (status, _, messages) = gate(folder.path(), "base", "branch");
    assert!(status == 3 && messages.contains("regression: user and system time"), "{messages}");
}

#[test]
fn a_mean_names_the_runs_that_failed() {
    let folder = scratch();
    let fails_once = "echo >> count; [ $(wc -l < count) != 3 ]";
    let output = repeat(folder.path(), "stat", "runs.data", fails_once).output().unwrap();
    let messages = String::from_utf8(output.stderr).unwrap();
    assert!(messages.contains("the runs that failed: run 3"), "{messages}");
}
