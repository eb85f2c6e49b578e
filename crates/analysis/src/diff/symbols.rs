//! Symbols that leave out what a rebuild may change: a library's version, and the compiler's marks
//! on specialised copies.

use rustc_hash::FxHashMap;
use wperf_profile::ModuleId;

use crate::namesakes::with_home;
use crate::{FunctionId, Names};

/// The symbols of one run. Each has its function's file and module, which [`align`] then drops
/// wherever the runs do not need them.
///
/// [`align`]: super::renamed::align
#[derive(Debug, Default)]
pub struct StableSymbols(pub FxHashMap<String, Origin>);

/// Where the function with some symbol comes from.
#[derive(Debug)]
pub struct Origin {
    /// Its symbol without its file.
    pub plain: String,
    /// Whether that file is from debug information, rather than the linker's note.
    pub is_declared: bool,
    /// The ID of its module's build.
    pub build: Option<String>,
}

impl StableSymbols {
    pub fn of(&mut self, names: &Names, function: FunctionId) -> String {
        let function = names.function(function);
        let (name, suffix) = (without_copy_marks(function.name), suffix(names, function.module));
        let symbol = with_home(name, function.home) + &suffix;
        self.0.entry(symbol.clone()).or_insert_with(|| Origin {
            plain: name.to_owned() + &suffix,
            is_declared: function.declared.is_some(),
            build: names.profile().modules[function.module].identity.build(),
        });
        symbol
    }
}

/// What a symbol has after the name: `:` and its module, if that is known.
pub fn suffix(names: &Names, module: ModuleId) -> String {
    let module = names.profile().modules[module].name();
    let module = module.find(".so.").map_or(module, |at| &module[..at + ".so".len()]);
    if module.is_empty() { String::new() } else { format!(":{module}") }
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
    // LLVM numbers the `static` functions whose names clash when it joins files.
    let renumbered = name.split_once('.').filter(|(_, number)| number.parse::<u32>().is_ok());
    renumbered.map_or(name, |(plain, _)| plain)
}

#[test]
fn only_whole_marks_are_removed() {
    let names = ["f.isra.0.cold", "f.part.1.constprop.2", "main.coldStart", "a.part.b"];
    assert_eq!(names.map(without_copy_marks), ["f", "f", "main.coldStart", "a.part.b"]);
    assert_eq!(["f.12", "pkg.init.1"].map(without_copy_marks), ["f", "pkg.init.1"]);
}
