//! The jobs of `planted.c`, recorded for real.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use wperf_profile::format;
use wperf_testkit::{compile, run, skip, tool, workspace};

use super::Findings;
use crate::recording::rig::{Rig, Running, is_root};
use crate::support::wperf;

const SOURCE: &str = include_str!("planted.c");

fn line_of(comment: &str) -> usize {
    SOURCE.lines().position(|line| line.ends_with(&format!("// {comment}"))).unwrap() + 1
}

fn build(compiler: &str, flags: &str, output: &Path) -> Option<()> {
    let flags: Vec<_> = flags.split(' ').chain(["-pthread"]).collect();
    compile(compiler, &workspace().join("tests/it/explain/planted.c"), &flags, output)
}

/// A folder with the optimised program in it, as `planted`.
fn rig() -> Option<Rig> {
    static BUILT: OnceLock<Option<PathBuf>> = OnceLock::new();
    let built = BUILT.get_or_init(|| {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("explain-planted");
        build("gcc", "-O2", &path).map(|()| path)
    });
    let rig = Rig::new()?;
    rig.copy(built.as_ref()?, "planted");
    Some(rig)
}

/// Records with the words of `line`, and explains.
#[track_caller]
pub fn explain(rig: &Rig, line: &str) -> Findings {
    run(&mut rig.wperf(&format!("record -q {line}")));
    Findings::of(rig.folder(), &[])
}

#[test]
fn a_clean_loop_gets_its_hot_line_and_nothing_else() {
    let Some(rig) = rig() else { return };
    for flags in ["", "--off-cpu"] {
        let findings = explain(&rig, &format!("{flags} -- ./planted compute"));
        assert_eq!(findings.codes(), ["hot-line"], "{flags}");
        findings.assert_names("hot-line", "mix", line_of("hot line"));
    }
    let text = run(&mut rig.wperf("explain"));
    assert!(text.starts_with("1. One line dominates: ") && text.contains("// hot line"), "{text}");
    let library = wperf::explain(rig.path("wperf.data")).unwrap();
    assert_eq!(library.findings[0].code, wperf::FindingCode::HotLine);

    // Neither a flat profile nor a library's line is one.
    for job in ["flat", "scan"] {
        assert_eq!(explain(&rig, &format!("-- ./planted {job}")).codes(), [""; 0], "{job}");
    }
    let text = run(&mut rig.wperf("explain"));
    assert!(text.starts_with("No finding") && text.ends_with("analyze --annotate wperf.data\n"));
}

#[test]
fn names_stay_text_in_the_next_command() {
    let Some(rig) = rig() else { return };
    let (program, file) = ("./it's $(touch owned)", "-a b;touch owned.data");
    rig.copy("planted", program);
    run(wperf(rig.folder()).args(["record", "-q", "--data", file, "--", program, "allocate"]));
    let findings = Findings::of(rig.folder(), &["--", file]);
    assert!(findings.follow("allocation", rig.folder()).contains("churn"));

    run(wperf(rig.folder()).args(["record", "-q", "--data", file, "--", program, "compute"]));
    let findings =
        Findings::of(rig.folder(), &["--time", "..9.5", "--module", &program[2..], "--", file]);
    assert!(findings.follow("hot-line", rig.folder()).contains("planted.c"));
    assert!(!rig.path("owned").exists() && !rig.path("owned.data").exists());
}

#[test]
fn unoptimized_code_is_found_without_its_binary() {
    let Some(rig) = rig() else { return };
    for (compiler, flags, reason) in [
        ("gcc", "-O0 -gsplit-dwarf", "flags"),
        ("gcc", "-O0 -s", "instructions"),
        ("clang", "-O0", "instructions"),
    ] {
        let Some(()) = build(compiler, flags, &rig.path("slow")) else { return };
        run(&mut rig.wperf("record -q -- ./slow compute"));
        std::fs::remove_file(rig.path("slow")).unwrap();
        let findings = Findings::of(rig.folder(), &[]);
        let detail = &findings.get("unoptimized")["evidence"][0]["detail"];
        assert!(detail.as_str().unwrap().contains(reason), "{compiler} {flags}: {detail}");
        findings.follow("unoptimized", rig.folder());
    }
    let Some(()) = build("clang", "-O2 -fno-omit-frame-pointer", &rig.path("fast")) else { return };
    explain(&rig, "-- ./fast volatiles").assert_clean();
}

