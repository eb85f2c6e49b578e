//! A target that has been launched or found, from then until the end of the run.

use std::ffi::CString;
use std::fs::File;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use wperf_profile::{Ending, Outcome};

use super::child::{Child, ending_of};
use super::procfs::{self, CpuTimes};
use super::sys;
use crate::Stop;
use crate::machine::sysfs::Sysfs;
use crate::sampling::Request;
use crate::target::{self, Target, TargetError};

/// How often to look for what cannot wake us: a [`Stop`], or the exit of an attached process.
pub const TICK: Duration = Duration::from_millis(20);

/// What is being measured. Dropping it kills a launched program and its descendants.
///
/// Open events on it, then [`start`](Self::start), [`begin`](Self::begin), [`wait`](Self::wait),
/// disable the events, take the [`outcome`](Self::outcome), and [`finish`](Self::finish).
pub struct Subject {
    kind: Kind,
    command: Vec<String>,
    began: Instant,
    times_before: CpuTimes,
}

enum Kind {
    Launched(Child),
    Attached { pid: u32, started: u64, pidfd: Option<File> },
    Nothing,
}

impl Subject {
    /// Checks `cores`, and finds the process or makes one that has not yet run its program.
    pub fn acquire(target: &Target, cores: &[u32]) -> Result<Self, TargetError> {
        Self::acquire_with(target, cores, None)
    }

    /// The same for sampling, where a launched runtime may have to log its code.
    pub fn for_sampling(request: &Request) -> Result<Self, TargetError> {
        let environment = request.managed.then(|| super::jit::environment(request));
        Self::acquire_with(&request.target, &request.cores, environment.as_deref())
    }

    fn acquire_with(
        target: &Target,
        cores: &[u32],
        environment: Option<&[CString]>,
    ) -> Result<Self, TargetError> {
        if !cores.is_empty() {
            target::check_cores(cores, &Sysfs::system().online_cores())?;
        }
        sys::raise_open_file_limit();
        let (kind, command) = match target {
            Target::Launch(launch) | Target::System(Some(launch)) => {
                (Kind::Launched(Child::hold(launch, cores, environment)?), launch.words())
            }
            Target::Process(pid) => attach(*pid).ok_or(TargetError::NoSuchProcess(*pid))?,
            Target::Image(name) => (procfs::find_by_name(name).and_then(attach))
                .ok_or_else(|| TargetError::NoSuchImage(name.clone()))?,
            Target::System(None) => (Kind::Nothing, Vec::new()),
        };
        Ok(Self { kind, command, began: Instant::now(), times_before: CpuTimes::default() })
    }

    /// The process, unless the whole system is measured with no program.
    pub fn pid(&self) -> Option<u32> {
        match &self.kind {
            Kind::Launched(child) => Some(child.pid()),
            Kind::Attached { pid, .. } => Some(*pid),
            Kind::Nothing => None,
        }
    }

    /// The program and its arguments.
    pub fn command(&self) -> &[String] {
        &self.command
    }

    /// The process and its descendants, as they are now.
    pub fn processes(&self) -> Vec<u32> {
        match &self.kind {
            Kind::Launched(child) => child.processes(),
            Kind::Attached { pid, .. } => {
                let tree = [*pid].into_iter().chain(procfs::descendants(*pid));
                // The user may attach to the shell that runs us.
                tree.filter(|&pid| pid != std::process::id()).collect()
            }
            Kind::Nothing => Vec::new(),
        }
    }

    /// The threads of [`Self::processes`].
    pub fn threads(&self) -> Vec<u32> {
        self.processes().into_iter().flat_map(procfs::threads).collect()
    }

    /// Lets a launched program run. Its exec enables the events that wait for one.
    pub fn start(&mut self) -> Result<(), TargetError> {
        let Kind::Launched(child) = &mut self.kind else { return Ok(()) };
        self.began = Instant::now();
        child.start()
    }

    /// Makes the outcome's times count from now. A program that is measured from its exec on has
    /// no need of this.
    pub fn begin(&mut self) {
        self.times_before = self.cpu_times().unwrap_or_default();
        self.began = Instant::now();
    }

