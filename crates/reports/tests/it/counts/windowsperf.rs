//! WindowsPerf's stat and timeline documents.

use std::fs;

use proptest::prelude::*;
use serde_json::{Value, json};
use wperf_profile::Profile;
use wperf_profile::counts::{CounterKind, Counts, Scope, Series, Timeline};
use wperf_reports::counts::{Error, read_windowsperf};
use wperf_testkit::{corpus, seeded};

use super::listed;

fn read(documents: &[Value]) -> Result<Counts, Error> {
    let mut profile = Profile::default();
    read_windowsperf(documents, &mut profile).map(|()| profile.counts.unwrap())
}

fn stat(cycles: u64) -> Value {
    let row = |value, name, index| json!({"counter_value": value, "event_name": name, "event_idx": index, "event_note": "e"});
    let dmc = |id| json!({"pmu_id": id, "counter_value": 9, "event_name": "rdwr", "event_idx": "0x0012", "event_note": "e"});
    json!({
        "core": {"Kernel_mode": true, "overall": {}, "ts_metric": {}, "cores": [
            {"core_number": 2, "Performance_counter": [row(cycles, "cycle", "fixed"), {
                "counter_value": 10, "event_name": "ld_spec", "event_idx": "0x70",
                "event_note": "g1,imix", "multiplexed": "1/4", "scaled_value": 40,
            }]},
        ]},
        "dsu": {
            "1": {"Performance_counter": [row(7, "cycle", "fixed"), row(8, "l3d_cache", "0x2b")]},
            "l3metric": {"L3_Cache_Metrics": [{"cluster": "1", "cores": "2,3"}]},
            "overall": {},
        },
        "dmc": {"pmu": {"PMU_Performance_Counters": [dmc("dmc 0"), dmc("overall")]}, "ddr": {}},
        "Time_elapsed": 1.5,
    })
}

#[test]
fn cores_clusters_and_memory_controllers() {
    let counts = read(&[stat(5)]).unwrap();
    let expected = [
        "core 2: cycle=5",
        "core 2: ld_spec=40@25.00%",
        "DSU cluster 1: cycle=7",
        "DSU cluster 1: /dsu/l3d_cache=8",
        "dmc 0: /dmc_clkdiv2/rdwr=9",
    ];
    assert_eq!(listed(&counts, 0), expected);
    assert_eq!(counts.rounds[0].blocks[1].scope, Scope::Cluster { index: 1, cores: vec![2, 3] });
    assert_eq!(counts.events[2].source, CounterKind::DsuCycleCounter);
    let load = &counts.events[1];
    assert_eq!(
        (load.code, load.group, &load.metrics[..]),
        (Some(0x70), Some(1), &["imix".into()][..])
    );
    assert_eq!(counts.metrics, ["l3_cache"]);
}

#[test]
fn timelines_and_appended_documents() {
    let timeline = json!({"count_duration": 1.5, "count_interval": 2, "count_timeline": 2, "timeline": [stat(5), stat(6)]});
    let counts = read(std::slice::from_ref(&timeline)).unwrap();
    let schedule = Timeline { duration: 1_500_000_000, pause: 2_000_000_000, limit: 2 };
    assert_eq!(
        (counts.series, counts.rounds[1].start),
        (Series::Timeline(schedule), 3_500_000_000)
    );
    assert_eq!((counts.events.len(), &*listed(&counts, 1)[0]), (5, "core 2: cycle=6"));

    assert_eq!(read(&[stat(5), stat(6)]).unwrap().series, Series::Repeats);
    let mut elsewhere = stat(5);
    elsewhere["core"]["cores"][0]["core_number"] = 3.into();
    for other in [timeline, elsewhere] {
        assert!(matches!(read(&[stat(5), other]), Err(Error::UnlikeDocuments { number: 2 })));
    }
}

#[test]
fn real_documents_keep_every_figure() {
    for (name, cores) in
        [("vs-extension/count_05.json", 10), ("windowsperf/readme/L1029-stat.txt", 1)]
    {
        let Some(path) = corpus(&format!("wperf/{name}")) else { return };
        let document: Value = serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap();
        let counts = read(std::slice::from_ref(&document)).unwrap();
        let blocks = &counts.rounds[0].blocks;
        assert_eq!(blocks.len(), cores);
        for (block, core) in blocks.iter().zip(document["core"]["cores"].as_array().unwrap()) {
            let rows = core["Performance_counter"].as_array().unwrap();
            assert_eq!((block.counts.len(), counts.events.len()), (rows.len(), rows.len()));
            for (count, row) in block.counts.iter().zip(rows) {
                let tally = count.reading.tally().unwrap();
                assert_eq!(row["event_name"], counts.events[count.event].name);
                assert_eq!(
                    [&row["counter_value"], &row["scaled_value"]],
                    [tally.raw, tally.scaled]
                );
                assert_eq!(row["multiplexed"], format!("{}/{}", tally.running, tally.enabled));
            }
        }
        if cores == 10 {
            assert_eq!(
                (counts.cpu_model.as_deref(), counts.metrics.len()),
                (Some("neoverse-n1"), 7)
            );
            assert_eq!(counts.rounds[0].duration, 10_849_000_000);
        }
    }
}

/// Puts `new` in place of the value that comes `skip` values into `json`.
fn replace(json: &mut Value, skip: &mut isize, new: &Value) {
    *skip -= 1;
    match json {
        _ if *skip == -1 => *json = new.clone(),
        Value::Array(items) => items.iter_mut().for_each(|item| replace(item, skip, new)),
        Value::Object(map) => map.values_mut().for_each(|item| replace(item, skip, new)),
        _ => {}
    }
}

proptest! {
    #![proptest_config(seeded(500))]
    #[test]
    fn a_document_with_any_value_replaced_is_read_or_refused(mut at in 0..60_isize, kind in 0..9_usize) {
        let values = json!([null, -1, 1e300, u64::MAX, "0/0", "7/0", "x", [], {}]);
        let mut document = stat(5);
        replace(&mut document, &mut at, &values[kind]);
        if let Ok(counts) = read(&[document.clone(), document]) {
            prop_assert_eq!(listed(&counts, 0), listed(&counts, 1));
        }
    }
}
