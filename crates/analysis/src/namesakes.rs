//! Tells apart functions that share a name, as `static` ones of different files may.

use rustc_hash::{FxHashMap, FxHashSet};
use wperf_profile::symbols::Function;
use wperf_profile::text::file_name;
use wperf_profile::{ModuleSymbols, Profile, TableId};

use crate::Naming;

/// What the functions of one name have for source files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Homes<'p> {
    /// None is known, at least to one of the recordings that were merged.
    Unknown,
    /// All are in the file with this name.
    One(&'p str),
    /// They are in several, so each has a row of its own.
    Several,
}

impl Homes<'_> {
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unknown, _) | (_, Self::Unknown) => Self::Unknown,
            _ if self == other => self,
            _ => Self::Several,
        }
    }
}

/// The homes of each name, by the label of its module. `labels` has each module's.
pub fn homes_by_name<'l, 'p>(
    profile: &'p Profile,
    labels: &'l [String],
    naming: Naming,
) -> FxHashMap<(&'l str, &'p str), Homes<'p>> {
    let mut all = FxHashMap::<_, Homes>::default();
    for (module, symbols) in &profile.symbols {
        for (name, homes) in homes_in(symbols, naming) {
            let key = (labels[module.index()].as_str(), name);
            all.entry(key).and_modify(|known| *known = known.and(homes)).or_insert(homes);
        }
    }
    all
}

fn homes_in(symbols: &ModuleSymbols, naming: Naming) -> FxHashMap<&str, Homes<'_>> {
    let mut all = FxHashMap::<_, Homes>::default();
    let located = || symbols.functions.iter().map(|it| (it, naming.of(it), home(symbols, it)));
    for (_, name, home) in located() {
        let homes = all.entry(name).or_insert(Homes::Unknown);
        if let Some(home) = home.map(Homes::One) {
            *homes = if *homes == Homes::Unknown { home } else { homes.and(home) };
        }
    }
    // Without lines only `static` functions have a home, so one that has none is another function.
    // A compiler's clones are always `static`, and prove nothing.
    if symbols.files.is_empty() {
        let is_clone = |it: &Function| it.signature.as_ref().is_some_and(|it| it.ends_with(']'));
        let statics = located().filter(|(it, _, home)| home.is_some() && !is_clone(it));
        let statics: FxHashSet<_> = statics.map(|(_, name, _)| name).collect();
        let rivals = located().filter(|(_, name, home)| home.is_none() && statics.contains(name));
        all.extend(rivals.map(|(_, name, _)| (name, Homes::Several)));
    }
    all
}

/// The name of a function's source file. The copies of a header's function all have the same.
pub fn home<'a>(symbols: &'a ModuleSymbols, function: &'a Function) -> Option<&'a str> {
    let declared = function.declared.map(|at| &symbols.files[at.file as usize].path);
    declared.or(function.unit.as_ref()).map(|path| file_name(path))
}

/// `init (a.c)`, or `init`.
pub fn with_home(name: &str, home: Option<&str>) -> String {
    home.map_or_else(|| name.to_owned(), |home| format!("{name} ({home})"))
}