#[test]
fn rust_and_go_are_judged_too() {
    let Some(rig) = rig() else { return };
    let rust = "fn main() { let start = std::time::Instant::now(); let mut x = 1u64;
        while start.elapsed().as_millis() < 300 {
            for i in 0..100_000 { x = std::hint::black_box(x ^ x >> 7).wrapping_mul(77).wrapping_add(i); } } }";
    std::fs::write(rig.path("app.rs"), rust).unwrap();
    for (level, is_slow) in [("-Copt-level=0", true), ("-Copt-level=1", false)] {
        let Some(()) = compile("rustc", &rig.path("app.rs"), &[level], &rig.path("app")) else {
            return;
        };
        assert_eq!(explain(&rig, "-- ./app").codes().contains(&"unoptimized"), is_slow, "{level}");
    }
    let Some(go) = tool("readers/bin/go") else { return };
    let source = "package main\nvar x uint64\nfunc main() {\n\
        for i := uint64(0); i < 1e8; i++ { x = (x^x>>7)*77 + i }\n}\n";
    std::fs::write(rig.path("app.go"), source).unwrap();
    for (flags, is_slow) in [
        (["-gcflags=-N -l", "-ldflags="], true),
        (["-gcflags=-N -l", "-ldflags=-s -w"], true),
        (["-gcflags=-l", "-ldflags=-s -w"], false),
    ] {
        let mut build = Command::new(&go);
        build.arg("build").args(flags).args(["-o", "app", "app.go"]).env("CGO_ENABLED", "0");
        run(build
            .env("GOCACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("go-cache"))
            .current_dir(rig.folder()));
        let findings = explain(&rig, "-- ./app");
        assert_eq!(findings.codes().contains(&"unoptimized"), is_slow, "{flags:?}: {findings:?}");
    }
}

#[test]
fn allocation_names_the_callers() {
    let Some(rig) = rig() else { return };
    let findings = explain(&rig, "-g -- ./planted allocate");
    assert_eq!(findings.codes(), ["allocation"]);
    findings.assert_names("allocation", "churn", line_of("allocates"));
    assert!(findings.follow("allocation", rig.folder()).contains("churn"));
    explain(&rig, "-- ./planted namesakes").assert_clean();

    for library in ["libjemalloc.so.2", "libmimalloc.so.2", "libtcmalloc_minimal.so.4"] {
        let path = format!("/usr/lib/{}-linux-gnu/{library}", std::env::consts::ARCH);
        if !Path::new(&path).exists() {
            return skip(library).unwrap_or_default();
        }
        let findings = explain(&rig, &format!("-g -- env LD_PRELOAD={path} ./planted allocate"));
        findings.assert_names("allocation", "churn", line_of("allocates"));
    }
}

/// Without its build ID and its link, a copy of the C library has no debug file.
#[test]
fn a_stripped_c_library_is_read_from_its_instructions() {
    let Some(rig) = rig() else { return };
    let libc = run(Command::new("gcc").arg("-print-file-name=libc.so.6"));
    let sections = ["-R", ".note.gnu.build-id", "-R", ".gnu_debuglink"];
    run(Command::new("objcopy").args(sections).arg(libc.trim()).arg(rig.path("libc.so.6")));
    let explain = |job: &str| explain(&rig, &format!("-- env LD_LIBRARY_PATH=. ./planted {job}"));

    let findings = explain("allocate");
    assert!(findings.get("allocation")["percent"].as_f64().unwrap() > 75.0, "{findings:?}");
    assert!(findings.get("allocation")["evidence"].to_string().contains("unknown:libc.so.6"));
    findings.assert_names("allocation", "churn", line_of("allocates"));
    assert!(explain("copy").get("copying")["evidence"].to_string().contains("unknown:libc.so.6"));
    explain("scan").assert_clean();
}

