//! What a stop does to each system call.
//!
//! The kernel treats a stop like a signal. Most calls then restart by themselves. Some fail with
//! `EINTR` and forget how long they have waited, and some return with part of their bytes moved.

use std::ffi::{c_int, c_long};
use std::time::Duration;

use super::process::FileKind;
use super::registers::Syscall;

/// What it costs to stop a thread that waits in a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopCost {
    /// The call carries on as if nothing had happened.
    None,
    /// Its timeout starts again, which goes unnoticed only if it has waited less than this.
    RestartsTimeout(Duration),
    /// It may end early.
    Unknown,
}

/// Arm64 has only the newer forms of these calls.
#[cfg(target_arch = "x86_64")]
const LEGACY_WAITS: &[c_long] = &[libc::SYS_poll, libc::SYS_select, libc::SYS_pause];
#[cfg(not(target_arch = "x86_64"))]
const LEGACY_WAITS: &[c_long] = &[];
#[cfg(target_arch = "x86_64")]
pub const EPOLL_WAITS: &[c_long] = &[libc::SYS_epoll_wait, libc::SYS_epoll_pwait];
#[cfg(not(target_arch = "x86_64"))]
pub const EPOLL_WAITS: &[c_long] = &[libc::SYS_epoll_pwait];

/// The libc crate lacks this number on Arm64.
pub const SYS_SENDFILE: c_long = if cfg!(target_arch = "x86_64") { 40 } else { 71 };

impl Syscall {
    pub fn flags(&self, index: usize) -> c_int {
        self.arguments[index] as c_int
    }

    /// Its number, or that of the same read or write without a position. Files that a stop can
    /// disturb have no positions.
    pub fn plain_number(&self) -> c_long {
        match self.number {
            libc::SYS_pread64 => libc::SYS_read,
            libc::SYS_pwrite64 => libc::SYS_write,
            libc::SYS_preadv => libc::SYS_readv,
            libc::SYS_pwritev => libc::SYS_writev,
            libc::SYS_preadv2 if self.flags(5) == 0 => libc::SYS_readv,
            libc::SYS_pwritev2 if self.flags(5) == 0 => libc::SYS_writev,
            number => number,
        }
    }

    /// Whether it is a wait that goes on after a signal without a handler, as if none had come.
    pub fn is_resumed_by_kernel(&self) -> bool {
        const WAITS: [c_long; 10] = [
            libc::SYS_futex,
            libc::SYS_nanosleep,
            libc::SYS_clock_nanosleep,
            libc::SYS_restart_syscall,
            libc::SYS_ppoll,
            libc::SYS_pselect6,
            libc::SYS_wait4,
            libc::SYS_waitid,
            libc::SYS_rt_sigsuspend,
            libc::SYS_flock,
        ];
        WAITS.contains(&self.number) || LEGACY_WAITS.contains(&self.number)
    }

    pub fn stop_cost(&self, tid: u32) -> StopCost {
        /// A timeout that we cannot see may be late by about one tick of the kernel's timers.
        const HIDDEN_TIMEOUT: StopCost = StopCost::RestartsTimeout(Duration::from_millis(4));
        const MAX_DELAY: Duration = Duration::from_millis(10);
        let timeout_pointer =
            |index: usize| if self.arguments[index] == 0 { StopCost::None } else { HIDDEN_TIMEOUT };
        match self.plain_number() {
            _ if self.is_resumed_by_kernel() => StopCost::None,
            number if EPOLL_WAITS.contains(&number) => match u64::try_from(self.flags(3)) {
                Ok(ms) => StopCost::RestartsTimeout(MAX_DELAY.min(Duration::from_millis(ms) / 20)),
                Err(_) => StopCost::None,
            },
            libc::SYS_epoll_pwait2 => timeout_pointer(3),
            libc::SYS_rt_sigtimedwait => timeout_pointer(2),
            libc::SYS_accept | libc::SYS_accept4 => HIDDEN_TIMEOUT,
            libc::SYS_recvfrom if self.flags(3) & libc::MSG_WAITALL == 0 => HIDDEN_TIMEOUT,
            libc::SYS_recvmsg if self.flags(2) & libc::MSG_WAITALL == 0 => HIDDEN_TIMEOUT,
            libc::SYS_read | libc::SYS_readv => match FileKind::of(tid, self.arguments[0]) {
                FileKind::Pipe | FileKind::Anonymous => StopCost::None,
                FileKind::Stream
                | FileKind::Datagram
                | FileKind::Terminal
                | FileKind::TerminalMaster => HIDDEN_TIMEOUT,
                _ => StopCost::Unknown,
            },
            _ => StopCost::Unknown,
        }
    }
}
