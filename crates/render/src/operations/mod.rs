//! The views of what sampled instructions did, as text and as JSON.

mod branches;
pub mod columns;
mod memory;
mod sharing;
mod text;

use serde::Serialize;
use wperf_analysis::operations::view::OperationView;
use wperf_profile::Diagnostic;

use crate::sampling::SourceText;

/// What `--json` prints with `--view memory`, `branches` or `sharing`.
#[derive(Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct OperationsDocument<'a> {
    /// Always `wperf-operations`.
    format: &'static str,
    /// Raised when a key is removed or changes its meaning.
    version: u32,
    #[serde(flatten)]
    view: &'a OperationView,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

/// The view as tables. Minor lines and instructions are left out, unless `all` is set.
pub fn text(view: &OperationView, all: bool, source: SourceText) -> String {
    match view {
        OperationView::Memory(view) => text::breakdown(view, all, source),
        OperationView::Branches(view) => {
            let note = branches::note_on_empty(&view.total).unwrap_or_default();
            text::breakdown(view, all, source) + &note
        }
        OperationView::Sharing(view) => sharing::text(view, all, source),
    }
}

/// The view as a document of its own.
pub fn document<'a>(view: &'a OperationView, warnings: &[Diagnostic]) -> OperationsDocument<'a> {
    let warnings = Diagnostic::messages(warnings);
    OperationsDocument { format: "wperf-operations", version: 1, view, warnings }
}
