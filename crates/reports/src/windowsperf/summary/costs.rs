//! The samples and the weight behind each row of a table, and behind the rows that it leaves out.
//!
//! WindowsPerf's percentages are shares of the samples. wperf writes the same JSON, with shares of
//! the weight, and with the mean weight of a sample as the interval.

use crate::windowsperf::document::{EventTable, Row, Sampling};

/// Percentages have six significant digits.
const PRECISION: f64 = 1e-5;

#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    pub samples: u64,
    pub weight: u64,
}

impl Cost {
    /// Takes out `samples`, with their part of the weight.
    pub fn take(&mut self, samples: u64) -> Self {
        let samples = samples.min(self.samples);
        let weight =
            u128::from(self.weight) * u128::from(samples) / u128::from(self.samples.max(1));
        let part = Self { samples, weight: weight as u64 };
        (self.samples, self.weight) = (self.samples - samples, self.weight - part.weight);
        part
    }
}

pub(super) struct TableCosts {
    /// Parallel to the table's rows.
    pub rows: Vec<Cost>,
    /// The functions that `--sample-display-row` or `--symbol` left out.
    pub unlisted: Cost,
}

impl TableCosts {
    /// Those of each table of `document`.
    pub fn of(document: &Sampling) -> Vec<Self> {
        let tables = || document.events.iter();
        let estimates = Vec::from_iter(tables().map(|table| Self::of_table(table, None)));
        // Shares of a weight do not say how many samples the other rows had. The document's total
        // does, for all such tables together.
        let unknown = |table, costs: &Self| match total_by_count(table) {
            Some(_) => 0,
            None => costs.unlisted.samples,
        };
        let unknown =
            Vec::from_iter(tables().zip(&estimates).map(|(it, costs)| unknown(it, costs)));
        let sum = |all: &mut dyn Iterator<Item = u64>| all.fold(0, u64::saturating_add);
        let estimated = sum(&mut unknown.iter().copied());
        let known = sum(&mut estimates.iter().map(Self::samples)) - estimated;
        // Each table takes its part of these, as a row's line does of its weight.
        let mut left = Cost { samples: estimated, weight: document.stated().saturating_sub(known) };
        let costs = |(table, estimate)| {
            Self::of_table(table, Some(left.take(estimate).weight).filter(|&it| it > 0))
        };
        tables().zip(unknown).map(costs).collect()
    }

    fn of_table(table: &EventTable, unlisted: Option<u64>) -> Self {
        let interval = table.interval.max(1);
        let by_count = |samples: u64| Cost { samples, weight: samples.saturating_mul(interval) };
        let total = total_by_count(table);
        total.is_none().then(|| Self::by_weight(table, unlisted)).flatten().unwrap_or_else(|| {
            Self {
                rows: table.samples.iter().map(|row| by_count(row.count)).collect(),
                unlisted: by_count(total.unwrap_or(0).saturating_sub(table.listed())),
            }
        })
    }

    /// `None` unless the percentages can be shares of a weight.
    fn by_weight(table: &EventTable, unlisted: Option<u64>) -> Option<Self> {
        let listed_share = table.samples.iter().map(|row| row.overhead).sum::<f64>() / 100.0;
        // A file that was written with two decimals is less exact.
        let is_coarse = table.samples.iter().all(|row| has_two_decimals(row.overhead));
        let slack = if is_coarse { 5e-5 * table.samples.len() as f64 } else { PRECISION };
        let has_shares = sampled(table).all(|row| row.overhead > 0.0);
        (table.interval > 1 && has_shares && listed_share <= 1.0 + slack).then_some(())?;

        let listed = table.listed();
        let unlisted = match unlisted {
            _ if listed_share >= 1.0 - slack => 0,
            Some(unlisted) => unlisted,
            // They are taken to be like the rest.
            None => ((listed as f64 * (1.0 / listed_share - 1.0)).round() as u64).max(1),
        };
        let total_weight = listed.saturating_add(unlisted) as f64 * table.interval as f64;
        let cost = |samples: u64, share: f64| Cost {
            samples,
            weight: ((total_weight * share).round() as u64).max(samples),
        };
        Some(Self {
            rows: table.samples.iter().map(|row| cost(row.count, row.overhead / 100.0)).collect(),
            unlisted: cost(unlisted, 1.0 - listed_share),
        })
    }

    pub fn samples(&self) -> u64 {
        self.rows.iter().fold(self.unlisted.samples, |sum, row| sum.saturating_add(row.samples))
    }
}

fn sampled(table: &EventTable) -> impl Iterator<Item = &Row> {
    table.samples.iter().filter(|row| row.count > 0)
}

/// The number of samples, listed or not, if every row's percentage is its share of that number.
fn total_by_count(table: &EventTable) -> Option<u64> {
    let total_by = |row: &Row| row.count as f64 * 100.0 / row.overhead;
    let total = sampled(table).max_by_key(|row| row.count).map_or(0.0, total_by);
    let is_near = |other: f64| (other - total).abs() <= total * PRECISION;
    let agree = total.is_finite() && sampled(table).map(total_by).all(is_near);
    let whole = if is_near(table.listed() as f64) { table.listed() } else { total.round() as u64 };
    // One row agrees with itself whatever it is a share of, but then seldom gives a whole number.
    (agree && (table.interval <= 1 || is_near(total.round()))).then_some(whole)
}

fn has_two_decimals(percent: f64) -> bool {
    (percent * 100.0 - (percent * 100.0).round()).abs() < 1e-6
}
