//! The kinds of file that hold operations, and asking for SPE where there is none.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};
use wperf_story::{Attribution, Program, Recording, SLIDE, plant};
use wperf_testkit::{corpus, scratch};

use super::{rows, view};
use crate::support::{self, failure, wperf};

#[test]
fn every_layout_of_perf_data_tells_the_same_story() {
    let folder = scratch();
    let Some((program, planted)) = plant(folder.path()) else { return };
    let expected = view(folder.path(), "perf.data", "memory", &[]);
    for attribution in [Attribution::Switches, Attribution::ContextPackets, Attribution::PerThread]
    {
        let usual = Recording::default();
        let other =
            Recording { attribution, second_info_version: true, split_records: true, ..usual };
        other.write(&program, &folder.path().join("other.data")).unwrap();
        assert_eq!(view(folder.path(), "other.data", "memory", &[]), expected, "{attribution:?}");
        let mut by_thread = BTreeMap::<u32, u64>::new();
        for row in rows(folder.path(), "other.data") {
            *by_thread.entry(row["tid"].parse().unwrap()).or_default() += 1;
        }
        assert_eq!(by_thread, planted.by_thread, "{attribution:?}");
    }
}

#[test]
fn both_ways_to_perf_data_say_what_it_drops() {
    let folder = scratch();
    let Some(program) = Program::build(folder.path()) else { return };
    let recording = Recording { records: 300, ..Recording::default() };
    recording.write(&program, &folder.path().join("spe.perf")).unwrap();
    for words in ["export spe.perf -f perf -o out.data", "analyze spe.perf --export_perf_data"] {
        let output = wperf(folder.path()).args(words.split(' ')).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && said.contains("drops latencies"), "{words}: {said}");
    }
}

#[test]
fn a_filter_that_perf_recorded_with_is_pointed_out() {
    const CONFIG1: usize = 56;
    let folder = scratch();
    let Some(_) = plant(folder.path()) else { return };
    let mut file = fs::read(folder.path().join("perf.data")).unwrap();
    let first_attr = u64::from_le_bytes(file[24..32].try_into().unwrap()) as usize;
    let event_filter_and_latency = [2u64, 50].map(u64::to_le_bytes).concat();
    file[first_attr + CONFIG1..][..16].copy_from_slice(&event_filter_and_latency);
    fs::write(folder.path().join("perf.data"), file).unwrap();
    let warnings = view(folder.path(), "perf.data", "memory", &[])["warnings"].to_string();
    assert!(warnings.contains("passed min_latency=50,event_filter=0x2,"), "{warnings}");
}

#[test]
fn an_unknown_cpus_sources_are_codes() {
    let folder = scratch();
    let Some(program) = Program::build(folder.path()) else { return };
    let recording = Recording { midr: 0x461F_0010, records: 300, ..Recording::default() };
    recording.write(&program, &folder.path().join("perf.data")).unwrap();
    let memory = view(folder.path(), "perf.data", "memory", &[]);
    assert_eq!(memory["functions"][0]["lines"][0]["sources"][0]["source"], "code 0xe");
    assert!(memory["warnings"][0].as_str().unwrap().contains("shown as codes"), "{memory}");
}

#[test]
fn the_default_report_has_windowsperfs_groups() {
    let folder = scratch();
    let Some((_, planted)) = plant(folder.path()) else { return };
    let flags = ["analyze", "perf.data", "--json", "--disassemble", "-e", "arm_spe_0/min=200/"];
    let report = support::json(wperf(folder.path()).args(flags));
    assert!(report["counting"].is_object());
    let groups = report["sampling"]["sampling"]["events"].as_array().unwrap();
    let to_dram = "LOAD_STORE_ATOMIC-LOAD-GP/retired+last-level-cache-access+last-level-cache-miss+\
                   level1-data-cache-access+level1-data-cache-refill+tlb_access";
    let names: Vec<_> = groups.iter().map(|group| group["type"].as_str().unwrap()).collect();
    assert_eq!(names, [to_dram, &format!("{to_dram}+tlb-walk")]);
    let hits = |group: &Value| group["annotate"][0]["source_code"][0]["hits"].as_u64().unwrap();
    assert_eq!(groups.iter().map(hits).sum::<u64>(), planted.from_dram);
}

