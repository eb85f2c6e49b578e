//! Sampling through the driver, and with the timer.

use std::time::Duration;

use wperf_capture::sampling::{CallGraph, Request};
use wperf_capture::target::Target;
use wperf_profile::{Ending, EventKind, ModuleKind};
use wperf_sim::Settings;

use crate::support::{Recording, assert_near, record, refusal, request, virtual_time};

/// ld_spec happens a billion times a second, so this overflows 10,000 times a second.
const BUSY: &str = "ld_spec:100000";

fn reported_coverage(recording: &Recording) -> f64 {
    let words = recording.warning("the samples cover about").split(' ');
    words.filter_map(|word| word.strip_suffix('%')?.parse::<f64>().ok()).sum::<f64>() / 100.0
}

#[test]
fn nearly_all_of_ten_thousand_overflows_a_second_are_kept() {
    let recording = record(virtual_time(), &request(BUSY));
    assert_near(recording.samples.len(), 10_000.0, 0.015);
    assert_near(recording.samples.len(), 10_000.0 * reported_coverage(&recording), 0.002);
    let run = &recording.profile.run;
    assert_eq!((run.losses.dropped_samples, run.outcome.ending), (0, Some(Ending::Timeout)));
    for sample in &recording.samples {
        assert_eq!((sample.weight, sample.core, sample.thread), (100_000, Some(1), None));
        assert_eq!(Some(recording.profile.leaf(sample.stack).module), run.main_module);
    }
    assert!(recording.samples.is_sorted_by_key(|sample| sample.time));
    recording.warning("per core, not per process");
}

#[test]
fn a_late_poll_costs_only_its_own_gap_and_the_report_says_how_much() {
    let stall = Some((Duration::from_millis(300), Duration::from_millis(200)));
    let recording = record(Settings { stall, ..virtual_time() }, &request(BUSY));
    assert_eq!(recording.profile.run.losses.dropped_samples, 1);
    assert_near(recording.samples.len(), 8100.0, 0.02);
    assert_near(recording.samples.len(), 10_000.0 * reported_coverage(&recording), 0.01);
}

#[test]
fn a_rate_that_no_polling_can_follow_is_not_passed_off_as_covered() {
    let timeout = Some(Duration::from_millis(50));
    let recording = record(virtual_time(), &Request { timeout, ..request("ld_spec:100") });
    assert!(recording.warning("cover an unknown share").contains("longer period"));
}

#[test]
fn the_last_samples_are_read_after_stopping() {
    let timeout = Some(Duration::from_micros(450));
    assert_eq!(record(virtual_time(), &Request { timeout, ..request(BUSY) }).samples.len(), 4);
}

#[test]
fn each_event_gets_its_own_samples_on_each_core_whichever_counters_are_free() {
    let events = "st_spec:400000,cpu_cycles:5000000,ld_spec:200000000";
    let settings = Settings { free_counters: 3, ..virtual_time() };
    let timeout = Some(Duration::from_millis(1100));
    let recording = record(settings, &Request { cores: vec![0, 5, 7], timeout, ..request(events) });
    assert_near(recording.count("st_spec"), 3.0 * 1100.0, 0.015);
    assert_near(recording.count("cycle"), 3.0 * 550.0, 0.015);
    // This one's period lasts for many polls, none of which may start it again.
    assert_eq!(recording.count("ld_spec"), 3 * 5);
    let on_core_5 = recording.samples.iter().filter(|sample| sample.core == Some(5)).count();
    assert_near(on_core_5, recording.samples.len() as f64 / 3.0, 0.01);
}

#[test]
fn a_frequency_is_reached_and_the_weights_still_add_up() {
    let timeout = Some(Duration::from_secs(2));
    let recording = record(virtual_time(), &Request { timeout, ..request("l2d_cache") });
    assert_near(recording.samples.len(), 8000.0, 0.5);
    let events: u64 = recording.samples.iter().map(|sample| sample.weight).sum();
    assert_near(events as usize, 2.0 * 60e6, 0.02);
}

#[test]
fn the_kernel_is_sampled_only_on_request() {
    let in_kernel = |request: &Request| {
        let Recording { profile, samples, .. } = record(virtual_time(), request);
        let kinds =
            samples.iter().map(|sample| profile.modules[profile.leaf(sample.stack).module].kind);
        (100 * kinds.filter(|&kind| kind == ModuleKind::Kernel).count() + 50) / samples.len()
    };
    assert_eq!(in_kernel(&request("ld_spec:1000000")), 0);
    assert!(
        (9..=10).contains(&in_kernel(&Request { kernel_mode: true, ..request("ld_spec:1000000") }))
    );
    assert_eq!(in_kernel(&request("ld_spec:k:1000000")), 100);
}

