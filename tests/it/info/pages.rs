//! What `list`, `man` and `doctor` show.

use wperf_testkit::run;

use super::{column, json, result, wperf};
use crate::support::failure;

#[test]
fn list_shows_another_cpus_events_metrics_and_groups() {
    let list = json("list --cpu-model neoverse-n1");
    assert_eq!(column(&list["Predefined_Events"], "Alias_Name").len(), 110);
    assert_eq!(column(&list["Predefined_Metrics"], "Metric").len(), 31 + 5);
    assert_eq!(column(&list["Predefined_Groups_of_Metrics"], "Group").len(), 12);

    let text = run(&mut wperf("-l -v LOAD --cpu-model 0x413fd0c1 -E my_load:ab"));
    let expected = "
List of pre-defined events (to be used in -e)

        Alias Name  Raw Index  Event Type         Description
        ==========  =========  ==========         ===========
        my_load        0x00ab  [core PMU event*]  <extra event>

List of supported metrics (to be used in -m)

        Metric           Events               Formula                    Unit                   Description
        ======           ======               =======                    ====                   ===========
        load_percentage  {inst_spec,ld_spec}  ld_spec / inst_spec * 100  percent of operations  Load ";
    assert!(text.starts_with(expected), "{text}");
}

#[test]
fn list_and_doctor_agree_on_whether_there_is_a_pmu() {
    let doctor = json("doctor");
    assert_eq!((&doctor["format"], &doctor["version"]), (&"wperf-doctor".into(), &1.into()));
    let checks = doctor["checks"].as_array().unwrap();
    for check in checks {
        assert_eq!(check["remedy"].is_string(), check["status"] != "ok", "{check}");
    }
    let text = run(&mut wperf("doctor"));
    assert!(column(&doctor["checks"], "name").iter().all(|name| text.contains(name)), "{text}");

    let has_pmu = checks.iter().any(|check| check["name"] == "PMU" && check["status"] != "missing");
    let list = json("list");
    let kinds = column(&list["Predefined_Events"], "Event_Type");
    assert_eq!(kinds.contains(&"[core PMU event]"), has_pmu);
    assert_eq!(column(&list["Predefined_Metrics"], "Metric").contains(&"ipc"), has_pmu);
}

#[test]
fn man_has_windowsperfs_layout() {
    let expected = "
CPU
    neoverse-n2
NAME
    frontend_bound - Front-end bound
EVENTS
    br_mis_pred, cpu_cycles, stall_slot_frontend
DESCRIPTION
    The share of issue slots lost because the front end supplied no work.
FORMULA
    100 * ((stall_slot_frontend - cpu_cycles) / (5 * cpu_cycles) - br_mis_pred /
    cpu_cycles)
UNIT
    percent of slots
";
    assert_eq!(run(&mut wperf("man neoverse-n2-r0p1/frontend_bound")), expected);
    let labels = |name| column(&json(name)["Manual_Results"], "Field_Type").join(" ");
    assert_eq!(labels("man neoverse-n1/ld_spec,ipc"), "CPU NAME DESCRIPTION");
    assert_eq!(labels("man neoverse-n1/MPKI"), "CPU NAME DESCRIPTION METRICS");
}

#[test]
fn a_bare_name_falls_back_to_the_common_events() {
    assert_eq!(result(&json("man ld_spec"), "NAME"), "ld_spec - Loads speculated");
    assert_eq!(result(&json("man sve_inst_spec --cpu-model neoverse-n1"), "CPU"), "armv8-a");
}

#[test]
fn man_fails_in_the_words_that_clients_know() {
    for (arguments, start, hint) in [
        ("man", "no argument(s) specified, specify an", "[CPU/]NAME"),
        ("man z80/ipc", "CPU name: \"z80\" not found, use ", "neoverse-n1"),
        (
            "man ld_spc",
            "\"ld_spc\" not found! Ensure it is compatible with the specified CPU",
            "ld_spec?",
        ),
        ("man neoverse-n1/retiring", "\"retiring\" not found!", "try neoverse-v3/retiring"),
    ] {
        let message = failure(&mut wperf(arguments));
        assert!(
            message.starts_with(&format!("warning: {start}")) && message.contains(hint),
            "{message}"
        );
    }
}
