//! Every field of an operation, as the columns of a table with a row for each sample.

use std::fmt;

use wperf_profile::Operation;
use wperf_profile::operation::{Class, Privilege};

/// A field of an operation.
#[derive(Clone, Copy)]
pub struct Column {
    /// Its header.
    pub name: &'static str,
    /// Its type, and how to get it.
    pub field: Field,
}

/// The type of a column, and how to get its value. `None` is an empty cell, and never a zero.
#[derive(Clone, Copy)]
pub enum Field {
    /// A number that text shows in decimal.
    Number(fn(&Operation) -> Option<u64>),
    /// An address or a bit field, which text shows in hex after `0x`.
    Hex(fn(&Operation) -> Option<u64>),
    /// Our own words, with no character that CSV must quote.
    Words(fn(&Operation) -> Option<String>),
}

impl Column {
    /// The cell of `operation` as CSV holds it.
    pub fn cell(self, operation: &Operation) -> impl fmt::Display {
        fmt::from_fn(move |f| match self.field {
            Field::Number(get) => get(operation).map_or(Ok(()), |value| write!(f, "{value}")),
            Field::Hex(get) => get(operation).map_or(Ok(()), |value| write!(f, "{value:#x}")),
            Field::Words(get) => get(operation).map_or(Ok(()), |words| f.write_str(&words)),
        })
    }
}

const fn number(name: &'static str, get: fn(&Operation) -> Option<u64>) -> Column {
    Column { name, field: Field::Number(get) }
}

const fn hex(name: &'static str, get: fn(&Operation) -> Option<u64>) -> Column {
    Column { name, field: Field::Hex(get) }
}

const fn words(name: &'static str, get: fn(&Operation) -> Option<String>) -> Column {
    Column { name, field: Field::Words(get) }
}

fn level(privilege: Option<Privilege>) -> Option<u64> {
    privilege.map(|privilege| privilege.exception_level().into())
}

fn non_secure(privilege: Option<Privilege>) -> Option<u64> {
    privilege.map(|privilege| privilege.is_non_secure().into())
}

fn class_name(class: Class) -> &'static str {
    match class {
        Class::Other => "other",
        Class::Memory => "memory",
        Class::Branch => "branch",
        Class::Reserved => "reserved",
    }
}

/// All the columns. The instruction's own `address` belongs to the sample.
pub const COLUMNS: &[Column] = &[
    words("class", |it| Some(class_name(it.kind?.class).into())),
    hex("subclass", |it| Some(it.kind?.subclass.into())),
    words("operation", |it| Some(it.kind?.to_string())),
    words("events", |it| Some(it.events?.names().collect::<Vec<_>>().join(" "))),
    hex("event_bits", |it| Some(it.events?.0)),
    number("latency", |it| it.total_latency.map(u64::from)),
    number("issue_latency", |it| it.issue_latency.map(u64::from)),
    number("translation_latency", |it| it.translation_latency.map(u64::from)),
    number("instruction_latency", |it| it.instruction_latency.map(u64::from)),
    hex("data_address", |it| it.data_address),
    hex("data_tag", |it| it.data_tag.map(u64::from)),
    hex("physical_address", |it| it.physical_address),
    hex("physical_flags", |it| it.physical_flags.map(u64::from)),
    words("data_source", |it| Some(it.source?.name().into())),
    hex("data_source_code", |it| it.source_code),
    hex("perf_data_source", |it| it.perf_data_source),
    number("exception_level", |it| level(it.privilege)),
    number("non_secure", |it| non_secure(it.privilege)),
    hex("branch_target", |it| it.branch_target),
    number("target_exception_level", |it| level(it.target_privilege)),
    number("target_non_secure", |it| non_secure(it.target_privilege)),
    hex("previous_target", |it| it.previous_target),
    number("previous_exception_level", |it| level(it.previous_privilege)),
    number("previous_non_secure", |it| non_secure(it.previous_privilege)),
    number("context_el1", |it| it.context_el1.map(u64::from)),
    number("context_el2", |it| it.context_el2.map(u64::from)),
    number("timestamp", |it| it.timestamp),
];

#[cfg(test)]
mod tests {
    use wperf_profile::operation::{Events, Kind};

    use super::*;

    #[test]
    fn absent_fields_are_empty_and_zeros_are_not() {
        let operation = Operation {
            kind: Some(Kind { class: Class::Memory, subclass: 0 }),
            events: Some(Events(0x1006)),
            total_latency: Some(0),
            data_address: Some(0xFFFF_0000_1000),
            ..Operation::default()
        };
        let cells =
            COLUMNS.iter().map(|column| format!("{}={}", column.name, column.cell(&operation)));
        let filled: Vec<_> = cells.filter(|cell| !cell.ends_with('=')).collect();
        assert_eq!(
            filled.join(","),
            "class=memory,subclass=0x0,operation=load general,events=retired l1d-access bit12,\
             event_bits=0x1006,latency=0,data_address=0xffff00001000"
        );
    }
}