#[test]
fn what_the_driver_cannot_do_is_refused_with_windowsperfs_words() {
    let seven = "r1,r2,r3,r4,r5,r8,r9";
    let few_free = Settings { free_counters: 2, ..virtual_time() };
    let no_driver = Settings { has_driver: false, ..virtual_time() };
    for (settings, request, expected) in [
        (virtual_time(), request(seven), "exceeds the number of hardware PMU counters(6)"),
        (few_free, request("r1,r2,cycles"), "exceeds the number of free hardware PMU counters(2)"),
        (
            virtual_time(),
            Request { cores: vec![8], ..request(BUSY) },
            "core index 8 not allowed. Use 0-7",
        ),
        (
            virtual_time(),
            Request { call_graph: Some(CallGraph::FramePointers), ..request(BUSY) },
            "no call stacks",
        ),
        (virtual_time(), request("cycles:pp"), "not precise"),
        (virtual_time(), request("page-faults"), "only the events of Arm cores"),
        (virtual_time(), request("cpu-clock,ld_spec"), "'cpu-clock' cannot be sampled beside"),
        (no_driver.clone(), request(BUSY), "No active device interfaces found."),
        (
            no_driver.clone(),
            Request { target: Target::System(None), ..request("") },
            "not the whole system",
        ),
        (no_driver, Request { kernel_mode: true, ..request("") }, "cannot see into the kernel"),
    ] {
        let error = refusal(settings, &request);
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn the_default_is_cycles_with_a_usable_driver_and_else_the_timer() {
    let default_event = |settings| {
        let recording = record(settings, &request(""));
        let (_, event) = recording.profile.events.iter().next().unwrap();
        (
            event.name.clone(),
            recording.profile.warnings.iter().any(|text| text.contains("a timer took")),
        )
    };
    assert_eq!(default_event(virtual_time()), ("cycle".into(), false));
    assert_eq!(
        default_event(Settings { has_driver: false, ..virtual_time() }),
        ("cpu-clock".into(), false)
    );
    assert_eq!(
        default_event(Settings { version: [5, 5, 0], ..virtual_time() }),
        ("cpu-clock".into(), true)
    );
}

#[test]
fn the_timer_stands_in_for_a_newer_driver_with_one_line_that_says_why() {
    let newer = Settings { version: [5, 5, 0], ..virtual_time() };
    let recording = record(newer.clone(), &request(""));
    let line = recording.warning("version 5.5.0, whose protocol is not known, so a timer took");
    assert!(line.contains("wperf doctor") && !line.contains('\n'), "{line}");
    let error = refusal(newer, &Request { kernel_mode: true, ..request("") });
    assert!(error.contains("version 5.5.0"), "{error}");
}

#[test]
fn the_timer_leaves_waiting_threads_out_unless_asked_for_wall_clock_time() {
    let per_thread = |event, kind| {
        let Recording { profile, samples, .. } = record(virtual_time(), &request(event));
        assert!(profile.events.iter().all(|(_, event)| event.kind == kind));
        ["busy", "dozing", "asleep"].map(|name| {
            samples
                .iter()
                .filter(|sample| profile.threads[sample.thread.unwrap()].name == name)
                .count()
        })
    };
    assert_eq!(per_thread("cpu-clock", EventKind::Overflow), [999, 0, 0]);
    assert_eq!(per_thread("wall-clock", EventKind::WallClock), [999; 3]);
}

#[test]
fn the_timer_gives_a_waiting_thread_one_wait_for_the_whole_run() {
    let recording = record(virtual_time(), &Request { off_cpu: true, ..request("") });
    let Recording { profile, samples, .. } = &recording;
    let weights = |name: &str, kind| -> Vec<u64> {
        let of_kind = samples.iter().filter(|sample| profile.events[sample.event].kind == kind);
        let of_thread = of_kind.filter(|it| profile.threads[it.thread.unwrap()].name == name);
        of_thread.map(|sample| sample.weight).collect()
    };
    assert_eq!(weights("dozing", EventKind::OffCpu), [999_000_000]);
    assert_eq!(weights("dozing", EventKind::Overflow), [0; 0]);
    assert_eq!(weights("busy", EventKind::Overflow).len(), 999);
    // Work in the kernel waits only for its turn on the core, and has no samples.
    assert!(weights("calling", EventKind::OffCpu) == weights("busy", EventKind::OffCpu));
    assert_eq!(weights("calling", EventKind::Overflow), [0; 0]);
    assert_eq!(profile.thread_spans.len(), 4);
    recording.warning("who ended them");
}
