//! Internal to wperf: neutral trace events, and the one tracker that turns them into the model.
//!
//! Every back end and importer describes what happened as [`TraceEvent`]s, in order of time. The
//! [`Tracker`] follows processes, threads and mappings, unwinds and interns stacks, and passes the
//! samples on in batches. Nothing else does any of these.
//!
//! Events borrow from the decoder's buffers, so a sample costs no allocation.

mod batch;
mod call_sums;
mod event;
mod generated;
mod interner;
mod managed;
mod placeholders;
mod stacks;
mod tasks;
mod tracker;
mod waits;

pub use event::{
    CpuMode, FlatSample, Loss, Mapping, RawFrame, RawSample, Scheduling, Space, Task, TraceEvent,
    UserState,
};
pub use generated::CodeNamer;
pub use placeholders::not_sampled;
pub use stacks::SampledStack;
pub use tracker::Tracker;
