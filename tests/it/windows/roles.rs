//! The programs that these tests profile. Each is this test binary, started again in a role.

#![allow(unsafe_code, reason = "the roles ask the system about themselves")]

use std::ffi::{OsString, c_char, c_void};
use std::hint::black_box;
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

const ROLE: &str = "WPERF_TEST_ROLE";

/// What makes the test harness run [`play`] and nothing else.
pub const ARGUMENTS: [&str; 5] =
    ["--ignored", "--exact", "--nocapture", "windows::roles::play", "--"];

#[link(name = "kernel32")]
unsafe extern "system" {
    fn GetCurrentProcess() -> *mut c_void;
    fn GetProcessAffinityMask(process: *mut c_void, own: *mut usize, system: *mut usize) -> i32;
    fn LoadLibraryA(name: *const c_char) -> *mut c_void;
    fn GetProcAddress(library: *mut c_void, name: *const c_char) -> Option<Measure>;
}

type Measure = unsafe extern "C" fn(*const u8) -> usize;

/// Ends a `wperf` command line with this binary in `role`.
pub fn launching<'a>(wperf: &'a mut Command, role: &str) -> &'a mut Command {
    wperf.env(ROLE, role).arg("--").arg(env::current_exe().expect("a path")).args(ARGUMENTS)
}

/// Tells a program that `wperf` will launch which role to play.
pub fn cast<'a>(wperf: &'a mut Command, role: &str) -> &'a mut Command {
    wperf.env(ROLE, role)
}

/// A process that is killed when dropped.
pub struct Running(pub Child);

impl Running {
    /// Starts `program`, which is this binary or a copy, and waits for its first heartbeat.
    pub fn beating(program: &Path, folder: &Path) -> Self {
        let mut command = Command::new(program);
        command.env(ROLE, "beat").args(ARGUMENTS).current_dir(folder).stdout(Stdio::null());
        let running = Self(command.spawn().expect("the role starts"));
        assert!(beats_within(folder, PATIENCE));
        running
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Longer than anything takes on the busiest machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Whether `is_so` comes true within `limit`.
pub fn eventually(limit: Duration, mut is_so: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !is_so() {
        if began.elapsed() > limit {
            return false;
        }
        thread::sleep(Duration::from_millis(20));
    }
    true
}

/// Whether a process in the role `beat` is getting on with its work in `folder`.
pub fn beats_within(folder: &Path, limit: Duration) -> bool {
    let beat = folder.join("beat");
    let _ = fs::remove_file(&beat);
    eventually(limit, || beat.exists())
}

#[inline(never)]
fn hot(rounds: u64) -> u64 {
    let (mut state, mut round) = (black_box(1_u64), 0);
    while round < rounds {
        state ^= state << 13;
        state ^= state >> 7;
        round += 1;
    }
    state
}

#[inline(never)]
fn outer(rounds: u64) -> u64 {
    black_box(hot(black_box(rounds))) / 2
}

#[inline(never)]
fn nap() {
    thread::sleep(Duration::from_secs(1));
    black_box(());
}

fn in_a_late_dll() {
    let text = [vec![b'x'; 1 << 20], vec![0]].concat();
    // SAFETY: the names and the text end in NUL, and `strlen` has this signature.
    unsafe {
        let strlen = GetProcAddress(LoadLibraryA(c"msvcrt.dll".as_ptr()), c"strlen".as_ptr());
        let began = Instant::now();
        while began.elapsed() < Duration::from_secs(1) {
            black_box(strlen.expect("msvcrt has strlen")(text.as_ptr()));
        }
    }
}

fn affinity() -> usize {
    let (mut own, mut system) = (0, 0);
    // SAFETY: the call writes only the two masks.
    unsafe { GetProcessAffinityMask(GetCurrentProcess(), &mut own, &mut system) };
    own
}

fn child(role: &str) -> Child {
    child_with_flags(role, 0)
}

fn child_with_flags(role: &str, creation_flags: u32) -> Child {
    let mut command = Command::new(env::current_exe().expect("a path"));
    command
        .creation_flags(creation_flags)
        .env(ROLE, role)
        .args(ARGUMENTS)
        .spawn()
        .expect("the child starts")
}

#[test]
#[ignore = "the other tests run this as their target"]
fn play() {
    const WORK: u64 = 400_000_000;
    match &*env::var(ROLE).unwrap_or_default() {
        "report" => {
            let words = env::args_os().skip(1 + ARGUMENTS.len()).map(OsString::into_string);
            let words: Vec<_> = words.map(Result::unwrap).collect();
            fs::write(
                "report",
                serde_json::json!({"words": words, "affinity": affinity()}).to_string(),
            )
            .unwrap();
            println!("the child's output");
            eprintln!("the child's error");
            #[allow(clippy::exit, reason = "the status is under test")]
            std::process::exit(7);
        }
        "work" => {
            let worker = thread::Builder::new().name("worker".into()).spawn(|| {
                // On a busy machine, Wine is slow to list the modules of a new process.
                let began = Instant::now();
                while began.elapsed() < Duration::from_secs(2) {
                    black_box(outer(WORK / 10));
                }
            });
            worker.unwrap().join().unwrap();
        }
        "family" => {
            assert!(child("work").wait().unwrap().success());
            in_a_late_dll();
        }
        "breakaway" => {
            const CREATE_BREAKAWAY_FROM_JOB: u32 = 0x0100_0000;
            assert!(child_with_flags("work", CREATE_BREAKAWAY_FROM_JOB).wait().unwrap().success());
        }
        "nap" => nap(),
        "beat" => loop {
            black_box(outer(WORK / 100));
            let _ = fs::write("beat", "");
        },
        "parent" => drop(child("beat").wait()),
        _ => {}
    }
}
