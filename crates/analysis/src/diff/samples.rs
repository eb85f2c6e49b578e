//! Compares sampled events, by function and by line.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use wperf_profile::symbols::{NOT_SAMPLED, UNLISTED};
use wperf_profile::{IndexSort, WeightUnit};

use super::completion::Comparable;
use super::lines::{FunctionLines, LineKey, SampledLine, have_shifted};
use super::noise::{Mean, TIME_JITTER_MS, Threshold, growth};
use super::result::{Amount, Basis, Change, EventDiff, FunctionDiff, LineDiff, Verdict};
use super::snapshot::{Sampled, Snapshot};
use super::tree::TreeDiff;
use super::turns;
use crate::Cost;

/// Between runs of one program, the odds of a sample falling in a function wander by up to this
/// fraction more than sampling explains.
const SHARE_DRIFT: f64 = 0.12;
/// Costs wander by at least this fraction, even if a few runs happen to agree closely.
const COST_DRIFT: f64 = 0.02;
/// No change smaller than this fraction of the whole program is called real.
const LEAST_CHANGE: f64 = 0.005;
/// Unsampled time under this percentage changes a total no more than noise does.
const MOST_IGNORED_MISS: f64 = 10.0;
/// A function with this share leaves too little else for its share to be measured against.
const DOMINANT_SHARE: f64 = 0.8;

pub fn compare(
    before: &[Snapshot],
    after: &[Snapshot],
    comparable: Comparable,
    warnings: &mut Vec<String>,
) -> Vec<EventDiff> {
    let names: IndexSet<_> = before.iter().chain(after).flat_map(|run| run.events.keys()).collect();
    let mut events = Vec::new();
    for name in names {
        let runs = [before, after].map(|side| side.iter().filter_map(|run| run.events.get(name)));
        let runs = runs.map(Vec::from_iter);
        if runs.iter().flatten().all(|run| run.total.samples == 0) {
            continue;
        }
        if runs[0].len() + runs[1].len() < before.len() + after.len() {
            warnings
                .push(format!("runs that did not sample {name} are left out of its comparison"));
        }
        let Some(unit) = runs[0].first().zip(runs[1].first()).map(|(run, _)| run.unit) else {
            continue;
        };
        if runs.iter().flatten().any(|run| run.unit != unit) {
            warnings
                .push(format!("{name} is not compared, as the files weigh it in different units"));
            continue;
        }
        let event = Sides { runs, unit, comparable }.compare(name);
        if event.functions.iter().any(|row| row.lacks_names) {
            warnings.push(format!(
                "some functions are not judged on {name}, as one side has samples with no name \
                 that may be theirs; compare recordings that have all their symbols"
            ));
        }
        events.push(event);
    }
    events
}

/// The runs of one event, before and after.
struct Sides<'a> {
    runs: [Vec<&'a Sampled>; 2],
    unit: WeightUnit,
    comparable: Comparable,
}

/// Some code's samples on one side.
struct Measure {
    cost: Mean,
    pooled: Cost,
    whole: Cost,
    is_exact: bool,
}

impl Measure {
    fn share(&self) -> f64 {
        self.pooled.percent_of(self.whole) / 100.0
    }

    /// The variance of the mean cost, if samples came at random times.
    fn sampling_variance(&self) -> f64 {
        self.pooled.samples as f64 * self.cost_of_one_sample().powi(2)
    }

    /// The least variance of the mean cost. Samples come at even intervals, so only their split
    /// between functions is left to chance, and each run's last sample.
    fn least_variance(&self) -> f64 {
        let rounding = self.cost.runs as f64 * self.cost_of_one_sample().powi(2);
        self.sampling_variance() * (1.0 - self.share()) + rounding
    }

    /// What one sample that chance adds to one run adds to the mean cost.
    fn cost_of_one_sample(&self) -> f64 {
        if self.is_exact {
            return 0.0;
        }
        self.sample_weight() / self.cost.runs as f64
    }

    /// The mean weight of a sample. Some code may have been sampled less often than the rest.
    fn sample_weight(&self) -> f64 {
        let mean = |cost: Cost| cost.weight as f64 / cost.samples.max(1) as f64;
        mean(self.whole).max(mean(self.pooled))
    }

    /// How many samples the whole would have, at the rate of this code's.
    fn trials(&self) -> f64 {
        match self.is_exact || self.whole.weight == 0 {
            true => self.whole.samples.max(1) as f64,
            false => (self.whole.weight as f64 / self.sample_weight()).max(1.0),
        }
    }

    fn amount(&self) -> Amount {
        Amount {
            cost: self.cost.value,
            percent: 100.0 * self.share(),
            samples: self.pooled.samples,
        }
    }
}

