//! The decoders, on real files, assembled bytes and damaged copies of both.

mod counts;
mod spe;