    /// When measuring began.
    pub fn began(&self) -> Instant {
        self.began
    }

    /// Becomes readable when a launched program exits.
    pub fn exit_fd(&self) -> Option<BorrowedFd<'_>> {
        match &self.kind {
            Kind::Launched(child) => Some(child.exit_fd()),
            Kind::Attached { .. } | Kind::Nothing => None,
        }
    }

    /// What has ended the run, if anything has. It does not wait.
    pub fn ending(&mut self, deadline: Option<Instant>, stop: &Stop) -> Option<Ending> {
        let exit = match &mut self.kind {
            Kind::Launched(child) => child.ended(),
            Kind::Attached { pid, started, pidfd } => {
                let now = procfs::stat(*pid).filter(|now| now.started == *started);
                if now.as_ref().is_none_or(procfs::Stat::has_exited) {
                    let of_reaped = || pidfd.as_ref().and_then(sys::wait_status);
                    let status = now.and_then(|now| now.wait_status).or_else(of_reaped);
                    // It gets no Ctrl-C of ours, so even after one, all of it was measured.
                    return Some(status.map_or(Ending::Gone, ending_of));
                }
                None
            }
            Kind::Nothing => None,
        };
        // Ctrl-C reaches the program too, which may die of it before our own handler has run.
        if exit == Some(Ending::Signalled(libc::SIGINT)) && !stop.is_requested() {
            std::thread::sleep(TICK);
        }
        let is_late = deadline.is_some_and(|deadline| Instant::now() >= deadline);
        let interrupted = stop.is_requested().then_some(Ending::Interrupted);
        interrupted.or(exit).or(is_late.then_some(Ending::Timeout))
    }

    /// Waits for the process to exit, a stop, or `deadline`, which gives [`Ending::Timeout`].
    pub fn wait(&mut self, deadline: Option<Instant>, stop: &Stop) -> Ending {
        loop {
            if let Some(ending) = self.ending(deadline, stop) {
                return ending;
            }
            let mut exit = self.exit_fd().map(sys::readable);
            sys::poll(exit.as_mut_slice(), until_next_tick(deadline));
        }
    }

    /// How the run went, if it ends now.
    pub fn outcome(&self, ending: Ending) -> Outcome {
        let nanoseconds = |time: Duration| time.as_nanos() as u64;
        let wall_time = Some(nanoseconds(self.began.elapsed()));
        let times = self.cpu_times().map(|times| times.since(self.times_before));
        Outcome {
            ending: Some(ending),
            wall_time,
            user_time: times.map(|times| nanoseconds(times.user)),
            system_time: times.map(|times| nanoseconds(times.system)),
            page_faults: times.map(|times| times.page_faults),
            ended_threads: None,
        }
    }

    fn cpu_times(&self) -> Option<CpuTimes> {
        match &self.kind {
            Kind::Launched(child) => child.cpu_times(),
            Kind::Attached { pid, started, .. } => (procfs::stat(*pid))
                .filter(|now| now.started == *started)
                .map(|_| procfs::cpu_times(&self.processes())),
            Kind::Nothing => None,
        }
    }

    /// After a timeout or a stop, ends a launched program and its descendants, first with SIGTERM.
    pub fn finish(self, ending: Ending) {
        match (self.kind, ending) {
            (Kind::Launched(child), Ending::Timeout | Ending::Interrupted) => child.end(),
            (Kind::Launched(child), _) => child.release(),
            (Kind::Attached { .. } | Kind::Nothing, _) => {}
        }
    }
}

/// How long to sleep before looking at [`Subject::ending`] again.
pub fn until_next_tick(deadline: Option<Instant>) -> Duration {
    deadline.map_or(TICK, |deadline| deadline.saturating_duration_since(Instant::now()).min(TICK))
}

fn attach(id: u32) -> Option<(Kind, Vec<String>)> {
    let pid = procfs::process_of(id)?;
    let pidfd = sys::pidfd(pid).ok();
    let stat = procfs::stat(pid).filter(|stat| !stat.has_exited())?;
    Some((Kind::Attached { pid, started: stat.started, pidfd }, procfs::command(pid)))
}
