//! Invents an offset for each function and line that a report names, and the symbols to match.

use rustc_hash::FxHashMap;
use wperf_profile::symbols::{
    Code, CodeBlock, Detail, Function, InlineFrame, Instruction, SourceFile, SourceLine, Span,
};
use wperf_profile::text::file_name;
use wperf_profile::{
    Arch, Frame, Module, ModuleId, ModuleKind, ModuleOffset, ModuleSymbols, Placement, Profile,
    Role, RuntimeAddress, StatedAddress,
};

use crate::windowsperf::document::{Line, Sampling};

const UNKNOWN: &str = "unknown";
/// No span covers this, so it stands for a module's code that has no name.
const NAMELESS: ModuleOffset = ModuleOffset(0);
const INSTRUCTION_LEN: u8 = 4;

/// A file, a line in it, and the instruction that the report gives for the line.
type LineKey<'d> = (&'d str, u32, Option<&'d str>);

#[derive(Default)]
pub(super) struct SyntheticFrames<'d> {
    /// The file name of the current document's program, whose functions have no suffix.
    program: &'d str,
    /// The path of each module, by its file name, where a document has given one.
    paths: FxHashMap<&'d str, &'d str>,
    modules: FxHashMap<&'d str, ModuleId>,
    functions: FxHashMap<(ModuleId, &'d str, Option<String>), u32>,
    files: FxHashMap<(ModuleId, &'d str), u32>,
    offsets: FxHashMap<(ModuleId, u32, Option<LineKey<'d>>), ModuleOffset>,
}

impl<'d> SyntheticFrames<'d> {
    /// Returns the module of the document's program.
    pub fn begin_document(
        &mut self,
        document: &'d Sampling,
        profile: &mut Profile,
    ) -> Option<ModuleId> {
        self.program = file_name(&document.pe_file);
        self.paths.extend(document.modules.iter().map(|module| (&*module.name, &*module.path)));
        self.paths.insert(self.program, &document.pe_file);
        let module = self.module(self.program, profile);
        let symbols = profile.symbols.get_mut(&module)?;
        if symbols.debug_file.is_none() && !document.pdb_file.is_empty() {
            symbols.debug_file = Some(document.pdb_file.clone());
        }
        if symbols.entry.is_none() && document.base_address != 0 {
            let entry = document.base_address.wrapping_sub(document.runtime_delta);
            symbols.entry = Some(StatedAddress(entry));
            let (start, offset) = (RuntimeAddress(document.base_address), ModuleOffset(entry));
            profile.placements.insert(module, Placement { start, offset });
        }
        Some(module)
    }

    /// The frame for a line of the function that a report calls `symbol`, or for the function.
    /// `unit` tells it from other rows of that name.
    pub fn frame(
        &mut self,
        (symbol, unit): (&'d str, Option<&str>),
        line: Option<&'d Line>,
        profile: &mut Profile,
    ) -> Frame {
        let (name, module) = match split_symbol(symbol) {
            (UNKNOWN, None) => (UNKNOWN, ModuleId::UNKNOWN),
            (name, module) => (name, self.module(module.unwrap_or(self.program), profile)),
        };
        let offset = match profile.symbols.get_mut(&module) {
            Some(symbols) if name != UNKNOWN => self.offset(module, symbols, (name, unit), line),
            _ => NAMELESS,
        };
        Frame { module, offset, role: Role::Sampled }
    }

    fn module(&mut self, name: &'d str, profile: &mut Profile) -> ModuleId {
        *self.modules.entry(name).or_insert_with(|| {
            let path = self.paths.get(name).filter(|path| path.ends_with(name)).unwrap_or(&name);
            let module =
                Module { path: (*path).into(), kind: ModuleKind::Summary, ..Module::default() };
            let module = profile.modules.intern(module);
            let symbols =
                ModuleSymbols { detail: Detail::Code, arch: Arch::Aarch64, ..Default::default() };
            profile.symbols.entry(module).or_insert(symbols);
            module
        })
    }

    fn offset(
        &mut self,
        module: ModuleId,
        symbols: &mut ModuleSymbols,
        (name, unit): (&'d str, Option<&str>),
        line: Option<&'d Line>,
    ) -> ModuleOffset {
        let unit = unit.map(String::from);
        let function = *self.functions.entry((module, name, unit.clone())).or_insert_with(|| {
            let named = function_named(name);
            symbols.functions.push(Function { unit: unit.or(named.unit), ..named });
            symbols.functions.len() as u32 - 1
        });
        let key = line.map(|it| (&*it.filename, it.line_number, it.instruction_address.as_deref()));
        *self.offsets.entry((module, function, key)).or_insert_with(|| {
            let source = line.filter(|line| line.line_number > 0).map(|line| {
                let file = *self.files.entry((module, &line.filename)).or_insert_with(|| {
                    symbols.files.push(SourceFile { path: line.filename.clone(), hash: None });
                    symbols.files.len() as u32 - 1
                });
                SourceLine { file, line: line.line_number }
            });
            add_span(symbols, InlineFrame { function, line: source }, line)
        })
    }
}

/// wperf's own reports write `init (a.c)` for one of several functions of a name.
fn function_named(shown: &str) -> Function {
    let is_file =
        |text: &str| text.rsplit_once('.').is_some_and(|(_, it)| (1..=3).contains(&it.len()));
    let parts = shown.strip_suffix(')').and_then(|rest| rest.rsplit_once(" ("));
    let (name, unit) = parts.filter(|(_, file)| is_file(file)).unzip();
    Function {
        name: name.unwrap_or(shown).into(),
        unit: unit.map(Into::into),
        ..Function::default()
    }
}

/// Adds a span with the line's listing, and returns the offset of its sampled instruction.
fn add_span(symbols: &mut ModuleSymbols, place: InlineFrame, line: Option<&Line>) -> ModuleOffset {
    let start = ModuleOffset(symbols.spans.last().map_or(NAMELESS.0 + 1, |it| it.start.0 + it.len));
    let listing = line.map_or(Vec::new(), |line| listing(line, start));
    let wanted = line.and_then(|line| address(line.instruction_address.as_deref()?));
    let sampled = listing.iter().find(|instruction| Some(instruction.stated) == wanted);
    let sampled = sampled.map_or(start, |instruction| instruction.offset);
    let len = listing.len().max(1) as u64 * u64::from(INSTRUCTION_LEN);
    symbols.spans.push(Span { start, len, chain: vec![place] });
    if let Some(first) = listing.first() {
        symbols.code.push(CodeBlock { start, stated: first.stated, code: Code::Listing(listing) });
    }
    sampled
}

fn listing(line: &Line, start: ModuleOffset) -> Vec<Instruction> {
    let listed = line.disassembled_line.disassemble.iter().filter_map(|listed| {
        // Some versions write a tab as itself, and some as a backslash and a letter.
        let text = listed.instruction.replace("\\t", " ").replace('\t', " ");
        Some((address(&listed.address)?, text))
    });
    let offsets = (start.0..).step_by(INSTRUCTION_LEN.into()).map(ModuleOffset);
    (listed.zip(offsets))
        .map(|((stated, text), offset)| Instruction { offset, stated, len: INSTRUCTION_LEN, text })
        .collect()
}

fn address(hex: &str) -> Option<StatedAddress> {
    u64::from_str_radix(hex.trim().trim_start_matches("0x"), 16).ok().map(StatedAddress)
}

/// Splits `ns::f:lib.dll` at its last colon that is not one of C++'s pairs.
fn split_symbol(symbol: &str) -> (&str, Option<&str>) {
    match symbol.rsplit_once(':') {
        Some((name, module))
            if !name.ends_with(':') && !module.is_empty() && !module.contains(['/', '\\']) =>
        {
            (name, Some(module))
        }
        _ => (symbol, None),
    }
}
