//! Arm's Statistical Profiling Extension.
//!
//! A [`Decoder`] turns bytes into [`Record`]s, and [`Groups`] turns those into trace events. [`bare`]
//! does both for a file of nothing but packets, and a [`Trace`] for Linux, where records also have
//! threads and times. [`Terms`] is what the user asked for with `-e arm_spe_0/.../`.

pub mod bare;
mod container;
mod damage;
mod decoder;
mod groups;
mod layouts;
mod owners;
mod packet;
mod pieces;
mod prefetch;
mod records;
mod stream;
mod terms;
mod trace;

pub use container::{Chunk, Clock, Info};
pub use damage::Damage;
pub use decoder::{Decoder, Record};
pub use groups::{Groups, RecordContext};
pub use packet::{Packet, packets};
pub use terms::{Term, Terms, TermsError};
pub use trace::Trace;
