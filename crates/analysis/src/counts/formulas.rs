//! Choosing the counts that each formula is given.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use indexmap::{IndexMap, IndexSet};
use wperf_pmu::{Catalog, Condition, Formula, Metric};
use wperf_profile::IndexSort;
use wperf_profile::counts::{Count, CountedEvent, CounterKind, Tally};

use super::names::{self, CanonicalEvent, Operand};

/// What a metric came to in one place.
#[derive(Clone, Debug, PartialEq)]
pub struct MetricValue {
    /// Its name. One that was counted in several ways is there for each, as `ipc:u` and `ipc:k`.
    pub name: String,
    /// `None` if an event has no count, or the formula divides by zero.
    pub value: Option<f64>,
    /// Its unit.
    pub unit: String,
}

/// Formulas that are bound to the events of a run, sorted by name.
#[derive(Clone, Debug, Default)]
pub struct Formulas {
    bound: Vec<BoundFormula>,
    /// Metrics that are only lists of events.
    without_formula: Vec<String>,
}

#[derive(Clone, Debug)]
struct BoundFormula {
    name: String,
    unit: String,
    formula: Formula,
    /// Each event of the formula, with the indexes of its counts. The best comes first.
    inputs: Vec<(String, Vec<usize>)>,
    /// The index for each input, in each group that has them all. The metric's own comes first.
    groups: Vec<Vec<usize>>,
    /// The PMU that only some inputs name. On big and little cores the others count more cores.
    uneven_pmu: Option<String>,
    /// Whether an input shared its counter for an unknown time, so that no ratio can be trusted.
    has_unscaled_input: bool,
    /// What a missing event must be counted with to fit the others, such as `:u`.
    modifiers: String,
    /// Whether it holds only without SMT, and nothing says that the machine had none.
    assumes_no_smt: bool,
}

impl Formulas {
    pub fn bind(events: &[CountedEvent], catalog: &Catalog, metrics: &[&Metric]) -> Self {
        if metrics.is_empty() {
            return Self::default();
        }
        let mut domains = IndexMap::<String, Vec<Operand>>::new();
        let operands = names::operands(events, catalog);
        let is_hybrid = names::x86_cores(&operands, catalog).len() > 1;
        for operand in operands {
            domains.entry(operand.domain.clone()).or_default().push(operand);
        }
        let metrics: BTreeMap<&str, &Metric> =
            metrics.iter().map(|metric| (metric.name.as_ref(), *metric)).collect();
        let mut formulas = Self::default();
        for (name, metric) in metrics {
            if metric.formula.is_none() {
                formulas.without_formula.push(name.into());
                continue;
            }
            let bind = |operands: &[Operand]| BoundFormula::best(metric, catalog, operands, events);
            let mut all: Vec<_> = (domains.iter())
                .filter_map(|(domain, operands)| Some((domain, bind(operands)?)))
                .collect();
            all.index_sort_by_key(|(_, bound)| bound.missing().count());
            let complete = all.iter().take_while(|(_, bound)| bound.is_complete()).count();
            all.truncate(complete.max(1));
            if all.is_empty() {
                formulas.bound.extend(bind(&[]));
            }
            formulas.bound.extend(all.into_iter().map(|(domain, mut bound)| {
                bound.name += if complete > 1 || is_hybrid && complete > 0 { domain } else { "" };
                bound
            }));
        }
        formulas
    }

    /// Names the metrics that cannot have a value anywhere, or whose value may mislead.
    pub fn warnings(&self) -> Vec<String> {
        let incomplete: Vec<_> = self.bound.iter().filter(|bound| !bound.is_complete()).collect();
        let metrics: Vec<_> = incomplete.iter().map(|bound| bound.name.as_str()).collect();
        let events: IndexSet<_> = incomplete.iter().flat_map(|bound| bound.missing()).collect();
        let mut warnings = Vec::new();
        if !metrics.is_empty() {
            let (metrics, events) = (metrics.join(", "), Vec::from_iter(events).join(","));
            warnings.push(format!("{metrics} cannot be computed; count these too: {events}"));
        }
        warnings.extend(self.bound.iter().filter(|bound| bound.is_complete()).filter_map(
            |bound| {
                let (name, pmu) = (&bound.name, bound.uneven_pmu.as_ref()?);
                Some(format!(
                    "{name} is wrong if the machine has several kinds of core, as only some of its \
                 events are limited to {pmu}; name that PMU in all of them, or in none"
                ))
            },
        ));
        let unscaled = self.bound.iter().filter(|it| it.is_complete() && it.has_unscaled_input);
        let unscaled: Vec<_> = unscaled.map(|bound| bound.name.as_str()).collect();
        if !unscaled.is_empty() {
            warnings.push(format!(
                "{} cannot be computed from counts that were multiplexed and not scaled; count \
                 fewer events at once",
                unscaled.join(", ")
            ));
        }
        let unsure = self.bound.iter().filter(|it| it.is_complete() && it.assumes_no_smt);
        let unsure: Vec<_> = unsure.map(|bound| bound.name.as_str()).collect();
        if !unsure.is_empty() {
            warnings.push(format!(
                "{}: right only if the core's other thread was off or idle; with SMT, count \
                 cpu_clk_unhalted.one_thread_active and cpu_clk_unhalted.ref_xclk too",
                unsure.join(", ")
            ));
        }
        if !self.without_formula.is_empty() {
            let metrics = self.without_formula.join(", ");
            warnings.push(format!("{metrics}: only a list of events, with no formula to compute"));
        }
        warnings
    }

