//! The flags that shape a report.

use wperf_engine::{Detail, Filter, Query};

use super::frames::FrameArgs;
use super::selection::FilterArgs;
use crate::cli::symbols::SymbolArgs;
use crate::cli::values;

// The flags that shape a report.
#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Report")]
pub struct ReportArgs {
    /// Show the hot source lines of each function
    #[arg(long)]
    pub annotate: bool,
    /// Show the instructions of each hot line too
    #[arg(long)]
    pub disassemble: bool,
    /// functions, tree, callers, processes, threads, modules, files, lines, waits,
    /// memory, branches, sharing
    #[arg(
        long,
        value_enum,
        default_value_t,
        hide_possible_values = true,
        hide_default_value = true
    )]
    pub view: View,
    /// Charge each function and line with all that it called
    #[arg(long)]
    pub inclusive: bool,
    #[command(flatten)]
    pub frames: FrameArgs,
    /// Also write the HTML report to wperf.html, and open it in a browser
    #[arg(long)]
    pub open: bool,
    /// Show only this function: NAME, ^PREFIX, SUFFIX$ or any part (repeatable)
    #[arg(short, long, value_name = "NAME")]
    pub symbol: Vec<String>,
    /// Show this many rows for each event
    #[arg(long, value_name = "N", default_value_t = 50, hide_short_help = true)]
    pub sample_display_row: usize,
    /// Leave out branches of the tree and callers views that have a smaller share
    #[arg(long, value_name = "PCT", default_value_t = 0.5, value_parser = values::percent)]
    #[arg(hide_short_help = true)]
    pub min_percent: f64,
    /// Also write the samples to perf.data, in the current folder
    #[arg(long = "export_perf_data", alias = "export-perf-data", hide_short_help = true)]
    pub export_perf_data: bool,
    #[command(flatten)]
    pub filters: FilterArgs,
    #[command(flatten)]
    pub symbols: SymbolArgs,
}

/// The shape of a report.
#[derive(clap::ValueEnum, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum View {
    #[default]
    Functions,
    Tree,
    Callers,
    Processes,
    Threads,
    Modules,
    Files,
    Lines,
    Memory,
    Branches,
    Sharing,
    Waits,
}

impl From<View> for wperf_engine::View {
    fn from(view: View) -> Self {
        match view {
            View::Functions => Self::Functions,
            View::Tree => Self::Tree,
            View::Callers => Self::Callers,
            View::Processes => Self::Processes,
            View::Threads => Self::Threads,
            View::Modules => Self::Modules,
            View::Files => Self::Files,
            View::Lines => Self::Lines,
            View::Memory => Self::Memory,
            View::Branches => Self::Branches,
            View::Sharing => Self::Sharing,
            View::Waits => Self::Waits,
        }
    }
}

impl ReportArgs {
    /// What the flags ask about the samples that pass `filter`.
    pub fn query(&self, filter: Filter, verbose: bool) -> Query {
        Query {
            filter,
            view: self.view.into(),
            inclusive: self.inclusive,
            symbols: self.symbol.clone(),
            naming: self.frames.naming(),
            detail: match (self.disassemble, self.annotate) {
                (true, _) => Detail::Code,
                (_, true) => Detail::Lines,
                _ => Detail::Names,
            },
            max_rows: self.sample_display_row,
            min_percent: self.min_percent,
            // The views that WindowsPerf's users know have its groups.
            split_spe: matches!(self.view, View::Functions | View::Tree | View::Callers),
            verbose,
            ..Query::default()
        }
    }
}
