//! `export`, with each format read back by its real reader.

mod readers;

use std::fs;
use std::path::Path;

use schemars::generate::SchemaSettings;
use serde_json::Value;
use wperf_profile::{Caller, Frame, ModuleOffset, Role, Sample, StackEnd};
use wperf_testkit::{TempDir, assert_golden, run, scratch, workspace};

use crate::analyze::story::Story;
use crate::support::{self, failure, wperf};

const HOSTILE: &str = "=cmd(\"a;b\",'c')\n</script><img src=x onerror=alert(1)>&";

/// The story, with `parse` under a name that means harm.
pub fn hostile_story() -> TempDir {
    let (folder, mut story) = (scratch(), Story::new());
    story.profile.symbols.get_mut(&story.app).unwrap().functions[1].name = HOSTILE.into();
    story.save(&folder.path().join("wperf.data"));
    folder
}

fn export(folder: &Path, flags: &str) -> String {
    run(wperf(folder).arg("export").args(flags.split(' ')))
}

fn sum(values: &Value, key: &str) -> u64 {
    values.as_array().unwrap().iter().map(|value| value[key].as_u64().unwrap()).sum()
}

#[test]
fn folded_stacks_have_one_line_for_each_path() {
    let folder = hostile_story();
    let expected = r#"[cut stack];unknown 1
main;=cmd("a,b",'c')\n</script><img src=x onerror=alert(1)>& 20
main;solve 20
main;solve;copy:libcopy.so 14
main;solve;solve;square 40
main;solve;unknown:libcopy.so 5
"#;
    assert_eq!(export(folder.path(), "-f folded --inlines -o -"), expected);
    assert_eq!(
        export(folder.path(), "-f folded -e ld_spec --by weight -o -"),
        "main;solve 10000\n"
    );
}

#[test]
fn a_flame_graph_over_its_limit_keeps_as_many_boxes_as_it_may() {
    let (folder, mut story) = (scratch(), Story::new());
    let frames = [0x100, 0x200].map(|at| Frame {
        module: story.app,
        offset: ModuleOffset(at),
        role: Role::Caller,
    });
    let sample = story.samples[10].clone();
    // The bits of its number give each sample a path of its own.
    story.samples = Vec::from_iter((0..1024_usize).map(|number| {
        let callers = Vec::from_iter((0..120).map(|depth| frames[number >> (depth % 10) & 1]));
        let stack = story.profile.intern_stack(frames[0], &callers, StackEnd::Root);
        Sample { stack, ..sample.clone() }
    }));
    story.save(&folder.path().join("wperf.data"));
    let boxes = export(folder.path(), "-f flamegraph -o -").matches("<g><title>").count();
    assert_eq!(boxes, 100_000);
}

#[test]
fn stacks_too_many_and_deep_to_spell_out_are_refused() {
    let (folder, mut story) = (scratch(), Story::new());
    let frame = |at| Frame { module: story.app, offset: ModuleOffset(at), role: Role::Caller };
    let trunk = story.profile.intern_stack(frame(1), &vec![frame(1); 16_000], StackEnd::Root);
    let sample = story.samples[10].clone();
    story.samples = Vec::from_iter((0..32_000).map(|at| Sample {
        stack: story.profile.push_frame(Caller::Stack(trunk), frame(at)),
        ..sample.clone()
    }));
    story.save(&folder.path().join("wperf.data"));
    for format in ["folded", "pprof", "firefox", "speedscope"] {
        let error = failure(wperf(folder.path()).args(["export", "-f", format, "-o", "out"]));
        assert!(error.contains("spells out each stack"), "{error}");
    }
}

#[test]
fn samples_of_uneven_periods_are_weighed_unless_they_are_asked_for() {
    let (folder, mut story) = (scratch(), Story::new());
    story.samples.drain(..10);
    story.samples.iter_mut().for_each(|sample| sample.weight = 1);
    story.samples[0].weight = 901;
    story.save(&folder.path().join("wperf.data"));
    let total = |flags| -> u64 {
        let folded = export(folder.path(), flags);
        folded.lines().map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    };
    assert_eq!([total("-f folded -o -"), total("-f folded --by samples -o -")], [1000, 100]);
    let firefox: Value = serde_json::from_str(&export(folder.path(), "-f firefox -o -")).unwrap();
    let threads = firefox["threads"].as_array().unwrap().iter();
    let weights = threads.flat_map(|thread| thread["samples"]["weight"].as_array().unwrap());
    assert_eq!(weights.filter_map(Value::as_u64).max(), Some(90));
}

