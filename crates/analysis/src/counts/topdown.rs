//! The top-down tree, with its values and its dominant branch.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use wperf_pmu::x86::Core;
use wperf_pmu::{Catalog, Formula, Metric, TopdownNode};
use wperf_profile::IndexSort;
use wperf_profile::counts::{Count, CountedEvent};

use super::MetricValue;
use super::formulas::Formulas;
use super::names::{self, CanonicalEvent};

/// The first stage of the top-down method: where the cycles went, and what to look at next.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Topdown {
    /// The tree, with each branch before its children.
    pub branches: Vec<Branch>,
    /// The groups of metrics that explain the dominant branch.
    pub next_groups: Vec<String>,
    /// The events whose samples find the code behind it.
    pub sample_events: Vec<String>,
    /// In a hybrid x86 CPU, the PMU of the kind of core that it is for.
    pub core: Option<String>,
}

/// One branch of the tree.
#[derive(Clone, Debug, PartialEq)]
pub struct Branch {
    /// Its metric, which is a percentage.
    pub metric: MetricValue,
    /// What it is a percentage of: `slots` or `cycles` at the top, and some stalls below.
    pub base: String,
    /// The number of branches above it.
    pub depth: usize,
    /// Whether it, and each branch above it, is the largest among its siblings.
    pub is_dominant: bool,
}

impl Topdown {
    /// The deepest branch that is dominant.
    pub fn bottleneck(&self) -> Option<&Branch> {
        self.branches.iter().rfind(|branch| branch.is_dominant)
    }
}

/// The tree of one kind of core, bound to the events of a run.
#[derive(Clone, Debug)]
pub struct Tree {
    roots: Vec<TopdownNode>,
    shares: Formulas,
    /// Each metric's divisor, as a metric of the same name whose unit is the divisor's text.
    bases: Formulas,
    /// The least depth of each metric. Some trees link back to a branch that is shown higher up.
    depths: FxHashMap<String, usize>,
    /// The PMU of its kind of core, in a hybrid x86 CPU.
    core: Option<&'static str>,
    /// The events that tell how long that kind ran, and how many of each make a cycle.
    clocks: Vec<(usize, u64)>,
}

impl Tree {
    /// The tree of the CPU, or those of the kinds of x86 core that `events` were counted on.
    pub fn bind_all(events: &[CountedEvent], catalog: &Catalog) -> Vec<Self> {
        /// Near enough for all large cores, to tell which kind ran longer.
        const SLOTS_PER_CYCLE: u64 = 6;
        if catalog.x86_cores().len() < 2 {
            return vec![Self::bind(events, catalog, &catalog.topdown, None)];
        }
        let operands = names::operands(events, catalog);
        let counted = names::x86_cores(&operands, catalog);
        let cycles = CanonicalEvent::in_formula("cycles", None, catalog);
        let bind = |core: &Core| {
            let slots = ["slots", "topdown.slots_p"]
                .map(|name| CanonicalEvent::in_formula(name, Some(core.pmu), catalog));
            let own = operands.iter().filter(|operand| operand.core == Some(core.pmu));
            let clocks = own.filter_map(|it| match slots.contains(&it.canonical) {
                true => Some((it.index, SLOTS_PER_CYCLE)),
                false => (it.canonical == cycles).then_some((it.index, 1)),
            });
            let tree = Self::bind(events, catalog, &core.topdown, Some(core.pmu));
            Self { clocks: clocks.collect(), ..tree }
        };
        catalog.x86_cores().iter().filter(|core| counted.contains(&core.pmu)).map(bind).collect()
    }

