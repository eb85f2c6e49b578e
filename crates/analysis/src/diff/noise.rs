//! How large a difference must be before it is believed.

/// The mean of some runs, and how well it is known.
#[derive(Clone, Copy, Debug)]
pub struct Mean {
    pub value: f64,
    /// The square of the mean's standard error.
    pub variance: f64,
    pub runs: usize,
}

impl Mean {
    pub fn of(values: impl ExactSizeIterator<Item = f64> + Clone) -> Self {
        let runs = values.len();
        let value = values.clone().sum::<f64>() / runs.max(1) as f64;
        let squares: f64 = values.map(|each| (each - value).powi(2)).sum();
        Self { value, variance: squares / (runs * runs.saturating_sub(1)).max(1) as f64, runs }
    }
}

/// The number of standard errors that counts as real. It grows with the number of rows, so that
/// the chance of any false alarm in a table stays near 1 in 200.
#[derive(Clone, Copy, Debug)]
pub struct Threshold(f64);

impl Threshold {
    pub fn for_rows(rows: usize) -> Self {
        Self((2.0 * (50.0 * rows.max(1) as f64).ln()).sqrt())
    }

    /// The noise in a difference whose variance follows from theory.
    pub fn known(self, variance: f64) -> f64 {
        self.0 * variance.sqrt()
    }

    /// The noise in a difference of two means, whose variance is estimated from few runs.
    pub fn estimated(self, before: Mean, after: Mean) -> f64 {
        let freedom = (before.runs + after.runs).saturating_sub(2).max(2) as f64;
        // Gleason's approximation to the quantile of Student's t that matches a normal quantile.
        let exponent = self.0.powi(2) * (freedom - 1.5) / (freedom - 1.0).powi(2);
        (freedom * exponent.exp_m1() * (before.variance + after.variance)).sqrt()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn few_runs_widen_the_threshold_as_students_t_does() {
        // Two-sided 1% points, from tables.
        for (runs, expected) in [(3, 4.604), (6, 3.169), (16, 2.750)] {
            let side = Mean { value: 0.0, variance: 0.5, runs };
            assert!((Threshold(2.576).estimated(side, side) - expected).abs() < 0.02);
        }
    }
}
