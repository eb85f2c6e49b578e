//! What is left of a call that a stop has made return with part of its work done.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::fs::File;
use std::os::fd::AsFd;
use std::time::Duration;

use super::io_uring;
use super::process::{self, FileKind, Memory};
use super::registers::Syscall;
use super::syscall::SYS_SENDFILE;
use crate::linux::{procfs, sys};

/// The sizes of an `mmsghdr` and of an `io_event`.
const MESSAGE_SIZE: u64 = 64;
const EVENT_SIZE: u64 = 32;

impl Syscall {
    /// Whether it may have returned `done` early. This needs neither its files nor its first argument.
    pub fn may_be_short(&self, done: u64, memory: &Memory) -> bool {
        io_uring::waits_after(self, done) || self.unmoved(done, memory).is_some()
    }

    /// What it would have gone on to do, had no signal made it return `done`.
    pub fn remainder(&self, tid: u32, done: u64, memory: &Memory) -> Option<Remainder> {
        if io_uring::waits_after(self, done) {
            return io_uring::next_wait(tid, self).map(Remainder::Completion);
        }
        let transfer = self.unmoved(done, memory)?;
        if self.moves_all(tid) {
            return Some(Remainder::Transfer(transfer));
        }
        let (kind, file) = self.file_read(tid)?;
        let missing = |least: u64| least.checked_sub(done).filter(|&it| it > 0);
        Some(match kind {
            FileKind::Terminal => Remainder::Transfer(transfer.first(missing(vmin(&file)?)?)),
            _ => Remainder::LowWater(transfer.first(missing(low_water_mark(&file)?)?).receiving()),
        })
    }

    /// Its file, if it is a blocking read of a stream socket or a terminal.
    fn file_read(&self, tid: u32) -> Option<(FileKind, File)> {
        use libc::{SYS_read, SYS_readv, SYS_recvfrom, SYS_recvmsg};
        let fd = self.arguments[0];
        let reads = [SYS_read, SYS_readv, SYS_recvfrom, SYS_recvmsg].contains(&self.plain_number());
        let kind = reads.then(|| FileKind::of(tid, fd))?;
        let waits = matches!(kind, FileKind::Stream | FileKind::Terminal)
            && !process::is_nonblocking(tid, fd);
        let file = waits.then(|| sys::file_of(procfs::process_of(tid)?, fd as c_int).ok())??;
        Some((kind, file))
    }

