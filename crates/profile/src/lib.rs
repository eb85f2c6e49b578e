//! Internal to wperf: the neutral model of a profile, and the recording format.
//!
//! Every back end and importer fills a [`Profile`] and passes [`Sample`]s to a [`SampleSink`];
//! every report reads the same two. Two rules shape the model:
//!
//! - **Samples stream.** A `Profile` holds all but the samples, in append-only tables that grow
//!   with the number of distinct stacks and not with the length of the run.
//! - **A frame is a module and an offset**, so it means the same in every process and on every
//!   machine. Names and lines are attached later, as [`ModuleSymbols`].

mod address;
mod address_space;
mod branch;
mod checkpoint;
pub mod counts;
mod diagnostic;
mod event;
pub mod format;
pub mod merge;
mod module;
pub mod operation;
pub mod path;
mod profile;
mod run;
mod sample;
mod sink;
mod sort;
mod stack;
pub mod symbols;
mod table;
pub mod text;
pub mod unwind;
mod wait;

pub use address::{ModuleOffset, RuntimeAddress, StatedAddress};
pub use address_space::AddressSpace;
pub use branch::{Branch, BranchOutcome, BranchStack};
pub use checkpoint::{Checkpoint, LivingThread, UnfinishedWait};
pub use diagnostic::{Code, Diagnostic};
pub use event::{Event, EventKind, Rate, WeightUnit, are_modifiers};
pub use module::{Identity, Module, ModuleKind, Placement};
pub use operation::Operation;
pub use profile::Profile;
pub use run::{Arch, Cpu, Ending, Host, Losses, Outcome, Run};
pub use sample::{Process, Sample, Thread};
pub use sink::{SampleSink, StackSum, Wanted};
pub use sort::IndexSort;
pub use stack::{Caller, Frame, Role, Stack, StackEnd};
pub use symbols::ModuleSymbols;
pub use table::{EventId, FrameId, ModuleId, ProcessId, StackId, Table, TableId, ThreadId};
pub use wait::{ThreadSpan, ThreadState, Wait, WaitId, WaitKind, Waker};
