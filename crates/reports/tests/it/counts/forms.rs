//! The less usual things that perf and simpleperf print.

use wperf_profile::counts::Series;
use wperf_reports::counts::{Error, is_stat_text, read_stat_text};

use super::{counts, listed};

fn table(rows: &str) -> String {
    format!(
        " Performance counter stats for './a':\n\n{rows}\n\n  1,500000000 seconds time elapsed\n"
    )
}

#[track_caller]
fn assert_reads(text: &str, expected: &[&str]) {
    let profile = read_stat_text(text).unwrap();
    assert_eq!(listed(&profile.counts.unwrap(), 0), expected);
    assert_eq!(profile.warnings, [""; 0]);
}

#[test]
fn a_second_comment_carries_its_rows_share() {
    let rows = "\
CPU0     1.234.567      instructions:u     #    0,50  insn per cycle
CPU0                                       #    1,25  stalled cycles per insn  ( +-  0,10% )  (66,50%)
CPU0   <not counted>    cycles                                                 (0,00%)
CPU0          2,50 Joules power/energy-pkg/  #  1,6 /sec";
    let expected = [
        "core 0: instructions:u=1234567@66.50%",
        "core 0: cycles=not counted",
        "core 0: power/energy-pkg/=2500000",
    ];
    assert_reads(&table(rows), &expected);
    assert_eq!(counts(&table(rows)).events[2].unit.as_ref().unwrap().scale, 1e-6);
}

#[test]
fn threads_cgroups_and_events_that_are_counted_twice() {
    let threads = "  Web Content-42     1 234      cs\n  2 pool #1-43    7      cs   #  1.0 /sec";
    assert_reads(&table(threads), &["Web Content-42: cs=1234", "2 pool #1-43: cs=7"]);
    assert_reads(
        &table("  12      cycles                    web   #  1 GHz"),
        &["cgroup web: cycles=12"],
    );
    let twice =
        table("  10      r11   (50.00%)\n  20      r8    (50.00%)\n  30      r11   (49.00%)");
    assert_reads(&twice, &["r11=10@50.00%", "r8=20@50.00%", "r11=30@49.00%"]);
    assert_eq!(counts(&twice).events.len(), 3);
    assert_reads(
        &table("  1708.761321 task-clock   #  11.0 CPUs utilized"),
        &["task-clock=1708761321"],
    );
}

#[test]
fn csv_with_commas_in_its_numbers_and_events() {
    let german = "1,20,msec,task-clock,14,16%,1202453,100,00,0,CPUs utilized\n\
                  77,,cpu/event=0x8,umask=1/u,0,65%,600,49,90,,\n,,,,0,5,stalled cycles per insn\n";
    assert_reads(german, &["task-clock=1200000", "cpu/event=0x8,umask=1/u=77@49.90%"]);
    assert_reads("S0-D0-C1;2;55;;cs;100;100.00;;\n", &["S0-D0-C1: cs=55"]);
    assert_reads(
        "CPU1\t<not supported>\t\tcycles\t0\t100.00\t\t\n",
        &["core 1: cycles=not supported"],
    );
    assert_reads("     1.001364330 9224197  cycles 8012885033 100.00  \n", &["cycles=9224197"]);
    assert_reads("     1.001364330 <not counted>  cycles 0 100.00  \n", &["cycles=not counted"]);
}

