//! The columns of the formats that have a row for each sample.

use std::borrow::Cow;

use wperf_analysis::{Location, Names};
use wperf_profile::{Identity, Module, Operation, Run, Sample, Thread};

/// A sample, with what its columns need.
pub struct Row<'a> {
    names: &'a Names<'a>,
    sample: &'a Sample,
    location: Location<'a>,
}

impl<'a> Row<'a> {
    pub fn new(names: &'a Names<'a>, sample: &'a Sample) -> Self {
        Self { names, sample, location: names.location(names.profile().stacks[sample.stack].frame) }
    }

    fn run(&self) -> &'a Run {
        self.names.profile().run_of(self.sample)
    }

    fn thread(&self) -> Option<&'a Thread> {
        Some(&self.names.profile().threads[self.sample.thread?])
    }

    fn module(&self) -> &'a Module {
        let profile = self.names.profile();
        &profile.modules[profile.leaf(self.sample.stack).module]
    }

    fn operation(&self) -> Option<&'a Operation> {
        self.sample.operation.as_deref()
    }
}

/// How to get a column's value. `None` is an empty cell, or a null.
#[derive(Clone, Copy)]
pub enum Cell {
    Text(for<'a> fn(&Row<'a>) -> Option<Cow<'a, str>>),
    Number(fn(&Row) -> Option<u64>),
}

use Cell::{Number, Text};

fn text(text: &str) -> Option<Cow<'_, str>> {
    (!text.is_empty()).then_some(text.into())
}

/// Addresses are text, since many readers have no unsigned 64-bit type.
fn hex(value: Option<impl Into<u64>>) -> Option<Cow<'static, str>> {
    Some(format!("{:#x}", value?.into()).into())
}

fn build(module: &Module) -> Option<Cow<'static, str>> {
    let has_build = matches!(module.identity, Identity::BuildId(_) | Identity::Pdb { .. });
    has_build.then(|| module.identity.to_string().into())
}

const SAMPLE_COLUMNS: &[(&str, Cell)] = &[
    ("host", Text(|row| text(&row.run().host.name))),
    ("started", Number(|row| Some(row.run().started? / 1_000_000_000))),
    ("time", Number(|row| row.sample.time)),
    ("core", Number(|row| Some(row.sample.core?.into()))),
    ("pid", Number(|row| Some(row.thread()?.pid.into()))),
    ("tid", Number(|row| Some(row.thread()?.tid.into()))),
    ("process", Text(|row| text(&row.thread()?.process_name))),
    ("thread", Text(|row| text(&row.thread()?.name))),
    ("event", Text(|row| text(&row.names.profile().events[row.sample.event].name))),
    ("weight", Number(|row| Some(row.sample.weight))),
    ("module", Text(|row| text(row.module().name()))),
    ("build_id", Text(|row| build(row.module()))),
    ("function", Text(|row| text(row.names.function(row.location.function).name))),
    ("file", Text(|row| text(&row.location.line?.file.path))),
    ("line", Number(|row| Some(row.location.line?.number.into()))),
    ("address", Text(|row| hex(row.names.profile().address_of(row.sample).map(|at| at.0)))),
];

const OPERATION_COLUMNS: &[(&str, Cell)] = &[
    ("operation", Text(|row| Some(row.operation()?.kind?.to_string().into()))),
    ("subclass", Text(|row| hex(Some(row.operation()?.kind?.subclass)))),
    ("events", Text(|row| Some(Vec::from_iter(row.operation()?.events?.names()).join("+").into()))),
    ("event_bits", Text(|row| hex(Some(row.operation()?.events?.0)))),
    ("exception_level", Number(|row| Some(row.operation()?.privilege?.exception_level().into()))),
    ("non_secure", Number(|row| Some(row.operation()?.privilege?.is_non_secure().into()))),
    ("latency", Number(|row| Some(row.operation()?.total_latency?.into()))),
    ("issue_latency", Number(|row| Some(row.operation()?.issue_latency?.into()))),
    ("translation_latency", Number(|row| Some(row.operation()?.translation_latency?.into()))),
    ("instruction_latency", Number(|row| Some(row.operation()?.instruction_latency?.into()))),
    ("data_address", Text(|row| hex(row.operation()?.data_address))),
    ("data_tag", Text(|row| hex(row.operation()?.data_tag))),
    ("physical_address", Text(|row| hex(row.operation()?.physical_address))),
    ("physical_flags", Text(|row| hex(row.operation()?.physical_flags))),
    ("data_source", Text(|row| text(row.operation()?.source?.name()))),
    ("data_source_code", Text(|row| hex(row.operation()?.source_code))),
    ("branch_target", Text(|row| hex(row.operation()?.branch_target))),
    ("target_flags", Text(|row| hex(Some(row.operation()?.target_privilege?.0)))),
    ("previous_target", Text(|row| hex(row.operation()?.previous_target))),
    ("previous_flags", Text(|row| hex(Some(row.operation()?.previous_privilege?.0)))),
    ("context_el1", Number(|row| Some(row.operation()?.context_el1?.into()))),
    ("context_el2", Number(|row| Some(row.operation()?.context_el2?.into()))),
    ("timestamp", Number(|row| row.operation()?.timestamp)),
];

/// Each column's name and getter. Those of operations are there only if some sample has one.
pub fn columns(samples: &[Sample]) -> Vec<(&'static str, Cell)> {
    let has_operations = samples.iter().any(|sample| sample.operation.is_some());
    [SAMPLE_COLUMNS, if has_operations { OPERATION_COLUMNS } else { &[] }].concat()
}
