//! The chunks of symbols: JSON, but for the spans, which are many.
//!
//! A symbols chunk has all that is known of a module. While a run goes on, what a runtime adds to
//! that follows in chunks of more symbols, so that a killed recorder keeps it. Much code goes in a
//! chunk of its own, which most reports need not inflate.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::mem::take;

use rayon::prelude::*;
use rustc_hash::FxHashSet;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::chunk::{self, Chunk, Kind};
use super::decoder::Decoder;
use super::tables::entries;
use super::varint::{self, Cursor};
use crate::symbols::{CodeBlock, Detail, Function, InlineFrame, SourceFile, SourceLine, Span};
use crate::{IndexSort, ModuleId, ModuleOffset, ModuleSymbols, TableId};

/// What a byte of encoded spans can take once decoded.
const BYTES_PER_SPAN_BYTE: u64 = 16;

/// The bytes of code from which a module's has a chunk of its own.
const MUCH_CODE: u64 = 1 << 17;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct SeparateCode {
    code: Vec<CodeBlock>,
    unnamed_code: Vec<CodeBlock>,
}

/// What was added to a module's symbols. Its indexes count from the start of the whole.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Addition {
    functions_before: usize,
    files_before: usize,
    functions: Vec<Function>,
    files: Vec<SourceFile>,
    code: Vec<CodeBlock>,
}

/// Which symbols are in the file already.
#[derive(Default)]
pub struct SymbolWriter {
    modules: BTreeMap<ModuleId, Written>,
    hasher: RandomState,
}

struct Written {
    /// The hash of the payload, while one chunk has it all.
    hash: Option<u64>,
    functions: usize,
    last_function: Option<Function>,
    files: usize,
    span_starts: FxHashSet<ModuleOffset>,
    code_starts: FxHashSet<ModuleOffset>,
}

impl SymbolWriter {
    /// Appends what is new. During a run, functions and files are only added at the end of their
    /// lists; spans and code may be added anywhere.
    pub fn put_new(
        &mut self,
        out: &mut Vec<u8>,
        module: ModuleId,
        symbols: &ModuleSymbols,
    ) -> io::Result<()> {
        let Some(written) = self.modules.get_mut(&module).filter(|it| it.is_part_of(symbols))
        else {
            return self.put_whole(out, module, symbols, false);
        };
        if written.span_starts.len() >= symbols.spans.len()
            && written.code_starts.len() >= symbols.code.len()
        {
            return Ok(());
        }
        let code = symbols.code.iter().filter(|block| written.code_starts.insert(block.start));
        let addition = Addition {
            functions_before: written.functions,
            files_before: written.files,
            functions: symbols.functions[written.functions..].into(),
            files: symbols.files[written.files..].into(),
            code: code.cloned().collect(),
        };
        let spans = symbols.spans.iter().filter(|span| written.span_starts.insert(span.start));
        let payload = encode(&addition, spans)?;
        (written.functions, written.files) = (symbols.functions.len(), symbols.files.len());
        (written.last_function, written.hash) = (symbols.functions.last().cloned(), None);
        chunk::put(out, Kind::MORE_SYMBOLS, module.index() as u64, 1, &payload)
    }

    /// Appends all of a module's symbols, unless one chunk has them as they are.
    pub fn put_final(
        &mut self,
        out: &mut Vec<u8>,
        module: ModuleId,
        symbols: &ModuleSymbols,
    ) -> io::Result<()> {
        self.put_whole(out, module, symbols, true)
    }

    fn put_whole(
        &mut self,
        out: &mut Vec<u8>,
        module: ModuleId,
        symbols: &ModuleSymbols,
        is_final: bool,
    ) -> io::Result<()> {
        let (payload, code) = encode_whole(symbols)?;
        let hash = Some(self.hasher.hash_one((&payload, &code)));
        if self.modules.get(&module).is_some_and(|written| written.hash == hash) {
            return Ok(());
        }
        if !is_final {
            let written = Written {
                hash,
                functions: symbols.functions.len(),
                last_function: symbols.functions.last().cloned(),
                files: symbols.files.len(),
                span_starts: symbols.spans.iter().map(|span| span.start).collect(),
                code_starts: symbols.code.iter().map(|block| block.start).collect(),
            };
            self.modules.insert(module, written);
        }
        chunk::put(out, Kind::SYMBOLS, module.index() as u64, 1, &payload)?;
        code.map_or(Ok(()), |code| chunk::put(out, Kind::CODE, module.index() as u64, 1, &code))
    }
}

impl Written {
    /// Whether `symbols` have only grown, as far as a quick look can tell.
    fn is_part_of(&self, symbols: &ModuleSymbols) -> bool {
        let functions = symbols.functions.get(..self.functions);
        functions.is_some_and(|before| before.last() == self.last_function.as_ref())
            && self.files <= symbols.files.len()
            && self.span_starts.len() <= symbols.spans.len()
    }
}

