//! The library, as other programs use it.

use std::fs;
use std::path::Path;
use std::process::Command;

use wperf::{Code, Error, Filter, Query, View};
use wperf_profile::{Frame, ModuleOffset, Role, Sample, StackEnd};
use wperf_testkit::{run, scratch};

use crate::analyze::story::Story;
use crate::support::{failure, wperf};

fn shown(profile: &wperf::Profile, query: &Query) -> String {
    let answer = profile.query(query).unwrap();
    let rows = answer.events[0].rows.iter().map(|row| format!("{}={}", row.name, row.cost.samples));
    rows.take(2).collect::<Vec<_>>().join(" ")
}

#[test]
fn an_open_profile_answers_without_its_file() {
    let folder = scratch();
    let path = folder.path().join("a.data");
    Story::new().save(&path);
    let profile = wperf::open(&path).unwrap();
    let narrow = wperf::open_for(&(&path).into(), &Filter::default(), Query::default().needs());
    drop(folder);

    let of_app = Query {
        filter: Filter { threads: vec!["app".into()], ..Filter::default() },
        ..Query::default()
    };
    assert_eq!(shown(&profile, &Query::default()), "solve=60 parse=20");
    assert_eq!(shown(&profile, &of_app), "parse=20");
    assert_eq!(shown(&profile, &Query::of(View::Threads)), "worker=80 app=20");
    assert_eq!(shown(&profile, &Query::of(View::Tree)), "main=99 solve=79");
    let warnings = profile.query(&Query::default()).unwrap().warnings;
    let codes: Vec<_> = warnings.iter().map(|warning| warning.code).collect();
    assert_eq!(codes, [Code::CutStacks, Code::MissingNames, Code::MissingNames]);

    // What was not kept is refused, never answered from the wrong samples.
    let narrow = narrow.unwrap();
    assert_eq!(shown(&narrow, &Query::default()), "solve=60 parse=20");
    for query in [of_app, Query::of(View::Tree), Query::of(View::Threads)] {
        assert!(matches!(narrow.query(&query), Err(Error::SamplesNotKept)), "{query:?}");
    }
}

#[test]
fn the_deepest_real_stack_is_shown_and_an_impossible_one_is_refused() {
    let folder = scratch();
    let save = |depth: usize| {
        let mut story = Story::new();
        let frame = Frame { module: story.app, offset: ModuleOffset(0x20f), role: Role::Caller };
        let stack = story.profile.intern_stack(frame, &vec![frame; depth - 1], StackEnd::Root);
        story.samples = vec![Sample { stack, ..story.samples[0].clone() }];
        story.save(&folder.path().join("wperf.data"));
    };
    save(8192);
    let tree = run(wperf(folder.path()).args(["analyze", "--view", "tree"]));
    assert!(tree.contains("[8191] solve"));
    save(100_000);
    let refusal = failure(wperf(folder.path()).args(["analyze", "--view", "tree"]));
    assert!(refusal.contains("limit of 16384 frames"), "{refusal}");
    assert!(run(wperf(folder.path()).arg("analyze")).contains("solve"));
}

#[test]
fn an_export_replaces_no_recording_for_good() {
    let folder = scratch();
    let path = |name: &str| folder.path().join(name);
    Story::new().save(&path("wperf.data"));
    Story::of_build(2).save(&path("perf.data"));
    let precious = fs::read(path("perf.data")).unwrap();
    for event in ["cycle", "ld_spec", "ld_spec"] {
        run(wperf(folder.path()).args(["analyze", "--export_perf_data", "-e", event]));
    }
    assert_eq!(fs::read(path("perf.data.old")).unwrap(), precious);
    // The third export is the same as the second, so it adds no backup.
    assert!(path("perf.data.2.old").exists() && !path("perf.data.3.old").exists());
}

#[cfg(target_os = "linux")]
#[test]
fn a_failed_run_never_takes_the_place_of_a_finished_recording() {
    let folder = scratch();
    let path = |name: &str| folder.path().join(name);
    Story::new().save(&path("wperf.data.old"));
    let good = fs::read(path("wperf.data.old")).unwrap();
    for left_behind in [&good[..good.len() / 2], &good[..5], &[]] {
        for command in ["record", "stat"] {
            fs::write(path("wperf.data"), left_behind).unwrap();
            run(wperf(folder.path()).args([command, "--data", "wperf.data", "--", "true"]));
            assert_eq!(fs::read(path("wperf.data.old")).unwrap(), good);
            assert!(fs::read(path("wperf.data.unfinished.old")).unwrap().starts_with(&good[..5]));
        }
    }
    let succeeded = fs::read(path("wperf.data")).unwrap();
    for _ in 0..3 {
        run(wperf(folder.path()).args(["record", "--", "false"]));
        assert_eq!(fs::read(path("wperf.data.old")).unwrap(), succeeded);
    }
    for _ in 0..3 {
        run(wperf(folder.path()).args(["record", "-e", "cpu-clock:1000000000", "--", "true"]));
        assert_eq!(fs::read(path("wperf.data.old")).unwrap(), succeeded, "with no samples");
    }
    fs::write(path("notes"), "no recording").unwrap();
    for _ in 0..3 {
        run(wperf(folder.path()).args(["stat", "--data", "notes", "--", "true"]));
    }
    assert_eq!(fs::read(path("notes.old")).unwrap(), b"no recording");
    assert!(path("notes.2.old").exists() && !path("notes.3.old").exists());
    let latest = fs::read(path("wperf.data")).unwrap();
    failure(wperf(folder.path()).args(["stat", "--data", "wperf.data", "--", "./missing"]));
    assert_eq!(fs::read(path("wperf.data")).unwrap(), latest);
}

#[cfg(target_os = "linux")]
#[test]
fn a_run_that_fails_at_once_does_not_replace_one_that_failed_after_its_work() {
    let folder = scratch();
    let mut story = Story::new();
    story.profile.run.outcome.ending = Some(wperf_profile::Ending::Exited(1));
    story.save(&folder.path().join("wperf.data"));
    let useful = fs::read(folder.path().join("wperf.data")).unwrap();
    for _ in 0..3 {
        run(wperf(folder.path()).args(["record", "-F", "100", "--", "false"]));
    }
    assert!(fs::read(folder.path().join("wperf.data.old")).unwrap() == useful);
}

#[test]
fn the_examples_print_figures_with_no_arguments() {
    let (examples, folder) =
        (Path::new(env!("CARGO_BIN_EXE_wperf")).with_file_name("examples"), scratch());
    for (name, expected) in
        [("record", "%  "), ("count", "nanoseconds in all"), ("query", "modules\n")]
    {
        let program = examples.join(name).with_extension(std::env::consts::EXE_EXTENSION);
        // `cargo test` builds them, unless it is told to build only this test.
        if !program.exists() {
            return wperf_testkit::skip("the built examples").unwrap_or_default();
        }
        let printed = run(Command::new(program).current_dir(folder.path()));
        assert!(printed.contains(expected), "{name}: {printed}");
    }
}
