//! Recordings by the installed perf, against its own reports, and the reverse.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use wperf_testkit::{TempDir, compile, corpus, program, run, scratch, skip};

use super::{EVERY_ROW, counts, warnings};
use crate::support::{json, wperf};

type Functions = BTreeMap<String, u64>;

/// A folder with the workload in it, which also holds perf's cache of builds.
struct Bench {
    folder: TempDir,
    perf: PathBuf,
}

impl Bench {
    fn new(flags: &[&str]) -> Option<Self> {
        let bench = Self { folder: scratch(), perf: program("perf")? };
        bench.build(flags)?;
        let probe = bench.recorder("-o probe.data true").output().unwrap();
        if probe.status.success() { Some(bench) } else { skip("permission to use perf events") }
    }

    fn build(&self, flags: &[&str]) -> Option<()> {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/import/workload.c");
        compile("gcc", &source, flags, &self.path("workload"))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn perf(&self, arguments: &str) -> Command {
        let mut command = Command::new(&self.perf);
        command.current_dir(&self.folder).env("HOME", self.folder.path());
        command.env_remove("DEBUGINFOD_URLS").args(arguments.split_whitespace());
        command
    }

    fn recorder(&self, arguments: &str) -> Command {
        let event = if arguments.contains("-e ") { "" } else { "-e cpu-clock:u" };
        self.perf(&format!("record -q --no-bpf-event -o perf.data {event} {arguments}"))
    }

    fn record(&self, flags: &str) {
        run(&mut self.recorder(&format!("{flags} ./workload 100")));
    }

    fn wperf(&self, arguments: &str) -> Command {
        let mut command = wperf(self.folder.path());
        command.env("HOME", self.folder.path()).args(arguments.split_whitespace());
        command
    }

    fn analyze(&self, arguments: &str) -> Value {
        json(self.wperf(&format!("analyze {arguments}")).args(EVERY_ROW))
    }

    /// The samples of the workload's own functions in each event, by `perf report`.
    fn perfs_counts(&self, file: &str) -> Vec<Functions> {
        let flags = "--stdio --no-children --no-group -g none -F sample,sym";
        let report = run(&mut self.perf(&format!("report -i {file} {flags}")));
        let row = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [count, "[.]", name] => Some((name.to_owned(), count.parse().ok()?)),
            _ => None,
        };
        let events = report.split("# Samples:").skip(1);
        events.map(|event| own(event.lines().filter_map(row).collect())).collect()
    }
}

fn own(mut functions: Functions) -> Functions {
    functions.retain(|name, _| name.starts_with("work_"));
    functions
}

fn our_counts(report: &Value) -> Vec<Functions> {
    counts(report).into_values().map(own).collect()
}

#[track_caller]
fn assert_same(ours: &[Functions], perfs: &[Functions], case: &str) {
    assert_eq!(ours, perfs, "{case}");
    assert!(ours[0]["work_long"] > 10, "{case}: {ours:?}");
}

#[test]
fn function_counts_are_those_of_perf_report() {
    let Some(bench) = Bench::new(&[]) else { return };
    let cases = [
        "",
        "-g -z --buildid-mmap",
        "-z -m 32 --call-graph dwarf,1024",
        "-e cpu-clock:u -e task-clock/call-graph=fp/u",
        "-e {cpu-clock,task-clock}:Su --no-inherit -g",
    ];
    for flags in cases {
        bench.record(&format!("-N {flags}"));
        let report = bench.analyze("perf.data");
        assert_same(&our_counts(&report), &bench.perfs_counts("perf.data"), flags);
        assert!(!warnings(&report).contains("perf.data"), "{flags}: {}", warnings(&report));
    }
}

#[test]
fn a_recording_through_a_pipe() {
    let Some(bench) = Bench::new(&["-no-pie"]) else { return };
    let saved = File::create(bench.path("piped.data")).unwrap();
    run(bench.recorder("-o - ./workload 100").stdout(saved));
    let stdin = File::open(bench.path("piped.data")).unwrap();
    let report = json(bench.wperf("analyze -").args(EVERY_ROW).stdin(stdin));
    assert_same(&our_counts(&report), &bench.perfs_counts("piped.data"), "a pipe");
}

