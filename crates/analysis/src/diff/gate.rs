//! Whether a comparison passes a limit. It passes only if it could have failed.

use indexmap::IndexMap;

use super::noise::{CLEAR_GAP, RobustGrowth};
use super::result::{Change, Comparison, EventDiff, Gate, GateOutcome, IncompleteRun, Verdict};
use super::totals::is_duration;

/// A function with this percentage of the samples can slow down and hardly change its share.
const MAJOR_SHARE: f64 = 25.0;
/// Growth of fewer samples a run raises no doubt, as starting a process varies by as much.
const LEAST_SAMPLES: f64 = 10.0;
/// With fewer runs on a side, the spread is too poorly known to clear a row that grew.
const LEAST_RUNS: usize = 3;

/// A function, a total, a count or the elapsed time.
struct Row {
    name: String,
    verdict: Verdict,
    growth: Option<f64>,
    /// Whether growth that is not proven may still be a regression that no other row shows.
    is_major: bool,
    /// Only for a row that is a large part of the program: many small ones would add up to an alarm.
    fastest: Option<RobustGrowth>,
    /// Likewise, and only if the sides took turns.
    by_turn: Option<RobustGrowth>,
}

/// What a row says about a limit.
enum Finding {
    Regression(String),
    Doubt(String),
    Warning(String),
}

impl Row {
    fn judge(&self, limit: f64, fewest_runs: usize) -> Option<Finding> {
        const TOO_NOISY: &str =
            "but the runs vary too much to tell; take more, alternating the sides";
        let name = &self.name;
        let fact = match self.growth {
            Some(growth) => (growth > limit).then(|| format!("{name} grew by {growth:.1}%")),
            None => Some(format!("{name} is new")),
        };
        if self.verdict == Verdict::Hotter && fact.is_some() {
            return fact.map(Finding::Regression);
        }
        let robust = [(self.by_turn, "in a typical turn"), (self.fastest, "in its fastest runs")];
        let over_limit = |growth_of: fn(RobustGrowth) -> Option<f64>| {
            robust.iter().find_map(|&(measure, place)| {
                let growth = growth_of(measure?).filter(|&growth| growth > limit)?;
                Some(format!("{name} grew by {growth:.1}% {place}"))
            })
        };
        if let Some(fact) = over_limit(|it| it.proven_growth) {
            return Some(Finding::Regression(fact));
        }
        if let Some(fact) = over_limit(|it| Some(it.growth)) {
            return Some(Finding::Doubt(format!("{fact}, {TOO_NOISY}")));
        }
        let fact = fact.filter(|_| self.is_major)?;
        Some(if fewest_runs < LEAST_RUNS {
            Finding::Doubt(format!(
                "{fact}, which so few runs cannot tell from noise; take five a side, with \
                 `-r 5 --data FOLDER`"
            ))
        } else if self.growth.is_none_or(|growth| growth > limit + 100.0 * CLEAR_GAP) {
            Finding::Doubt(format!("{fact}, {TOO_NOISY}"))
        } else {
            Finding::Warning(format!("{fact}, {TOO_NOISY}"))
        })
    }
}

fn is_new(change: Change) -> bool {
    change.verdict == Verdict::Hotter && change.before.samples == 0
}

/// Whether the new functions cost no more than those that are gone, as after a rename.
fn are_new_ones_renamed(event: &EventDiff, limit: f64) -> bool {
    let changes = || event.functions.iter().map(|function| function.change);
    let gone = changes().filter(|it| it.verdict == Verdict::Colder && it.after.samples == 0);
    let (cost, samples) =
        gone.fold((0.0, 0), |sum, it| (sum.0 + it.before.cost, sum.1 + it.before.samples));
    let gained: f64 = changes().filter(|&it| is_new(it)).map(|it| it.after.cost).sum();
    // Three standard errors of the ratio of two such counts.
    let noise = 3.0 * (2.0 / samples as f64).sqrt();
    samples > 0 && gained <= cost * (1.0 + limit / 100.0 + noise)
}