impl<'s> Sides<'s> {
    fn basis(&self) -> Basis {
        let has_spread = self.runs.iter().all(|side| side.len() > 1);
        if has_spread && self.comparable == Comparable::Everything {
            Basis::Cost
        } else {
            Basis::Share
        }
    }

    fn all(&self) -> impl DoubleEndedIterator<Item = &Sampled> {
        self.runs.iter().flatten().copied()
    }

    fn compare(&self, name: &str) -> EventDiff {
        let symbols: IndexSet<_> = self.all().flat_map(|run| run.functions.keys()).collect();
        let threshold = Threshold::for_rows(symbols.len());
        let mut functions: Vec<_> = symbols.iter().map(|it| self.function(it, threshold)).collect();
        self.mark_missing_names(&mut functions);
        functions.index_sort_by(|a, b| self.rank(&a.change, &b.change));
        let mut total = self.change(Threshold::for_rows(1), |run| Some(run.total));
        // Only a run that missed enough of its time has that in its total.
        let missed =
            |run: &Sampled| Some(run.functions.get(NOT_SAMPLED)?.cost.percent_of(run.total));
        if self.all().any(|run| missed(run) > Some(MOST_IGNORED_MISS))
            && self.all().any(|run| missed(run).is_none())
        {
            total = Change { verdict: Verdict::Unjudged, fastest: None, by_turn: None, ..total };
        } else if self.comparable != Comparable::Everything {
            total.verdict = Verdict::Unjudged;
        } else if self.basis() == Basis::Share {
            total.verdict = judge_total_of_one_run(name, &total);
        }
        let tree = TreeDiff::new(&self.runs);
        EventDiff {
            name: name.into(),
            unit: self.unit.name(),
            basis: self.basis(),
            total,
            functions,
            tree,
        }
    }

    /// A function that one side lacks is neither new nor gone if it may be among that side's
    /// nameless samples. Nor have those changed, then.
    fn mark_missing_names(&self, rows: &mut [FunctionDiff]) {
        let find = |symbol: &str| self.all().find_map(|run| run.functions.get(symbol));
        let is_unlisted = |row: &FunctionDiff| row.symbol.starts_with(UNLISTED);
        let is_nameless = |row: &FunctionDiff| {
            is_unlisted(row) || find(&row.symbol).is_some_and(|function| function.is_unknown)
        };
        let may_hold = |pool: &FunctionDiff, row: &FunctionDiff| {
            let suffix = |row: &FunctionDiff| find(&row.symbol).map(|function| &function.suffix);
            let (Change { before, after, .. }, spare) = (row.change, pool.change);
            let surplus = spare.before.percent - spare.after.percent;
            (is_unlisted(pool) || suffix(pool) == suffix(row))
                && (before.samples == 0 && surplus > after.percent / 2.0
                    || after.samples == 0 && -surplus > before.percent / 2.0)
        };
        let pools: Vec<_> = (0..rows.len()).filter(|&at| is_nameless(&rows[at])).collect();
        for row in 0..rows.len() {
            if rows[row].change.verdict.is_real()
                && let Some(&pool) = pools.iter().find(|&&pool| may_hold(&rows[pool], &rows[row]))
            {
                for at in [row, pool] {
                    rows[at].change.verdict = Verdict::Unjudged;
                    rows[at].lines.clear();
                    rows[at].lacks_names = true;
                }
            }
        }
    }

    fn function(&self, symbol: &str, threshold: Threshold) -> FunctionDiff {
        let runs: Vec<_> =
            self.all().filter_map(|run| Some(&run.functions.get(symbol)?.lines)).collect();
        let mut lines = self.lines(symbol, &runs, threshold);
        let lines_shifted = have_shifted(&runs, &lines);
        if lines_shifted {
            lines = lines.iter().flat_map(LineDiff::apart).collect();
        }
        lines.index_sort_by(|a, b| self.rank(&a.change, &b.change));
        FunctionDiff {
            symbol: symbol.into(),
            change: self.change(threshold, |run| Some(run.functions.get(symbol)?.cost)),
            lines,
            lines_shifted,
            lacks_names: false,
        }
    }

