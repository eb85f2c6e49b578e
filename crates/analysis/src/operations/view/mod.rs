//! The memory, branch and sharing views as plain data. JSON holds it and text is drawn from it, so
//! the two cannot disagree.

#![allow(missing_docs, reason = "comments here become the schema's text, and most keys need none")]

mod branches;
mod memory;
mod rows;
mod sharing;

use serde::Serialize;
use wperf_profile::{Code, Diagnostic};

pub use self::branches::{BranchStats, BranchTarget, BranchView, branches};
pub use self::memory::{MemoryStats, MemoryView, load_threshold, memory};
pub use self::rows::{Breakdown, LineKeys, Selection};
pub use self::sharing::{CacheLine, LineAccess, SharingVerdict, SharingView, UseCounts, sharing};

/// Any one of the views.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "view", rename_all = "snake_case")]
pub enum OperationView {
    /// `--view memory`.
    Memory(MemoryView),
    /// `--view branches`.
    Branches(BranchView),
    /// `--view sharing`.
    Sharing(SharingView),
}

impl OperationView {
    /// What the recording lacks, if that leaves the view empty or partly so.
    pub fn warning(&self) -> Option<Diagnostic> {
        let message = match self {
            Self::Memory(view) => view.total.warning(),
            Self::Branches(view) => view.total.warning(),
            Self::Sharing(view) => view.warning(),
        };
        message.map(|message| Code::FormatLimit.with(message))
    }
}
