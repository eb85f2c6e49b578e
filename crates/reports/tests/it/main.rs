//! The readers, on real files, resaved ones and damaged ones.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod counts;
mod windowsperf;
