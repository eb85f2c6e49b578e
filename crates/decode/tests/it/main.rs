//! The decoders, on real files, assembled bytes and damaged copies of both.

mod counts;
mod perf;
mod recognize;
mod spe;
mod windowsperf;