#[test]
fn json_that_perf_got_wrong() {
    let line = r#"{"socket" : "S1", "aggregate-number" : 8, "counter-value" : "12,000000", "unit" : "", "event" : "inf", "event-runtime" : 5, "pcnt-running" : 50,00, "#;
    assert_reads(line, &["S1: inf=12@50.00%"]);
    assert_reads(
        &format!(r#"{line}"metric-value" : -nan, "metric-unit" : ""}}"#),
        &["S1: inf=12@50.00%"],
    );
}

#[test]
fn a_summary_is_not_added_to_its_intervals() {
    let human = format!(
        "  1.000000000      5      cs\n  2.000000000      6      cs\n{}",
        table("  11      cs")
    );
    let csv = "1.000000000,5,,cs,1,100.00,,\n2.000000000,6,,cs,1,100.00,,\n summary,11,,cs,2,100.00,,\n11,,cs,2,100.00,,\n";
    for text in [&*human, csv] {
        let counts = counts(text);
        assert_eq!((counts.rounds.len(), listed(&counts, 1)), (2, vec!["cs=6".into()]));
    }
}

#[test]
fn appended_runs_are_repeats_only_if_they_are_alike() {
    let both = counts(&format!("noise 1 2\n{}{}", table("  1      cs"), table("  3      cs")));
    assert_eq!((both.series, listed(&both, 1)), (Series::Repeats, vec!["cs=3".into()]));
    let unlike = read_stat_text(&(table("  1      cs") + &table("  3      cycles")));
    assert!(matches!(unlike, Err(Error::UnlikeRuns { line: 6 })));
}

#[test]
fn events_that_repeat_under_one_heading_are_one_run() {
    let rows = "5,,cs,1,100.00,,\n6,,cs,1,100.00,,\n";
    assert_reads(&format!("# started on Friday\n\n{rows}"), &["cs=5", "cs=6"]);
    assert_eq!(counts(rows).series, Series::Repeats);
}

#[test]
fn a_colon_may_separate_the_fields() {
    let rows = "5::page-faults:u:1000:100.00:9.1:K/sec\n6::sched:sched_switch:1000:100.00::\n";
    assert_reads(rows, &["page-faults:u=5", "sched:sched_switch=6"]);
}

#[test]
fn json_may_be_indented_or_in_an_array() {
    let row = |event, count| serde_json::json!({"counter-value": count, "event": event, "pcnt-running": 100});
    let rows = [row("cs", "5.000000"), row("page-faults", "6.000000")];
    let array = serde_json::json!(rows);
    assert_reads(&format!("[\n{},\n{}\n]\n", rows[0], rows[1]), &["cs=5", "page-faults=6"]);
    for text in
        [format!("{:#}\n{:#}\n", rows[0], rows[1]), format!("{array}"), format!("{array:#}")]
    {
        assert!(is_stat_text(&text), "{text}");
        assert_reads(&text, &["cs=5", "page-faults=6"]);
    }
}

#[test]
fn what_is_cut_or_damaged_is_told_and_never_guessed() {
    let profile =
        read_stat_text(" Performance counter stats for 'a':\n\n  5      cs\n  6      cycl")
            .unwrap();
    assert_eq!(
        (listed(&profile.counts.unwrap(), 0), profile.warnings.len()),
        (vec!["cs=5".into()], 2)
    );
    let profile = read_stat_text(&table("  5      cs\n  1?234?567      cycles")).unwrap();
    assert!(profile.warnings[0].starts_with("Line 4 looks like a count"), "{:?}", profile.warnings);
    let profile = read_stat_text("5,,cs,1,100.00,,\n6,,cycles,1,10").unwrap();
    assert_eq!((profile.counts.unwrap().events.len(), profile.warnings.len()), (1, 1));
    assert!(matches!(read_stat_text(&table("  insn per cycle\n   0.91")), Err(Error::NoCounts)));
    let profile = read_stat_text("5,,cs,1,100.00,,\nn/a,,cycles,1,100.00,,\n").unwrap();
    assert!(profile.warnings[0].starts_with("Line 2 looks like a count"));
    assert!(!is_stat_text("id,name,price\n1,pen,ink,3,4\n"));
}

#[test]
fn simpleperfs_csv_threads_and_intervals() {
    let csv = |count: u32, seconds: u32| {
        format!(
            "Performance counter statistics,\n\
             simpleperf W cmd_stat.cpp:9] It seems the number of hardware events\nis too high.\n\
             Render,Thread,10,11,3,{count},cpu-cycles,1.5,GHz,\n\
             Total test time,{seconds}.000000,seconds,\n"
        )
    };
    let profile = read_stat_text(&(csv(5, 1) + &csv(12, 2))).unwrap();
    assert_eq!(
        profile.warnings[0],
        "simpleperf warned: It seems the number of hardware events is too high."
    );
    assert_eq!(profile.warnings.len(), 2);
    let totals = profile.counts.unwrap();
    assert_eq!(listed(&totals, 1), ["Render,Thread-11 CPU3: cpu-cycles=7"]);
    assert_eq!(totals.rounds[1].duration, 1_000_000_000);
    assert_eq!(counts(&(csv(5, 1) + &csv(12, 1))).series, Series::Repeats);

    let text = "Performance counter statistics:\n\n# thread_name  pid  tid  count  event_name  # count / runtime\n  \
                Pool #2 7  10  12  1,000  cpu-cycles  # 1.5 GHz  (50%)\n\nTotal test time: 1.0 seconds.\n";
    assert_reads(text, &["Pool #2 7-12: cpu-cycles=1000"]);
}

#[cfg(target_os = "linux")]
#[test]
fn the_installed_perf_in_each_form() {
    let Some(perf) = wperf_testkit::program("perf") else { return };
    for form in [
        "-B",
        "-x,",
        "-x;",
        "-j",
        "-r2 --table",
        "-r2 -x,",
        "-I10 --summary",
        "-I10 -x,",
        "-I10 -j",
    ] {
        let mut command = std::process::Command::new(&perf);
        command.args(["stat", "-e", "page-faults,task-clock"]).args(form.split(' '));
        let output = command.args(["sleep", "0.05"]).output().unwrap();
        let text = String::from_utf8_lossy(&output.stderr);
        let profile =
            read_stat_text(&text).unwrap_or_else(|error| panic!("{form}: {error}\n{text}"));
        let counts = profile.counts.unwrap();
        let faults =
            counts.rounds.iter().filter_map(|round| round.blocks[0].counts[0].reading.tally());
        assert!((20..1000).contains(&faults.map(|tally| tally.scaled).sum::<u64>()), "{text}");
        assert_eq!((counts.events.len(), profile.warnings), (2, vec![]), "{text}");
    }
}

#[test]
fn a_pmu_in_brackets_is_no_cgroup() {
    let profile = read_stat_text(&table("     1.234      cas_count_write [uncore_imc_0]")).unwrap();
    assert_eq!(profile.warnings, [""; 0]);
    assert_eq!(profile.counts.unwrap().events[0].name, "uncore_imc_0/cas_count_write/");
}
