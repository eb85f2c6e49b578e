//! A recorder that is kept waiting gives up stacks, and no samples.

use super::rig::{Rig, Running, paranoid, send_signal};

const JOBS: &str = "announce=ready await=go thread=1000 announce=done await=end spin=1000";

fn rig() -> Option<Rig> {
    if paranoid() > 2 { wperf_testkit::skip("perf_event for an ordinary user") } else { Rig::new() }
}

#[test]
fn shares_stay_true_when_the_ring_of_stacks_overflows() {
    let Some(rig) = rig() else { return };
    // The recorder takes the place of the shell that sets its limit.
    let line = format!("record --json -g -e cpu-clock -F 200 -- ./workload {JOBS}");
    let recorder = Running::start(&mut rig.wperf_as_user(&line));
    rig.await_pid("ready");
    rig.await_samples(0);
    send_signal("STOP", recorder.pid());
    rig.signal_workload("go");
    rig.await_pid("done");
    send_signal("CONT", recorder.pid());
    rig.signal_workload("end");
    let report = recorder.report();
    for function in ["in_thread", "spin"] {
        assert!((180..=220).contains(&report.count(function)), "{function}: {:#}", report.0);
    }
    assert!(report.0["sampling"]["samples_dropped"].as_u64().unwrap() < 10, "{:#}", report.0);
    assert!(report.warnings().contains("without call stacks"), "{}", report.warnings());

    let recording = rig.recording();
    let (cut, whole): (Vec<_>, Vec<_>) =
        recording.samples_in("in_thread").into_iter().partition(|it| recording.is_cut(it));
    assert!(cut.len() > 150 && cut.iter().all(|it| recording.stack(it) == ["in_thread"]));
    assert!(whole.iter().all(|it| recording.stack(it).len() > 2));
    assert!(recording.samples_in("spin").iter().any(|it| recording.stack(it).contains(&"main")));
}

#[test]
fn the_target_keeps_the_priority_that_it_would_have_alone() {
    let Some(rig) = Rig::new() else { return };
    // Its nice value and its policy.
    std::fs::write(rig.path("rank.sh"), "cut -d' ' -f19,41 /proc/self/stat >>ranks").unwrap();
    wperf_testkit::run(std::process::Command::new("sh").arg("rank.sh").current_dir(rig.folder()));
    wperf_testkit::run(&mut rig.wperf("record -g -r 2 --data runs -- sh rank.sh"));
    let ranks = std::fs::read_to_string(rig.path("ranks")).unwrap();
    assert_eq!(Vec::from_iter(ranks.lines()), [ranks.lines().next().unwrap(); 3]);
}
