//! The decoders, on real files, assembled bytes and damaged copies of both.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod etl;
mod perf;
mod recognize;
mod spe;
