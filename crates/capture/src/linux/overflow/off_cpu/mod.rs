//! Waits through perf_event.
//!
//! Switch records, which any user may have, time every wait exactly. The `watcher` reads where and
//! why a thread waits from /proc, and the tracker keeps that only if the records show that the
//! thread was in one wait all the while. A user who may sample the kernel also gets a stack at each
//! switch and wake-up, as long as those are few enough to cost little.

mod clock_rate;
mod replay;
mod watcher;

pub use self::replay::{Observation, WaitReplay};
pub use self::watcher::{WaitRound, Watcher};