#[test]
fn copying_names_the_caller() {
    let Some(rig) = rig() else { return };
    let findings = explain(&rig, "-g -- ./planted copy");
    assert_eq!(findings.codes(), ["copying"]);
    findings.assert_names("copying", "duplicate", line_of("copies"));
}

#[test]
fn a_user_finds_the_lock_that_threads_wait_for() {
    let Some(rig) = rig() else { return };
    run(&mut rig.wperf_as_user("record -q --off-cpu -- ./planted contend"));
    let findings = Findings::of(rig.folder(), &[]);
    assert_eq!(findings.codes()[0], "lock-contention");
    findings.assert_names("lock-contention", "teller", line_of("waits for the lock"));
    assert!(findings.follow("lock-contention", rig.folder()).contains("ledger"));

    assert_eq!(explain(&rig, "--off-cpu -- ./planted idle_helpers").codes(), ["hot-line"]);
    // On two busy cores, one thread may finish long before the other.
    explain(&rig, "--off-cpu -c 0 -- ./planted own_locks").assert_clean();
}

#[test]
fn spinning_is_contention_and_a_free_lock_is_not() {
    let Some(rig) = rig() else { return };
    explain(&rig, "-- ./planted spin").assert_names("lock-contention", "on_flag", line_of("spins"));
    let findings = explain(&rig, "-g -- ./planted library_spin");
    assert_eq!(findings.get("lock-contention")["evidence"][0]["function"], "on_spinlock");
    assert!(!explain(&rig, "-- ./planted yield").codes().contains(&"small-system-calls"));
    for job in ["own_spinlocks", "walk"] {
        explain(&rig, &format!("-c 0 -- ./planted {job}")).assert_clean();
    }
}

#[test]
fn one_busy_thread_needs_idle_siblings_and_idle_cores() {
    let Some(rig) = rig() else { return };
    if std::thread::available_parallelism().unwrap().get() < 2 {
        return skip("two cores").unwrap_or_default();
    }
    let findings = explain(&rig, "-- ./planted uneven");
    assert!(findings.follow("one-busy-thread", rig.folder()).contains("planted"));
    // On one core nothing is idle. Equal threads may drift apart on a loaded machine with two.
    explain(&rig, "-c 0 -- ./planted uneven").assert_clean();
    explain(&rig, "-- taskset -c 0 ./planted even").assert_clean();
}

#[test]
fn a_user_learns_what_the_kernel_does_without_its_samples() {
    let Some(rig) = rig() else { return };
    let explain = |job: &str| {
        run(&mut rig.wperf_as_user(&format!("record -q -g -- ./planted {job}")));
        Findings::of(rig.folder(), &[])
    };
    let findings = explain("small_reads");
    assert_eq!(findings.codes(), ["small-system-calls"]);
    findings.assert_names("small-system-calls", "read_in_pieces", line_of("reads"));
    explain("reuse").assert_clean();
    let (large, faults) = (explain("large_reads"), explain("faults"));
    assert_eq!(large.codes(), ["kernel-time"]);
    // In a virtual machine, part of a fault's cost falls on its line.
    assert!(
        matches!(faults.codes()[..], ["page-faults"] | ["page-faults", "hot-line"]),
        "{faults:?}"
    );
    assert!(faults.follow("page-faults", rig.folder()).contains("// faults"));

    if !is_root() {
        return skip("root").unwrap_or_default();
    }
    assert!(large.follow("kernel-time", rig.folder()).contains("read_in_pieces"));
    assert_eq!(Findings::of(rig.folder(), &[]).codes(), ["kernel-time"]);
    self::explain(&rig, "-g -k -- ./planted faults").assert_names(
        "page-faults",
        "touch",
        line_of("faults"),
    );
}

