//! Phases, failures and results, on this machine.

use std::fs;

use serde_json::json;
use wperf_testkit::{program, run};

use super::rigs::{Rig, command_of, count_of};
use crate::support::{failure, json, wperf};

const COUNT: &str = "commands: {counts: {command: stat -e page-faults}}";

#[test]
fn two_labels_record_and_report_under_the_same_names() {
    let plan = "\
commands:
  clock:  {command: record -e cpu-clock}
  faults: {command: record -e page-faults -c 100}
post_commands:
  clock: &reports
    - {command: report --stdio, stdout: report.txt}
    - {command: evlist, stdout: more/events.txt}
  faults: *reports
";
    let Some(rig) = Rig::new(plan) else { return };
    let Some(app) = rig.workload() else { return };
    // Given a pipe for its input, `perf report` would read that instead of the recording.
    run(rig.collect("plan.yaml --").arg(app).stdin(std::process::Stdio::piped()));
    for (label, event, function) in
        [("clock", "cpu-clock", "spin"), ("faults", "page-faults", "main")]
    {
        let report = rig.read(&format!("results/{label}/report.txt"));
        let top = report.lines().find(|line| line.contains('%') && !line.starts_with('#')).unwrap();
        assert!(report.contains(event) && top.contains(function), "{report}");
        assert!(rig.read(&format!("results/{label}/more/events.txt")).starts_with(event));
    }
}

#[test]
fn phases_keep_their_order_and_the_post_commands_wait() {
    let plan = "\
tool_path: ./tool
post_commands: {a: {command: post}}
commands: {a: {command: slow}}
pre_commands: {b: [{command: first}, {command: second}], a: {command: third}}
";
    let Some(rig) = Rig::new(plan) else { return };
    rig.script(
        "tool",
        r#"case $1 in
            --version | stat) exit ;;
            first) sleep 0.3 ;;
            slow) trap 'sleep 0.5; echo flushed >>$HOME/log; exit 130' INT; echo >$HOME/up; sleep 1000 ;;
        esac; echo $1 >>$HOME/log"#,
    );
    run(rig
        .collect("plan.yaml -- sh -c")
        .arg("until [ -e up ]; do sleep 0.1; done; echo workload >>log"));
    assert_eq!(rig.read("log"), "first\nsecond\nthird\nworkload\nflushed\npost\n");
}

#[test]
fn a_command_that_fails_or_crashes_fails_its_label_and_the_rest_is_kept() {
    let plan = "\
commands:
  good:    {command: stat -e page-faults}
  typo:    {command: stat -e no-such-event}
  crashes: {command: stat --crash, stderr: stat.txt}
";
    let (Some(rig), Some(perf)) = (Rig::new(plan), program("perf")) else { return };
    let half = r" Performance counter stats for '\''x'\'':\n\n  1,234,567      cycles\n   89";
    let crash = format!("printf '{half}' >&2; kill -SEGV $$");
    rig.script(
        "bin/perf",
        &format!("case $* in *--crash*) {crash} ;; esac; exec {} \"$@\"", perf.display()),
    );
    let errors = failure(&mut rig.collect("plan.yaml -- true"));
    assert!(
        errors.contains("the label 'crashes' failed") && errors.contains("signal 11"),
        "{errors}"
    );
    assert!(
        errors.contains("the label 'typo' failed") && errors.contains("parser error"),
        "{errors}"
    );

    let results = rig.results();
    let are_ok = ["good", "typo", "crashes"].map(|label| command_of(&results, label)["ok"].clone());
    assert_eq!((are_ok, &results["ok"]), ([true, false, false].map(Into::into), &json!(false)));
    assert!(count_of(command_of(&results, "good"), "page-faults") > 0.0);
    assert_eq!(
        command_of(&results, "crashes")["metrics"],
        json!([{"event": "cycles", "value": 1_234_567}])
    );
    assert!(rig.read("results/crashes/stat.txt").ends_with("89"));
}

