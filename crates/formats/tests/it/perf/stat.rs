//! `perf stat record`.

use wperf_formats::perf::file::{self, Error, Options};
use wperf_formats::perf::kind;
use wperf_profile::Profile;
use wperf_profile::counts::{Reading, Scope};

use super::assemble::{Records, attr, bytes_of};

fn read(bytes: &[u8]) -> Result<Profile, Error> {
    file::read(bytes, Options::default(), &mut Vec::new())
}

#[test]
fn running_totals_on_cores_become_scaled_intervals() {
    let per_cpu_every_second = bytes_of(&[2, 0, 0, 1, 1000]);
    let mut records = Records::default().raw(kind::STAT_CONFIG, 0, &per_cpu_every_second);
    let attrs = [attr(0, 0, 3), attr(1, 0, 3)];
    assert!(matches!(read(&records.file_of(&attrs)), Err(Error::NoCounts)));
    for (time, [value, enabled, running]) in [(10, [5, 10, 10]), (20, [12, 20, 15])] {
        records = records.raw(kind::STAT, 0, &bytes_of(&[1, 3, value, enabled, running])).raw(
            kind::STAT_ROUND,
            0,
            &bytes_of(&[0, time]),
        );
    }
    let counts = read(&records.file_of(&attrs)).unwrap().counts.unwrap();
    let [first, second] = &counts.rounds[..] else { panic!("{counts:?}") };
    assert_eq!(first.blocks[0].counts[1].reading, Reading::NotSupported);
    assert_eq!((second.start, second.duration, &second.blocks[0].scope), (10, 10, &Scope::Core(3)));
    assert_eq!(second.blocks[0].counts[0].reading.tally().unwrap().scaled, 14);
}

#[cfg(target_os = "linux")]
#[test]
fn the_installed_perf_prints_the_counts_that_are_read() {
    let Some(perf) = wperf_testkit::program("perf") else { return };
    let folder = wperf_testkit::scratch();
    for options in ["-o perf.data", "-o perf.data -I 20 --", "-o -"] {
        let mut command = std::process::Command::new(&perf);
        command.args("stat record -e page-faults:u,task-clock".split(' '));
        command.args(options.split(' ')).args(["sleep", "0.05"]).current_dir(&folder);
        let output = command.output().unwrap();
        let printed = String::from_utf8_lossy(&output.stderr);
        let profile = match options {
            "-o -" => read(&output.stdout),
            _ => read(&std::fs::read(folder.path().join("perf.data")).unwrap()),
        };
        let profile = profile.unwrap_or_else(|error| panic!("{options}: {error}"));
        let faults = |profile: &Profile| -> Vec<_> {
            let counts = profile.counts.as_ref().unwrap();
            assert_eq!(counts.events[0].name, "page-faults:u");
            let firsts = counts.rounds.iter().map(|round| round.blocks[0].counts[0].reading);
            firsts.map(|reading| reading.tally().map(|tally| tally.scaled)).collect()
        };
        let is_counted = faults(&profile).iter().any(Option::is_some);
        assert!(is_counted && profile.warnings.is_empty(), "{options}");
        // To a pipe, perf prints nothing and does not write its command line.
        if options != "-o -" {
            let expected = wperf_reports::counts::read_stat_text(&printed).unwrap();
            assert_eq!(faults(&profile), faults(&expected), "{printed}");
            assert_eq!(profile.run.command, ["sleep", "0.05"]);
        }
    }
}
