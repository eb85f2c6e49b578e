//! Puts names, lines and code together, whichever files they come from.

use std::collections::BTreeSet;

use wperf_profile::symbols::{Code, CodeBlock, Detail, Function, Problem};
use wperf_profile::{IndexSort, ModuleOffset, ModuleSymbols, StatedAddress};

use super::Request;
use super::spans::SpanWriter;
use super::spans::Target;
use crate::binary::Binary;
use crate::disassemble::{self, Flow};
use crate::lines::{Lines, Tables};
use crate::names::bounds::FunctionBounds;
use crate::names::stubs::Stubs;
use crate::names::{Names, Symbol};
use crate::problem;
use crate::ranges::extent;

/// A longer function is treated as a caller is: only its sampled instructions are looked up.
const MAX_CODE: u64 = 4 << 20;
/// Code with no name is never listed, and is kept only to tell what sort of code it is.
const MAX_UNNAMED_CODE: u64 = 64 << 10;

/// How a module's offsets and stated addresses relate.
#[derive(Clone, Copy)]
pub enum Layout<'a> {
    /// As in this file.
    Of(&'a Binary),
    /// An offset is an address plus this.
    Shifted(u64),
}

impl Layout<'_> {
    pub fn stated(self, offset: ModuleOffset) -> Option<u64> {
        match self {
            Self::Of(binary) => binary.stated(offset),
            Self::Shifted(by) => Some(offset.0.wrapping_sub(by)),
        }
    }
}

/// What gives a module its names, lines and code.
pub struct Lookup<'a, 's> {
    pub layout: Layout<'a>,
    pub names: &'a dyn Names,
    /// Why a frame might have no name.
    pub no_name: Problem,
    /// The lines, or why there are none.
    pub lines: Result<&'a dyn Lines, Problem>,
    /// The code, and what names the pointers that it calls through.
    pub code: Option<(&'a Binary, &'a Stubs<'s>)>,
}

impl<'a> Lookup<'a, '_> {
    /// For a list of names with no binary behind it.
    pub fn names_only(
        names: &'a dyn Names,
        shift: u64,
        no_name: Problem,
        no_lines: Problem,
    ) -> Self {
        Self { layout: Layout::Shifted(shift), names, no_name, lines: Err(no_lines), code: None }
    }

    /// Looks up the frames of `request`. The caller adds the paths and headers of the files.
    pub fn describe(self, request: &Request<'_>) -> ModuleSymbols {
        self.describe_with(request, &Tables::default())
    }

    /// The same, leaving in `tables` all that was read.
    pub fn describe_with(self, request: &Request<'_>, tables: &Tables) -> ModuleSymbols {
        let mut targets = self.targets(request);
        let lines = self.lines.as_ref().ok().filter(|_| request.detail >= Detail::Lines);
        let pieces = lines.map_or_else(Vec::new, |lines| {
            let mut wanted: Vec<_> = targets.iter().flat_map(|it| it.wanted.clone()).collect();
            wanted.index_sort_by_key(|range| range.start);
            lines.pieces(&wanted, tables)
        });
        let mut sampled: Vec<_> = targets.iter_mut().filter(|it| it.with_code).collect();
        if let Some(lines) = lines.filter(|_| !sampled.is_empty()) {
            let starts: Vec<_> = sampled.iter().map(|it| it.symbol.range.start).collect();
            for (target, optimized) in sampled.iter_mut().zip(lines.are_optimized(&starts)) {
                target.symbol.function.optimized = optimized;
            }
        }
        let mut writer = SpanWriter::new(tables, &pieces);
        targets.iter().for_each(|target| writer.add(target));
        let mut symbols = ModuleSymbols {
            detail: request.detail,
            arch: request.recorded.run.host.arch,
            code: targets.iter().filter_map(|target| self.code_block(target)).collect(),
            ..writer.finish()
        };
        if request.detail >= Detail::Code {
            symbols.unnamed_code = self.unnamed_code(request, &symbols);
        }
        let spans = || request.frames.iter().map(|&(offset, _)| symbols.span(offset));
        let lacks_name = spans().any(|span| span.is_none());
        let lacks_line = spans().flatten().any(|span| span.chain[0].line.is_none());
        let has_no_lines = symbols.files.is_empty();
        symbols.missing_lines = match self.lines {
            _ if request.detail < Detail::Lines || !lacks_line => None,
            Err(problem) => Some(problem),
            // Some of any optimised program belongs to no line, and nothing can be done about it.
            Ok(lines) => lines.problem().or_else(|| {
                has_no_lines.then(|| {
                    let reason = "its debug information does not cover the sampled code";
                    problem(reason, "build all of it with debug information")
                })
            }),
        };
        symbols.missing_names = lacks_name.then_some(self.no_name);
        symbols
    }

