//! The symbol tables of ELF files, and of PE files from GNU linkers.

use std::cell::OnceCell;
use std::cmp::Reverse;

use object::elf::STV_DEFAULT;
use object::{Object, ObjectSymbol, SymbolFlags, SymbolKind};
use rustc_hash::FxHashSet;
use wperf_profile::symbols::Function;
use wperf_profile::{Arch, IndexSort, StatedAddress, text};

use super::bounds::FunctionBounds;
use super::folding::{self, MAX_FOLDED};
use super::{Names, Symbol};
use crate::binary::Binary;
use crate::ranges::{Extent, RangeMap, extent, overlapping};

/// Names may share their endings, but not so much that together they are this many times the file.
const MAX_NAME_SHARING: usize = 8;

/// The functions in a symbol table.
pub struct SymbolTable<'a> {
    source: &'a Binary,
    /// By address, and then by rank.
    entries: Vec<Entry<'a>>,
    /// The index of the entry that is shown for each address.
    sized: RangeMap<usize>,
    /// Likewise for symbols that state no size, as in assembly and in COFF, up to the next symbol.
    labels: RangeMap<usize>,
    bounds: FunctionBounds<'a>,
    is_complete: bool,
    linker_can_fold: bool,
    /// Those of [`Self::doubtful_names`] that the debug information defines as functions.
    defined: OnceCell<Defined<'a>>,
}

struct Defined<'a> {
    names: FxHashSet<&'a [u8]>,
    /// Whether any other name is an alias, and not a function from an object that it lacks.
    rest_are_aliases: bool,
}

struct Entry<'a> {
    start: u64,
    size: u64,
    name: &'a [u8],
    /// The source file of a `static` function.
    unit: Option<&'a str>,
    is_function: bool,
    is_weak: bool,
    is_local: bool,
    /// Whether it was local to the compiler, and not only made so by the linker.
    is_static: bool,
}

impl<'a> SymbolTable<'a> {
    /// The functions of `binary`, as `source` lists them: the binary itself, its debug file or its
    /// MiniDebugInfo.
    pub fn new(binary: &'a Binary, source: &'a Binary) -> Self {
        let code = binary.code_ranges();
        let (own, listed) = (binary.object(), source.object());
        let mut entries = read(listed.symbols(), source, &code);
        let is_complete = entries.iter().any(|entry| entry.is_local && entry.is_function);
        if !source.has_symbol_table() || !std::ptr::eq(binary, source) {
            // MiniDebugInfo leaves out exported names, even where other names have the same code.
            let repeated = if source.has_dwarf() { &entries[..] } else { &[] };
            let known: FxHashSet<_> = repeated.iter().map(|entry| entry.start).collect();
            let mut exported = read(own.dynamic_symbols(), binary, &code);
            if !std::ptr::eq(binary, source) && !source.has_dwarf() {
                exported.extend(read(own.symbols(), binary, &code));
            }
            entries.extend(exported.into_iter().filter(|entry| !known.contains(&entry.start)));
        }
        let bounds = FunctionBounds::new(binary);
        if !is_complete {
            drop_marks(&mut entries, &bounds);
        }
        entries.sort_unstable_by_key(|entry| (entry.start, entry.rank(), entry.name));

        let sized = entries.iter().map(|entry| extent(entry.start, entry.size)).zip(0..);
        let sized = RangeMap::new(sized.collect());
        Self {
            source,
            labels: labels(&entries, &sized, &code),
            entries,
            sized,
            bounds,
            is_complete,
            linker_can_fold: folding::linker_can_fold(binary) || folding::linker_can_fold(source),
            defined: OnceCell::new(),
        }
    }

    /// Whether it lists `static` functions too.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// Whether it lists any function that was `static` in its source. The linker's `-x` drops those,
    /// and keeps the ones that it made local itself.
    pub fn has_statics(&self) -> bool {
        self.entries.iter().any(|entry| entry.is_static)
    }

    /// Every function that states its size.
    pub fn functions(&self) -> impl Iterator<Item = Symbol> {
        let all = self.sized.within(&(0..u64::MAX)).iter();
        all.map(|(range, index)| Symbol { range: range.clone(), function: self.function(*index) })
    }

    /// Whether only debug information can tell if the names at `address` are aliases or folded.
    pub fn is_doubtful(&self, address: u64) -> bool {
        self.sized.get(address).is_some_and(|it| self.has_doubts(it.1))
    }

