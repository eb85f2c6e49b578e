//! The functions and lines that one object file contributed to a PDB.

use std::cell::OnceCell;

use pdb_addr2line::pdb::{
    self, FallibleIterator, IdIndex, ModuleInfo, RawString, SymbolData, SymbolIndex, TypeIndex,
};
use wperf_profile::IndexSort;

use super::c13::{Line, LineTables};
use super::{Addresses, inlines};
use crate::ranges::{Extent, RangeMap, extent};

const S_THUNK32: u16 = 0x1102;
const S_SEPCODE: u16 = 0x1132;
const S_BUILDINFO: u16 = 0x114c;
const S_INLINESITE: u16 = 0x114d;
const S_INLINESITE_END: u16 = 0x114e;
const S_INLINESITE2: u16 = 0x115d;
const PROCEDURES: [u16; 6] = [0x110f, 0x1110, 0x1146, 0x1147, 0x1155, 0x1156];

/// Far deeper than compilers inline. It keeps a damaged file from making every chain huge.
const MAX_DEPTH: usize = 512;
/// Likewise for the ranges of one function, each of which counts at every depth above its own.
const MAX_RANGES: usize = 1 << 21;

/// One object file, which a PDB calls a module.
pub struct ObjectFile<'a, 's> {
    info: &'a ModuleInfo<'s>,
    /// In order of address.
    pub procedures: Vec<Procedure<'a>>,
    /// Which procedure each address is in.
    pub index: RangeMap<usize>,
    /// The record of how it was compiled.
    pub build_info: Option<IdIndex>,
}

/// A function that has code of its own.
pub struct Procedure<'a> {
    pub name: RawString<'a>,
    pub signature: TypeIndex,
    pub is_global: bool,
    /// Its body, then the parts that the compiler moved away.
    chunks: Vec<Extent>,
    /// The first and last of its records.
    records: (SymbolIndex, SymbolIndex),
    inlined: OnceCell<Vec<RangeMap<(IdIndex, Line)>>>,
}

/// Where the procedures of an object file begin. It is far quicker than parsing the file.
pub fn procedure_starts(info: &ModuleInfo<'_>, addresses: &Addresses<'_>) -> pdb::Result<Vec<u64>> {
    let (mut records, mut starts) = (info.symbols()?, Vec::new());
    while let Some(record) = records.next()? {
        if PROCEDURES.contains(&record.raw_kind())
            && let SymbolData::Procedure(procedure) = record.parse()?
        {
            starts.extend(addresses.of(procedure.offset));
            if procedure.end > record.index() {
                records.seek(procedure.end);
            }
        }
    }
    Ok(starts)
}

impl<'a, 's> ObjectFile<'a, 's> {
    pub fn parse(info: &'a ModuleInfo<'s>, addresses: &Addresses<'_>) -> pdb::Result<Self> {
        let mut procedures: Vec<Procedure<'a>> = Vec::new();
        let code = |start, len: u32| addresses.of(start).map(|start| extent(start, len.into()));
        let (mut records, mut build_info) = (info.symbols()?, None);
        while let Some(record) = records.next()? {
            let kind = record.raw_kind();
            if !(PROCEDURES.contains(&kind) || [S_THUNK32, S_SEPCODE, S_BUILDINFO].contains(&kind))
            {
                continue;
            }
            let (name, signature, body, end, is_global) = match record.parse()? {
                SymbolData::Procedure(it) => {
                    (it.name, it.type_index, code(it.offset, it.len), it.end, it.global)
                }
                SymbolData::Thunk(it) => {
                    (it.name, TypeIndex(0), code(it.offset, it.len.into()), it.end, true)
                }
                SymbolData::SeparatedCode(part) => {
                    let start = addresses.of(part.parent_offset);
                    let parent = procedures.last_mut().filter(|it| Some(it.start()) == start);
                    if let Some(parent) = parent {
                        parent.chunks.extend(code(part.offset, part.len));
                        parent.records.1 = parent.records.1.max(part.end);
                    }
                    continue;
                }
                SymbolData::BuildInfo(info) => {
                    build_info = Some(info.id);
                    continue;
                }
                _ => continue,
            };
            procedures.extend(body.map(|body| Procedure {
                name,
                signature,
                is_global,
                chunks: vec![body],
                records: (record.index(), end),
                inlined: OnceCell::new(),
            }));
        }
        procedures.index_sort_by_key(Procedure::start);
        let chunks = procedures.iter().enumerate().flat_map(|(index, procedure)| {
            procedure.chunks.iter().map(move |chunk| (chunk.clone(), index))
        });
        Ok(Self { info, index: RangeMap::new(chunks.collect()), procedures, build_info })
    }