    fn lines(&self, symbol: &str, runs: &[&FunctionLines], threshold: Threshold) -> Vec<LineDiff> {
        // A run that knows no lines says nothing of how they changed.
        if runs.iter().any(|run| run.sampled.is_empty()) {
            return Vec::new();
        }
        let by_number = runs.iter().any(|run| run.lacks_start);
        let key_of = |(key, line): (&LineKey, &SampledLine)| {
            (key.0.clone(), if by_number { line.number.into() } else { key.1 })
        };
        let find = |run: &'s Sampled, key: &LineKey| {
            let lines = &run.functions.get(symbol)?.lines;
            if by_number { lines.by_number(key) } else { lines.sampled.get(key) }
        };
        let keys: BTreeSet<_> = runs.iter().flat_map(|run| &run.sampled).map(key_of).collect();
        (keys.iter())
            .map(|key| {
                let [before, after] =
                    (self.runs.each_ref()).map(|side| side.iter().find_map(|run| find(run, key)));
                LineDiff {
                    file: after.or(before).map(|line| line.path.clone()).unwrap_or_default(),
                    before_line: before.map(|line| line.number),
                    after_line: after.map(|line| line.number),
                    change: self.change(threshold, |run| Some(find(run, key)?.cost)),
                }
            })
            .collect()
    }

    fn rank(&self, a: &Change, b: &Change) -> std::cmp::Ordering {
        let size = |change: &Change| match self.basis() {
            Basis::Share => (change.after.percent - change.before.percent).abs(),
            Basis::Cost => (change.after.cost - change.before.cost).abs(),
        };
        b.verdict.is_real().cmp(&a.verdict.is_real()).then(size(b).total_cmp(&size(a)))
    }

    fn change(&self, threshold: Threshold, cost: impl Fn(&'s Sampled) -> Option<Cost>) -> Change {
        let [before, after] = self.runs.each_ref().map(|side| {
            let costs = side.iter().map(|run| cost(run).unwrap_or_default());
            Measure {
                cost: Mean::of(costs.clone().map(|cost| cost.weight as f64)),
                pooled: costs.sum(),
                whole: side.iter().map(|run| run.total).sum(),
                is_exact: side.iter().any(|run| run.is_exact),
            }
        });
        let verdict = match self.basis() {
            _ if self.comparable == Comparable::Nothing => Verdict::Unjudged,
            Basis::Share => judge_share(threshold, &before, &after),
            Basis::Cost => judge_cost(self.unit, &before, &after),
        };
        let change_percent = growth(before.cost.value, after.cost.value);
        let weights = |side: &Vec<&'s Sampled>| {
            side.iter().map(|run| cost(run).unwrap_or_default().weight as f64).collect()
        };
        // Sampling moves one run's cost more than it does their mean.
        let variance = |side: &Measure| side.least_variance() * side.cost.runs as f64;
        let threshold = Threshold::for_rows(1);
        let floor = threshold.known(variance(&before) + variance(&after)).max(jitter(self.unit));
        let runs = self.runs.each_ref().map(weights);
        Change {
            before: before.amount(),
            after: after.amount(),
            change_percent,
            verdict,
            by_turn: turns::growth(&runs, floor),
            fastest: threshold.fastest_runs(runs, floor),
        }
    }
}

fn judge_share(threshold: Threshold, before: &Measure, after: &Measure) -> Verdict {
    let [n, m] = [before, after].map(Measure::trials);
    let share = (before.share() * n + after.share() * m) / (n + m);
    let odds_scale = share * (1.0 - share);
    let sampling = threshold.known(odds_scale * (1.0 / n + 1.0 / m));
    let noise = sampling.hypot(SHARE_DRIFT * odds_scale).max(LEAST_CHANGE);
    let by_share = Verdict::of(after.share() - before.share(), noise);
    // When one function grows, every other's share shrinks. Those did not change.
    let noise = threshold.known(before.sampling_variance() + after.sampling_variance());
    let noise = noise.max(COST_DRIFT * before.cost.value);
    let by_cost = Verdict::of(after.cost.value - before.cost.value, noise);
    if by_share == by_cost {
        by_share
    } else if by_cost.is_real() && before.share().min(after.share()) >= DOMINANT_SHARE {
        Verdict::Unjudged
    } else {
        Verdict::Same
    }
}

/// The whole has no share to judge, so only an event that repeats from run to run can be judged.
fn judge_total_of_one_run(event: &str, &Change { before, after, .. }: &Change) -> Verdict {
    if !super::counts::is_repeatable(event) {
        return Verdict::Unjudged;
    }
    let variance = |side: Amount| side.cost.powi(2) / side.samples.max(1) as f64;
    let noise = Threshold::for_rows(1).known(variance(before) + variance(after));
    Verdict::of(after.cost - before.cost, noise.max(COST_DRIFT * before.cost))
}

fn jitter(unit: WeightUnit) -> f64 {
    if unit == WeightUnit::Nanoseconds { TIME_JITTER_MS * 1e6 } else { 0.0 }
}

fn judge_cost(unit: WeightUnit, before: &Measure, after: &Measure) -> Verdict {
    let whole = before.whole.weight as f64 / before.cost.runs as f64;
    let threshold = Threshold::for_share(before.share().midpoint(after.share()));
    let noise = (threshold.spread(before.cost, after.cost))
        .max(threshold.known(before.least_variance() + after.least_variance()))
        .max(jitter(unit))
        .max(COST_DRIFT * before.cost.value)
        .max(LEAST_CHANGE * whole);
    Verdict::of(after.cost.value - before.cost.value, noise)
}
