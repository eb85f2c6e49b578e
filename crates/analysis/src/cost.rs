//! What a set of samples adds up to.

use std::hash::Hash;
use std::iter::Sum;
use std::ops::AddAssign;

use rustc_hash::FxHashMap;
use wperf_profile::Sample;

/// What a set of samples adds up to. Costs are ordered by weight first, as shares are by weight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost {
    /// The sum of their periods.
    pub weight: u64,
    /// How many they are.
    pub samples: u64,
}

impl Cost {
    /// The cost of one sample.
    #[inline]
    pub fn of(sample: &Sample) -> Self {
        Self { weight: sample.weight, samples: 1 }
    }

    /// This as a percentage of `whole`: by weight, or by samples where none has a weight.
    pub fn percent_of(self, whole: Self) -> f64 {
        let (part, whole) = match whole.weight {
            0 => (self.samples, whole.samples.max(1)),
            _ => (self.weight, whole.weight),
        };
        100.0 * part as f64 / whole as f64
    }
}

impl AddAssign for Cost {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.weight = self.weight.saturating_add(other.weight);
        self.samples += other.samples;
    }
}

/// Adds `more` to the sum under `key`. Most keys are there already, and for those `entry` is slower.
#[inline(always)]
pub(crate) fn add_to<K: Eq + Hash, V: AddAssign>(sums: &mut FxHashMap<K, V>, key: K, more: V) {
    match sums.get_mut(&key) {
        Some(sum) => *sum += more,
        None => _ = sums.insert(key, more),
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        let mut sum = Self::default();
        costs.for_each(|cost| sum += cost);
        sum
    }
}
