//! WindowsPerf's sampling JSON. The tests of `wperf` compare reports with real files.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};
use wperf_profile::{Ending, Profile, text};
use wperf_reports::windowsperf::{self, Error, MAX_SAMPLES};

fn document(interval: u64, rows: &[(&str, u64, f64)]) -> Value {
    let rows = rows.iter().map(|(symbol, count, overhead)| {
        json!({ "overhead": overhead, "count": count, "symbol": symbol })
    });
    let listing = json!({ "disassemble": [{ "address": "1000", "instruction": "ret" }] });
    let line = json!({
        "line_number": 5, "hits": 2, "filename": "C:\\é\\a.c",
        "instruction_address": "1000", "disassembled_line": listing,
    });
    json!({ "sampling": { "pe_file": "C:\\app.exe", "samples_dropped": 1, "events": [{
        "type": "ld_spec", "interval": interval, "samples": rows.collect::<Value>(),
        "annotate": [{ "function_name": "ns::f", "source_code": [line] }],
    }] } })
}

fn usual() -> Value {
    document(10, &[("ns::f", 3, 50.0), ("g:lib.dll", 2, 33.3333), ("unknown", 1, 16.6667)])
}

/// The samples and the weight of each `module function line`.
fn read(text: &str) -> Result<(Profile, BTreeMap<String, [u64; 2]>), Error> {
    let (mut samples, mut costs) = (Vec::new(), BTreeMap::<_, [u64; 2]>::new());
    let profile = windowsperf::read(text, &mut samples)?;
    for sample in samples {
        let frame = profile.leaf(sample.stack);
        let place = profile.symbols.get(&frame.module).and_then(|symbols| {
            assert!(symbols.is_consistent());
            let place = symbols.span(frame.offset)?.chain[0];
            let line = place
                .line
                .map(|at| format!(" {}:{}", symbols.files[at.file as usize].path, at.line));
            Some(format!(
                " {}{}",
                symbols.functions[place.function as usize].name,
                line.unwrap_or_default()
            ))
        });
        let key = format!("{}{}", profile.modules[frame.module].name(), place.unwrap_or_default());
        let cost = costs.entry(key).or_default();
        *cost = [cost[0] + 1, cost[1].saturating_add(sample.weight)];
    }
    Ok((profile, costs))
}

fn table<const N: usize>(rows: [(&str, [u64; 2]); N]) -> BTreeMap<String, [u64; 2]> {
    rows.map(|(key, cost)| (key.into(), cost)).into()
}

#[test]
fn rows_and_lines_become_samples() {
    let (profile, costs) = read(&usual().to_string()).unwrap();
    let line = ("app.exe ns::f C:\\é\\a.c:5", [2, 20]);
    assert_eq!(
        costs,
        table([line, ("app.exe ns::f", [1, 10]), ("lib.dll g", [2, 20]), ("", [1, 10])])
    );
    assert_eq!(profile.warnings, [""; 0]);
}

#[test]
fn rows_of_one_name_are_two_functions() {
    let (profile, _) =
        read(&document(1, &[("init", 5, 50.0), ("f", 3, 30.0), ("init", 2, 20.0)]).to_string())
            .unwrap();
    let functions = profile.symbols.values().flat_map(|symbols| &symbols.functions);
    let units = Vec::from_iter(functions.map(|function| function.unit.as_deref()));
    assert_eq!(units, [Some("#1"), None, Some("#2")]);
}

#[test]
fn rows_of_one_name_in_one_file_are_two_functions() {
    let mut text = document(1, &[("ns::f", 6, 60.0), ("ns::f", 4, 40.0)]);
    let annotations = text["sampling"]["events"][0]["annotate"].as_array_mut().unwrap();
    annotations.push(annotations[0].clone());
    let (profile, _) = read(&text.to_string()).unwrap();
    assert_eq!(profile.symbols.values().flat_map(|symbols| &symbols.functions).count(), 2);
}

#[test]
fn inclusive_rows_give_their_own_samples() {
    let mut text = document(1, &[("main", 10, 100.0), ("ns::f", 10, 100.0), ("leaf", 7, 70.0)]);
    let rows = text["sampling"]["events"][0]["samples"].as_array_mut().unwrap();
    for (row, own) in rows.iter_mut().zip([0, 3, 7]) {
        (row["self_count"], row["self_overhead"]) = (own.into(), (own * 10).into());
    }
    let (_, costs) = read(&text.to_string()).unwrap();
    assert_eq!(costs, table([("app.exe ns::f", [3, 3]), ("app.exe leaf", [7, 7])]));
    text["sampling"]["events"][0]["samples"].as_array_mut().unwrap().truncate(1);
    let (_, costs) = read(&text.to_string()).unwrap();
    assert_eq!(costs, table([("app.exe [functions not in the file]", [10, 10])]));
}

#[test]
fn too_many_events_are_refused() {
    let event =
        |it| json!({ "type": format!("e{it}"), "samples": [{ "symbol": "f", "count": 1 }] });
    let text = json!({ "sampling": { "events": Value::from_iter((0..=4096).map(event)) } });
    assert!(matches!(read(&text.to_string()), Err(Error::TooManyEvents)));
}

#[test]
fn appended_documents_are_summed_in_any_encoding() {
    let one = format!("{:#}\n", usual()).replace('\n', "\r\n");
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let files =
        [format!("\u{feff}{one}\u{feff}{one}").into_bytes(), utf16(&format!("\u{feff}{one}{one}"))];
    let mixed = [one.as_bytes(), &utf16(&one)].concat();
    assert!(matches!(read(&text::decode(&mixed)), Err(Error::Encoding(_))));
    for file in files {
        let (profile, costs) = read(&text::decode(&file)).unwrap();
        assert_eq!((costs.len(), costs["lib.dll g"]), (4, [4, 40]));
        assert_eq!(profile.run.losses.dropped_samples, 2);
        assert_eq!(profile.warnings, ["the file holds 2 reports, which were summed"]);
    }
}

