//! Looks up addresses in a PDB, parsing only the object files that they fall in.

use std::cell::{OnceCell, RefCell};

use pdb_addr2line::pdb::{
    self, DebugInformation, FallibleIterator, IdIndex, ImageSectionHeader, PDB,
    PdbInternalSectionOffset, RawString, StringRef, StringTable, SymbolData, SymbolTable,
};
use pdb_addr2line::{ContextPdbData, ModuleProvider, TypeFormatter, TypeFormatterFlags};
use rustc_hash::{FxHashMap, FxHashSet};
use wperf_profile::symbols::{Function, InlineFrame, Problem, Section, SourceFile, SourceLine};
use wperf_profile::{ModuleOffset, StatedAddress};

use super::c13::{Line, LineTables};
use super::msf::Blocks;
use super::object_file::{ObjectFile, Procedure, procedure_starts};
use super::{Addresses, Error, Pdb, build_info};
use crate::lines::{Lines, Piece, Tables};
use crate::names::bounds::FunctionBounds;
use crate::names::folding::{self, MAX_FOLDED};
use crate::names::{Names, Symbol};
use crate::ranges::{Extent, RangeMap, extent};
use crate::{build_flags, demangle, dwarf};

const S_PUB32: u16 = 0x110e;
/// The size of a system call's stub. So little code has no room for a second function.
const MAX_STUB_SIZE: u64 = 32;

/// The streams of a PDB that every look-up needs.
pub struct Streams<'a> {
    pdb: RefCell<PDB<'a, Blocks<'a>>>,
    types: ContextPdbData<'a, 'a, Blocks<'a>>,
    debug: DebugInformation<'a>,
    globals: SymbolTable<'a>,
    strings: Option<StringTable<'a>>,
    sections: Vec<ImageSectionHeader>,
    addresses: Addresses<'a>,
    /// The line tables of each object file, read on first use.
    line_data: Vec<OnceCell<Vec<u8>>>,
}

impl<'a> Streams<'a> {
    /// Reads the streams of the PDB of a binary that was linked at `image_base`.
    pub fn read(file: &'a Pdb, image_base: u64) -> Result<Self, Error> {
        let mut pdb = file.parse()?;
        let debug = pdb.debug_information()?;
        Ok(Self {
            types: ContextPdbData::try_from_pdb(file.parse()?)?,
            globals: pdb.global_symbols()?,
            strings: pdb.string_table().ok(),
            sections: pdb.sections()?.unwrap_or_default(),
            addresses: Addresses { map: pdb.address_map()?, image_base },
            line_data: vec![OnceCell::new(); debug.modules()?.count()?],
            debug,
            pdb: RefCell::new(pdb),
        })
    }

    /// The sections of the binary.
    pub fn sections(&self) -> Vec<Section> {
        let section = |header: &ImageSectionHeader| Section {
            name: String::from_utf8_lossy(&header.name).trim_end_matches('\0').to_owned(),
            offset: ModuleOffset(header.virtual_address.into()),
            stated: StatedAddress(
                self.addresses.image_base.wrapping_add(header.virtual_address.into()),
            ),
            size: header.virtual_size.into(),
        };
        self.sections.iter().map(section).collect()
    }

    fn is_code(&self, offset: PdbInternalSectionOffset) -> bool {
        let section =
            usize::from(offset.section).checked_sub(1).and_then(|it| self.sections.get(it));
        section.is_some_and(|section| section.characteristics.execute())
    }
}

/// A section of an object file.
#[derive(Clone, Copy)]
struct Contribution {
    object: usize,
    /// Such a section holds one function, and only such sections are folded.
    is_comdat: bool,
}

