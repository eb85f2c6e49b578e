//! Code that several functions describe. gold drops the symbol of a `static` function that it folds
//! into another, but points its debug information at the code that remains. lld does that for line
//! tables only.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use wperf_profile::symbols::Function;
use wperf_profile::{IndexSort, StatedAddress, text};

use super::files::Files;
use super::unit::UnitRanges;
use super::{Dwarf, rows};
use crate::lines::Tables;
use crate::names::{Names, folding};
use crate::ranges::{Extent, RangeMap, extent, overlapping};

/// Stands for the sharers of which only lines are left.
const NAMELESS: &str = "a function with no symbol";

impl Dwarf<'_> {
    /// The shared functions at `addresses`, which are sorted. `symbols` may know of more sharers.
    /// Without `has_statics` they lack every `static` function, so any unit may have a sharer.
    pub fn folded(
        &self,
        addresses: &[u64],
        symbols: &dyn Names,
        has_statics: bool,
    ) -> RangeMap<Function> {
        let wanted: Vec<_> = addresses.iter().map(|&address| extent(address, 1)).collect();
        let mut ranges = self.main.address_ranges();
        ranges
            .retain(|(it, _)| it.start >= self.lowest_code && !overlapping(&wanted, it).is_empty());
        let units: BTreeSet<_> = repeated(ranges).flat_map(|(_, units)| units).collect();
        let with_lines = if has_statics { units.clone() } else { self.main.with_code().collect() };
        let tables = Tables::default();
        let read = |index| UnitRanges::read(self, self.main.unit(index)?, &wanted, &tables);
        let found = Vec::from_iter(units).into_par_iter().flat_map_iter(|index| {
            read(index).map(|ranges| ranges.functions_and_folded()).unwrap_or_default()
        });
        let described = Vec::from_iter(repeated(found.collect()));
        let is_described = BTreeSet::from_iter(described.iter().map(|(range, _)| range.start));
        let shared = described.into_iter().filter_map(|(range, numbers)| {
            let address = Some(StatedAddress(range.start));
            let mut functions = Some(distinct(&numbers, &tables)).filter(|all| all.len() > 1)?;
            let kept = symbols.symbol(range.start).map(|symbol| symbol.function);
            let kept = kept.map(|it| if it.folded.is_empty() { vec![it.name] } else { it.folded });
            for name in kept.into_iter().flatten() {
                if !functions.iter().any(|it| name.split('.').next() == Some(&it.name)) {
                    functions.push(Function { name, ..Function::default() });
                }
            }
            Some((range, Function { address, ..folding::shared_by_several(&functions)? }))
        });
        let mut shared = Vec::from_iter(shared);
        for (range, count) in self.overlaid_lines(with_lines, &wanted) {
            let Some(kept) = symbols.symbol(range.start).filter(|it| it.range == range) else {
                continue;
            };
            // In C++, other lines may be of a discarded copy of an inline function, or an overload.
            let is_public_cxx = kept.function.signature.is_some() && kept.function.unit.is_none();
            let is_explained = is_public_cxx || is_described.contains(&range.start);
            if count > kept.function.folded.len().max(1) && !is_explained {
                shared.push((range, with_nameless(kept.function)));
            }
        }
        RangeMap::new(shared)
    }

    /// The code that several sequences of lines describe, and from how many places they begin.
    fn overlaid_lines(&self, units: BTreeSet<usize>, wanted: &[Extent]) -> Vec<(Extent, usize)> {
        let tables = Tables::default();
        let read = |index| {
            let unit = self.main.unit(index)?;
            let len = unit.line_program.as_ref().map_or(0, |it| it.header().unit_length());
            self.main.budget.spend(len)?;
            rows::sequences(unit, wanted, &mut Files::new(&tables))
        };
        let found = units.into_par_iter().flat_map_iter(|index| read(index).unwrap_or_default());
        let found = found.filter(|(range, _)| range.start >= self.lowest_code);
        let counted = repeated(found.collect()).map(|(range, lines)| {
            // The copies of an inline function begin on one line, though by different paths.
            let name = |file| text::file_name(&tables.files.get(file).path).to_owned();
            (range, BTreeSet::from_iter(lines.iter().map(|it| (name(it.file), it.line))).len())
        });
        counted.collect()
    }
}

fn with_nameless(function: Function) -> Function {
    let named = |name: &str| Function { name: name.into(), ..Function::default() };
    let first = function.folded.first().unwrap_or(&function.name).clone();
    let others = Vec::from_iter(function.folded.iter().skip(1).map(|name| named(name)));
    let signature = function.signature.clone().filter(|_| others.is_empty());
    let first = Function { name: first, signature, ..function };
    folding::shared([first].into_iter().chain(others).chain([named(NAMELESS)])).unwrap_or_default()
}

/// The ranges that have several values.
fn repeated<T>(entries: Vec<(Extent, T)>) -> impl Iterator<Item = (Extent, Vec<T>)> {
    let mut values = BTreeMap::<_, Vec<T>>::new();
    for (range, value) in entries {
        values.entry((range.start, range.end)).or_default().push(value);
    }
    values.into_iter().filter(|(_, all)| all.len() > 1).map(|((start, end), all)| (start..end, all))
}

/// The functions with these numbers, in order and without their copies.
fn distinct(numbers: &[u32], tables: &Tables) -> Vec<Function> {
    let described = numbers.iter().map(|&number| {
        let function = tables.functions.get(number);
        // Each unit describes the inline functions of C++ that it uses, and those have a signature.
        let declared = function.declared.filter(|_| function.signature.is_none());
        let unit = declared.map(|at| text::file_name(&tables.files.get(at.file).path).to_owned());
        Function { declared: None, unit, ..function }
    });
    let mut functions = Vec::from_iter(described.filter(|function| !function.name.is_empty()));
    functions.index_sort_by_key(|it| (it.name.clone(), it.signature.clone(), it.unit.clone()));
    functions.dedup();
    functions
}
