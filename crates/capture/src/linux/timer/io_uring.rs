//! The waits of io_uring.
//!
//! A call that has submitted requests returns their number whatever ends its wait. So only its
//! queue of completions, which /proc lists from Linux 5.16, shows whether it was cut short.

use std::cell::RefCell;

use rustc_hash::FxHashSet;

use super::process::{self, Memory};
use super::registers::Syscall;
use super::timeout::Timeout;
use crate::linux::procfs;

const GETEVENTS: u64 = 1;
const EXT_ARG: u64 = 1 << 3;
const REGISTERED_RING: u64 = 1 << 4;
const ABS_TIMER: u64 = 1 << 5;
const EXT_ARG_REG: u64 = 1 << 6;

/// The timeout of a call that only waits, and so fails with `EINTR`.
pub fn timeout(call: &Syscall, memory: &Memory) -> Option<Timeout> {
    let [_, to_submit, _, flags, argument, _] = call.arguments;
    match flags & (EXT_ARG | ABS_TIMER | EXT_ARG_REG) {
        _ if to_submit as u32 != 0 || flags & EXT_ARG_REG != 0 => None,
        // The third word of an `io_uring_getevents_arg` points to the timeout.
        EXT_ARG => Some(Timeout::of_timespec(memory, *memory.words(argument, 3).get(2)?)),
        _ => Some(Timeout::Never),
    }
}

/// Whether `call`, having submitted `submitted` requests, went on to wait with no timeout, on a
/// ring that /proc shows.
pub fn waits_after(call: &Syscall, submitted: u64) -> bool {
    let [_, to_submit, least, flags, ..] = call.arguments;
    call.number == libc::SYS_io_uring_enter
        && submitted == u64::from(to_submit as u32)
        && least as u32 > 0
        && flags & (GETEVENTS | EXT_ARG | REGISTERED_RING) == GETEVENTS
}

/// The call that waits for one more completion, unless the wait of `call` may be over. A call that
/// waited for several would miss a timeout request that expired just before it.
pub fn next_wait(tid: u32, call: &Syscall) -> Option<Syscall> {
    let results = completions(&ring_info(tid, call.arguments[0])?)?;
    // A timeout request ends any wait. It gives 0 if it was counting other completions.
    let may_have_timed_out = results.iter().any(|&result| result == 0 || result == -libc::ETIME);
    let mut wait = *call;
    wait.arguments[1..3].copy_from_slice(&[0, results.len() as u64 + 1]);
    let is_short = results.len() < call.arguments[2] as u32 as usize;
    (is_short && !may_have_timed_out && is_only_thread(tid)).then_some(wait)
}

/// The `fdinfo` of a ring. It lists every registered file too, so a long one is read only once.
fn ring_info(tid: u32, fd: u64) -> Option<String> {
    const MAX_LEN: usize = 8 << 10;
    thread_local! {
        static TOO_LONG: RefCell<FxHashSet<(u32, u64)>> = RefCell::default();
    }
    TOO_LONG.with_borrow_mut(|too_long| {
        let info = (!too_long.contains(&(tid, fd))).then(|| process::fd_info(tid, fd))?;
        too_long.extend((info.len() > MAX_LEN).then_some((tid, fd)));
        Some(info)
    })
}

/// Another thread may have taken the completions that ended the wait. The kernel's workers take none.
fn is_only_thread(tid: u32) -> bool {
    let is_worker = |other| procfs::thread_name(tid, other).is_none_or(|it| it.starts_with("iou-"));
    procfs::threads(tid).into_iter().all(|other| other == tid || is_worker(other))
}

/// The results in the queue of completions, if a ring's `fdinfo` lists them all.
fn completions(info: &str) -> Option<Vec<i32>> {
    let number = |key: &str| -> Option<u32> {
        info.lines().find_map(|line| line.strip_prefix(key))?.trim().parse().ok()
    };
    let count = number("CqTail:")?.wrapping_sub(number("CqHead:")?);
    let result = |line: &str| line.split_once(", res:")?.1.split(',').next()?.parse().ok();
    Some(Vec::from_iter(info.lines().filter_map(result))).filter(|all| all.len() == count as usize)
}
