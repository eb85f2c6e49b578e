//! The views of what sampled instructions did, as text and as JSON.
//!
//! Each view is first made into plain data, such as a [`MemoryView`]. That is what JSON holds and
//! what the text is drawn from, so the two cannot disagree.

mod branches;
pub mod columns;
mod memory;
mod rows;
mod sharing;
mod text;

use schemars::JsonSchema;
use serde::Serialize;
use wperf_analysis::{FunctionId, Listings, Names, SymbolPattern};

pub use self::branches::{BranchStats, BranchView, branches};
pub use self::memory::{MemoryStats, MemoryView, memory};
pub use self::sharing::{SharingView, sharing};
use crate::sampling::SourceText;

/// How to name places, and which to show.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    /// The frames' names.
    pub names: &'a Names<'a>,
    /// The code, for the text of instructions.
    pub code: &'a Listings<'a>,
    /// The most functions, or cache lines, to show.
    pub max_rows: usize,
    /// Show only the functions that match, or the cache lines that they touch.
    pub symbol: Option<&'a SymbolPattern>,
}

impl Selection<'_> {
    fn matches(&self, function: FunctionId) -> bool {
        self.symbol.is_none_or(|pattern| pattern.matches(self.names.function(function)))
    }
}

/// Any one of the views.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "view", rename_all = "snake_case")]
#[schemars(rename = "OperationView")]
pub enum View<'a> {
    /// `--view memory`.
    Memory(MemoryView<'a>),
    /// `--view branches`.
    Branches(BranchView<'a>),
    /// `--view sharing`.
    Sharing(SharingView<'a>),
}

/// What `--json` prints with `--view memory`, `branches` or `sharing`.
#[derive(Serialize, JsonSchema)]
pub struct OperationsDocument<'a> {
    /// Always `wperf-operations`.
    format: &'static str,
    /// Raised when a key is removed or changes its meaning.
    version: u32,
    #[serde(flatten)]
    view: &'a View<'a>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    warnings: &'a [String],
}

impl<'a> View<'a> {
    /// The view as tables. Minor lines and instructions are left out, unless `all` is set.
    pub fn text(&self, all: bool, source: SourceText) -> String {
        match self {
            Self::Memory(view) => text::breakdown(view, all, source),
            Self::Branches(view) => text::breakdown(view, all, source),
            Self::Sharing(view) => view.text(all, source),
        }
    }

    /// The view as a document of its own.
    pub fn document(&'a self, warnings: &'a [String]) -> OperationsDocument<'a> {
        OperationsDocument { format: "wperf-operations", version: 1, view: self, warnings }
    }

    /// What the recording lacks, if that leaves the view empty or partly so.
    pub fn warning(&self) -> Option<&'static str> {
        match self {
            Self::Memory(view) => view.total.warning(),
            Self::Branches(view) => view.total.warning(),
            Self::Sharing(view) => view.warning(),
        }
    }
}
