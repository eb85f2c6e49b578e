//! The HTML report.

use std::io::{self, Write};

use serde::Serialize;

/// Writes the page for a [`Document`](crate::document::Document) or a comparison.
pub fn page(_document: &impl Serialize, _out: &mut dyn Write) -> io::Result<()> {
    Err(io::Error::other("the HTML report is not built yet"))
}
