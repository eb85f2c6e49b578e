//! Lines and inline chains from DWARF.
//!
//! This reads with `gimli` rather than `addr2line`, which parses the header of every unit up
//! front, works on one thread, and gives neither source hashes nor the bounds of inlined code.

mod files;
mod functions;
mod rows;
mod scopes;
mod sections;
mod unit;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use gimli::{DebugInfoOffset, UnitHeader, UnitType};
use rayon::prelude::*;
pub use sections::{Sections, SplitFiles};
use wperf_profile::symbols::{Function, Problem};

use self::unit::Layout;
use crate::lines::{Lines, Piece, Tables};
use crate::names::{Names, Symbol};
use crate::problem;
use crate::ranges::{Extent, RangeMap, extent};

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
    floor: u64,
    problem: OnceLock<Problem>,
}

/// The units of one file, each parsed on first use.
struct Units<'a> {
    sections: gimli::Dwarf<Slice<'a>>,
    units: Vec<LazyUnit<'a>>,
}

struct LazyUnit<'a> {
    header: UnitHeader<Slice<'a>>,
    parsed: OnceLock<gimli::Result<Box<gimli::Unit<Slice<'a>>>>>,
}

impl<'a> Dwarf<'a> {
    /// Indexes the units of `main` by address.
    pub fn new(
        main: &'a Sections<'a>,
        supplement: Option<&'a Sections<'a>>,
        split: &'a SplitFiles<'a>,
        floor: u64,
    ) -> Self {
        let mut sections = main.borrow();
        if let Some(supplement) = supplement {
            sections.set_sup(supplement.borrow());
        }
        let main = Units::new(sections);
        let mut ranges = main.address_ranges();
        ranges.retain(|(range, _)| range.start >= floor);
        let supplement = supplement.map(|sections| Units::new(sections.borrow()));
        let index = RangeMap::new(ranges);
        Self { main, supplement, split, index, floor, problem: OnceLock::new() }
    }

    /// The functions at `addresses`, which are sorted, for code that no symbol covers.
    pub fn functions(&self, addresses: &[u64]) -> impl Names + use<> {
        let wanted: Vec<_> = addresses.iter().map(|&address| extent(address, 1)).collect();
        let tables = Tables::default();
        let found = self.map_units(&wanted, &tables, |layout, _| layout.functions());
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
        extract: impl Fn(Layout, &[Extent]) -> Vec<T> + Sync,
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
            let layout = unit.and_then(|unit| Layout::read(self, unit, &wanted, tables));
            layout.map(|layout| extract(layout, &wanted)).unwrap_or_else(|error| {
                self.note(damaged(error));
                Vec::new()
            })
        });
        results.collect()
    }

    fn note(&self, problem: Problem) {
        self.problem.get_or_init(|| problem);
    }
}

impl Lines for Dwarf<'_> {
    fn pieces(&self, wanted: &[Extent], tables: &Tables) -> Vec<Piece> {
        let mut pieces = self.map_units(wanted, tables, |layout, wanted| layout.pieces(wanted));
        pieces.sort_unstable_by_key(|piece| piece.range.start);
        pieces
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

impl<'a> Units<'a> {
    fn new(sections: gimli::Dwarf<Slice<'a>>) -> Self {
        let mut headers = sections.units();
        let headers = std::iter::from_fn(|| headers.next().ok()?);
        let units = headers.map(|header| LazyUnit { header, parsed: OnceLock::new() }).collect();
        Self { sections, units }
    }

    fn unit(&self, index: usize) -> gimli::Result<UnitRef<'_, 'a>> {
        let LazyUnit { header, parsed } = &self.units[index];
        let parsed = parsed.get_or_init(|| self.sections.unit(*header).map(Box::new));
        parsed.as_ref().map(|unit| unit.unit_ref(&self.sections)).map_err(|&error| error)
    }

    /// The index of the unit in which `offset` lies.
    fn index_of(&self, offset: DebugInfoOffset) -> Option<usize> {
        let starts_before = |unit: &LazyUnit<'_>| unit.header.debug_info_offset() <= Some(offset);
        self.units.partition_point(starts_before).checked_sub(1)
    }

    /// Each unit's code: from `.debug_aranges`, or else from the unit, which costs far more.
    fn address_ranges(&self) -> Vec<(Extent, usize)> {
        let mut ranges = Vec::new();
        let mut listed = vec![false; self.units.len()];
        let mut sets = self.sections.debug_aranges.headers();
        while let Ok(Some(set)) = sets.next() {
            let Some(index) = self.index_of(set.debug_info_offset()) else { continue };
            listed[index] = true;
            let mut entries = set.entries();
            while let Ok(Some(entry)) = entries.next() {
                ranges.push((extent(entry.address(), entry.length()), index));
            }
        }
        let unlisted = (0..self.units.len()).into_par_iter().filter(|&index| {
            let kind = self.units[index].header.type_();
            !listed[index] && matches!(kind, UnitType::Compilation | UnitType::Skeleton(_))
        });
        ranges.par_extend(unlisted.flat_map_iter(|index| {
            let mut ranges = self.unit(index).and_then(|unit| unit.unit_ranges()).ok();
            let ranges = std::iter::from_fn(move || ranges.as_mut()?.next().ok()?);
            ranges.map(move |range| (range.begin..range.end, index))
        }));
        ranges
    }
}
