//! Installing signal handlers without undoing what our parent chose to ignore.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// A bit for each standard signal that was ignored when this program began.
static INHERITED: AtomicU32 = AtomicU32::new(0);

/// It must run before `main`, as Rust's start-up ignores SIGPIPE.
#[used]
// SAFETY: the loader calls it once, and it needs nothing that is not yet set up.
#[unsafe(link_section = ".init_array")]
static NOTE_INHERITED: extern "C" fn() = {
    extern "C" fn note() {
        let ignored = (1..32).filter(|&signal| is_ignored(signal));
        INHERITED.store(ignored.map(|signal| 1 << signal).sum(), Relaxed);
    }
    note
};

/// Makes a child ignore just the signals that it would alone. It is async-signal-safe.
pub fn restore_inherited() {
    for signal in 1..32 {
        let was_ignored = INHERITED.load(Relaxed) & 1 << signal != 0;
        // SAFETY: no handler is installed.
        unsafe { libc::signal(signal, if was_ignored { libc::SIG_IGN } else { libc::SIG_DFL }) };
    }
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and a valid place for the result.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// Runs `action`, and then ignores `signal` again if it was ignored before.
pub fn keep_ignored<T>(signal: i32, action: impl FnOnce() -> T) -> T {
    let was_ignored = is_ignored(signal);
    let result = action();
    if was_ignored {
        // SAFETY: no handler is installed.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
    result
}
