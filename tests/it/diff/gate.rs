//! `diff --fail-above`: what must not pass, and what must.

use std::fs;
use std::path::Path;

use serde_json::Value;
use wperf_profile::Ending;
use wperf_testkit::scratch;

use super::{BASE, Run, judge};
use crate::analyze::story::Story;
use crate::support::wperf;

/// The exit status, the text and the messages of a gate at 10%.
pub fn gate(folder: &Path, before: &str, after: &str) -> (i32, String, String) {
    let output = wperf(folder).args(["diff", before, after, "--fail-above=10"]).output().unwrap();
    let [text, messages] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    (output.status.code().unwrap(), text, messages)
}

/// Four runs in `folder`, the last of which is edited.
pub fn save_runs(folder: &Path, edit: fn(&mut Story)) {
    (1..4).for_each(|seed| Run { seed, ..BASE }.save(&folder.join(format!("{seed}.data"))));
    Run { seed: 4, edit, ..BASE }.save(&folder.join("4.data"));
}

pub fn crash(story: &mut Story) {
    story.samples.truncate(2000);
    story.profile.run.outcome.ending = Some(Ending::Signalled(11));
}

#[cfg(target_os = "linux")]
#[test]
fn a_wait_at_the_end_of_perfs_target_counts_as_elapsed_time() {
    let (Some(perf), folder) = (wperf_testkit::program("perf"), scratch()) else { return };
    let folder = folder.path();
    for (side, seconds) in [("short", "0.2"), ("long", "0.9")] {
        fs::create_dir(folder.join(side)).unwrap();
        for run in 1..=3 {
            let flags = format!("record -q -N -B --no-bpf-event -e cpu-clock:u -o {side}/{run}");
            let mut record = std::process::Command::new(&perf);
            record.current_dir(folder).args(flags.split(' ')).args(["--", "sleep", seconds]);
            wperf_testkit::run(&mut record);
        }
    }
    let (status, _, messages) = gate(folder, "short", "long");
    assert!(status == 3 && messages.contains("elapsed"), "{messages}");

    // perf does not say whether the shorter runs crashed.
    let (status, _, messages) = gate(folder, "long", "short");
    assert!(status == 4 && messages.contains("short/3; if every run succeeded"), "{messages}");
    let vouched = ["diff", "long", "short", "--fail-above=10", "--runs-succeeded"];
    wperf_testkit::run(wperf(folder).args(vouched));
}

#[cfg(target_os = "linux")]
#[test]
fn a_failure_survives_in_json() {
    let folder = scratch();
    let folder = folder.path();
    let work = "i=0; while [ $i -lt 20000 ]; do i=$((i + 1)); done";
    for command in ["stat", "record"] {
        for (file, end) in [("good", "true"), ("failed", "exit 7"), ("killed", "kill -SEGV $$")] {
            let words = [command, "-q", "--json", "-o", file, "--", "sh", "-c"];
            wperf(folder).args(words).arg(format!("{work}; {end}")).output().unwrap();
        }
        for (file, reason) in
            [("failed", "exited with status 7"), ("killed", "was killed by signal 11")]
        {
            let (status, _, messages) = gate(folder, "good", file);
            assert!(
                status == 4 && messages.contains(&format!("{file}: the target {reason}")),
                "{messages}"
            );
        }
    }
}

#[test]
fn sides_that_took_turns_are_judged_turn_by_turn() {
    let status = |start_of: fn(u64, u64) -> u64| {
        let folder = scratch();
        for (turn, time) in (0..).zip([100, 180, 130, 240, 150]) {
            for (side, name, time) in [(0, "base", time), (1, "branch", time * 115 / 100)] {
                let mut story = Story::new();
                story.profile.run.started = Some(start_of(side, turn));
                story.profile.run.outcome.wall_time = Some(time * 1_000_000);
                story.profile.run.outcome.ending = Some(Ending::Exited(0));
                fs::create_dir_all(folder.path().join(name)).unwrap();
                story.save(&folder.path().join(format!("{name}/{turn}.data")));
            }
        }
        gate(folder.path(), "base", "branch").0
    };
    assert_eq!(status(|side, turn| 2 * turn + side), 3);
    assert_eq!(status(|side, turn| 5 * side + turn), 0);
}

