//! Lines and inline chains from DWARF.
//!
//! This reads with `gimli` rather than `addr2line`, which parses the header of every unit up
//! front, works on one thread, and gives neither source hashes nor the bounds of inlined code.

mod definitions;
mod files;
mod folded;
mod functions;
mod rows;
mod scopes;
mod sections;
mod unit;
mod units;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use gimli::{Abbreviation, EntriesRaw};
use rayon::prelude::*;
pub use sections::{Sections, SplitFiles};
use wperf_profile::IndexSort;
use wperf_profile::symbols::{Function, Problem};

use self::unit::UnitRanges;
use self::units::Units;
use crate::lines::{Lines, Piece, Tables};
use crate::names::{Names, Symbol};
use crate::ranges::{Extent, RangeMap, extent};
use crate::{build_flags, problem};

type Slice<'a> = gimli::EndianSlice<'a, gimli::LittleEndian>;
type UnitRef<'u, 'a> = gimli::UnitRef<'u, Slice<'a>>;

/// Lets units of different files, which live for different times, be handled alike.
fn shorten<'s>(unit: UnitRef<'s, '_>) -> UnitRef<'s, 's> {
    UnitRef::new(unit.dwarf, unit.unit)
}

/// The DWARF of one module.
pub struct Dwarf<'a> {
    main: Units<'a>,
    /// The file that `dwz` moved shared entries to.
    supplement: Option<Units<'a>>,
    split: &'a SplitFiles<'a>,
    /// Which of the main units describes each address.
    index: RangeMap<usize>,
    /// The lowest address of any code. Linkers move what they discard to address 0.
    lowest_code: u64,
    problem: OnceLock<Problem>,
}

impl<'a> Dwarf<'a> {
    /// Indexes the units of `main` by address.
    pub fn new(
        main: &'a Sections<'a>,
        supplement: Option<&'a Sections<'a>>,
        split: &'a SplitFiles<'a>,
        lowest_code: u64,
    ) -> Self {
        let mut sections = main.borrow();
        if let Some(supplement) = supplement {
            sections.set_sup(supplement.borrow());
        }
        let main = Units::new(sections, main.len());
        let mut ranges = main.address_ranges();
        ranges.retain(|(range, _)| range.start >= lowest_code);
        let supplement = supplement.map(|sections| Units::new(sections.borrow(), sections.len()));
        let index = RangeMap::new(ranges);
        Self { main, supplement, split, index, lowest_code, problem: OnceLock::new() }
    }

    /// The functions at `addresses`, which are sorted, for code that no symbol covers.
    pub fn functions(&self, addresses: &[u64]) -> impl Names + use<> {
        let wanted: Vec<_> = addresses.iter().map(|&address| extent(address, 1)).collect();
        let tables = Tables::default();
        let found = self.map_units(&wanted, &tables, |ranges, _| Ok(ranges.functions()));
        let functions = (found.into_iter())
            .map(|(range, function)| (range, tables.functions.get(function)))
            .filter(|(_, function)| !function.name.is_empty())
            .map(|(range, function)| (range, Function { declared: None, ..function }));
        RangeMap::new(functions.collect())
    }

    /// Reads, in parallel, each unit that describes a part of `wanted`.
    fn map_units<T: Send>(
        &self,
        wanted: &[Extent],
        tables: &Tables,
        extract: impl Fn(UnitRanges, &[Extent]) -> gimli::Result<Vec<T>> + Sync,
    ) -> Vec<T> {
        let mut by_unit = BTreeMap::<usize, Vec<Extent>>::new();
        for range in wanted {
            for (covered, unit) in self.index.within(range) {
                let shared = covered.start.max(range.start)..covered.end.min(range.end);
                by_unit.entry(*unit).or_default().push(shared);
            }
        }
        let results = by_unit.into_par_iter().flat_map_iter(|(index, wanted)| {
            let unit = self.main.unit(index);
            let ranges = unit.and_then(|unit| UnitRanges::read(self, unit, &wanted, tables));
            ranges.and_then(|ranges| extract(ranges, &wanted)).unwrap_or_else(|error| {
                self.note(damaged(error));
                Vec::new()
            })
        });
        results.collect()
    }

    fn is_optimized(&self, unit: usize) -> Option<bool> {
        fn by_producer(unit: UnitRef<'_, '_>) -> Option<bool> {
            let producer = unit.entries().next_dfs().ok()??.attr_value(gimli::DW_AT_producer)?;
            build_flags::of_producer(&unit.attr_string(producer).ok()?.to_string_lossy())
        }
        let unit = self.main.unit(unit).ok()?;
        match unit.dwo_id {
            None => by_producer(unit),
            Some(_) => self.split.with_unit(unit, by_producer).ok()?,
        }
    }

    fn note(&self, problem: Problem) {
        self.problem.get_or_init(|| problem);
    }
}

impl Lines for Dwarf<'_> {
    fn pieces(&self, wanted: &[Extent], tables: &Tables) -> Vec<Piece> {
        let mut pieces = self
            .map_units(wanted, tables, |ranges, wanted| ranges.pieces(wanted, &self.main.budget));
        pieces.index_sort_by_key(|piece| piece.range.start);
        pieces
    }

    fn are_optimized(&self, addresses: &[u64]) -> Vec<Option<bool>> {
        let mut units = BTreeMap::new();
        let of_address = |&address: &u64| {
            let &(_, unit) = self.index.get(address)?;
            *units.entry(unit).or_insert_with(|| self.is_optimized(unit))
        };
        addresses.iter().map(of_address).collect()
    }

    fn problem(&self) -> Option<Problem> {
        self.problem.get().cloned()
    }
}

impl Names for RangeMap<Function> {
    fn symbol(&self, address: u64) -> Option<Symbol> {
        self.get(address).cloned().map(|(range, function)| Symbol { range, function })
    }
}

/// The problem of debug information that does not parse.
pub fn damaged(error: impl std::fmt::Display) -> Problem {
    problem(
        format!("its debug information is damaged ({error})"),
        "give an intact copy with --symbol-path",
    )
}

/// The abbreviation of the next entry. Attributes can take no space, so their number is limited.
#[inline(always)]
fn read_abbreviation<'u>(
    entries: &mut EntriesRaw<'u, Slice<'_>>,
) -> gimli::Result<Option<&'u Abbreviation>> {
    const MAX_ATTRIBUTES: usize = 128;
    match entries.read_abbreviation()? {
        Some(it) if it.attributes().len() > MAX_ATTRIBUTES => Err(gimli::Error::TooManyIterations),
        other => Ok(other),
    }
}
