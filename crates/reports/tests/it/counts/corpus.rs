//! Real output of perf and simpleperf, against figures that others took from it.

use std::fs;

use serde_json::{Value, json};
use wperf_profile::counts::Series;
use wperf_reports::counts::{Aggregate, is_stat_text, parse_stat_text, read_stat_text};
use wperf_testkit::corpus;

use super::{counts, listed};

fn file(name: &str) -> Option<String> {
    corpus(&format!("stat/{name}")).map(|path| fs::read_to_string(path).unwrap())
}

#[test]
fn workload_automations_files_give_its_metrics() {
    let names = [
        "1-aggregate-raw-events",
        "2-per-cpu",
        "3-per-socket",
        "4-per-socket-raw-events",
        "5-per-core",
    ];
    for name in names {
        let Some(text) = file(&format!("workload-automation/{name}.txt")) else { return };
        let expected = file(&format!("workload-automation/{name}.upstream.json")).unwrap();
        let expected: Vec<Value> = serde_json::from_str(&expected).unwrap();
        let output = parse_stat_text(&text);
        let [table] = &output.tables[..] else { panic!("{name}") };
        assert_eq!((table.rows.len(), &output.warnings), (expected.len(), &vec![]), "{name}");
        for (row, metric) in table.rows.iter().zip(&expected) {
            let facts = &metric["classifiers"];
            let unit = row.unit.as_ref().map(|unit| format!(" ({unit})")).unwrap_or_default();
            assert_eq!(facts["name"], row.event.clone() + &unit);
            assert_eq!(facts["target"], json!(table.target));
            assert_eq!(facts["comment_units"], json!(row.comment.as_ref().map(|each| &each.unit)));
            assert_eq!(
                [
                    row.value.number(),
                    row.running,
                    table.elapsed,
                    row.comment.as_ref().map(|each| each.value)
                ],
                [&metric["value"], &facts["enabled"], &facts["duration"], &facts["comment_value"]]
                    .map(Value::as_f64),
            );
            let cpus = facts["hw_thread_count"].as_u64().map(|count| count as u32);
            let place = match ["cpu", "cluster", "core"].map(|key| facts[key].as_u64()) {
                [Some(cpu), ..] => Aggregate::Cpu(cpu as u32),
                [_, Some(socket), core] => {
                    let core = core.map(|core| format!("-C{core}")).unwrap_or_default();
                    Aggregate::Cpus { label: format!("S{socket}{core}"), count: cpus }
                }
                _ => Aggregate::All,
            };
            assert_eq!(row.place, place);
        }
        assert_eq!(listed(&counts(&text), 0).len(), expected.len());
    }
}

#[test]
fn every_form_of_perf_6() {
    for (name, rounds, [clock, faults]) in [
        ("human", 1, [1_320_000, 55]),
        ("csv", 1, [1_200_000, 54]),
        ("json", 1, [1_225_788, 54]),
        ("repeat", 1, [1_670_000, 56]),
        ("interval", 3, [1_540_000, 58]),
        ("interval-csv", 3, [1_650_000, 57]),
    ] {
        let Some(text) = file(&format!("local-perf-6.1/{name}.txt")) else { return };
        let profile = read_stat_text(&text).unwrap();
        let counts = profile.counts.unwrap();
        let expected = format!(
            "task-clock={clock} context-switches=1 page-faults={faults} cycles=not supported"
        );
        assert_eq!(listed(&counts, 0).join(" "), expected, "{name}");
        assert_eq!((counts.rounds.len(), profile.warnings), (rounds, vec![]), "{name}");
        match name {
            "human" => {
                assert_eq!(counts.rounds[0].duration, 101_806_103);
                assert_eq!(profile.run.outcome.user_time, Some(2_007_000));
                assert_eq!(profile.run.command, ["sleep", "0.1"]);
            }
            "repeat" => {
                assert_eq!(
                    (counts.series, counts.rounds[0].duration),
                    (Series::MeanOf(3), 55_550_000)
                );
                assert!(
                    (counts.rounds[0].blocks[0].counts[2].spread.unwrap() - 0.0157).abs() < 1e-9
                );
            }
            "interval" => {
                assert_eq!(
                    (counts.rounds[1].start, counts.rounds[1].duration),
                    (100_140_819, 102_780_305)
                );
                assert_eq!(listed(&counts, 1)[0], "task-clock=not counted");
            }
            _ => {}
        }
    }
}

#[test]
fn simpleperfs_files() {
    for (name, rows, row, warnings, duration) in [
        ("default", 8, "task-clock=25274251", 0, 10_027_923_000),
        ("groups", 6, "cache-misses:k=13596", 1, 1_029_729_000),
        ("multiplexed-warning", 7, "instructions=0", 1, 1_000_867_000),
        ("per-core", 6, "core 6: cpu-cycles=105622673", 0, 3_002_703_000),
    ] {
        let Some(text) = file(&format!("simpleperf/{name}.txt")) else { return };
        let profile = read_stat_text(&text).unwrap();
        let counts = profile.counts.unwrap();
        let listed = listed(&counts, 0);
        assert_eq!((listed.len(), profile.warnings.len()), (rows, warnings), "{name}");
        assert!(listed.contains(&row.into()), "{listed:?}");
        assert_eq!(counts.rounds[0].duration, duration);
    }
}

#[test]
fn windowsperfs_text_is_not_taken_for_perfs() {
    let Some(folder) = corpus("wperf/windowsperf/readme") else { return };
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        assert!(!is_stat_text(&fs::read_to_string(&path).unwrap()), "{}", path.display());
    }
}