impl Comparison {
    /// Judges whether anything is hotter by more than `limit` percent of its own cost.
    /// `runs_succeeded` vouches for the files that do not say how their program ended.
    pub fn set_limit(&mut self, limit: f64, runs_succeeded: bool) {
        let (mut regressions, mut doubts) = (Vec::new(), self.doubts_about_runs());
        let rows = if self.ended_alike && self.mismatches.is_empty() {
            self.rows(limit)
        } else {
            Vec::new()
        };
        for finding in rows.iter().filter_map(|row| row.judge(limit, self.fewest_runs)) {
            match finding {
                Finding::Regression(fact) => regressions.push(fact),
                Finding::Doubt(fact) => doubts.push(fact),
                Finding::Warning(fact) => self.warnings.push(fact),
            }
        }
        if self.elapsed.is_none() && !self.counts.iter().any(|it| is_duration(&it.name)) {
            let message = "some of the files hold no elapsed time, so longer waits would go unseen";
            self.warnings.push(message.into());
        }
        doubts.extend(self.doubt_about_endings(limit).filter(|_| !runs_succeeded));
        let outcome = match (regressions.is_empty(), doubts.is_empty()) {
            (false, _) => GateOutcome::Regressed,
            (true, false) => GateOutcome::Undecided,
            (true, true) => GateOutcome::Passed,
        };
        self.gate = Some(Gate { limit_percent: limit, outcome, regressions, doubts });
    }

    /// Why these runs cannot pass, whatever their figures.
    fn doubts_about_runs(&self) -> Vec<String> {
        let mut by_reason = IndexMap::<String, Vec<&str>>::new();
        for IncompleteRun { file, reason } in &self.incomplete_runs {
            let reason = format!("{reason}; measure runs that succeed, to their end");
            by_reason.entry(reason).or_default().push(file);
        }
        for (file, reason) in &self.doubtful_runs {
            by_reason.entry((*reason).into()).or_default().push(file);
        }
        let named =
            by_reason.iter().map(|(reason, files)| format!("{}: {reason}", files.join(", ")));
        named.chain(self.mismatches.iter().cloned()).collect()
    }

    /// A crash half-way looks like a gain, in a file that does not say how its program ended.
    fn doubt_about_endings(&self, limit: f64) -> Option<String> {
        let totals = self.events.iter().map(|it| (it.total.change_percent, it.total.verdict));
        let counts = self.counts.iter().chain(&self.elapsed);
        let mut wholes = totals.chain(counts.map(|it| (it.change_percent, it.verdict)));
        let has_shrunk = wholes.any(|(growth, verdict)| {
            verdict != Verdict::Same && growth.is_some_and(|growth| growth < -limit)
        });
        // One run varies more than a mean does.
        let run_limit = limit.max(100.0 * CLEAR_GAP);
        let short = self.short_runs.iter().filter(|(_, gain)| *gain > run_limit);
        let (what, limit, files) = match has_shrunk {
            true => ("the second side", limit, self.unknown_endings.clone()),
            false => ("a run", run_limit, short.map(|(file, _)| file.clone()).collect()),
        };
        (!files.is_empty()).then(|| {
            format!(
                "{what} is over {limit}% cheaper, and a crash cannot be ruled out, as there is no \
                 exit status in {}; if every run succeeded, add --runs-succeeded",
                files.join(", ")
            )
        })
    }

    fn rows(&self, limit: f64) -> Vec<Row> {
        let mut rows = Vec::new();
        for event in &self.events {
            let row = |what: &str, change: Change, is_major: bool| {
                let samples = change.after.samples as f64 / self.after.len() as f64;
                let added_samples = samples * (1.0 - change.before.cost / change.after.cost);
                Row {
                    name: format!("{} in {what}", event.name),
                    verdict: change.verdict,
                    growth: change.change_percent,
                    is_major: is_major && added_samples >= LEAST_SAMPLES,
                    fastest: change.fastest.filter(|_| is_major),
                    by_turn: change.by_turn.filter(|_| is_major && self.took_turns),
                }
            };
            let are_renamed = are_new_ones_renamed(event, limit);
            let judged = (event.functions.iter())
                .filter(|function| !(are_renamed && is_new(function.change)));
            rows.extend(judged.map(|function| {
                let is_major = function.change.after.percent >= MAJOR_SHARE;
                row(&function.symbol, function.change, is_major && !function.lacks_names)
            }));
            rows.push(row("the whole program", event.total, true));
        }
        rows.extend(self.counts.iter().chain(&self.elapsed).map(|count| Row {
            name: count.name.clone(),
            verdict: count.verdict,
            growth: count.change_percent,
            is_major: count.exceeds_floor,
            fastest: count.fastest,
            by_turn: count.by_turn.filter(|_| self.took_turns),
        }));
        rows
    }
}
