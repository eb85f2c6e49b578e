//! The recording format, which `docs/reference/recording-format.md` specifies.
//!
//! A recording is a header and then chunks. It is only ever appended to, and every prefix of it is
//! a recording too. Start at [`Writer`] and [`read`].

mod branches;
mod budget;
mod checkpoints;
mod chunk;
mod decoder;
mod end;
mod error;
mod id_map;
mod newer;
mod reader;
mod samples;
mod sums;
mod symbols;
mod tables;
mod varint;
mod writer;

pub use chunk::{VERSION, is_recording};
pub use end::{Worth, worth};
pub use error::ReadError;
pub use reader::{read, read_for};
pub use writer::Writer;
