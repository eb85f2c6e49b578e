//! Tests of the recording format.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod format;
