//! One run, with its code named in terms that survive a rebuild.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use wperf_profile::{Ending, EventKind, WeightUnit};

use super::completion::Completion;
use super::lines::{self, CodeLines, FunctionLines};
use super::symbols::{StableSymbols, suffix};
use super::totals::{self, Counted, PerRun};
use crate::{Aggregates, CallTree, Cost, EventTally, FunctionTable, Names};

/// One run, with its code named in terms that survive a rebuild.
#[derive(Debug)]
pub struct Snapshot {
    pub(super) name: String,
    pub(super) events: IndexMap<String, Sampled>,
    pub(super) counts: IndexMap<String, Counted>,
    pub(super) elapsed: Option<Counted>,
    /// The user and the system time of each run, if its samples leave the latter out.
    pub(super) cpu_times: Option<Vec<[f64; 2]>>,
    /// The number of runs in the file, which `stat -r` makes more than one.
    pub(super) repeats: usize,
    /// Why its counts cannot pass a gate.
    pub(super) doubt: Option<&'static str>,
    /// The number of its samples before any filter.
    pub(super) unfiltered_samples: u64,
    pub(super) completion: Completion,
    /// Whether the file says how the program ended, as other tools' do not.
    pub(super) has_ending: bool,
    pub(super) started: Option<u64>,
    pub(super) kernel_mode: bool,
    pub(super) warnings: Vec<String>,
    pub(super) symbols: StableSymbols,
    /// The [`suffix`] of the program that was run, or of each if several runs were merged.
    pub(super) programs: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Sampled {
    pub unit: WeightUnit,
    /// Whether each sample is a measured wait, so that chance has no part in its costs.
    pub is_exact: bool,
    pub total: Cost,
    pub functions: Functions,
    /// The call tree's nodes after its root: parent, index into `symbols`, and total weight.
    pub nodes: Vec<(u32, u32, u64)>,
    pub symbols: Vec<String>,
}

type Functions = IndexMap<String, SampledFunction, FxBuildHasher>;

#[derive(Debug)]
pub struct SampledFunction {
    /// The [`suffix`] of its symbol.
    pub suffix: String,
    /// Whether it stands for all of a module's code that has no name.
    pub is_unknown: bool,
    pub cost: Cost,
    pub lines: FunctionLines,
}

impl Snapshot {
    /// The run that `aggregates` holds. `name` is what messages call it.
    pub fn new(
        name: String,
        names: &Names,
        aggregates: &Aggregates,
        warnings: Vec<String>,
    ) -> Self {
        let tally = &aggregates.tally;
        let (profile, mut symbols) = (names.profile(), StableSymbols::default());
        let (pairing_name, code_lines) = (profile.pairing_names(), lines::code_lines(names));
        let mut events: IndexMap<_, _> = (tally.whole_events(profile).iter())
            .map(|event| {
                (pairing_name(event.name), sampled(names, &mut symbols, &code_lines, &event.tally))
            })
            .collect();
        // An event that never fired was still measured.
        for event in profile.events.since(0).filter(|event| event.kind != EventKind::Spe) {
            let silent = || Sampled { unit: event.unit, ..Sampled::default() };
            events.entry(pairing_name(&event.name)).or_insert_with(silent);
        }
        let samples = events.values().filter(|it| !it.is_exact).map(|it| it.total.samples).sum();
        // The counts beside SPE samples describe only the sampling.
        let counts = profile.counts.as_ref().filter(|_| events.is_empty());
        let programs =
            profile.runs().filter_map(|run| Some(suffix(names, run.main_module?))).collect();
        Self {
            name,
            events,
            counts: counts.map(totals::counted_events).unwrap_or_default(),
            elapsed: totals::elapsed(profile),
            cpu_times: totals::cpu_times(profile),
            repeats: counts.and_then(|counts| counts.runs()).unwrap_or(1) as usize,
            doubt: counts.and_then(totals::doubt),
            unfiltered_samples: aggregates.unfiltered_samples,
            completion: Completion::of(profile, samples),
            has_ending: profile
                .runs()
                .all(|run| run.outcome.ending.is_some_and(|it| it != Ending::Gone)),
            started: profile.run.started,
            kernel_mode: profile.run.kernel_mode,
            warnings,
            symbols,
            programs,
        }
    }

    pub(super) fn sample_count(&self) -> u64 {
        self.events.values().map(|event| event.total.samples).sum()
    }

    /// Gives every function of the run the symbol that `rename` makes of its own. Those that
    /// then have the same become one.
    pub(super) fn rename(&mut self, rename: impl Fn(&mut String)) {
        for (mut symbol, mut origin) in std::mem::take(&mut self.symbols.0) {
            rename(&mut symbol);
            rename(&mut origin.plain);
            self.symbols.0.insert(symbol, origin);
        }
        for event in self.events.values_mut() {
            event.symbols.iter_mut().for_each(&rename);
            for (mut symbol, mut function) in std::mem::take(&mut event.functions) {
                rename(&mut symbol);
                rename(&mut function.suffix);
                add(&mut event.functions, symbol, function);
            }
        }
    }
}

/// Adds a function, or its samples to the one that has its symbol.
fn add(functions: &mut Functions, symbol: String, function: SampledFunction) {
    match functions.get_mut(&symbol) {
        Some(first) => {
            first.cost += function.cost;
            first.lines.absorb(function.lines);
        }
        None => drop(functions.insert(symbol, function)),
    }
}

fn sampled(
    names: &Names,
    stable: &mut StableSymbols,
    code_lines: &CodeLines,
    tally: &EventTally,
) -> Sampled {
    let per_run = PerRun::of(names.profile(), tally);
    let mut functions = Functions::default();
    for row in FunctionTable::new(names, tally).rows {
        let function = SampledFunction {
            suffix: suffix(names, names.function(row.function).module),
            is_unknown: names.function(row.function).is_unknown,
            cost: per_run.cost(row.cost),
            lines: FunctionLines::new(names, &row, code_lines, per_run),
        };
        add(&mut functions, stable.of(names, row.function), function);
    }
    let mut symbols = IndexMap::<_, _, FxBuildHasher>::default();
    let nodes = CallTree::new(names, tally).nodes.into_iter().skip(1).map(|node| {
        let entry = symbols.entry(node.function);
        let index = entry.index() as u32;
        entry.or_insert_with(|| match node.function {
            Some(function) => stable.of(names, function),
            None => names.symbol(None).into(),
        });
        (node.parent, index, per_run.cost(node.total).weight)
    });
    let nodes = nodes.collect();
    let (event, symbols) = (&names.profile().events[tally.event], symbols.into_values().collect());
    let is_exact = event.kind == EventKind::OffCpu;
    Sampled {
        unit: event.unit,
        is_exact,
        total: per_run.cost(tally.total),
        functions,
        nodes,
        symbols,
    }
}