    fn bind(
        events: &[CountedEvent],
        catalog: &Catalog,
        roots: &[TopdownNode],
        core: Option<&'static str>,
    ) -> Self {
        let mut depths = FxHashMap::default();
        let (mut level, mut depth): (Vec<_>, _) = (roots.iter().collect(), 0);
        while !level.is_empty() {
            for node in &level {
                depths.entry(node.metric.clone()).or_insert(depth);
            }
            (level, depth) = (level.iter().flat_map(|node| &node.children).collect(), depth + 1);
        }
        let mut shares: Vec<Metric> =
            depths.keys().filter_map(|name| catalog.metric(name)).cloned().collect();
        for metric in shares.iter_mut().filter(|_| core.is_some()) {
            metric.forms.retain(|form| form.pmu == core);
        }
        let lower = shares.iter().filter(|metric| depths[&metric.name] > 0);
        let bases: Vec<_> = lower.filter_map(base_of).collect();
        let bind = |metrics: &[Metric]| Formulas::bind(events, catalog, &Vec::from_iter(metrics));
        let (shares, bases) = (bind(&shares), bind(&bases));
        Self { roots: roots.into(), shares, bases, depths, core, clocks: Vec::new() }
    }

    /// The values of `trees`, first that of the kind of core that ran most. A kind that has no
    /// values, as the program never ran on it, is left out unless none has any.
    pub fn evaluate_all(trees: &[Self], counts: &[Count]) -> Vec<Topdown> {
        let has_values = |it: &Topdown| it.branches.iter().any(|it| it.metric.value.is_some());
        let mut all: Vec<_> = trees
            .iter()
            .filter_map(|tree| Some((tree.cycles(counts), tree.evaluate(counts)?)))
            .collect();
        all.index_sort_by_key(|(cycles, tree)| Reverse((has_values(tree), *cycles)));
        all.truncate(all.iter().filter(|(_, tree)| has_values(tree)).count().max(1));
        all.into_iter().map(|(_, tree)| tree).collect()
    }

    /// Raw counts serve, as perf scales each kind's up to the time on all kinds.
    fn cycles(&self, counts: &[Count]) -> u64 {
        let cycles = |count: &Count| {
            let (_, per_cycle) = self.clocks.iter().find(|clock| clock.0 == count.event)?;
            Some(count.reading.tally()?.raw / per_cycle)
        };
        counts.iter().filter_map(cycles).fold(0, u64::saturating_add)
    }

    fn evaluate(&self, counts: &[Count]) -> Option<Topdown> {
        let (mut values, bases) = (self.shares.evaluate(counts), self.bases.evaluate(counts));
        if let Some(core) = self.core {
            values.iter_mut().for_each(|it| it.name = it.name.replace(&format!(":{core}"), ""));
        }
        let result = Topdown { core: self.core.map(String::from), ..Topdown::default() };
        let mut walk = Walk { tree: self, values: &values, bases: &bases, result };
        walk.add(&self.roots, 0, true);
        (!walk.result.branches.is_empty()).then_some(walk.result)
    }
}

/// The `BASE` of a metric whose formula is `PART / BASE * 100`.
fn base_of(metric: &Metric) -> Option<Metric> {
    let text = metric.formula.as_ref()?.to_string();
    let (_, base) = text.strip_suffix("100")?.trim_end().strip_suffix('*')?.split_once('/')?;
    let formula = Formula::parse(base).ok().filter(|_| !base.contains('/'))?;
    Some(Metric {
        name: metric.name.clone(),
        events: formula.events().into_iter().map(String::from).collect(),
        unit: formula.to_string(),
        formula: Some(formula),
        ..Metric::default()
    })
}

struct Walk<'a> {
    tree: &'a Tree,
    values: &'a [MetricValue],
    bases: &'a [MetricValue],
    result: Topdown,
}