    /// The names of the metrics that have all their events.
    pub fn computable(&self) -> Vec<String> {
        let complete = self.bound.iter().filter(|bound| bound.is_complete());
        complete.filter_map(|bound| bound.name.split(':').next()).map(str::to_owned).collect()
    }

    /// The value of each metric, from counts that are sorted by event.
    pub fn evaluate(&self, counts: &[Count]) -> Vec<MetricValue> {
        let tally = |event: usize| {
            let found = counts.binary_search_by_key(&event, |count| count.event).ok()?;
            counts[found].reading.tally()
        };
        let value = |bound: &BoundFormula| MetricValue {
            name: bound.name.clone(),
            value: bound.evaluate(tally),
            unit: bound.unit.clone(),
        };
        self.bound.iter().map(value).collect()
    }
}

impl BoundFormula {
    /// The form of `metric` that the events were counted for, or else the first that they allow.
    /// Failing that, the one that they come nearest to.
    fn best(
        metric: &Metric,
        catalog: &Catalog,
        operands: &[Operand],
        events: &[CountedEvent],
    ) -> Option<Self> {
        let bind = |form: &Metric| {
            let mut bound = Self::new(&metric.name, form, catalog, operands, events)?;
            let is_for_it = |&index: &usize| events[index].metrics.contains(&metric.name);
            let is_planned = bound.inputs.iter().all(|input| input.1.iter().any(is_for_it));
            bound.assumes_no_smt = form.condition == Condition::NoSmt && !is_planned;
            let rank = match bound.missing().count() {
                0 => (false, Reverse(0), !is_planned),
                missing => {
                    (true, Reverse(form.events.len() - missing), form.formula != metric.formula)
                }
            };
            Some((rank, bound))
        };
        metric.forms().iter().filter_map(bind).min_by_key(|(rank, _)| *rank).map(|(_, bound)| bound)
    }

    fn new(
        name: &str,
        form: &Metric,
        catalog: &Catalog,
        operands: &[Operand],
        events: &[CountedEvent],
    ) -> Option<Self> {
        let input = |name: &String| {
            let canonical = CanonicalEvent::in_formula(name, form.pmu, catalog);
            let same = operands.iter().filter(|operand| operand.canonical == canonical);
            let mut indexes: Vec<usize> = same.map(|operand| operand.index).collect();
            // An event that the user named comes before the `cycle` row that every run has.
            indexes.index_sort_by_key(|&index| events[index].source == CounterKind::CycleCounter);
            (name.clone(), indexes)
        };
        let inputs: Vec<_> = form.events.iter().map(input).collect();
        let candidates =
            inputs.iter().flat_map(|(_, indexes)| indexes).map(|&index| &events[index]);
        let numbers: BTreeSet<(bool, u32)> = candidates
            .filter_map(|event| Some((event.metrics.iter().all(|it| it != name), event.group?)))
            .collect();
        let by_group = |indexes: &[usize]| -> BTreeMap<u32, usize> {
            indexes.iter().rev().filter_map(|&index| Some((events[index].group?, index))).collect()
        };
        let by_group: Vec<_> = inputs.iter().map(|(_, indexes)| by_group(indexes)).collect();
        let members = |(_, group): (bool, u32)| {
            by_group.iter().map(|input| input.get(&group).copied()).collect::<Option<Vec<_>>>()
        };
        let best = inputs.iter().filter_map(|(_, indexes)| indexes.first());
        let pmus: BTreeSet<_> =
            best.clone().map(|&index| names::kind_of_core(&events[index])).collect();
        Some(Self {
            assumes_no_smt: false,
            has_unscaled_input: best.clone().any(|&index| events[index].is_unscaled),
            uneven_pmu: pmus.iter().find_map(|pmu| pmu.filter(|_| pmus.len() > 1)).map(Into::into),
            name: name.into(),
            unit: form.unit.clone(),
            formula: form.formula.clone()?,
            groups: numbers.into_iter().filter_map(members).collect(),
            inputs,
            modifiers: operands.first().map(|first| first.modifiers.clone()).unwrap_or_default(),
        })
    }

    fn missing(&self) -> impl Iterator<Item = String> {
        let missing = self.inputs.iter().filter(|(_, indexes)| indexes.is_empty());
        missing.map(|(name, _)| format!("{name}{}", self.modifiers))
    }

    fn is_complete(&self) -> bool {
        self.missing().next().is_none()
    }

    fn evaluate(&self, tally: impl Fn(usize) -> Option<Tally>) -> Option<f64> {
        if self.has_unscaled_input {
            return None;
        }
        let together = |group: &Vec<usize>| group.iter().map(|&index| tally(index)).collect();
        let values: Vec<f64> = match self.groups.iter().find_map::<Vec<Tally>, _>(together) {
            Some(group) => unrounded(&group),
            None => (self.inputs.iter())
                .map(|(_, indexes)| {
                    Some(indexes.iter().find_map(|&index| tally(index))?.scaled as f64)
                })
                .collect::<Option<_>>()?,
        };
        self.formula.evaluate(|event| {
            let input = self.inputs.iter().position(|(name, _)| name.eq_ignore_ascii_case(event));
            values.get(input?).copied()
        })
    }
}

/// A group's scaled counts, without the rounding that would distort the ratio of small ones.
fn unrounded(group: &[Tally]) -> Vec<f64> {
    let value = |tally: &Tally| {
        let exact = tally.raw as f64 * tally.enabled as f64 / tally.running as f64;
        // A sum of counts with unequal shares has no one factor.
        if (exact - tally.scaled as f64).abs() < 1.0 { exact } else { tally.scaled as f64 }
    };
    group.iter().map(value).collect()
}
