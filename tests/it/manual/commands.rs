//! Runs the `sh` blocks of the manual's pages as they stand, and the README's demo.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use wperf_testkit::{TempDir, compile, program, scratch, workspace};

use crate::browser::tmux::Terminal;

/// The `./app` of the how-tos.
const APP: &str = "
void spin(void) { for (volatile int i = 0; i < 200000000; i++); }
int main(void) { spin(); }
";

/// The blocks of code on a page, each with the words after its opening fence.
fn blocks(page: &str) -> Vec<(String, String)> {
    let text = fs::read_to_string(workspace().join("docs").join(page)).unwrap();
    let blocks = text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    blocks.map(|(kind, code)| (kind.to_owned(), code.to_owned())).collect()
}

/// Runs a page's blocks in turn, and returns what they print.
fn follow(page: &str, folder: &Path) -> String {
    let programs = Path::new(env!("CARGO_BIN_EXE_wperf")).parent().unwrap();
    let path = format!("{}:{}", programs.display(), env::var("PATH").unwrap());
    let mut printed = String::new();
    for (kind, script) in blocks(page) {
        if !kind.starts_with("sh") || kind == "sh terminal" {
            continue;
        }
        let mut shell = Command::new("bash");
        shell.args(["-ec", &script]).current_dir(folder).env("PATH", &path);
        let output = shell.env("BROWSER", "true").env_remove("DEBUGINFOD_URLS").output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        let is_excused = match kind.as_str() {
            // A machine without the hardware must say so.
            "sh needs-pmu" => {
                ["not supported", "machine cannot"].iter().any(|it| stderr.contains(it))
            }
            "sh needs-spe" => stderr.contains("SPE is not supported"),
            // On a busy machine, the gate may find equal programs unequal.
            "sh gate" => matches!(output.status.code(), Some(3 | 4)),
            _ => false,
        };
        assert!(output.status.success() || is_excused, "{script}\n{stderr}");
        printed += &String::from_utf8_lossy(&output.stdout);
    }
    printed
}

#[track_caller]
fn assert_shows(printed: &str, expected: &[&str]) {
    for text in expected {
        assert!(printed.contains(text), "{text} in {printed}");
    }
}

fn folder_with_apps() -> Option<TempDir> {
    let folder = scratch();
    let path = |name| folder.path().join(name);
    fs::write(path("app.c"), APP).unwrap();
    compile("gcc", &path("app.c"), &[], &path("app"))?;
    for copy in ["app-base", "app-branch"] {
        fs::hard_link(path("app"), path(copy)).unwrap();
    }
    Some(folder)
}

#[test]
fn the_tutorial_leads_to_a_verified_fix() {
    let (Some(_), Some(terminal)) = (program("gcc"), Terminal::new()) else { return };
    let folder = scratch();
    let printed = follow("tutorial.md", folder.path());
    assert_shows(&printed, &["Copying memory", "search (maze.c:17)", "memmove(queue"]);
    assert_eq!(printed.matches("1999 steps").count(), 11, "{printed}");
    // After a pause of the machine in one run, the total is not judged.
    let is_gain = |row: &str| row.ends_with("(total)") || row.contains("memmove");
    assert!(printed.lines().any(|row| is_gain(row) && row.contains("colder")), "{printed}");

    // The browser's step comes before the change, so it needs the source as it was.
    let blocks = blocks("tutorial.md");
    let source = blocks[0].1.split("END").nth(1).unwrap().trim_start_matches("'\n");
    fs::write(folder.path().join("maze.c"), source).unwrap();
    let (_, browse) = blocks.iter().find(|(kind, _)| kind == "sh terminal").unwrap();
    let arguments = browse.trim().strip_prefix("wperf ").unwrap();
    terminal.start(&format!("{arguments} {}", folder.path().join("wperf.data").display()));
    terminal.wait_for("visit");
    terminal.press(&["Enter"]);
    let screen = terminal.wait_for("memmove(queue");
    assert!(screen.lines().any(|line| line.starts_with('>') && line.contains(" 17 ")), "{screen}");
    terminal.press(&["q"]);
    terminal.assert_restored();
}

#[test]
fn the_how_tos_work() {
    let (Some(_), Some(_)) = (program("python3"), program("perf")) else { return };
    let pages: [(&str, &[&str], &[&str]); 8] = [
        ("waiting", &["computing", "ledger_lock", "deposit (bank.c:", ";deposit;"], &["waits.svg"]),
        ("explain", &["checksum (labels.c:4)"], &["findings.json"]),
        ("hot-code", &["[unoptimized]", "volatile int i", "<- main"], &["wperf.html"]),
        ("bottleneck", &[], &[]),
        ("regressions", &["(total)", "before: base/1.data and 4 more"], &["diff.html"]),
        ("remote", &["spin"], &["results/hot/perf.data"]),
        ("sharing", &["spin"], &["report.html", "flame.svg", "profile.pb.gz"]),
        ("managed", &["n % divisor", "is_prime"], &["flame.svg"]),
    ];
    for (page, shown, files) in pages {
        let Some(folder) = folder_with_apps() else { return };
        assert_shows(&follow(&format!("how-to/{page}.md"), folder.path()), shown);
        assert!(files.iter().all(|file| folder.path().join(file).exists()), "{page}");
    }
}

#[test]
fn the_cpython_walk_through_works() {
    let Some(_) = program("python3.11d") else { return };
    let folder = scratch();
    let printed = follow("how-to/cpython.md", folder.path());
    assert_shows(&printed, &["task-clock", "x_mul\n", "longobject.c", "disassembled_line"]);
    assert_shows(&printed, &["<- k_mul", "return 10**10**n"]);
    assert!(folder.path().join("wperf.html").exists() && folder.path().join("live.data").exists());
}

#[test]
fn the_demo_shows_hot_functions_with_their_source_and_leaves_no_file() {
    let folder = scratch();
    let report = wperf_testkit::run(crate::support::wperf(folder.path()).arg("demo"));
    for shown in ["wperf::demo::count_primes\n", "candidate % divisor", "top 3 in total"] {
        assert!(report.contains(shown), "{shown} in {report}");
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn the_demo_needs_no_checkout_for_its_source() {
    let hidden = || {
        let mut shell = Command::new("unshare");
        shell.args(["-rm", "sh", "-c", r#"mount -t tmpfs none "$0" && exec "$@""#]);
        shell.arg(workspace().join("src")).env_remove("DEBUGINFOD_URLS");
        shell
    };
    if !hidden().arg("true").output().is_ok_and(|probe| probe.status.success()) {
        wperf_testkit::skip::<()>("permission to make a mount namespace");
        return;
    }
    let report = wperf_testkit::run(hidden().args([env!("CARGO_BIN_EXE_wperf"), "demo"]));
    assert!(report.contains("candidate % divisor"), "{report}");
}
