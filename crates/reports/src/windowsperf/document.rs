//! The `sampling` object of WindowsPerf's JSON. Keys that can be absent have defaults.

use serde::Deserialize;
use wperf_profile::symbols::UNLISTED;

#[derive(Deserialize)]
pub(super) struct Sampling {
    #[serde(default)]
    pub pe_file: String,
    #[serde(default)]
    pub pdb_file: String,
    #[serde(default)]
    pub samples_generated: u64,
    #[serde(default)]
    pub samples_dropped: u64,
    /// Those that wperf's filters left out.
    #[serde(default)]
    pub samples_filtered: u64,
    /// The run-time address of the program's entry point.
    #[serde(default)]
    pub base_address: u64,
    #[serde(default)]
    pub runtime_delta: u64,
    #[serde(default)]
    pub modules: Vec<LoadedModule>,
    pub events: Vec<EventTable>,
}

#[derive(Deserialize)]
pub(super) struct LoadedModule {
    pub name: String,
    pub path: String,
}

#[derive(Deserialize)]
pub(super) struct EventTable {
    #[serde(rename = "type")]
    pub name: String,
    pub samples: Vec<Row>,
    #[serde(default)]
    pub interval: u64,
    #[serde(default)]
    pub annotate: Vec<Annotation>,
}

#[derive(Default, Deserialize)]
pub(super) struct Row {
    pub symbol: String,
    pub count: u64,
    #[serde(default)]
    pub overhead: f64,
    /// With wperf's `--inclusive`, these are without callees.
    pub self_count: Option<u64>,
    pub self_overhead: Option<f64>,
}

#[derive(Deserialize)]
pub(super) struct Annotation {
    pub function_name: String,
    pub source_code: Vec<Line>,
}

#[derive(Deserialize)]
pub(super) struct Line {
    pub filename: String,
    pub line_number: u32,
    pub hits: u64,
    /// One of the line's sampled instructions, in hexadecimal.
    pub instruction_address: Option<String>,
    #[serde(default)]
    pub disassembled_line: Listing,
}

#[derive(Default, Deserialize)]
pub(super) struct Listing {
    #[serde(default)]
    pub disassemble: Vec<ListedInstruction>,
}

#[derive(Deserialize)]
pub(super) struct ListedInstruction {
    pub address: String,
    pub instruction: String,
}

impl Sampling {
    /// Leaves each function only its own samples. Its lines, if they count callees, cannot be.
    pub fn without_callees(mut self) -> Self {
        for table in &mut self.events {
            let Some(first @ Row { self_count: Some(_), .. }) = table.samples.first() else {
                continue;
            };
            let total = (first.count as f64 * 100.0 / first.overhead).round() as u64;
            table.annotate.clear();
            for row in &mut table.samples {
                (row.count, row.overhead) =
                    row.self_count.zip(row.self_overhead).unwrap_or_default();
            }
            // No share is left to give the total.
            if table.listed() == 0 {
                let symbol = UNLISTED.into();
                table.samples =
                    vec![Row { symbol, count: total, overhead: 100.0, ..Row::default() }];
            }
        }
        self
    }

    /// The number of samples that it says its tables are of, or 0.
    pub fn stated(&self) -> u64 {
        let received = self.samples_generated.saturating_sub(self.samples_dropped);
        received.saturating_sub(self.samples_filtered)
    }
}

impl EventTable {
    /// The samples in the rows.
    pub fn listed(&self) -> u64 {
        self.samples.iter().fold(0, |sum, row| sum.saturating_add(row.count))
    }
}
