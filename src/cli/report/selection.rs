//! The flags that choose which samples of a saved file to use.

use std::io::{self, IsTerminal};
use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::builder::{OsStringValueParser, TypedValueParser};
use wperf_engine::{Code, DEFAULT_FILE, Diagnostic, Filter, Input, files};
use wperf_formats::spe::Terms;

use crate::cli::cpu::CpuArgs;
use crate::cli::output::Output;
use crate::cli::progress;
use crate::cli::symbols::SymbolArgs;
use crate::cli::symbols::path_as_text;
use crate::cli::values::{self, Cores};

// The filters that every report takes.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Filters")]
pub struct FilterArgs {
    /// Keep this thread, by ID or name (repeatable)
    #[arg(long, value_name = "THREAD", value_parser = task_name(), hide_short_help = true)]
    pub thread: Vec<String>,
    /// Keep this process, by ID or name (repeatable)
    #[arg(long, value_name = "PROCESS", value_parser = task_name(), hide_short_help = true)]
    pub process: Vec<String>,
    /// Keep the samples in this executable or library (repeatable)
    #[arg(long, value_name = "NAME", value_parser = path_as_text(), hide_short_help = true)]
    pub module: Vec<String>,
    /// Keep this part of the run, such as 1..2.5, ..500ms or 1m..
    #[arg(long, value_name = "A..B", value_parser = time_range, hide_short_help = true)]
    pub time: Option<Range<u64>>,
}

// The flags of commands that read saved files. While recording, `-e` and `-c` mean more.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Filters")]
pub struct SavedArgs {
    /// Keep these events, or the SPE records that pass arm_spe_0/FILTERS/
    #[arg(short, long = "event", value_name = "EVENTS")]
    pub events: Vec<String>,
    /// Keep these cores, such as 0,2,4-7
    #[arg(short, long = "cpu", value_name = "CORES", value_parser = values::cores)]
    #[arg(hide_short_help = true)]
    pub cores: Option<Cores>,
    /// For a bare spe.data: the runtime delta that WindowsPerf printed for --pe_file
    #[arg(long, value_name = "DELTA", value_parser = address, hide_short_help = true)]
    #[arg(help_heading = "Symbols")]
    pub runtime_delta: Option<u64>,
    /// Compute these metrics, or groups of metrics, from saved counts
    #[arg(short, long = "metric", value_name = "METRICS", help_heading = "Counts")]
    pub metrics: Vec<String>,
    #[command(flatten, next_help_heading = "Counts")]
    pub cpu: CpuArgs,
}

impl SavedArgs {
    /// How to read `paths`, of which none means the default file, and which samples to keep.
    pub fn input(
        &self,
        paths: &[PathBuf],
        filters: &FilterArgs,
        symbols: &SymbolArgs,
        output: &Output,
    ) -> Result<(Input, Filter)> {
        ensure!(
            !(paths.iter().any(|path| files::is_standard_stream(path))
                && io::stdin().is_terminal()),
            "'-' reads standard input, which is a terminal; pipe a file into it"
        );
        let (filter, warnings) = filter(filters, self)?;
        let input = Input {
            files: if paths.is_empty() { vec![DEFAULT_FILE.into()] } else { paths.into() },
            symbols: symbols.symbols(output)?,
            cpu: self.cpu.options(),
            runtime_delta: self.runtime_delta,
            warnings,
            on_progress: output.wants_progress().then(progress::of_reading),
        };
        Ok((input, filter))
    }
}

impl FilterArgs {
    pub fn filter(&self) -> Filter {
        let Self { thread: threads, process: processes, module: modules, time } = self.clone();
        Filter { threads, processes, modules, time, ..Filter::default() }
    }
}

/// The filter that the flags ask for, and warnings about those that can have no effect.
fn filter(filters: &FilterArgs, saved: &SavedArgs) -> Result<(Filter, Vec<Diagnostic>)> {
    let mut filter =
        Filter { cores: saved.cores.clone().unwrap_or_default().0, ..filters.filter() };
    let mut warnings = Vec::new();
    for list in &saved.events {
        if Terms::is_spe(list) {
            let terms: Terms = list.parse()?;
            ensure!(
                filter.spe.replace(terms.filter()).is_none(),
                "-e gives two sets of SPE filters; join them, as in arm_spe_0/ld=1,min_latency=50/"
            );
            warnings.extend(terms.capture_only().map(|term| {
                Code::RequestAdjusted.with(format!(
                    "the SPE term '{}' only has an effect while recording",
                    term.name()
                ))
            }));
        } else {
            filter.events.extend(event_names(list));
        }
    }
    Ok((filter, warnings))
}

/// Splits at commas, but for those of `pmu/a=1,b=2/`.
fn event_names(list: &str) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for part in list.split(',') {
        match names.last_mut() {
            Some(last) if last.matches('/').count() == 1 && last.contains('=') => {
                *last += &format!(",{part}");
            }
            _ => names.push(part.trim().into()),
        }
    }
    names
}

/// Takes a name of any bytes, and gives it as a profile writes it.
fn task_name() -> impl TypedValueParser<Value = String> {
    OsStringValueParser::new().map(|name| name.to_string_lossy().into_owned())
}

fn time_range(text: &str) -> Result<Range<u64>, String> {
    let (from, to) = text.split_once("..").ok_or("write FROM..TO, such as 1..2.5 or 500ms..")?;
    let end = |text: &str, open: u64| match text {
        "" => Ok(open),
        text => values::duration(text).map(|time| time.as_nanos() as u64),
    };
    let range = end(from, 0)?..end(to, u64::MAX)?;
    if range.is_empty() { Err("the range must end after it begins".into()) } else { Ok(range) }
}

/// WindowsPerf prints the delta in hex as text, and in decimal as JSON.
fn address(text: &str) -> Result<u64, &'static str> {
    let hex = text.strip_prefix("0x").or(text.strip_prefix("0X"));
    (hex.map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16)))
        .map_err(|_| "use a number, such as 0x7ff5fe480000")
}
