//! The files of `-C`, `-E` and `--definitions`.

use std::fs;

use wperf_testkit::{corpus, run, scratch};

use super::{result, wperf, wperf_in};
use crate::support::{failure, json};

/// `text` as editors and shells save it.
fn as_users_save(text: &str) -> [Vec<u8>; 5] {
    let windows = text.replace('\n', "\r\n");
    let marked = format!("\u{feff}{windows}");
    let spaced = text.replace(':', " : ").replace(',', " , ").replace('\n', " \t\n\n  ");
    let little = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
    [windows.into(), marked.into(), spaced.into(), little, big]
}

#[test]
fn files_give_the_same_schedule_however_they_were_saved() {
    let folder = scratch();
    let events = as_users_save("first:0x101,second:102\n# more\nthird:103\n");
    let metrics = as_users_save("café:{first,second}\n# more\nother:{third,r1b}");
    for (events, metrics) in events.into_iter().zip(metrics) {
        fs::write(folder.path().join("e.txt"), events).unwrap();
        fs::write(folder.path().join("c.txt"), metrics).unwrap();
        let document =
            json(&mut wperf_in(folder.path(), "-C c.txt -m café,other test -E e.txt --json"));
        assert!(result(&document, "ioctl_events[EVT_CORE].index").starts_with("257,258,259,27"));
        assert!(
            result(&document, "ioctl_events[EVT_CORE].note").starts_with("(g0,café),(g0,café),(g1")
        );
    }
}

#[test]
fn a_bad_file_is_named_with_its_fault() {
    let folder = scratch();
    fs::write(folder.path().join("bad.txt"), &as_users_save("# fine\n\nwrong\n")[3]).unwrap();
    fs::write(folder.path().join("huge.txt"), vec![b'\n'; (1 << 20) + 1]).unwrap();
    for (arguments, fault) in [
        ("list -C bad.txt", "bad metric in 'bad.txt': line 3: expected NAME:{EVENT,...}"),
        ("list -E bad.txt", "bad event in 'bad.txt': line 3: expected NAME:HEX"),
        ("list -E mine:xyz", "bad -E: 'xyz' is not a hex code"),
        ("list -E missing.txt", "cannot read 'missing.txt'"),
        ("list -C huge.txt", "larger than the limit of 1 MiB"),
        ("list --definitions bad.txt", "cannot use the definitions in 'bad.txt'"),
    ] {
        let message = failure(&mut wperf_in(folder.path(), arguments));
        assert!(message.contains(fault), "{message}");
    }
}

#[test]
fn definitions_bring_arms_full_text() {
    let Some(path) = corpus("arm-pmu/telemetry-solution/neoverse_v2_r0p0_pmu.json") else { return };
    let file: serde_json::Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    for topic in ["ld_spec", "neoverse-v2/ld_spec"] {
        let page = json(wperf("man --json").arg(topic).arg("--definitions").arg(&path));
        assert_eq!(result(&page, "DESCRIPTION"), file["events"]["LD_SPEC"]["description"]);
    }
    let text = run(wperf("man backend_bound --definitions").arg(&path));
    assert!(text.lines().all(|line| line.len() <= 81), "{text}");
    let message = failure(wperf("list --cpu-model neoverse-n1 --definitions").arg(&path));
    assert!(
        message.contains("defines neoverse-v2, but --cpu-model names neoverse-n1"),
        "{message}"
    );
}
