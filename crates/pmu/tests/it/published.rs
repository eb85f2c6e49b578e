//! The built-in tables against Arm's files, and our formulas against WindowsPerf's results.

use std::fs;

use serde_json::Value;
use wperf_pmu::Catalog;
use wperf_testkit::corpus;

use crate::cpu;

fn json(relative: &str) -> Option<Value> {
    serde_json::from_slice(&fs::read(corpus(relative)?).ok()?).expect("JSON")
}

fn items(list: &Value) -> &[Value] {
    list.as_array().expect("an array")
}

fn text(value: &Value) -> &str {
    value.as_str().expect("a string")
}

#[test]
fn each_identity_gets_the_events_formulas_and_tree_that_arm_maps_it_to() {
    let folder = "arm-pmu/telemetry-solution";
    let Some(mapping) = json(&format!("{folder}/mapping.json")) else { return };
    // A bare product stands for a revision that has no entry of its own.
    let midr = |id: &str| match id.len() {
        7 => format!("{}0f{}1", &id[..4], &id[4..]),
        _ => id.into(),
    };
    for (id, file) in mapping.as_object().unwrap() {
        let file = json(&format!("{folder}/{}.json", text(&file["name"]))).unwrap();
        let built_in = cpu(&midr(id));
        let events = file["events"].as_object().unwrap();
        assert_eq!(built_in.events.len(), events.len(), "{id}");
        for (name, event) in events {
            let code = built_in.event(name).map(|event| format!("{:#06x}", event.code));
            assert_eq!(code, Some(text(&event["code"]).to_lowercase()), "{id} {name}");
        }
        for (name, published) in file["metrics"].as_object().unwrap() {
            let metric = built_in.metric(name).unwrap();
            let formula = metric.formula.as_ref().unwrap().to_string();
            assert_eq!(formula, text(&published["formula"]).to_lowercase(), "{id}");
            assert_eq!(metric.unit, text(&published["units"]));
        }
        assert_eq!(built_in.topdown, Catalog::from_arm_json(&file.to_string()).unwrap().topdown);
    }
}

#[test]
fn each_cortex_core_has_the_events_that_arm_lists() {
    let Some(folder) = corpus("arm-pmu/arm-data/pmu") else { return };
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name());
    let files: Vec<_> = files.filter_map(|name| name.into_string().ok()).collect();
    let cortex: Vec<_> = files.iter().filter(|name| name.starts_with("cortex-")).collect();
    assert!(cortex.len() > 20);
    for file in cortex {
        let list = json(&format!("arm-pmu/arm-data/pmu/{file}")).unwrap();
        let built_in = cpu(text(&list["cpuid"]));
        assert_eq!(format!("{}.json", built_in.name), *file);
        for event in items(&list["events"]).iter().filter(|event| event["name"].is_string()) {
            let code = built_in.event(text(&event["name"])).map(|event| u64::from(event.code));
            assert_eq!(code, event["code"].as_u64(), "{file} {event}");
        }
    }
}

#[test]
fn formulas_give_the_values_that_windowsperf_printed() {
    let Some(run) = json("wperf/vs-extension/count_05.json") else { return };
    let n1 = cpu("neoverse-n1");
    let (mut real, mut unavailable) = (0, 0);
    for row in items(&run["core"]["ts_metric"]["Telemetry_Solution_Metrics"]) {
        let name = text(&row["metric_name"]);
        let mut cores = items(&run["core"]["cores"]).iter();
        let core =
            cores.find(|core| core["core_number"].as_u64() == text(&row["core"]).parse().ok());
        let count = |event: &str| {
            let mut counts = items(&core?["Performance_counter"]).iter();
            let is_ours =
                |count: &&Value| text(&count["event_note"]).ends_with(&format!(",{name}"));
            counts.find(|count| count["event_name"] == event && is_ours(count))?["counter_value"]
                .as_f64()
        };
        match n1.metric(name).unwrap().formula.as_ref().unwrap().evaluate(count) {
            Some(value) => {
                assert_eq!(format!("{value:.3}"), text(&row["value"]), "{row}");
                real += 1;
            }
            None => {
                assert_eq!(count("inst_spec"), Some(0.0), "{row}");
                unavailable += 1;
            }
        }
    }
    assert_eq!((real, unavailable), (35, 35));
}
