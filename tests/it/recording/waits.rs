//! `--off-cpu` and `--view waits`, against the planted program's own clock.

use std::fs;
use std::process::Command;

use serde_json::Value;
use wperf_testkit::{compile, run, skip, workspace};

use super::rig::{Report, Rig, Running, eventually, is_root};
use crate::support::{failure, json};

const RECORD: &str = "record --off-cpu --view waits --json";

/// Frame pointers make the stacks hard to walk from what /proc gives.
fn with_program(rig: Option<Rig>) -> Option<Rig> {
    let (rig, source) = (rig?, workspace().join("tests/it/recording/waits.c"));
    compile("gcc", &source, &["-O0", "-g", "-pthread", "-w"], &rig.path("waits"))?;
    Some(rig)
}

fn own_clock(rig: &Rig, name: &str) -> f64 {
    let notes = fs::read_to_string(rig.path("clock")).unwrap();
    notes.lines().filter_map(|line| line.strip_prefix(name)?.trim().parse::<f64>().ok()).sum()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// The longest place whose innermost function is `function`.
#[track_caller]
fn place<'a>(view: &'a Value, function: &str) -> &'a Value {
    let found = list(&view["places"]).iter().find(|place| place["stack"][0] == function);
    found.unwrap_or_else(|| panic!("no {function} in {view:#}"))
}

#[track_caller]
fn assert_near(found: f64, expected: f64, percent: f64, context: &dyn std::fmt::Display) {
    let error = 100.0 * (found / expected - 1.0);
    assert!(error.abs() <= percent, "{found} is {error:.1}% from {expected}: {context:#}");
}

fn assert_planted_waits(rig: &Rig, view: &Value, percent: f64) {
    let kinds =
        [("nap", "sleep"), ("deposit", "lock"), ("receive", "pipe_or_socket"), ("reap", "child")];
    for (function, kind) in kinds {
        let place = place(view, function);
        assert_eq!((&place["kind"], &place["idle"]), (&kind.into(), &false.into()), "{place}");
        assert_eq!(place["stack"][1], "main", "{place}");
        assert_near(place["total"].as_f64().unwrap(), own_clock(rig, function), percent, view);
    }
    assert_eq!(place(view, "deposit")["objects"][0]["name"], "ledger_lock");
    assert!(place(view, "receive")["objects"][0]["name"].as_str().unwrap().starts_with("pipe:"));
    // The program cannot time its own loading, in which a busy machine may keep it waiting.
    let (time, life) = (&view["threads"][0]["time"], own_clock(rig, "life"));
    let waited = |kind: &str| time["waiting"][kind].as_f64().unwrap_or(0.0);
    let loading: f64 = ["runnable", "page_fault", "file", "unknown"].into_iter().map(waited).sum();
    let total = time["total"].as_f64().unwrap();
    assert_near((total - loading).max(life.min(total)), life, percent * 0.4, view);
    // It is still waiting when the program ends.
    let idler = place(view, "idler");
    assert_eq!((&idler["kind"], &idler["idle"]), (&"condition".into(), &true.into()), "{view:#}");
    assert_eq!(idler["objects"][0]["name"], "has_work");
    assert!(idler["total"].as_f64().unwrap() > 1e9, "{idler}");
}

#[test]
fn an_ordinary_user_gets_each_wait_with_its_kind_object_and_time() {
    let Some(rig) = with_program(Rig::new()) else { return };
    let view = json(&mut rig.wperf_as_user(&format!("{RECORD} -- ./waits each")));
    assert_planted_waits(&rig, &view, 5.0);
    assert_eq!(place(&view, "nap")["count"], 4);

    let folded = run(&mut rig.wperf("export -e off-cpu --format folded --by weight -o -"));
    let naps = folded.lines().filter(|line| line.contains("main;nap;"));
    let naps: f64 = naps.map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap()).sum();
    assert_near(naps, own_clock(&rig, "nap"), 5.0, &folded);

    // The idle thread's one wait began before this part, and ends after it.
    let part = json(&mut rig.wperf("analyze --view waits --json --time 1..1.2"));
    assert_eq!(place(&part, "idler")["total"], 200_000_000, "{part:#}");

    let speedscope = json(&mut rig.wperf("export -e off-cpu --format speedscope -o -"));
    assert_eq!(speedscope["profiles"][0]["unit"], "nanoseconds");
    let firefox = json(&mut rig.wperf("export -e off-cpu --format firefox -o -"));
    let mut milliseconds = 0.0;
    for samples in list(&firefox["threads"]).iter().map(|thread| &thread["samples"]) {
        assert_eq!(samples["weightType"], "tracing-ms");
        assert!(list(&samples["threadCPUDelta"]).iter().all(|delta| *delta == 0), "{samples}");
        milliseconds += list(&samples["weight"]).iter().filter_map(Value::as_f64).sum::<f64>();
    }
    let total: f64 =
        list(&speedscope["profiles"]).iter().filter_map(|it| it["endValue"].as_f64()).sum();
    assert_near(milliseconds * 1e6, total, 1.0, &"Firefox against speedscope");
}

