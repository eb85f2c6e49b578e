//! Checking documents against WindowsPerf's schemas, with Python's validator.

use std::fs;
use std::process::Command;

use serde_json::Value;
use wperf_testkit::{corpus, program, run, scratch};

/// Fails unless `document` is a valid stat or timeline document.
#[track_caller]
pub fn assert_valid(document: &Value) {
    let (Some(schema), Some(validator)) = (schema_for(document), program("jsonschema")) else {
        return;
    };
    let folder = scratch();
    fs::write(folder.path().join("schema.json"), schema.to_string()).expect("a file");
    fs::write(folder.path().join("document.json"), document.to_string()).expect("a file");
    run(Command::new(validator).args(["-i", "document.json", "schema.json"]).current_dir(&folder));
}

fn schema_for(document: &Value) -> Option<Value> {
    let read = |name: &str| -> Option<Value> {
        let path = corpus(&format!("wperf/windowsperf/schemas/wperf.{name}.schema"))?;
        Some(serde_json::from_slice(&fs::read(path).expect("a schema")).expect("JSON"))
    };
    let mut stat = read("stat")?;
    // The schema calls a metric's unit an integer, though WindowsPerf writes text there.
    let metrics = &mut stat["properties"]["core"]["properties"]["ts_metric"]["properties"];
    metrics["Telemetry_Solution_Metrics"]["items"]["properties"]["unit"]["type"] = "string".into();
    if document.get("timeline").is_none() {
        return Some(stat);
    }
    let mut timeline = read("timeline")?;
    timeline["properties"]["timeline"]["items"] = stat;
    Some(timeline)
}