/// The payload of a symbols chunk, and that of a code chunk if there is much code.
fn encode_whole(symbols: &ModuleSymbols) -> io::Result<(Vec<u8>, Option<Vec<u8>>)> {
    let blocks = symbols.code.iter().chain(&symbols.unnamed_code);
    let code_len = blocks.map(CodeBlock::len).fold(0, u64::saturating_add);
    // Without sections, only the code says what address an offset had.
    if symbols.detail < Detail::Code || code_len < MUCH_CODE || symbols.sections.is_empty() {
        return Ok((encode(symbols, symbols.spans.iter())?, None));
    }
    let mut rest = ModuleSymbols { detail: Detail::Lines, ..symbols.clone() };
    let (code, unnamed_code) = (take(&mut rest.code), take(&mut rest.unnamed_code));
    let code = serde_json::to_vec(&SeparateCode { code, unnamed_code })?;
    Ok((encode(&rest, rest.spans.iter())?, Some(code)))
}

fn encode<'a>(json: &impl Serialize, spans: impl Iterator<Item = &'a Span>) -> io::Result<Vec<u8>> {
    let mut out = Vec::new();
    varint::put_bytes(&mut out, &serde_json::to_vec(json)?);
    let mut end = 0;
    for span in spans {
        varint::put_step(&mut out, &mut end, span.start.0);
        varint::put(&mut out, span.len);
        end = end.wrapping_add(span.len);
        varint::put(&mut out, span.chain.len() as u64);
        for frame in &span.chain {
            varint::put(&mut out, frame.function.into());
            varint::put(&mut out, frame.line.map_or(0, |line| u64::from(line.file) + 1));
            if let Some(line) = frame.line {
                varint::put(&mut out, line.line.into());
            }
        }
    }
    Ok(out)
}

/// Each module's symbols, under its ID in the file.
pub fn read(chunks: &Decoder, detail: Detail) -> BTreeMap<u64, ModuleSymbols> {
    let mut by_module = BTreeMap::<u64, Vec<&Chunk>>::new();
    for chunk in chunks.all() {
        match (chunk.kind, by_module.entry(chunk.first)) {
            (Kind::SYMBOLS, entry) => entry.or_default().push(chunk),
            (Kind::MORE_SYMBOLS, Entry::Occupied(mut entry)) => entry.get_mut().push(chunk),
            (Kind::CODE, Entry::Occupied(mut entry)) if detail == Detail::Code => {
                entry.get_mut().push(chunk)
            }
            _ => {}
        }
    }
    (by_module.into_par_iter())
        .filter_map(|(module, own)| Some((module, read_module(chunks, &own)?)))
        .collect()
}

/// The last intact chunk of symbols, with the additions that follow it up to the first damaged one.
fn read_module(chunks: &Decoder, own: &[&Chunk]) -> Option<ModuleSymbols> {
    let whole = own.iter().enumerate().filter(|(_, chunk)| chunk.kind == Kind::SYMBOLS);
    let (at, mut symbols) = whole.rev().find_map(|(at, chunk)| {
        let symbols = chunks.decode(chunk, |payload| {
            let (symbols, spans) = decode(chunks, payload)?;
            Some(ModuleSymbols { spans, ..symbols }).filter(ModuleSymbols::is_consistent)
        });
        Some((at, symbols?))
    })?;
    let (mut later, mut has_grown) = (&own[at + 1..], false);
    if let [chunk, rest @ ..] = later
        && chunk.kind == Kind::CODE
    {
        later = rest;
        if let Some(SeparateCode { code, unnamed_code }) =
            chunks.decode(chunk, |json| chunks.json(Kind::CODE, json))
        {
            symbols = ModuleSymbols { detail: Detail::Code, code, unnamed_code, ..symbols };
            has_grown = true;
        }
    }
    for chunk in later.iter().take_while(|chunk| chunk.kind == Kind::MORE_SYMBOLS) {
        let Some((more, spans)) = chunks.decode(chunk, |it| decode::<Addition>(chunks, it)) else {
            break;
        };
        if (more.functions_before, more.files_before)
            != (symbols.functions.len(), symbols.files.len())
        {
            break;
        }
        symbols.functions.extend(more.functions);
        symbols.files.extend(more.files);
        symbols.code.extend(more.code);
        symbols.spans.extend(spans);
        has_grown = true;
    }
    if has_grown {
        symbols.spans.index_sort_by_key(|span| span.start);
        symbols.code.index_sort_by_key(|block| block.start);
        if !symbols.is_consistent() {
            chunks.note_unreadable();
            return None;
        }
    }
    Some(symbols)
}

fn decode<T: DeserializeOwned>(chunks: &Decoder, payload: &[u8]) -> Option<(T, Vec<Span>)> {
    let mut cursor = Cursor(payload);
    let json = chunks.json(Kind::SYMBOLS, cursor.bytes()?)?;
    chunks.budget.charge(cursor.0.len() as u64 * BYTES_PER_SPAN_BYTE)?;
    let mut end = 0;
    let spans = entries(cursor.0, usize::MAX, |cursor| {
        let (start, len) = (ModuleOffset(cursor.step(&mut end)?), cursor.number()?);
        end = end.wrapping_add(len);
        let chain = (0..cursor.number()?).map(|_| inline_frame(cursor)).collect::<Option<_>>()?;
        Some(Span { start, len, chain })
    })?;
    Some((json, spans))
}

fn inline_frame(cursor: &mut Cursor<'_>) -> Option<InlineFrame> {
    let function = cursor.small()?;
    let line = match cursor.small::<u32>()?.checked_sub(1) {
        Some(file) => Some(SourceLine { file, line: cursor.small()? }),
        None => None,
    };
    Some(InlineFrame { function, line })
}
