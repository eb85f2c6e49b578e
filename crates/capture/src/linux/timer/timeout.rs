//! The waits that a signal ends with `EINTR` even if it has no handler, and their timeouts.
//!
//! signal(7) lists most of them. Every other wait is resumed by the kernel.

use std::ffi::{c_int, c_long};
use std::time::Duration;

use super::io_uring;
use super::process::{FileKind, Memory};
use super::registers::Syscall;
use super::syscall::{EPOLL_WAITS, SYS_SENDFILE};

/// When a wait gives up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timeout {
    Never,
    After(Duration),
    /// When this option of a socket says.
    OfSocket {
        fd: u64,
        option: c_int,
    },
}

impl Timeout {
    /// That of a `timeval`, in which zero means none.
    pub fn of_timeval(memory: &Memory, address: u64) -> Self {
        match memory.words(address, 2)[..] {
            [seconds, micros] if seconds | micros != 0 => Self::After(
                Duration::from_secs(seconds).saturating_add(Duration::from_micros(micros)),
            ),
            _ => Self::Never,
        }
    }

    /// That of a `timespec`, if there is one.
    pub fn of_timespec(memory: &Memory, address: u64) -> Self {
        match memory.words(address, 2)[..] {
            [seconds, nanos] if address != 0 => Self::After(
                Duration::from_secs(seconds).saturating_add(Duration::from_nanos(nanos)),
            ),
            _ => Self::Never,
        }
    }
}

impl Syscall {
    /// The timeout of a call that a signal without a handler can cut short. `None` for any other.
    pub fn timeout(&self, tid: u32, memory: &Memory) -> Option<Timeout> {
        let timespec = |index: usize| Some(Timeout::of_timespec(memory, self.arguments[index]));
        let on_file = |index: usize, option| {
            let fd = self.arguments[index];
            match FileKind::of(tid, fd) {
                FileKind::Stream | FileKind::Datagram => Some(Timeout::OfSocket { fd, option }),
                FileKind::Pipe | FileKind::Terminal | FileKind::TerminalMaster
                    if option == libc::SO_SNDTIMEO =>
                {
                    Some(Timeout::Never)
                }
                _ => None,
            }
        };
        match self.plain_number() {
            number if EPOLL_WAITS.contains(&number) => {
                let milliseconds = u64::try_from(self.arguments[3] as c_int);
                Some(
                    milliseconds
                        .map_or(Timeout::Never, |it| Timeout::After(Duration::from_millis(it))),
                )
            }
            libc::SYS_semop => Some(Timeout::Never),
            libc::SYS_rt_sigtimedwait => timespec(2),
            libc::SYS_epoll_pwait2 | libc::SYS_semtimedop => timespec(3),
            libc::SYS_io_getevents => timespec(4),
            libc::SYS_io_uring_enter => io_uring::timeout(self, memory),
            libc::SYS_read
            | libc::SYS_readv
            | libc::SYS_recvfrom
            | libc::SYS_recvmsg
            | libc::SYS_recvmmsg
            | libc::SYS_accept
            | libc::SYS_accept4 => on_file(0, libc::SO_RCVTIMEO),
            libc::SYS_write
            | libc::SYS_writev
            | libc::SYS_sendto
            | libc::SYS_sendmsg
            | libc::SYS_sendmmsg
            | libc::SYS_connect
            | SYS_SENDFILE => on_file(0, libc::SO_SNDTIMEO),
            libc::SYS_splice => on_file(2, libc::SO_SNDTIMEO)
                .filter(|&timeout| timeout != Timeout::Never)
                .or_else(|| on_file(0, libc::SO_RCVTIMEO)),
            _ => None,
        }
    }

    /// What the call returns when its timeout passes with nothing done.
    pub fn result_on_timeout(&self, memory: &Memory) -> i64 {
        let is_local = || memory.read(self.arguments[1], 2) == (libc::AF_UNIX as u16).to_ne_bytes();
        let counts_events = |number: c_long| {
            EPOLL_WAITS.contains(&number)
                || matches!(number, libc::SYS_epoll_pwait2 | libc::SYS_io_getevents)
        };
        -i64::from(match self.number {
            number if counts_events(number) => 0,
            libc::SYS_io_uring_enter => libc::ETIME,
            libc::SYS_connect if !is_local() => libc::EINPROGRESS,
            _ => libc::EAGAIN,
        })
    }
}
