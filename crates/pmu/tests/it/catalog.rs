use wperf_pmu::{Catalog, Counters, Model, Plan, TopdownNode, parse_event};

use crate::{cpu, flag};

fn every_catalog() -> impl Iterator<Item = Catalog> {
    Model::ALL.iter().map(Catalog::for_model).chain([cpu("generic")])
}

#[test]
fn the_revision_chooses_the_table() {
    for (midr, name) in [
        (0x413f_d0c1, "neoverse-n1"),
        (0x410f_d490, "neoverse-n2"),
        (0x410f_d492, "neoverse-n2"),
        (0x410f_d493, "neoverse-n2-r0p3"),
        (0x411f_d490, "neoverse-n2-r0p3"),
        (0x6d0f_d490, "neoverse-n2"),
        (0x6d0f_d493, "neoverse-n2-r0p3"),
        (0x410f_d830, "neoverse-v3"),
        (0x410f_d841, "neoverse-v3"),
        (0x410f_d8b0, "c1-pro-r0p0"),
        (0x411f_d8b0, "c1-pro"),
        (0x410f_d4c0, "cortex-x1c"),
        (0x511f_0011, "armv8-a"),
    ] {
        assert_eq!(Catalog::for_cpu(Some(midr), true).name, name, "{midr:#x}");
        assert_eq!(cpu(&format!("{midr:#x}")).name, name);
    }
    assert_eq!(Catalog::for_cpu(None, true).name, "armv8-a");
    assert_eq!(Catalog::for_cpu(None, false).name, "generic");
}

#[test]
fn a_models_own_identity_chooses_it() {
    for model in Model::ALL.iter().filter(|model| !model.is_common()) {
        assert_eq!(
            model.midr().and_then(Model::for_midr).map(|found| found.name),
            Some(model.name)
        );
    }
}

#[test]
fn a_cpu_has_several_spellings() {
    for name in ["neoverse-n2-r0p1", "Neoverse N2", "neoverse_n2", "0x41d49", "0x00000000410FD490"]
    {
        assert_eq!(cpu(name).name, "neoverse-n2", "{name}");
    }
    for name in ["n2", "a53", "0x1", "", "0x41000000"] {
        let message = Catalog::named(name).unwrap_err().to_string();
        assert!(message.starts_with(&format!("CPU name: \"{name}\" not found, use armv8-a, ")));
    }
}

#[test]
fn early_n2_corrects_for_its_erratum() {
    let frontend_bound = |name| {
        let counts = |event: &str| match event {
            "cpu_cycles" => Some(1000.0),
            "stall_slot_frontend" => Some(2000.0),
            _ => Some(0.0),
        };
        cpu(name).metric("frontend_bound")?.formula.as_ref()?.evaluate(counts)
    };
    assert_eq!(frontend_bound("neoverse-n2"), Some(20.0));
    assert_eq!(frontend_bound("neoverse-n2-r0p3"), Some(40.0));
}

#[test]
fn every_formula_names_only_events_of_its_cpu_and_has_no_value_for_zeros() {
    for catalog in every_catalog() {
        assert!(catalog.metric("ipc").is_some(), "{}", catalog.name);
        for metric in &catalog.metrics {
            let Some(formula) = &metric.formula else { continue };
            let place = format!("{}/{}", catalog.name, metric.name);
            for event in metric.events.iter().chain(&metric.sample_events) {
                let is_generic = !catalog.is_arm && parse_event(&catalog, event).is_ok();
                assert!(catalog.event(event).is_some() || is_generic, "{place}: {event}");
            }
            assert_eq!(formula.evaluate(|_| Some(0.0)), None, "{place}");
            assert!(!metric.unit.is_empty(), "{place}");
        }
    }
}

#[test]
fn every_group_and_tree_can_be_counted() {
    for catalog in every_catalog() {
        let mut names: Vec<String> =
            catalog.groups.iter().map(|group| group.name.clone()).collect();
        names.extend((!catalog.topdown.is_empty()).then(|| "topdown".into()));
        let plan = Plan::new(&catalog, &[], &names, Counters::USUAL).unwrap();
        assert_eq!(plan.warnings, [""; 0], "{}", catalog.name);
        assert!(plan.events.iter().all(|planned| !planned.event.absent), "{}", catalog.name);
    }
}

