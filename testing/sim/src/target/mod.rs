//! The program on the simulated machine. A real process, where there is one, says when it ends.

mod program;
mod real;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use wperf_capture::target::{Target, TargetError};
use wperf_capture::windows::{CpuTimes, Image, Probe, Process, Subject, Thread};
use wperf_capture::{BackendError, Stop};
use wperf_profile::Ending;
use wperf_profile::unwind::Registers;

use self::real::HostProcess;
use crate::Settings;
use crate::workload::{EXCLUDE_KERNEL, Workload};

const FIRST_TID: u32 = 4004;

pub struct SimulatedSubject {
    command: Vec<String>,
    real: Option<HostProcess>,
    process: Option<Arc<SimulatedProcess>>,
}

impl SimulatedSubject {
    pub fn acquire(target: &Target, settings: &Settings) -> Result<Self, BackendError> {
        let named = match target {
            Target::Image(name) => Some(PathBuf::from(name)).filter(|path| path.is_file()),
            _ => target.launch().and_then(|launch| find(Path::new(launch.command.first()?))),
        };
        // A Windows program cannot run here, but its symbols can be used.
        let cannot_run =
            |path: &PathBuf| settings.only_maps_programs || cfg!(unix) && program::is_pe(path);
        let is_only_mapped =
            named.as_ref().is_some_and(cannot_run) || *target == Target::System(None);
        let mut real = if is_only_mapped { None } else { Some(HostProcess::acquire(target)?) };
        let running =
            real.as_mut().filter(|_| target.launch().is_none()).and_then(HostProcess::executable);
        let path = running.or(named).and_then(|path| std::path::absolute(path).ok());
        let shown = || Vec::from_iter(path.iter().map(|path| path.to_string_lossy().into_owned()));
        let command = target.launch().map_or_else(shown, |launch| launch.words());
        Ok(Self {
            command,
            real,
            process: path.map(|path| Arc::new(SimulatedProcess::new(settings.pid, &path))),
        })
    }

    pub fn workload(&self) -> Workload {
        self.process.as_ref().map(|process| process.workload.clone()).unwrap_or_default()
    }
}

fn find(program: &Path) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).filter(|_| program.components().count() == 1);
    folders.map(|folder| folder.join(program)).chain([program.into()]).find(|file| file.is_file())
}

impl Subject for SimulatedSubject {
    fn command(&self) -> Vec<String> {
        self.command.clone()
    }

    fn start(&mut self, _: &Stop) -> Result<(), TargetError> {
        self.real.as_mut().map_or(Ok(()), HostProcess::start)
    }

    fn wait(&mut self, limit: Duration) -> Option<Ending> {
        let Some(real) = &mut self.real else {
            std::thread::sleep(limit);
            return None;
        };
        real.wait(limit)
    }

    fn processes(&mut self) -> Vec<Arc<dyn Process>> {
        self.process.iter().map(|process| process.clone() as _).collect()
    }

    fn cpu_times(&self) -> Option<CpuTimes> {
        None
    }

    fn release(&mut self) {
        self.real.iter_mut().for_each(HostProcess::release);
    }
}

struct SimulatedProcess {
    id: u32,
    name: String,
    image: Image,
    workload: Workload,
    threads: Vec<Arc<dyn Thread>>,
}

impl SimulatedProcess {
    fn new(id: u32, path: &Path) -> Self {
        let (image, workload) = program::load(path);
        let thread = |state| {
            Arc::new(SimulatedThread {
                state,
                workload: workload.clone(),
                probes: AtomicU64::new(1),
            }) as _
        };
        let threads =
            [ThreadState::Busy, ThreadState::Dozing, ThreadState::Asleep, ThreadState::Calling]
                .map(thread)
                .into();
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Self { id, name, image, workload, threads }
    }
}

impl Process for SimulatedProcess {
    fn id(&self) -> u32 {
        self.id
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn images(&self) -> Vec<Image> {
        vec![self.image.clone()]
    }

    fn threads(&self) -> Vec<Arc<dyn Thread>> {
        self.threads.clone()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ThreadState {
    /// Always in its own code.
    Busy,
    /// Runs between any two probes, but is always waiting when probed.
    Dozing,
    /// Suspended in its own code.
    Asleep,
    /// Always at work in a system call.
    Calling,
}

struct SimulatedThread {
    state: ThreadState,
    workload: Workload,
    probes: AtomicU64,
}

impl Thread for SimulatedThread {
    fn id(&self) -> u32 {
        FIRST_TID + 4 * self.state as u32
    }

    fn name(&self) -> String {
        format!("{:?}", self.state).to_lowercase()
    }

    fn cycles(&self) -> Option<u64> {
        Some(if self.state == ThreadState::Asleep {
            1
        } else {
            self.probes.fetch_add(1, Ordering::Relaxed)
        })
    }

    fn probe(&self, _stack_size: usize, _: &mut dyn FnMut(&Probe)) -> Option<Probe> {
        let has_moved = self.state != ThreadState::Dozing;
        let step = self.probes.fetch_add(has_moved.into(), Ordering::Relaxed);
        let pc = self.workload.address(step, EXCLUDE_KERNEL);
        let registers = Registers::new(pc, 0);
        Some(Probe {
            registers,
            in_system_call: matches!(self.state, ThreadState::Dozing | ThreadState::Calling),
            had_core: matches!(self.state, ThreadState::Busy | ThreadState::Calling),
            ..Probe::default()
        })
    }
}
