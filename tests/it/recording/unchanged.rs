//! A program behaves under the timer as it does alone.

use std::path::{Path, PathBuf};
use std::process::Command;

use wperf_testkit::compile;

use super::rig::{Rig, Running, eventually};

fn calls() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/recording/calls.c")
}

fn rig_with_calls() -> Option<Rig> {
    let rig = Rig::without_perf_event()?;
    compile("gcc", &calls(), &["-O1", "-pthread"], &rig.path("calls"))?;
    Some(rig)
}

/// The program checks its own calls, and names the first that goes wrong.
fn assert_unchanged(job: &str) {
    let Some(rig) = rig_with_calls() else { return };
    let record = |flags| {
        rig.wperf(&format!("record -q --exit-code --data /dev/null {flags} -- ./calls {job}"))
    };
    let mut alone = Command::new(rig.path("calls"));
    alone.arg(job);
    let timers = ["-e wall-clock -g", "-e wall-clock -F 10000", "-e cpu-timer -F 10000"];
    for mut command in [alone].into_iter().chain(timers.map(record)) {
        let output = command.output().unwrap();
        assert!(output.status.success(), "{command:?}: {output:?}");
    }
}

#[test]
fn ignored_signals_end_no_wait() {
    assert_unchanged("ignored");
}

#[test]
fn ignored_signals_end_no_wait_of_another_thread() {
    let Some(rig) = rig_with_calls() else { return };
    for flags in ["", "-e wall-clock -g"] {
        let line = format!("record -q --exit-code --data /dev/null {flags} -- ./calls siblings");
        let output = rig.wperf_under_seccomp(&line).output().unwrap();
        assert!(output.status.success(), "{flags}: {output:?}");
    }
}

#[test]
fn a_wait_that_began_before_attaching_times_out_on_time() {
    let Some(rig) = rig_with_calls() else { return };
    let target =
        Running::start(Command::new(rig.path("calls")).arg("attached").current_dir(rig.folder()));
    eventually("the wait", || rig.path("ready").exists().then_some(()));
    rig.wperf(&format!("sample -q -e cpu-timer -p {}", target.pid())).output().unwrap();
    let output = target.wait();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn batches_of_messages_and_splices_are_whole() {
    assert_unchanged("batches");
}

#[test]
fn a_program_can_trace_itself_as_leak_sanitizer_does() {
    assert_unchanged("traced");
}

#[test]
fn leak_sanitizer_can_stop_a_waiting_thread() {
    let Some(rig) = Rig::without_perf_event() else { return };
    for flags in [&["-fsanitize=address"][..], &["-fsanitize=address", "-static-libasan"]] {
        let Some(_) = compile("gcc", &calls(), flags, &rig.path("calls")) else { return };
        let mut command = rig.wperf("record -q --exit-code -e cpu-timer -F 100 -- ./calls held");
        let output = command.output().unwrap();
        assert!(output.status.success(), "{flags:?}: {output:?}");
    }
}

#[test]
fn reads_reach_their_low_water_mark() {
    assert_unchanged("marks");
    assert_unchanged("terminal");
}

#[test]
fn a_ring_waits_for_its_completions_and_no_longer() {
    let Some(rig) = rig_with_calls() else { return };
    match Command::new(rig.path("calls")).arg("rings").status().unwrap().code() {
        Some(77) => _ = wperf_testkit::print_skipped::<()>("io_uring, which containers forbid"),
        _ => assert_unchanged("rings"),
    }
}

#[test]
fn an_exec_with_a_waiting_thread_goes_through() {
    assert_unchanged("execs");
}

#[test]
fn short_waits_all_time_out() {
    assert_unchanged("waits");
}

#[test]
fn large_transfers_are_whole_and_intact() {
    assert_unchanged("transfers");
}

#[test]
fn a_signal_with_a_handler_still_cuts_a_call_short() {
    assert_unchanged("handled");
}

#[test]
fn a_worker_leaves_the_first_thread_its_signals() {
    let Some(rig) = rig_with_calls() else { return };
    let line = "record -q --exit-code --data /dev/null -e cpu-timer -- ./calls contested";
    let output = rig.wperf(line).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn a_writer_that_is_attached_to_and_left_sends_every_byte_once() {
    let Some(rig) = rig_with_calls() else { return };
    let target =
        Running::start(Command::new(rig.path("calls")).arg("stream").current_dir(rig.folder()));
    for event in ["wall-clock", "cpu-timer", "wall-clock"] {
        let line = format!("sample -q -e {event} -F 5000 --timeout 0.2 -p {}", target.pid());
        assert!(rig.wperf(&line).output().unwrap().status.success());
    }
    rig.signal_workload("end");
    let output = target.wait();
    assert!(output.status.success(), "{output:?}");
}
