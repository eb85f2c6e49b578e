//! The functions, inlined calls and lines that one unit gives to the wanted addresses.

use gimli::{Abbreviation, AttributeValue, EntriesRaw, UnitOffset};
use rustc_hash::{FxHashMap, FxHashSet};
use wperf_profile::symbols::{Function, InlineFrame, SourceLine};

use super::files::Files;
use super::functions::{Entry, UnitFile};
use super::scopes::Scopes;
use super::units::Budget;
use super::{Dwarf, Slice, UnitRef, rows, shorten};
use crate::lines::{Piece, Tables};
use crate::ranges::{Extent, RangeMap, extent, overlapping};

/// Far deeper than compilers inline. It keeps a damaged file from making every chain huge.
const MAX_DEPTH: usize = 512;

/// What one unit says about the wanted addresses.
#[derive(Default)]
pub struct UnitRanges {
    /// The real functions, then those inlined into them, and so on.
    levels: Vec<RangeMap<Scope>>,
    /// The real functions that have the code of an earlier one.
    folded: Vec<(Extent, u32)>,
    rows: RangeMap<SourceLine>,
    nameless: u32,
}

/// A function's code, or the code of one inlined call.
#[derive(Clone, Copy)]
struct Scope {
    function: u32,
    call: Option<SourceLine>,
}

type Levels = Vec<Vec<(Extent, Scope)>>;

impl UnitRanges {
    pub fn read(
        dwarf: &Dwarf<'_>,
        unit: UnitRef<'_, '_>,
        wanted: &[Extent],
        tables: &Tables,
    ) -> gimli::Result<Self> {
        let mut files = Files::new(tables);
        let program = unit.line_program.as_ref();
        dwarf.main.budget.spend(program.map_or(0, |it| it.header().unit_length()))?;
        let rows = rows::read(unit, wanted, dwarf.lowest_code, &mut files, tables)?;
        let mut folded = Vec::new();
        let mut walk = |entries: UnitRef<'_, '_>, file| {
            let root =
                Entry { unit: shorten(entries), files: shorten(unit), file, offset: UnitOffset(0) };
            let (functions, scopes) = Default::default();
            Walk { dwarf, root, wanted, tables, files: &mut files, functions, scopes }
                .run(&mut folded)
        };
        let levels = match unit.dwo_id {
            None => walk(unit, UnitFile::Main)?,
            Some(_) => match dwarf.split.with_unit(unit, |split| walk(split, UnitFile::Split)) {
                Ok(levels) => levels?,
                // The skeleton has lines, but they would pass inlined code off as its caller's.
                Err(problem) => {
                    dwarf.note(problem);
                    return Ok(Self::default());
                }
            },
        };
        let nameless = tables.functions.intern(Function::default());
        Ok(Self { levels: levels.into_iter().map(RangeMap::new).collect(), folded, rows, nameless })
    }

    /// The real functions.
    pub fn functions(&self) -> Vec<(Extent, u32)> {
        let all = self.levels.first().map_or(&[][..], |level| level.within(&(0..u64::MAX)));
        all.iter().map(|(range, scope)| (range.clone(), scope.function)).collect()
    }

    /// The same, and those that the linker folded into them.
    pub fn functions_and_folded(self) -> Vec<(Extent, u32)> {
        [self.functions(), self.folded].concat()
    }

    /// Cuts `wanted` wherever the line or the inline chain changes.
    pub fn pieces(&self, wanted: &[Extent], budget: &Budget) -> gimli::Result<Vec<Piece>> {
        let mut pieces = Vec::new();
        for range in wanted {
            let mut start = range.start;
            while start < range.end {
                let mut end = range.end;
                let chain = self.chain(start, &mut end);
                budget.spend(2 * chain.len())?;
                if !chain.is_empty() {
                    pieces.push(Piece { range: start..end, chain });
                }
                start = end;
            }
        }
        Ok(pieces)
    }

    fn chain(&self, address: u64, until: &mut u64) -> Vec<InlineFrame> {
        let line = self.rows.sweep(address, until).copied();
        let mut chain: Vec<InlineFrame> = Vec::new();
        for scope in self.levels.iter().map_while(|level| level.sweep(address, until)) {
            if let Some(caller) = chain.last_mut() {
                caller.line = scope.call;
            }
            chain.push(InlineFrame { function: scope.function, line });
        }
        if chain.is_empty() && line.is_some() {
            chain.push(InlineFrame { function: self.nameless, line });
        }
        chain
    }
}

/// One pass over the entries of a unit.
struct Walk<'u, 'w, 'd, 't> {
    dwarf: &'u Dwarf<'d>,
    root: Entry<'u>,
    wanted: &'w [Extent],
    tables: &'w Tables,
    files: &'w mut Files<'t>,
    functions: FxHashMap<(UnitFile, usize), u32>,
    scopes: Scopes,
}

/// The attributes of a function or of an inlined call.
#[derive(Default)]
struct Attributes<'u> {
    low: Option<AttributeValue<Slice<'u>>>,
    high: Option<AttributeValue<Slice<'u>>>,
    ranges: Option<AttributeValue<Slice<'u>>>,
    origin: Option<AttributeValue<Slice<'u>>>,
    call_file: Option<u64>,
    call_line: Option<u64>,
}

