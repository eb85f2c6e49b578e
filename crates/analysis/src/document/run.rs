//! The facts of a run, as the document gives them.

use serde::Serialize;

/// The facts of one run. Text is empty, and numbers are null, where the source does not say.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Run {
    /// The program that recorded it, with its version.
    pub recorder: String,
    /// How it was measured, such as `perf_event`.
    pub backend: String,
    /// The machine's name.
    pub host: String,
    /// Its operating system and release.
    pub os: String,
    /// Its instruction set: `aarch64`, `x86_64`, `arm`, `x86` or `unknown`.
    pub arch: String,
    /// Its processor.
    pub cpu: String,
    /// The target's program and arguments.
    pub command: Vec<String>,
    /// The cores that were measured. Empty means all.
    pub cores: Vec<u32>,
    /// Whether time in the kernel was measured.
    pub kernel_mode: bool,
    /// Whether samples have call stacks.
    pub call_stacks: bool,
    /// When it began, in seconds since 1970.
    pub started: Option<f64>,
    /// What ended it, in words.
    pub ending: String,
    /// How long it lasted, in seconds.
    pub wall_time: Option<f64>,
    /// The seconds that the target spent in its own code.
    pub user_time: Option<f64>,
    /// The seconds that the target spent in the kernel.
    pub system_time: Option<f64>,
    /// Samples that were dropped while recording, or lost to damage in the file.
    pub lost_samples: u64,
}

impl From<&wperf_profile::Run> for Run {
    fn from(run: &wperf_profile::Run) -> Self {
        let seconds = |time: Option<u64>| time.map(|nanoseconds| nanoseconds as f64 / 1e9);
        let (host, outcome) = (&run.host, &run.outcome);
        Self {
            recorder: run.recorder.clone(),
            backend: run.backend.clone(),
            host: host.name.clone(),
            os: format!("{} {}", host.os, host.os_release).trim().into(),
            arch: host.arch.to_string(),
            cpu: host.cpu.description.clone(),
            command: run.command.clone(),
            cores: run.cores.clone(),
            kernel_mode: run.kernel_mode,
            call_stacks: run.call_stacks,
            started: seconds(run.started),
            ending: outcome.ending.map(|ending| ending.to_string()).unwrap_or_default(),
            wall_time: seconds(outcome.wall_time),
            user_time: seconds(outcome.user_time),
            system_time: seconds(outcome.system_time),
            lost_samples: run.losses.dropped_samples.saturating_add(run.losses.damaged_samples),
        }
    }
}