    /// The names of all such functions.
    pub fn doubtful_names(&self) -> FxHashSet<&'a [u8]> {
        let shown = self.sized.within(&(0..u64::MAX)).iter().map(|(_, index)| *index);
        let doubtful = shown.filter(|&index| self.has_doubts(index));
        doubtful.flat_map(|index| self.names_at(index)).map(Entry::stem).collect()
    }

    /// Takes those of them that the debug information defines, and the names of its source files.
    pub fn set_defined(&self, names: FxHashSet<&'a [u8]>, described: &FxHashSet<String>) {
        let rest_are_aliases = !self.linker_can_fold
            || own_sources(self.source).iter().all(|&file| described.contains(file));
        self.defined.get_or_init(|| Defined { names, rest_are_aliases });
    }

    fn has_doubts(&self, index: usize) -> bool {
        let first = &self.entries[index];
        self.names_at(index).any(|entry| entry.stem() != first.stem())
            && !self.names_at(index).all(Entry::is_mangled)
            && self.may_be_folded(index)
    }

    /// With any linker, GCC itself folds a `static` function. Code that also has a name reserved
    /// for the implementation is one of the C library's many aliases, as `clone3` is of `__clone3`.
    /// So is the resolver of an indirect function.
    fn may_be_folded(&self, index: usize) -> bool {
        let is_static =
            |it: &Entry<'_>| it.is_static && it.is_function && !it.name.ends_with(b".localalias");
        let is_reserved = |it: &Entry<'_>| {
            matches!(it.name, [b'_', b'_' | b'A'..=b'Z', ..]) || it.name.ends_with(b"_ifunc")
        };
        self.linker_can_fold
            || (self.names_at(index).any(is_static) && !self.names_at(index).any(is_reserved))
    }

    /// The entry at `index`, and the other functions that have the same code.
    fn names_at(&self, index: usize) -> impl Iterator<Item = &Entry<'a>> + Clone {
        let (first, rest) = (&self.entries[index], &self.entries[index + 1..]);
        let others = rest.iter().take(MAX_FOLDED).take_while(|entry| entry.start == first.start);
        std::iter::once(first).chain(others.filter(|it| it.size == first.size && it.is_function))
    }

    fn function(&self, index: usize) -> Function {
        let all = self.names_at(index);
        let defined = self.defined.get();
        let is_defined =
            |entry: &Entry<'_>| defined.is_some_and(|it| it.names.contains(entry.stem()));
        let may_be_folded = self.may_be_folded(index);
        let is_known = defined.is_some_and(|it| it.rest_are_aliases) && all.clone().any(is_defined);
        // C++ and Rust have next to no aliases but the variants of a constructor, which read alike.
        let is_distinct = |entry: &&Entry<'_>| {
            let is_alias = || !may_be_folded || all.clone().any(|it| entry.looks_like_alias(it));
            is_defined(entry) || !is_known && (entry.is_mangled() || !is_alias())
        };
        let mut distinct: Vec<_> = all.clone().filter(is_distinct).collect();
        distinct.index_sort_by_key(|entry| (entry.stem(), entry.unit));
        distinct.dedup_by(|entry, kept| {
            entry.stem() == kept.stem() && kept.unit.is_none_or(|unit| entry.unit == Some(unit))
        });
        let folded = (distinct.len() > 1).then(|| {
            folding::shared_by_several(&Vec::from_iter(distinct.iter().map(|it| it.function())))
        });
        folded.flatten().unwrap_or_else(|| self.entries[index].function())
    }
}

impl Names for SymbolTable<'_> {
    fn symbol(&self, address: u64) -> Option<Symbol> {
        let (range, index) = self.sized.get(address).cloned().or_else(|| {
            let (range, index) = self.labels.get(address)?.clone();
            let range = match self.is_complete {
                true => self.bounds.by_table(range),
                false => self.bounds.by_table_or_code(range),
            };
            range.contains(&address).then_some((range, index))
        })?;
        Some(Symbol { range, function: self.function(index) })
    }
}

impl<'a> Entry<'a> {
    /// Of several names for one function, the lowest is shown. This is perf's order too.
    fn rank(&self) -> (bool, bool, usize, Reverse<usize>) {
        let underscores = self.name.iter().take_while(|&&byte| byte == b'_').count();
        (self.is_weak, self.is_local, underscores, Reverse(self.name.len()))
    }

    fn is_mangled(&self) -> bool {
        matches!(self.name, [b'_', b'Z' | b'R', ..] | [b'?', ..])
    }

    /// The name without a compiler's marks, such as `.localalias`.
    fn stem(&self) -> &'a [u8] {
        &self.name[..memchr::memchr(b'.', self.name).unwrap_or(self.name.len())]
    }

    /// Whether C's conventions make this an alias of `other`: a weak name, or `__libc_malloc`.
    fn looks_like_alias(&self, other: &Self) -> bool {
        let is_internal = self.name.starts_with(b"_") && self.name.len() > other.name.len();
        (self.is_weak && !other.is_weak) || (is_internal && self.name.ends_with(other.name))
    }

    fn function(&self) -> Function {
        let function = crate::demangle(&String::from_utf8_lossy(self.name));
        // Clones and the variants of a destructor are one function at several addresses.
        let is_variant = function.signature.is_some()
            && (self.stem() != self.name || function.name.contains("::~"));
        let address = (!is_variant).then_some(StatedAddress(self.start));
        Function { unit: self.unit.map(String::from), address, ..function }
    }
}