impl Walk<'_> {
    fn add(&mut self, nodes: &[TopdownNode], depth: usize, leads: bool) {
        let siblings: Vec<_> = (nodes.iter())
            .filter_map(|node| Some((node, find(self.values, node)?, find(self.bases, node))))
            .collect();
        // Siblings need not be shares of the same thing, so it is their stalls that are compared.
        let all_have_bases = siblings.iter().all(|(.., base)| base.is_some());
        let size = |&(_, metric, base): &(_, &MetricValue, Option<&MetricValue>)| match base
            .filter(|_| all_have_bases)
        {
            Some(MetricValue { value: Some(0.0), .. }) => Some(0.0),
            Some(base) => Some(metric.value? * base.value?),
            None => metric.value,
        };
        let dominant = largest(siblings.iter().map(size)).filter(|_| leads);
        for (index, (node, metric, base)) in siblings.into_iter().enumerate() {
            let is_dominant = dominant == Some(index);
            if is_dominant {
                self.follow(node);
            } else if self.tree.depths.get(&node.metric).is_some_and(|&least| least < depth) {
                continue;
            }
            let base = base.map_or(metric.unit.trim_start_matches("percent of "), |it| &it.unit);
            let branch = Branch { metric: metric.clone(), base: base.into(), depth, is_dominant };
            self.result.branches.push(branch);
            self.add(&node.children, depth + 1, is_dominant);
        }
    }

    /// A deeper branch has the more exact advice, if it has any.
    fn follow(&mut self, node: &TopdownNode) {
        if !node.next_groups.is_empty() {
            self.result.next_groups.clone_from(&node.next_groups);
        }
        if !node.sample_events.is_empty() {
            self.result.sample_events.clone_from(&node.sample_events);
        }
    }
}

fn find<'a>(values: &'a [MetricValue], node: &TopdownNode) -> Option<&'a MetricValue> {
    values.iter().find(|metric| metric.name.split(':').next() == Some(&node.metric))
}

/// The index of the largest value. There is none if any is unknown, as that might be the one.
fn largest(values: impl Iterator<Item = Option<f64>>) -> Option<usize> {
    let values: Vec<f64> = values.collect::<Option<_>>()?;
    let positive = values.into_iter().enumerate().filter(|&(_, value)| value > 0.0);
    positive.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(index, _)| index)
}

#[cfg(test)]
mod tests {
    use wperf_pmu::Model;
    use wperf_profile::counts::{Block, Reading, Round};

    use super::*;
    use crate::counts::Analysis;

    /// The tree of `catalog`, with a count for each of its events.
    fn tree_of(catalog: &Catalog, count: impl Fn(&str) -> u64) -> Option<Topdown> {
        let events: Vec<_> =
            catalog.events.iter().map(|it| CountedEvent::named(&it.name)).collect();
        let counts =
            (0..).zip(&events).map(|(at, it)| Count::new(at, Reading::exact(count(&it.name))));
        let blocks = vec![Block { counts: counts.collect(), ..Block::default() }];
        let (analysis, _) = Analysis::new(&events, catalog, &[Catalog::TOPDOWN.into()]);
        analysis.round(&Round { blocks, ..Round::default() }).topdown
    }

    #[test]
    fn every_tree_leads_to_something_to_sample_and_names_its_bases() {
        let catalogs = Model::ALL.iter().map(Catalog::for_model);
        let catalogs: Vec<_> = catalogs.filter(|catalog| !catalog.topdown.is_empty()).collect();
        assert!(catalogs.len() >= 10);
        for (catalog, seed) in catalogs.iter().flat_map(|it| (1..8).map(move |seed| (it, seed))) {
            let count =
                |name: &str| name.bytes().fold(seed, |sum, b| (sum * 31 + u64::from(b)) % 9973) + 1;
            let tree = tree_of(catalog, count).unwrap();
            assert!(!tree.sample_events.is_empty(), "{}: {:?}", catalog.name, tree.bottleneck());
            for branch in tree.branches.iter().filter(|branch| branch.depth > 0) {
                assert!(branch.base.contains("stall_"), "{}: {branch:?}", catalog.name);
            }
        }
    }

    #[test]
    fn shares_of_different_things_are_compared_as_stalls() {
        let count = |name: &str| match name {
            "cpu_cycles" | "op_spec" | "op_retired" => 1000,
            "stall_slot" | "stall_slot_backend" => 9000,
            "stall_backend" => 900,
            "stall_backend_cpubound" => 500,
            "stall_backend_rename" => 200,
            "stall_backend_busy" => 270,
            _ => 0,
        };
        let tree = tree_of(&Catalog::named("c1-ultra").unwrap(), count).unwrap();
        let share =
            |name: &str| tree.branches.iter().find(|it| it.metric.name == name)?.metric.value;
        assert!(share("backend_core_rename_bound") > share("backend_busy_bound"));
        assert_eq!(tree.bottleneck().unwrap().metric.name, "backend_busy_bound");
    }
}