    /// What is left of its bytes, messages or events after it has moved `done` of them.
    fn unmoved(&self, done: u64, memory: &Memory) -> Option<Transfer> {
        const SEND_FLAGS: c_int = libc::MSG_NOSIGNAL | libc::MSG_MORE;
        const RECEIVE_FLAGS: c_int = libc::MSG_NOSIGNAL | libc::MSG_CMSG_CLOEXEC;
        let [first, second, third, fourth, fifth, sixth] = self.arguments;
        let is_plain_send = |index| self.flags(index) & !SEND_FLAGS == 0;
        let is_plain_receive =
            |index| self.flags(index) & !(RECEIVE_FLAGS | libc::MSG_WAITALL) == 0;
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
        let (call, buffers) = match self.plain_number() {
            libc::SYS_read | libc::SYS_write => (*self, buffer()),
            libc::SYS_readv => (scalar(libc::SYS_read, 0), memory.io_vectors(second, third)),
            libc::SYS_writev => (scalar(libc::SYS_write, 0), memory.io_vectors(second, third)),
            libc::SYS_sendto if is_plain_send(3) => (scalar(self.number, fourth), buffer()),
            libc::SYS_recvfrom if is_plain_receive(3) => (scalar(self.number, fourth), buffer()),
            // Ancillary data goes with the first byte, so it has been sent.
            libc::SYS_sendmsg if is_plain_send(2) => {
                (scalar(libc::SYS_sendto, third), message()?.0)
            }
            libc::SYS_recvmsg if is_plain_receive(2) => {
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
        let mut transfer = Transfer { call, buffers: buffers.into() };
        transfer.advance(done);
        (!transfer.buffers.is_empty()).then_some(transfer)
    }

    /// Whether the call, on the files that it names, blocks until it has moved all that it was asked to.
    fn moves_all(&self, tid: u32) -> bool {
        use FileKind::{Datagram, Generator, Pipe, Regular, Stream, Terminal, TerminalMaster};
        let kind = |index: usize| FileKind::of(tid, self.arguments[index]);
        let (is_whole, fd) = match self.plain_number() {
            libc::SYS_recvfrom if self.flags(3) & libc::MSG_WAITALL == 0 => return false,
            libc::SYS_recvmsg if self.flags(2) & libc::MSG_WAITALL == 0 => return false,
            libc::SYS_getrandom | libc::SYS_io_getevents => return true,
            libc::SYS_read | libc::SYS_readv => (kind(0) == Generator, 0),
            libc::SYS_write | libc::SYS_writev => {
                (matches!(kind(0), Pipe | Stream | Terminal | TerminalMaster | Generator), 0)
            }
            SYS_SENDFILE | libc::SYS_copy_file_range => (matches!(kind(0), Stream | Regular), 0),
            libc::SYS_splice => (kind(0) == Pipe && kind(2) == Stream, 2),
            libc::SYS_sendmmsg | libc::SYS_recvmmsg => (matches!(kind(0), Stream | Datagram), 0),
            _ => (kind(0) == Stream, 0),
        };
        is_whole && !process::is_nonblocking(tid, self.arguments[fd])
    }
}

/// The least number of bytes that a read waits for, if `socket` has not ended, failed or come to
/// urgent data.
fn low_water_mark(socket: &File) -> Option<u64> {
    let events = libc::POLLRDHUP | libc::POLLPRI;
    let ends = libc::pollfd { events, ..sys::readable(socket.as_fd()) };
    sys::low_water_mark(socket).ok().filter(|_| !sys::poll(&mut [ends], Duration::ZERO))
}

/// The same, if `terminal` is raw and has no timer between bytes.
fn vmin(terminal: &File) -> Option<u64> {
    /// Since Linux 5.11, a read waits for no more than this.
    const CHUNK: u64 = 64;
    let libc::termios { c_lflag, c_cc, .. } = sys::terminal_settings(terminal).ok()?;
    (c_lflag & libc::ICANON == 0 && c_cc[libc::VTIME] == 0)
        .then(|| CHUNK.min(c_cc[libc::VMIN].into()))
}

/// What a call has yet to do.
#[derive(Debug)]
pub enum Remainder {
    /// To move the rest of its data.
    Transfer(Transfer),
    /// To read up to its socket's `SO_RCVLOWAT`.
    LowWater(Transfer),
    /// To wait for more of an io_uring's completions. This call waits for the next.
    Completion(Syscall),
}

impl Remainder {
    pub fn next_call(&self) -> Option<Syscall> {
        match self {
            Self::Transfer(transfer) | Self::LowWater(transfer) => transfer.next_call(),
            Self::Completion(wait) => Some(*wait),
        }
    }
}

/// The calls that finish a partial transfer: one for each buffer that is left.
#[derive(Debug)]
pub struct Transfer {
    call: Syscall,
    /// Addresses and lengths. A length is in the unit that the call counts.
    buffers: VecDeque<(u64, u64)>,
}

impl Transfer {
    /// The first `count` bytes of it.
    fn first(mut self, mut count: u64) -> Self {
        self.buffers.retain_mut(|(_, len)| {
            *len = count.min(*len);
            count -= *len;
            *len > 0
        });
        self
    }

    /// The same as receives from its socket.
    fn receiving(self) -> Self {
        let arguments = [self.call.arguments[0], 0, 0, libc::MSG_WAITALL as u64, 0, 0];
        Self { call: Syscall { number: libc::SYS_recvfrom, arguments }, ..self }
    }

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

    fn next_call(&self) -> Option<Syscall> {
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
