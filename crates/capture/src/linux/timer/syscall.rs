//! What a stop does to each system call.
//!
//! The kernel treats a stop like a signal. Most calls then restart by themselves. Some fail with
//! `EINTR` and forget how long they have waited, and some return with part of their bytes moved.

use std::collections::VecDeque;
use std::ffi::{c_int, c_long};
use std::time::Duration;

use super::process::{self, FileKind, Memory};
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

/// The sizes of an `mmsghdr` and of an `io_event`.
const MESSAGE_SIZE: u64 = 64;
const EVENT_SIZE: u64 = 32;

impl Syscall {
    fn flags(&self, index: usize) -> c_int {
        self.arguments[index] as c_int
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
        match self.number {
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
                FileKind::Stream | FileKind::Datagram | FileKind::Terminal => HIDDEN_TIMEOUT,
                _ => StopCost::Unknown,
            },
            _ => StopCost::Unknown,
        }
    }

    /// What is left of a call that moves all its bytes, messages or events unless a signal comes,
    /// after it has moved `done` of them. Its first argument is not looked at unless that is a buffer.
    pub fn remainder(&self, done: u64, memory: &Memory) -> Option<Remainder> {
        const SEND_FLAGS: c_int = libc::MSG_NOSIGNAL | libc::MSG_MORE;
        const RECEIVE_FLAGS: c_int = libc::MSG_NOSIGNAL | libc::MSG_CMSG_CLOEXEC;
        let [first, second, third, fourth, fifth, sixth] = self.arguments;
        let is_plain_send = |index| self.flags(index) & !SEND_FLAGS == 0;
        let waits_for_all = |index| self.flags(index) & !RECEIVE_FLAGS == libc::MSG_WAITALL;
        let scalar = |number, flags| Syscall { number, arguments: [first, 0, 0, flags, 0, 0] };
        // The buffers of a `msghdr`, and whether it has room for ancillary data.
        let message = || {
            let &[_, _, vectors, count, control] = &memory.words(second, 5)[..] else {
                return None;
            };
            Some((memory.io_vectors(vectors, count), control != 0))
        };
        let buffer = || vec![(second, third)];
        let messages = || vec![(second, u64::from(third as u32).min(libc::UIO_MAXIOV as u64))];
        // On a stream, the last message that is counted may have been sent in part.
        let is_last_message_whole = || {
            let last = second.wrapping_add(done.wrapping_sub(1).wrapping_mul(MESSAGE_SIZE));
            let &[_, _, vectors, count, .., sent] = &memory.words(last, 8)[..] else {
                return false;
            };
            let lens = memory.io_vectors(vectors, count).into_iter().map(|(_, len)| len);
            lens.fold(0, u64::saturating_add) == u64::from(sent as u32)
        };
        let (call, buffers) = match self.number {
            libc::SYS_read | libc::SYS_write => (*self, buffer()),
            libc::SYS_readv => (scalar(libc::SYS_read, 0), memory.io_vectors(second, third)),
            libc::SYS_writev => (scalar(libc::SYS_write, 0), memory.io_vectors(second, third)),
            libc::SYS_sendto if is_plain_send(3) => (scalar(self.number, fourth), buffer()),
            libc::SYS_recvfrom if waits_for_all(3) => (scalar(self.number, fourth), buffer()),
            // Ancillary data goes with the first byte, so it has been sent.
            libc::SYS_sendmsg if is_plain_send(2) => {
                (scalar(libc::SYS_sendto, third), message()?.0)
            }
            libc::SYS_recvmsg if waits_for_all(2) => {
                (scalar(libc::SYS_recvfrom, third), message().filter(|it| !it.1)?.0)
            }
            libc::SYS_getrandom => (*self, vec![(first, second)]),
            SYS_SENDFILE => (*self, vec![(0, fourth)]),
            libc::SYS_copy_file_range => (*self, vec![(0, fifth)]),
            // It ends when its pipe is empty, so the further calls must not wait for the pipe.
            libc::SYS_splice => {
                let flags = sixth | u64::from(libc::SPLICE_F_NONBLOCK);
                let arguments = [first, second, third, fourth, fifth, flags];
                (Syscall { arguments, ..*self }, vec![(0, fifth)])
            }
            libc::SYS_sendmmsg if is_plain_send(3) && is_last_message_whole() => {
                (*self, messages())
            }
            libc::SYS_recvmmsg if self.flags(3) & !RECEIVE_FLAGS == 0 && fifth == 0 => {
                (*self, messages())
            }
            libc::SYS_io_getevents => (*self, vec![(fourth, second)]),
            _ => return None,
        };
        let mut remainder = Remainder { call, buffers: buffers.into() };
        remainder.advance(done);
        (!remainder.buffers.is_empty()).then_some(remainder)
    }

    /// Whether the call, on the files that it names, blocks until it has moved all that it was asked to.
    pub fn moves_all(&self, tid: u32) -> bool {
        use FileKind::{Datagram, Generator, Pipe, Regular, Stream, Terminal};
        let kind = |index: usize| FileKind::of(tid, self.arguments[index]);
        let (is_whole, fd) = match self.number {
            libc::SYS_getrandom | libc::SYS_io_getevents => return true,
            libc::SYS_read | libc::SYS_readv => (kind(0) == Generator, 0),
            libc::SYS_write | libc::SYS_writev => {
                (matches!(kind(0), Pipe | Stream | Terminal | Generator), 0)
            }
            SYS_SENDFILE | libc::SYS_copy_file_range => (matches!(kind(0), Stream | Regular), 0),
            libc::SYS_splice => (kind(0) == Pipe && kind(2) == Stream, 2),
            libc::SYS_sendmmsg | libc::SYS_recvmmsg => (matches!(kind(0), Stream | Datagram), 0),
            _ => (kind(0) == Stream, 0),
        };
        is_whole && !process::is_nonblocking(tid, self.arguments[fd])
    }
}

/// The calls that finish a partial transfer: one for each buffer that is left.
#[derive(Debug)]
pub struct Remainder {
    call: Syscall,
    /// Addresses and lengths. A length is in the unit that the call counts.
    buffers: VecDeque<(u64, u64)>,
}

impl Remainder {
    /// Drops `count` units that have been moved. Says whether they end where a buffer does.
    pub fn advance(&mut self, mut count: u64) -> bool {
        let unit = match self.call.number {
            libc::SYS_sendmmsg | libc::SYS_recvmmsg => MESSAGE_SIZE,
            libc::SYS_io_getevents => EVENT_SIZE,
            _ => 1,
        };
        while let Some((address, len)) = self.buffers.front_mut() {
            if count < *len {
                (*address, *len) = (address.wrapping_add(count.wrapping_mul(unit)), *len - count);
                break;
            }
            count -= *len;
            self.buffers.pop_front();
        }
        count == 0
    }

    pub fn next_call(&self) -> Option<Syscall> {
        let (&(address, len), mut call) = (self.buffers.front()?, self.call);
        match call.number {
            libc::SYS_getrandom => call.arguments[..2].copy_from_slice(&[address, len]),
            // The kernel has moved the offsets on.
            SYS_SENDFILE => call.arguments[3] = len,
            libc::SYS_copy_file_range | libc::SYS_splice => call.arguments[4] = len,
            // It waits for the least number of events, and takes as many as there is room for.
            libc::SYS_io_getevents => {
                let spare = call.arguments[2].saturating_sub(call.arguments[1]);
                call.arguments[1..4].copy_from_slice(&[len, len + spare, address]);
            }
            _ => call.arguments[1..3].copy_from_slice(&[address, len]),
        }
        Some(call)
    }
}