#[test]
fn root_also_gets_who_ended_each_wait() {
    let Some(rig) = with_program(Rig::new()) else { return };
    let view = json(&mut rig.wperf(&format!("{RECORD} -- ./waits each")));
    assert_planted_waits(&rig, &view, 5.0);
    let may_mount = Command::new("unshare").args(["-m", "true"]).output();
    if !may_mount.is_ok_and(|it| it.status.success()) {
        skip::<()>("permission to mount tracefs");
        return;
    }
    assert_eq!(place(&view, "deposit")["wakers"][0]["stack"][0], "audit", "{view:#}");
    assert_eq!(place(&view, "nap")["wakers"], Value::Array(Vec::new()));
}

#[test]
fn one_wait_that_grows_is_hotter() {
    let Some(rig) = Rig::new() else { return };
    for time in ["0.1", "0.3"] {
        run(&mut rig.wperf(&format!("record -q --off-cpu -r 3 --data {time}/ -- sleep {time}")));
    }
    let diff = json(&mut rig.wperf("diff 0.1 0.3 --json"));
    let waits = list(&diff["events"]).iter().find(|it| it["name"] == "off-cpu").unwrap();
    assert_eq!(waits["total"]["verdict"], "hotter", "{waits:#}");
}

#[test]
fn under_the_timer_a_child_that_is_not_yet_reaped_has_ended() {
    let Some(rig) = Rig::without_perf_event() else { return };
    let mut record = rig.wperf_under_seccomp(&format!("{RECORD} -- sh -c"));
    let view = json(record.arg("sleep 0.1 & exec sleep 1"));
    let life = |thread: &Value| {
        let waits = thread["time"]["waiting"].as_object().unwrap().values();
        waits.chain([&thread["time"]["running"]]).filter_map(Value::as_f64).sum::<f64>()
    };
    assert!(life(list(&view["threads"]).last().unwrap()) < 0.6e9, "{view:#}");
}

#[test]
fn without_perf_event_the_timer_finds_the_same_waits() {
    let Some(rig) = with_program(Rig::without_perf_event()) else { return };
    let view = json(&mut rig.wperf_under_seccomp(&format!("{RECORD} -- ./waits each")));
    // A loaded machine makes ticks late.
    assert_planted_waits(&rig, &view, 25.0);
    assert!(view["warnings"].to_string().contains("who ended them"), "{}", view["warnings"]);
}

#[test]
fn an_export_of_some_waits_does_not_take_the_rest_for_computing() {
    let Some(rig) = with_program(Rig::new()) else { return };
    json(&mut rig.wperf(&format!("{RECORD} -- ./waits each")));
    wperf_testkit::run(&mut rig.wperf("export wperf.data --module libc.so.6 -f wperf -o part"));
    let [filtered, exported] = ["--module libc.so.6", "part"]
        .map(|input| json(&mut rig.wperf(&format!("analyze --view waits --json {input}"))));
    assert!(exported["time"]["running"].is_null(), "{exported:#}");
    assert_eq!(exported["time"]["waiting"], filtered["time"]["waiting"]);
    assert!(exported["warnings"].to_string().contains("left some waits out"), "{exported:#}");
}

#[test]
fn more_threads_than_cores_wait_for_one() {
    let Some(rig) = with_program(Rig::new()) else { return };
    let view = json(&mut rig.wperf_as_user(&format!("{RECORD} -c 0 -- ./waits crowd")));
    let sum = |pointer: &str| -> f64 {
        list(&view["threads"])[1..].iter().filter_map(|it| it.pointer(pointer)?.as_f64()).sum()
    };
    assert_near(sum("/time/running"), own_clock(&rig, "computing"), 10.0, &view);
    // A thread also waits for its first turn, before it can read its clock.
    let no_core = sum("/time/waiting/runnable");
    assert!(no_core > 0.95 * own_clock(&rig, "crowd") && no_core > 18e8, "{view:#}");
}

#[test]
fn a_wait_that_spans_the_whole_of_an_attached_run_is_counted() {
    let Some(rig) = with_program(Rig::new()) else { return };
    let stuck =
        Running::start(Command::new(rig.path("waits")).arg("stuck").current_dir(rig.folder()));
    let pid = rig.await_pid("clock");
    eventually("the deadlock", || super::rig::state_of(pid).filter(|&state| state == 'S'));
    let line = format!("sample --off-cpu --view waits --json --timeout 0.4 --pid {}", stuck.pid());
    let view = json(&mut rig.wperf(&line));
    let deposit = place(&view, "deposit");
    assert_eq!(
        (&deposit["count"], &deposit["objects"][0]["name"]),
        (&1.into(), &"ledger_lock".into())
    );
    assert!(
        deposit["total"] == view["elapsed"] && deposit["total"].as_f64() >= Some(4e8),
        "{view:#}"
    );
}

