//! Timing programs, and printing how two compare.

use std::fmt;
use std::io::Read;
use std::ops::RangeInclusive;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use wait4::Wait4;

const ROUNDS: RangeInclusive<usize> = 3..=15;
/// After this long, no more rounds begin than the fewest.
const ENOUGH: Duration = Duration::from_secs(30);

pub const HEADER: &str = "\
| Job | wperf | Peer | Wall | CPU | Memory |
|---|---|---|---|---|---|";

/// One run of a program, with its children.
pub struct Measured {
    /// In seconds.
    pub wall: f64,
    /// User and system time, in seconds.
    pub cpu: f64,
    /// The peak of resident memory, in megabytes.
    pub memory: f64,
    pub stdout: String,
}

impl fmt::Display for Measured {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3} s, {:.0} MB", self.wall, self.memory)
    }
}

pub fn once(command: &mut Command) -> Result<Measured> {
    let mut errors = tempfile::NamedTempFile::new()?;
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(errors.reopen()?);
    let start = Instant::now();
    let mut child = command.spawn().with_context(|| format!("cannot start {command:?}"))?;
    let mut stdout = Vec::new();
    child.stdout.take().context("no pipe")?.read_to_end(&mut stdout)?;
    let wait4::ResUse { status, rusage } = child.wait4()?;
    let wall = start.elapsed().as_secs_f64();
    ensure!(status.success(), "{command:?}: {status}\n{}", std::io::read_to_string(&mut errors)?);
    Ok(Measured {
        wall,
        cpu: (rusage.utime + rusage.stime).as_secs_f64(),
        memory: rusage.maxrss as f64 / 1e6,
        stdout: String::from_utf8_lossy(&stdout).into(),
    })
}

/// For each command, the run with the median wall time. They take turns, so that a change in the
/// machine's speed falls on all alike.
pub fn medians<const N: usize>(mut commands: [Command; N]) -> Result<[Measured; N]> {
    let (start, mut runs) = (Instant::now(), [const { Vec::new() }; N]);
    for round in 1..=*ROUNDS.end() {
        for (command, runs) in commands.iter_mut().zip(&mut runs) {
            runs.push(once(command)?);
        }
        if ROUNDS.contains(&round) && start.elapsed() > ENOUGH {
            break;
        }
    }
    Ok(runs.map(|mut runs| {
        runs.sort_by(|a, b| a.wall.total_cmp(&b.wall));
        runs.swap_remove(runs.len() / 2)
    }))
}

/// Prints a row of the table. Ratios above 1 are in wperf's favour.
pub fn compare(job: &str, ours: &Measured, peer: &Measured) {
    let [wall, cpu, memory] =
        [peer.wall / ours.wall, peer.cpu / ours.cpu, peer.memory / ours.memory];
    println!("| {job} | {ours} | {peer} | {wall:.1}× | {cpu:.1}× | {memory:.1}× |");
}

/// Prints a row that has no ratios.
pub fn state(job: &str, ours: impl fmt::Display, peer: impl fmt::Display) {
    println!("| {job} | {ours} | {peer} | | | |");
}
