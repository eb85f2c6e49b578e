//! The ptrace calls, and the alarm that interrupts a wait for them.
//!
//! All of them must be made from one thread. When that thread exits, the kernel detaches every
//! traced thread, so no failure can leave one stopped.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ffi::{c_int, c_uint};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;
use std::{io, mem, ptr};

use crate::linux::sys::check;

/// What `waitpid` reports of a traced thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// It has exited.
    Exited,
    /// It has stopped because we asked.
    Interrupted,
    /// It has stopped on its way into or out of a system call.
    Syscall,
    /// It has stopped on its way to receive this signal.
    Signal(c_int),
    /// Its process is being stopped, as by Ctrl-Z.
    GroupStop,
}

impl Event {
    /// The signal to pass on when the thread is resumed.
    fn signal(self) -> usize {
        if let Self::Signal(signal) = self { signal as usize } else { 0 }
    }
}

/// # Safety
/// `data` must be what `request` expects.
unsafe fn call(request: c_uint, tid: u32, address: usize, data: usize) -> io::Result<()> {
    // SAFETY: the caller vouches for `data`. No request of ours takes `address` for our pointer.
    check(unsafe { libc::ptrace(request as _, tid as libc::pid_t, address, data) }).map(drop)
}

thread_local! {
    /// Whether this thread is in [`seize`], and so in no code that a signal handler must keep out of.
    static IS_SEIZING: AtomicBool = const { AtomicBool::new(false) };
    /// The events that the alarm's handler has taken, until they are asked for.
    static TAKEN: RefCell<VecDeque<(u32, Event)>> = const { RefCell::new(VecDeque::new()) };
}

/// Attaches to a thread, which neither stops nor wakes it. The [`Alarm`] must be set.
///
/// This waits for any exec in that process, and an exec waits for us to reap the threads that it
/// has killed. The kernel restarts the call after a signal, so the alarm's handler reaps them.
pub fn seize(tid: u32) -> io::Result<()> {
    IS_SEIZING.with(|it| it.store(true, SeqCst));
    // SAFETY: the data is a number.
    let result =
        unsafe { call(libc::PTRACE_SEIZE as _, tid, 0, libc::PTRACE_O_TRACESYSGOOD as usize) };
    IS_SEIZING.with(|it| it.store(false, SeqCst));
    result
}

extern "C" fn on_alarm(_: c_int) {
    while IS_SEIZING.with(|it| it.load(SeqCst))
        && let Ok(event @ (1.., _)) = wait_for_kernel(libc::WNOHANG)
    {
        TAKEN.with_borrow_mut(|taken| taken.push_back(event));
    }
}

/// Asks a traced thread to stop.
pub fn interrupt(tid: u32) -> io::Result<()> {
    // SAFETY: there is no data.
    unsafe { call(libc::PTRACE_INTERRUPT as _, tid, 0, 0) }
}

/// Lets a stopped thread go on, untraced. The kernel keeps a group stop in force.
pub fn detach(tid: u32, event: Event) {
    // SAFETY: the data is a number. The call fails only if the thread has been killed meanwhile.
    let _ = unsafe { call(libc::PTRACE_DETACH as _, tid, 0, event.signal()) };
}

/// Lets a stopped thread go on, until it enters or leaves a system call.
pub fn run_to_syscall(tid: u32, event: Event) {
    // SAFETY: the data is a number. The call fails only if the thread has been killed meanwhile.
    let _ = unsafe { call(libc::PTRACE_SYSCALL as _, tid, 0, event.signal()) };
}

/// Whether the process of a stopped thread has a signal that no thread has taken yet.
pub fn has_process_signal(tid: u32) -> bool {
    const SHARED: u32 = 1;
    /// The kernel's `ptrace_peeksiginfo_args`: the first entry, the queue, and how many to read.
    #[repr(C)]
    struct Range(u64, u32, i32);
    let (range, mut info) = (Range(0, SHARED, 1), mem::MaybeUninit::<libc::siginfo_t>::uninit());
    let (request, tid) = (libc::PTRACE_PEEKSIGINFO as _, tid as libc::pid_t);
    // SAFETY: `range` asks for one entry, which `info` has room for.
    unsafe { libc::ptrace(request, tid, &raw const range, info.as_mut_ptr()) > 0 }
}