#[test]
fn a_format_of_one_event_says_which_it_took() {
    let output = wperf(hostile_story().path()).args(["export", "-o", "x.svg"]).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(stderr.contains("one event, cycle; choose ld_spec with -e"), "{stderr}");
}

#[test]
fn the_document_adds_up_at_every_level() {
    let folder = hostile_story();
    let document = support::json(wperf(folder.path()).args(["export", "-f", "json", "-o", "-"]));
    let event = &document["events"][0];
    assert_eq!((&event["samples"], &event["tree"]["samples"][0]), (&100.into(), &100.into()));
    assert_eq!(sum(&event["functions"], "samples"), 100);

    let solve = &event["functions"][0];
    let function = &document["functions"][solve["function"].as_u64().unwrap() as usize];
    assert_eq!(function["symbol"], "solve");
    assert_eq!(function["instructions"].as_array().unwrap().len(), 5);
    assert_eq!((sum(&solve["lines"], "samples"), sum(&solve["instructions"], "samples")), (60, 60));
    // Its recursion counts once.
    assert_eq!(solve["total_samples"], 79);

    let worker = &event["activity"]["rows"][0];
    assert_eq!(document["threads"][worker["thread"].as_u64().unwrap() as usize]["name"], "worker");
    assert_eq!(
        (&worker["first_bucket"], worker["samples"].as_array().unwrap().len()),
        (&30.into(), 80)
    );
}

#[test]
fn an_exported_recording_gives_the_same_report() {
    let folder = hostile_story();
    export(folder.path(), "-f wperf -o copy.data");
    let report =
        |file| run(wperf(folder.path()).args(["analyze", file, "--disassemble", "--json"]));
    assert_eq!(report("copy.data"), report("wperf.data"));
}

#[test]
fn a_failed_export_leaves_everything_as_it_was() {
    let folder = hostile_story();
    let path = |name| folder.path().join(name);
    fs::write(path("out.csv"), "precious").unwrap();
    let recording = fs::read(path("wperf.data")).unwrap();
    for (flags, hint) in [
        ("-o out.csv --thread nobody", "no thread"),
        ("-f csv -o ./wperf.data", "is being read"),
        ("-o out.txt", "choose a --format"),
        ("-f csv", "-o FILE"),
    ] {
        assert!(failure(wperf(folder.path()).arg("export").args(flags.split(' '))).contains(hint));
    }
    assert_eq!(fs::read_to_string(path("out.csv")).unwrap(), "precious");
    assert_eq!(fs::read(path("wperf.data")).unwrap(), recording);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}

#[test]
fn the_published_schemas_are_those_of_the_code() {
    let generator = || SchemaSettings::draft07().for_serialize().into_generator();
    for (name, schema) in [
        ("profile", generator().into_root_schema_for::<wperf_render::document::Document>()),
        ("calls", generator().into_root_schema_for::<wperf_render::sampling::OutlineDocument>()),
        (
            "operations",
            generator().into_root_schema_for::<wperf_render::operations::OperationsDocument>(),
        ),
        ("groups", generator().into_root_schema_for::<wperf_render::sampling::GroupsDocument>()),
        ("waits", generator().into_root_schema_for::<wperf_render::sampling::WaitsDocument>()),
        (
            "findings",
            generator().into_root_schema_for::<wperf_render::explain::ExplanationDocument>(),
        ),
        ("diff", generator().into_root_schema_for::<wperf_analysis::diff::Comparison>()),
    ] {
        let path = workspace().join(format!("docs/schemas/{name}.json"));
        assert_golden(&path, &(serde_json::to_string_pretty(&schema).unwrap() + "\n"));
    }
}