    /// The procedures that begin at `start`, of which there are several if they were folded.
    pub fn procedures_at(&self, start: u64) -> impl Iterator<Item = &Procedure<'a>> {
        let rest = &self.procedures[self.procedures.partition_point(|it| it.start() < start)..];
        rest.iter().take_while(move |it| it.start() == start)
    }

    /// The functions inlined into `procedure` with their lines, then those inlined into them, and
    /// so on. Where a function calls the next, its line is that of the call.
    pub fn inlined<'p>(
        &self,
        procedure: &'p Procedure<'a>,
        tables: &LineTables<'_>,
    ) -> &'p [RangeMap<(IdIndex, Line)>] {
        procedure.inlined.get_or_init(|| self.read_inlined(procedure, tables).unwrap_or_default())
    }

    fn read_inlined(
        &self,
        procedure: &Procedure<'a>,
        tables: &LineTables<'_>,
    ) -> pdb::Result<Vec<RangeMap<(IdIndex, Line)>>> {
        const NO_LINE: Line = Line { file: 0, number: 0 };
        let mut levels: Vec<Level> = Vec::new();
        let mut callers: Vec<IdIndex> = Vec::new();
        let mut ranges = 0;
        let mut records = self.info.symbols_at(procedure.records.0)?;
        while let Some(record) = records.next()?.filter(|it| it.index() < procedure.records.1) {
            match record.raw_kind() {
                S_INLINESITE | S_INLINESITE2 if callers.len() < MAX_DEPTH => {}
                S_INLINESITE_END => {
                    callers.pop();
                    continue;
                }
                _ => continue,
            }
            let SymbolData::InlineSite(site) = record.parse()? else { continue };
            let first = tables.inlinees.get(&site.inlinee.0).copied();
            let rows =
                inlines::lines(site.annotations, first.unwrap_or(NO_LINE), &procedure.chunks);
            ranges += rows.len() * (callers.len() + 1);
            if ranges > MAX_RANGES {
                return Ok(Vec::new());
            }
            levels.resize_with(levels.len().max(callers.len() + 1), Level::default);
            for (range, line) in rows {
                for (level, &caller) in levels.iter_mut().zip(&callers) {
                    level.implied.push((range.clone(), (caller, NO_LINE)));
                }
                let line = if first.is_some() { line } else { NO_LINE };
                levels[callers.len()].stated.push((range, (site.inlinee, line)));
            }
            callers.push(site.inlinee);
        }
        Ok(levels.into_iter().map(Level::finish).collect())
    }
}

impl Procedure<'_> {
    pub fn start(&self) -> u64 {
        self.chunks.first().map_or(0, |body| body.start)
    }
}

/// The inlined calls at one depth.
#[derive(Default)]
struct Level {
    stated: Vec<(Extent, (IdIndex, Line))>,
    /// The code of deeper calls, which Microsoft's compiler may leave out of their callers' ranges.
    implied: Vec<(Extent, (IdIndex, Line))>,
}

impl Level {
    fn finish(mut self) -> RangeMap<(IdIndex, Line)> {
        let stated = RangeMap::new(self.stated.clone());
        for (range, caller) in self.implied {
            let mut start = range.start;
            while start < range.end {
                let mut end = range.end;
                if stated.sweep(start, &mut end).is_none() {
                    self.stated.push((start..end, caller));
                }
                start = end;
            }
        }
        RangeMap::new(self.stated)
    }
}
