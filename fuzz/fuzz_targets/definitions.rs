//! Arm's JSON, the files of -C and -E, and formulas.
#![no_main]

use wperf_pmu::{Catalog, Formula};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = Catalog::from_arm_json(text);
    let _ = Catalog::default().add_events(text);
    let _ = Catalog::default().add_metrics(text);
    if let Ok(formula) = Formula::parse(text) {
        formula.evaluate(|name| Some(name.len() as f64));
    }
});