fn read<'a>(
    symbols: impl Iterator<Item = impl ObjectSymbol<'a>>,
    file: &Binary,
    code: &[Extent],
) -> Vec<Entry<'a>> {
    let (mut entries, mut file_name, mut nameless_files) = (Vec::new(), None, 0);
    let mut allowance = file.bytes().len().saturating_mul(MAX_NAME_SHARING);
    for symbol in symbols {
        // The lowest bit marks Thumb code.
        let start = symbol.address() & !u64::from(file.arch == Arch::Arm);
        let is_code =
            matches!(symbol.kind(), SymbolKind::Text | SymbolKind::Unknown | SymbolKind::Data)
                && symbol.section_index().is_some()
                && !overlapping(code, &extent(start, 1)).is_empty();
        if !is_code && symbol.kind() != SymbolKind::File {
            continue;
        }
        let name = symbol.name_bytes();
        let Some(left) = allowance.checked_sub(name.map_or(file.bytes().len(), <[u8]>::len)) else {
            break;
        };
        allowance = left;
        match (name, is_code) {
            (Ok(name), true) => entries.extend(entry(&symbol, start, name, file_name)),
            // A file's private symbols follow its name.
            (_, false) => {
                file_name = symbol.name().ok();
                nameless_files += u32::from(file_name == Some(""));
            }
            _ => {}
        }
    }
    // One is GNU ld's own. Others are from GCC's LTO, which makes all that it can `static`.
    if nameless_files > 1 {
        entries.iter_mut().for_each(|entry| entry.is_static = entry.is_local);
    }
    entries
}

/// A mark such as `__start_section` would give its name to a function that has lost its own. Only
/// assembly keeps a name with no type and no size: unlike compiled code, it has no unwind entry.
fn drop_marks(entries: &mut Vec<Entry<'_>>, bounds: &FunctionBounds<'_>) {
    let has_entry = |it: &Entry<'_>| bounds.around(it.start).is_some();
    let is_label = |it: &Entry<'_>| !it.is_function && it.size == 0;
    let is_own = |it: &Entry<'_>| !it.name.starts_with(b"_");
    let mut compiled = entries.iter().filter(|it| it.is_function && it.size > 0 && is_own(it));
    let can_tell = entries.iter().any(|it| is_label(it) && is_own(it)) && compiled.all(has_entry);
    entries.retain(|it| !is_label(it) || can_tell && is_own(it) && !has_entry(it));
}

/// The names of the source files that a symbol table lists, less the C runtime's start-up code.
fn own_sources(file: &Binary) -> Vec<&str> {
    let object = file.object();
    let files = object.symbols().filter(|symbol| symbol.kind() == SymbolKind::File);
    let files = Vec::from_iter(files.filter_map(|symbol| symbol.name().ok().map(text::file_name)));
    let is_start_up = |name: &&str| name.starts_with("crt");
    let first = files.iter().position(is_start_up).unwrap_or(0);
    files.into_iter().skip(first).filter(|name| is_source(name) && !is_start_up(name)).collect()
}

/// rustc and link-time optimisers put the names of arbitrary partitions there: `app.1f-cgu.3`.
fn is_source(name: &str) -> bool {
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    extension.starts_with(char::is_alphabetic) && extension != "o" && extension.len() <= 3
}

fn entry<'a>(
    symbol: &impl ObjectSymbol<'a>,
    start: u64,
    name: &'a [u8],
    file_name: Option<&'a str>,
) -> Option<Entry<'a>> {
    // A version follows an `@`, except in Microsoft's mangling.
    let version = memchr::memchr(b'@', name).filter(|_| !name.starts_with(b"?"));
    let name = &name[..version.unwrap_or(name.len())];
    let is_function = symbol.kind() == SymbolKind::Text;
    // Arm's mapping symbols, local labels and the markers of annobin name no function.
    if matches!(name, [] | [b'$' | b'.', ..]) && !is_function {
        return None;
    }
    // Linkers make hidden symbols local too, and may list them after any file.
    let is_hidden = matches!(symbol.flags(), SymbolFlags::Elf { st_other, .. } if st_other.visibility() != STV_DEFAULT);
    let (is_weak, is_local) = (symbol.is_weak(), symbol.is_local());
    // GNU ld lists them after a file with no name.
    let is_hidden = is_hidden || file_name == Some("");
    let is_static = is_local && !is_hidden;
    let unit = file_name.filter(|name| is_static && is_source(name));
    Some(Entry {
        start,
        size: symbol.size(),
        name,
        unit,
        is_function,
        is_weak,
        is_local,
        is_static,
    })
}

fn labels(entries: &[Entry<'_>], sized: &RangeMap<usize>, code: &[Extent]) -> RangeMap<usize> {
    let labels = entries.iter().enumerate();
    let labels = labels.filter(|(_, label)| label.size == 0 && sized.get(label.start).is_none());
    let with_end = labels.filter_map(|(index, label)| {
        let section = overlapping(code, &extent(label.start, 1)).first()?;
        let next = entries.get(entries.partition_point(|other| other.start <= label.start));
        Some((label.start..next.map_or(u64::MAX, |next| next.start).min(section.end), index))
    });
    RangeMap::new(with_end.collect())
}