/// Looks up addresses in a PDB.
pub struct Reader<'a, 's> {
    streams: &'a Streams<'s>,
    short_names: TypeFormatter<'a, 's>,
    signatures: TypeFormatter<'a, 's>,
    contributions: RangeMap<Contribution>,
    /// From the binary, if that was found.
    bounds: Option<FunctionBounds<'a>>,
    objects: Vec<OnceCell<Option<ObjectFile<'a, 's>>>>,
    /// The public symbols in code, sorted. A PDB that was stripped has nothing else.
    publics: OnceCell<Vec<(u64, RawString<'a>)>>,
    /// By address, the object files with a procedure that was folded into another file's.
    folded: OnceCell<FxHashMap<u64, Vec<usize>>>,
    problem: OnceCell<Problem>,
}

impl<'a, 's> Reader<'a, 's> {
    /// Indexes the object files by address.
    pub fn new(
        streams: &'a Streams<'s>,
        bounds: Option<FunctionBounds<'a>>,
    ) -> Result<Self, Error> {
        let contributions = streams.debug.section_contributions()?.filter_map(|part| {
            let start = streams.addresses.of(part.offset).filter(|_| streams.is_code(part.offset));
            let contribution =
                Contribution { object: part.module, is_comdat: part.characteristics.comdat() };
            Ok(start.map(|start| (extent(start, part.size.into()), contribution)))
        });
        let no_arguments = TypeFormatterFlags::default() | TypeFormatterFlags::NO_ARGUMENTS;
        Ok(Self {
            streams,
            bounds,
            short_names: streams.types.make_type_formatter_with_flags(no_arguments)?,
            signatures: streams.types.make_type_formatter()?,
            contributions: RangeMap::new(contributions.collect()?),
            objects: streams.line_data.iter().map(|_| OnceCell::new()).collect(),
            publics: OnceCell::new(),
            folded: OnceCell::new(),
            problem: OnceCell::new(),
        })
    }

    /// Gives up on one part of a damaged file, and carries on with the rest.
    fn intact<T>(&self, result: pdb::Result<T>) -> Option<T> {
        result.map_err(|error| self.problem.get_or_init(|| dwarf::damaged(error))).ok()
    }

    fn object(&self, index: usize) -> Option<&ObjectFile<'a, 's>> {
        let parse = || {
            let module = self.signatures.modules().get(index)?;
            let info = self.intact(self.streams.types.get_module_info(index, module))??;
            self.intact(ObjectFile::parse(info, &self.streams.addresses))
        };
        self.objects.get(index)?.get_or_init(parse).as_ref()
    }

    fn line_tables(&self, index: usize) -> Option<LineTables<'a>> {
        let info = self.signatures.modules().get(index)?.info();
        let data = self.streams.line_data.get(index)?.get_or_init(|| {
            let stream = self.intact(self.streams.pdb.borrow_mut().raw_stream(info.stream));
            let start = info.symbols_size as usize + info.lines_size as usize;
            let range = start..start + info.c13_lines_size as usize;
            stream
                .flatten()
                .and_then(|it| Some(it.as_slice().get(range)?.to_vec()))
                .unwrap_or_default()
        });
        let addresses = &self.streams.addresses;
        let address = |section, offset| addresses.of(PdbInternalSectionOffset { section, offset });
        Some(LineTables::parse(data, address))
    }

    fn function(&self, object: usize, procedure: &Procedure<'_>) -> Function {
        let name = procedure.name.to_string();
        if name.starts_with('?') {
            return crate::demangle(&name);
        }
        let signature = self.signatures.format_function(&name, object, procedure.signature);
        demangle::function(name.into_owned(), signature.ok())
    }

    fn inlinee(&self, object: usize, id: IdIndex) -> Function {
        // Microsoft's compiler spells this one way for inlined functions, and another for the rest.
        let [name, signature] = [&self.short_names, &self.signatures].map(|formatter| {
            let text = formatter.format_id(object, id).ok()?;
            Some(text.replace("`anonymous-namespace'", "`anonymous namespace'"))
        });
        let proper = name.as_deref().and_then(demangle::proper_member_name);
        let [name, signature] = [name, signature].map(|text| match &proper {
            Some((placeholder, member)) => text.map(|text| text.replacen(placeholder, member, 1)),
            None => text,
        });
        demangle::function(name.unwrap_or_else(|| "[inlined]".into()), signature)
    }

    /// The procedure at `address`, together with any functions that were folded into it.
    fn procedure(&self, address: u64, part: Contribution) -> Option<Symbol> {
        let object = self.object(part.object)?;
        let (range, index) = object.index.get(address)?.clone();
        let start = object.procedures[index].start();
        let others = if part.is_comdat { self.folded_at(start) } else { &[] };
        let objects = [part.object].into_iter().chain(others.iter().copied());
        let procedures = objects.filter_map(|index| {
            Some(self.object(index)?.procedures_at(start).map(move |it| (index, it)))
        });
        let procedures: Vec<_> = procedures.flatten().take(MAX_FOLDED).collect();
        let mut functions: Vec<_> =
            procedures.iter().map(|&(index, it)| self.function(index, it)).collect();
        // A function with no debug information still has its public symbol.
        let globals = procedures.iter().filter(|(_, it)| it.is_global).count();
        let publics = if part.is_comdat { self.publics_at(start) } else { Vec::new() };
        if publics.len() > globals {
            let is_same = |a: &str, b: &str| a.replace(' ', "") == b.replace(' ', "");
            let is_new = |it: &Function| !functions.iter().any(|own| is_same(&own.name, &it.name));
            let others: Vec<_> = publics.into_iter().filter(is_new).collect();
            functions.extend(others);
        }
        let function = folding::shared(functions)?;
        Some(Symbol {
            range,
            function: Function { address: Some(StatedAddress(start)), ..function },
        })
    }

