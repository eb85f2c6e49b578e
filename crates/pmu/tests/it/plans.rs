use proptest::proptest;
use proptest::sample::subsequence;
use wperf_pmu::{Counters, Error, PADDING_EVENT, Plan, Slot, Unit};

use crate::{cpu, flag};

fn plan(events: &str, metrics: &str, free: usize) -> Result<Plan, Error> {
    Plan::new(&cpu("neoverse-v2"), &flag(events), &flag(metrics), Counters { free, total: 6 })
}

/// The driver's list, as `CODE NOTE` for each slot.
fn slots(plan: &Plan, unit: Unit, free: usize) -> String {
    let describe = |slot| match slot {
        Slot::Padding => format!("{PADDING_EVENT} p"),
        Slot::Event(index) => {
            let planned = &plan.events[index];
            format!("{} {}", planned.event.code().expect("a code"), planned.note())
        }
    };
    let slots = plan.schedule(unit, free).expect("a schedule");
    slots.into_iter().map(describe).collect::<Vec<_>>().join("; ")
}

#[test]
fn the_schedule_is_windowsperfs() {
    for (events, free, expected) in [
        ("r1,r2,r3", 2, "1 e; 2 e; 3 e"),
        ("{r1},r1", 6, "1 e; 1 e"),
        ("crypto_spec,{vfp_spec,ase_spec}", 6, "117 g0; 116 g0; 119 e; 27 p; 27 p; 27 p"),
        ("{r1,r2},{r3,r4}", 5, "1 g0; 2 g0; 3 g1; 4 g1; 27 p"),
        ("{r1,r2},{r3,r4}", 3, "1 g0; 2 g0; 27 p; 3 g1; 4 g1; 27 p"),
        ("{r1,r2},r5,r6,cs", 3, "1 g0; 2 g0; 5 e; 6 e; 27 p; 27 p"),
    ] {
        assert_eq!(slots(&plan(events, "", free).unwrap(), Unit::Core, free), expected);
    }
}

#[test]
fn each_unit_has_its_own_list_and_group_numbers() {
    let plan = plan("{r1,r2},{/dsu/r1,/dsu/r2}", "l3_cache,ddr_bw", 2).unwrap();
    assert_eq!(slots(&plan, Unit::Dsu, 2), "1 g0; 2 g0; 43 e,l3_cache; 42 e,l3_cache");
    assert_eq!(slots(&plan, Unit::DmcClkDiv2, 8), "18 e,ddr_bw");
}

#[test]
fn metrics_that_share_events_share_a_group() {
    let plan = plan("", "load_percentage,ipc,store_percentage,load_percentage", 6).unwrap();
    assert_eq!(
        slots(&plan, Unit::Core, 5),
        "27 g0,load_percentage,store_percentage; 112 g0,load_percentage; 113 g0,store_percentage; \
         17 g1,ipc; 8 g1,ipc"
    );
}

#[test]
fn too_few_counters_are_reported() {
    let cut = plan("", "imix", 5).unwrap();
    assert_eq!(cut.events.len(), 5);
    assert_eq!(cut.warnings, ["imix leaves out st_spec, as only 5 counters are free"]);

    let split = plan("", "bad_speculation", 4).unwrap();
    assert!(split.events.iter().all(|planned| planned.note() == "e,bad_speculation"));
    assert!(split.warnings[0].starts_with("bad_speculation needs more than the 4 free counters"));
}

#[test]
fn impossible_requests_are_refused() {
    for (events, message) in [
        (
            "{r1,r2,r3,r4,r5,r6,r7}",
            "event group size(7) exceeds number of hardware PMU counters(6)",
        ),
        (
            "{r1,r2,r3,r4,r5,r6}",
            "event group size(6) exceeds number of free hardware PMU counters(5)",
        ),
        ("{r1,{r2}}", "cannot be nested"),
        ("{r1", "has no '}'"),
        ("r1}", "has no '{'"),
        ("{}", "the group is empty"),
        ("{r1,r2}r3", "may follow a group"),
        ("{r1,/dsu/r1}", "one PMU"),
        ("ld_spec:100", "a period is for sampling"),
        ("arm_spe_0//", "only be sampled"),
    ] {
        let error = plan(events, "", 5).unwrap_err().to_string();
        assert!(error.contains(message), "{events}: {error}");
    }
    let many = plan(&["r1"; 128].join(","), "", 6).unwrap();
    assert!(matches!(many.schedule(Unit::Core, 6), Err(Error::TooManyCounted { limit: 127, .. })));
    assert!(plan("{r1,r2}", "", 6).unwrap().schedule(Unit::Core, 0).is_err());
}

#[test]
fn the_kernels_events_need_no_counter_and_a_groups_modifiers_reach_its_members() {
    let plan = plan("{r1,r2:p,cs,faults}:u", "", 2).unwrap();
    let labels: Vec<String> = plan.events.iter().map(|planned| planned.event.label()).collect();
    assert_eq!(labels, ["l1i_cache_refill:u", "l1i_tlb_refill:up", "cs:u", "faults:u"]);
}

fn metric_names() -> Vec<String> {
    let metrics = cpu("neoverse-v2").metrics.into_iter().filter(|metric| metric.formula.is_some());
    metrics.map(|metric| metric.name).collect()
}

proptest! {
    #![proptest_config(wperf_testkit::seeded(100))]

    #[test]
    fn a_metrics_events_are_on_the_counters_together(
        names in subsequence(metric_names(), 1..20),
        free in 5..=6_usize,
    ) {
        let plan = plan("r1,{r2,r3}", &names.join(","), free).unwrap();
        let slots = plan.schedule(Unit::Core, free).unwrap();
        assert_eq!(slots.iter().filter(|&&slot| slot != Slot::Padding).count(), plan.events.len());
        for metric in &plan.metrics {
            let serves = |slot: &&Slot| {
                matches!(slot, Slot::Event(index) if plan.events[*index].metrics.contains(&metric.name))
            };
            let mut windows = slots.chunks(free).map(|window| window.iter().filter(serves).count());
            assert!(windows.any(|count| count == metric.events.len()), "{}", metric.name);
        }
    }
}
