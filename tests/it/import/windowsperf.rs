//! A report on WindowsPerf's JSON has the figures that the file has.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;
use wperf_testkit::{corpus, run, scratch};

use super::{counts, warnings};
use crate::support::{json, wperf};

const FILES: [&str; 5] = [
    "wperf/vscode-windowsperf/wperf-3.3.3.record.json",
    "wperf/vscode-windowsperf/cpython-sample-output.json",
    "wperf/vs-extension/sample_04.json",
    "wperf/vs-extension/spe_01.json",
    "wperf/vs-extension/spe_02.json",
];

fn sampling(document: &Value) -> &Value {
    document.pointer("/sampling/sampling").unwrap_or(&document["sampling"])
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

/// Each annotated line, by its event, function, file and number.
fn lines(document: &Value) -> BTreeMap<String, &Value> {
    let mut lines = BTreeMap::new();
    for event in items(&sampling(document)["events"]) {
        for function in items(&event["annotate"]) {
            for line in items(&function["source_code"]).iter().filter(|it| it["line_number"] != 0) {
                let key = [
                    &event["type"],
                    &function["function_name"],
                    &line["filename"],
                    &line["line_number"],
                ];
                lines.insert(format!("{key:?}"), line);
            }
        }
    }
    lines
}

fn overheads(document: &Value) -> BTreeMap<String, Option<f64>> {
    let rows = items(&sampling(document)["events"]).iter().flat_map(|it| items(&it["samples"]));
    rows.map(|row| (row["symbol"].to_string(), row["overhead"].as_f64())).collect()
}

#[test]
fn real_files_come_back_with_their_own_figures() {
    for file in FILES.into_iter().map_while(corpus) {
        let text = fs::read_to_string(&file).unwrap().replace('\t', " ");
        let original: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap();
        let flag = if text.contains("disassembled_line") { "--disassemble" } else { "--annotate" };
        let report = json(wperf(scratch().path()).args(["analyze", "--json", flag]).arg(&file));

        assert_eq!(counts(&report), counts(&original), "{file:?}");
        assert_eq!(lines(&report), lines(&original), "{file:?}");
        for (symbol, expected) in overheads(&original) {
            let difference = overheads(&report)[&symbol].unwrap() - expected.unwrap();
            assert!(difference.abs() < 2e-4, "{file:?} {symbol}");
        }
        let keys = [
            "/pe_file",
            "/pdb_file",
            "/samples_dropped",
            "/base_address",
            "/runtime_delta",
            "/events/0/interval",
        ];
        for key in keys {
            let Some(expected) = sampling(&original).pointer(key) else { continue };
            assert_eq!(sampling(&report).pointer(key), Some(expected), "{file:?} {key}");
        }
        let says_too_few = warnings(&report).contains("has 17 samples, but its rows add up to 18");
        assert_eq!(says_too_few, file.ends_with("spe_02.json"), "{file:?}");
    }
}

#[test]
fn what_powershell_appended_twice_is_summed() {
    let Some(file) = corpus(FILES[0]) else { return };
    let text = fs::read_to_string(file).unwrap().replace('\n', "\r\n");
    let saved = format!("\u{feff}{text}\r\n{text}\r\n");
    let folder = scratch();
    let bytes: Vec<_> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(folder.path().join("out.json"), bytes).unwrap();

    let report = json(wperf(folder.path()).args(["analyze", "--json", "out.json"]));
    assert_eq!(counts(&report)["ld_spec"]["x_mul:python312_d.dll"], 2 * 477);
    assert!(warnings(&report).contains("2 reports, which were summed"));
    let shown = run(wperf(folder.path()).args(["analyze", "out.json"]));
    assert!(shown.contains("62.11    954  x_mul:python312_d.dll"), "{shown}");
}

#[test]
fn millions_of_equal_samples_are_joined_for_firefox() {
    let folder = scratch();
    let table = r#"{"type":"e","interval":1,"samples":[{"symbol":"f","count":2000001}]}"#;
    fs::write(folder.path().join("a"), format!(r#"{{"sampling":{{"events":[{table}]}}}}"#))
        .unwrap();
    let export = json(wperf(folder.path()).args(["export", "a", "-f", "firefox", "-o", "-"]));
    let weights = items(&export["threads"][0]["samples"]["weight"]);
    assert_eq!(
        (weights.len(), weights.iter().filter_map(Value::as_u64).sum()),
        (1_000_001, 2_000_001_u64)
    );
}

#[test]
fn rows_of_one_name_are_not_paired_by_rank_between_reports() {
    let folder = scratch();
    let report = |[first, second]: [u64; 2]| {
        let rows = [("f", first), ("g", 400), ("f", second)];
        let rows = rows.map(|(name, count)| serde_json::json!({ "symbol": name, "count": count }));
        let table = serde_json::json!({ "type": "e", "interval": 1, "samples": rows });
        serde_json::json!({ "sampling": { "pe_file": "a.exe", "events": [table] } }).to_string()
    };
    let (a, b) = (report([900, 100]), report([600, 400]));
    for (file, text) in [("both", format!("{a}\n{b}")), ("a", a), ("b", b)] {
        fs::write(folder.path().join(file), text).unwrap();
    }
    let rows = |files: &[&str]| {
        let report = json(wperf(folder.path()).args(["analyze", "--json"]).args(files));
        format!("{:?}", counts(&report)["e"])
    };
    assert_eq!(rows(&["a"]), r#"{"f (#1)": 900, "f (#2)": 100, "g": 400}"#);
    assert_eq!(rows(&["both"]), r#"{"f": 2000, "g": 800}"#);
    assert_eq!(rows(&["a", "b"]), rows(&["both"]));
    let compared = json(wperf(folder.path()).args(["diff", "--json", "a", "b"])).to_string();
    assert!(compared.contains(r#""f""#) && !compared.contains("#1"), "{compared}");
}
