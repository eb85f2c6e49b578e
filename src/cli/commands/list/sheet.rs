//! A table of text that WindowsPerf shows both as a table and as JSON.

use anyhow::Result;
use serde_json::{Map, Value, json};
use wperf_render::table::{Align, Table};

use crate::cli::output::Output;

/// A table of text. Its JSON has an object for each row, with the headers as keys.
pub struct Sheet {
    columns: Vec<(&'static str, Align)>,
    rows: Vec<Vec<String>>,
}

impl Sheet {
    /// A sheet with these left-aligned columns. Cells beyond the last column are left out.
    pub fn new(
        headers: &[&'static str],
        rows: impl IntoIterator<Item = impl Into<Vec<String>>>,
    ) -> Self {
        let columns = headers.iter().map(|&header| (header, Align::Left)).collect();
        Self { columns, rows: rows.into_iter().map(Into::into).collect() }
    }

    pub fn align_right(mut self, header: &str) -> Self {
        let named = self.columns.iter_mut().filter(|column| column.0 == header);
        named.for_each(|column| column.1 = Align::Right);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn text(&self) -> String {
        let mut table = Table::new(&self.columns);
        self.rows.iter().for_each(|row| table.row(row));
        table.to_string()
    }

    pub fn json(&self) -> Value {
        let keys = || self.columns.iter().map(|column| column.0.replace(' ', "_"));
        let object = |row: &Vec<String>| {
            keys().zip(row.iter().map(|cell| json!(cell))).collect::<Map<_, _>>()
        };
        self.rows.iter().map(object).collect()
    }

    /// Shows this as a command's whole result, under `key` in JSON.
    pub fn show(&self, key: &str, output: &Output) -> Result<()> {
        output.text(&self.text())?;
        output.json(&json!({ key: self.json() }))
    }
}
