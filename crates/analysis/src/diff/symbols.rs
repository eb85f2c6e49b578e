//! Symbols that leave out what a rebuild may change: the program's file name, a library's version,
//! and the compiler's marks on specialised copies.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::namesakes::with_home;
use crate::{Function, FunctionId, Names};

/// How one run names its functions.
#[derive(Debug, Default)]
pub struct StableSymbols {
    /// The plain symbols that more than one source file has. Their functions show the file.
    pub shared: FxHashSet<String>,
    /// For each other plain symbol, what it would be with its file.
    pub with_homes: FxHashMap<String, String>,
}

impl StableSymbols {
    pub fn new(names: &Names) -> Self {
        let mut symbols = Self::default();
        for function in names.functions().filter(|function| function.home.is_some()) {
            let [plain, full] = [None, function.home].map(|home| symbol(names, function, home));
            let earlier = symbols.with_homes.insert(plain.clone(), full.clone());
            if function.has_namesake || earlier.is_some_and(|earlier| earlier != full) {
                symbols.shared.insert(plain);
            }
        }
        symbols.with_homes.retain(|plain, _| !symbols.shared.contains(plain));
        symbols
    }

    pub fn of(&self, names: &Names, function: FunctionId) -> String {
        let function = names.function(function);
        let plain = symbol(names, function, None);
        if self.shared.contains(&plain) { symbol(names, function, function.home) } else { plain }
    }
}

fn symbol(names: &Names, function: &Function, home: Option<&str>) -> String {
    with_home(without_copy_marks(function.name), home) + &suffix(names, function)
}

/// What a symbol has after the name: `:` and its module, or nothing for the program's own.
pub fn suffix(names: &Names, function: &Function) -> String {
    let profile = names.profile();
    let module = profile.modules[function.module].name();
    if module.is_empty() || profile.runs().any(|run| run.main_module == Some(function.module)) {
        return String::new();
    }
    let module = module.find(".so.").map_or(module, |at| &module[..at + ".so".len()]);
    format!(":{module}")
}

/// `solve` for `solve.isra.0.cold`. Go and Java have dots in their names, so marks must be whole.
fn without_copy_marks(mut name: &str) -> &str {
    const NUMBERED: [&str; 6] = ["llvm", "constprop", "isra", "part", "lto_priv", "cold"];
    fn numbered(name: &str) -> Option<&str> {
        let (rest, number) = name.rsplit_once('.')?;
        let (rest, mark) = rest.rsplit_once('.')?;
        (number.bytes().all(|byte| byte.is_ascii_digit()) && NUMBERED.contains(&mark))
            .then_some(rest)
    }
    while let Some(rest) = name.strip_suffix(".cold").or_else(|| numbered(name)) {
        name = rest;
    }
    name
}

#[test]
fn only_whole_marks_are_removed() {
    let names = ["f.isra.0.cold", "f.part.1.constprop.2", "main.coldStart", "a.part.b"];
    assert_eq!(names.map(without_copy_marks), ["f", "f", "main.coldStart", "a.part.b"]);
}
