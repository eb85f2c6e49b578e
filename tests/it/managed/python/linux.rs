//! CPython on Linux.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use wperf_testkit::{program, run, scratch, skip, tool};

use super::{check_recording, line, rig};
use crate::managed::rig::Running;
use crate::support::failure;

fn debian() -> Option<PathBuf> {
    Some(PathBuf::from("/usr/bin/python3")).filter(|it| it.exists()).or_else(|| skip("python3"))
}

fn check(python: Option<PathBuf>, has_qualified_names: bool) {
    let (Some(python), rig) = (python, rig()) else { return };
    let launch = ["sh", "-c", "\"$0\" workload.py splits family; true"];
    run(rig.wperf("record -q --managed --").args(launch).arg(python));
    check_recording(&rig, has_qualified_names);
    rig.stacks("mixed").assert_has(&["family:", "in_child:"]);
}

#[test]
fn debians_python() {
    check(debian(), true);
}

/// Debian's is stripped too, but its debug package may be installed.
#[test]
fn a_python_with_no_symbols_or_debug_file() {
    let (Some(home), Some(strip)) = (tool("cpython3.12"), program("strip")) else { return };
    let copy = scratch();
    std::os::unix::fs::symlink(home.join("lib"), copy.path().join("lib")).unwrap();
    fs::create_dir(copy.path().join("bin")).unwrap();
    let python = copy.path().join("bin/python3");
    run(Command::new(strip).arg(home.join("bin/python3")).arg("-o").arg(&python));
    check(Some(python), true);
}

#[test]
fn python_3_10() {
    check(tool("cpython3.10/bin/python3"), false);
}

#[test]
fn python_3_11() {
    check(tool("cpython3.11/bin/python3"), true);
}

#[test]
fn python_3_12() {
    check(tool("cpython3.12/bin/python3"), true);
}

#[test]
fn python_3_13() {
    check(tool("cpython3.13/bin/python3"), true);
}

#[test]
fn python_3_14() {
    check(tool("cpython3.14/bin/python3"), true);
}

#[test]
fn a_c_function_stands_between_the_python_frames_around_it() {
    for minor in 10..=14 {
        let (Some(python), rig) = (tool(&format!("cpython3.{minor}/bin/python3")), rig()) else {
            return;
        };
        run(rig.wperf("record -q --managed --").arg(python).args(["workload.py", "callback"]));
        let stacks = rig.stacks("mixed");
        let order = [&line("sorted"), "builtin_sorted", &line("compress"), "deflate:"];
        stacks.assert_has(&order);
        assert_eq!(stacks.weight(&order), stacks.weight(&["deflate:"]), "{}", stacks.0);
    }
}

#[test]
fn a_line_costs_its_time_in_the_kernel() {
    let (Some(python), rig) = (debian(), rig()) else { return };
    let output =
        rig.wperf("record --managed --").arg(python).args(["workload.py", "kernel"]).output();
    assert!(!String::from_utf8_lossy(&output.unwrap().stderr).contains("in the kernel"));
    let stacks = rig.stacks("mixed");
    stacks.assert_share(&[&line("random")], &[";kernel:"], 0.6);
    stacks.assert_share(&[&line("own")], &[";kernel:"], 0.15);
}

#[test]
fn a_wait_is_at_the_scripts_line_and_a_lock_is_told_from_a_join() {
    for python in [debian(), tool("cpython3.14/bin/python3")].into_iter().flatten() {
        let rig = rig();
        let mut record = rig.wperf("record --managed --off-cpu --view waits --");
        let view = run(record.arg(python).args(["workload.py", "contended"]));
        for (comment, kind) in [("lock", " lock "), ("join", " condition ")] {
            let place = format!("  contended:[python] ({}", line(comment));
            assert!(view.lines().any(|it| it.contains(&place) && it.contains(kind)), "{view}");
        }
    }
}

#[test]
fn a_killed_recorder_keeps_the_lines_of_an_attached_programs_threads() {
    let (Some(python), rig) = (debian(), rig()) else { return };
    let target = rig.start(Command::new(python).args(["workload.py", "forever"]));
    let words = format!("sample -q --managed -e wall-clock --pid {}", target.0.id());
    let recorder = Running(rig.wperf(&words).spawn().unwrap());
    let (waiting, deadline) = (line("waiting"), Instant::now() + Duration::from_secs(50));
    let has_both = |text: &str| text.contains(&waiting) && text.contains("spin:[python]");
    while !has_both(&String::from_utf8_lossy(&rig.export("managed").output().unwrap().stdout)) {
        assert!(Instant::now() < deadline, "{}", rig.stacks("mixed").0);
        std::thread::sleep(Duration::from_millis(200));
    }
    drop(recorder);
    let stacks = rig.stacks("mixed");
    stacks.assert_has(&["forever:", "spin:"]);
    stacks.assert_has(&["threading.py", &waiting, ":libc.so"]);
}