    /// The functions of the frames, disjoint and in order of offset.
    fn targets(&self, request: &Request<'_>) -> Vec<Target> {
        let mut targets: Vec<Target> = Vec::new();
        for &(offset, sampled) in &request.frames {
            let Some(address) = self.layout.stated(offset) else { continue };
            let shift = offset.0.wrapping_sub(address);
            let last = targets.last().filter(|last| last.shift == shift);
            if !last.is_some_and(|last| last.symbol.range.contains(&address)) {
                let saved = || saved_symbol(request.saved?, offset, address);
                let Some(mut symbol) = self.names.symbol(address).or_else(saved) else { continue };
                // Two sources of names may disagree about where one function ends.
                let taken =
                    targets.last().map_or(0, |it| it.symbol.range.end.wrapping_add(it.shift));
                let Some(room) = offset.0.checked_sub(taken) else { continue };
                symbol.range.start = symbol.range.start.max(address.saturating_sub(room));
                symbol.range.end = symbol.range.end.min(address.saturating_add(!offset.0));
                targets.push(Target { symbol, shift, wanted: Vec::new(), with_code: false });
            }
            if let Some(target) = targets.last_mut() {
                target.wanted.push(extent(address, 1));
                target.with_code |= sampled && request.detail >= Detail::Code;
            }
        }
        for target in &mut targets {
            let range = &target.symbol.range;
            target.with_code &= range.end - range.start <= MAX_CODE;
            if target.with_code || request.detail == Detail::Names {
                target.wanted = vec![range.clone()];
            }
        }
        targets
    }

    fn code_block(&self, target: &Target) -> Option<CodeBlock> {
        let (binary, stubs) = self.code.filter(|_| target.with_code)?;
        let range = &target.symbol.range;
        let bytes = binary.bytes_at(range.start).get(..(range.end - range.start) as usize)?;
        let (mut direct, mut slots) = (BTreeSet::from([range.start]), BTreeSet::new());
        for step in disassemble::steps(binary.arch, bytes, range.start) {
            match step.flow {
                Flow::Through { slot, .. } => _ = slots.insert(slot),
                flow => direct.extend(flow.target().filter(|to| !range.contains(to))),
            }
        }
        let direct = direct.into_iter().filter_map(|to| Some((to, self.label(to)?)));
        let slots = slots.into_iter().filter_map(|slot| Some((slot, stubs.slot(slot)?.name)));
        let mut targets: Vec<_> =
            direct.chain(slots).map(|(at, it)| (StatedAddress(at), it)).collect();
        targets.index_sort();
        Some(CodeBlock {
            start: ModuleOffset(range.start.wrapping_add(target.shift)),
            stated: StatedAddress(range.start),
            code: Code::Bytes { bytes: bytes.to_vec(), targets },
        })
    }

    /// The sampled functions that `symbols` has no name for.
    fn unnamed_code(&self, request: &Request<'_>, symbols: &ModuleSymbols) -> Vec<CodeBlock> {
        let Some((binary, _)) = self.code else { return Vec::new() };
        let (bounds, mut taken) = (FunctionBounds::new(binary), 0);
        let block = |&(offset, sampled): &(ModuleOffset, bool)| {
            let is_wanted = sampled && offset.0 >= taken && symbols.span(offset).is_none();
            let address = self.layout.stated(offset).filter(|_| is_wanted)?;
            let range = bounds.around(address)?;
            let len = Some(range.end - range.start).filter(|&len| len <= MAX_UNNAMED_CODE)?;
            let start = offset.0.checked_sub(address - range.start).filter(|&it| it >= taken)?;
            let bytes = binary.bytes_at(range.start).get(..len as usize)?.to_vec();
            taken = start.saturating_add(len);
            let code = Code::Bytes { bytes, targets: Vec::new() };
            Some(CodeBlock { start: ModuleOffset(start), stated: StatedAddress(range.start), code })
        };
        request.frames.iter().filter_map(block).collect()
    }

    fn label(&self, address: u64) -> Option<String> {
        let Symbol { range, function } = self.names.symbol(address)?;
        Some(match address - range.start {
            0 => function.name,
            within => format!("{}+{within:#x}", function.name),
        })
    }
}

/// The name that a frame has already, such as one that its recorder embedded.
fn saved_symbol(saved: &ModuleSymbols, offset: ModuleOffset, address: u64) -> Option<Symbol> {
    let function = &saved.functions[saved.span(offset)?.chain[0].function as usize];
    let function = Function { declared: None, ..function.clone() };
    Some(Symbol { range: extent(address, 1), function })
}
