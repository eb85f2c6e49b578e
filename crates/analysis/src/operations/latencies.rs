//! Exact percentiles of latencies.

use rustc_hash::FxHashMap;

use crate::cost::add_to;

/// How often each latency was seen. Hardware counters saturate at 16 bits, which bounds the size.
#[derive(Clone, Debug, Default)]
pub struct Latencies {
    counts: FxHashMap<u32, u64>,
    total: u64,
}

/// Latencies in brief, in cycles. A percentile is a latency that was seen, by nearest rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LatencySummary {
    /// The number of operations that had a latency.
    pub count: u64,
    /// The sum.
    pub total: u64,
    /// The 50th percentile.
    pub median: u32,
    /// The 99th percentile.
    pub p99: u32,
}

impl Latencies {
    /// Notes `count` operations of `cycles` each.
    #[inline]
    pub fn add(&mut self, cycles: u32, count: u64) {
        add_to(&mut self.counts, cycles, count);
        self.total = self.total.saturating_add(count.saturating_mul(cycles.into()));
    }

    /// Notes all of `other`.
    pub fn merge(&mut self, other: &Self) {
        other.counts.iter().for_each(|(&cycles, &count)| self.add(cycles, count));
    }

    /// The sum.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// `None` if no operation had a latency.
    pub fn summary(&self) -> Option<LatencySummary> {
        let mut counts: Vec<(u32, u64)> = self.counts.iter().map(|(&at, &n)| (at, n)).collect();
        counts.sort_unstable();
        let count: u64 = counts.iter().map(|&(_, count)| count).sum();
        let percentile = |percent: u64| {
            let (rank, mut seen) = ((count * percent).div_ceil(100), 0);
            counts.iter().find_map(|&(cycles, count)| {
                seen += count;
                (seen >= rank).then_some(cycles)
            })
        };
        let (median, p99) = (percentile(50)?, percentile(99)?);
        Some(LatencySummary { count, total: self.total, median, p99 })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(wperf_testkit::seeded(64))]

        #[test]
        fn agrees_with_sorting(mut all in prop::collection::vec(0..40u32, 0..300)) {
            let mut halves = [Latencies::default(), Latencies::default()];
            all.iter().enumerate().for_each(|(index, &cycles)| halves[index % 2].add(cycles, 1));
            let [mut latencies, other] = halves;
            latencies.merge(&other);
            all.sort_unstable();
            let expected = (!all.is_empty()).then(|| LatencySummary {
                count: all.len() as u64,
                total: all.iter().sum::<u32>().into(),
                median: all[(all.len() - 1) / 2],
                p99: all[all.len() - 1 - all.len() / 100],
            });
            prop_assert_eq!(latencies.summary(), expected);
        }
    }
}
