//! The symbol tables of ELF files, and of PE files from GNU linkers.

use std::cmp::Reverse;

use object::elf::STV_DEFAULT;
use object::{Object, ObjectSymbol, SymbolFlags, SymbolKind};
use wperf_profile::Arch;

use super::{Names, Symbol};
use crate::binary::Binary;
use crate::ranges::{Extent, RangeMap, extent};

/// The functions in a symbol table.
pub struct SymbolTable<'a> {
    sized: RangeMap<Name<'a>>,
    /// Symbols that state no size, as in assembly and in COFF. Each ends where the next begins.
    labels: RangeMap<Name<'a>>,
}

#[derive(Clone, Copy)]
struct Name<'a> {
    text: &'a [u8],
    /// The source file of a `static` function.
    unit: Option<&'a str>,
}

impl Name<'_> {
    fn at(self, range: &Extent) -> Symbol {
        let mut symbol = Symbol::new(range.clone(), self.text);
        symbol.function.unit = self.unit.map(String::from);
        symbol
    }
}

struct Entry<'a> {
    start: u64,
    size: u64,
    name: Name<'a>,
    /// Of several names for one function, the lowest is shown. This is perf's order too.
    rank: (bool, bool, usize, Reverse<usize>),
}

impl<'a> SymbolTable<'a> {
    /// The functions of `binary`, as `source` lists them: the binary itself, or its debug file.
    pub fn new(binary: &'a Binary, source: &'a Binary) -> Self {
        let code = binary.code_ranges();
        let complete = source.has_symbol_table();
        let object = if complete { source.object() } else { binary.object() };
        let symbols = if complete { object.symbols() } else { object.dynamic_symbols() };
        let (mut entries, mut unit) = (Vec::new(), None);
        for symbol in symbols {
            // A file's private symbols follow its name.
            match symbol.kind() {
                SymbolKind::File => unit = symbol.name().ok().filter(|name| is_source(name)),
                _ => entries.extend(entry(&symbol, unit, binary.arch, &code)),
            }
        }
        entries.sort_unstable_by_key(|entry| (entry.start, entry.rank, entry.name.text));

        let sized = entries.iter().map(|entry| (extent(entry.start, entry.size), entry.name));
        let sized = RangeMap::new(sized.collect());
        // Without a whole table, the next symbol may lie many nameless functions further on.
        let labels = if complete { labels(&entries, &sized, &code) } else { Vec::new() };
        Self { sized, labels: RangeMap::new(labels) }
    }

    /// Every function that states its size.
    pub fn functions(&self) -> impl Iterator<Item = Symbol> {
        let all = self.sized.within(&(0..u64::MAX));
        all.iter().map(|(range, name)| name.at(range))
    }
}

impl Names for SymbolTable<'_> {
    fn symbol(&self, address: u64) -> Option<Symbol> {
        let (range, name) = self.sized.get(address).or_else(|| self.labels.get(address))?;
        Some(name.at(range))
    }
}

/// rustc and link-time optimisers put the names of arbitrary partitions there: `app.1f-cgu.3`.
fn is_source(name: &str) -> bool {
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    extension.starts_with(char::is_alphabetic) && extension != "o" && extension.len() <= 3
}

fn entry<'a>(
    symbol: &impl ObjectSymbol<'a>,
    unit: Option<&'a str>,
    arch: Arch,
    code: &[Extent],
) -> Option<Entry<'a>> {
    // The lowest bit marks Thumb code.
    let start = symbol.address() & !u64::from(arch == Arch::Arm);
    let is_code =
        matches!(symbol.kind(), SymbolKind::Text | SymbolKind::Unknown | SymbolKind::Data)
            && symbol.section_index().is_some()
            && code.iter().any(|section| section.contains(&start));
    if !is_code {
        return None;
    }
    let name = symbol.name_bytes().ok()?;
    let name = &name[..memchr::memchr(b'@', name).unwrap_or(name.len())];
    // Arm's mapping symbols, local labels and the markers of annobin name no function.
    if matches!(name, [] | [b'$' | b'.', ..]) && symbol.kind() != SymbolKind::Text {
        return None;
    }
    let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
    let rank = (symbol.is_weak(), symbol.is_local(), underscores, Reverse(name.len()));
    // Linkers make hidden symbols local too, and may list them after any file.
    let is_hidden = matches!(symbol.flags(), SymbolFlags::Elf { st_other, .. } if st_other.visibility() != STV_DEFAULT);
    let name = Name { text: name, unit: unit.filter(|_| symbol.is_local() && !is_hidden) };
    Some(Entry { start, size: symbol.size(), name, rank })
}

fn labels<'a>(
    entries: &[Entry<'a>],
    sized: &RangeMap<Name<'a>>,
    code: &[Extent],
) -> Vec<(Extent, Name<'a>)> {
    let labels = entries.iter().filter(|it| it.size == 0 && sized.get(it.start).is_none());
    let with_end = labels.filter_map(|label| {
        let section = code.iter().find(|section| section.contains(&label.start))?;
        let next = entries.get(entries.partition_point(|other| other.start <= label.start));
        Some((label.start..next.map_or(u64::MAX, |next| next.start).min(section.end), label.name))
    });
    with_end.collect()
}
