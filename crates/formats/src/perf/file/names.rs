//! The names of functions that a recording itself holds.

use wperf_profile::symbols::{Function, InlineFrame, Problem, Span};
use wperf_profile::{IndexSort, ModuleOffset, ModuleSymbols};

/// A function, at an address in whatever space its file states.
#[derive(Clone, Debug, Default)]
pub(super) struct Symbol {
    pub start: u64,
    pub len: u64,
    pub name: String,
}

/// Sorts `symbols`, keeps the first at each address, and ends each where the next begins.
pub(super) fn disjoint(mut symbols: Vec<Symbol>) -> Vec<Symbol> {
    symbols.retain(|symbol| symbol.len > 0);
    symbols.index_sort_by_key(|symbol| symbol.start);
    symbols.dedup_by_key(|symbol| symbol.start);
    let mut next = u64::MAX;
    for symbol in symbols.iter_mut().rev() {
        (symbol.len, next) = (symbol.len.min(next - symbol.start), symbol.start);
    }
    symbols
}

/// The one of the [`disjoint`] `symbols` that covers `address`.
pub(super) fn covering(symbols: &[Symbol], address: u64) -> Option<&Symbol> {
    let after = symbols.partition_point(|symbol| symbol.start <= address);
    symbols[..after].last().filter(|symbol| address - symbol.start < symbol.len)
}

/// The symbols of a module that has each of `symbols` at the offset beside it.
pub(super) fn symbols_of<'s>(
    symbols: impl IntoIterator<Item = (u64, &'s Symbol)>,
    demangle: Option<fn(&str) -> Function>,
) -> ModuleSymbols {
    let mut symbols: Vec<_> = symbols.into_iter().filter(|(_, symbol)| symbol.len > 0).collect();
    symbols.index_sort_by_key(|&(offset, _)| offset);
    symbols.dedup_by_key(|&mut (offset, _)| offset);
    let mut module = ModuleSymbols::default();
    for (index, &(offset, symbol)) in symbols.iter().enumerate() {
        let room = symbols.get(index + 1).map_or(u64::MAX, |&(next, _)| next) - offset;
        let chain = vec![InlineFrame { function: index as u32, line: None }];
        module.spans.push(Span { start: ModuleOffset(offset), len: symbol.len.min(room), chain });
        // Android's linker puts this before each of its names, mangled or not.
        let name = symbol.name.strip_prefix("__dl_").unwrap_or(&symbol.name);
        module.functions.push(match demangle {
            Some(demangle) => demangle(name),
            None => Function { name: name.into(), ..Function::default() },
        });
    }
    module
}

/// Why a recording's own symbols lack `what`.
pub(super) fn lacking(what: &str) -> Problem {
    Problem {
        reason: format!("the recording holds no {what}"),
        remedy: "give --symbol-path a folder with the unstripped file".into(),
    }
}