#[test]
fn a_program_that_waits_leads_to_its_waits() {
    let Some(rig) = rig() else { return };
    let findings = explain(&rig, "-- ./planted nap");
    assert_eq!(findings.codes(), ["waiting"]);
    findings.follow("waiting", rig.folder());
    assert_eq!(Findings::of(rig.folder(), &[]).codes(), ["sleep"]);

    let findings = explain(&rig, "--off-cpu -- ./planted child");
    assert!(findings.follow("child-wait", rig.folder()).contains("planted"));

    let mut record = rig.wperf("record -q --off-cpu --timeout 0.4 -- ./planted input");
    let mut recorder = record.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let _open_and_silent = recorder.stdin.take();
    assert!(recorder.wait().unwrap().success());
    Findings::of(rig.folder(), &[]).assert_names("io-wait", "input", line_of("waits for input"));
}

#[test]
fn the_next_command_attaches_to_the_same_process_for_as_long() {
    let Some(rig) = rig() else { return };
    let server = Running::start(Command::new("sleep").arg("60"));
    run(&mut rig.wperf(&format!("sample -q --pid {} --timeout 0.3", server.pid())));
    let findings = Findings::of(rig.folder(), &[]);
    let command = findings.get("waiting")["command"].as_str().unwrap();
    assert!(command.contains(&format!(" --pid {} --timeout ", server.pid())), "{command}");
    assert!(findings.follow("waiting", rig.folder()).contains("sleep"));
}

#[test]
fn counts_and_thin_recordings_say_what_they_can() {
    let Some(rig) = rig() else { return };
    let findings = explain(&rig, "-- ./planted nothing");
    assert_eq!(findings.codes(), ["too-few-samples"]);
    findings.follow("too-few-samples", rig.folder());
    let recording = std::fs::read(rig.path("wperf.data")).unwrap();
    let profile = format::read(&recording, &mut Vec::new()).unwrap();
    assert!(profile.run.outcome.page_faults.is_some_and(|it| (10..10_000).contains(&it)));

    for (job, codes) in [("faults", &["page-faults"][..]), ("nap", &["waiting"]), ("compute", &[])]
    {
        run(&mut rig.wperf(&format!("stat -q -e task-clock --data wperf.data -- ./planted {job}")));
        assert_eq!(Findings::of(rig.folder(), &[]).codes(), codes);
    }
}

#[test]
fn the_how_to_shows_what_its_commands_print() {
    let Some(rig) = Rig::new() else { return };
    let page = std::fs::read_to_string(workspace().join("docs/how-to/explain.md")).unwrap();
    let scripts = page.split("```").filter_map(|block| block.strip_prefix("sh\n"));
    let printed: String = scripts.map(|script| super::shell(script, rig.folder())).collect();
    for shown in ["[unoptimized]", "checksum (labels.c:4): its build flags ask for no optimisation"]
    {
        assert!(printed.contains(shown) && page.contains(shown), "{shown} in {printed}");
    }
}

#[test]
fn threads_that_are_busy_in_the_kernel_are_not_idle() {
    let Some(rig) = rig() else { return };
    let findings = explain(&rig, "-- ./planted busy_in_kernel");
    findings.get("kernel-time");
    // On a busy machine the run is long enough for the kernel's time to be the first thread's own.
    let outcome = rig.recording().profile.run.outcome;
    let had_cores = outcome.wall_time < outcome.system_time;
    assert!(!had_cores || !findings.codes().contains(&"one-busy-thread"), "{:#}", findings.0);
}

#[test]
fn a_filter_changes_shares_only_if_it_drops_samples() {
    let Some(rig) = rig() else { return };
    let whole = explain(&rig, "-- ./planted large_reads");
    let filtered = Findings::of(rig.folder(), &["--time", "..100s"]);
    assert_eq!(filtered.get("kernel-time")["percent"], whole.get("kernel-time")["percent"]);

    explain(&rig, "-- ./planted compute");
    let part = Findings::of(rig.folder(), &["--time", "0.02.."]);
    assert_eq!(part.get("hot-line")["of"], "CPU time outside the kernel");
}
