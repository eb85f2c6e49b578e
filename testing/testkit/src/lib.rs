//! Internal to wperf: what the tests of every crate share.
//!
//! A test that needs something from outside the checkout asks for it here, and returns early on
//! `None`. That prints a visible `SKIPPED` line, or fails the test when `CI=true`. Only the
//! [`corpus`] is optional in CI too, as a clone does not have it.

pub mod x86;

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use proptest::test_runner::{Config, RngSeed};
pub use tempfile::TempDir;

/// Gives up on the current test for want of `what`.
pub fn skip<T>(what: &str) -> Option<T> {
    assert!(env::var("CI").as_deref() != Ok("true"), "CI=true, but {what} is missing");
    print_skipped(what)
}

/// Says that the test is skipped, for want of something that not even CI can install.
pub fn print_skipped<T>(what: &str) -> Option<T> {
    let thread = std::thread::current();
    // The test harness captures `eprintln!`, but not this.
    let _ = writeln!(std::io::stderr(), "SKIPPED {}: needs {what}", thread.name().unwrap_or("?"));
    None
}

/// Finds an outside program, also under Debian's name for LLVM 19's tools (`clang-19`).
pub fn program(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders: Vec<PathBuf> = env::split_paths(&path).chain(["/usr/sbin".into()]).collect();
    [format!("{name}-19"), format!("{name}{}", env::consts::EXE_SUFFIX)]
        .iter()
        .flat_map(|file| folders.iter().map(move |folder| folder.join(file)))
        .find(|candidate| candidate.is_file())
        .or_else(|| skip(&format!("the program `{name}`")))
}

/// The root of the checkout.
pub fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("testing/testkit").to_owned()
}

/// A path in the corpus of other tools' real files, which is not part of the project. It is required
/// where `WPERF_CORPUS` names its folder, or a `shared` folder stands beside the checkout.
#[track_caller]
pub fn corpus(relative: &str) -> Option<PathBuf> {
    let shared = workspace().join("../shared");
    let root = match env::var_os("WPERF_CORPUS").filter(|folder| !folder.is_empty()) {
        // Tests run in their own crates' folders.
        Some(folder) => workspace().join(folder),
        None if shared.is_dir() => shared.join("corpus"),
        None => return print_skipped("the corpus, whose folder WPERF_CORPUS names"),
    };
    let path = root.join(relative);
    assert!(path.exists(), "the corpus lacks {}", path.display());
    Some(path)
}

/// A file or folder that `.ci/install` puts in the tools folder: `WPERF_TOOLS`, or `target/tools`.
pub fn tool(relative: &str) -> Option<PathBuf> {
    let in_target = || workspace().join("target/tools");
    let path = env::var_os("WPERF_TOOLS").map_or_else(in_target, PathBuf::from).join(relative);
    if path.exists() { Some(path) } else { skip(&format!("`{relative}`, from .ci/install")) }
}

/// A folder that is removed at the end of the test.
pub fn scratch() -> TempDir {
    tempfile::Builder::new().prefix("wperf-test-").tempdir().expect("a temporary folder")
}

/// Runs a command that must succeed, and returns its standard output.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {}\n{stderr}", output.status);
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Compiles `source` with `compiler` and debug information into `output`.
#[track_caller]
pub fn compile(compiler: &str, source: &Path, flags: &[&str], output: &Path) -> Option<()> {
    run(Command::new(program(compiler)?).arg("-g").arg(source).args(flags).arg("-o").arg(output));
    Some(())
}

/// Makes `app.exe` and `app.pdb` in `folder`, for Arm64. The functions `first` and `second` are at
/// 0x1000 and 0x1004, and the time stamp is 7.
pub fn link_pe(folder: &Path) -> Option<()> {
    let (source, object) = (folder.join("app.c"), folder.join("app.obj"));
    std::fs::write(&source, "void first(void) {}\nvoid second(void) {}\n").expect("it is writable");
    let flags = ["--target=aarch64-pc-windows-msvc", "-gcodeview", "-O1", "-c"];
    compile("clang", &source, &flags, &object)?;
    let flags =
        "/debug /nodefaultlib /opt:noref,noicf /entry:first /subsystem:console /timestamp:7";
    run(Command::new(program("lld-link")?)
        .current_dir(folder)
        .args(flags.split(' '))
        .arg("app.obj"));
    Some(())
}

/// Compares `actual` with a checked-in file. `UPDATE_GOLDEN=1` rewrites the file instead.
#[track_caller]
pub fn assert_golden(path: &Path, actual: &str) {
    if env::var_os("UPDATE_GOLDEN").is_some() {
        std::fs::write(path, actual).expect("a writable golden file");
    }
    let expected = std::fs::read_to_string(path).unwrap_or_default();
    assert!(
        actual == expected,
        "{} differs; UPDATE_GOLDEN=1 accepts the new text:\n{actual}",
        path.display()
    );
}

/// Settings for a property test that gives the same cases on every run.
pub fn seeded(cases: u32) -> Config {
    let rng_seed = RngSeed::Fixed(0x0077_7065_7266);
    Config { cases, rng_seed, failure_persistence: None, ..Config::default() }
}