#[test]
fn an_unknown_version_is_refused_by_name() {
    const SOURCE: &str = "
        const unsigned long Py_Version = 0x036302f0;
        char _PyRuntime[64] = {1}, PyCode_Type[64] = {1};
        void PyEval_EvalCode(void) { for (volatile int i = 0; i < 100000000; i++); }
        int main(void) { PyEval_EvalCode(); }";
    let rig = rig();
    let [source, program] = ["future.c", "future"].map(|name| rig.path().join(name));
    fs::write(&source, SOURCE).unwrap();
    let Some(()) = wperf_testkit::compile("gcc", &source, &["-rdynamic"], &program) else { return };
    let output = rig.wperf("record --managed -- ./future").output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(stderr.contains("future has native frames only: it is CPython 3.99.2"), "{stderr}");
    assert_eq!(rig.stacks("mixed").weight(&["[python]"]), 0.0);
}

#[test]
fn a_run_that_is_mostly_in_python_names_the_flag() {
    let (Some(python), rig) = (debian(), rig()) else { return };
    let stderr = |words: &str| {
        let output = rig.wperf(words).arg(&python).args(["workload.py", "lines"]).output().unwrap();
        String::from_utf8_lossy(&output.stderr).into_owned()
    };
    assert!(stderr("record --").contains("add --managed"));
    assert!(!stderr("record --managed --").contains("--managed"));
    let refusal = failure(&mut rig.wperf("record --managed --call-graph fp -- true"));
    assert!(refusal.contains("leave out `--call-graph fp`"), "{refusal}");
}

#[test]
fn the_library_shows_mixed_frames_until_others_are_chosen() {
    use wperf::{ExportOptions, Format, Frames, Naming, Query};

    let (Some(python), rig) = (tool("cpython3.12/bin/python3"), rig()) else { return };
    run(rig
        .wperf("record -q --managed --export_perf_data --")
        .arg(python)
        .args(["workload.py", "lines"]));
    let (path, query) = (rig.path().join("wperf.data"), Query::default());
    let is_dispatch = |answer: wperf::Answer| {
        answer.events[0]
            .rows
            .iter()
            .any(|row| row.name == "_PyEval_EvalFrameDefault" && row.percent > 10.0)
    };
    assert!(!is_dispatch(wperf::query(&path, &query).unwrap()));
    let profile = wperf::open(&path).unwrap();
    assert!(!is_dispatch(profile.query(&query).unwrap()));

    let copy = rig.path().join("copy.data");
    profile.export(&ExportOptions::new(Format::Recording), &copy).unwrap();
    for profile in [profile, wperf::open(&copy).unwrap()] {
        let native = profile.with_frames(Frames::Native, Naming::default());
        assert!(is_dispatch(native.query(&query).unwrap()));
    }
}

/// A function that spins on its second line.
const WORK: &str = "def work(n):\n    for i in range(n): pass\n";

#[test]
fn lambdas_on_one_line_and_files_that_are_not_utf8_stay_apart() {
    let Some(python) = debian() else { return };
    let script = format!(
        "{WORK}f = lambda: work(9000000); g = lambda: work(9000001)\nf(); g()\n\
         for path in (b'/d\\xe8.py', b'/d\\xe9.py'):\n    \
         exec(compile({WORK:?} + 'work(9000000)', path, 'exec'))"
    );
    let rig = crate::managed::rig::Rig::with("same.py", &script);
    run(rig.wperf("record -q --managed --").arg(python).arg("same.py"));
    let stacks = rig.stacks("managed");
    let codes = stacks.0.split("<lambda> (same.py:3, code ").skip(1).map(|rest| &rest[..4]);
    assert_eq!(std::collections::BTreeSet::from_iter(codes).len(), 2, "{}", stacks.0);
    ["d\u{fffd}e8.py", "d\u{fffd}e9.py"].iter().for_each(|file| stacks.assert_has(&[file]));
}

#[test]
fn a_child_that_is_forked_after_an_edit_shows_no_text() {
    let Some(python) = debian() else { return };
    let script = format!(
        "{WORK}import os, time\ntime.sleep(0.2)\ntext = open(__file__).read()\n\
         open(__file__, 'w').write(text.replace('pass', 'edited()', 1))\ntime.sleep(0.2)\n\
         if os.fork(): os.wait()\nelse: work(20000000)"
    );
    let rig = crate::managed::rig::Rig::with("edit.py", &script);
    run(rig.wperf("record -q --managed --").arg(python).arg("edit.py"));
    let report = run(&mut rig.wperf("analyze --annotate --frames managed"));
    assert!(report.contains("edit.py") && !report.contains("edited()"), "{report}");
}
