//! `diff`, on seeded recordings.

pub mod gate;
mod repeats;

use std::fs;
use std::path::Path;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::Value;
use wperf_profile::symbols::SourceLine;
use wperf_testkit::{assert_golden, run, scratch};

use crate::analyze::story::Story;
use crate::support::{self, failure, wperf};

/// How one run of the story goes.
#[derive(Clone, Copy)]
pub struct Run {
    seed: u8,
    /// The factor by which line 4 of `solve` is slower.
    slowdown: f64,
    /// The factor by which the whole machine is slower.
    load: f64,
    /// Whether it is another build, in which `solve` has moved ten lines down.
    rebuilt: bool,
    /// Makes any other difference.
    edit: fn(&mut Story),
}

pub const BASE: Run = Run { seed: 0, slowdown: 1.0, load: 1.0, rebuilt: false, edit: |_| {} };
pub const SLOW_REBUILD: Run = Run { seed: 1, slowdown: 8.0, rebuilt: true, ..BASE };

impl Run {
    /// Draws about 4,000 samples in the story's proportions.
    pub fn save(self, path: &Path) {
        let mut story = Story::of_build(1 + u8::from(self.rebuilt));
        let symbols = story.profile.symbols.get_mut(&story.app).unwrap();
        let shift = if self.rebuilt { 10 } else { 0 };
        symbols.functions[2].declared = Some(SourceLine { file: 0, line: 2 + shift });
        let places = symbols.spans.iter_mut().flat_map(|span| &mut span.chain);
        places.filter_map(|place| place.line.as_mut()).for_each(|line| line.line += shift);

        let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[self.seed; 32]);
        for sample in std::mem::take(&mut story.samples).into_iter().skip(10) {
            let is_slow = story.profile.leaf(sample.stack).offset.0 == 0x20c;
            let chance = 0.02 * self.load * if is_slow { self.slowdown } else { 1.0 };
            let draws = (0..2000).filter(|_| random.random_bool(chance));
            story.samples.extend(draws.map(|_| sample.clone()));
        }
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        story.profile.run.outcome.ending = Some(wperf_profile::Ending::Exited(0));
        (self.edit)(&mut story);
        story.save(path);
    }
}

/// The exit status under `--fail-above 10`, and each verdict that is not `same`.
fn judge(before: &[Run], after: &[Run]) -> (i32, String) {
    let folder = scratch();
    for (side, runs) in [("before", before), ("after", after)] {
        for (index, run) in runs.iter().enumerate() {
            run.save(&folder.path().join(format!("{side}/{index}.data")));
        }
    }
    let flags = ["diff", "before", "after", "--json", "--fail-above", "10"];
    let output = wperf(folder.path()).args(flags).output().unwrap();
    let document: Value = serde_json::from_slice(&output.stdout).unwrap();
    let rows = document["events"][0]["functions"].as_array().unwrap().iter();
    let changed = rows.filter(|row| row["verdict"] != "same");
    let changed =
        changed.map(|row| format!("{} {}", row["symbol"], row["verdict"]).replace('"', ""));
    (output.status.code().unwrap(), changed.collect::<Vec<_>>().join(", "))
}

#[test]
fn a_renamed_program_that_a_script_launched_is_paired() {
    fn launch_as(story: &mut Story, path: &str) {
        let old = std::mem::take(&mut story.profile.modules);
        for (id, module) in old.iter() {
            let path = if id == story.app { path.into() } else { module.path.clone() };
            story.profile.modules.intern(wperf_profile::Module { path, ..module.clone() });
        }
        story.profile.run.main_module = None;
    }
    let before = Run { edit: |story| launch_as(story, "/opt/app-base"), ..BASE };
    let after = Run { edit: |story| launch_as(story, "/opt/app-new"), ..SLOW_REBUILD };
    assert_eq!(judge(&[before], &[after]), (3, "solve:app-new hotter".into()));
}

#[test]
fn a_function_that_had_no_name_is_not_new() {
    let edit = |story: &mut Story| story.profile.symbols.get_mut(&story.app).unwrap().spans.clear();
    let (stripped, named) = ([Run { edit, ..BASE }], [Run { seed: 1, ..BASE }]);
    for (status, verdicts) in [judge(&stripped, &named), judge(&named, &stripped)] {
        assert!(status == 0 && verdicts.contains("solve unjudged"), "{status}: {verdicts}");
    }
}