#[test]
fn an_incomplete_run_on_either_side_is_named_and_cannot_pass() {
    let folder = scratch();
    let folder = folder.path();
    save_runs(&folder.join("good"), |_| {});
    save_runs(&folder.join("bad"), |_| {});
    assert_eq!(gate(folder, "good", "bad").0, 0);

    let last = Path::new("bad").join("4.data");
    let is_refused = |reason: &str| {
        for (status, text, messages) in [gate(folder, "good", "bad"), gate(folder, "bad", "good")] {
            let named = format!("{}: {reason}", last.display());
            assert!(status == 4 && text.ends_with("Gate at 10%: CANNOT JUDGE.\n"), "{text}");
            assert!(text.contains(&format!("incomplete: {named}")), "{text}");
            assert!(messages.contains(&format!("cannot judge: {named}")), "{messages}");
            assert!(text.contains("?        (total)"), "{text}");
            assert!(!reason.contains("killed") || !text.contains("HOTTER"), "{text}");
        }
    };
    let whole = fs::read(folder.join(&last)).unwrap();
    fs::write(folder.join(&last), &whole[..whole.len() - 8]).unwrap();
    is_refused("the recording is ");

    type Edit = fn(&mut Story);
    let cases: [(Edit, &str); 5] = [
        (crash, "the target was killed by signal 11"),
        (|it| it.profile.run.outcome.ending = Some(Ending::Exited(2)), "the target exited with"),
        (|it| it.profile.run.outcome.ending = Some(Ending::Timeout), "the time limit ended"),
        (|it| it.profile.run.outcome.ending = Some(Ending::Interrupted), "the run was interrupted"),
        (|it| it.profile.run.losses.dropped_samples = 900, "900 of its samples were lost"),
    ];
    for (edit, reason) in cases {
        Run { edit, ..BASE }.save(&folder.join(&last));
        is_refused(reason);
    }
}

#[test]
fn a_file_that_merges_runs_has_the_cost_of_one() {
    let folder = scratch();
    let folder = folder.path();
    save_runs(&folder.join("runs"), |it| it.profile.run.outcome.ending = Some(Ending::Exited(0)));
    wperf_testkit::run(wperf(folder).args("export runs --format wperf -o merged.data".split(' ')));
    wperf_testkit::run(wperf(folder).args("analyze runs -q -o merged.json".split(' ')));
    for file in ["merged.data", "merged.json"] {
        let comparison = crate::support::json(wperf(folder).args(["diff", "--json", file, "runs"]));
        let growth = comparison["events"][0]["total"]["change_percent"].as_f64().unwrap();
        assert!(growth.abs() < 0.01, "{comparison:#}");
        assert_eq!(comparison["elapsed"]["before"], comparison["elapsed"]["after"]);
    }
}

#[test]
fn a_function_that_is_only_renamed_passes() {
    let edit = |story: &mut Story| {
        story.profile.symbols.get_mut(&story.app).unwrap().functions[2].name = "renamed".into();
    };
    let before = [1, 2, 3, 4].map(|seed| Run { seed, ..BASE });
    let after = |slowdown| [5, 6, 7, 8].map(|seed| Run { seed, slowdown, edit, ..BASE });
    let (status, changed) = judge(&before, &after(1.0));
    assert!(status == 0 && changed.contains("renamed hotter"), "{status}: {changed}");
    assert_eq!(judge(&before, &after(8.0)).0, 3);
}

#[test]
fn filters_that_keep_no_sample_cannot_pass() {
    let folder = scratch();
    save_runs(&folder.path().join("runs"), |_| {});
    let words = "diff runs runs --fail-above 10 --time 500..600".split(' ');
    assert_eq!(wperf(folder.path()).args(words).output().unwrap().status.code(), Some(4));
}

#[test]
fn runs_that_all_met_a_time_limit_are_compared_by_cost_and_cannot_pass() {
    let edit = |story: &mut Story| story.profile.run.outcome.ending = Some(Ending::Timeout);
    let runs = |load| [1, 2, 3, 4].map(|seed| Run { seed, load, edit, ..BASE });
    let (status, changed) = judge(&runs(1.0), &runs(0.5));
    assert!(status == 4 && changed.starts_with("solve colder"), "{status}: {changed}");
    assert_eq!(judge(&runs(0.5), &runs(1.0)).0, 3);
}

#[test]
fn the_document_has_the_decision_and_the_runs() {
    let folder = scratch();
    save_runs(&folder.path().join("good"), |_| {});
    save_runs(&folder.path().join("bad"), crash);
    let flags = ["diff", "good", "bad", "--fail-above", "10", "--json"];
    let output = wperf(folder.path()).args(flags).output().unwrap();
    let document: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(document["gate"]["outcome"], "undecided");
    assert_eq!(document["incomplete_runs"][0]["file"], document["after"][3]);
    assert!(document["gate"]["doubts"][0].as_str().unwrap().contains("SIGSEGV"));
}

#[test]
fn leaving_out_the_kernel_is_no_speedup() {
    let with_kernel = Run { edit: |story| story.profile.run.kernel_mode = true, ..BASE };
    assert_eq!(judge(&[with_kernel], &[BASE]).0, 4);
}

#[test]
fn one_run_of_a_slower_dominant_function_does_not_pass() {
    fn keep_one_line(story: &mut Story) {
        let Story { profile, samples, .. } = story;
        samples.retain(|sample| profile.leaf(sample.stack).offset.0 == 0x20c);
    }
    let alone = |seed, slowdown| [Run { seed, slowdown, edit: keep_one_line, ..BASE }];
    assert_eq!(judge(&alone(0, 10.0), &alone(1, 20.0)), (4, "solve unjudged".into()));
    assert_eq!(judge(&alone(0, 10.0), &alone(1, 10.0)), (0, String::new()));
    // `solve` has 61% of the samples. It grows by about 15%, and the total by less than the limit.
    assert_ne!(judge(&[BASE], &[Run { seed: 1, slowdown: 2.3, ..BASE }]).0, 0);
}

