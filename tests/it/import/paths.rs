//! A program in a folder whose name is not UTF-8.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use wperf_testkit::{compile, program, run, scratch, skip};

use crate::support::wperf;

#[test]
fn its_names_and_source_are_found_live_saved_and_in_perf_data() {
    let Some(perf) = program("perf") else { return };
    let scratch = scratch();
    let folder = scratch.path().join(OsStr::from_bytes(b"caf\xe9"));
    let (source, app) = (folder.join("app.c"), folder.join("app"));
    fs::create_dir(&folder).unwrap();
    let code = "volatile long sum;\n\
                __attribute__((noinline)) void spin(void) { while (sum < 50000000) sum++; }\n\
                int main(void) { spin(); }\n";
    fs::write(&source, code).unwrap();
    let Some(()) = compile("gcc", &source, &["-O1", "-g"], &app) else { return };
    let perf = |words: &str| {
        let mut command = Command::new(&perf);
        command.current_dir(&scratch).env("HOME", scratch.path()).args(words.split(' '));
        command
    };
    let recorded =
        perf("record -q -N -o perf.data --no-bpf-event -e cpu-clock:u").arg(&app).status().unwrap();
    if !recorded.success() {
        return skip::<()>("permission to use perf events").unwrap_or_default();
    }
    let report = |words: &str, program: Option<&Path>| {
        run(wperf(scratch.path()).args(words.split(' ')).args(program))
    };
    for text in [
        report("record --annotate --", Some(&app)),
        report("analyze --annotate", None),
        report("analyze perf.data --annotate", None),
    ] {
        assert!(text.contains("spin") && text.contains("app.c"), "{text}");
    }
    assert!(report("export -f html -o -", None).contains("sum++"));
    report("export -f perf -o exported.data", None);
    let exported = perf("report -i exported.data --stdio --sort sym").output().unwrap();
    assert!(String::from_utf8_lossy(&exported.stdout).contains("spin"));

    let moved = scratch.path().join(OsStr::from_bytes(b"th\xe9"));
    fs::rename(&folder, &moved).unwrap();
    let map = [folder.as_os_str(), moved.as_os_str()].join(OsStr::new("="));
    assert!(report("export -f html -o - --source-map", Some(map.as_ref())).contains("sum++"));
}
