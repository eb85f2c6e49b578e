//! Symbols that leave out what a rebuild may change: a library's version, and the compiler's marks
//! on specialised copies.

use rustc_hash::FxHashMap;
use wperf_profile::{ModuleId, ModuleKind};

use crate::copy_marks::without_copy_marks;
use crate::namesakes::{Definition, ending};
use crate::{FunctionId, Names};

/// The symbols of one run. Each has its function's file and module, which are later dropped
/// wherever the runs do not need them.
#[derive(Debug, Default)]
pub struct StableSymbols(pub FxHashMap<String, Origin>);

/// Where the function with some symbol comes from.
#[derive(Debug)]
pub struct Origin {
    /// Its name and its module.
    pub plain: String,
    /// The length of its name alone.
    pub name_len: usize,
    /// What may tell it from its namesakes, in the order in which they are tried: its signature, its
    /// file, that file with its folder, and its line or address, which hold within one build only.
    pub distinctions: [Option<String>; 4],
    /// Whether its file is from debug information, rather than the linker's note.
    pub is_declared: bool,
    /// The ID of its module's build.
    pub build: Option<String>,
}

impl StableSymbols {
    pub fn of(&mut self, names: &Names, function: FunctionId) -> String {
        let function = names.function(function);
        let (name, suffix) = (without_copy_marks(function.name), suffix(names, function.module));
        let Definition { signature, line, address, .. } = function.definition;
        let file = function.definition.true_file();
        let is_kernel = names.profile().modules[function.module].kind == ModuleKind::Kernel;
        let address = address.filter(|_| name == function.name && !is_kernel);
        let at_line = file.zip(line).map(|(file, line)| format!("{}:{line}", ending(file, 1)));
        let position = match at_line {
            Some(at_line) => signature.is_none().then_some(at_line),
            None => address.map(|address| format!("{address:#x}")),
        };
        let [file, path] = [1, 2].map(|parts| file.map(|file| ending(file, parts)));
        let distinctions = [signature.map(String::from), file, path, position];
        let known = distinctions.iter().flatten().fold(name.to_owned(), |all, it| all + " " + it);
        let symbol = known + &suffix;
        self.0.entry(symbol.clone()).or_insert_with(|| Origin {
            plain: name.to_owned() + &suffix,
            name_len: name.len(),
            distinctions,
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
