//! All that the Windows back ends ask of the system. Tests and the simulator stand in for it.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use wperf_profile::unwind::Registers;
use wperf_profile::{Ending, Host, RuntimeAddress};

use super::etw::Etw;
use super::execution::Execution;
use crate::driver::{Device, Uncore};
use crate::machine;
use crate::target::{Target, TargetError};
use crate::{BackendError, Stop};

/// A Windows machine.
pub trait Platform: Send + Sync {
    /// The machine, as the system describes it.
    fn host(&self) -> Host;

    /// Finds the target, or creates it suspended and pinned to `cores`.
    fn acquire(&self, target: &Target, cores: &[u32]) -> Result<Box<dyn Subject>, BackendError>;

    /// Whether [`Thread::cycles`] and [`Subject::cpu_times`] work. Under Wine they do not.
    fn accounts_cpu_time(&self) -> bool;

    /// The devices that offer the driver's interface.
    fn devices(&self) -> Vec<machine::Device>;

    /// Opens one of [`Self::devices`].
    fn open(&self, device: &machine::Device) -> io::Result<Box<dyn Device>>;

    /// The units beside the cores that Plug and Play knows of.
    fn uncore(&self) -> Uncore;

    /// Its Event Tracing for Windows.
    fn etw(&self) -> Arc<dyn Etw>;

    /// The time since some fixed moment.
    fn now(&self) -> Duration;

    /// Waits, on a high-resolution timer.
    fn sleep(&self, duration: Duration);

    /// Lets the calling thread run ahead of the target, so that it wakes on time.
    fn raise_priority(&self) {}
}

/// What is being measured. Dropping it ends a launched program and its descendants.
pub trait Subject {
    /// The program and, if it was launched, its arguments.
    fn command(&self) -> Vec<String>;

    /// Lets a launched program run. Closing the console from now on requests `stop`.
    fn start(&mut self, stop: &Stop) -> Result<(), TargetError>;

    /// Waits for `limit`, or until the process ends, and then says how it did.
    fn wait(&mut self, limit: Duration) -> Option<Ending>;

    /// The process, and then its living descendants.
    fn processes(&mut self) -> Vec<Arc<dyn Process>>;

    /// The time that they have spent so far.
    fn cpu_times(&self) -> Option<CpuTimes>;

    /// Leaves the descendants of a program that has ended by itself to carry on.
    fn release(&mut self);
}

/// Time on the cores, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuTimes {
    /// In the program's own code.
    pub user: u64,
    /// In the kernel.
    pub system: u64,
}

impl CpuTimes {
    /// The sum of each part.
    #[must_use]
    pub fn saturating_add(self, other: Self) -> Self {
        let user = self.user.saturating_add(other.user);
        Self { user, system: self.system.saturating_add(other.system) }
    }

    /// The difference of each part, or 0.
    #[must_use]
    pub fn saturating_sub(self, other: Self) -> Self {
        let user = self.user.saturating_sub(other.user);
        Self { user, system: self.system.saturating_sub(other.system) }
    }
}

/// A running process.
pub trait Process: Send + Sync {
    /// Its ID.
    fn id(&self) -> u32;

    /// The file name of its executable.
    fn name(&self) -> &str;

    /// How its code runs.
    fn execution(&self) -> Execution {
        Execution::Native
    }

    /// What it has loaded, its executable first. Empty before its loader has run. Once it has
    /// ended, this is the last list that was given.
    fn images(&self) -> Vec<Image>;

    /// Its living threads.
    fn threads(&self) -> Vec<Arc<dyn Thread>>;

    /// Fills as much of `buffer` as can be read at `address`, and returns that length.
    fn read(&self, _address: u64, _buffer: &mut [u8]) -> usize {
        0
    }

    /// When it was created, in nanoseconds since 1970.
    fn started(&self) -> Option<u64> {
        None
    }
}

/// An executable or DLL in the memory of a process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    /// Its file.
    pub path: PathBuf,
    /// Where it begins.
    pub base: RuntimeAddress,
    /// Its length in memory.
    pub size: u64,
}

/// A thread of another process.
pub trait Thread: Send + Sync {
    /// Its ID.
    fn id(&self) -> u32;

    /// Its name, or nothing.
    fn name(&self) -> String;

    /// A number that grows whenever it runs.
    fn cycles(&self) -> Option<u64>;

    /// Where it is now, with up to `stack_size` bytes of its stack. `None` once it has ended.
    /// If any are asked for, `while_held` is shown the result before the thread runs on.
    fn probe(&self, stack_size: usize, while_held: &mut dyn FnMut(&Probe)) -> Option<Probe>;
}

/// A thread at one moment.
#[derive(Clone, Debug, Default)]
pub struct Probe {
    /// Its user-mode registers.
    pub registers: Registers,
    /// Whether the system says that it is inside a system call, working or waiting.
    pub in_system_call: bool,
    /// Whether the system says that it had a core just before.
    pub had_core: bool,
    /// Its memory, upwards from the stack pointer.
    pub stack: Vec<u8>,
    /// The top of its whole stack, if any of that was copied.
    pub stack_end: u64,
}

impl Probe {
    /// Whether it is in a system call, and not working there.
    pub fn is_waiting(&self) -> bool {
        self.in_system_call && !self.had_core
    }
}
