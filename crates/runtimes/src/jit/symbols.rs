//! The symbols of a module of generated code.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;
use wperf_profile::symbols::{
    self, CodeBlock, Detail, Function, InlineFrame, Problem, SourceFile, SourceLine, Span,
};
use wperf_profile::{IndexSort, ModuleId, ModuleOffset, ModuleSymbols, Profile, StatedAddress};
use wperf_symbols::perf_map::AMBIGUOUS;

use super::logs::Logs;
use super::timeline::{Code, File, Found, Piece};
use super::{HashSource, Site, names};
use crate::Runtime;
use crate::module::ManagedModule;

pub struct CodeModule {
    module: ManagedModule,
    runtime: Option<Runtime>,
    hash: HashSource,
    /// When its first process started, if that is known.
    started: Option<u64>,
    /// The function of each name in a log.
    functions: FxHashMap<String, u32>,
}

impl CodeModule {
    pub fn new(profile: &mut Profile, logs: &Logs, hash: HashSource) -> Self {
        let Logs { runtime, started, .. } = *logs;
        let (reason, remedy) = match runtime {
            Some(Runtime::Node) => ("V8 gives its stubs no lines", "see their callers"),
            Some(Runtime::Java) => ("the JVM's perf map has no lines", "leave out -e, on x86-64"),
            Some(Runtime::DotNet) => (".NET's jitdump has no lines", "use its own tools"),
            _ => ("the runtime's log has no lines for it", "see the runtime's options"),
        };
        let module = ManagedModule::new(profile, runtime.map_or("[jit]", Runtime::module_name));
        let problem = |reason: &str, remedy: &str| {
            Some(Problem { reason: reason.into(), remedy: remedy.into() })
        };
        let symbols = profile.symbols.entry(module.id()).or_default();
        symbols.missing_lines = problem(reason, remedy);
        symbols.missing_names =
            problem("the runtime did not log that code", "let the program exit by itself");
        Self { module, runtime, hash, started, functions: FxHashMap::default() }
    }

    pub fn id(&self) -> ModuleId {
        self.module.id()
    }

    fn symbols<'p>(&self, profile: &'p mut Profile) -> &'p mut ModuleSymbols {
        profile.symbols.entry(self.id()).or_default()
    }

    /// Names single addresses, which is all that a killed recorder needs.
    pub fn add(&mut self, profile: &mut Profile, sites: &[(u64, u64, Found)]) {
        let spans = sites.iter().map(|&(offset, at, found)| self.point(profile, offset, at, found));
        let mut spans = Vec::from_iter(spans);
        let all = &mut self.symbols(profile).spans;
        all.append(&mut spans);
        all.index_sort_by_key(|span| span.start);
    }

    /// Replaces the spans, now that the logs are whole, and adds the code that was sampled.
    pub fn finish(&mut self, profile: &mut Profile, sites: &BTreeMap<u64, (&Site, &Logs)>) {
        let found: BTreeMap<u64, _> = (sites.iter())
            .map(|(&offset, (site, logs))| (offset, logs.find(site.address, site.times.clone())))
            .collect();
        let (mut spans, mut blocks, mut end) = (Vec::new(), Vec::new(), 0);
        for (&offset, &(site, logs)) in sites {
            let Some(first) = found[&offset].filter(|_| offset >= end) else { continue };
            if let Found::Piece(piece, code) = first {
                let Range { start: address, end: end_address } = piece.addresses;
                let start = offset - (site.address - address);
                let offsets = start..start + (end_address - address);
                let is_in_piece = |found: &Option<Found>| matches!(found, Some(Found::Piece(other, _)) if std::ptr::eq(*other, piece));
                // Pieces share offsets where a log said too late that one had replaced another.
                if start >= end && found.range(offsets.clone()).all(|(_, it)| is_in_piece(it)) {
                    self.cover(profile, offsets.clone(), code, &mut spans);
                    if sites.range(offsets.clone()).any(|(_, (site, _))| site.is_sampled) {
                        blocks.extend(block(logs, piece, start, self.function_name(code)));
                    }
                    end = offsets.end;
                    continue;
                }
            }
            spans.push(self.point(profile, offset, site.address, first));
            end = offset + 1;
        }
        let symbols = self.symbols(profile);
        (symbols.spans, symbols.code, symbols.detail) = (spans, blocks, Detail::Code);
    }

    fn point(&mut self, profile: &mut Profile, offset: u64, address: u64, found: Found) -> Span {
        let frame = match found {
            Found::Piece(piece, code) => self.frame(profile, code, address - piece.addresses.start),
            Found::Function(code) => self.function(profile, &code.name),
            Found::Ambiguous => self.function(profile, AMBIGUOUS),
        };
        Span { start: ModuleOffset(offset), len: 1, chain: vec![frame] }
    }

    fn cover(
        &mut self,
        profile: &mut Profile,
        offsets: Range<u64>,
        code: &Code,
        to: &mut Vec<Span>,
    ) {
        let len = offsets.end - offsets.start;
        let ends = code.lines.iter().map(|line| line.offset.min(len)).chain([len]);
        let mut start = 0;
        for end in ends {
            if end > start {
                let chain = vec![self.frame(profile, code, start)];
                to.push(Span {
                    start: ModuleOffset(offsets.start + start),
                    len: end - start,
                    chain,
                });
                start = end;
            }
        }
    }

    fn frame(&mut self, profile: &mut Profile, code: &Code, offset: u64) -> InlineFrame {
        let frame = self.function(profile, &code.name);
        let before = &code.lines[..code.lines.partition_point(|line| line.offset <= offset)];
        let Some(line) = before.last().filter(|line| line.number > 0) else { return frame };
        let line = match &line.file {
            File::Named(path) => Some(self.line(profile, path, line.number)),
            File::Own => frame.line.map(|first| SourceLine { line: line.number, ..first }),
            File::Unknown => None,
        };
        InlineFrame { line, ..frame }
    }

    /// A function, at its first line if its name has that.
    fn function(&mut self, profile: &mut Profile, text: &str) -> InlineFrame {
        let function = self.functions.get(text).copied().unwrap_or_else(|| {
            let names::Name { function: name, signature, declared, discriminator } =
                names::parse(self.runtime, text);
            let declared = declared.map(|(path, line)| self.line(profile, &path, line));
            let function =
                Function { name, signature, declared, discriminator, ..Function::default() };
            let function = self.module.function(profile, function);
            self.functions.insert(text.into(), function);
            function
        });
        InlineFrame { function, line: self.symbols(profile).functions[function as usize].declared }
    }

    fn function_name(&self, code: &Code) -> String {
        names::parse(self.runtime, &code.name).function
    }

    fn line(&mut self, profile: &mut Profile, path: &str, line: u32) -> SourceLine {
        let (hash, started) =
            (self.hash, self.started.into_iter().chain(profile.run.started).min());
        let find = || SourceFile { path: path.into(), hash: hash(path, started) };
        SourceLine { file: self.module.file(profile, path, find), line }
    }
}

fn block(logs: &Logs, piece: &Piece, start: u64, name: String) -> Option<CodeBlock> {
    let stated = StatedAddress(piece.addresses.start);
    let code = symbols::Code::Bytes { bytes: logs.bytes(piece)?, targets: vec![(stated, name)] };
    Some(CodeBlock { start: ModuleOffset(start), stated, code })
}