/// Writes a word into the memory of a stopped thread.
pub fn write_word(tid: u32, address: u64, word: u64) -> io::Result<()> {
    // SAFETY: the data is a number, and the address is not one of ours.
    unsafe { call(libc::PTRACE_POKEDATA as _, tid, address as usize, word as usize) }
}

/// Waits for an event. It fails when the [`Alarm`] rings, and when no thread is traced.
pub fn wait() -> io::Result<(u32, Event)> {
    wait_with(0)
}

/// An event that has happened already.
pub fn try_wait() -> Option<(u32, Event)> {
    wait_with(libc::WNOHANG).ok().filter(|&(tid, _)| tid != 0)
}

fn wait_with(flags: c_int) -> io::Result<(u32, Event)> {
    TAKEN.with_borrow_mut(VecDeque::pop_front).map_or_else(|| wait_for_kernel(flags), Ok)
}

fn wait_for_kernel(flags: c_int) -> io::Result<(u32, Event)> {
    const SYSCALL_TRAP: c_int = libc::SIGTRAP | 0x80;
    let (mut status, flags) = (0, flags | libc::__WALL | libc::__WNOTHREAD);
    // SAFETY: `status` is a valid place for the result.
    let tid = check(unsafe { libc::waitpid(-1, &mut status, flags) })?;
    let event = match (status >> 16, libc::WSTOPSIG(status)) {
        _ if !libc::WIFSTOPPED(status) => Event::Exited,
        (0, SYSCALL_TRAP) => Event::Syscall,
        (0, signal) => Event::Signal(signal),
        (_, libc::SIGTRAP) => Event::Interrupted,
        _ => Event::GroupStop,
    };
    Ok((tid as u32, event))
}

/// Reads the register set `set` of a stopped thread, and returns its length.
pub fn get_registers(tid: u32, set: c_int, bytes: &mut [u8]) -> io::Result<usize> {
    let mut buffer = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    // SAFETY: the data points to an `iovec`, which describes `bytes`.
    unsafe { call(libc::PTRACE_GETREGSET as _, tid, set as usize, (&raw mut buffer) as usize) }?;
    Ok(buffer.iov_len)
}

/// Writes the register set `set` of a stopped thread.
pub fn set_registers(tid: u32, set: c_int, bytes: &[u8]) -> io::Result<()> {
    let iov_base = bytes.as_ptr().cast_mut().cast();
    let mut buffer = libc::iovec { iov_base, iov_len: bytes.len() };
    // SAFETY: the data points to an `iovec`, which describes `bytes`. The kernel only reads those.
    unsafe { call(libc::PTRACE_SETREGSET as _, tid, set as usize, (&raw mut buffer) as usize) }
}

/// Interrupts the system calls of the thread that made it.
pub struct Alarm(libc::timer_t);

impl Alarm {
    pub fn new() -> io::Result<Self> {
        let signal = libc::SIGRTMIN();
        // SAFETY: all zeroes is valid for each structure, each outlives the call that it is passed
        // to, and the handler does nothing unless it has interrupted `seize`.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            action.sa_sigaction = on_alarm as extern "C" fn(c_int) as usize;
            check(libc::sigaction(signal, &action, ptr::null_mut()))?;
            libc::sigaddset(&mut action.sa_mask, signal);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &action.sa_mask, ptr::null_mut());

            let mut event: libc::sigevent = mem::zeroed();
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, signal);
            event.sigev_notify_thread_id = libc::syscall(libc::SYS_gettid) as c_int;
            let mut timer = mem::zeroed();
            check(libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer))?;
            Ok(Self(timer))
        }
    }

    /// Rings after `delay`, which is under a second. It then rings every millisecond, in case the
    /// first ring came just before the call that it was meant for.
    pub fn set(&self, delay: Duration) {
        self.set_nanoseconds(delay.subsec_nanos().max(1));
    }

    pub fn clear(&self) {
        self.set_nanoseconds(0);
    }

    fn set_nanoseconds(&self, delay: u32) {
        let time = |nanoseconds: u32| libc::timespec { tv_sec: 0, tv_nsec: nanoseconds.into() };
        let it_value = time(delay);
        let setting = libc::itimerspec { it_value, it_interval: time(1_000_000) };
        // SAFETY: the timer is ours, and `setting` outlives the call.
        unsafe { libc::timer_settime(self.0, 0, &setting, ptr::null_mut()) };
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        // SAFETY: the timer is ours, and is not used again.
        unsafe { libc::timer_delete(self.0) };
    }
}
