//! How large a difference must be before it is believed.

use wperf_profile::IndexSort;

/// Times in milliseconds vary by this much, however short the run and however many agree.
pub const TIME_JITTER_MS: f64 = 3.0;
/// Sides whose runs all differ by this fraction have changed, even if one slow run widens the spread.
pub const CLEAR_GAP: f64 = 0.25;

/// The mean of some runs, and how well it is known.
#[derive(Clone, Copy, Debug)]
pub struct Mean {
    pub value: f64,
    /// The square of the mean's standard error.
    pub variance: f64,
    pub runs: usize,
    /// The least and the most of the runs, if each is known.
    pub range: Option<(f64, f64)>,
}

/// A growth in percent, by a measure that a busy machine disturbs less than it does the mean.
#[derive(Clone, Copy, Debug)]
pub struct RobustGrowth {
    pub growth: f64,
    /// As much of it as exceeds the spread of the runs.
    pub proven_growth: Option<f64>,
}

impl Mean {
    pub fn of(values: impl ExactSizeIterator<Item = f64> + Clone) -> Self {
        let runs = values.len();
        let value = values.clone().sum::<f64>() / runs.max(1) as f64;
        let range = values.clone().reduce(f64::min).zip(values.clone().reduce(f64::max));
        let squares: f64 = values.map(|each| (each - value).powi(2)).sum();
        let variance = squares / (runs * runs.saturating_sub(1)).max(1) as f64;
        Self { value, variance, runs, range }
    }

    /// Whether each of three or more runs is far above each of three or more of `other`.
    fn is_clear_of(self, other: Self) -> bool {
        let is_clear = |((least, _), (_, most))| least > (1.0 + CLEAR_GAP) * most;
        self.runs.min(other.runs) >= 3 && self.range.zip(other.range).is_some_and(is_clear)
    }
}

/// In percent, unless there was nothing before.
pub fn growth(before: f64, after: f64) -> Option<f64> {
    (before > 0.0).then(|| 100.0 * (after - before) / before)
}

/// The number of standard errors that counts as real. It grows with the number of rows, so that
/// the chance of any false alarm in a table stays near 1 in 200.
#[derive(Clone, Copy, Debug)]
pub struct Threshold(f64);

impl Threshold {
    /// For a single test of growth.
    pub const ONE_IN_100: Self = Self(2.326);

    pub fn for_rows(rows: usize) -> Self {
        Self::for_share(1.0 / rows.max(1) as f64)
    }

    /// Gives a row this fraction of the table's chance of a false alarm (a weighted Bonferroni
    /// correction), so that many tiny functions do not hide a change in a large one.
    pub fn for_share(share: f64) -> Self {
        Self((2.0 * (50.0 / share.clamp(1e-6, 1.0)).ln()).sqrt())
    }

    /// The noise in a difference whose variance follows from theory.
    pub fn known(self, variance: f64) -> f64 {
        self.0 * variance.sqrt()
    }

    /// The noise that the spread of the runs shows.
    pub fn spread(self, before: Mean, after: Mean) -> f64 {
        let are_apart = after.is_clear_of(before) || before.is_clear_of(after);
        if are_apart { 0.0 } else { self.estimated(before, after) }
    }

    /// The growth of the fastest run, proven by the faster half. Whatever else a machine does only
    /// ever adds to a run's cost. `None` with too few runs, or unless that run has grown by more than
    /// `floor`, to beyond the first side's median.
    pub fn fastest_runs(self, mut sides: [Vec<f64>; 2], floor: f64) -> Option<RobustGrowth> {
        /// The spread of fewer runs says too little.
        const LEAST_KEPT: usize = 3;
        sides.iter_mut().for_each(|side| side.index_sort_by(f64::total_cmp));
        let [before, after] = [sides[0].get(..LEAST_KEPT)?[0], sides[1].get(..LEAST_KEPT)?[0]];
        // One lucky run of the first side proves nothing.
        let median = sides[0][(sides[0].len() - 1) / 2];
        let growth = growth(before, after).filter(|_| after - before > floor && after > median)?;
        let [before, after] = sides
            .map(|side| Mean::of(side[..side.len().div_ceil(2).max(LEAST_KEPT)].iter().copied()));
        let is_real = after.value - before.value > self.spread(before, after).max(floor);
        let of_half = self::growth(before.value, after.value).filter(|_| is_real);
        Some(RobustGrowth { growth, proven_growth: of_half.map(|it| it.min(growth)) })
    }

    /// The noise in one mean, whose variance is estimated from its runs.
    pub fn of_mean(self, mean: Mean) -> f64 {
        self.students_t(mean.runs.saturating_sub(1)) * mean.variance.sqrt()
    }

    /// The same for a difference of two means.
    fn estimated(self, before: Mean, after: Mean) -> f64 {
        let freedom = (before.runs + after.runs).saturating_sub(2);
        self.students_t(freedom) * (before.variance + after.variance).sqrt()
    }

    /// Gleason's approximation to the quantile of Student's t that matches this normal quantile.
    fn students_t(self, freedom: usize) -> f64 {
        let freedom = freedom.max(2) as f64;
        let exponent = self.0.powi(2) * (freedom - 1.5) / (freedom - 1.0).powi(2);
        (freedom * exponent.exp_m1()).sqrt()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn few_runs_widen_the_threshold_as_students_t_does() {
        // Two-sided 1% points, from tables.
        for (runs, expected) in [(3, 4.604), (6, 3.169), (16, 2.750)] {
            let side = Mean { value: 0.0, variance: 0.5, runs, range: None };
            assert!((Threshold(2.576).estimated(side, side) - expected).abs() < 0.02);
        }
    }
}