#[test]
fn a_perf_with_no_control_pipe_is_still_ready_in_time() {
    let plan = "commands: {counts: {command: stat -e page-faults}, hot: {command: record}}";
    let (Some(rig), Some(perf)) = (Rig::new(plan), program("perf")) else { return };
    let Some(app) = rig.workload() else { return };
    let refuse = "case $* in *-h | *--control*) exit 129 ;; esac";
    rig.script("bin/perf", &format!("{refuse}; sleep 0.5; exec {} \"$@\"", perf.display()));
    run(rig.collect("plan.yaml --patience 200 --").arg(app));
    let results = rig.results();
    assert_eq!(results["warnings"], json!([]));
    assert!(count_of(command_of(&results, "counts"), "page-faults") >= 3000.0);
}

#[test]
fn with_no_workload_the_commands_may_end_by_themselves() {
    let plan = "\
commands:
  own:
    command: stat
    kwflags: {e: page-faults, x: ;, o: s.csv}
    args: {command: echo, args: hi, stdout: hi.txt}
";
    let Some(rig) = Rig::new(plan) else { return };
    let output = rig.collect("plan.yaml --json").output().unwrap();
    assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]));
    assert_eq!(
        serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()["targets"][0],
        rig.results()
    );
    assert_eq!(rig.results()["labels"][0]["files"], json!(["own/hi.txt", "own/s.csv"]));
    assert!(count_of(command_of(&rig.results(), "own"), "page-faults") > 0.0);
}

#[test]
fn the_workload_is_shown_and_its_status_is_told() {
    let Some(rig) = Rig::new(COUNT) else { return };
    let script = "echo out; echo err >&2; grep SigIgn /proc/self/status; exit 7";
    let output = rig.collect("plan.yaml -- sh -c").arg(script).output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success() && stdout.starts_with("out\n"), "{stdout}{stderr}");
    assert!(stderr.contains("err\n") && stderr.contains("it exited with status 7"), "{stderr}");
    // A shell's `&` would have made it ignore SIGINT.
    let ignored = stdout.lines().find_map(|line| line.strip_prefix("SigIgn:\t")).unwrap();
    assert_eq!(u64::from_str_radix(ignored, 16).unwrap() & 0b10, 0, "{stdout}");
    let status =
        rig.collect("plan.yaml -q --exit-code -- sh -c").arg("exit 7").output().unwrap().status;
    assert_eq!(status.code(), Some(7));

    let message = failure(&mut rig.collect("plan.yaml -- ./missing"));
    assert!(message.contains("'./missing' is not a program on the target"), "{message}");
}

#[test]
fn earlier_results_are_never_overwritten() {
    let Some(rig) = Rig::new(COUNT) else { return };
    run(&mut rig.collect("plan.yaml -- true"));
    let first = rig.read("results/results.json");
    let message = failure(&mut rig.collect("plan.yaml --output-dir results -- touch ran"));
    assert!(message.contains("'results' is not empty") && !rig.path("ran").exists(), "{message}");
    assert!(run(&mut rig.collect("plan.yaml -- true")).contains("The results are in results-2"));
    assert_eq!(rig.read("results/results.json"), first);
}

#[test]
fn no_name_from_the_target_leaves_the_output_folder() {
    let Some(rig) = Rig::new("tool_path: ./tool\npre_commands: {odd: {command: make}}") else {
        return;
    };
    let make =
        r#"echo 1 >'a b'; echo 2 >"$(printf 'c\nd\377')"; echo 3 >'..\e'; ln -s "$HOME" link"#;
    rig.script("tool", &format!("[ $1 != make ] || {{ {make}; }}"));
    let results = json(&mut rig.collect("plan.yaml --json"))["targets"][0].take();
    assert_eq!(results["labels"][0]["files"], json!(["odd/..%5Ce", "odd/a b", "odd/c%0Ad%FF"]));
    assert_eq!(
        results["warnings"],
        json!(["'odd/link' is a link or a special file, and was left out."])
    );

    rig.script("bin/find", r"printf './odd/../../../plan.yaml\0'");
    let message = failure(&mut rig.collect("plan.yaml --output-dir deep/results"));
    assert!(
        message.contains("outside the run's folder") && message.contains("--pull"),
        "{message}"
    );
    assert_eq!(fs::read_dir(rig.path("deep")).unwrap().count(), 1);
    assert_eq!(rig.leftovers().len(), 1, "an incomplete pull removes nothing");
}