#[test]
fn a_slow_page_fault_is_a_wait_of_its_own_kind() {
    let Some(rig) = with_program(Rig::new()) else { return };
    let alone = Command::new(rig.path("waits")).arg("fault").current_dir(rig.folder()).status();
    if !alone.unwrap().success() {
        return skip::<()>("userfaultfd").unwrap_or_default();
    }
    let line = format!("{RECORD} -- ./waits fault");
    for mut command in [rig.wperf_as_user(&line), rig.wperf(&line)] {
        fs::remove_file(rig.path("clock")).unwrap();
        let view = json(&mut command);
        assert_eq!(place(&view, "touch")["kind"], "page_fault", "{view:#}");
        let total = place(&view, "touch")["total"].as_f64().unwrap();
        assert_near(total, own_clock(&rig, "touch"), 5.0, &view);
    }
}

#[test]
fn waits_too_short_to_read_keep_their_time_and_say_where_others_like_them_were() {
    let Some(rig) = with_program(Rig::new()) else { return };
    let view = json(&mut rig.wperf_as_user(&format!("{RECORD} -- ./waits brief")));
    let is_missed = |place: &&Value| place["stack"][0] == "[stack not seen]";
    let missed = list(&view["places"]).iter().find(is_missed).unwrap();
    let count = |place: &Value| place["count"].as_u64().unwrap();
    assert!(count(missed) + count(place(&view, "doze")) > 2700, "{view:#}");
    let likely = &missed["sampled"][0];
    assert_eq!((&likely["stack"][0], &likely["kind"]), (&"doze".into(), &"sleep".into()));
}

#[test]
fn dense_switches_lower_the_clocks_rate_for_a_time_and_leave_its_shares() {
    let Some(rig) = with_program(Rig::new()) else { return };
    if !is_root() {
        return skip("root, to sample the kernel's part of each switch").unwrap_or(());
    }
    let mut record = rig.wperf("record -q --off-cpu -k -e cpu-clock -c 0 -- ./waits dense");
    let stderr = String::from_utf8(record.output().unwrap().stderr).unwrap();
    assert!(stderr.contains("sampled 100 times a second"), "{stderr}");
    let cost = |measure: &str, function: &str| -> f64 {
        let folded = run(&mut rig.wperf(&format!("export -f folded --by {measure} -o -")));
        let stacks = folded.lines().filter(|line| line.contains(function));
        stacks.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    };
    assert_near(cost("weight", ";in_turns"), 2e9, 10.0, &stderr);
    assert_near(cost("weight", ";spin"), 1e9, 10.0, &stderr);
    assert!(cost("samples", ";spin") > 500.0, "{stderr}");
}

#[test]
fn a_killed_recorder_keeps_the_wait_that_was_open() {
    let Some(rig) = with_program(Rig::new()) else { return };
    for flags in ["", "-e cpu-timer"] {
        let line = format!("record --off-cpu {flags} -- ./waits stuck");
        let recorder = Running::start(&mut rig.wperf(&line));
        eventually("a long wait", || {
            let samples = rig.try_recording()?.samples;
            samples.iter().find(|it| it.wait.is_some() && it.weight > 600_000_000).map(drop)
        });
        drop(recorder);
        let view = json(&mut rig.wperf("analyze --view waits --json"));
        let deposit = place(&view, "deposit");
        assert_eq!(deposit["objects"][0]["name"], "ledger_lock", "{view:#}");
        // On a busy machine, the timer's stop for its registers can split the wait.
        let most = if flags.is_empty() { 1 } else { 2 };
        assert!(deposit["count"].as_u64() <= Some(most), "{view:#}");
        assert!(deposit["longest"].as_f64() > Some(6e8), "{view:#}");
        assert!(view["elapsed"].as_f64() >= deposit["total"].as_f64(), "{view:#}");
        fs::remove_file(rig.path("wperf.data")).unwrap();
    }
}

#[test]
fn wall_clock_lets_no_ignored_signal_interrupt_another_thread() {
    let Some(rig) = with_program(Rig::new()) else { return };
    let line = "record --json -e wall-clock -g --exit-code -- ./waits signals";
    for mut command in [rig.wperf_as_user(line), rig.wperf(line)] {
        Report::of(&mut command).assert_has(&["spin", "epoll_wait"]);
    }
}

#[test]
fn what_cannot_have_waits_says_so() {
    let Some(rig) = Rig::new() else { return };
    assert!(
        failure(&mut rig.wperf("record --off-cpu -e wall-clock -- true")).contains("leave out -e")
    );
    rig.record("-- ./workload spin=20");
    let view = json(&mut rig.wperf("analyze --view waits --json"));
    assert!(view["warnings"].to_string().contains("record with --off-cpu"), "{view}");
}
