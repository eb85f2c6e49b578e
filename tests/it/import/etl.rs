//! Windows' traces and their archives, through the command line.

#[allow(dead_code, reason = "the decoder's own tests use the rest")]
#[path = "../../../crates/formats/tests/it/etl/assemble.rs"]
mod assemble;
#[path = "../../../crates/formats/tests/it/etl/containers.rs"]
mod containers;

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use wperf_testkit::{corpus, link_pe, program, run, scratch};

use self::assemble::{Events, PID, app, file, text, words};
use self::containers::{compound_of, zip_of};
use super::{EVERY_ROW, counts, warnings};
use crate::support::{json, wperf};

/// Writes a trace alone and in each kind of archive, and gives the files' names.
pub fn write_every_kind(folder: &Path) -> [&'static str; 4] {
    let sample = |events: Events, (time, method): (u64, u64)| {
        events.sample(time, method).stack(time, time, &[method, 0x7001])
    };
    let methods = [(0x7000, "Main"), (0x8000, "Hot"), (0x9000, "Cold")];
    let events = methods.iter().fold(app(), |all, &(start, name)| all.method(2, 143, start, name));
    let events = (10..).zip([0x8000, 0x8000, 0x9000, 0x8000]).fold(events, sample);
    let trace = file(&[events.sample(20, 0x1000)]);
    let files = [
        ("a.etl.zip", zip_of(&[("a.etl", &trace), ("LogFile.txt", b"done")])),
        ("zip.diagsession", zip_of(&[("metadata.xml", b"<x/>"), ("1A/sc.user_aux.etl", &trace)])),
        ("compound.diagsession", compound_of(&[b"<x/>", &trace])),
        ("a.etl", trace),
    ];
    files.map(|(name, bytes)| fs::write(folder.join(name), bytes).map(|()| name).unwrap())
}

#[test]
fn every_kind_of_file_is_analyzed_exported_and_compared() {
    let folder = scratch();
    let output = |line: String| run(wperf(folder.path()).args(line.split(' ')));
    for name in write_every_kind(folder.path()) {
        let report = json(wperf(folder.path()).args(["analyze", name]).args(EVERY_ROW));
        assert_eq!(counts(&report)["Timer"]["App.Hot:[jit]"], 3, "{name}");
        let warnings = warnings(&report);
        assert!(warnings.contains("1 of 5 call stacks") && !warnings.contains("--stack-size"));
        let folded = output(format!("export {name} --format folded -o -"));
        assert!(folded.contains("App.Main:[jit];App.Hot:[jit] 3\n"), "{name}: {folded}");
        assert!(output(format!("export {name} --format json -o -")).contains("App.Cold"), "{name}");
        let diff = output(format!("diff a.etl {name}"));
        let row = diff.lines().find(|line| line.ends_with("App.Hot:[jit]")).unwrap();
        assert_eq!(row.split_whitespace().take(2).collect::<Vec<_>>(), ["3.0"; 2], "{diff}");
    }
}

#[test]
fn names_come_from_a_pdb_in_the_archive_or_in_a_symbol_store() {
    const BASE: u64 = 0x1_4000_0000;
    let folder = scratch();
    let path = |name: &str| folder.path().join(name);
    let Some(()) = link_pe(folder.path()) else { return };
    let identity = wperf_symbols::identify(&File::open(path("app.exe")).unwrap()).unwrap();
    let wperf_profile::Identity::Pdb { guid, age } = identity else { panic!("{identity}") };
    let pdb = fs::read(path("app.pdb")).unwrap();

    // As for the kernel, the PDB's name is not the image's.
    let image = [words(&[BASE, 0x4000, PID.into(), 0, 0, 0, 0]), text(r"\Windows\renamed.exe")];
    let events = app().kernel(2, 0x030A, &image.concat());
    let events = events.pdb_id(2, BASE, u128::from_be_bytes(guid), age, r"D:\build\linked.pdb");
    let trace = file(&[events.sample(3, BASE + 0x1004)]);
    fs::write(path("app.etl"), &trace).unwrap();
    let in_store = format!("linked.pdb/{identity}/linked.pdb");
    let zip = zip_of(&[("app.etl", &trace), (&format!("symbols/{in_store}"), &pdb)]);
    fs::write(path("app.etl.zip"), zip).unwrap();
    fs::write(path("app.diagsession"), compound_of(&[&trace, &pdb])).unwrap();
    let stored = path("store").join(in_store);
    fs::create_dir_all(stored.parent().unwrap()).unwrap();
    fs::write(stored, pdb).unwrap();

    let analyze = |line: &str| json(wperf(folder.path()).args(line.split(' ')).args(EVERY_ROW));
    let missing = warnings(&analyze("analyze app.etl"));
    assert!(missing.contains(&format!("linked.pdb ({identity}) was not found")), "{missing}");
    for line in
        ["analyze app.etl.zip", "analyze app.diagsession", "analyze app.etl --symbol-path store"]
    {
        assert_eq!(counts(&analyze(line))["Timer"], [("second:renamed.exe".into(), 1)].into());
    }
}

#[test]
fn a_system_wide_trace_begins_with_its_processes_and_exports_whole() {
    let Some((packed, xz)) = corpus("etl/perfview-win8-x64.etl.xz").zip(program("xz")) else {
        return;
    };
    let folder = scratch();
    let trace = Command::new(xz).arg("-dc").arg(packed).output().unwrap().stdout;
    fs::write(folder.path().join("trace.etl"), trace).unwrap();
    let output = |line: &str| run(wperf(folder.path()).args(line.split(' ')));

    output("export trace.etl --format wperf -o trace.data");
    let report = output("analyze trace.etl");
    let busiest = report.lines().nth(1).unwrap().split_whitespace().collect::<Vec<_>>();
    assert_eq!(busiest, ["82.53%", "3676", "Test.x64.exe"], "{report}");
    assert_eq!(output("analyze trace.data"), report);

    let analyze = |line: &str| {
        let report = json(wperf(folder.path()).args(line.split(' ')).args(EVERY_ROW));
        counts(&report).remove("Timer").unwrap()
    };
    let of_process = analyze("analyze trace.data --process 3676");
    assert_eq!(of_process.values().sum::<u64>(), 5129);
    assert_eq!(of_process["System.DateTime.GetDatePart:[jit]"], 1856);
    let of_module = analyze("analyze trace.data --process 3676 --module clr.dll");
    assert_eq!(of_module.values().sum::<u64>(), 315);
    assert!(output("analyze trace.data --view processes").contains("MsMpEng.exe\""));
}

#[test]
fn no_report_is_written_over_a_trace() {
    let folder = scratch();
    for name in write_every_kind(folder.path()) {
        let trace = fs::read(folder.path().join(name)).unwrap();
        let error = crate::support::failure(wperf(folder.path()).args(["list", "-o", name]));
        assert!(error.contains("is a recording"), "{name}: {error}");
        assert!(fs::read(folder.path().join(name)).unwrap() == trace);
    }
}