#[test]
fn pulled_binaries_give_source_lines_once_the_target_is_gone() {
    let Some(rig) = Rig::new("commands: {hot: {command: record -N -e cpu-clock}}") else { return };
    let Some(app) = rig.workload() else { return };
    let text = run(rig.collect("plan.yaml --binaries --").arg(&app));
    let hint = "analyze results/hot/perf.data --symbol-path results/binaries";
    assert!(text.contains(hint), "{text}");
    let pulled = rig.path(&format!("results/binaries{}", app.display()));
    assert_eq!(fs::read(pulled).unwrap(), fs::read(&app).unwrap());

    fs::remove_file(app).unwrap();
    let report = json(wperf(&rig.path("")).args(hint.split(' ')).args(["--annotate", "--json"]));
    let hottest = &report["sampling"]["events"][0]["annotate"][0];
    assert_eq!(hottest["function_name"], "spin", "{report:#}");
    assert_eq!(hottest["source_code"][0]["line_number"], 6);
}

#[test]
fn wperf_can_be_the_tool() {
    let plan = json!({"tool": "wperf", "tool_path": env!("CARGO_BIN_EXE_wperf"), "commands": {
        "counts": {"command": "stat -e page-faults --json"},
        "hot": {"command": "record"},
    }});
    let Some(rig) = Rig::new(&plan.to_string()) else { return };
    let Some(app) = rig.workload() else { return };
    run(rig.collect("plan.yaml --patience 200 --").arg(app));
    assert!(count_of(command_of(&rig.results(), "counts"), "page-faults") >= 3000.0);
    let report = run(wperf(&rig.path("results/hot")).arg("analyze"));
    assert!(report.contains("spin") && !report.contains("interrupted"), "{report}");
}

#[test]
fn a_program_that_crashes_under_stat_fails_its_label() {
    let plan =
        "commands: {c: {command: stat -e task-clock, args: [sh, -c, 'sleep 0.2; kill -ABRT $$']}}";
    let Some(rig) = Rig::new(plan) else { return };
    let message = failure(&mut rig.collect("plan.yaml"));
    assert!(message.contains("SIGABRT"), "{message}");
}

#[test]
fn one_file_under_two_spellings_or_labels_is_refused() {
    let record = |file: &str| format!("{{command: record, kwflags: {{o: {file}}}}}");
    for commands in [
        format!("a: [{}, {}]", record("x"), record(".//x")),
        format!("a: {0}, b: {0}", record("/nowhere/x")),
    ] {
        let Some(rig) = Rig::new(&format!("commands: {{{commands}}}")) else { return };
        let message = failure(&mut rig.collect("plan.yaml --dry-run -- true"));
        assert!(message.contains("would be written twice"), "{message}");
    }
}

#[test]
fn results_arrive_though_the_workload_fills_the_targets_disk() {
    let (Some(rig), Some(unshare)) = (Rig::new(COUNT), wperf_testkit::program("unshare")) else {
        return;
    };
    let script = "mount -t tmpfs -o size=256k small remote || exit 77
        TMPDIR=$PWD/remote exec \"$0\" collect plan.yaml -q -- sh -c 'seq 1000000; true'";
    let mut shell = std::process::Command::new(unshare);
    shell.args(["-rm", "sh", "-c", script, env!("CARGO_BIN_EXE_wperf")]).current_dir(rig.path(""));
    let output = shell.output().unwrap();
    if output.status.code() == Some(77) || output.stderr.starts_with(b"unshare") {
        return wperf_testkit::skip("the right to mount in a namespace").unwrap_or(());
    }
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(rig.path("results/workload.stdout").exists(), "{errors}");
    assert!(rig.read("results/workload.stdout").starts_with("1\n2\n"));
}

