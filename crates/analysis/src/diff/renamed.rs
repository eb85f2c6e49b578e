//! Pairs functions and modules that the runs call by different names.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};
use wperf_profile::IndexSort;

use super::snapshot::Snapshot;
use super::symbols::Origin;
use crate::namesakes::qualified;

/// The names of the sampled functions, by the suffix of their module.
type Modules<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

/// Gives each function one symbol in every run, and returns a warning for each renamed module.
pub fn align(before: &mut [Snapshot], after: &mut [Snapshot]) -> Vec<String> {
    drop_names_of_programs(&mut Vec::from_iter(before.iter_mut().chain(&mut *after)));
    let warnings = align_modules(before, after);
    drop_needless_distinctions(&mut Vec::from_iter(before.iter_mut().chain(after)));
    warnings
}

/// A function of one run, and which of its distinctions it shows.
struct Namesake<'a> {
    run: usize,
    symbol: &'a str,
    origin: &'a Origin,
    shown: [Option<&'a str>; 4],
}

/// Functions keep only what tells namesakes apart, and what every run knows alike.
fn drop_needless_distinctions(runs: &mut [&mut Snapshot]) {
    let origins: Vec<_> = runs.iter_mut().map(|run| std::mem::take(&mut run.symbols.0)).collect();
    let mut by_plain = FxHashMap::<&str, Vec<_>>::default();
    for (run, origins) in origins.iter().enumerate() {
        for (symbol, origin) in origins {
            let namesake = Namesake { run, symbol, origin, shown: [None; 4] };
            by_plain.entry(&origin.plain).or_default().push(namesake);
        }
    }
    let mut renamed = vec![FxHashMap::default(); runs.len()];
    for mut group in by_plain.into_values() {
        distinguish(&mut group, 0);
        for Namesake { run, symbol, origin, shown: [signature, file, path, position] } in group {
            let (name, suffix) =
                origin.plain.split_at_checked(origin.name_len).unwrap_or((&origin.plain, ""));
            let name = qualified(signature.unwrap_or(name), position.or(path).or(file));
            renamed[run].insert(symbol, name + suffix);
        }
    }
    for (run, renamed) in runs.iter_mut().zip(renamed) {
        run.rename(|symbol| {
            renamed.get(&**symbol).into_iter().for_each(|it| symbol.clone_from(it))
        });
    }
}

/// Shows the distinction at `level`, and those after it, wherever they tell two functions apart.
fn distinguish<'a>(group: &mut [Namesake<'a>], level: usize) {
    let Some(first) = group.first().map(|it| it.origin).filter(|it| level < it.distinctions.len())
    else {
        return;
    };
    let key = |it: &Namesake<'a>| it.origin.distinctions[level].as_deref();
    let same_build = |a: &Origin, b: &Origin| a.build.is_some() && a.build == b.build;
    let are_alike = group.iter().all(|it| {
        key(it).is_some()
            && (level == 0 || it.origin.is_declared == first.is_declared)
            && (level + 1 < first.distinctions.len() || same_build(it.origin, first))
    });
    // Between two builds, a function may have moved to another file or gained a parameter.
    let mut first_keys = FxHashMap::default();
    let is_second = |it: &Namesake<'a>| {
        let mut scopes = [Ok(it.run)].into_iter().chain(it.origin.build.as_deref().map(Err));
        scopes.any(|scope| *first_keys.entry(scope).or_insert(key(it)) != key(it))
    };
    if !(are_alike && group.iter().any(is_second)) {
        return distinguish(group, level + 1);
    }
    group.index_sort_by_key(key);
    group.iter_mut().for_each(|it| it.shown[level] = key(it));
    group.chunk_by_mut(|a, b| key(a) == key(b)).for_each(|part| distinguish(part, level + 1));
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
