//! Call stacks, and the kernel.

use std::fs;
use std::process::Command;

use wperf_profile::ModuleKind;
use wperf_testkit::{program, skip};

use super::rig::{Report, Rig, Running, is_root, send_signal};

#[test]
fn cpythons_stacks_reach_main() {
    let (Some(rig), Some(_)) = (Rig::new(), program("python3.11d")) else { return };
    let line = "record --json -e cpu-clock -g -F 1000 -- python3.11d -c 10**10**100";
    let recorder = Running::start(&mut rig.wperf(line));
    rig.await_samples(1000);
    send_signal("INT", recorder.pid());
    recorder.report();
    let share = rig.recording().share_under("main");
    assert!(share >= 0.99, "{share}");
}

#[test]
fn stacks_need_no_frame_pointers_and_no_stack_memory_is_stored() {
    let Some(rig) = Rig::new() else { return };
    rig.record("-g -- ./workload descend=3 thread=50");
    let recording = rig.recording();
    for sample in recording.samples_in("spin") {
        let expected = ["spin", "descend", "descend", "descend", "descend", "main"];
        assert_eq!(recording.stack(sample)[..6], expected);
        assert!(!recording.is_cut(sample));
    }
    for sample in recording.samples_in("in_thread") {
        assert_eq!(recording.stack(sample)[1], "thread_main");
        assert!(!recording.is_cut(sample));
    }
    let size = fs::metadata(rig.path("wperf.data")).unwrap().len();
    assert!(size < 200_000, "{size} bytes for {} samples", recording.samples.len());
}

#[test]
fn a_stack_beyond_the_limit_is_cut_and_counted() {
    let Some(rig) = Rig::new() else { return };
    for (flags, is_cut) in [("-g", true), ("-g --stack-size 63K", false)] {
        let report = rig.record(&format!("-F 500 {flags} -- ./workload descend=45"));
        let recording = rig.recording();
        assert!(recording.samples_in("spin").iter().all(|it| recording.is_cut(it) == is_cut));
        assert!(!is_cut || report.warnings().contains("--stack-size"), "{}", report.warnings());
    }
}

#[test]
fn a_stack_beyond_the_limit_goes_on_through_frame_pointers() {
    let Some(rig) = Rig::new() else { return };
    rig.build("framed", &["-O0", "-fno-omit-frame-pointer"]);
    rig.record("-e cpu-clock -F 500 -g -- ./framed descend=80");
    let recording = rig.recording();
    let samples = recording.samples_in("spin");
    let expected = [&["spin"][..], &["descend"; 81], &["main"]].concat();
    assert!(samples.len() > 20);
    for stack in samples.iter().map(|it| recording.stack(it)).filter(|it| it.len() > 1) {
        assert_eq!(stack[..expected.len()], expected);
    }
    assert!(recording.stack(samples[samples.len() / 2]).len() > 1);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn go_keeps_its_callers_while_it_reads_the_clock_on_another_stack() {
    const PROGRAM: &str = "package main\nimport \"time\"\n//go:noinline\n\
        func clock() { for i := 0; i < 5000000; i++ { time.Now() } }\nfunc main() { clock() }";
    let (Some(rig), Some(go)) = (Rig::new(), wperf_testkit::tool("go1.18/bin/go")) else { return };
    fs::write(rig.path("clock.go"), PROGRAM).unwrap();
    let mut build = Command::new(go);
    build.args(["build", "clock.go"]).env("GOCACHE", rig.path("cache")).env("CGO_ENABLED", "0");
    wperf_testkit::run(build.env_remove("GOROOT").current_dir(rig.folder()));
    rig.record("-e cpu-clock -F 1000 -g -- ./clock");
    let recording = rig.recording();
    let share = recording.share_under("main.clock");
    assert!(share > 0.75, "{share}");
    for stack in recording.samples.iter().map(|it| recording.stack(it)) {
        let at = stack.iter().position(|name| name.starts_with("time.now"));
        assert!(
            at.and_then(|at| stack.get(at + 1)).is_none_or(|it| *it == "time.Now"),
            "{stack:?}"
        );
    }
}

#[test]
fn an_ordinary_user_may_follow_frame_pointers() {
    let Some(rig) = Rig::new() else { return };
    let line = "record --json -e cpu-clock --call-graph fp -- ./workload spin=100";
    Report::of(&mut rig.wperf_as_user(line)).assert_has(&["spin"]);
}

#[test]
fn frame_pointers_are_followed_on_request() {
    let Some(rig) = Rig::new() else { return };
    rig.build("framed", &["-O0", "-fno-omit-frame-pointer"]);
    for event in ["cpu-clock", "wall-clock"] {
        rig.record(&format!("-e {event} --call-graph fp -- ./framed descend=1"));
        let recording = rig.recording();
        let samples = recording.samples_in("spin");
        let stack = recording.stack(samples[samples.len() / 2]);
        assert_eq!(stack[..4], ["spin", "descend", "descend", "main"], "{event}");
    }
}

#[test]
fn a_tree_view_records_the_stacks_that_it_needs() {
    let Some(rig) = Rig::new() else { return };
    let tree = wperf_testkit::run(&mut rig.wperf("record --view tree -- ./workload descend=0"));
    assert!(tree.contains("descend"), "{tree}");
}

#[test]
fn the_kernel_has_names_and_user_callers() {
    let Some(rig) = Rig::new().filter(|_| is_root() || skip::<()>("root").is_some()) else {
        return;
    };
    rig.record("-e cpu-clock -k -g -- ./workload fault=30000");
    let recording = rig.recording();
    let in_kernel = |sample: &&wperf_profile::Sample| {
        let profile = &recording.profile;
        profile.modules[profile.leaf(sample.stack).module].kind == ModuleKind::Kernel
    };
    let mut stacks = recording.samples.iter().filter(in_kernel).map(|it| recording.stack(it));
    assert!(
        stacks
            .any(|stack| ["handle_mm_fault", "touch", "main"].iter().all(|it| stack.contains(it)))
    );
}

#[test]
fn a_tracepoint_gives_one_sample_each_time() {
    let Some(rig) = Rig::new() else { return };
    // tracefs is mounted for this command alone.
    let script = "mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing \
                  && test -d /sys/kernel/tracing/events/sched && exec \"$@\"";
    let wrapper = ["unshare", "-m", "sh", "-c", script, "sh"];
    let probe = Command::new(wrapper[0]).args(&wrapper[1..]).arg("true").output();
    if !probe.is_ok_and(|probe| probe.status.success()) {
        skip::<()>("permission to mount tracefs");
        return;
    }
    let line =
        "record --json -g -e sched:sched_process_fork:1 -- ./workload child=1 child=1 child=1";
    Report::of(&mut rig.wperf_through(&wrapper, line));
    let recording = rig.recording();
    assert_eq!((recording.samples.len(), recording.share_under("main")), (3, 1.0));
}
