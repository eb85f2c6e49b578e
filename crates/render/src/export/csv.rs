//! CSV, with a row for each sample.

use std::io::{self, Write};

use wperf_analysis::Names;
use wperf_profile::Sample;
use wperf_profile::text::printable;

use super::rows::{self, Row};
use crate::csv::text_cell;

/// Writes a header and the rows. Control characters are spelled out, so a row is always one line.
pub fn csv(names: &Names, samples: &[Sample], out: &mut dyn Write) -> io::Result<()> {
    let (headers, cells): (Vec<_>, Vec<_>) = rows::columns(samples).into_iter().unzip();
    writeln!(out, "{}", headers.join(","))?;
    for row in samples.iter().map(|sample| Row::new(names, sample)) {
        for (index, cell) in cells.iter().enumerate() {
            if let Some(number) = cell.number(&row) {
                write!(out, "{number}")?;
            } else if let Some(text) = cell.text(&row) {
                out.write_all(text_cell(&printable(&text)).as_bytes())?;
            }
            out.write_all(if index + 1 == cells.len() { b"\n" } else { b"," })?;
        }
    }
    Ok(())
}
