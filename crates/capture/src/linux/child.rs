//! Launching a program, and ending it with all its descendants.

use std::ffi::{CString, OsStr};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use wperf_profile::Ending;

use super::procfs::{self, CpuTimes};
use super::{keeper, sys};
use crate::target::{Launch, TargetError};

/// How long a program has to clean up after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);

/// A launched program. It is held just before its exec until [`Child::start`].
/// Dropping it kills it and its descendants.
pub struct Child {
    pid: u32,
    keeper: u32,
    program: PathBuf,
    reports: UnixStream,
    start_signal: Option<UnixStream>,
    /// How it ended, and the time that its exited descendants had used by then.
    exit: Option<(Ending, Option<CpuTimes>)>,
}

impl Child {
    /// Finds the program and makes its process, pinned to `cores` unless there are none.
    pub fn hold(
        launch: &Launch,
        cores: &[u32],
        environment: Option<&[CString]>,
    ) -> Result<Self, TargetError> {
        let name = launch.command.first().map_or(OsStr::new(""), |name| name);
        let program = find_program(name)?;
        let child = Self::fork(launch, &program, environment)
            .map_err(|cause| cannot_start(&program, cause))?;
        if !cores.is_empty() {
            sys::pin(child.pid, cores).map_err(|cause| TargetError::CannotPin { cause })?;
        }
        Ok(child)
    }

    fn fork(launch: &Launch, program: &Path, environment: Option<&[CString]>) -> io::Result<Self> {
        let environment = environment.map(|variables| {
            Vec::from_iter(variables.iter().map(|it| it.as_ptr()).chain([std::ptr::null()]))
        });
        let arguments = launch.command.iter().map(|argument| CString::new(argument.as_bytes()));
        let (reports, keepers_end) = UnixStream::pair()?;
        let (start_signal, targets_end) = UnixStream::pair()?;
        let keeper = keeper::spawn(&keeper::Plan {
            program: &CString::new(program.as_os_str().as_bytes())?,
            arguments: &arguments.collect::<Result<Vec<_>, _>>()?,
            environment: environment.as_deref(),
            divert_output: launch.divert_output,
            redirections: launch.redirections()?,
            reports: keepers_end.as_fd(),
            start_signal: targets_end.as_fd(),
            recorders_ends: [reports.as_fd(), start_signal.as_fd()],
        })?;
        drop((keepers_end, targets_end));
        let program = program.into();
        let mut child =
            Self { pid: 0, keeper, program, reports, start_signal: Some(start_signal), exit: None };
        let pid = i32::from_ne_bytes(read_array(&child.reports)?);
        child.pid = u32::try_from(pid).map_err(|_| io::Error::from_raw_os_error(-pid))?;
        Ok(child)
    }

    /// The program's process ID.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Lets the program run, and returns once its exec is under way.
    pub fn start(&mut self) -> Result<(), TargetError> {
        let Some(mut start_signal) = self.start_signal.take() else { return Ok(()) };
        start_signal.write_all(&[1]).map_err(|cause| cannot_start(&self.program, cause))?;
        // A successful exec closes the socket.
        let Ok(errno) = read_array(&start_signal).map(i32::from_ne_bytes) else { return Ok(()) };
        Err(cannot_start(&self.program, io::Error::from_raw_os_error(errno)))
    }

