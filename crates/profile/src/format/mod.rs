//! The recording format, which `docs/recording-format.md` specifies.
//!
//! A recording is a header and then chunks. It is only ever appended to, and every prefix of it is
//! a recording too. Start at [`Writer`] and [`read`].

mod chunk;
mod id_map;
mod reader;
mod samples;
mod symbols;
mod tables;
mod varint;
mod writer;

pub use chunk::{VERSION, is_recording};
pub use reader::{ReadError, read};
pub use writer::Writer;