    fn folded_at(&self, start: u64) -> &[usize] {
        self.folded.get_or_init(|| self.read_folded()).get(&start).map_or(&[], Vec::as_slice)
    }

    /// Only an object file's own records say where its `static` functions went.
    fn read_folded(&self) -> FxHashMap<u64, Vec<usize>> {
        let (mut folded, mut seen) = (FxHashMap::<_, Vec<_>>::default(), FxHashSet::default());
        let modules = self.signatures.modules().iter().enumerate();
        for (index, module) in modules.filter(|(_, it)| seen.insert(it.info().stream)) {
            // Damage is reported only in the object files that have samples.
            let Ok(Some(info)) = self.streams.pdb.borrow_mut().module_info(module) else {
                continue;
            };
            let starts = procedure_starts(&info, &self.streams.addresses).unwrap_or_default();
            let is_elsewhere =
                |&at: &u64| self.contributions.get(at).is_some_and(|(_, it)| it.object != index);
            for start in starts.into_iter().filter(is_elsewhere) {
                let objects = folded.entry(start).or_default();
                objects.extend((objects.last() != Some(&index)).then_some(index));
            }
        }
        folded
    }

    /// A public symbol has no size, and `static` functions that have no symbol may follow it.
    fn public(&self, address: u64, within: &Extent, part: Contribution) -> Option<Symbol> {
        let publics = self.publics();
        let after = publics.partition_point(|&(start, _)| start <= address);
        let &(start, _) = publics[..after].last().filter(|(start, _)| within.contains(start))?;
        let mut end = publics.get(after).map_or(u64::MAX, |next| next.0).min(within.end);
        let is_procedure = self.object(part.object).and_then(|it| it.index.sweep(start, &mut end));
        let range = match &self.bounds {
            Some(bounds) if !part.is_comdat => bounds.by_table_or_code(start..end),
            _ => start..end,
        };
        let mut functions = self.publics_at(start);
        functions.truncate(if part.is_comdat { MAX_FOLDED } else { 1 });
        let mut function = folding::shared(functions)?;
        if self.bounds.is_none() && !part.is_comdat && end - start > MAX_STUB_SIZE {
            let names = [&mut function.name].into_iter().chain(&mut function.signature);
            names.for_each(|name| *name += " (or code after it)");
        }
        (is_procedure.is_none() && range.contains(&address)).then_some(Symbol { range, function })
    }

    fn publics(&self) -> &[(u64, RawString<'a>)] {
        self.publics.get_or_init(|| self.intact(self.read_publics()).unwrap_or_default())
    }

    fn publics_at(&self, start: u64) -> Vec<Function> {
        let rest = &self.publics()[self.publics().partition_point(|it| it.0 < start)..];
        let names = rest.iter().take_while(|it| it.0 == start).take(MAX_FOLDED);
        let mut names: Vec<_> = names.map(|(_, name)| name.as_bytes()).collect();
        // A class's vector deleting destructor is usually an alias of its scalar one.
        if names.iter().any(|name| name.starts_with(b"??_G")) {
            names.retain(|name| !name.starts_with(b"??_E"));
        }
        names.into_iter().map(|name| Symbol::new(0..0, name).function).collect()
    }

    fn read_publics(&self) -> pdb::Result<Vec<(u64, RawString<'a>)>> {
        let mut publics = Vec::new();
        let mut records = self.streams.globals.iter();
        while let Some(record) = records.next()? {
            if record.raw_kind() == S_PUB32
                && let SymbolData::Public(public) = record.parse()?
                && self.streams.is_code(public.offset)
            {
                publics.extend(self.streams.addresses.of(public.offset).zip(Some(public.name)));
            }
        }
        publics.sort_unstable();
        Ok(publics)
    }
}

impl Names for Reader<'_, '_> {
    fn symbol(&self, address: u64) -> Option<Symbol> {
        let (range, part) = self.contributions.get(address)?;
        self.procedure(address, *part).or_else(|| self.public(address, range, *part))
    }
}

impl Lines for Reader<'_, '_> {
    fn pieces(&self, wanted: &[Extent], tables: &Tables) -> Vec<Piece> {
        let mut readers = FxHashMap::default();
        let mut pieces = Vec::new();
        for range in wanted {
            let mut start = range.start;
            while start < range.end {
                let mut end = range.end;
                let reader = self.contributions.sweep(start, &mut end).and_then(|part| {
                    let index = part.object;
                    let new = || ChainReader::new(self, index, tables);
                    readers.entry(index).or_insert_with(new).as_mut()
                });
                let chain = reader.map(|reader| reader.chain(start, &mut end));
                pieces.extend(chain.map(|chain| Piece { range: start..end, chain }));
                start = end;
            }
        }
        pieces
    }