#[test]
fn each_document_is_weighed_by_its_own_interval() {
    let (profile, costs) =
        read(&format!("{}{}", usual(), document(1000, &[("g:lib.dll", 1, 100.0)]))).unwrap();
    assert_eq!((profile.events.len(), costs["lib.dll g"]), (1, [3, 1020]));
}

#[test]
fn rows_that_were_left_out_keep_their_share() {
    let text = document(1, &[("a", 500, 65.1042), ("b", 7, 0.911458)]).to_string();
    let (profile, costs) = read(&text).unwrap();
    assert_eq!(costs["app.exe [functions not in the file]"][0], 768 - 507);
    assert!(profile.warnings[0].contains("--sample-display-row"));
}

#[test]
fn percentages_by_weight_come_back() {
    let mut text = document(1000, &[("a", 30, 10.0), ("b", 10, 65.0)]);
    text["sampling"]["samples_generated"] = 101.into();
    let (_, costs) = read(&text.to_string()).unwrap();
    let rest = ("app.exe [functions not in the file]", [60, 25_000]);
    assert_eq!(costs, table([("app.exe a", [30, 10_000]), ("app.exe b", [10, 65_000]), rest]));
}

#[test]
fn the_total_gives_a_weighed_event_its_unlisted_samples() {
    let mut text = document(1000, &[("a", 30, 10.0), ("b", 10, 65.0)]);
    let counted = json!({ "type": "other", "interval": 1, "samples": [
        { "symbol": "c", "count": 10, "overhead": 100 },
    ] });
    text["sampling"]["events"].as_array_mut().unwrap().push(counted);
    text["sampling"]["samples_generated"] = 1111.into();
    text["sampling"]["samples_filtered"] = 1000.into();
    let (_, costs) = read(&text.to_string()).unwrap();
    assert_eq!(costs["app.exe [functions not in the file]"], [60, 25_000]);
}

#[test]
fn the_counters_of_appended_spe_documents_are_summed_as_their_samples_are() {
    let spe = |core: u32, count: u64| {
        let row = json!({ "counter_value": count, "event_name": "sample_pop" });
        let cores = json!([{ "core_number": core, "Performance_counter": [row] }]);
        json!({ "sampling": usual(), "counting": { "core": { "cores": cores } } })
    };
    let (profile, _) = read(&format!("{}{}{}", spe(1, 10), spe(1, 30), spe(2, 5))).unwrap();
    let counts = profile.counts.unwrap();
    assert_eq!((counts.runs(), counts.rounds.len(), profile.run.cores), (None, 3, vec![1, 2]));
}

#[test]
fn a_failure_is_read_from_its_warning() {
    for (warning, ending) in [
        ("the target exited with status 7", Ending::Exited(7)),
        ("the target exited with status 0xc0000005", Ending::Exited(0xc000_0005_u32.cast_signed())),
        ("the target was killed by signal 11 (SIGSEGV)", Ending::Signalled(11)),
    ] {
        let mut document = usual();
        document["warnings"] = json!([warning]);
        let profile = windowsperf::read(&document.to_string(), &mut Vec::new()).unwrap();
        assert_eq!(profile.run.outcome.ending, Some(ending));
    }
}

#[test]
fn files_that_are_refused() {
    let error = |text: String| read(&text).unwrap_err().to_string();
    let spe = json!({ "sampling": usual() });
    assert!(error(format!("{}{spe}", usual())).contains("both samples and SPE samples"));
    assert!(
        error(document(1, &[("a", MAX_SAMPLES + 1, 100.0)]).to_string()).contains("over 20000000")
    );
    assert!(error(document(1, &[("a", 1, 1e-300)]).to_string()).contains("over 20000000"));
    let mut long = document(1, &[("a", 1, 100.0)]);
    let lines = vec![json!({ "filename": "a.c", "line_number": 1, "hits": 0 }); 300];
    long["sampling"]["events"][0]["annotate"] =
        json!([{ "function_name": "a".repeat(1 << 20), "source_code": lines }]);
    assert!(error(long.to_string()).contains("once for each of their lines"));
    assert!(error(usual().to_string()[..99].into()).contains("cut short"));
    assert!(error(usual().to_string().replace("\"count\"", "\"n\"")).contains("`count`"));
    assert!(error(format!("{{\"sampling\":[{}]}}", "[],".repeat(4_000_000))).contains("values"));
    let deep = format!("\n{{\"sampling\":{}{}}}", "[".repeat(100_000), "]".repeat(100_000));
    assert!(error(deep).contains("line 2"));
}

const SYNTAX: &str = r#"[\[\]{}":,\\0-2a.\t-]{0,2}"#;

proptest! {
    #![proptest_config(wperf_testkit::seeded(1000))]

    #[test]
    fn edited_files_are_read_soundly(
        edits in prop::collection::vec((any::<Index>(), 0..4usize, SYNTAX), 1..4)
    ) {
        let mut text: Vec<char> = usual().to_string().chars().collect();
        for (at, removed, inserted) in edits {
            let at = at.index(text.len() - removed);
            text.splice(at..at + removed, inserted.chars());
        }
        if let Ok((_, costs)) = read(&String::from_iter(text)) {
            prop_assert!(costs.values().all(|[samples, weight]| samples <= weight));
        }
    }
}
