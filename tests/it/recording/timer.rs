//! The ptrace timer: in place of perf_event, and for wall-clock time.

use super::rig::{Report, Rig, Running, eventually, send_signal, state_of};

#[test]
fn without_perf_event_a_labelled_timer_gives_the_same_split() {
    let Some(rig) = Rig::without_perf_event() else { return };
    let line = "record --json -- ./workload nap=200 split";
    let report = Report::of(&mut rig.wperf_under_seccomp(line));
    report.assert_split();
    assert_eq!(report.events()[0]["type"], "cpu-timer");
    assert!(report.warnings().contains("ptrace timer"), "{}", report.warnings());
}

#[test]
fn the_timer_follows_threads_and_children_and_unwinds() {
    let Some(rig) = Rig::without_perf_event() else { return };
    let line = "record --json -g -- ./workload descend=1 thread=100 child=100";
    Report::of(&mut rig.wperf_under_seccomp(line)).assert_has(&["in_thread", "in_child"]);
    let recording = rig.recording();
    for sample in recording.samples_in("spin") {
        assert_eq!(recording.stack(sample)[..4], ["spin", "descend", "descend", "main"]);
    }
}

#[test]
fn wall_clock_shows_where_an_ordinary_users_program_waits() {
    let Some(rig) = Rig::without_perf_event() else { return };
    let line = "record --json -e wall-clock -g -- ./workload nap=500 epoll=500 spin=50";
    Report::of(&mut rig.wperf_as_user(line));
    let recording = rig.recording();
    // The workload fails if either wait is cut short.
    assert_eq!(recording.profile.run.outcome.ending, Some(wperf_profile::Ending::Exited(0)));
    let seconds_under = |function| {
        let under = recording.samples.iter().filter(|it| recording.stack(it).contains(&function));
        under.map(|sample| sample.weight).sum::<u64>() as f64 / 1e9
    };
    assert!(seconds_under("nap") > 0.25, "{}", seconds_under("nap"));
    assert!(seconds_under("epoll_wait") + seconds_under("epoll_pwait") > 0.25);
    let total = recording.samples.iter().map(|sample| sample.weight).sum::<u64>();
    assert!(total <= recording.profile.run.outcome.wall_time.unwrap());
}

#[test]
fn a_wait_that_a_tick_catches_on_its_way_in_does_not_fail() {
    let Some(rig) = Rig::without_perf_event() else { return };
    let jobs = "epoll=1 ".repeat(300);
    rig.record(&format!("-e wall-clock -F 10000 --exit-code -- ./workload {jobs}"));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_waiting_threads_stack_is_whole_even_if_it_needs_the_frame_pointer() {
    let Some(rig) = Rig::without_perf_event() else { return };
    rig.build("framed", &["-O0", "-fno-omit-frame-pointer"]);
    rig.record("-e wall-clock -g --exit-code -- ./framed timer=300");
    let recording = rig.recording();
    let waits = recording.samples_in("epoll_wait");
    assert_eq!(recording.stack(waits[waits.len() / 2])[1..3], ["wait_for_timer", "main"]);
}

#[test]
fn a_traced_program_can_be_stopped_and_continued() {
    let Some(rig) = Rig::without_perf_event() else { return };
    let line = "record --json -e wall-clock -- ./workload announce=ready raise=19 announce=resumed spin=50";
    let recorder = Running::start(&mut rig.wperf(line));
    let pid = rig.await_pid("ready");
    eventually("a stop", || state_of(pid).filter(|state| "tT".contains(*state)));
    rig.await_samples(100);
    assert!(!rig.path("resumed").exists());
    send_signal("CONT", pid);
    recorder.report().assert_has(&["spin"]);
}

#[test]
fn a_killed_tracer_leaves_an_attached_process_running() {
    let Some(rig) = Rig::without_perf_event() else { return };
    let target = rig.start_workload("background=50000 announce=ready await=end");
    let line = format!("sample -e wall-clock -F 10000 -p {}", target.pid());
    let recorder = Running::start(&mut rig.wperf(&line));
    rig.await_samples(100);
    drop(recorder);
    rig.signal_workload("end");
    assert!(target.wait().status.success());
}

#[test]
fn the_timer_leaves_out_time_in_page_faults() {
    let Some(rig) = Rig::without_perf_event() else { return };
    let report = rig.record("-e cpu-timer -- ./workload fault=150000 spin=500");
    assert!(!report.warnings().contains("ptrace timer"), "{}", report.warnings());
    let recording = rig.recording();
    let outcome = &recording.profile.run.outcome;
    let (user, system) = (outcome.user_time.unwrap(), outcome.system_time.unwrap());
    let sampled: u64 = recording.samples.iter().map(|sample| sample.weight).sum();
    assert!(sampled < user + system / 4, "{sampled} ns, of {user} in user mode and {system} not");
    let in_spin: u64 = recording.samples_in("spin").iter().map(|sample| sample.weight).sum();
    // On a busy machine the kernel counts some of it as system time.
    assert!((350_000_000..600_000_000).contains(&in_spin), "{in_spin} ns");
}

#[test]
fn the_cpu_timer_can_attach_without_perf_event() {
    let Some(rig) = Rig::without_perf_event() else { return };
    let target = rig.start_workload("background=50000 announce=ready await=end");
    let line = format!("sample --json -e cpu-timer --timeout 1 -p {}", target.pid());
    assert_eq!(Report::of(&mut rig.wperf_under_seccomp(&line)).top(), "in_thread");
}

#[test]
fn a_thread_that_forbids_tracing_is_counted() {
    let Some(rig) = Rig::without_perf_event() else { return };
    let line = "record --json -e wall-clock -- ./workload spin=100 undumpable nap=300 spin=100";
    let report = Report::of(&mut rig.wperf_as_user(line));
    assert!(
        report.warnings().contains("could not read 1 of the target's threads"),
        "{:#}",
        report.0
    );
    assert!(report.percent("[not sampled]") > 10.0, "{:#}", report.0);
}

#[test]
fn code_between_frequent_system_calls_keeps_its_share() {
    let Some(rig) = Rig::without_perf_event() else { return };
    let source = wperf_testkit::workspace().join("tests/it/recording/frequent_calls.c");
    wperf_testkit::compile("gcc", &source, &["-O1"], &rig.path("calls")).unwrap();
    let report = rig.record("-e cpu-timer -- ./calls");
    // Stops from another core give it next to nothing.
    assert!((report.percent("between_calls") - 50.0).abs() < 15.0, "{:#}", report.0);
}
