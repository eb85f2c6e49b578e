//! Pairs functions and modules that the runs call by different names.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use super::snapshot::Snapshot;
use super::symbols::Origin;

/// The names of the sampled functions, by the suffix of their module.
type Modules<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

/// Gives each function one symbol in every run, and returns a warning for each renamed module.
pub fn align(before: &mut [Snapshot], after: &mut [Snapshot]) -> Vec<String> {
    drop_names_of_programs(&mut Vec::from_iter(before.iter_mut().chain(&mut *after)));
    let warnings = align_modules(before, after);
    drop_needless_files(&mut Vec::from_iter(before.iter_mut().chain(after)));
    warnings
}

/// Functions keep their files only if that tells namesakes apart, and every run knows them alike.
fn drop_needless_files(runs: &mut [&mut Snapshot]) {
    let mut by_plain = FxHashMap::<&str, Vec<_>>::default();
    for (index, run) in runs.iter().enumerate() {
        for (symbol, origin) in &run.symbols.0 {
            by_plain.entry(&origin.plain).or_default().push((index, symbol, origin));
        }
    }
    by_plain.retain(|plain, all| {
        let are_alike = all.iter().all(|&(_, symbol, origin)| {
            symbol != plain && origin.is_declared == all[0].2.is_declared
        });
        // Between two builds, a function may have moved to another file.
        let are_two = |(a, b): (&(usize, &String, &Origin), &(usize, &String, &Origin))| {
            a.1 != b.1 && (a.0 == b.0 || a.2.build.is_some() && a.2.build == b.2.build)
        };
        let differ = all.iter().any(|each| each.1 != all[0].1);
        differ && are_alike && all.iter().flat_map(|a| all.iter().map(move |b| (a, b))).any(are_two)
    });
    let shared: FxHashSet<String> = by_plain.into_keys().map(String::from).collect();
    for run in runs {
        let origins = std::mem::take(&mut run.symbols.0);
        run.rename(|symbol| {
            if let Some(origin) = origins.get(symbol).filter(|it| !shared.contains(&it.plain)) {
                symbol.clone_from(&origin.plain);
            }
        });
    }
}

/// Programs pair whatever their names, unless another run has one as a module, as when a script
/// launched it.
fn drop_names_of_programs(runs: &mut [&mut Snapshot]) {
    let mut launched = FxHashSet::default();
    for run in &*runs {
        let functions = run.events.values().flat_map(|event| event.functions.values());
        let suffixes = functions.map(|function| &function.suffix);
        launched.extend(suffixes.filter(|suffix| !run.programs.contains(suffix)).cloned());
    }
    for run in runs {
        let mut programs = std::mem::take(&mut run.programs);
        programs.retain(|program| !launched.contains(program));
        run.rename(|symbol| {
            let bare = programs.iter().find_map(|program| symbol.strip_suffix(program));
            symbol.truncate(bare.map_or(symbol.len(), str::len));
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
    for run in side {
        for (symbol, function) in run.events.values().flat_map(|event| &event.functions) {
            let origin = run.symbols.0.get(symbol).filter(|_| !function.is_unknown);
            let name = origin.and_then(|origin| origin.plain.strip_suffix(&function.suffix));
            modules.entry(&function.suffix).or_default().extend(name);
        }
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
