//! pprof's gzipped protocol buffer, with lines and inline frames.

mod wire;

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use indexmap::{IndexMap, IndexSet};
use prost::Message;
use rustc_hash::FxBuildHasher;
use wperf_analysis::{Cost, FunctionId, Names};
use wperf_profile::{FrameId, ModuleId, Sample, WeightUnit};

use super::OneEvent;

type Set<T> = IndexSet<T, FxBuildHasher>;

/// Writes the profile, with two values for each stack: its samples, and their weight. Its names
/// should be made with [`wperf_analysis::Naming::inlines`].
pub fn pprof(input: OneEvent, out: &mut dyn Write) -> io::Result<()> {
    let profile = input.names.profile();
    let mut builder = Builder::new(input.names);
    let mut groups = IndexMap::<_, (&Sample, Cost), FxBuildHasher>::default();
    for sample in input.samples() {
        let key = (sample.stack, sample.thread, sample.run);
        groups.entry(key).or_insert((sample, Cost::default())).1 += Cost::of(sample);
    }
    let mut gzip = BufWriter::new(GzEncoder::new(out, Compression::fast()));
    // Messages that follow one another are read as one, so the stacks need not all be held.
    for &(sample, cost) in groups.values() {
        let part = wire::Profile { sample: vec![builder.sample(sample, cost)], ..<_>::default() };
        gzip.write_all(&part.encode_to_vec())?;
    }
    let location = builder.locations();
    let (function, mapping) = (builder.functions(), builder.mappings());

    let unit = if input.unit() == WeightUnit::Nanoseconds { "nanoseconds" } else { "count" };
    let weight = builder.value_type(input.event.name, unit);
    let message = wire::Profile {
        sample_type: vec![builder.value_type("samples", "count"), weight],
        sample: Vec::new(),
        mapping,
        location,
        function,
        string_table: builder.strings.into_iter().map(Into::into).collect(),
        time_nanos: signed(profile.run.started.unwrap_or(0)),
        duration_nanos: signed(profile.run.outcome.wall_time.unwrap_or(0)),
        period_type: Some(weight),
        period: signed(input.event.tally.period(profile)),
    };
    gzip.write_all(&message.encode_to_vec())?;
    gzip.into_inner().map_err(|it| it.into_error())?.finish().map(drop)
}

fn signed(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

/// IDs count from 1, since 0 means none.
fn id<T: std::hash::Hash + Eq>(set: &mut Set<T>, value: T) -> u64 {
    set.insert_full(value).0 as u64 + 1
}

struct Builder<'a> {
    names: &'a Names<'a>,
    strings: Set<Cow<'a, str>>,
    frames: Set<FrameId>,
    /// pprof keeps the file with the function, so a function has an entry for each of its files.
    functions: Set<(FunctionId, &'a str)>,
    modules: Set<ModuleId>,
}

impl<'a> Builder<'a> {
    fn new(names: &'a Names<'a>) -> Self {
        // The first string must be empty, and the first mapping is taken for the program.
        let (strings, modules) = (["".into()], names.profile().run.main_module);
        let (strings, modules) = (Set::from_iter(strings), Set::from_iter(modules));
        Self { names, strings, frames: Set::default(), functions: Set::default(), modules }
    }

    fn string(&mut self, text: impl Into<Cow<'a, str>>) -> i64 {
        self.strings.insert_full(text.into()).0 as i64
    }

    fn value_type(&mut self, name: &'a str, unit: &'a str) -> wire::ValueType {
        wire::ValueType { r#type: self.string(name), unit: self.string(unit) }
    }

    fn sample(&mut self, sample: &Sample, cost: Cost) -> wire::Sample {
        let profile = self.names.profile();
        let thread = sample.thread.map(|thread| &profile.threads[thread]);
        let labels = [
            ("host", Some(&profile.run_of(sample).host.name)),
            ("process", thread.map(|thread| &thread.process_name)),
            ("thread", thread.map(|thread| &thread.name)),
        ];
        let labels = labels.into_iter().filter_map(|(key, text)| {
            let text = text.filter(|text| !text.is_empty())?;
            Some(wire::Label { key: self.string(key), str: self.string(text) })
        });
        wire::Sample {
            label: labels.collect(),
            location_id: profile.walk(sample.stack).map(|at| id(&mut self.frames, at)).collect(),
            value: vec![signed(cost.samples), signed(cost.weight)],
        }
    }

    fn locations(&mut self) -> Vec<wire::Location> {
        let location = |(location_id, &frame_id): (u64, &FrameId)| {
            let frame = self.names.profile().frames[frame_id];
            let lines = self.names.chain(frame_id).rev().map(|at| {
                let file = at.line.map_or("", |line| &line.file.path);
                let line = at.line.map_or(0, |line| line.number.into());
                wire::Line { function_id: id(&mut self.functions, (at.function, file)), line }
            });
            wire::Location {
                id: location_id,
                line: lines.collect(),
                mapping_id: id(&mut self.modules, frame.module),
                address: self.names.shown_address(frame.module, frame.offset).unwrap_or(0),
            }
        };
        (1..).zip(&self.frames).map(location).collect()
    }

    fn functions(&mut self) -> Vec<wire::Function> {
        let (names, functions) = (self.names, std::mem::take(&mut self.functions));
        let entry = |(id, (function, file))| {
            let function = names.function(function);
            let name =
                if function.is_unknown { &function.symbol } else { function.distinct_name() };
            let declared = function.declared.filter(|line| line.file.path == file);
            let start_line = declared.map_or(0, |line| line.number.into());
            wire::Function { id, name: self.string(name), filename: self.string(file), start_line }
        };
        (1..).zip(functions).map(entry).collect()
    }

    fn mappings(&mut self) -> Vec<wire::Mapping> {
        let (profile, modules) = (self.names.profile(), std::mem::take(&mut self.modules));
        let mapping = |(id, module)| {
            let module = &profile.modules[module];
            let build = module.identity.build().unwrap_or_default();
            // Saying that all is resolved keeps pprof from reading binaries that may be other builds.
            wire::Mapping {
                id,
                filename: self.string(&module.path),
                build_id: self.string(build),
                has_functions: true,
                has_filenames: true,
                has_line_numbers: true,
                has_inline_frames: true,
            }
        };
        (1..).zip(modules).map(mapping).collect()
    }
}
