//! The names, lines and code of a module's sampled addresses, as a recording carries them.
//!
//! The fields are indexes into one another. [`ModuleSymbols::is_consistent`] holds for whatever
//! is put in a [`Profile`](crate::Profile), so readers may index without checks.

use serde::{Deserialize, Serialize};

use crate::{Arch, IndexSort, ModuleOffset, StatedAddress};

/// The function that stands for the rows that an imported report was too short for.
pub const UNLISTED: &str = "[functions not in the file]";
/// The function that stands for CPU time in threads that ended before they were sampled.
pub const NOT_SAMPLED: &str = "[not sampled]";

/// What was found out about the frames of one module.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModuleSymbols {
    /// How much was looked for. Less may have been found.
    pub detail: Detail,
    /// The binary that was read.
    pub binary: Option<String>,
    /// The PDB or separate debug file that was read.
    pub debug_file: Option<String>,
    /// The instruction set of the code.
    pub arch: Arch,
    /// The program's entry point.
    pub entry: Option<StatedAddress>,
    /// What to subtract from a stated address for display: a PE file's image base, else 0.
    pub image_base: StatedAddress,
    /// The sections that are loaded.
    pub sections: Vec<Section>,
    /// The functions that spans name.
    pub functions: Vec<Function>,
    /// The source files that spans and functions name.
    pub files: Vec<SourceFile>,
    /// Sorted and disjoint. They cover every frame that has a name and, with [`Detail::Code`],
    /// the whole of each function that was sampled.
    #[serde(skip)]
    pub spans: Vec<Span>,
    /// The code of the functions that were sampled, sorted and disjoint.
    pub code: Vec<CodeBlock>,
    /// Likewise for the sampled functions that have no name, as far as an unwind table shows them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unnamed_code: Vec<CodeBlock>,
    /// Why frames that no span covers have no name.
    pub missing_names: Option<Problem>,
    /// Why functions have names and no lines.
    pub missing_lines: Option<Problem>,
}

impl ModuleSymbols {
    /// The span that covers `offset`.
    pub fn span(&self, offset: ModuleOffset) -> Option<&Span> {
        let after = self.spans.partition_point(|span| span.start <= offset);
        self.spans[..after].last().filter(|span| offset.0 - span.start.0 < span.len)
    }

    /// The same for offsets that are asked for in order. It passes over the spans once.
    #[inline]
    pub fn span_cursor<'s>(&'s self) -> impl FnMut(ModuleOffset) -> Option<&'s Span> {
        let mut rest = &self.spans[..];
        move |offset| {
            while rest.get(1).is_some_and(|next| next.start <= offset) {
                rest = &rest[1..];
            }
            rest.first().filter(|span| span.start <= offset && offset.0 - span.start.0 < span.len)
        }
    }

    /// The block of code that covers `offset`.
    pub fn code_block(&self, offset: ModuleOffset) -> Option<&CodeBlock> {
        block_at(&self.code, offset)
    }

    /// The block of code with no name that covers `offset`.
    pub fn unnamed_block(&self, offset: ModuleOffset) -> Option<&CodeBlock> {
        block_at(&self.unnamed_code, offset)
    }

    /// The address that the linker gave to `offset`.
    pub fn stated(&self, offset: ModuleOffset) -> Option<StatedAddress> {
        self.sections.iter().find_map(|section| {
            let within = offset.0.checked_sub(section.offset.0).filter(|&at| at < section.size)?;
            Some(StatedAddress(section.stated.0.wrapping_add(within)))
        })
    }

    /// Whether every index is in range, and the spans and blocks are in order.
    pub fn is_consistent(&self) -> bool {
        let line_ok =
            |line: &Option<SourceLine>| line.is_none_or(|at| (at.file as usize) < self.files.len());
        let frame_ok = |frame: &InlineFrame| {
            (frame.function as usize) < self.functions.len() && line_ok(&frame.line)
        };
        self.functions.iter().all(|function| line_ok(&function.declared))
            && self.spans.iter().all(|span| !span.chain.is_empty())
            && self.spans.iter().flat_map(|span| &span.chain).all(frame_ok)
            && self.spans.is_sorted_by_key(|span| span.start)
            && self.code.is_sorted_by_key(|block| block.start)
            && self.unnamed_code.is_sorted_by_key(|block| block.start)
    }

    /// Forgets all but `offsets`, and the functions whose saved code holds them.
    pub fn keep_only(&mut self, offsets: &mut [ModuleOffset]) {
        offsets.index_sort();
        let holds_any = |start: ModuleOffset, len: u64| {
            let next = offsets.get(offsets.partition_point(|&offset| offset < start));
            next.is_some_and(|offset| offset.0 - start.0 < len)
        };
        self.code.retain(|block| holds_any(block.start, block.len()));
        self.unnamed_code.retain(|block| holds_any(block.start, block.len()));
        self.spans
            .retain(|it| holds_any(it.start, it.len) || block_at(&self.code, it.start).is_some());

        let frames = self.spans.iter_mut().flat_map(|span| &mut span.chain);
        keep_used(&mut self.functions, frames.map(|frame| &mut frame.function));
        let frames = self.spans.iter_mut().flat_map(|span| &mut span.chain);
        let declared = self.functions.iter_mut().map(|function| &mut function.declared);
        let lines = frames.map(|frame| &mut frame.line).chain(declared).flatten();
        keep_used(&mut self.files, lines.map(|line| &mut line.file));
    }
}