/// The exit status for two sides of `perf stat` runs that differ only in their elapsed seconds.
fn gate_on_seconds(before: &[f64], after: &[f64]) -> i32 {
    let folder = scratch();
    for (name, runs) in [("before", before), ("after", after)] {
        let run = |seconds| {
            format!(
                "\n Performance counter stats for './app':\n\n           2000000      instructions\n\n       \
                 {seconds:.9} seconds time elapsed\n\n"
            )
        };
        fs::write(folder.path().join(name), String::from_iter(runs.iter().map(run))).unwrap();
    }
    let (status, text, _) = gate(folder.path(), "before", "after");
    assert!(text.contains("elapsed time (ms)"), "{text}");
    status
}

#[test]
fn one_short_run_with_no_exit_status_cannot_pass() {
    assert_eq!(gate_on_seconds(&[1.0; 8], &[1.0, 1.0, 0.5, 1.0, 1.0, 1.0, 1.0, 1.0]), 4);
    assert_eq!(gate_on_seconds(&[1.0; 8], &[1.0, 1.0, 0.8, 1.0, 1.0, 1.0, 1.0, 1.0]), 0);
}

/// The exit status and the messages for four runs of each of two texts.
fn gate_on_texts(before: &str, after: &str) -> (i32, String) {
    let folder = scratch();
    for (side, text) in [("before", before), ("after", after)] {
        fs::create_dir(folder.path().join(side)).unwrap();
        (0..4)
            .for_each(|run| fs::write(folder.path().join(format!("{side}/{run}")), text).unwrap());
    }
    let (status, _, messages) = gate(folder.path(), "before", "after");
    (status, messages)
}

#[test]
fn perfs_csv_shows_longer_waits_by_the_cpus_utilized() {
    let csv = |cpus| format!("150.00,msec,task-clock,150000000,100.00,{cpus},CPUs utilized\n");
    assert_eq!(gate_on_texts(&csv("0.986"), &csv("0.980")), (0, String::new()));
    let (status, messages) = gate_on_texts(&csv("0.986"), &csv("0.315"));
    assert!(status == 3 && messages.contains("elapsed time (ms) grew by 213.0%"), "{messages}");
    let (status, messages) = gate_on_texts(&csv("0.003"), &csv("0.001"));
    assert!(status == 4 && messages.contains("count duration_time too"), "{messages}");
    let timed = csv("0.003") + "50000000000,ns,duration_time,50000000000,100.00,,\n";
    assert_eq!(gate_on_texts(&timed, &timed), (0, String::new()));
}

#[test]
fn counts_that_were_not_scaled_cannot_pass() {
    let text = "Performance counter statistics:\n\n  400,000  instructions  # 7.0 M/sec\n\n\
                Total test time: 1.0 seconds.\n";
    let shared =
        format!("{text}simpleperf W a.cpp:9] It seems the number of hardware events are\n");
    assert_eq!([gate_on_texts(text, text).0, gate_on_texts(text, &shared).0], [0, 4]);
}

#[test]
fn elapsed_time_is_judged_as_far_as_the_runs_allow() {
    let steady = [0.201, 0.2, 0.203, 0.202];
    assert_eq!(gate_on_seconds(&steady, &[0.231, 0.23, 0.233, 0.232]), 3);
    assert_eq!(gate_on_seconds(&steady, &[0.211, 0.21, 0.213, 0.212]), 0, "within the limit");
    assert_eq!(
        gate_on_seconds(&steady, &[0.5, 0.5, 0.5, 2.5]),
        3,
        "one very slow run hides nothing"
    );
    assert_eq!(gate_on_seconds(&steady, &[0.2, 0.2, 0.2, 0.3]), 0, "one slow run proves nothing");
    assert_eq!(gate_on_seconds(&steady, &[0.2, 0.7, 0.2, 0.9]), 4, "too noisy for so much growth");
    let disturbed = [0.2, 0.201, 0.26, 0.202, 0.31];
    let slower = [0.23, 0.29, 0.231, 0.24, 0.232];
    assert_eq!(gate_on_seconds(&disturbed, &slower), 3, "slow runs of the base hide nothing");
    let erratic = [0.23, 0.29, 0.26, 0.3, 0.28];
    assert_eq!(gate_on_seconds(&disturbed, &erratic), 4, "no run was as fast as before");
    assert_eq!(gate_on_seconds(&disturbed, &[0.28, 0.2, 0.25, 0.27, 0.3]), 0, "one still is");
    assert_eq!(gate_on_seconds(&[0.2, 0.22], &[0.25, 0.28]), 4);
    assert_eq!(gate_on_seconds(&[0.2], &[0.5]), 4);
    assert_eq!(gate_on_seconds(&[0.2], &[0.21]), 0);
    assert_eq!(gate_on_seconds(&[0.001; 4], &[0.002; 4]), 0, "starting a process varies as much");
}
