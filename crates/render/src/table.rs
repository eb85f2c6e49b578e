//! WindowsPerf's table layout, which scripts parse.

use std::fmt::{self, Display};

use unicode_width::UnicodeWidthStr;
use wperf_profile::text::printable;

/// The side of its column that a cell keeps to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Align {
    /// For text.
    Left,
    /// For numbers.
    Right,
}

/// A table of text. Control characters in its cells are spelled out.
#[derive(Clone, Debug)]
pub struct Table {
    aligns: Vec<Align>,
    /// The headers and their underlines come first.
    rows: Vec<Vec<String>>,
}

impl Table {
    /// A table with these columns and no rows.
    pub fn new(columns: &[(&str, Align)]) -> Self {
        let mut table =
            Self { aligns: columns.iter().map(|column| column.1).collect(), rows: vec![] };
        table.row(columns.iter().map(|column| column.0));
        table.row(columns.iter().map(|column| "=".repeat(column.0.width())));
        table
    }

    /// Adds a row. Missing cells are empty.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        self.rows.push(cells.into_iter().map(|cell| printable(cell.as_ref()).into()).collect());
    }

    /// Its lines with no margin, as a cell of another table shows them.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        let cell_width =
            |row: &Vec<String>, column| row.get(column).map(|cell: &String| cell.width());
        let widths: Vec<usize> = (0..self.aligns.len())
            .map(|column| self.rows.iter().filter_map(|row| cell_width(row, column)).max())
            .map(Option::unwrap_or_default)
            .collect();
        self.rows.iter().map(move |row| {
            let mut line = String::new();
            for (column, (align, width)) in self.aligns.iter().zip(&widths).enumerate() {
                let cell = row.get(column).map_or("", String::as_str);
                let padding = " ".repeat(width - cell.width());
                let gap = if column == 0 { "" } else { "  " };
                line.extend(match align {
                    Align::Left => [gap, cell, &padding],
                    Align::Right => [gap, &padding, cell],
                });
            }
            // WindowsPerf pads the last column too, which makes every line wrap if one does.
            line.truncate(line.trim_end_matches(' ').len());
            line
        })
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines().try_for_each(|line| writeln!(f, "        {line}"))
    }
}
