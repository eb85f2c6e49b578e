//! The two processes that a launch forks: the target, and the keeper that is its parent.
//!
//! The keeper adopts whatever the target orphans, so all the target's descendants can always be
//! found. If its socket closes with nothing sent, the recorder has died, and the keeper kills them
//! all. A process group could do neither, and would take the target off its terminal.
//!
//! Both are forks of a program with threads, so nothing here may allocate, lock or unwind.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int};
use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::{io, mem, ptr};

use super::sys::{self, check};

/// What the keeper sends when the target exits: its wait status, the microseconds of user and of
/// system time that its exited descendants have used, and their page faults.
pub type ExitMessage = [i64; 4];

/// What to start, and the far ends of the recorder's two sockets.
pub struct Plan<'a> {
    pub program: &'a CStr,
    pub arguments: &'a [CString],
    /// Its environment, ending in a null, if that is not ours.
    pub environment: Option<&'a [*const c_char]>,
    pub divert_output: bool,
    /// What takes the place of standard input, output and error.
    pub redirections: [Option<File>; 3],
    /// The keeper writes the target's ID (or a negated errno) here, and later an [`ExitMessage`].
    /// A byte from the recorder makes it exit.
    pub reports: BorrowedFd<'a>,
    /// The target waits for a byte here, and writes back the errno if its exec fails.
    pub start_signal: BorrowedFd<'a>,
    /// Copies of these would hide the recorder's death.
    pub recorders_ends: [BorrowedFd<'a>; 2],
}

/// Forks the keeper, which forks the target. Returns the keeper's ID.
pub fn spawn(plan: &Plan<'_>) -> io::Result<u32> {
    let arguments: Vec<*const c_char> =
        plan.arguments.iter().map(|argument| argument.as_ptr()).chain([ptr::null()]).collect();
    // With all signals blocked, neither fork runs our handlers, and Ctrl-C spares the keeper.
    let callers_mask = set_signal_mask(&all_signals());
    // SAFETY: the child makes only async-signal-safe calls, and never returns.
    let pid = check(unsafe { libc::fork() });
    if let Ok(0) = pid {
        keep(plan, &arguments, &callers_mask);
    }
    set_signal_mask(&callers_mask);
    pid.map(|pid| pid as u32)
}

fn keep(plan: &Plan<'_>, arguments: &[*const c_char], callers_mask: &libc::sigset_t) -> ! {
    let reports = plan.reports.as_raw_fd();
    // SAFETY: the only pointer is to a name that ends in a NUL. The child never returns.
    let target = check(unsafe {
        for end in plan.recorders_ends {
            libc::close(end.as_raw_fd());
        }
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
        libc::prctl(libc::PR_SET_NAME, c"wperf-keeper".as_ptr());
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        libc::fork()
    });
    let target = target.unwrap_or_else(|error| -error.raw_os_error().unwrap_or(libc::EAGAIN));
    if target == 0 {
        become_target(plan, arguments, callers_mask);
    }
    close_all_but(reports);
    send(reports, &target);
    if target > 0 && reap_until_closed(reports, target) == OnExit::KillAll {
        kill_descendants();
    }
    exit(0)
}

fn become_target(plan: &Plan<'_>, arguments: &[*const c_char], mask: &libc::sigset_t) -> ! {
    let start_signal = plan.start_signal.as_raw_fd();
    // SAFETY: none of these calls takes a pointer.
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        if plan.divert_output {
            libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO);
        }
        for (stream, file) in (0..).zip(&plan.redirections) {
            if let Some(file) = file {
                libc::dup2(file.as_raw_fd(), stream);
            }
        }
    }
    sys::restore_open_file_limit();
    crate::signals::restore_inherited();
    if receive_byte(start_signal) {
        set_signal_mask(mask);
        // SAFETY: the path and the arguments end in NULs, and their list in a null pointer.
        unsafe {
            match plan.environment {
                Some(variables) => {
                    libc::execve(plan.program.as_ptr(), arguments.as_ptr(), variables.as_ptr())
                }
                None => libc::execv(plan.program.as_ptr(), arguments.as_ptr()),
            }
        };
        send(start_signal, &io::Error::last_os_error().raw_os_error().unwrap_or(0));
    }
    exit(127)
}

#[derive(PartialEq)]
enum OnExit {
    Leave,
    KillAll,
}

