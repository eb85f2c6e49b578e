//! Every way for a run to end gives its report, and leaves the right processes running.

use std::os::unix::process::CommandExt;

use wperf_profile::Ending;
use wperf_testkit::{program, run};

use super::rig::{Rig, Running, eventually, send_signal, state_of};

#[test]
fn a_timeout_ends_the_target_and_is_not_early() {
    let Some(rig) = Rig::new() else { return };
    for event in ["cpu-clock", "wall-clock"] {
        rig.record(&format!("-e {event} --timeout 300ms -- ./workload spin=50000"));
        let recording = rig.recording();
        let outcome = &recording.profile.run.outcome;
        assert_eq!(outcome.ending, Some(Ending::Timeout));
        assert!(outcome.wall_time.unwrap() >= 300_000_000, "{outcome:?}");
        assert!(recording.profile.threads.iter().all(|(_, thread)| state_of(thread.pid).is_none()));
    }
}

#[test]
fn a_signal_gives_the_report_and_ends_the_whole_family_politely_first() {
    for (signal, event) in [("INT", "cpu-clock"), ("TERM", "wall-clock")] {
        let Some(rig) = Rig::new() else { return };
        let line = format!(
            "record --json -e {event} -- ./workload daemon polite announce=ready spin=50000"
        );
        let recorder = Running::start(&mut rig.wperf(&line));
        let family = [rig.await_pid("ready"), rig.await_pid("daemon")];
        rig.await_samples(300);
        send_signal(signal, recorder.pid());
        recorder.report().assert_has(&["spin"]);
        assert_eq!(rig.recording().profile.run.outcome.ending, Some(Ending::Interrupted));
        assert_eq!(family.map(state_of), [None, None]);
        assert!(rig.path("goodbye").exists(), "{event}");
    }
}

#[test]
fn ctrl_c_reaches_the_target_too_and_still_gives_the_report() {
    let Some(rig) = Rig::new() else { return };
    let mut command = rig.wperf("record --json -- ./workload spin=50000");
    let recorder = Running::start(command.process_group(0));
    rig.await_samples(200);
    send_signal("INT", format!("-{}", recorder.pid()));
    assert_eq!(recorder.report().top(), "spin");
}

#[test]
fn a_program_that_ends_before_its_first_sample_still_has_a_base_address() {
    let Some(rig) = Rig::new() else { return };
    let report = rig.record("-e cpu-clock:1000000000 -- ./workload");
    assert_eq!(report.0["sampling"]["samples_generated"], 0);
    assert_ne!(report.0["sampling"]["base_address"], 0);
}

#[test]
fn a_stop_file_acts_as_ctrl_c() {
    let Some(rig) = Rig::new() else { return };
    let mut command = rig.wperf("record --json -- ./workload spin=50000");
    let recorder = Running::start(command.env("WPERF_STOP_FILE", "stop"));
    rig.await_samples(200);
    std::fs::write(rig.path("stop"), "").unwrap();
    assert_eq!(recorder.report().top(), "spin");
    assert_eq!(rig.recording().profile.run.outcome.ending, Some(Ending::Interrupted));
}

#[test]
fn the_program_ignores_the_signals_that_it_would_alone() {
    let Some(rig) = Rig::new() else { return };
    for traps in [":", "trap '' PIPE INT TERM"] {
        let script = format!("{traps}; grep SigIgn /proc/self/status; exec \"$@\"");
        let line = "record -q -- grep SigIgn /proc/self/status";
        let output = rig.wperf_through(&["sh", "-c", &script, "sh"], line).output().unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        // The C library has its own uses for the signals after the standard ones.
        let standard = |line: &str| u64::from_str_radix(&line[8..], 16).unwrap() & 0x7fff_ffff;
        let (alone, launched) = printed.trim().split_once('\n').unwrap();
        assert_eq!(standard(alone), standard(launched), "{printed}");
    }
}

#[test]
fn under_nohup_a_hangup_ends_nothing() {
    let Some(rig) = Rig::new() else { return };
    let mut command = rig.wperf_through(&["nohup"], "record --json -- ./workload await=end");
    let recorder = Running::start(command.process_group(0));
    rig.await_samples(0);
    send_signal("HUP", format!("-{}", recorder.pid()));
    rig.signal_workload("end");
    recorder.report();
    assert_eq!(rig.recording().profile.run.outcome.ending, Some(Ending::Exited(0)));
}

#[test]
fn what_a_finished_target_leaves_running_is_left_alone() {
    let Some(rig) = Rig::new() else { return };
    for event in ["cpu-clock", "wall-clock"] {
        rig.record(&format!("-e {event} -- ./workload daemon"));
        let daemon = rig.await_pid("daemon");
        eventually("the daemon to sleep", || state_of(daemon).filter(|&state| state == 'S'));
        send_signal("KILL", daemon);
        std::fs::remove_file(rig.path("daemon")).unwrap();
    }
}

#[test]
fn the_targets_status_is_stated_and_passed_on_only_on_request() {
    let Some(rig) = Rig::new() else { return };
    for (job, ending, status) in
        [("exit=7", Ending::Exited(7), 7), ("raise=10", Ending::Signalled(10), 138)]
    {
        rig.record(&format!("-- ./workload {job}"));
        assert_eq!(rig.recording().profile.run.outcome.ending, Some(ending));
        for event in ["cpu-clock", "wall-clock"] {
            let line = format!("record -q -e {event} --exit-code -- ./workload {job}");
            assert_eq!(rig.wperf(&line).output().unwrap().status.code(), Some(status));
        }
    }
}

#[test]
fn a_terminal_shows_progress_and_a_pipe_does_not() {
    let (Some(rig), Some(_)) = (Rig::new(), program("script")) else { return };
    let line = "record -- ./workload nap=700";
    let on_terminal = ["sh", "-c", "exec script -qec \"'$0' $*\" /dev/null"];
    let shown = run(&mut rig.wperf_through(&on_terminal, line));
    assert!(shown.contains("\rsampling ... "), "{shown}");
    let output = rig.wperf(line).output().unwrap();
    assert!(!output.stderr.contains(&b'\r') && !output.stdout.contains(&b'\r'), "{output:?}");
}
