use wperf_pmu::{Counters, Plan, Selector};

use crate::{cpu, flag};

#[test]
fn custom_metrics_use_custom_events_and_replace_built_in_ones() {
    let mut n1 = cpu("neoverse-n1");
    n1.add_events("# ours\r\n\r\n Mine : 0x1234 , yours:AB,\rld_spec:70 # as it was\n").unwrap();
    n1.add_metrics("\n imix : { mine, yours } \n").unwrap();
    let plan = Plan::new(&n1, &[], &flag("imix"), Counters::USUAL).unwrap();
    let events: Vec<_> = plan.events.iter().map(|p| (p.event.selector.clone(), p.note())).collect();
    assert_eq!(events, [0x1234, 0xab].map(|code| (Selector::Arm(code), "g0,imix".into())));
    assert_eq!(n1.extra_events.len(), 2);
}

#[test]
fn a_metrics_name_is_kept_as_it_was_typed() {
    let mut n1 = cpu("neoverse-n1");
    n1.add_metrics("=C# loads/s:{r1}# a comment").unwrap();
    assert_eq!(n1.metric("=C# loads/s").unwrap().events, ["r1"]);
}

#[test]
fn a_bad_line_is_named_by_its_number() {
    for (line, fault) in [
        ("mine", "expected NAME:HEX"),
        (":1", "expected NAME:HEX"),
        ("mine:10000", "'10000' is not a hex code"),
        ("mine:", "'' is not a hex code"),
        ("ld_spec:71", "already means 0x70"),
        ("cycles:1", "generic event"),
        ("a\u{1b}b:1", "control character"),
    ] {
        let error =
            cpu("neoverse-n1").add_events(&format!("a:1\r\n\r\n{line}")).unwrap_err().to_string();
        assert!(error.starts_with("line 3: ") && error.contains(fault), "{error}");
    }
    for (line, fault) in [
        ("m:ld_spec", "expected NAME:{EVENT,...}"),
        ("m:{}", "has no events"),
        ("m:{ld_spc}", "did you mean ld_spec?"),
        ("m:{r1},n:{r2}", "has no '{'"),
        ("m:{r1:100}", "for sampling"),
        ("a:{r2}", "defined twice"),
    ] {
        let error = cpu("neoverse-n1")
            .add_metrics(&format!("a:{{r1}}\n#\n{line}"))
            .unwrap_err()
            .to_string();
        assert!(error.starts_with("line 3: ") && error.contains(fault), "{error}");
    }
}
