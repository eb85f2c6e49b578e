//! What /proc shows of a thread without stopping it.

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use super::registers::Syscall;
use crate::linux::procfs::{Stat, Status};
use crate::linux::sys;

/// A thread's files in /proc.
pub struct ThreadFiles {
    stat: ProcFile,
    schedstat: ProcFile,
    syscall: ProcFile,
}

/// What the scheduler has given a thread. It is exact while the thread is not running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Schedstat {
    /// Its nanoseconds on a CPU.
    pub cpu_time: u64,
    /// Its nanoseconds of waiting for one.
    pub runnable: u64,
    /// How many times it has been given one.
    pub timeslices: u64,
}

/// Where a thread waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wait {
    pub pc: u64,
    pub sp: u64,
    /// `None` in a page fault, or a stop.
    pub call: Option<Syscall>,
}

impl ThreadFiles {
    pub fn new(pid: u32, tid: u32) -> Self {
        let file = |name: &str| ProcFile::new(format!("/proc/{pid}/task/{tid}/{name}"));
        Self { stat: file("stat"), schedstat: file("schedstat"), syscall: file("syscall") }
    }

    pub fn stat(&self) -> io::Result<Stat> {
        Stat::parse(self.stat.read(&mut [0; 1024])?).ok_or(io::ErrorKind::InvalidData.into())
    }

    pub fn schedstat(&self) -> Option<Schedstat> {
        let mut buffer = [0; 96];
        let text = str::from_utf8(self.schedstat.read(&mut buffer).ok()?).ok()?;
        let mut numbers = text.split_ascii_whitespace().map(|number| number.parse().ok());
        let [cpu_time, runnable, timeslices] =
            [numbers.next()??, numbers.next()??, numbers.next()??];
        // A kernel that keeps no such statistics may write zeroes.
        (timeslices > 0).then_some(Schedstat { cpu_time, runnable, timeslices })
    }

    /// Its nanoseconds on a CPU.
    pub fn cpu_time(&self) -> u64 {
        let in_ticks = || self.stat().map(|stat| (stat.own.user + stat.own.system).as_nanos());
        self.schedstat().map_or_else(|| in_ticks().unwrap_or(0) as u64, |it| it.cpu_time)
    }

    /// Where it waits, unless it is running.
    pub fn wait(&self) -> io::Result<Option<Wait>> {
        Ok(Wait::parse(self.syscall.read(&mut [0; 256])?))
    }
}

impl Wait {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let mut words = str::from_utf8(bytes).ok()?.split_ascii_whitespace();
        let number = words.next()?.parse().ok()?;
        let hex = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
        let numbers: Vec<u64> = words.map(hex).collect::<Option<_>>()?;
        let (arguments, &[sp, pc]) = numbers.split_last_chunk()?;
        let call = arguments.try_into().ok().map(|arguments| Syscall { number, arguments });
        // A thread that is exiting has no registers.
        (pc != 0).then_some(Self { pc, sp, call })
    }
}

/// Whether tracing a thread could give another one `EINTR`.
///
/// The kernel drops an ignored signal only if the thread that it is addressed to is not traced, and
/// otherwise may wake any thread of the process for it. Signals for a process are addressed to its
/// first thread, and `SIGCHLD` to the thread that made the child.
pub fn is_signal_target(pid: u32, tid: u32, stat: &Stat) -> bool {
    stat.threads > 1 && (pid == tid || !children(pid, tid).is_ok_and(|list| list.is_empty()))
}

/// The IDs of the children that a thread has made.
pub fn children(pid: u32, tid: u32) -> io::Result<String> {
    std::fs::read_to_string(format!("/proc/{pid}/task/{tid}/children"))
}

/// How many times a thread has gone to sleep or stopped.
pub fn sleep_count(tid: u32) -> Option<u64> {
    Status::of(tid).number("voluntary_ctxt_switches:")
}

/// How long a waiting thread, which last ran on `core`, has slept at least. Its `sched` file has the
/// moment on a clock of that core's own, which we can read only from there.
pub fn time_asleep(tid: u32, core: u32) -> Option<Duration> {
    let last_ran = |thread: &str| -> Option<f64> {
        let text = std::fs::read(format!("/proc/{thread}/sched")).ok()?;
        let text = String::from_utf8_lossy(&text);
        let line = text.lines().find(|line| line.starts_with("se.exec_start"))?;
        line.rsplit(' ').next()?.parse().ok().filter(|&milliseconds| milliseconds > 0.0)
    };
    let read_now = || sys::pin(0, &[core]).ok().and_then(|()| last_ran("thread-self"));
    let now = std::thread::scope(|scope| scope.spawn(read_now).join().ok())??;
    Duration::try_from_secs_f64((now - last_ran(&tid.to_string())?) / 1e3).ok()
}

/// The system call that a stopped thread is in.
pub fn current_call(tid: u32) -> Option<Syscall> {
    Wait::parse(&std::fs::read(format!("/proc/{tid}/syscall")).ok()?)?.call
}

/// A file that is read on every tick. It stays open while file descriptors are plentiful, and is
/// otherwise opened for each read, so any number of threads can be followed.
struct ProcFile {
    path: String,
    kept: Option<File>,
}

impl ProcFile {
    fn new(path: String) -> Self {
        let is_plentiful = |file: &File| (file.as_raw_fd() as u64) < sys::open_file_limit() / 2;
        Self { kept: File::open(&path).ok().filter(is_plentiful), path }
    }

    fn read<'a>(&self, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
        let len = match &self.kept {
            Some(file) => file.read_at(buffer, 0)?,
            None => File::open(&self.path)?.read_at(buffer, 0)?,
        };
        Ok(&buffer[..len])
    }
}

/// A thread's signals, as masks.
pub struct Signals {
    /// Those that are pending and not blocked.
    pending: u64,
    ignored: u64,
}

impl Signals {
    pub fn of(tid: u32) -> Self {
        const IGNORED_BY_DEFAULT: u64 =
            bit(libc::SIGCHLD) | bit(libc::SIGCONT) | bit(libc::SIGURG) | bit(libc::SIGWINCH);
        let status = Status::of(tid);
        let mask = |key| status.mask(key).unwrap_or(0);
        Self {
            pending: (mask("SigPnd:") | mask("ShdPnd:")) & !mask("SigBlk:"),
            ignored: mask("SigIgn:") | IGNORED_BY_DEFAULT & !mask("SigCgt:"),
        }
    }

    pub fn ignores(&self, signal: c_int) -> bool {
        self.ignored & bit(signal) != 0
    }

    /// Whether a signal is about to have an effect.
    pub fn is_any_due(&self) -> bool {
        self.pending & !self.ignored != 0
    }
}

const fn bit(signal: c_int) -> u64 {
    1u64.unbounded_shl(signal as u32 - 1)
}