/// Reaps children until none is left, or the recorder releases us or exits.
fn reap_until_closed(reports: c_int, target: c_int) -> OnExit {
    // SAFETY: the set outlives the call.
    let signals = unsafe { libc::signalfd(-1, &all_signals(), libc::SFD_NONBLOCK) };
    let mut fds =
        [reports, signals].map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
    let timeout = if signals < 0 { 10 } else { -1 };
    let mut target_lives = true;
    loop {
        let mut status = 0;
        // SAFETY: `status` is a valid place for the result.
        match unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG | libc::__WALL) } {
            -1 => return OnExit::Leave,
            0 => {}
            pid => {
                if pid == target && mem::take(&mut target_lives) {
                    send(reports, &exit_message(status));
                }
                continue;
            }
        }
        let mut discarded = [0u8; 1024];
        // SAFETY: each pointer and length describe a local array.
        unsafe {
            libc::poll(fds.as_mut_ptr(), 2, timeout);
            libc::read(signals, discarded.as_mut_ptr().cast(), discarded.len());
        }
        if fds[0].revents != 0 {
            return if receive_byte(reports) { OnExit::Leave } else { OnExit::KillAll };
        }
    }
}

fn exit_message(status: c_int) -> ExitMessage {
    // SAFETY: all zeroes is a valid `rusage`, and it is a valid place for the result.
    let usage = unsafe {
        let mut usage = mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    let microseconds = |time: libc::timeval| time.tv_sec * 1_000_000 + time.tv_usec;
    let page_faults = usage.ru_minflt + usage.ru_majflt;
    [status.into(), microseconds(usage.ru_utime), microseconds(usage.ru_stime), page_faults]
}

/// Kills our children. Their children then become ours, and so on to the last generation.
/// Where the kernel does not list children, the target at least dies with us.
fn kill_descendants() {
    let mut list = [0u8; 4096];
    loop {
        // SAFETY: the path ends in a NUL, and the pointer and length describe `list`.
        let len = unsafe {
            let fd = libc::open(c"/proc/thread-self/children".as_ptr(), libc::O_RDONLY);
            let len = libc::read(fd, list.as_mut_ptr().cast(), list.len());
            libc::close(fd);
            len
        };
        let list = list.get(..len.max(0) as usize).unwrap_or_default();
        // A space follows each ID, so one that the buffer cut short is left out.
        let children = (list.split_inclusive(|&byte| byte == b' '))
            .filter_map(|word| str::from_utf8(word).ok()?.strip_suffix(' ')?.parse().ok());
        // SAFETY: the call takes no pointers.
        let killed = children.filter(|&pid| unsafe { libc::kill(pid, libc::SIGKILL) } == 0).count();
        if killed == 0 {
            return;
        }
        for _ in 0..killed {
            // SAFETY: the status may be null.
            unsafe { libc::waitpid(-1, ptr::null_mut(), libc::__WALL) };
        }
    }
}

/// Whoever reads the recorder's output waits for every copy of it to close.
fn close_all_but(kept: c_int) {
    // SAFETY: no pointers are passed, and nothing in this process uses the files again.
    unsafe {
        let closed_above = libc::syscall(libc::SYS_close_range, kept + 1, c_int::MAX, 0) == 0;
        for fd in (0..if closed_above { kept } else { kept + 1024 }).filter(|&fd| fd != kept) {
            libc::close(fd);
        }
    }
}

fn all_signals() -> libc::sigset_t {
    // SAFETY: all zeroes is a valid set, which the call then fills.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigfillset(&mut set);
        set
    }
}

/// Returns the mask that it replaces.
fn set_signal_mask(mask: &libc::sigset_t) -> libc::sigset_t {
    let mut old = all_signals();
    // SAFETY: both sets outlive the call.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, mask, &mut old) };
    old
}

fn send<T: Copy>(fd: c_int, integers: &T) {
    // SAFETY: the pointer and the length describe `integers`.
    unsafe { libc::send(fd, ptr::from_ref(integers).cast(), size_of::<T>(), libc::MSG_NOSIGNAL) };
}

fn receive_byte(fd: c_int) -> bool {
    let mut byte = 0u8;
    // SAFETY: `byte` has room for the one byte that is asked for.
    unsafe { libc::read(fd, ptr::from_mut(&mut byte).cast(), 1) == 1 }
}

fn exit(status: c_int) -> ! {
    // SAFETY: the call runs none of the recorder's exit handlers.
    unsafe { libc::_exit(status) }
}