#[test]
fn everything_has_words_of_its_own() {
    for catalog in every_catalog() {
        for event in &catalog.events {
            let title = event.describe().title;
            assert!(title.len() > 3 && !title.contains(['_', '*']), "{}: {title}", event.name);
        }
        let metrics = catalog.metrics.iter().map(|metric| metric.describe());
        for text in metrics.chain(catalog.groups.iter().map(|group| group.describe())) {
            assert_ne!(text.description, format!("{}.", text.title), "no phrase for it");
        }
    }
    let title = |name| cpu("neoverse-n1").event(name).unwrap().describe().title;
    assert_eq!(title("l1d_cache_refill_rd"), "L1 data cache refills for reads");
    assert_eq!(title("br_mis_pred_retired"), "Mispredicted branches retired");
}

#[test]
fn the_tree_leads_to_groups_and_to_events_to_sample() {
    let v3 = cpu("neoverse-v3");
    let roots: Vec<&str> = v3.topdown.iter().map(|node| &*node.metric).collect();
    assert_eq!(roots, ["frontend_bound", "backend_bound", "retiring", "bad_speculation"]);
    let mut nodes = v3.topdown.iter().flat_map(TopdownNode::descendants);
    let leaf = nodes.find(|node| node.metric == "backend_cache_l1d_bound").unwrap();
    assert_eq!(leaf.next_groups, ["L1D_Cache_Effectiveness"]);
    assert_eq!(leaf.sample_events, ["stall_backend_l1d"]);
    assert_eq!(cpu("neoverse-n1").topdown[1].sample_events, ["stall_backend"]);
}

#[test]
fn a_core_with_no_published_metrics_gets_those_that_its_events_allow() {
    let events = |name, metric| cpu(name).metric(metric).map(|metric| metric.events.join(","));
    assert_eq!(events("cortex-a76", "branch_mpki").unwrap(), "br_mis_pred_retired,inst_retired");
    assert_eq!(events("cortex-a53", "branch_mpki").unwrap(), "br_mis_pred,inst_retired");
    assert_eq!(events("cortex-a53", "backend_stalled_cycles"), None);
    assert_eq!(events("generic", "ipc").unwrap(), "cycles,instructions");
    assert_eq!(cpu("cortex-a76").topdown.len(), 2);
    let message = cpu("cortex-a53").expand_metrics(&flag("topdown")).unwrap_err().to_string();
    assert!(message.contains("cortex-a53 has no top-down tree"), "{message}");
}

#[test]
fn an_unknown_metric_comes_with_a_suggestion_and_the_list() {
    let message = cpu("neoverse-n1").expand_metrics(&flag("ipc,mpki")).unwrap_err().to_string();
    assert!(message.starts_with("metric 'mpki' not supported"), "{message}");
    assert!(message.contains("did you mean MPKI?") && message.contains("\nsupported metrics: b"));
}

fn specification(formula: &str, next: &str) -> String {
    format!(
        r#"{{"product_configuration": {{"product_name": "Future X9"}},
            "events": {{"NEW_EVENT": {{"code": "0x8123", "title": "T", "description": "D"}}}},
            "metrics": {{"twice": {{"formula": "{formula}", "units": "things"}}}},
            "methodologies": {{"topdown_methodology": {{"decision_tree": {{
                "root_nodes": ["twice"], "metrics": [{{"name": "twice", "next_items": [{next}]}}]
            }}}}}}}}"#
    )
}

#[test]
fn a_file_of_definitions_brings_a_new_core_and_its_own_text() {
    let catalog = Catalog::from_arm_json(&specification("2 * NEW_EVENT", "")).unwrap();
    assert_eq!(catalog.name, "future-x9");
    assert_eq!(catalog.event_by_code(0x8123).unwrap().describe().description, "D");
    assert_eq!(catalog.topdown_metrics(), ["twice"]);
}

#[test]
fn a_faulty_file_of_definitions_is_refused_with_its_fault() {
    for (json, fault) in [
        (specification("2 * OTHER", ""), "'twice' uses 'other'"),
        (specification("2 *", ""), "metric 'twice': cannot read the formula"),
        (specification("NEW_EVENT", r#""twice", "twice""#), "tree loops"),
        (specification("1", "").replace("0x8123", "0x18123"), "bad code"),
        ("{}".into(), "missing field `product_configuration`"),
        ("{\n\"events\":".into(), "line 2"),
    ] {
        let message = Catalog::from_arm_json(&json).unwrap_err().to_string();
        assert!(message.contains(fault), "{message}");
    }
}