    fn are_optimized(&self, addresses: &[u64]) -> Vec<Option<bool>> {
        let ids = self.streams.pdb.borrow_mut().id_information().ok();
        let ids = ids.as_ref().and_then(|ids| build_info::finder(ids).ok());
        let mut objects = FxHashMap::default();
        let of_address = |&address: &u64| {
            let index = self.contributions.get(address)?.1.object;
            *objects.entry(index).or_insert_with(|| {
                let line = build_info::command_line(ids.as_ref()?, self.object(index)?.build_info?);
                build_flags::of_command_line(&line?)
            })
        };
        addresses.iter().map(of_address).collect()
    }

    fn problem(&self) -> Option<Problem> {
        self.problem.get().cloned()
    }
}

/// Reads the chains of one object file, in which files and inlined functions are numbered.
struct ChainReader<'r, 'a, 's> {
    pdb: &'r Reader<'a, 's>,
    index: usize,
    lines: LineTables<'a>,
    tables: &'r Tables,
    nameless: u32,
    files: FxHashMap<u32, Option<u32>>,
    inlinees: FxHashMap<IdIndex, u32>,
}

impl<'r, 'a, 's> ChainReader<'r, 'a, 's> {
    fn new(pdb: &'r Reader<'a, 's>, index: usize, tables: &'r Tables) -> Option<Self> {
        let (lines, nameless) =
            (pdb.line_tables(index)?, tables.functions.intern(Function::default()));
        let (files, inlinees) = Default::default();
        Some(Self { pdb, index, lines, tables, nameless, files, inlinees })
    }

    fn chain(&mut self, address: u64, until: &mut u64) -> Vec<InlineFrame> {
        let line = self.lines.lines.sweep(address, until).copied();
        let mut chain = vec![InlineFrame { function: self.nameless, line: self.line(line) }];
        let Some(object) = self.pdb.object(self.index) else { return chain };
        let Some(&index) = object.index.sweep(address, until) else { return chain };
        let procedure = &object.procedures[index];
        let first_line = self.lines.lines.get(procedure.start()).map(|(_, line)| *line);
        let declared = self.line(first_line);
        chain[0].function =
            self.tables.functions.intern(Function { declared, ..Function::default() });
        for level in object.inlined(procedure, &self.lines) {
            let Some(&(id, line)) = level.sweep(address, until) else { break };
            chain.push(InlineFrame { function: self.inlinee(id), line: self.line(Some(line)) });
        }
        chain
    }

    fn inlinee(&mut self, id: IdIndex) -> u32 {
        if let Some(&known) = self.inlinees.get(&id) {
            return known;
        }
        let declared = self.line(self.lines.inlinees.get(&id.0).copied());
        let function = Function { declared, ..self.pdb.inlinee(self.index, id) };
        *self.inlinees.entry(id).or_insert(self.tables.functions.intern(function))
    }

    fn line(&mut self, line: Option<Line>) -> Option<SourceLine> {
        let line = line.filter(|line| line.is_real())?;
        let file = self.files.entry(line.file).or_insert_with(|| {
            let (name, hash) = self.lines.file(line.file)?;
            let path = self.pdb.streams.strings.as_ref()?.get(StringRef(name)).ok()?;
            Some(self.tables.files.intern(SourceFile { path: path.to_string().into(), hash }))
        });
        Some(SourceLine { file: (*file)?, line: line.number })
    }
}
