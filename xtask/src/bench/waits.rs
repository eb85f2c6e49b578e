//! The cost of recording waits.

use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Result, ensure};

use super::measure::{once, state};
use super::recording::slowdowns;
use super::rig::Rig;
use super::shared_folder::SharedFolder;

const ROUNDS: usize = 21;
/// The switches in a second that the work is sized for.
const RATE: u32 = 50_000;
const TRIAL_STEPS: u64 = 12_000;

/// Two threads take turns through pipes. Its arguments are the number of turns and the steps of work
/// in each, and it writes the seconds that they took.
const TURNS: &str = r#"
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
static int pipes[2][2];
static long turns, steps;
static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}
static void work(void) {
    for (unsigned long step = 0, value = 1; step < steps; step++) {
        value = value * 6364136223846793005ul + 1;
        __asm__ volatile("" : "+r"(value));
    }
}
static void *play(void *side) {
    for (char byte; __atomic_sub_fetch(&turns, 1, __ATOMIC_RELAXED) > 0;) {
        if (read(pipes[!!side][0], &byte, 1) < 0) abort();
        work();
        if (write(pipes[!side][1], &byte, 1) < 0) abort();
    }
    return NULL;
}
int main(int count, char **arguments) {
    pthread_t other;
    turns = atol(arguments[1]), steps = atol(arguments[2]);
    if (pipe(pipes[0]) || pipe(pipes[1]) || write(pipes[0][1], "", 1) < 0) abort();
    double start = now();
    pthread_create(&other, NULL, play, &other);
    play(NULL);
    fprintf(fopen("turns.time", "w"), "%f", now() - start);
}
"#;

pub fn overhead(rig: &Rig) -> Result<()> {
    let folder = SharedFolder::with_program(rig, "turns", TURNS)?;
    let seconds = |words: &[&str], line: String| -> Result<f64> {
        once(folder.command(words).args(line.split(' ')))?;
        Ok(folder.take("turns.time")?.parse()?)
    };
    let alone = |steps: u64| seconds(&["taskset"], format!("-c 0 ./turns {RATE} {steps}"));
    // A turn takes a fixed time for the switch, and some for each step.
    let (bare, with_work) = (alone(0)?, alone(TRIAL_STEPS)?);
    let steps = (TRIAL_STEPS as f64 * (1.0 - bare) / (with_work - bare)) as u64;
    let record = |turns: u32| {
        format!("./wperf record -q --off-cpu -c 0 --data /dev/null -- ./turns {turns} {steps}")
    };
    let bare_records = || -> Result<f64> {
        let flags = "record -q -N -B --no-bpf-event -e dummy:u --switch-events -o turns.perf";
        let mut perf = rig.perf(&format!("{flags} -- taskset -c 0 ./turns {RATE} {steps}"));
        once(perf.current_dir(folder.path()))?;
        Ok(folder.take("turns.time")?.parse()?)
    };
    let users = folder.users()?;
    let (mut plain, mut perfs, mut ours) = (Vec::new(), Vec::new(), vec![Vec::new(); users.len()]);
    for _ in 0..ROUNDS {
        perfs.push(bare_records()?);
        for (index, ((_, wrapper), times)) in users.iter().zip(&mut ours).enumerate() {
            times.push(seconds(wrapper, record(RATE))?);
            // Between the users' runs, so that it is next to both: the machine's speed wanders.
            if index == 0 {
                plain.push(alone(steps)?);
            }
        }
    }
    let slowdown = |times: &[f64]| format!("{:+.1}%", slowdowns(times, &plain)[ROUNDS / 2]);
    let rate = f64::from(RATE) * ROUNDS as f64 / plain.iter().sum::<f64>();
    for ((user, _), times) in users.iter().zip(&ours) {
        let job = format!("Slowdown with `--off-cpu` at {rate:.0} switches a second, as {user}");
        state(
            &format!("{job}, against perf's switch records alone"),
            slowdown(times),
            slowdown(&perfs),
        );
    }
    let memory = |turns: u32| {
        let peak = own_memory(folder.command(&["env"]).args(record(turns).split(' ')))?;
        anyhow::Ok(format!("{peak:.0} MB for {turns} switches"))
    };
    let memory = [4, 40].map(|seconds| memory(seconds * RATE));
    let memory = memory.into_iter().collect::<Result<Vec<_>>>()?.join(", ");
    state("The recorder's memory, with `--off-cpu`, less mapped files", memory, "");
    Ok(())
}

/// The most anonymous memory that a command is seen to have, in MB. Its peak size would include the
/// recording, which it maps to report on it.
fn own_memory(command: &mut Command) -> Result<f64> {
    let (mut child, mut peak) = (command.stderr(Stdio::null()).spawn()?, 0.0f64);
    while child.try_wait()?.is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id()))?;
        let size = status.lines().find_map(|line| line.strip_prefix("RssAnon:"));
        let kilobytes = size.and_then(|size| size.trim_end_matches("kB").trim().parse().ok());
        peak = peak.max(kilobytes.unwrap_or(0.0));
        thread::sleep(Duration::from_millis(20));
    }
    ensure!(child.wait()?.success(), "{command:?} failed");
    Ok(peak * 1024.0 / 1e6)
}
