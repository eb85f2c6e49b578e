//! Tells apart functions that share a name, as `static` ones of different files may.

use rustc_hash::{FxHashMap, FxHashSet};
use wperf_profile::symbols::Function;
use wperf_profile::text::file_name;
use wperf_profile::{ModuleSymbols, Profile, TableId};

/// A module's label, and a function's signature or else its name.
type Key<'a> = (&'a str, &'a str);

/// The names that more than one source file of a module defines.
pub struct Namesakes<'a>(FxHashSet<Key<'a>>);

impl<'a> Namesakes<'a> {
    /// `labels` has the label of each module.
    pub fn among(profile: &'a Profile, labels: &'a [String]) -> Self {
        let (mut first_homes, mut shared) = (FxHashMap::default(), FxHashSet::default());
        for (module, symbols) in &profile.symbols {
            // Without lines, only `static` functions have a home, so having none is telling.
            let is_told = |home: &Option<&str>| home.is_some() || symbols.files.is_empty();
            for function in &symbols.functions {
                let (key, home) = (key(&labels[module.index()], function), home(symbols, function));
                if is_told(&home) && *first_homes.entry(key).or_insert(home) != home {
                    shared.insert(key);
                }
            }
        }
        Self(shared)
    }

    /// Whether `function`, of the module with this `label`, is one of them.
    pub fn include(&self, label: &str, function: &Function) -> bool {
        self.0.contains(&key(label, function))
    }
}

fn key<'a>(label: &'a str, function: &'a Function) -> Key<'a> {
    (label, function.signature.as_ref().unwrap_or(&function.name))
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
