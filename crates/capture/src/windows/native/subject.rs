//! A launched or attached process, with its descendants.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use windows_sys::Win32::System::Console::{CTRL_CLOSE_EVENT, SetConsoleCtrlHandler};
use windows_sys::core::BOOL;
use wperf_profile::Ending;

use super::launch::Child;
use super::process::{self, NativeProcess};
use crate::target::{Target, TargetError};
use crate::windows::command::names_image;
use crate::windows::{CpuTimes, Process, Subject};
use crate::{BackendError, Stop};

/// How often to look through all the system's processes for the children of an attached one.
const CENSUS: Duration = Duration::from_millis(100);

/// What is being measured.
#[derive(Default)]
pub struct NativeSubject {
    command: Vec<String>,
    child: Option<Child>,
    /// The process, and then its living descendants.
    family: Vec<Arc<NativeProcess>>,
    /// The hosts of their consoles and what those start, which are children but no part of them.
    consoles: Vec<NativeProcess>,
    /// The times of the descendants that have ended.
    departed: CpuTimes,
    last_census: Option<Instant>,
    accounts_cpu_time: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot open process {pid}: {cause}; run wperf as the same user, or as an administrator")]
struct CannotAttach {
    pid: u32,
    cause: io::Error,
}

impl NativeSubject {
    pub fn acquire(
        target: &Target,
        cores: &[u32],
        group_sizes: &[u32],
        accounts_cpu_time: bool,
    ) -> Result<Self, BackendError> {
        let (child, pid) = match target {
            Target::Launch(launch) | Target::System(Some(launch)) => {
                let child = Child::create(launch, cores, group_sizes)?;
                let pid = child.id;
                (Some(child), pid)
            }
            Target::Process(pid) => (None, *pid),
            Target::Image(name) => {
                let found = process::list().into_iter().find(|row| names_image(name, &row.name));
                (None, found.ok_or_else(|| TargetError::NoSuchImage(name.clone()))?.id)
            }
            Target::System(None) => return Ok(Self::default()),
        };
        let process = match NativeProcess::open(pid) {
            Ok(process) if process.wait(Duration::ZERO).is_none() => process,
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                return Err(CannotAttach { pid, cause }.into());
            }
            _ => return Err(TargetError::NoSuchProcess(pid).into()),
        };
        let path = || vec![process.path.to_string_lossy().into_owned()];
        let command = target.launch().map_or_else(path, |launch| launch.words());
        Ok(Self {
            command,
            child,
            family: vec![Arc::new(process)],
            accounts_cpu_time,
            ..Self::default()
        })
    }

    fn member(&self, id: u32) -> Option<&NativeProcess> {
        self.family.iter().find(|process| process.id() == id).map(Arc::as_ref)
    }

    fn forget_the_ended(&mut self) {
        self.consoles.retain(|process| process.wait(Duration::ZERO).is_none());
        let has_ended = |process: &mut Arc<NativeProcess>| process.wait(Duration::ZERO).is_some();
        for process in self.family.extract_if(self.family.len().min(1).., has_ended) {
            self.departed = sum(self.departed, process.times().1);
        }
    }

    fn is_console(&self, id: u32) -> bool {
        self.consoles.iter().any(|process| process.id() == id)
    }

    fn is_new(&self, id: u32) -> bool {
        self.member(id).is_none() && !self.is_console(id)
    }

    fn adopt(&mut self, process: NativeProcess, parent: Option<u32>) {
        if names_image("conhost", process.name()) || parent.is_some_and(|id| self.is_console(id)) {
            self.consoles.push(process);
        } else {
            self.family.push(Arc::new(process));
        }
    }

    fn adopt_from_job(&mut self) {
        let mut ids = self.child.as_ref().map(|child| child.job.process_ids()).unwrap_or_default();
        ids.retain(|&id| self.is_new(id));
        let mut rows = None;
        for process in ids.into_iter().flat_map(NativeProcess::open) {
            // Listing the parents is slow, and is of use only where there is a console.
            let rows =
                (!self.consoles.is_empty()).then(|| &*rows.get_or_insert_with(process::list));
            let row = rows.and_then(|rows| rows.iter().find(|row| row.id == process.id()));
            self.adopt(process, row.map(|row| row.parent));
        }
    }

    fn adopt_by_parent(&mut self) {
        if self.family.is_empty() || self.last_census.is_some_and(|last| last.elapsed() < CENSUS) {
            return;
        }
        self.last_census = Some(Instant::now());
        for row in process::list() {
            // A process that is older than its parent is the child of an earlier holder of that ID.
            if let Some(parent) = self.member(row.parent).filter(|_| self.is_new(row.id))
                && let Ok(process) = NativeProcess::open(row.id)
                && process.times().0 >= parent.times().0
            {
                self.adopt(process, Some(row.parent));
            }
        }
    }
}

fn sum(a: CpuTimes, b: CpuTimes) -> CpuTimes {
    CpuTimes { user: a.user + b.user, system: a.system + b.system }
}

impl Subject for NativeSubject {
    fn command(&self) -> Vec<String> {
        self.command.clone()
    }

    fn start(&mut self, stop: &Stop) -> Result<(), TargetError> {
        stop_on_close(stop);
        let Some(child) = &self.child else { return Ok(()) };
        child.resume().map_err(|cause| TargetError::CannotStart {
            program: child.program.clone(),
            cause,
            remedy: "check that no other program has ended it",
        })
    }

    fn wait(&mut self, limit: Duration) -> Option<Ending> {
        let Some(process) = self.family.first() else {
            std::thread::sleep(limit);
            return None;
        };
        process.wait(limit)
    }

    fn processes(&mut self) -> Vec<Arc<dyn Process>> {
        self.forget_the_ended();
        match self.child {
            Some(_) => self.adopt_from_job(),
            None => self.adopt_by_parent(),
        }
        self.family.iter().map(|process| process.clone() as _).collect()
    }

    fn cpu_times(&self) -> Option<CpuTimes> {
        match &self.child {
            _ if !self.accounts_cpu_time => None,
            Some(child) => child.job.cpu_times(),
            None => {
                Some(self.family.iter().map(|process| process.times().1).fold(self.departed, sum))
            }
        }
    }

    fn release(&mut self) {
        if let Some(child) = &self.child {
            // If this fails, the descendants end with the job, as they do after a timeout.
            let _ = child.job.release();
        }
    }
}

static STOP_ON_CLOSE: Mutex<Option<Stop>> = Mutex::new(None);

/// Windows ends a process as soon as its handler of a closing console returns. Ours holds on, which
/// gives the run a few seconds to release the driver and to finish the recording.
fn stop_on_close(stop: &Stop) {
    extern "system" fn handler(event: u32) -> BOOL {
        if event >= CTRL_CLOSE_EVENT {
            STOP_ON_CLOSE
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .iter()
                .for_each(Stop::request);
            std::thread::sleep(Duration::from_secs(30));
        }
        0
    }
    if STOP_ON_CLOSE.lock().unwrap_or_else(PoisonError::into_inner).replace(stop.clone()).is_none()
    {
        // SAFETY: the handler is a plain function, which lasts as long as the process.
        unsafe { SetConsoleCtrlHandler(Some(handler), 1) };
    }
}
