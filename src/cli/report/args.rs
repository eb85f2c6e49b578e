//! The flags that shape a report.

use wperf_analysis::Naming;
use wperf_profile::symbols::Detail;

use super::selection::FilterArgs;
use crate::cli::symbols::SymbolArgs;
use crate::cli::values;

/// The flags that shape a report.
#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Report")]
pub struct ReportArgs {
    /// Show the hot source lines of each function
    #[arg(long)]
    pub annotate: bool,
    /// Show the instructions of each hot line too
    #[arg(long)]
    pub disassemble: bool,
    /// functions, tree, callers, or for SPE: memory, branches, sharing
    #[arg(
        long,
        value_enum,
        default_value_t,
        hide_possible_values = true,
        hide_default_value = true
    )]
    pub view: View,
    /// Show inlined functions as frames of their own
    #[arg(long)]
    pub inlines: bool,
    /// Also write the HTML report to wperf.html, and open it in a browser
    #[arg(long)]
    pub open: bool,
    /// Show only this function: NAME, ^PREFIX or SUFFIX$ (repeatable)
    #[arg(short, long, value_name = "NAME")]
    pub symbol: Vec<String>,
    /// Show this many functions for each event
    #[arg(long, value_name = "N", default_value_t = 50, hide_short_help = true)]
    pub sample_display_row: usize,
    /// Show whole signatures
    #[arg(long, hide_short_help = true)]
    pub sample_display_long: bool,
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
    Memory,
    Branches,
    Sharing,
}

impl ReportArgs {
    pub fn shows_lines(&self) -> bool {
        match self.view {
            View::Functions => self.annotate || self.disassemble,
            View::Tree | View::Callers => false,
            View::Memory | View::Branches | View::Sharing => true,
        }
    }

    pub fn shows_callers(&self) -> bool {
        matches!(self.view, View::Tree | View::Callers)
    }

    /// The least that must be looked up, since names alone come much faster than lines.
    pub fn detail(&self) -> Detail {
        match self.view {
            View::Memory | View::Branches | View::Sharing => Detail::Code,
            _ if self.open => Detail::Code,
            View::Functions if self.disassemble => Detail::Code,
            _ if self.shows_lines() || self.inlines => Detail::Lines,
            _ => Detail::Names,
        }
    }

    pub fn naming(&self) -> Naming {
        Naming { inlines: self.inlines, signatures: self.sample_display_long }
    }
}
