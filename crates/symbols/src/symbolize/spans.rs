//! Writes spans, and the tables of the functions and files that they name.

use rustc_hash::FxHashMap;
use wperf_profile::symbols::{Function, InlineFrame, SourceLine, Span};
use wperf_profile::{ModuleOffset, ModuleSymbols};

use crate::lines::{Piece, Tables};
use crate::names::Symbol;
use crate::ranges::Extent;

/// A function that has frames.
pub struct Target {
    pub symbol: Symbol,
    /// What to add to its addresses to get their offsets.
    pub shift: u64,
    /// The parts of it to look up.
    pub wanted: Vec<Extent>,
    pub with_code: bool,
}

/// Numbers functions and files in order of first use, so that the result does not depend on which
/// thread read them first.
pub struct SpanWriter<'a> {
    tables: &'a Tables,
    pieces: &'a [Piece],
    symbols: ModuleSymbols,
    functions: FxHashMap<u32, u32>,
    files: FxHashMap<u32, u32>,
}

impl<'a> SpanWriter<'a> {
    pub fn new(tables: &'a Tables, pieces: &'a [Piece]) -> Self {
        let (symbols, functions, files) = Default::default();
        Self { tables, pieces, symbols, functions, files }
    }

    /// Covers what is wanted of `target`, which must follow the targets before it.
    pub fn add(&mut self, target: &Target) {
        let first = target.wanted.iter().find_map(|range| self.pieces_in(range).first());
        let declared =
            first.and_then(|it| self.tables.functions.get(it.chain[0].function).declared);
        // The name is always the linker's, so that it is the same with and without lines.
        let mut function = Function { declared, ..target.symbol.function.clone() };
        function.unit.take_if(|_| declared.is_some());
        let function = self.tables.functions.intern(function);
        let bare = [InlineFrame { function, line: None }];
        for range in &target.wanted {
            let mut at = range.start;
            for piece in self.pieces_in(range) {
                self.push(target, at..piece.range.start, function, &bare);
                self.push(target, piece.range.clone(), function, &piece.chain);
                at = piece.range.end;
            }
            self.push(target, at..range.end, function, &bare);
        }
    }

    pub fn finish(self) -> ModuleSymbols {
        self.symbols
    }

    fn pieces_in(&self, range: &Extent) -> &'a [Piece] {
        let rest = &self.pieces[self.pieces.partition_point(|it| it.range.start < range.start)..];
        &rest[..rest.partition_point(|piece| piece.range.end <= range.end)]
    }

    fn push(&mut self, target: &Target, range: Extent, outermost: u32, chain: &[InlineFrame]) {
        if range.is_empty() {
            return;
        }
        let functions = std::iter::once(outermost).chain(chain[1..].iter().map(|it| it.function));
        let chain: Vec<_> = (functions.zip(chain))
            .map(|(function, frame)| InlineFrame {
                function: self.function(function),
                line: frame.line.map(|line| self.line(line)),
            })
            .collect();
        let (start, len) = (range.start.wrapping_add(target.shift), range.end - range.start);
        match self.symbols.spans.last_mut() {
            Some(last) if last.chain == chain && last.start.0 + last.len == start => {
                last.len += len
            }
            _ => self.symbols.spans.push(Span { start: ModuleOffset(start), len, chain }),
        }
    }

    fn function(&mut self, number: u32) -> u32 {
        if let Some(&known) = self.functions.get(&number) {
            return known;
        }
        let function = self.tables.functions.get(number);
        let declared = function.declared.map(|line| self.line(line));
        self.symbols.functions.push(Function { declared, ..function });
        *self.functions.entry(number).or_insert(self.symbols.functions.len() as u32 - 1)
    }

    fn line(&mut self, line: SourceLine) -> SourceLine {
        let file = *self.files.entry(line.file).or_insert_with(|| {
            self.symbols.files.push(self.tables.files.get(line.file));
            self.symbols.files.len() as u32 - 1
        });
        SourceLine { file, ..line }
    }
}
