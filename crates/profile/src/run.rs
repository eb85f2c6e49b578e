//! The facts of a run: what ran, where, how it ended and what was lost.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::ModuleId;

/// The facts of one run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    /// The program that recorded it, with its version, such as `wperf 0.1.0` or `perf 6.1.0`.
    pub recorder: String,
    /// How it was measured, such as `perf_event` or `ptrace timer`.
    pub backend: String,
    /// The machine.
    pub host: Host,
    /// The target's program and arguments. Empty when the whole system was measured.
    pub command: Vec<String>,
    /// The ID or the name by which a running process was chosen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attached_to: Option<String>,
    /// The target's executable, whose functions reports show with no module suffix.
    pub main_module: Option<ModuleId>,
    /// Whether every process was sampled, so that reports begin with the busiest.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub system_wide: bool,
    /// The cores that were measured. Empty means all.
    pub cores: Vec<u32>,
    /// Whether time in the kernel was measured.
    pub kernel_mode: bool,
    /// The symbol at which the kernel's mapping starts, such as `_stext`, if the source says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel_symbol: Option<String>,
    /// Whether samples have call stacks.
    pub call_stacks: bool,
    /// Whether its branch records leave out conditional branches, as `-j any_call` does.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub filters_branches: bool,
    /// When it began, in nanoseconds since 1970.
    pub started: Option<u64>,
    /// How it ended.
    pub outcome: Outcome,
    /// What was not recorded.
    pub losses: Losses,
}

/// The machine that was measured. Text is empty where the source does not say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    /// Its host name.
    pub name: String,
    /// Its operating system: `linux`, `android` or `windows`.
    pub os: String,
    /// The release of its kernel.
    pub os_release: String,
    /// Its instruction set.
    pub arch: Arch,
    /// Its processor.
    pub cpu: Cpu,
}

/// An instruction set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Arch {
    /// 64-bit Arm.
    Aarch64,
    /// 64-bit x86.
    X86_64,
    /// 32-bit Arm.
    Arm,
    /// 32-bit x86.
    X86,
    /// Any other, or the source does not say.
    #[default]
    #[serde(other)]
    Unknown,
}

impl Arch {
    /// The instruction set that this program was built for.
    pub const NATIVE: Self = if cfg!(target_arch = "aarch64") {
        Self::Aarch64
    } else if cfg!(target_arch = "x86_64") {
        Self::X86_64
    } else {
        Self::Unknown
    };
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Aarch64 => "aarch64",
            Self::X86_64 => "x86_64",
            Self::Arm => "arm",
            Self::X86 => "x86",
            Self::Unknown => "unknown",
        })
    }
}

/// A processor's identity.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cpu {
    /// Its name in words.
    pub description: String,
    /// Its maker.
    pub vendor: String,
    /// Arm's `MIDR_EL1`, with the revision, of the cores that were measured.
    pub midr: Option<u64>,
    /// An x86 CPU's vendor, family, model and stepping, as perf writes them: `GenuineIntel,6,143,8`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpuid: Option<String>,
    /// The number of cores in the machine.
    pub core_count: Option<u32>,
}

/// How a run ended and how long it took. Times are in nanoseconds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    /// What ended it.
    pub ending: Option<Ending>,
    /// The time from the first moment measured to the last.
    pub wall_time: Option<u64>,
    /// The time that the target spent in its own code.
    pub user_time: Option<u64>,
    /// The time that the target spent in the kernel.
    pub system_time: Option<u64>,
    /// The number of page faults that the target took, where the recorder notes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub page_faults: Option<u64>,
    /// How many threads a sampler saw end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_threads: Option<u64>,
}

/// What ended a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// The target exited with this status.
    Exited(i32),
    /// The target was killed by this signal.
    Signalled(i32),
    /// The target ended, and its status is not known.
    Gone,
    /// The time limit passed.
    Timeout,
    /// The user stopped the run.
    Interrupted,
}

/// Saved JSON has a failure only in these words, which [`Ending::of_message`] must keep reading.
impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            // Windows reports a crash as a status such as 0xc0000005.
            Self::Exited(status @ ..0) => write!(f, "the target exited with status {status:#x}"),
            Self::Exited(status) => write!(f, "the target exited with status {status}"),
            Self::Signalled(signal) => {
                write!(f, "the target was killed by signal {signal}")?;
                signal_name(signal).map_or(Ok(()), |name| write!(f, " (SIG{name})"))
            }
            Self::Gone => f.write_str("the target ended"),
            Self::Timeout => f.write_str("the time limit ended the run"),
            Self::Interrupted => f.write_str("the run was interrupted"),
        }
    }
}

impl Ending {
    /// Whether the target crashed, or exited with a status other than 0.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Signalled(_) | Self::Exited(_)) && self != Self::Exited(0)
    }

    /// The failure that is shown as `message`.
    pub fn of_message(message: &str) -> Option<Self> {
        let number = |word: &str| match word.strip_prefix("0x") {
            Some(hex) => u32::from_str_radix(hex, 16).ok().map(u32::cast_signed),
            None => word.parse().ok(),
        };
        let number = message.split(' ').find_map(number)?;
        [Self::Exited(number), Self::Signalled(number)]
            .into_iter()
            .find(|it| it.to_string() == message)
    }
}

/// Linux's names, whichever system reads the recording.
fn signal_name(signal: i32) -> Option<&'static str> {
    let names = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM";
    names.split(' ').nth(usize::try_from(signal).ok()?.checked_sub(1)?)
}

/// What a run failed to record.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Losses {
    /// Samples that were taken, and dropped because a buffer was full.
    pub dropped_samples: u64,
    /// Samples that were kept without their callers, because the recorder was kept waiting.
    pub dropped_stacks: u64,
    /// Times that the kernel paused sampling because the rate was too high.
    pub throttles: u64,
    /// Samples that were stored, and whose part of the file is damaged.
    pub damaged_samples: u64,
}