/// Leaves in `table` only the entries that `indexes` refer to, and renumbers those.
fn keep_used<'i, T: Default>(table: &mut Vec<T>, indexes: impl Iterator<Item = &'i mut u32>) {
    let (mut numbers, mut all) = (vec![None; table.len()], std::mem::take(table));
    for index in indexes {
        *index = *numbers[*index as usize].get_or_insert_with(|| {
            table.push(std::mem::take(&mut all[*index as usize]));
            table.len() as u32 - 1
        });
    }
}

fn block_at(blocks: &[CodeBlock], offset: ModuleOffset) -> Option<&CodeBlock> {
    let after = blocks.partition_point(|block| block.start <= offset);
    blocks[..after].last().filter(|block| offset.0 - block.start.0 < block.len())
}

/// How much to look up. Each level includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Detail {
    /// The names of the functions that the linker saw.
    #[default]
    Names,
    /// Source lines and inline chains.
    Lines,
    /// The code of each sampled function, and the lines of all of it.
    Code,
}

/// A section of a binary.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Section {
    /// Its name, such as `.text`.
    pub name: String,
    /// Where it begins in the module.
    pub offset: ModuleOffset,
    /// The address that the linker gave it.
    pub stated: StatedAddress,
    /// Its length in bytes.
    pub size: u64,
}

/// A function, inlined or not.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Function {
    /// Its demangled name, without parameters.
    pub name: String,
    /// Its whole demangled signature, where that says more than the name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
    /// Where it is declared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub declared: Option<SourceLine>,
    /// For a `static` function that has no `declared`, the source file that the linker noted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    /// Where its symbol begins, which tells namesakes apart when nothing else does. Inlined
    /// functions, and a compiler's variants of a C++ function, have none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<StatedAddress>,
    /// What tells it from a namesake on the same line of a script, such as `column 14`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub discriminator: Option<String>,
    /// If the linker gave several functions this one piece of code, their names. `name` says so too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub folded: Vec<String>,
    /// For a function that was sampled: whether its compiler's flags, if they were recorded, asked
    /// for any optimisation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub optimized: Option<bool>,
}

/// A source file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct SourceFile {
    /// Its path on the machine that compiled it.
    pub path: String,
    /// A hash of its text, from the compiler, or else of the file as it was when recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hash: Option<SourceHash>,
}

/// A hash of a source file's bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SourceHash {
    /// MD5.
    Md5(#[serde(with = "hex")] [u8; 16]),
    /// SHA-1.
    Sha1(#[serde(with = "hex")] [u8; 20]),
    /// SHA-256.
    Sha256(#[serde(with = "hex")] [u8; 32]),
    /// None could be taken: the file had been edited since the binary was built.
    Outdated,
}

/// A line of source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SourceLine {
    /// An index into [`ModuleSymbols::files`].
    pub file: u32,
    /// The number of the line, from 1.
    pub line: u32,
}

/// A run of code that has one line and one inline chain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    /// Where it begins.
    pub start: ModuleOffset,
    /// Its length in bytes.
    pub len: u64,
    /// The real function first, then each function inlined into the one before. Never empty.
    /// The line of each but the last is that of its call to the next.
    pub chain: Vec<InlineFrame>,
}

/// One function of an inline chain, and the line in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct InlineFrame {
    /// An index into [`ModuleSymbols::functions`].
    pub function: u32,
    /// The line, where there is one.
    pub line: Option<SourceLine>,
}

/// The instructions of a function, or of one part of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CodeBlock {
    /// Where it begins in the module.
    pub start: ModuleOffset,
    /// The address that the linker gave to its beginning.
    pub stated: StatedAddress,
    /// The instructions.
    pub code: Code,
}

impl CodeBlock {
    pub(crate) fn len(&self) -> u64 {
        match &self.code {
            Code::Bytes { bytes, .. } => bytes.len() as u64,
            Code::Listing(instructions) => instructions.last().map_or(0, |last| {
                last.offset.0.saturating_sub(self.start.0).saturating_add(last.len.into())
            }),
        }
    }
}

/// Instructions, as bytes where they were to be had.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    /// Machine code.
    Bytes {
        /// The code itself.
        #[serde(with = "hex")]
        bytes: Vec<u8>,
        /// The names of its own start, of the addresses outside it that it branches to, and of the
        /// pointers that it calls through, sorted.
        targets: Vec<(StatedAddress, String)>,
    },
    /// The text from another tool's report.
    Listing(Vec<Instruction>),
}

/// A disassembled instruction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Instruction {
    /// Where it lies in the module.
    pub offset: ModuleOffset,
    /// The address that the linker gave it.
    pub stated: StatedAddress,
    /// Its length in bytes.
    pub len: u8,
    /// Its mnemonic and operands, with the name of any branch target.
    pub text: String,
}

/// Why something is missing, and what the user can do about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    /// The cause, as a clause: `the file is stripped`.
    pub reason: String,
    /// The next step, as a clause: `install its debug package`.
    pub remedy: String,
}
