//! What survives when things go wrong.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use wperf_testkit::{run, scratch};

use super::rig::{Report, Rig, Running, eventually, send_signal, state_of};
use crate::support::{failure, wperf};

#[test]
fn a_killed_recorder_leaves_its_samples_and_no_target() {
    for event in ["cpu-clock", "wall-clock"] {
        let Some(rig) = Rig::new() else { return };
        let line = format!("record -e {event} -- ./workload daemon announce=ready spin=50000");
        let recorder = Running::start(&mut rig.wperf(&line));
        let family = [rig.await_pid("ready"), rig.await_pid("daemon")];
        rig.await_samples(300);
        drop(recorder);
        eventually("the family to die", || (family.map(state_of) == [None, None]).then_some(()));
        let report = Report::of(&mut rig.wperf("analyze --json"));
        report.assert_has(&["spin"]);
        assert!(report.warnings().contains("recording"), "{}", report.warnings());
    }
}

#[test]
fn a_full_disk_ends_the_run_and_keeps_what_was_written() {
    let Some(rig) = Rig::new() else { return };
    // A limit on the size of files fails a write partway, just as a full disk does.
    let limited = ["sh", "-c", "trap '' XFSZ; ulimit -f 32; exec \"$@\"", "sh"];
    let line = "record -- ./workload announce=ready spin=50000";
    let error = failure(&mut rig.wperf_through(&limited, line));
    assert!(
        error.contains("cannot write 'wperf.data'") && error.contains("wperf analyze"),
        "{error}"
    );
    assert_eq!(state_of(rig.await_pid("ready")), None);
    let report = Report::of(&mut rig.wperf("analyze --json"));
    assert_eq!(report.top(), "spin");
    assert!(report.warnings().contains("recording"), "{}", report.warnings());

    let error = failure(&mut rig.wperf("record --data /dev/full -- ./workload spin=50000"));
    assert!(error.contains("No space left") && error.contains("--data"), "{error}");
}

#[test]
fn a_cut_or_damaged_recording_gives_what_is_intact_and_a_warning() {
    let Some(rig) = Rig::new() else { return };
    let whole = rig.record("-- ./workload spin=500").count("spin");
    let bytes = fs::read(rig.path("wperf.data")).unwrap();
    let mut best = 0;
    for at in (1..8).map(|eighths| bytes.len() * eighths / 8) {
        let mut flipped = bytes.clone();
        flipped[at] ^= 4;
        for damaged in [&bytes[..at], &flipped] {
            fs::write(rig.path("damaged"), damaged).unwrap();
            let report = Report::of(&mut rig.wperf("analyze --json damaged"));
            assert!(report.warnings().contains("recording"), "at {at}: {}", report.warnings());
            assert!(report.count("spin") <= whole);
            best = best.max(report.count("spin"));
        }
    }
    assert_eq!(best, whole);
}

/// The ways to put `other` in the place of `app`.
const REPLACEMENTS: [&str; 2] = ["mv other app", "rm app && cp other app"];

#[test]
fn a_program_that_is_replaced_while_it_runs_keeps_its_names() {
    for (replacement, build_id) in REPLACEMENTS.into_iter().zip(["sha1", "none"]) {
        let Some(rig) = Rig::new() else { return };
        let link = format!("-Wl,--build-id={build_id}");
        rig.build("app", &[&link]);
        rig.build("other", &[&link, "-DSPIN=impostor"]);
        let recorder = Running::start(&mut rig.wperf("record --json -- ./app spin=50000"));
        rig.await_samples(100);
        run(Command::new("sh").args(["-c", replacement]).current_dir(rig.folder()));
        rig.await_samples(100);
        send_signal("INT", recorder.pid());
        let report = recorder.report();
        assert_eq!((report.top(), report.count("impostor")), ("spin", 0), "{replacement}");
    }
}

#[test]
fn a_file_that_is_overwritten_gives_no_wrong_names() {
    for build_id in ["sha1", "none"] {
        let Some(rig) = Rig::new() else { return };
        let link = format!("-Wl,--build-id={build_id}");
        rig.build("app", &[&link]);
        rig.build("other", &[&link, "-DSPIN=impostor"]);
        let script = "./app spin=100; cat other > app";
        let report = Report::of(rig.wperf("record --json -- sh -c").arg(script));
        assert_eq!(report.count("impostor"), 0, "{:#}", report.0);
        assert!(report.count("spin") > 0 || report.warnings().contains("in app"), "{:#}", report.0);
    }
}

