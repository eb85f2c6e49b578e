//! CSV, with a row for each sample.

use std::io::{self, Write};

use wperf_analysis::Names;
use wperf_profile::Sample;
use wperf_profile::text::printable;

use super::rows::{self, Cell, Row};
use crate::csv::text_cell;

/// Writes a header and the rows. Control characters are spelled out, so a row is always one line.
pub fn csv(names: &Names, samples: &[Sample], out: &mut dyn Write) -> io::Result<()> {
    let (headers, cells): (Vec<_>, Vec<_>) = rows::columns(samples).into_iter().unzip();
    writeln!(out, "{}", headers.join(","))?;
    for row in samples.iter().map(|sample| Row::new(names, sample)) {
        for (index, cell) in cells.iter().enumerate() {
            match cell {
                Cell::Text(get) => (get(&row)).map_or(Ok(()), |text| {
                    out.write_all(text_cell(&printable(&text)).as_bytes())
                })?,
                Cell::Number(get) => get(&row).map_or(Ok(()), |number| write!(out, "{number}"))?,
            }
            out.write_all(if index + 1 == cells.len() { b"\n" } else { b"," })?;
        }
    }
    Ok(())
}
