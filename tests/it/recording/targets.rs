//! Launching, attaching, and following what the target does.

use std::fs;
use std::process::Command;

use wperf_profile::{Ending, ModuleId};
use wperf_testkit::{run, skip};

use super::rig::{Recording, Rig, Running, eventually, send_signal, state_of};

#[test]
fn threads_forks_and_execs_are_followed() {
    let Some(rig) = Rig::new() else { return };
    rig.build("other", &["-DSPIN=after_exec", "-no-pie"]);
    for event in ["cpu-clock", "wall-clock"] {
        let jobs = "spin=250 thread=250 child=250 exec ./other spin=250";
        let report = rig.record(&format!("-e {event} -- ./workload {jobs}"));
        report.assert_has(&["spin:workload", "in_thread", "in_child", "after_exec"]);
        let recording = rig.recording();
        let thread = |function| {
            &recording.profile.threads
                [recording.samples_in(function).last().unwrap().thread.unwrap()]
        };
        let first = thread("spin");
        assert_eq!(
            (thread("in_thread").pid, &*thread("in_thread").name),
            (first.pid, "work\x1b[2J")
        );
        assert_ne!(thread("in_child").pid, first.pid);
        assert_eq!((thread("after_exec").pid, &*thread("after_exec").name), (first.pid, "other"));
    }
}

#[test]
fn samples_keep_their_order_and_their_mappings_among_many_execs() {
    let Some(rig) = Rig::new() else { return };
    let script = "for i in $(seq 100); do ./workload & ./workload; wait; done";
    run(rig.wperf("record -q --no-symbols -e page-faults:1 -- sh -c").arg(script));
    let Recording { profile, samples } = rig.recording();
    assert!(samples.len() > 2000 && samples.is_sorted_by_key(|sample| sample.time));
    assert!(samples.iter().all(|sample| profile.leaf(sample.stack).module != ModuleId::UNKNOWN));
}

#[test]
fn libraries_that_take_turns_at_one_address_keep_their_own_names() {
    let Some(rig) = Rig::new() else { return };
    rig.build_plugin("a.so", "first", &[]);
    rig.build_plugin("b.so", "other", &[]);
    for event in ["cpu-clock", "wall-clock"] {
        let line = format!("record -q -e {event} -- ./workload plugin=./a.so plugin=./b.so");
        let addresses = run(&mut rig.wperf(&line));
        let (a, b) = addresses.trim().split_once('\n').unwrap();
        assert_eq!(a, b, "the test needs both at one address");
        let recording = rig.recording();
        let (first, other) = (recording.samples_in("first"), recording.samples_in("other"));
        assert!(first.last().unwrap().time < other[0].time, "{event}");
    }
}

#[test]
fn the_target_is_pinned_from_the_start_and_gets_its_arguments_unchanged() {
    let Some(rig) = Rig::new() else { return };
    let status = run(&mut rig.wperf("record -q -c 0 -- cat /proc/self/status"));
    assert!(status.contains("Cpus_allowed_list:\t0\n"), "{status}");
    assert!(status.contains("SigBlk:\t0000000000000000\n"), "{status}");

    let arguments = ["10**10**100", "a b", "", "--json", "-c", "$HOME", "\"é'"];
    let printed = run(rig.wperf("record -q -- printf [%s]").args(arguments));
    assert_eq!(printed, arguments.map(|argument| format!("[{argument}]")).concat());
}

#[test]
fn json_has_standard_output_to_itself() {
    let Some(rig) = Rig::new() else { return };
    let output = rig.wperf("record --json -- echo hello").output().unwrap();
    assert_eq!(output.stderr, b"hello\n");
    assert!(
        serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()["sampling"]
            .is_object()
    );
}