/// The samples on each path of the call tree that ends in `function`.
fn paths_to(bench: &Bench, file: &str, function: &str) -> Functions {
    let tree = json(&mut bench.wperf(&format!("analyze {file} --view tree --json")));
    let (mut path, mut paths) = (Vec::new(), Functions::new());
    for row in tree["events"][0]["rows"].as_array().unwrap() {
        path.truncate(row["depth"].as_u64().unwrap() as usize);
        path.push(row["symbol"].as_str().unwrap());
        if row["symbol"] == function {
            paths.insert(path.join(" "), row["samples"].as_u64().unwrap());
        }
    }
    paths
}

#[test]
fn copies_of_stacks_are_unwound_without_frame_pointers() {
    let Some(bench) = Bench::new(&["-fomit-frame-pointer"]) else { return };
    bench.record("-N -F 1000 --call-graph dwarf");
    let paths: Vec<_> = paths_to(&bench, "perf.data", "work_long").into_iter().collect();
    let [(path, samples)] = &paths[..] else { panic!("{paths:?}") };
    assert!(path.starts_with("_start ") && path.ends_with(" main work_both work_long"), "{path}");
    assert_eq!(*samples, bench.perfs_counts("perf.data")[0]["work_long"]);
}

#[test]
fn half_a_file_gives_its_samples_and_their_names() {
    let Some(bench) = Bench::new(&[]) else { return };
    // perf writes one core's buffer after another. On two cores the mappings may be in the lost half.
    bench.record("-N taskset 1");
    let whole = fs::read(bench.path("perf.data")).unwrap();
    fs::write(bench.path("half.data"), &whole[..whole.len() / 2]).unwrap();
    let report = bench.analyze("half.data");
    let all = bench.perfs_counts("perf.data")[0]["work_long"];
    assert!((all / 4..all).contains(&our_counts(&report)[0]["work_long"]), "{report}");
    assert!(warnings(&report).contains("cut short"), "{report}");
    // The event's name is in the lost half, and `diff` pairs events by name.
    assert!(counts(&report).keys().eq(counts(&bench.analyze("perf.data")).keys()), "{report}");
}

#[test]
fn a_killed_recorder_leaves_its_samples() {
    let Some(bench) = Bench::new(&[]) else { return };
    let mut workload = Command::new(bench.path("workload")).arg("3000").spawn().unwrap();
    let mut recorder = bench.recorder(&format!("-m 4 -N -p {}", workload.id()));
    let mut recorder = recorder.stderr(Stdio::null()).spawn().unwrap();
    let len = || fs::metadata(bench.path("perf.data")).map_or(0, |found| found.len());
    while len() < 40_000 && workload.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(10));
    }
    recorder.kill().unwrap();
    recorder.wait().unwrap();
    workload.wait().unwrap();

    let report = bench.analyze("perf.data");
    assert!(our_counts(&report)[0]["work_long"] > 100, "{report}");
    assert!(warnings(&report).contains("unfinished"), "{report}");
}

#[test]
fn names_come_only_from_the_build_that_was_recorded() {
    let Some(bench) = Bench::new(&[]) else { return };
    bench.record("");
    let expected = bench.perfs_counts("perf.data");
    fs::create_dir(bench.path("kept")).unwrap();
    fs::rename(bench.path("workload"), bench.path("kept/workload")).unwrap();
    bench.build(&["-O1", "-fno-inline"]);
    assert_same(&our_counts(&bench.analyze("perf.data")), &expected, "from perf's cache");

    fs::remove_dir_all(bench.path(".debug")).unwrap();
    assert_eq!(our_counts(&bench.analyze("perf.data")), [Functions::new()]);
    let found = bench.analyze("perf.data --symbol-path kept");
    assert_same(&our_counts(&found), &expected, "from --symbol-path");
}