#[test]
fn a_bare_buffer_gets_names_from_the_program_and_its_delta() {
    let folder = scratch();
    let Some((_, _)) = plant(folder.path()) else { return };
    let slow =
        rows(folder.path(), "perf.data").into_iter().find(|row| row["data_source"] == "DRAM");
    let address = u64::from_str_radix(&slow.unwrap()["address"][2..], 16).unwrap() | 1 << 63;
    let load_from_dram = [0x49, 0x00, 0x43, 0x0E, 0x01];
    let record = [&[0xB0][..], &address.to_le_bytes(), &load_from_dram].concat();
    fs::write(folder.path().join("spe.data"), record.repeat(3)).unwrap();

    let delta = format!("{SLIDE:#x}");
    let flags = ["--pe_file", "story", "--runtime-delta", &delta, "--cpu-model", "neoverse-n1"];
    let function = &view(folder.path(), "spe.data", "memory", &flags)["functions"][0];
    assert_eq!(function["symbol"], "chase");
    assert_eq!(function["sources"], json!([{"source": "DRAM", "operations": 3}]));
    assert_eq!(function["latency"], Value::Null);
    let sharing = view(folder.path(), "spe.data", "sharing", &flags);
    assert!(sharing["warnings"].to_string().contains("no sample has a data address"), "{sharing}");
}

#[test]
fn real_records_give_misses_and_latencies_in_one_command() {
    let folder = scratch();
    for file in ["four-records.bin", "derived/four-records.wrapped.perf.data"] {
        let Some(file) = corpus(&format!("spe/hiperf/{file}")) else { return };
        let total = &view(folder.path(), &file, "memory", &[])["total"];
        let counts = [&total["operations"], &total["l1"]["accesses"], &total["tlb"]["accesses"]];
        assert_eq!(counts, [2, 1, 2]);
        let rows = rows(folder.path(), &file);
        let cells = |row: usize| ["address", "data_address", "latency"].map(|it| &rows[row][it]);
        assert_eq!(rows.len(), 4);
        assert_eq!(cells(0), ["0xffffffc08420e068", "0xffffffe5aead80b0", "8"]);
        assert_eq!(cells(1), ["0x59f2b9270c", "0x5a812b7360", "10"]);
        assert_eq!(cells(2), ["0x59f4f95468", "", "3"]);
        assert_eq!(cells(3), ["0xffffffc084202bb4", "", "3"]);
    }
}

#[test]
fn damage_is_counted_and_the_rest_is_reported() {
    let Some(file) = corpus("spe/hiperf/mixed-records.bin") else { return };
    let folder = scratch();
    assert_eq!(rows(folder.path(), &file).len(), 27);
    let warnings = view(folder.path(), &file, "memory", &[])["warnings"].to_string();
    assert!(
        warnings.contains("skipped 112 bytes") && warnings.contains("2 samples lost"),
        "{warnings}"
    );
}

#[test]
fn the_memory_view_serves_perf_mem() {
    let Some(file) = corpus("perf-data/quipper/perf.data.weight_struct") else { return };
    let total = &view(scratch().path(), file, "memory", &[])["total"];
    // As `perf script -F weight,data_src` lists them.
    assert_eq!(
        total["latency"],
        json!({"operations": 14, "total": 1725, "median": 89, "p99": 249})
    );
    let sources = total["sources"].as_array().unwrap().iter();
    let sources: Vec<_> =
        sources.map(|it| format!("{} {}", it["source"], it["operations"])).collect();
    assert_eq!(sources, [r#""fill buffer" 5"#, r#""L1" 4"#, r#""L3" 4"#, r#""L2" 1"#]);
    assert_eq!(
        [&total["l1"]["misses"], &total["llc"]["misses"], &total["tlb"]["misses"]],
        [10, 0, 1]
    );
}

#[test]
fn bad_terms_are_named() {
    let folder = scratch();
    for (event, expected) in [
        (
            "arm_spe_0/min_latency=65536/",
            "SPE filter 'min_latency' value out of range, use: 0-65535",
        ),
        ("arm_spe_0/load_filter=-1/", "incorrect SPE filter value: '-1' for 'load_filter'"),
    ] {
        for command in [&["analyze"][..], &["record", "--", "true"]] {
            let error = failure(wperf(folder.path()).args(["-e", event]).args(command));
            assert!(error.contains(expected), "{command:?}: {error}");
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn without_spe_nothing_is_launched_or_overwritten() {
    let folder = scratch();
    let record =
        ["record", "-e", "arm_spe_0/ld=1,jitter=1,min_latency=0x20/", "--", "touch", "ran"];
    if std::path::Path::new("/sys/bus/event_source/devices/arm_spe_0").exists() {
        wperf_testkit::run(wperf(folder.path()).args(record));
        assert!(folder.path().join("ran").exists());
        return;
    }
    let error = failure(wperf(folder.path()).args(record));
    for part in
        ["SPE is not supported by your hardware", "virtual machine", "wperf record --annotate --"]
    {
        assert!(error.contains(part), "{error}");
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}
