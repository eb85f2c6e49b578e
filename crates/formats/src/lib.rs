//! Internal to wperf: other tools' traces and the kernel's records, turned into the model of
//! `wperf-profile`.
//!
//! Decoders take bytes and open no files. No length read from the input drives an allocation
//! unchecked, and damage costs only the part that is damaged.

pub mod etl;
pub mod perf;
mod perf_header;
pub mod recognize;
pub mod spe;
