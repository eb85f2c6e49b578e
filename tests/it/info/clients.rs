//! What WindowsPerf's schemas and clients demand.

use std::fs;
use std::process::Command;

use wperf_testkit::{corpus, program, run, scratch};

use super::{column, json, result, wperf};

#[test]
fn documents_pass_windowsperfs_schemas() {
    let Some(schemas) = corpus("wperf/windowsperf/schemas") else { return };
    let Some(validator) = program("jsonschema") else { return };
    let folder = scratch();
    for (schema, commands) in [
        ("list", &["list", "list --cpu-model c1-ultra -E mine:123"][..]),
        ("test", &["test", "test --cpu-model neoverse-n1 -m imix,l3_cache"]),
        ("man", &["man ld_spec", "man neoverse-n1/ipc", "man neoverse-n1/MPKI"]),
        ("detect", &["detect"]),
        ("version", &["--version"]),
    ] {
        let mut validate = Command::new(&validator);
        for (index, command) in commands.iter().enumerate() {
            let path = folder.path().join(format!("{index}.json"));
            run(wperf(command).arg("-o").arg(&path));
            validate.arg("-i").arg(path);
        }
        run(validate.arg(schemas.join(format!("wperf.{schema}.schema"))));
    }
}

#[test]
fn test_has_windowsperfs_rows_in_its_order() {
    let Some(path) = corpus("wperf/windowsperf/readme/L0388-test.txt") else { return };
    let theirs = fs::read_to_string(path).unwrap();
    let names = theirs.lines().skip(3).filter_map(|line| line.trim().split("  ").next());
    let ours = json("test");
    let mut our_names = column(&ours["Test_Results"], "Test_Name");
    our_names.retain(|name| !name.ends_with("_el1_value"));
    assert_eq!(our_names, names.collect::<Vec<_>>());
}

#[test]
fn test_shows_the_schedule_of_the_machines_counters() {
    let document =
        json("test -e crypto_spec,{vfp_spec,ase_spec} -e /dsu/l3d_cache --config count.period=20");
    assert!(result(&document, "ioctl_events[EVT_CORE].index").starts_with("117,116,119,27"));
    assert!(result(&document, "ioctl_events[EVT_CORE].note").starts_with("(g0),(g0),(e),(p)"));
    assert_eq!(result(&document, "ioctl_events[EVT_DSU].index"), "43");
    assert_eq!(result(&document, "request.ioctl_events [EVT_DSU]"), "True");
    assert_eq!(result(&document, "request.ioctl_events [EVT_DMC_CLK/EVT_DMC_CLKDIV2]"), "False");
    assert_eq!(result(&document, "config.count.period"), "20");
}

/// Arm's VS Code extension runs these four command lines through the shell.
#[cfg(target_os = "linux")]
#[test]
fn the_vs_code_extensions_command_lines_work() {
    let folder = scratch();
    let through_shell = |arguments: &str| {
        let line = format!("\"{}\" {arguments}", env!("CARGO_BIN_EXE_wperf"));
        let output = Command::new("sh").args(["-c", &line]).current_dir(&folder).output().unwrap();
        assert_eq!(
            (output.status.code(), &*String::from_utf8_lossy(&output.stderr)),
            (Some(0), "")
        );
        assert!(output.stdout.len() < 1 << 20, "Node would cut it short");
        serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()
    };
    let version = through_shell("--version --json");
    assert_eq!(column(&version["Version"], "Component"), ["wperf", "perf_event"]);
    assert_eq!(version["Version"][0]["Version"], env!("CARGO_PKG_VERSION"));

    let test = through_shell("test --json");
    let hex =
        |name| usize::from_str_radix(result(&test, name).trim_start_matches("0x"), 16).unwrap();
    let at_once = hex("PMU_CTL_QUERY_HW_CFG [gpc_num]");
    assert!((1..=hex("PMU_CTL_QUERY_HW_CFG [total_gpc_num]")).contains(&at_once));
    assert_eq!(hex("pmu_device.sampling.INTERVAL_DEFAULT"), 0x400_0000);

    let list = through_shell("list -v --json");
    assert!(!column(&list["Predefined_Events"], "Description").contains(&""));
    let names = column(&list["Predefined_Events"], "Alias_Name");
    let events: Vec<&str> =
        names.into_iter().skip_while(|&name| name != "cpu-clock").take(at_once).collect();
    let record = through_shell(&format!(
        "record -e {} -c 0 --timeout 20 --json --annotate -- sh -c \
         'i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done'",
        events.join(",").replacen("cpu-clock", "cpu-clock:1000000", 1),
    ));
    let sections = record["sampling"]["events"].as_array().unwrap();
    let clock = sections.iter().find(|section| section["type"] == "cpu-clock").unwrap();
    assert!(clock["samples"][0]["count"].as_u64() > Some(0) && clock["annotate"].is_array());
}
