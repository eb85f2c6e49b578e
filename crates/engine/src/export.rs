//! Writing a profile in another format.

use std::io::{self, Write};
use std::path::Path;

use wperf_analysis::document::Document;
use wperf_analysis::{
    CallTree, Caveats, Filter, Filtered, Names, Naming, Needs, Subset, Tally, WholeEvent,
    call_paths, caveats,
};
use wperf_profile::format::Writer;
use wperf_profile::symbols::Detail;
use wperf_profile::{Code, Diagnostic, Profile as Model, Sample, SampleSink, StackId, TableId};
pub use wperf_render::export::Measure;
use wperf_render::export::{self as render, OneEvent};

use crate::error::{Error, Result};
use crate::files::{self, Draft};
use crate::frames::Frames;
use crate::input::Input;
use crate::open::open_for;
use crate::profile::{Profile, depths};

/// The most frames in a format that spells out each stack.
const MAX_FRAMES: u64 = 500_000_000;

/// A format to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// The HTML report.
    Html,
    /// Our own JSON document.
    Json,
    /// A recording, with its symbols.
    Recording,
    /// A flame graph as SVG.
    FlameGraph,
    /// Folded stacks.
    Folded,
    /// pprof's protocol buffer.
    Pprof,
    /// The Firefox Profiler's JSON.
    Firefox,
    /// speedscope's JSON.
    Speedscope,
    /// Linux perf's perf.data.
    PerfData,
    /// CSV, with a row for each sample.
    Csv,
    /// Parquet, with a row for each sample.
    Parquet,
}

/// What to write.
#[derive(Clone, Debug)]
pub struct ExportOptions {
    /// The format.
    pub format: Format,
    /// Which samples to write.
    pub filter: Filter,
    /// How to name frames.
    pub naming: Naming,
    /// What folded stacks and speedscope count. With none, they count samples, unless that would
    /// give other shares than their weights do.
    pub measure: Option<Measure>,
    /// Whether each frame of folded stacks has its file and line.
    pub lines: bool,
    /// The metrics that HTML and JSON compute from counts.
    pub metrics: Vec<String>,
}

impl ExportOptions {
    /// All the samples, in `format`.
    pub fn new(format: Format) -> Self {
        let (filter, naming, measure, lines, metrics) = Default::default();
        Self { format, filter, naming, measure, lines, metrics }
    }

    /// The least that must be read and kept.
    pub fn needs(&self) -> Needs {
        use Format::*;
        let format = self.format;
        let detail = match format {
            Html => return Document::PAGE_NEEDS,
            Json => return Document::NEEDS,
            Recording => Detail::Code,
            FlameGraph | Folded | Firefox if !self.naming.inlines && !self.lines => Detail::Names,
            _ => Detail::Lines,
        };
        let (callers, samples) =
            (!matches!(format, Csv | Parquet), !matches!(format, FlameGraph | Folded));
        Needs { detail, callers, samples, ..Needs::default() }
    }

    fn keeps_frames(&self) -> bool {
        matches!(self.format, Format::Recording | Format::PerfData)
    }

    fn draft(&self, input: &Input, path: &Path) -> Result<Draft> {
        files::refuse_to_replace(&input.files, path)?;
        Draft::new(path, self.keeps_frames())
    }
}

/// Converts saved files, and returns what a reader of the result should know. `-` is standard
/// output. The file appears whole or not at all, and a recording that it replaces is kept.
pub fn export(
    input: impl Into<Input>,
    options: &ExportOptions,
    path: &Path,
) -> Result<Vec<Diagnostic>> {
    let input = input.into();
    let mut draft = options.draft(&input, path)?;
    let warnings = match options.format {
        // The one format that is written while the samples are read, so that they need not be held.
        Format::Recording => write_recording(&mut draft, &options.filter, |sink| {
            let mut filtered = Filtered::new(&options.filter, sink);
            let model = input.read(options.needs(), &mut filtered)?;
            Ok((filtered.finish(&model)?, model))
        }),
        _ => open_for(&input, &options.filter, options.needs()).and_then(|it| {
            it.with_frames(Frames::Mixed, options.naming).write(options, &mut draft)
        }),
    };
    draft.finish(warnings)
}

impl Profile {
    /// Like [`export`], without reading the files again.
    pub fn export(&self, options: &ExportOptions, path: &Path) -> Result<Vec<Diagnostic>> {
        let mut draft = options.draft(self.input(), path)?;
        let warnings = self.write(options, &mut draft);
        draft.finish(warnings)
    }

    fn write(&self, options: &ExportOptions, out: &mut Draft) -> Result<Vec<Diagnostic>> {
        let ExportOptions { format, ref filter, naming, ref metrics, .. } = *options;
        let failed = out.on_failure();
        if let Format::Html | Format::Json = format {
            let (document, warnings) =
                self.document(filter, naming, metrics, format == Format::Html)?;
            match format {
                Format::Html => wperf_render::html::page(&document, out),
                _ => serde_json::to_writer(out, &document).map_err(io::Error::from),
            }
            .map_err(failed)?;
            return Ok(warnings);
        }
        if let Some(whole) = options.keeps_frames().then(|| self.unfolded()).flatten() {
            return whole.write(options, out);
        }
        let aggregates = self.select(filter, options.needs())?;
        if aggregates.has_hidden_frames && options.keeps_frames() {
            return Err(Error::FormatKeepsFrames);
        }
        if format == Format::Recording {
            return write_recording(out, filter, |sink| {
                sink.accept(self.model(), &aggregates.samples).map_err(failed)?;
                Ok((aggregates.unfiltered_samples, self.model().clone()))
            });
        }
        if self.holds_only_counts() {
            return Err(Error::FormatNeedsSamples);
        }
        let naming = Naming { inlines: naming.inlines || format == Format::Pprof, ..naming };
        self.with_names(naming, |names, _| {
            let mut warnings = caveats(
                names,
                &aggregates.tally,
                Caveats { lines: options.lines, all_modules: false },
            );
            warnings.extend(filter.warning());
            let events = aggregates.tally.whole_events(names.profile());
            let Some(event) = events.first() else { return Err(Error::NothingToExport(warnings)) };
            let samples = &aggregates.samples;
            write_samples(options, OneEvent { names, event, samples }, out)?;
            warnings.extend(format_limits(options, names.profile(), &events, samples));
            Ok(warnings)
        })
    }
}

