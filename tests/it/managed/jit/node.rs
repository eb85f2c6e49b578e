//! Node.

use std::fs;
use std::process::Command;

use wperf_testkit::{program, run};

use super::{Rig, assert_no_logs_are_left, record};

fn rig() -> Rig {
    Rig::with("split.js", include_str!("split.js"))
}

#[test]
fn compiled_functions_have_callers_files_and_lines() {
    let (Some(node), rig) = (program("node"), rig()) else { return };
    for flags in ["", "-e cpu-clock"] {
        run(record(&rig, flags).arg(&node).args(["split.js", "6"]));
        let stacks = rig.stacks("mixed");
        stacks.assert_three_to_one(&[";heavy:"], &[";light:"]);
        stacks.assert_share(&[";heavy:", "split.js:3)"], &[";heavy:"], 0.9);
        assert_no_logs_are_left(&rig, None);
    }
    let report = run(&mut rig.wperf("analyze --annotate"));
    assert!(report.contains("x = (x * 31 + i) % 1000003;"), "{report}");
}

#[test]
fn interpreted_functions_have_their_own_time_and_the_users_options_stay() {
    let (Some(node), rig) = (program("node"), rig()) else { return };
    let preload = "require('fs').writeFileSync('preloaded', '')";
    fs::write(rig.path().join("first.js"), preload).unwrap();
    let mut command = record(&rig, "");
    command.env("NODE_OPTIONS", "--require ./first.js");
    run(command.arg(node).args(["--max-lazy", "--no-opt", "--no-sparkplug", "split.js", "3"]));
    let stacks = rig.stacks("mixed");
    stacks.assert_share(&[";heavy", "split.js:6)", ";spin", "split.js:1)"], &[";heavy"], 0.9);
    assert_eq!(stacks.weight(&["[node]", "Builtins_InterpreterEntry"]), 0.0);
    assert!(rig.path().join("preloaded").exists());
}

#[test]
fn no_line_is_made_up_for_baseline_code_or_for_another_script() {
    let (Some(node), rig) = (program("node"), rig()) else { return };
    let inlined = "\n\n\nexports.step = (x, i) =>\n  (x * 31 + i) % 1000003;";
    let outer = "const { step } = require('./util.js');
        function outer(x) { for (let i = 0; i < 1e5; i++) x = step(x, i); return x; }
        for (const end = Date.now() + 700; Date.now() < end; ) outer(1);";
    fs::write(rig.path().join("util.js"), inlined).unwrap();
    fs::write(rig.path().join("main.js"), outer).unwrap();
    run(record(&rig, "").arg(&node).arg("main.js"));
    let stacks = rig.stacks("mixed");
    stacks.assert_has(&[";outer"]);
    assert_eq!(stacks.weight(&["main.js:4)"]) + stacks.weight(&["main.js:5)"]), 0.0);

    run(record(&rig, "").arg(&node).args(["--no-opt", "--always-sparkplug", "split.js", "1"]));
    rig.stacks("mixed").assert_share(&[";spin", "split.js:1)"], &[";spin"], 1.0);
    assert!(run(&mut rig.wperf("analyze --view lines --json")).contains("function's first line"));
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_script_that_replaces_nodes_options_keeps_its_names() {
    let (Some(node), rig) = (program("node"), rig()) else { return };
    let mut command = record(&rig, "");
    run(command.args(["env", "NODE_OPTIONS=--no-warnings"]).arg(node).args([
        "--no-turbo-inlining",
        "split.js",
        "6",
    ]));
    rig.stacks("mixed").assert_three_to_one(&[";heavy:", ";spin:"], &[";light:", ";spin:"]);
    assert_no_logs_are_left(&rig, None);
}

#[cfg(target_arch = "x86_64")]
#[test]
fn attaching_needs_no_option() {
    let (Some(node), rig) = (program("node"), rig()) else { return };
    for tiers in [&["--no-turbo-inlining"][..], &["--no-opt", "--no-sparkplug"]] {
        let mut target = rig.start(Command::new(&node).args(tiers).args(["split.js", "Infinity"]));
        let stacks = rig.attach(&mut target, "");
        let below = |caller| ["node::Start", ";run:", "split.js:13)", caller, ";spin:", "js:1)"];
        let whole = stacks.weight(&below("split.js:6)")) + stacks.weight(&below("split.js:9)"));
        assert!(whole > 0.99 * stacks.weight(&[";spin:"]), "{}", stacks.0);
        stacks.assert_share(&[";run:"], &["node::Start"], 0.95);
        stacks.assert_share(&[";spin:"], &[";run:"], 0.7);
        assert_no_logs_are_left(&rig, Some(target.0.id()));
    }
}

#[test]
fn attaching_uses_the_logs_that_it_has_and_leaves_them() {
    let (Some(node), rig) = (program("node"), rig()) else { return };
    let options = ["--perf-basic-prof", "--interpreted-frames-native-stack", "--no-turbo-inlining"];
    let mut target = rig.start(Command::new(node).args(options).args(["split.js", "Infinity"]));
    let stacks = rig.attach(&mut target, "-e cpu-clock");
    fs::remove_file(format!("/tmp/perf-{}.map", target.0.id())).unwrap();
    stacks.assert_share(&["node::Start", ";run:", ";spin:"], &["node::Start"], 0.7);
}
