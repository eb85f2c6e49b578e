use proptest::proptest;
use wperf_pmu::{Catalog, Counters, Plan, Selector, Unit, parse_event, parse_sampling};

use crate::{cpu, flag};

fn selector(catalog: &Catalog, text: &str) -> Selector {
    parse_event(catalog, text).expect("an event").selector
}

#[test]
fn names_and_numbers_mean_the_same_event() {
    let n1 = cpu("neoverse-n1");
    for text in ["inst_spec", "INST_SPEC", "r1b", "r001B", "27", "0x1b", "033"] {
        let event = parse_event(&n1, text).unwrap();
        assert_eq!((&*event.name, event.selector), ("inst_spec", Selector::Arm(0x1b)), "{text}");
    }
    assert_eq!(parse_event(&n1, "0x1234").unwrap().name, "r1234");
}

#[test]
fn a_code_is_never_given_another_cpus_meaning() {
    let x86 = cpu("generic");
    assert_eq!(selector(&x86, "r1b"), Selector::Raw(0x1b));
    assert_eq!(selector(&x86, "r5300c0"), Selector::Raw(0x53_00c0));
    assert_eq!(selector(&x86, "ld_spec"), Selector::Arm(0x70));
    assert!(!parse_event(&x86, "r11").unwrap().is_cycles());
}

#[test]
fn a_name_that_the_core_lacks_is_marked() {
    let absent = |name, text| parse_event(&cpu(name), text).unwrap().absent;
    assert!(absent("neoverse-n1", "sve_inst_spec"));
    assert!(!absent("neoverse-n1", "r8006"));
    assert!(!absent("neoverse-v1", "sve_inst_spec"));
    assert!(!absent("armv8-a", "sve_inst_spec"));
    assert!(!absent("neoverse-v2", "cnt_cycles"));
}

#[test]
fn perfs_events_are_understood() {
    let n1 = cpu("neoverse-n1");
    let tracepoint = Selector::Tracepoint { system: "sched".into(), name: "sched_switch".into() };
    let terms = vec![("event".into(), Some(0x3c)), ("inv".into(), None)];
    for (text, expected) in [
        ("cpu-cycles", Selector::Hardware(0)),
        ("l1-dcache-load-misses", Selector::Cache(0x1_0000)),
        ("dTLB-store-misses", Selector::Cache(0x1_0103)),
        ("cs", Selector::Software(3)),
        ("wall-clock", Selector::WallClock),
        ("sched:sched_switch:k:10", tracepoint),
        ("mem:0x4040/8:w:u", Selector::Breakpoint { address: 0x4040, length: Some(8), access: 2 }),
        ("mem:0x4040:5", Selector::Breakpoint { address: 0x4040, length: None, access: 3 }),
        ("cpu/event=0x3c,inv,period=9/u", Selector::Pmu { pmu: "cpu".into(), terms }),
        ("/DSU/l3d_cache", Selector::Uncore(Unit::Dsu, 0x2b)),
        ("/dmc_clkdiv2/rdwr", Selector::Uncore(Unit::DmcClkDiv2, 0x12)),
        ("/dmc_clk/upload_stal", Selector::Uncore(Unit::DmcClk, 2)),
        (
            "arm_spe_0/ld=1,x=-1/",
            Selector::Spe { pmu: "arm_spe_0".into(), terms: "ld=1,x=-1".into() },
        ),
    ] {
        assert_eq!(selector(&n1, text), expected);
    }
}

#[test]
fn sampled_events_have_report_names_modifiers_and_periods() {
    let list = "ld_spec:0x1000,r1b:010,0x11,cycles:upp:5,mem:16/4,cpu/a=1,name=x,period=7/k,cs:u";
    let events = parse_sampling(&cpu("neoverse-n1"), &flag(list)).unwrap();
    let labels: Vec<String> = events.iter().map(|event| event.label()).collect();
    assert_eq!(labels, ["ld_spec", "r1b", "cycle", "cycle:upp", "mem:16/4", "x:k", "cs:u"]);
    let periods: Vec<_> = events.iter().map(|event| event.period).collect();
    assert_eq!(periods, [Some(4096), Some(8), None, Some(5), None, Some(7), None]);
}

#[test]
fn mistakes_get_windowsperfs_messages() {
    let n1 = cpu("neoverse-n1");
    for (list, message) in [
        ("ld_spc", "unknown event name: ld_spc; did you mean ld_spec?"),
        ("cycle:u", "unknown event name: cycle; did you mean cycles?"),
        ("qqqqqq:100", "unknown event name: qqqqqq; `wperf list`"),
        ("/dsu/l3d_cach", "did you mean /dsu/l3d_cache?"),
        ("../x:y", "cannot read the event"),
        ("r10000", "codes end at 0xffff"),
        ("ld_spec:abc", "event interval: abc is invalid!"),
        ("ld_spec:-1", "event interval: -1 is invalid!"),
        ("ld_spec:", "event interval:  is invalid!"),
        ("ld_spec:1:2", "event interval: 2 is invalid!"),
        ("ld_spec:0", "event interval: 0 is out of range!"),
        ("ld_spec:0x100000000", "event interval: 0x100000000 is out of range!"),
        ("ld_spec:99999999999999999999999", "is out of range!"),
        ("arm_spe_0/ld=1", "incorrect SPE filter: arm_spe_0/ld=1"),
        ("cpu/event=x/", "must be a number"),
        ("{ld_spec,st_spec}", "groups are for counting"),
        (",", "no event specified"),
    ] {
        let error = parse_sampling(&n1, &flag(list)).unwrap_err().to_string();
        assert!(error.contains(message), "{list}: {error}");
    }
}

proptest! {
    #![proptest_config(wperf_testkit::seeded(300))]

    #[test]
    fn any_list_gives_events_or_a_message(list in "(cs|mem:|/dsu/|r1|é|[{},/:=u0 ]){1,9}") {
        let generic = cpu("generic");
        match Plan::new(&generic, &flag(&list), &[], Counters::USUAL) {
            Ok(plan) => assert!(!plan.events.is_empty()),
            Err(error) => assert!(error.to_string().contains("event")),
        }
    }
}
