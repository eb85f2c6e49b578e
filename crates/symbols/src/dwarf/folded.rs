//! Code that several functions describe. gold drops the symbol of a `static` function that it folds
//! into another, but points its debug information at the code that remains.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use wperf_profile::symbols::Function;
use wperf_profile::{IndexSort, StatedAddress, text};

use super::Dwarf;
use super::unit::UnitRanges;
use crate::lines::Tables;
use crate::names::{Names, folding};
use crate::ranges::{Extent, RangeMap, extent, overlapping};

impl Dwarf<'_> {
    /// The shared functions at `addresses`, which are sorted. `symbols` may know of more sharers.
    pub fn folded(&self, addresses: &[u64], symbols: &dyn Names) -> RangeMap<Function> {
        let wanted: Vec<_> = addresses.iter().map(|&address| extent(address, 1)).collect();
        let mut ranges = self.main.address_ranges();
        ranges
            .retain(|(it, _)| it.start >= self.lowest_code && !overlapping(&wanted, it).is_empty());
        let units: BTreeSet<_> = repeated(ranges).flat_map(|(_, units)| units).collect();
        let tables = Tables::default();
        let read = |index| UnitRanges::read(self, self.main.unit(index)?, &wanted, &tables);
        let found = Vec::from_iter(units).into_par_iter().flat_map_iter(|index| {
            read(index).map(|ranges| ranges.functions_and_folded()).unwrap_or_default()
        });
        let shared = repeated(found.collect()).filter_map(|(range, numbers)| {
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
        RangeMap::new(shared.collect())
    }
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