#[test]
fn a_command_has_no_metrics_but_its_own() {
    let plan = "\
pre_commands:
  shared:
    - {command: stat -e page-faults --append -o counts.txt -- true}
    - {command: stat -e task-clock --append -o counts.txt -- true}
  prints: {command: stat -e page-faults, args: cat $HOME/other.csv}
commands: {counts: {command: stat -e page-faults}}
";
    let Some(rig) = Rig::new(plan) else { return };
    rig.write("other.csv", "123456789,,page-faults,1000,100.00,,\n");
    rig.write("plan.yaml", &plan.replace("$HOME", &rig.path("").to_string_lossy()));
    run(&mut rig.collect("plan.yaml -- true"));
    let results = rig.results();
    assert!(rig.read("results/prints/stat.stdout").starts_with("123456789"));
    assert!(count_of(command_of(&results, "prints"), "page-faults") < 10_000.0);
    assert_eq!(command_of(&results, "shared")["metrics"], json!([]));
    assert!(rig.read("results/shared/counts.txt").contains("task-clock"));
    let warnings = results["warnings"].to_string();
    assert_eq!(warnings.matches("counts of several commands").count(), 1, "{warnings}");
}

#[test]
fn what_a_program_prints_of_another_is_no_crash_of_its_own() {
    let plan =
        r#"commands: {a: {command: stat -e page-faults, args: [sh, -c, 'echo "x: Killed" >&2']}}"#;
    let Some(rig) = Rig::new(plan) else { return };
    run(&mut rig.collect("plan.yaml"));
    assert!(rig.read("results/a/stat.stderr").contains("x: Killed"));
}

#[test]
fn a_recording_in_parts_is_a_success() {
    let plan = "commands: {hot: {command: record -e cpu-clock --switch-output}}";
    let Some(rig) = Rig::new(plan) else { return };
    let summary = run(&mut rig.collect("plan.yaml -- true"));
    assert!(summary.contains("hot/perf.data.2"), "{summary}");
}

#[test]
fn a_command_that_misses_part_of_the_workload_and_a_stopped_workload_are_pointed_out() {
    let plan = "commands: {brief: {command: stat -e page-faults --timeout 100}}";
    let Some(rig) = Rig::new(plan) else { return };
    let text = run(&mut rig.collect("plan.yaml --timeout 3 -- sleep 1000"));
    assert!(text.lines().any(|it| it.contains("(workload)") && it.contains("stopped")), "{text}");
    let warnings = rig.results()["warnings"].to_string();
    assert!(warnings.contains("time limit of 'brief'"), "{warnings}");
    assert!(warnings.contains("'brief' ended"), "{warnings}");
}

#[test]
fn a_recording_in_parts_is_private_and_has_its_binaries_pulled() {
    use std::os::unix::fs::PermissionsExt;
    let Some(rig) = Rig::new("commands: {hot: {command: record --switch-output=100s}}") else {
        return;
    };
    let Some(app) = rig.workload() else { return };
    run(rig.collect("plan.yaml --binaries --").arg(&app));
    assert!(rig.path(&format!("results/binaries{}", app.display())).is_file());
    let files = fs::read_dir(rig.path("results/hot")).unwrap().flatten();
    let parts = files.filter(|file| file.file_name().to_string_lossy().starts_with("perf.data."));
    let modes: Vec<_> =
        parts.map(|it| it.metadata().unwrap().permissions().mode() & 0o777).collect();
    assert_eq!(modes, [0o600]);
}

#[test]
fn with_no_workload_the_tool_is_never_started_without_a_scope() {
    let Some(rig) = Rig::new(COUNT) else { return };
    rig.script("bin/perf", r#"echo "$@" >>$HOME/calls"#);
    let errors = failure(&mut rig.collect("plan.yaml --timeout 1"));
    assert!(errors.contains("'counts' would measure the whole system"), "{errors}");
    assert!(!rig.path("calls").exists());

    rig.write("plan.yaml", &COUNT.replace("stat", "stat -a"));
    run(&mut rig.collect("plan.yaml"));
    assert!(rig.read("calls").contains("stat -a -e page-faults"));
}

#[test]
fn a_command_that_is_not_seen_to_be_ready_fails_its_label() {
    let Some(rig) = Rig::new(COUNT) else { return };
    rig.script("bin/perf", "case $* in *--pid*) exec sleep 1000 ;; esac");
    let errors = failure(&mut rig.collect("plan.yaml --patience 2 -- true"));
    assert!(errors.contains("not seen to be measuring"), "{errors}");
}