#[test]
fn perf_reads_what_wperf_exports() {
    let Some(bench) = Bench::new(&["-fno-omit-frame-pointer"]) else { return };
    bench.record("-N -g -e cpu-clock:u -e task-clock:u -o original.data");
    run(&mut bench.wperf("analyze original.data --export_perf_data"));
    assert_same(&bench.perfs_counts("perf.data"), &bench.perfs_counts("original.data"), "export");

    // Frames beyond `main` are left out: there perf goes on through junk.
    let script = |file: &str| {
        let text =
            run(&mut bench.perf(&format!("script -i {file} -F comm,pid,tid,event,period,ip,sym")));
        let is_kept = |line: &&str| {
            line.contains("-clock") || line.contains(" work_") || line.ends_with(" main")
        };
        text.lines().filter(is_kept).map(|line| line.trim().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(script("perf.data"), script("original.data"));
    assert_eq!(counts(&bench.analyze("perf.data")), counts(&bench.analyze("original.data")));
    assert_eq!(
        paths_to(&bench, "perf.data", "work_long").into_values().sum::<u64>(),
        bench.perfs_counts("perf.data")[0]["work_long"]
    );
}

#[test]
fn an_export_keeps_the_modules_and_weights_of_many_processes() {
    let Some(file) = corpus("perf-data/quipper/perf.data.callgraph-3.8") else { return };
    let Some(bench) = Bench::new(&[]) else { return };
    fs::copy(file, bench.path("original.data")).unwrap();
    run(&mut bench.wperf("analyze original.data --export_perf_data"));
    let rows = |file: &str| {
        let flags = "--stdio --no-children -g none -f -F sample,period,comm,dso";
        let report = run(&mut bench.perf(&format!("report -q -i {file} {flags}")));
        let mut rows: Vec<_> = report.lines().map(String::from).collect();
        rows.sort();
        rows
    };
    assert_eq!(rows("perf.data"), rows("original.data"));
    assert!(rows("perf.data").len() > 20);
}

#[test]
fn a_library_that_is_replaced_never_gets_the_later_files_names() {
    let Some(bench) = Bench::new(&[]) else { return };
    let build = r#"
        for name in first second; do
            echo "static void $name(void) { for (volatile int i = 0; i < 50000000; i++); }
                void run(void) { $name(); }" | gcc -shared -fPIC -Wl,--build-id -xc - -o $name.so
        done
        cp first.so plug.so
        echo 'void run(void); int main() { run(); }' | gcc -xc - -xnone ./plug.so -o app
        echo 'i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done' >spin
        echo './app; mv second.so plug.so; ./app' >moved
        echo './app; rm plug.so; cp -p second.so plug.so; ./app' >made-anew
        echo './app; sleep 2; cp second.so plug.so; . ./spin' >overwritten
        echo 'cp second.so plug.so; ./app; . ./spin' >built-first"#;
    const UNKNOWN: &str = "unknown:plug.so (deleted)";
    for (arguments, expected) in [
        ("sh moved", &["second", UNKNOWN][..]),
        ("--buildid-mmap sh moved", &["second"]),
        ("sh made-anew", &["second", UNKNOWN]),
        ("sh overwritten", &[UNKNOWN]),
        ("sh built-first", &["second"]),
    ] {
        run(Command::new("sh").args(["-ec", build]).current_dir(&bench.folder));
        run(&mut bench.recorder(arguments));
        let report = bench.analyze("perf.data --json").to_string();
        let names = ["first", "second", UNKNOWN].into_iter();
        let shown = names.filter(|name| report.contains(&format!("\"symbol\":\"{name}")));
        assert_eq!(Vec::from_iter(shown), expected, "{arguments}: {report}");
        assert_eq!(report.contains("was replaced"), expected.contains(&UNKNOWN), "{report}");
    }
}

#[test]
fn a_copy_of_a_recording_with_no_build_ids_takes_no_names_from_a_rebuild() {
    let Some(bench) = Bench::new(&[]) else { return };
    let shell =
        |script: &str| run(Command::new("sh").args(["-ec", script]).current_dir(&bench.folder));
    let build = |name: &str| {
        format!(
            "echo 'void {name}(void) {{ for (volatile int i = 0; i < 50000000; i++); }}
                int main() {{ {name}(); }}' | gcc -xc - -o app"
        )
    };
    shell(&build("earlier"));
    run(&mut bench.recorder("-B ./app"));
    assert!(bench.analyze("perf.data --json").to_string().contains("\"earlier\""));
    shell(&format!("mkdir kept; cp app kept; {}; cp perf.data copy.data", build("later")));
    let report = bench.analyze("copy.data --json").to_string();
    assert!(!report.contains("\"later") && report.contains("has changed since"), "{report}");
    for flag in ["--pe_file kept/app", "--symbol-path kept"] {
        let report = bench.analyze(&format!("copy.data --json {flag}")).to_string();
        assert!(report.contains("\"earlier"), "{report}");
    }
}
