//! Values that each cover a range of addresses.

use std::cmp::Reverse;
use std::ops::Range;

use wperf_profile::IndexSort;

/// A range of addresses.
pub type Extent = Range<u64>;

/// The extent of `len` bytes from `start`.
pub fn extent(start: u64, len: u64) -> Extent {
    start..start.saturating_add(len)
}

/// The members of `sorted`, which are disjoint, that overlap `range`.
pub fn overlapping<'a>(sorted: &'a [Extent], range: &Extent) -> &'a [Extent] {
    let rest = &sorted[sorted.partition_point(|other| other.end <= range.start)..];
    &rest[..rest.partition_point(|other| other.start < range.end)]
}

/// Sorted, disjoint ranges with a value each.
#[derive(Clone, Debug)]
pub struct RangeMap<T>(Vec<(Extent, T)>);

impl<T> Default for RangeMap<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Clone> RangeMap<T> {
    /// Where ranges overlap, the inner one wins. Of equal ranges, the first given does.
    pub fn new(mut entries: Vec<(Extent, T)>) -> Self {
        entries.retain(|(range, _)| !range.is_empty());
        entries.index_sort_by_key(|(range, _)| (range.start, Reverse(range.end)));
        entries.dedup_by(|later, earlier| later.0 == earlier.0);
        if entries.is_sorted_by(|a, b| a.0.end <= b.0.start) {
            return Self(entries);
        }
        let mut flat = Vec::with_capacity(entries.len());
        let mut open: Vec<&(Extent, T)> = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            open.push(entry);
            let mut at = entry.0.start;
            let next = entries.get(index + 1).map_or(u64::MAX, |(range, _)| range.start);
            while let Some((range, value)) = open.last().filter(|_| at < next) {
                let end = range.end.min(next);
                if at < end {
                    flat.push((at..end, value.clone()));
                    at = end;
                }
                if range.end <= at {
                    open.pop();
                }
            }
        }
        Self(flat)
    }
}

impl<T> RangeMap<T> {
    /// The entry that covers `address`.
    pub fn get(&self, address: u64) -> Option<&(Extent, T)> {
        self.at_or_after(address).filter(|(range, _)| range.start <= address)
    }

    /// The value at `address`. Lowers `until` to the next address at which the answer changes.
    pub fn sweep(&self, address: u64, until: &mut u64) -> Option<&T> {
        let (range, value) = self.at_or_after(address)?;
        let covers = range.start <= address;
        *until = if covers { range.end } else { range.start }.min(*until);
        covers.then_some(value)
    }

    /// The entries that overlap `range`.
    pub fn within(&self, range: &Extent) -> &[(Extent, T)] {
        let rest = &self.0[self.0.partition_point(|(other, _)| other.end <= range.start)..];
        &rest[..rest.partition_point(|(other, _)| other.start < range.end)]
    }

    fn at_or_after(&self, address: u64) -> Option<&(Extent, T)> {
        self.0.get(self.0.partition_point(|(range, _)| range.end <= address))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(wperf_testkit::seeded(512))]

        #[test]
        fn the_innermost_range_wins(ranges in prop::collection::vec((0..24u64, 0..12u64), 0..8)) {
            let entries: Vec<_> = ranges.iter().map(|&(start, len)| extent(start, len)).zip(0..).collect();
            let map = RangeMap::new(entries.clone());
            for address in 0..40 {
                let covering = entries.iter().filter(|(range, _)| range.contains(&address));
                let expected = covering.min_by_key(|(range, _)| (Reverse(range.start), range.end));
                prop_assert_eq!(map.get(address).map(|found| found.1), expected.map(|it| it.1));
            }
        }
    }
}
