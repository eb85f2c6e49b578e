//! The `export` command.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result, ensure};
use clap::ValueEnum;
use wperf_engine::{ExportOptions, Measure, files};

use crate::cli::context::Context;
use crate::cli::report::{FilterArgs, FrameArgs, SavedArgs};
use crate::cli::symbols::SymbolArgs;

const EXAMPLES: &str = "\
Examples:
  wperf export -o report.html                       A page to explore, or attach to a bug
  wperf export perf.data --format wperf -o x.data   Make perf's file self-contained
  wperf export hosts/*.data -o fleet.parquet        Many machines, for SQL
  wperf export --format folded -e cycles -o -";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// What to read; - is standard input. Several files are merged [default: wperf.data]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What to write [default: as the name given to -o suggests]
    #[arg(short, long)]
    format: Option<Format>,
    #[command(flatten)]
    frames: FrameArgs,
    /// Put the file and line on each frame of folded stacks
    #[arg(long)]
    lines: bool,
    /// What folded and speedscope count [default: samples, or weight where their periods are uneven]
    #[arg(long, value_enum, hide_short_help = true)]
    by: Option<By>,
    #[command(flatten)]
    saved: SavedArgs,
    #[command(flatten)]
    filters: FilterArgs,
    #[command(flatten)]
    symbols: SymbolArgs,
}

#[derive(ValueEnum, Clone, Copy, PartialEq, Eq)]
enum Format {
    Html,
    Json,
    Wperf,
    Flamegraph,
    Folded,
    Pprof,
    Firefox,
    Speedscope,
    Perf,
    Csv,
    Parquet,
}

#[derive(ValueEnum, Clone, Copy, PartialEq, Eq)]
enum By {
    Samples,
    Weight,
}

impl Format {
    fn of_file(path: &Path) -> Option<Self> {
        const ENDINGS: [(&str, Format); 9] = [
            (".html", Format::Html),
            (".speedscope.json", Format::Speedscope),
            (".json", Format::Json),
            (".svg", Format::Flamegraph),
            (".folded", Format::Folded),
            (".pprof", Format::Pprof),
            (".pb.gz", Format::Pprof),
            (".csv", Format::Csv),
            (".parquet", Format::Parquet),
        ];
        let name = path.to_string_lossy().to_lowercase();
        ENDINGS.iter().find(|(ending, _)| name.ends_with(ending)).map(|&(_, format)| format)
    }

    fn is_binary(self) -> bool {
        matches!(self, Self::Wperf | Self::Pprof | Self::Perf | Self::Parquet)
    }
}

impl From<Format> for wperf_engine::Format {
    fn from(format: Format) -> Self {
        match format {
            Format::Html => Self::Html,
            Format::Json => Self::Json,
            Format::Wperf => Self::Recording,
            Format::Flamegraph => Self::FlameGraph,
            Format::Folded => Self::Folded,
            Format::Pprof => Self::Pprof,
            Format::Firefox => Self::Firefox,
            Format::Speedscope => Self::Speedscope,
            Format::Perf => Self::PerfData,
            Format::Csv => Self::Csv,
            Format::Parquet => Self::Parquet,
        }
    }
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let path = context.common.output_path();
    let path = path.context("name the file to write with -o FILE; -o - is standard output")?;
    let format = args.format.or_else(|| Format::of_file(&path)).with_context(|| {
        let names = Format::value_variants().iter().filter_map(Format::to_possible_value);
        let names: Vec<_> = names.map(|value| value.get_name().to_owned()).collect();
        format!("choose a --format: {}", names.join(", "))
    })?;
    let to_terminal = files::is_standard_stream(&path) && io::stdout().is_terminal();
    ensure!(
        !(to_terminal && format.is_binary()),
        "that format is binary; write it to a file or a pipe"
    );
    ensure!(
        !args.lines || format == Format::Folded,
        "--lines is for --format folded; leave it out"
    );

    let (input, filter) =
        args.saved.input(&args.files, &args.filters, &args.symbols, &context.output)?;
    let options = ExportOptions {
        format: format.into(),
        filter,
        naming: args.frames.naming(),
        measure: args
            .by
            .map(|by| if by == By::Weight { Measure::Weight } else { Measure::Samples }),
        lines: args.lines,
        metrics: args.saved.metrics,
    };
    let keeps_frames =
        matches!(options.format, wperf_engine::Format::Recording | wperf_engine::Format::PerfData);
    let warnings = if keeps_frames && !args.frames.hides_any() {
        wperf_engine::export(input, &options, &path)?
    } else {
        let profile =
            wperf_engine::open_for(&input, &options.filter, options.needs() | args.frames.needs())?;
        args.frames.apply(profile).export(&options, &path)?
    };
    context.output.warnings(&warnings);
    Ok(ExitCode::SUCCESS)
}