#[test]
fn a_delay_leaves_the_start_unmeasured() {
    let Some(rig) = Rig::new() else { return };
    for event in ["page-faults:1", "wall-clock"] {
        let flags = format!("-e {event} --record_spawn_delay 50000");
        let report = rig.record(&format!("{flags} -- ./workload fault=100 spin=20"));
        assert_eq!(report.rows().count(), 0, "{event}");
    }
    let line = "record --json --record_spawn_delay 50 -- ./workload spin=50000";
    fs::remove_file(rig.path("wperf.data")).unwrap();
    let recorder = Running::start(&mut rig.wperf(line));
    rig.await_samples(100);
    send_signal("INT", recorder.pid());
    assert_eq!(recorder.report().top(), "spin");
}

#[test]
fn an_attached_process_is_sampled_in_old_and_new_threads_and_left_alone() {
    for event in ["cpu-clock", "wall-clock"] {
        let Some(rig) = Rig::new() else { return };
        let jobs = "background=50000 announce=ready await=go child=300 announce=done await=end";
        let target = rig.start_workload(jobs);
        let line = format!("sample --json -e {event} --pid {}", target.pid());
        let recorder = Running::start(&mut rig.wperf(&line));
        rig.await_samples(50);
        rig.signal_workload("go");
        rig.await_pid("done");
        send_signal("TERM", recorder.pid());
        let report = recorder.report();
        report.assert_has(&["in_thread", "in_child"]);
        assert!(report.rows().any(|row| row["symbol"] == "in_thread"), "{:#}", report.0);
        rig.signal_workload("end");
        assert!(target.wait().status.success(), "{event}");
    }
}

#[test]
fn a_process_is_found_by_name_and_its_exit_ends_the_run() {
    for flag in ["--image_name", "--pe_file"] {
        let Some(rig) = Rig::new() else { return };
        let name = rig.folder().file_name().unwrap().to_str().unwrap();
        rig.copy("workload", name);
        let _target = rig.start_workload(&format!("exec {name} announce=ready await=go fault=500"));
        let line = format!("sample --json -e page-faults:1 {flag} {name}");
        let recorder = Running::start(&mut rig.wperf(&line));
        rig.await_samples(0);
        rig.signal_workload("go");
        let count = recorder.report().count("touch");
        assert!((500..520).contains(&count), "{count}");
        assert_eq!(rig.recording().profile.run.outcome.ending, Some(Ending::Exited(0)));
    }
}

#[test]
fn the_crash_of_an_attached_process_is_recorded() {
    let Some(rig) = Rig::new() else { return };
    let target = rig.start_workload("exec workload announce=ready await=go");
    let recorder = Running::start(&mut rig.wperf(&format!("sample --json --pid {}", target.pid())));
    rig.await_samples(0);
    super::rig::send_signal("KILL", target.pid());
    recorder.wait();
    assert_eq!(rig.recording().profile.run.outcome.ending, Some(Ending::Signalled(9)));
}

#[test]
fn a_process_in_a_container_gets_the_names_of_its_own_files() {
    let Some(rig) = Rig::new() else { return };
    let unshare = || {
        let mut command = Command::new("unshare");
        command.args(["--mount", "--pid", "--kill-child"]).current_dir(rig.folder());
        command
    };
    if !unshare().arg("true").output().is_ok_and(|probe| probe.status.success()) {
        skip::<()>("permission to make namespaces");
        return;
    }
    // Outside, the same path holds another build.
    fs::create_dir(rig.path("bin")).unwrap();
    rig.build("bin/app", &["-Din_thread=outside"]);
    let script = "mount -t tmpfs none bin && cp workload bin/app && mount -t tmpfs none /tmp && \
                  exec bin/app background=50000 announce=ready jit";
    let container = Running::start(unshare().args(["sh", "-c", script]));
    assert_eq!(rig.await_pid("ready"), 1);
    let children = format!("/proc/{0}/task/{0}/children", container.pid());
    let pid: u32 = fs::read_to_string(children).unwrap().trim().parse().unwrap();

    let recorder = Running::start(&mut rig.wperf(&format!("sample --json -p {pid}")));
    rig.await_samples(1000);
    drop(container);
    eventually("the container to end", || state_of(pid).is_none().then_some(()));
    let report = recorder.report();
    report.assert_has(&["in_thread", "compiled_late"]);
    assert_eq!(report.count("outside"), 0);
}