fn write_samples(options: &ExportOptions, input: OneEvent, out: &mut Draft) -> Result<()> {
    let (OneEvent { names, event, samples }, failed) = (input, out.on_failure());
    let measure = || match options.measure {
        Some(chosen) => chosen,
        None if event.tally.has_uneven_weights() => Measure::Weight,
        None => Measure::Samples,
    };
    if frames_spelled_out(options.format, input) > MAX_FRAMES {
        return Err(Error::TooManyFrames(MAX_FRAMES));
    }
    match options.format {
        Format::FlameGraph => render::flame_graph(input, &CallTree::new(names, &event.tally), out),
        Format::Folded => {
            render::folded(names, call_paths(names, &event.tally), measure(), options.lines, out)
        }
        Format::Pprof => render::pprof(input, out),
        Format::Firefox => render::firefox(input, out),
        Format::Speedscope => render::speedscope(input, measure(), out),
        Format::PerfData => write_perf_data(names.profile(), &options.filter, samples, out),
        Format::Csv => render::csv(names, samples, out),
        #[cfg(feature = "parquet")]
        Format::Parquet => render::parquet(names, samples, out).map_err(io::Error::other),
        _ => return Err(Error::NoParquet),
    }
    .map_err(failed)
}

fn write_perf_data(
    model: &Model,
    filter: &Filter,
    samples: &[Sample],
    out: &mut Draft,
) -> io::Result<()> {
    if filter.is_empty() {
        return wperf_formats::perf::write::write(model, samples, out);
    }
    let mut kept = Vec::new();
    let mut subset = Subset::new(filter, &mut kept);
    subset.accept(model, samples)?;
    let model = subset.finish(model, samples.len() as u64);
    wperf_formats::perf::write::write(&model, &kept, out)
}

/// Stacks share their callers in a recording, so a small one can stand for far more than fits in memory.
fn frames_spelled_out(format: Format, OneEvent { names, event, samples }: OneEvent) -> u64 {
    let sum = |stacks: &mut dyn Iterator<Item = StackId>| {
        let depths = depths(names.profile());
        stacks.map(|stack| u64::from(depths[stack.index()])).sum()
    };
    match format {
        Format::Folded | Format::Pprof | Format::Firefox => {
            sum(&mut event.tally.stacks.iter().map(|(stack, _)| stack))
        }
        Format::Speedscope => {
            let alike = samples.chunk_by(|a, b| a.stack == b.stack).map(|alike| &alike[0]);
            sum(&mut alike.filter(|it| event.parts.contains(&it.event)).map(|it| it.stack))
        }
        _ => 0,
    }
}

/// What the format could not hold. It was given the first of `events`.
fn format_limits(
    options: &ExportOptions,
    model: &Model,
    events: &[WholeEvent],
    samples: &[Sample],
) -> Vec<Diagnostic> {
    let (format, first) = (options.format, &model.events[events[0].tally.event]);
    let mut limits = Vec::new();
    if events.len() > 1 && !matches!(format, Format::PerfData | Format::Csv | Format::Parquet) {
        let others: Vec<_> = events[1..].iter().map(|event| event.name).collect();
        limits.push(render::one_event_only(events[0].name, &others));
    }
    if format == Format::PerfData {
        limits.extend(wperf_formats::perf::write::warning(model, samples));
    }
    let has_choice =
        format == Format::Folded || format == Format::Speedscope && !first.includes_waiting();
    if has_choice && events[0].tally.has_uneven_weights() {
        limits.extend(render::uneven_weights(options.measure, first.unit));
    }
    limits.into_iter().map(|message| Code::FormatLimit.with(message)).collect()
}

/// Writes the samples that `read` passes to its sink, and what they refer to. `read` returns the number
/// of samples before `filter`, and their model.
fn write_recording(
    out: &mut Draft,
    filter: &Filter,
    read: impl FnOnce(&mut dyn SampleSink) -> Result<(u64, Model)>,
) -> Result<Vec<Diagnostic>> {
    let failed = out.on_failure();
    let mut sink = TallyingWriter {
        writer: Writer::new(out).map_err(failed.clone())?,
        tally: Tally::default(),
    };
    let mut model = if filter.is_empty() {
        read(&mut sink)?.1
    } else {
        let mut subset = Subset::new(filter, &mut sink);
        let (unfiltered_samples, whole) = read(&mut subset)?;
        subset.finish(&whole, unfiltered_samples)
    };
    model.add_warnings(filter.warning());
    sink.writer.finish(&model).map_err(failed)?;
    Ok(caveats(&Names::new(&model, Naming::default()), &sink.tally, Caveats::default()))
}

struct TallyingWriter<W: Write> {
    writer: Writer<W>,
    tally: Tally,
}

impl<W: Write + Send> SampleSink for TallyingWriter<W> {
    fn accept(&mut self, model: &Model, samples: &[Sample]) -> io::Result<()> {
        self.writer.accept(model, samples)?;
        self.tally.accept(model, samples)
    }
}
