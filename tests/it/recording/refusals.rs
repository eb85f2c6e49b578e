//! A run that cannot be done says why, before anything is launched or overwritten.

use std::fs;
use std::process::Command;

use wperf_testkit::run;

use super::rig::{Rig, is_root, paranoid};
use crate::support::failure;

const TARGET: &str = "-- ./workload announce=launched";

#[track_caller]
fn assert_refused(rig: &Rig, mut command: Command, expected: &[&str]) {
    fs::write(rig.path("wperf.data"), "earlier").unwrap();
    let error = failure(&mut command);
    assert!(expected.iter().all(|words| error.contains(words)), "{command:?}: {error}");
    assert_eq!(fs::read(rig.path("wperf.data")).unwrap(), b"earlier", "{command:?}");
    assert!(!rig.path("launched").exists() && !rig.path("wperf.data.old").exists(), "{command:?}");
}

#[test]
fn bad_flags_are_refused_with_the_next_step() {
    let Some(rig) = Rig::new() else { return };
    let cases: [(&str, &[&str]); _] = [
        ("-e no_such_event", &["unknown event name: no_such_event"]),
        ("-e cpu-clock:100", &["nanoseconds", "-F 100"]),
        ("-e cpu-clock:100000 -F 99", &["-F would have no effect"]),
        ("-F 4000000000", &["perf_event_max_sample_rate"]),
        ("-e wall-clock,cpu-clock", &["wall-clock", "record twice"]),
        ("-e wall-clock -k", &["leave out -k"]),
        ("-c 4000", &["core index 4000 not allowed. Use 0-"]),
        ("-C 0", &["use -c 0"]),
        ("-o out.data", &["use --data out.data"]),
        ("-o missing/out.json", &["cannot write 'missing/out.json'"]),
        ("--data missing/out", &["cannot write 'missing/out'"]),
        ("--data workload", &["--data names the program"]),
        ("--timeout 2d30m", &["input: \"2d30m\" to argument '--timeout' is invalid"]),
        ("--pe_file missing.exe", &["PE file 'missing.exe' doesn't exist"]),
        ("--pdb_file missing.pdb", &["PDB file 'missing.pdb' doesn't exist"]),
        ("--view memory -e cpu-clock", &["with --mem, leave out -e"]),
        ("--view branches -e cpu-clock", &["only a core's own events have branch records"]),
        ("-j cond -e wall-clock", &["need a hardware event"]),
        ("-p 1", &["not both", "--timeout"]),
    ];
    for (flags, expected) in cases {
        assert_refused(&rig, rig.wperf(&format!("record {flags} {TARGET}")), expected);
    }
}

#[test]
fn a_missing_target_is_refused_with_the_next_step() {
    let Some(rig) = Rig::new() else { return };
    fs::write(rig.path("notes"), "text").unwrap();
    let scripts = "echo text > no-header; echo '#!/missing' > no-shell; chmod +x no-*";
    run(Command::new("sh").args(["-c", scripts]).current_dir(rig.folder()));
    let cases: [(&str, &[&str]); _] = [
        ("record", &["no pid or process name specified", "wperf record -- PROGRAM"]),
        ("record -- no-such-program", &["cannot find the program 'no-such-program'"]),
        ("record -- workload", &["write ./workload"]),
        ("record -- ./notes", &["Permission denied", "chmod +x"]),
        ("record -- ./no-header", &["Exec format error", "#!"]),
        ("record -e wall-clock -- ./no-shell", &["interpreter"]),
        ("record -o workload -- ./workload", &["'workload' is being read"]),
        ("stat -o workload -- ./workload", &["'workload' is being read"]),
        ("sample -- ./workload", &["wperf record"]),
        ("sample -p 4000000000", &["no process has the ID 4000000000"]),
        ("sample --image_name no-such-program", &["no running process is named", "--pid"]),
    ];
    for (line, expected) in cases {
        assert_refused(&rig, rig.wperf(line), expected);
    }
}

#[test]
fn missing_hardware_is_never_replaced_by_a_clock() {
    let Some(rig) = Rig::new() else { return };
    let units = fs::read_dir("/sys/bus/event_source/devices").unwrap();
    let units: Vec<_> =
        units.map(|unit| unit.unwrap().file_name().into_string().unwrap()).collect();
    let has = |prefixes: &[&str]| units.iter().any(|it| prefixes.iter().any(|p| it.starts_with(p)));
    if !has(&["cpu", "armv", "apple"]) {
        let default = rig.record("--data default -- ./workload spin=20");
        assert_eq!(default.events()[0]["type"], "cpu-clock");
        for event in ["cycles", "cycles:pp", "ld_spec:100000", "r1b"] {
            let command = rig.wperf(&format!("record -e {event} {TARGET}"));
            assert_refused(&rig, command, &["no PMU", "cpu-clock"]);
        }
    }
    if !has(&["arm_spe"]) {
        let command = rig.wperf(&format!("record -e arm_spe_0/ld=1/ {TARGET}"));
        assert_refused(
            &rig,
            command,
            &["SPE is not supported by your hardware", "virtual machine"],
        );
    }
}

#[test]
fn missing_permission_is_named_with_the_setting_that_grants_it() {
    let Some(rig) = Rig::new() else { return };
    let command = rig.wperf_under_seccomp(&format!("record -e cpu-clock {TARGET}"));
    assert_refused(&rig, command, &["no permission to use perf_event", "leave out -e"]);
    // At other levels these are allowed, or nothing is.
    if paranoid() == 2 {
        let command = rig.wperf_as_user(&format!("record -k {TARGET}"));
        assert_refused(&rig, command, &["measure the kernel", "perf_event_paranoid=1"]);
        let command = rig.wperf_as_user(&format!("record -a {TARGET}"));
        assert_refused(&rig, command, &["measure whole cores", "perf_event_paranoid=0"]);
    }
    if paranoid() <= 2 && is_root() {
        let target = rig.start_workload("announce=ready await=end");
        for (flags, expected) in [("", "run as its owner"), ("-e wall-clock", "cannot trace")] {
            let command = rig.wperf_as_user(&format!("sample {flags} -p {}", target.pid()));
            assert_refused(&rig, command, &[expected]);
        }
    }
}

#[test]
fn attaching_falls_back_to_the_timer_as_launching_does() {
    let Some(rig) = Rig::without_perf_event() else { return };
    let target = rig.start_workload("announce=ready spin=60000");
    let line = format!("sample --timeout 0.3 -p {}", target.pid());
    assert!(run(&mut rig.wperf_under_seccomp(&line)).contains("cpu-timer"));
}

#[test]
fn a_machine_with_no_counters_says_what_branches_and_loads_need() {
    let Some(rig) = Rig::new() else { return };
    if wperf_capture::machine::sysfs::Sysfs::system().has_core_pmu() {
        return;
    }
    for (flags, hardware) in [("-b", "LBR"), ("-j any_call,u", "BRBE"), ("--mem", "PEBS")] {
        let expected = ["this machine cannot", "virtual machines", hardware];
        assert_refused(&rig, rig.wperf(&format!("record {flags} {TARGET}")), &expected);
    }
}
