//! Arm's Statistical Profiling Extension.
//!
//! A [`Decoder`] turns bytes into [`Record`]s, and [`Groups`] turns those into samples. [`Terms`]
//! is what the user asked for with `-e arm_spe_0/.../`.

pub mod bare;
mod decoder;
mod groups;
mod packet;
mod terms;

pub use decoder::{Damage, Decoder, Record};
pub use groups::Groups;
pub use packet::{Packet, packets};
pub use terms::{Term, Terms, TermsError};
