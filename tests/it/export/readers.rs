//! Other tools read our exports, and find the same totals.
#![cfg(target_os = "linux")]

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use wperf_testkit::{program, run, scratch, tool, workspace};

use super::{HOSTILE, export, hostile_story};
use crate::analyze::story::Story;
use crate::support;

fn duckdb(folder: &Path, query: &str) -> Option<Value> {
    let mut duckdb = Command::new(tool("readers/bin/duckdb")?);
    Some(support::json(duckdb.current_dir(folder).args(["-json", "-c", query])))
}

#[test]
fn duckdb_reads_csv_and_parquet() {
    let folder = hostile_story();
    let in_csv = format!("'{}", HOSTILE.replace('\n', "\\n"));
    for (file, hostile) in [("x.csv", in_csv.as_str()), ("x.parquet", HOSTILE)] {
        export(folder.path(), &format!("-o {file}"));
        let query = format!(
            "SELECT function, line, thread, count(*) AS samples, sum(weight)::INT AS weight, \
             max(time) AS last FROM '{file}' WHERE event = 'cycle' \
             GROUP BY ALL ORDER BY samples DESC LIMIT 2"
        );
        let Some(rows) = duckdb(folder.path(), &query) else { return };
        let expected = json!([
            { "function": "solve", "line": 3, "thread": "worker", "samples": 50, "weight": 50_000, "last": 79_000_000 },
            { "function": hostile, "line": null, "thread": "app", "samples": 20, "weight": 20_000, "last": 29_000_000 },
        ]);
        assert_eq!(rows, expected, "{file}");
        let total = duckdb(folder.path(), &format!("SELECT count(*) AS n FROM '{file}'"));
        assert_eq!(total, Some(json!([{ "n": 110 }])));
    }
}

#[test]
fn the_fleet_query_of_the_manual_works() {
    let folder = scratch();
    fs::create_dir(folder.path().join("fleet")).unwrap();
    for (host, build) in [("a", 1), ("b", 1), ("c", 2)] {
        let mut story = Story::of_build(build);
        story.profile.run.host.name = host.into();
        story.save(&folder.path().join("wperf.data"));
        export(folder.path(), &format!("-e cycles --sample-display-long -o fleet/{host}.parquet"));
    }
    let manual = fs::read_to_string(workspace().join("docs/reference/exports.md")).unwrap();
    let query = manual.split("```").find_map(|block| block.strip_prefix("sql")).unwrap();
    let Some(rows) = duckdb(folder.path(), query) else { return };
    assert_eq!(
        rows[0],
        json!({ "function": "solve", "module": "app", "percent": 60.0, "hosts": 3, "builds": 2 })
    );
}

#[test]
fn pprof_finds_lines_and_inline_frames() {
    let Some(pprof) = tool("pprof") else { return };
    let folder = hostile_story();
    export(folder.path(), "-o x.pb.gz");
    let top = |flags: &[&str]| {
        let text = run(Command::new(&pprof)
            .current_dir(folder.path())
            .args(flags)
            .args(["-top", "x.pb.gz"]));
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let lines = top(&["-lines", "-sample_index=samples"]);
    for row in [
        "100% of 100 total",
        "40 40.00% square /build/app.c:1 (inline)",
        "50 50.00% solve /build/app.c:3",
    ] {
        assert!(lines.contains(row), "{row} in {lines}");
    }
    assert!(top(&["-tagfocus=thread=worker"]).contains("80000, 80.00% of 100000 total"));
}

#[test]
fn the_flame_graph_is_well_formed_and_its_names_stay_text() {
    let Some(xmllint) = program("xmllint") else { return };
    let folder = hostile_story();
    export(folder.path(), "-o x.svg");
    let find = |xpath| {
        run(Command::new(&xmllint).arg("--xpath").arg(xpath).arg(folder.path().join("x.svg")))
    };
    assert_eq!(find("string(//*[name()='title'])").trim(), "all (100 samples, 100.00%)");
    let hostile = find("string(//*[name()='title'][starts-with(., '=')])");
    assert_eq!(hostile.trim(), format!("{} (20 samples, 20.00%)", HOSTILE.replace('\n', "\\n")));
    assert_eq!(find("count(//*[name()='img' or name()='script'])").trim(), "0");
}

#[test]
fn speedscope_opens_its_file() {
    let page = tool("viewers/node_modules/speedscope/dist/release/index.html");
    let Some((page, chromium)) = page.zip(program("chromium")) else { return };
    let folder = hostile_story();
    let text = export(folder.path(), "-f speedscope -o -");
    let file: Value = serde_json::from_str(&text).unwrap();
    let weights = file["profiles"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|it| it["weights"].as_array().unwrap());
    assert_eq!(weights.map(|weight| weight.as_u64().unwrap()).sum::<u64>(), 100);

    // This is how speedscope's own command hands a local file to the page.
    let loader = folder.path().join("load.js");
    fs::write(&loader, format!("speedscope.loadFileFromBase64('x.json', btoa({}))", json!(text)))
        .unwrap();
    let page = run(Command::new(chromium)
        .args(["--headless", "--no-sandbox", "--disable-background-networking", "--no-first-run"])
        .args(["--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"])
        .args(["--enable-unsafe-swiftshader", "--virtual-time-budget=20000", "--dump-dom"])
        .arg(format!("--user-data-dir={}", folder.path().join("browser").display()))
        .arg(format!("file://{}#localProfilePath={}", page.display(), loader.display())));
    assert!(page.contains("worker (71)"), "{page}");
}

#[test]
fn the_firefox_profiler_reads_its_file() {
    let cli = tool("viewers/node_modules/.bin/profiler-cli");
    let Some((cli, node)) = cli.zip(tool("readers/bin/node")) else { return };
    let folder = hostile_story();
    export(folder.path(), "-f firefox -o x.json");
    let profiler = |words: &str| {
        let mut command = Command::new(&node);
        command.arg(&cli).args(words.split(' ')).current_dir(folder.path());
        command.env("PROFILER_CLI_SESSION_DIR", folder.path().join("sessions")).output().unwrap()
    };
    profiler("load x.json");
    let functions = profiler("thread functions --thread t-1 --json");
    profiler("stop");
    assert!(functions.status.success(), "{functions:?}");
    let functions: Value = serde_json::from_slice(&functions.stdout).unwrap();
    let hottest = &functions["functions"][0];
    assert_eq!(
        (&hottest["name"], &hottest["selfSamples"]),
        (&json!("solve"), &json!(60)),
        "{functions}"
    );
}