    /// Becomes readable when the program exits.
    pub fn exit_fd(&self) -> BorrowedFd<'_> {
        self.reports.as_fd()
    }

    /// How the program ended, if it has.
    pub fn ended(&mut self) -> Option<Ending> {
        if self.exit.is_none() && self.has_report(Duration::ZERO) {
            self.exit = Some(self.read_exit().unwrap_or((Ending::Gone, None)));
        }
        self.exit.map(|(ending, _)| ending)
    }

    fn has_report(&self, timeout: Duration) -> bool {
        sys::poll(&mut [sys::readable(self.reports.as_fd())], timeout)
    }

    fn read_exit(&self) -> io::Result<(Ending, Option<CpuTimes>)> {
        let next = || read_array(&self.reports).map(i64::from_ne_bytes);
        let [status, user, system, faults]: keeper::ExitMessage =
            [next()?, next()?, next()?, next()?];
        let ending = ending_of(status as i32);
        let [user, system] = [user, system].map(|time| Duration::from_micros(time as u64));
        Ok((ending, Some(CpuTimes { user, system, page_faults: faults as u64 })))
    }

    /// The living processes among the program and its descendants, orphans included.
    pub fn processes(&self) -> Vec<u32> {
        procfs::descendants(self.keeper)
    }

    /// The CPU time that the program and its descendants have used so far.
    pub fn cpu_times(&self) -> Option<CpuTimes> {
        let of_exited = match self.exit {
            Some((_, times)) => times?,
            None => procfs::stat(self.keeper)?.children,
        };
        Some(of_exited + procfs::cpu_times(&self.processes()))
    }

    /// Leaves alone whatever the program has left running.
    pub fn release(self) {
        // The keeper is gone already if nothing was left.
        let _ = (&self.reports).write_all(&[1]);
    }

    /// Asks the program and its descendants to end.
    fn ask_to_end(&self) {
        for pid in self.processes() {
            // A process may have ended by itself meanwhile, and a stopped one handles no signal.
            let _ = sys::kill(pid, libc::SIGTERM).and_then(|()| sys::kill(pid, libc::SIGCONT));
        }
    }

    /// Asks the program and its descendants to end, and kills those that do not.
    pub fn end(self) {
        self.ask_to_end();
        let deadline = Instant::now() + GRACE;
        // The keeper closes its socket when its last child is gone.
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            if self.has_report(left) && read_array::<1>(&self.reports).is_err() {
                break;
            }
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.reports.shutdown(Shutdown::Write);
        sys::reap(self.keeper);
    }
}

fn read_array<const N: usize>(mut socket: &UnixStream) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    socket.read_exact(&mut bytes).map(|()| bytes)
}

fn cannot_start(program: &Path, cause: io::Error) -> TargetError {
    let remedy = match cause.raw_os_error() {
        Some(libc::ENOEXEC) => "check that it is built for this machine, or begins with a #! line",
        Some(libc::ENOENT) => "install the interpreter or loader that it names",
        Some(libc::EACCES) => "name a file that you may execute (chmod +x)",
        _ => "check that it runs without wperf",
    };
    TargetError::CannotStart { program: program.into(), cause, remedy }
}

/// Looks for a program as a shell does.
fn find_program(name: &OsStr) -> Result<PathBuf, TargetError> {
    let is_path = name.as_bytes().contains(&b'/');
    let candidates: Vec<PathBuf> = if is_path {
        vec![name.into()]
    } else {
        let path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
        std::env::split_paths(&path).map(|folder| folder.join(name)).collect()
    };
    let runs = |path: &&PathBuf| {
        let path_text = CString::new(path.as_os_str().as_bytes());
        path.is_file() && path_text.is_ok_and(|path| sys::may_execute(&path))
    };
    if let Some(found) = candidates.iter().find(runs) {
        return Ok(found.clone());
    }
    match candidates.iter().find(|path| path.is_file() || is_path && path.exists()) {
        Some(found) => Err(cannot_start(found, io::Error::from_raw_os_error(libc::EACCES))),
        None if !is_path && Path::new(name).is_file() => Err(TargetError::NotOnPath(name.into())),
        None => Err(TargetError::NoSuchProgram(name.into())),
    }
}

/// What a status from `wait` says.
pub fn ending_of(status: i32) -> Ending {
    match libc::WIFSIGNALED(status) {
        true => Ending::Signalled(libc::WTERMSIG(status)),
        false => Ending::Exited(libc::WEXITSTATUS(status)),
    }
}
