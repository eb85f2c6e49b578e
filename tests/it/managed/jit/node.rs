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

#[test]
fn functions_on_one_line_stay_apart() {
    let Some(node) = program("node") else { return };
    let spin = "function(n){let s=0;for(let i=0;i<n;i++)s=(s*31+i)|0;return s}";
    let rig = Rig::with("min.js", &format!("const a=[{spin},{spin}];for(const f of a)f(3e8)"));
    // The second has no logs, and is read from the heap.
    let wrappers = [&["env"][..], &["env", "NODE_OPTIONS="]];
    for wrapper in wrappers.into_iter().take(1 + usize::from(cfg!(target_arch = "x86_64"))) {
        run(record(&rig, "").args(wrapper).arg(&node).arg("min.js"));
        let stacks = rig.stacks("managed");
        [18, 19 + spin.len()]
            .iter()
            .for_each(|at| stacks.assert_has(&[&format!("min.js:1, column {at})")]));
    }
}

#[test]
fn a_file_that_is_transpiled_in_memory_shows_no_text() {
    let Some(node) = program("node") else { return };
    let text = "type A = 1;\ntype B = 2;\nfunction spin(s) {\n for (let i = 0; i < 3e8; i++) s = s * 31 | i;\n}\nspin(1)";
    let rig = Rig::with("typed.ts", text);
    let hook = "require.extensions['.ts'] = (module, path) => module._compile(
        require('fs').readFileSync(path, 'utf8').replace(/^type .*\\n/gm, ''), path); require('./typed.ts')";
    run(record(&rig, "").arg(&node).args(["-e", hook]));
    let report = run(&mut rig.wperf("analyze --annotate --frames managed"));
    assert!(report.contains("typed.ts") && !report.contains("type "), "{report}");
}

#[test]
fn output_is_as_it_was_in_a_folder_that_cannot_be_written() {
    use std::os::unix::fs::PermissionsExt;

    let (Some(node), Some(rig)) = (program("node"), crate::recording::rig::Rig::new()) else {
        return;
    };
    let line = format!("record -q --managed --data /dev/null -- {} -p 1+1", node.display());
    let mut command = rig.wperf_as_user(&line);
    let set_mode =
        |mode| fs::set_permissions(rig.folder(), fs::Permissions::from_mode(mode)).unwrap();
    set_mode(0o555);
    let output = command.output().unwrap();
    set_mode(0o777);
    assert_eq!(String::from_utf8_lossy(&output.stdout), "2\n", "{output:?}");
}
