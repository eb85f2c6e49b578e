//! The columns of the formats that have a row for each sample.

use std::borrow::Cow;

use wperf_analysis::{Location, Names};
use wperf_profile::{Identity, Module, ModuleId, Operation, Run, Sample, Thread};

use self::Cell::{Number, Text};
use crate::operations::columns::{COLUMNS, Field};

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

    fn module_id(&self) -> ModuleId {
        self.names.profile().leaf(self.sample.stack).module
    }

    fn module(&self) -> &'a Module {
        &self.names.profile().modules[self.module_id()]
    }

    /// With no build ID beside it, only its label tells it from another file of its name.
    fn module_name(&self) -> &'a str {
        match self.module().identity {
            Identity::File { .. } => self.names.module_label(self.module_id()),
            _ => self.module().name(),
        }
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
    Operation(Field),
}

impl Cell {
    #[cfg(feature = "parquet")]
    pub fn is_number(self) -> bool {
        matches!(self, Number(_) | Self::Operation(Field::Number(_)))
    }

    pub fn number(self, row: &Row) -> Option<u64> {
        match self {
            Number(get) => get(row),
            Self::Operation(Field::Number(get)) => get(row.operation()?),
            _ => None,
        }
    }

    pub fn text<'a>(self, row: &Row<'a>) -> Option<Cow<'a, str>> {
        match self {
            Text(get) => get(row),
            Self::Operation(Field::Hex(get)) => hex(get(row.operation()?)),
            Self::Operation(Field::Words(get)) => get(row.operation()?).map(Cow::Owned),
            _ => None,
        }
    }
}

fn text(text: &str) -> Option<Cow<'_, str>> {
    (!text.is_empty()).then_some(text.into())
}

/// Addresses are text, since many readers have no unsigned 64-bit type.
fn hex(value: Option<u64>) -> Option<Cow<'static, str>> {
    Some(format!("{:#x}", value?).into())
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
    ("module", Text(|row| text(row.module_name()))),
    ("build_id", Text(|row| row.module().identity.build().map(Cow::Owned))),
    ("function", Text(|row| text(row.names.function(row.location.function).distinct_name()))),
    ("file", Text(|row| text(&row.location.line?.file.path))),
    ("line", Number(|row| Some(row.location.line?.number.into()))),
    ("address", Text(|row| hex(row.names.profile().address_of(row.sample).map(|at| at.0)))),
];

/// Each column's name and getter. Those of operations are there only if some sample has one.
pub fn columns(samples: &[Sample]) -> Vec<(&'static str, Cell)> {
    let has_operations = samples.iter().any(|sample| sample.operation.is_some());
    let operations = COLUMNS.iter().map(|column| (column.name, Cell::Operation(column.field)));
    SAMPLE_COLUMNS.iter().copied().chain(operations.filter(|_| has_operations)).collect()
}
