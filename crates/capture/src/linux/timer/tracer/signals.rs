//! Keeping a stopped thread from taking a signal that the kernel has woken the first thread for.
//!
//! Such a signal is its process's until some thread takes it, and a thread that leaves a stop takes
//! any that it finds. The first thread would then go back to the wait that the signal was to end.

use std::time::{Duration, Instant};

use crate::linux::procfs::Status;
use crate::linux::timer::ptrace;

/// How long the first thread is given to get a core.
const PATIENCE: Duration = Duration::from_millis(20);
const POLL_INTERVAL: Duration = Duration::from_micros(50);

/// Waits while the stopped thread `tid` would take a signal from the first thread of `pid`.
pub fn let_first_thread_take_them(pid: u32, tid: u32) {
    let deadline = Instant::now() + PATIENCE;
    while ptrace::has_process_signal(tid) && is_contested(pid, tid) && Instant::now() < deadline {
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// Whether both threads accept a pending signal, and the first is on its way to take it.
fn is_contested(pid: u32, tid: u32) -> bool {
    let (first, own) = (Status::of(pid), Status::of(tid));
    let accepted =
        || Some(first.mask("ShdPnd:")? & !first.mask("SigBlk:")? & !own.mask("SigBlk:")?);
    first.is_runnable() && accepted().is_some_and(|signals| signals != 0)
}
