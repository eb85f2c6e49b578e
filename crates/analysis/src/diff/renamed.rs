//! Pairs functions and modules that the runs call by different names.

use std::collections::{BTreeMap, BTreeSet};

use super::snapshot::Snapshot;

/// The names of the sampled functions, by the suffix of their module.
type Modules<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

/// Gives each function one symbol in every run, and returns a warning for each renamed module.
pub fn align(before: &mut [Snapshot], after: &mut [Snapshot]) -> Vec<String> {
    tell_namesakes_apart(before, after);
    align_modules(before, after)
}

/// A run that sampled only one of two functions of a name had no cause to add its file.
fn tell_namesakes_apart(before: &mut [Snapshot], after: &mut [Snapshot]) {
    let runs = before.iter().chain(&*after);
    let shared: BTreeSet<_> = runs.flat_map(|run| &run.symbols.shared).cloned().collect();
    for run in before.iter_mut().chain(after).filter(|_| !shared.is_empty()) {
        let with_homes = std::mem::take(&mut run.symbols.with_homes);
        run.rename(|symbol| {
            if let Some(with_home) = with_homes.get(symbol).filter(|_| shared.contains(symbol)) {
                symbol.clone_from(with_home);
            }
        });
    }
}

/// Gives a module in `before` the name of its rebuild in `after`, as for a program that a script
/// launched.
fn align_modules(before: &mut [Snapshot], after: &[Snapshot]) -> Vec<String> {
    let pairs = pairs(&modules(before), &modules(after));
    for run in before.iter_mut().filter(|_| !pairs.is_empty()) {
        run.rename(|symbol| {
            let renamed = |(old, new)| Some(format!("{}{new}", symbol.strip_suffix(old)?));
            if let Some(renamed) = pairs.iter().find_map(renamed) {
                *symbol = renamed;
            }
        });
    }
    let warning = |(old, new): (String, String)| {
        format!("{} is compared with {}, as they have the same functions", &old[1..], &new[1..])
    };
    pairs.into_iter().map(warning).collect()
}

fn modules(side: &[Snapshot]) -> Modules<'_> {
    let mut modules = Modules::new();
    let events = side.iter().flat_map(|run| run.events.values());
    for (symbol, function) in events.flat_map(|event| &event.functions) {
        let name = symbol.strip_suffix(&function.suffix).filter(|_| !function.is_unknown);
        modules.entry(&function.suffix).or_default().extend(name);
    }
    modules
}

/// Pairs modules that only one side has, if most of the functions of the smaller are in both.
fn pairs(before: &Modules, after: &Modules) -> BTreeMap<String, String> {
    let is_only_in_one = |suffix: &str| {
        !suffix.is_empty() && before.contains_key(suffix) != after.contains_key(suffix)
    };
    let mut unpaired: Vec<_> = after.iter().filter(|(suffix, _)| is_only_in_one(suffix)).collect();
    let mut pairs = BTreeMap::new();
    for (&old, names) in before.iter().filter(|(suffix, _)| is_only_in_one(suffix)) {
        let shared = |other: &BTreeSet<&str>| names.intersection(other).count();
        let likeliest = (0..unpaired.len())
            .filter(|&at| 2 * shared(unpaired[at].1) > names.len().min(unpaired[at].1.len()))
            .max_by_key(|&at| shared(unpaired[at].1));
        pairs.extend(likeliest.map(|at| (old.into(), unpaired.remove(at).0.to_string())));
    }
    pairs
}
