//! The command lines that tell a recording's processes apart.

use super::rig::{Report, Rig};

/// The command line of the process that ran each sample of `function`.
fn commands_of(rig: &Rig, function: &str) -> Vec<String> {
    let recording = rig.recording();
    let command = |sample: &wperf_profile::Sample| {
        let process = recording.profile.threads[sample.thread.unwrap()].process;
        process.map_or(String::new(), |it| recording.profile.processes[it].command.join(" "))
    };
    let mut commands: Vec<_> = recording.samples_in(function).into_iter().map(command).collect();
    commands.dedup();
    commands
}

#[test]
fn each_program_that_a_script_starts_has_its_own() {
    let Some(rig) = Rig::new() else { return };
    std::fs::write(rig.path("script"), "./workload spin=400; exec ./workload spin=401").unwrap();
    for event in ["cpu-clock", "wall-clock"] {
        rig.record(&format!("-e {event} -- sh script"));
        assert_eq!(commands_of(&rig, "spin"), ["./workload spin=400", "./workload spin=401"]);
    }
}

#[test]
fn a_running_process_has_its_own() {
    let Some(rig) = Rig::new() else { return };
    let running = rig.start_workload("announce=ready spin=60000");
    let line = format!("sample --json --data wperf.data --timeout 0.5 --pid {}", running.pid());
    Report::of(&mut rig.wperf(&line));
    let expected = format!("{} announce=ready spin=60000", rig.path("workload").display());
    assert_eq!(commands_of(&rig, "spin"), [expected]);
}

#[test]
fn an_export_of_one_process_holds_nothing_of_the_others() {
    use wperf_testkit::run;

    let Some(rig) = Rig::new() else { return };
    rig.build("secret-tool", &["-DSPIN=secret_work"]);
    let script = "./secret-tool spin=200 announce=secret-word; ./workload spin=200 nap=100";
    std::fs::write(rig.path("script"), script).unwrap();
    rig.record("-e cpu-clock --off-cpu -- sh script");
    let export = |flags: &str| rig.wperf(&format!("export -o - {flags}")).output().unwrap().stdout;
    for format in ["perf", "json", "html"] {
        let tells = |filter| {
            String::from_utf8_lossy(&export(&format!("-f {format} {filter}"))).contains("secret-")
        };
        assert!(tells("") && !tells("--process workload"), "{format}");
    }
    let views = ["--annotate --disassemble", "--view tree", "--view lines"];
    let report = |view: &str, filter: &str| {
        let text = run(&mut rig.wperf(&format!("analyze {view} {filter}")));
        String::from_iter(text.lines().filter(|line| line.contains("spin") || line.contains(".c")))
    };
    let before = views.map(|view| report(view, "--process workload"));
    assert!(format!("{:?}", rig.recording().profile).contains("secret"));
    std::fs::write(rig.path("wperf.data"), export("-f wperf --process workload")).unwrap();
    let kept = rig.recording().profile;
    assert!(!format!("{kept:?}").contains("secret") && !kept.thread_spans.is_empty());
    assert_eq!(views.map(|view| report(view, "")), before);
}