#[test]
fn a_finished_recording_needs_no_binaries_and_one_without_symbols_checks_them() {
    let Some(rig) = Rig::new() else { return };
    let recorded = rig.record("--disassemble -- ./workload spin=100");
    rig.record("--no-symbols --data bare -- ./workload spin=100").assert_has(&["spin"]);
    rig.build("workload", &["-DSPIN=impostor"]);
    let bare = Report::of(&mut rig.wperf("analyze --json bare"));
    assert_eq!(bare.top(), "unknown:workload");
    assert!(bare.warnings().contains("in workload"), "{}", bare.warnings());

    let elsewhere = scratch();
    fs::copy(rig.path("wperf.data"), elsewhere.path().join("wperf.data")).unwrap();
    drop(rig);
    let moved = Report::of(wperf(elsewhere.path()).args(["analyze", "--json", "--disassemble"]));
    assert_eq!(moved, recorded);
}

#[test]
fn a_recording_is_private_and_the_last_one_is_kept() {
    let Some(rig) = Rig::new() else { return };
    fs::write(rig.path("wperf.data"), "earlier").unwrap();
    rig.record("-- ./workload");
    assert_eq!(fs::metadata(rig.path("wperf.data")).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(fs::read(rig.path("wperf.data.old")).unwrap(), b"earlier");
}

#[test]
fn a_run_reports_its_own_samples_when_another_takes_the_file() {
    let Some(rig) = Rig::new() else { return };
    let line = "record --json -- ./workload spin=100 await=end";
    let first = Running::start(&mut rig.wperf(line));
    rig.await_samples(0);
    rig.record("-- ./workload thread=50");
    rig.signal_workload("end");
    let report = first.report();
    assert!(report.count("spin") > 0 && report.count("in_thread") == 0, "{:#}", report.0);
}

#[test]
fn control_characters_in_names_never_reach_the_terminal() {
    let Some(rig) = Rig::new() else { return };
    rig.build_plugin("lib\x1b[2J.so", "plain", &[]);
    run(Command::new("objcopy")
        .args(["--strip-debug", "--redefine-sym", "plain=a\x1b]0;b\x07", "lib\x1b[2J.so"])
        .current_dir(rig.folder()));
    for flags in ["-v --disassemble", "--view tree"] {
        let line = format!("record {flags} -- ./workload thread=30 plugin=./lib\x1b[2J.so");
        let output = rig.wperf(&line).output().unwrap();
        let shown = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.success() && shown.contains("[2J.so"), "{shown}");
        assert!(!shown.contains(|c: char| c.is_control() && c != '\n'), "{shown:?}");
    }
}

#[test]
fn a_closed_pipe_is_no_panic_and_loses_no_recording() {
    let Some(rig) = Rig::new() else { return };
    for flags in ["", "--json"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = rig.wperf(&format!("record {flags} -- ./workload spin=50"));
        let output = command.stdout(Stdio::from(writer)).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        rig.recording().samples_in("spin");
    }
}

#[test]
fn a_recording_that_is_deleted_meanwhile_is_saved_again() {
    let Some(rig) = Rig::new() else { return };
    let recorder = Running::start(&mut rig.wperf("record -q -- ./workload spin=200 await=gone"));
    rig.await_samples(100);
    fs::remove_file(rig.path("wperf.data")).unwrap();
    fs::write(rig.path("gone"), "").unwrap();
    let note = String::from_utf8(recorder.wait().stderr).unwrap();
    let saved = note.split_once("the recording is in '").and_then(|(_, it)| it.split_once('\''));
    let line = format!("analyze --json {}", saved.expect(&note).0);
    assert_eq!(Report::of(&mut rig.wperf(&line)).top(), "spin");
}

#[test]
fn no_other_output_destroys_a_recording() {
    let Some(rig) = Rig::new() else { return };
    rig.record("-- ./workload spin=20");
    let recorded = fs::read(rig.path("wperf.data")).unwrap();
    for line in
        ["stat -o wperf.data -- true", "stat -t -o wperf.data -- true", "list -o wperf.data"]
    {
        assert!(failure(&mut rig.wperf(line)).contains("is a recording"), "{line}");
    }
    rig.record("--data other.data -- ./workload spin=20");
    run(&mut rig.wperf("export other.data -f perf -o wperf.data"));
    assert_eq!(fs::read(rig.path("wperf.data.old")).unwrap(), recorded);
}
