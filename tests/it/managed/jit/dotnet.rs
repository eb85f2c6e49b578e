//! .NET.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use wperf_testkit::{run, tool};

use super::{Rig, assert_no_logs_are_left, record};
use crate::managed::rig::{Running, Stacks};

const VARIABLES: [(&str, &str); 2] =
    [("DOTNET_CLI_TELEMETRY_OPTOUT", "1"), ("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1")];

fn only_child(folder: PathBuf) -> PathBuf {
    fs::read_dir(folder).unwrap().next().unwrap().unwrap().path()
}

fn compiled() -> Option<(Rig, PathBuf)> {
    let dotnet = tool("dotnet8/lib/dotnet/dotnet")?;
    let (rig, root) = (Rig::with("Split.cs", include_str!("Split.cs")), dotnet.parent().unwrap());
    let library = only_child(root.join("shared/Microsoft.NETCore.App"));
    let references = ["System.Private.CoreLib", "System.Runtime", "System.Console"];
    run(Command::new(&dotnet)
        .arg(only_child(root.join("sdk")).join("Roslyn/bincore/csc.dll"))
        .args(references.map(|name| format!("-r:{}/{name}.dll", library.display())))
        .args(["-optimize", "-out:Split.dll", "Split.cs"])
        .envs(VARIABLES)
        .current_dir(rig.path()));
    let config =
        r#"{"runtimeOptions":{"framework":{"name":"Microsoft.NETCore.App","version":"8.0.0"}}}"#;
    fs::write(rig.path().join("Split.runtimeconfig.json"), config).unwrap();
    Some((rig, dotnet))
}

#[track_caller]
fn check(stacks: &Stacks) {
    let whole = ["__libc_start", ";Split.Main", "ExecutionContext.Run", ";Split.Round"];
    let calls = ["Heavy", "Light"]
        .map(|it| format!(":[dotnet];Split.{it}:[dotnet];Split.Spin:[dotnet];Split.Tiny"));
    let found: f64 =
        calls.iter().map(|calls| stacks.weight(&[&whole[..], &[calls]].concat())).sum();
    assert!(found > 0.99 * stacks.weight(&[";Split.Tiny"]), "{}", stacks.0);
}

#[test]
fn stacks_are_whole_through_precompiled_and_frameless_methods() {
    let Some((rig, dotnet)) = compiled() else { return };
    for flags in ["", "-e cpu-clock -F 2000"] {
        run(record(&rig, flags).envs(VARIABLES).arg(&dotnet).args(["Split.dll", "6"]));
        let stacks = rig.stacks("mixed");
        check(&stacks);
        stacks.assert_three_to_one(&[";Split.Heavy"], &[";Split.Light"]);
        assert_no_logs_are_left(&rig, None);
    }

    let mut command = Command::new(dotnet);
    // A process that is killed leaves its socket.
    command.args(["Split.dll", "1000"]).envs(VARIABLES).env("TMPDIR", rig.path());
    let mut target = rig.start(&mut command);
    let pid = target.0.id();
    check(&rig.attach(&mut target, ""));
    let logs = || {
        fs::read_to_string(format!("/proc/{pid}/maps")).unwrap().matches(".dump (deleted)").count()
    };
    let before = logs();

    // A recorder that is killed cannot end the log, so the next one must.
    let killed = Running(rig.wperf(&format!("sample -q --managed --pid {pid}")).spawn().unwrap());
    let deadline = Instant::now() + Duration::from_secs(50);
    while logs() == before {
        assert!(Instant::now() < deadline);
        std::thread::sleep(Duration::from_millis(50));
    }
    drop(killed);
    check(&rig.attach(&mut target, ""));
    assert_no_logs_are_left(&rig, Some(pid));
}