#[test]
fn a_planted_slowdown_is_found_to_the_line_across_a_rebuild() {
    assert_eq!(judge(&[BASE], &[SLOW_REBUILD]), (3, "solve hotter".into()));

    let folder = scratch();
    BASE.save(&folder.path().join("old.data"));
    SLOW_REBUILD.save(&folder.path().join("new.data"));
    let text =
        run(wperf(folder.path()).args(["diff", "old.data", "new.data", "--fail-above", "200"]));
    assert_golden(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/diff/slowdown.txt"), &text);
}

#[test]
fn a_speedup_makes_nothing_else_look_hotter() {
    let slow = Run { seed: 1, slowdown: 8.0, ..BASE };
    assert_eq!(judge(&[slow], &[BASE]), (0, "solve colder".into()));
}

#[test]
fn two_runs_of_one_program_differ_in_nothing_even_on_a_slower_machine() {
    for seed in 1..10 {
        let load = 0.5 + f64::from(seed) / 8.0;
        let (status, changed) = judge(&[BASE], &[Run { seed, load, ..BASE }]);
        assert_eq!(changed, "", "{seed}");
        // One run cannot tell a slower machine from a slower program.
        assert_eq!(status, if load > 1.1 { 4 } else { 0 }, "{seed}");
    }
}

#[test]
fn several_runs_are_judged_on_cost_against_their_spread() {
    let runs = |seed, loads: [f64; 4]| -> Vec<_> {
        (seed..).zip(loads).map(|(seed, load)| Run { seed, load, ..BASE }).collect()
    };
    let (status, changed) = judge(&runs(0, [1.0; 4]), &runs(4, [1.3; 4]));
    assert!(status == 3 && changed.starts_with("solve hotter, parse hotter"), "{changed}");
    let noisy = judge(&runs(0, [0.7, 1.3, 0.8, 1.2]), &runs(4, [1.0, 1.6, 1.1, 1.5]));
    assert_eq!(noisy, (4, String::new()));
}

#[test]
fn counts_are_judged_where_their_noise_is_known() {
    let folder = scratch();
    let save = |name: &str, instructions: u64, cycles: u64| {
        let text =
            format!("{instructions},,instructions,1000,100.00,,\n{cycles},,cycles,1000,100.00,,\n");
        fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
        fs::write(folder.path().join(name), text).unwrap();
    };
    for (index, cycles) in [990_000, 1_000_000, 1_010_000].into_iter().enumerate() {
        save(&format!("a/{index}.csv"), 2_000_000, cycles);
        save(&format!("b/{index}.csv"), 2_400_000, cycles / 2);
    }
    let verdicts = |before, after| {
        let document = support::json(wperf(folder.path()).args(["diff", before, after, "--json"]));
        [0, 1].map(|row| document["counts"][row]["verdict"].as_str().unwrap().to_owned())
    };
    assert_eq!(verdicts("a/0.csv", "b/0.csv"), ["hotter", "unjudged"]);
    assert_eq!(verdicts("a", "b"), ["hotter", "colder"]);
    assert_eq!(verdicts("a", "a"), ["same", "same"]);

    let error = failure(wperf(folder.path()).args(["diff", "a", "b", "-e", "cycles"]));
    assert!(error.contains("holds only counts"), "{error}");

    BASE.save(&folder.path().join("samples.data"));
    let error = failure(wperf(folder.path()).args(["diff", "samples.data", "a"]));
    assert!(error.contains("no event in common (before: samples of cycle"), "{error}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_real_program_that_touches_more_pages_fails_the_gate() {
    let folder = scratch();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/diff/pages.c");
    for (name, pages) in [("base", 2000), ("again", 2000), ("slow", 3000)] {
        let (program, define) = (folder.path().join(name), format!("-DPAGES={pages}"));
        let Some(()) = wperf_testkit::compile("gcc", &source, &["-O1", &define], &program) else {
            return;
        };
        let flags =
            ["record", "-q", "-e", "page-faults:1", "--data", &format!("{name}.data"), "--"];
        run(wperf(folder.path()).args(flags).arg(program));
    }
    let gate = |after| {
        let flags = ["diff", "base.data", after, "--fail-above", "10"];
        wperf(folder.path()).args(flags).output().unwrap()
    };
    // On a busy machine one run can take much longer than another, which is no regression.
    let again = gate("again.data");
    let is_late = String::from_utf8_lossy(&again.stderr).contains("cannot judge: elapsed time");
    assert_eq!(again.status.code(), Some(if is_late { 4 } else { 0 }), "{again:?}");
    let slow = gate("slow.data");
    assert_eq!(slow.status.code(), Some(3), "{slow:?}");
    let stderr = String::from_utf8_lossy(&slow.stderr);
    let regressions: Vec<_> =
        stderr.lines().filter(|line| line.starts_with("regression")).collect();
    let growth = regressions[0].strip_prefix("regression: page-faults in varying grew by ");
    let growth: f64 = growth.unwrap().trim_end_matches('%').parse().unwrap();
    assert!((growth - 50.0).abs() < 1.0, "{stderr}");
    assert!(regressions.len() == 2 && regressions[1].contains("whole program"), "{stderr}");
}
