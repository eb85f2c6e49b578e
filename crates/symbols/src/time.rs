//! The times of files, as recordings keep them.

use std::fs::Metadata;
use std::time::{SystemTime, UNIX_EPOCH};

/// `time` in nanoseconds since 1970.
pub fn nanoseconds(time: std::io::Result<SystemTime>) -> Option<u64> {
    time.ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos().try_into().ok()
}

/// When a file was last written, moved or linked. No copy can set that back.
#[cfg(unix)]
pub fn changed(file: &Metadata) -> Option<u64> {
    use std::os::unix::fs::MetadataExt;
    file.ctime().checked_mul(1_000_000_000)?.checked_add(file.ctime_nsec())?.try_into().ok()
}

/// Only Unix keeps that time.
#[cfg(not(unix))]
pub fn changed(_: &Metadata) -> Option<u64> {
    None
}

/// Whether a file is where it was written, rather than unpacked or copied with its times.
pub fn is_in_place(file: &Metadata) -> bool {
    const SLACK: u64 = 200_000_000;
    let times = changed(file).zip(nanoseconds(file.modified()));
    times.is_some_and(|(changed, modified)| changed.abs_diff(modified) < SLACK)
}
