//! Files that another program saved again, and simpleperf's shared counters.

use wperf_profile::Ending;
use wperf_reports::counts::{Error, read_stat_text};

use super::{counts, listed};

fn quoted(csv: &str, separator: &str) -> String {
    let line = |line: &str| format!("\"{}\"\r\n", line.replace(',', &format!("\"{separator}\"")));
    csv.lines().map(line).collect()
}

#[test]
fn quoting_every_field_changes_nothing() {
    let perf = "# started on Mon\n\n     0.100153798,CPU1,1.65,msec,task-clock,1654518,100.00,0.017,CPUs\n     \
                0.100153798,CPU1,<not counted>,,cs,0,0.00,,\n     0.100153798,,,,,,,,0.5,stalls\n";
    let simpleperf = "Performance counter statistics,\n5,cpu-cycles,1.5,GHz,\n\
                      Total test time,1.000000,seconds,\n";
    for (plain, separator) in [(perf, ","), (perf, ";"), (perf, "\t"), (simpleperf, ",")] {
        let profile = read_stat_text(&quoted(plain, separator)).unwrap();
        assert_eq!((profile.counts, profile.warnings), (Some(counts(plain)), vec![]));
    }
    let terms = r#"77,,"cpu/event=0x8,umask=1/u",600,"49,90",,"#;
    assert_eq!(listed(&counts(terms), 0), ["cpu/event=0x8,umask=1/u=77@49.90%"]);
}

#[test]
fn a_spreadsheet_may_drop_the_zeroes_of_fractions() {
    let plain = "1.000153700,96.90,msec,task-clock,96903197,100.00,0.990,CPUs utilized\n\
                 1.000153700,48,,page-faults,96903197,50.00,10.000,/sec\n\
                 1.000153700,7,,cs,96903197,57.30,,\n";
    let saved = "1.0001537,96.9,msec,task-clock,96903197,100,0.99,CPUs utilized\n\
                 1.0001537,48,,page-faults,96903197,50,10,/sec\n\
                 1.0001537,7,,cs,96903197,57.3,,\n";
    let profile = read_stat_text(saved).unwrap();
    assert_eq!((profile.counts, profile.warnings), (Some(counts(plain)), vec![]));
    assert_eq!(counts(&format!("4 threads processed 1000 64 1.5 MB/s\n{plain}")), counts(plain));
    assert!(read_stat_text("1,Smith,John,1985,42,,\n").is_err());
}

#[test]
fn only_perfs_own_word_of_a_signal_is_an_ending() {
    let ending = |text: &str| read_stat_text(text).unwrap().run.outcome.ending;
    let csv = "5,,cs,1,100.00,,\n";
    let table =
        " Performance counter stats for 'sh -c x':\n\n 5  cs\n\n 1.0 seconds time elapsed\n";
    assert_eq!(ending(&format!("./a: Aborted\n{csv}")), Some(Ending::Signalled(6)));
    assert_eq!(ending(&format!("sh: Broken pipe\n{table}")), Some(Ending::Signalled(13)));
    assert_eq!([csv, table].map(|it| ending(&format!("flush: Broken pipe\n{it}"))), [None; 2]);
}

#[test]
fn a_run_in_another_encoding_is_refused_and_not_lost() {
    let run = "5,,cs,1,100.00,,\r\n6,,cycles,1,100.00,,\r\n";
    let utf16: String = run.chars().flat_map(|c| [c, '\0']).collect();
    assert!(matches!(read_stat_text(&format!("{run}{utf16}")), Err(Error::Encoding(_))));
    assert_eq!(counts(&format!("{run}\u{feff}{run}")).rounds.len(), 2);
}

#[test]
fn simpleperfs_counts_are_scaled_where_it_gives_their_share_and_marked_otherwise() {
    let counts = counts(
        "Performance counter statistics:\n\n  400  cache-misses  # 1.0 M/sec (25%)\n  \
         7  instructions  # 1.0 M/sec\n  3  page-faults  # 1.0 /sec (50%)\n\n\
         Total test time: 1.0 seconds.\n\
         simpleperf W cmd_stat.cpp:9] It seems the number of hardware events are more than\n",
    );
    assert_eq!(listed(&counts, 0), ["cache-misses=1600@25.00%", "instructions=7", "page-faults=3"]);
    assert_eq!(Vec::from_iter(counts.events.iter().map(|it| it.is_unscaled)), [false, true, false]);
}