impl<'u> Walk<'u, '_, '_, '_> {
    fn run(mut self, folded: &mut Vec<(Extent, u32)>) -> gimli::Result<Levels> {
        let mut levels = Levels::new();
        let mut entries = self.root.unit.unit.entries_raw(None)?;
        // The depth of each enclosing function or call, and its level if it is wanted.
        let mut enclosing: Vec<(isize, Option<usize>)> = Vec::new();
        // A linker folds identical functions into one, which several entries then describe.
        let mut seen = FxHashSet::default();
        let mut ranges = Vec::new();
        while !entries.is_empty() {
            let (offset, depth) = (entries.next_offset(), entries.next_depth());
            let Some(abbreviation) = super::read_abbreviation(&mut entries)? else { continue };
            while enclosing.pop_if(|(outer, _)| *outer >= depth).is_some() {}
            let level = match abbreviation.tag() {
                gimli::DW_TAG_subprogram => Some(0),
                gimli::DW_TAG_inlined_subroutine => {
                    enclosing.last().and_then(|(_, outer)| Some((*outer)? + 1))
                }
                _ => None,
            };
            let Some(level) = level.filter(|&level| level < MAX_DEPTH) else {
                entries.skip_attributes(abbreviation.attributes())?;
                continue;
            };
            let attributes = Attributes::read(&mut entries, abbreviation)?;
            self.wanted_ranges(&attributes, &mut ranges)?;
            for range in ranges.extract_if(.., |range| level == 0 && !seen.insert(range.start)) {
                folded.push((range, self.scope(offset, level, &attributes).function));
            }
            enclosing.push((depth, Some(level).filter(|_| !ranges.is_empty())));
            if !ranges.is_empty() {
                let scope = self.scope(offset, level, &attributes);
                levels.resize_with(levels.len().max(level + 1), Vec::new);
                levels[level].extend(ranges.drain(..).map(|range| (range, scope)));
            }
        }
        Ok(levels)
    }

    fn wanted_ranges(&self, of: &Attributes<'u>, ranges: &mut Vec<Extent>) -> gimli::Result<()> {
        let unit = self.root.unit;
        if let Some(mut list) = of.ranges.map(|it| unit.attr_ranges(it)).transpose()?.flatten() {
            while let Some(range) = list.next()? {
                self.dwarf.main.budget.spend(Budget::RANGE)?;
                ranges.push(range.begin..range.end);
            }
        } else if let (Some(low), Some(high)) = (of.low, of.high) {
            let start = unit.attr_address(low)?.unwrap_or(0);
            let end = unit.attr_address(high)?;
            let by_size = || extent(start, high.udata_value().unwrap_or(0));
            ranges.push(end.map_or_else(by_size, |end| start..end));
        }
        ranges.retain(|range| {
            range.start >= self.dwarf.lowest_code
                && !range.is_empty()
                && !overlapping(self.wanted, range).is_empty()
        });
        Ok(())
    }

    fn scope(&mut self, offset: UnitOffset, level: usize, attributes: &Attributes<'u>) -> Scope {
        let own = Entry { offset, ..self.root };
        // All the calls of an inlined function share an origin, so it is described only once.
        let origin = attributes.origin.filter(|_| level > 0);
        let entry = origin.and_then(|origin| own.follow(self.dwarf, origin)).unwrap_or(own);
        let function = *self.functions.entry(entry.key()).or_insert_with(|| {
            let mut function = entry.function(self.dwarf, self.files, &mut self.scopes);
            if level > 0 && function.name.is_empty() {
                function.name = "[inlined]".to_owned();
            }
            self.tables.functions.intern(function)
        });
        let call = attributes.call_file.zip(attributes.call_line);
        let call = call.and_then(|(file, line)| self.files.line(self.root.files, file, line));
        Scope { function, call }
    }
}

impl<'u> Attributes<'u> {
    fn read(
        entries: &mut EntriesRaw<'_, Slice<'u>>,
        abbreviation: &Abbreviation,
    ) -> gimli::Result<Self> {
        let mut all = Self::default();
        let specifications = abbreviation.attributes();
        // Most functions are only declared, and have no code.
        let has_code = |name| matches!(name, gimli::DW_AT_low_pc | gimli::DW_AT_ranges);
        if !specifications.iter().any(|specification| has_code(specification.name())) {
            return entries.skip_attributes(specifications).map(|()| all);
        }
        for &specification in specifications {
            let attribute = entries.read_attribute(specification)?;
            match attribute.name() {
                gimli::DW_AT_low_pc => all.low = Some(attribute.value()),
                gimli::DW_AT_high_pc => all.high = Some(attribute.value()),
                gimli::DW_AT_ranges => all.ranges = Some(attribute.value()),
                gimli::DW_AT_abstract_origin => all.origin = Some(attribute.value()),
                gimli::DW_AT_call_file => all.call_file = attribute.udata_value(),
                gimli::DW_AT_call_line => all.call_line = attribute.udata_value(),
                _ => {}
            }
        }
        Ok(all)
    }
}
