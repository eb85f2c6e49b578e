//! Functions, lines and instructions, each with the statistics of one view.

use std::fmt;

use serde::{Serialize, Serializer};
use wperf_profile::FrameId;

use crate::listings::Listings;
use crate::location::SourceLocation;
use crate::names::{FunctionId, Line, Names};
use crate::number::six_digits;
use crate::operations::breakdown::{self, ByInstruction, Figures};
use crate::pattern::SymbolPattern;

/// How to name places, and which to show.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    /// The frames' names.
    pub names: &'a Names<'a>,
    /// The code, for the text of instructions.
    pub code: &'a Listings<'a>,
    /// The most functions, or cache lines, to show.
    pub max_rows: usize,
    /// Show only the functions that match, or the cache lines that they touch.
    pub symbol: Option<&'a SymbolPattern>,
}

impl Selection<'_> {
    pub(super) fn matches(&self, function: FunctionId) -> bool {
        self.symbol.is_none_or(|pattern| pattern.matches(self.names.function(function)))
    }
}

/// Statistics for all the samples, and for each function, line and instruction.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "{S}Breakdown"))]
pub struct Breakdown<S> {
    /// Of all functions, listed or not.
    pub total: S,
    /// The worst first, as are their lines and instructions.
    pub functions: Vec<FunctionRow<S>>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "{S}OfFunction"))]
pub struct FunctionRow<S> {
    pub symbol: String,
    #[serde(flatten)]
    pub stats: S,
    pub lines: Vec<LineRow<S>>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "{S}OfLine"))]
pub struct LineRow<S> {
    #[serde(flatten)]
    pub place: LineKeys,
    #[serde(flatten)]
    pub stats: S,
    pub instructions: Vec<InstructionRow<S>>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "{S}OfInstruction"))]
pub struct InstructionRow<S> {
    #[serde(flatten)]
    pub instruction: Instruction,
    #[serde(flatten)]
    pub stats: S,
}

/// A line of source. Both keys are null where it is not known.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct LineKeys {
    file: Option<String>,
    line: Option<u32>,
    #[serde(skip)]
    pub source: Option<SourceLocation>,
}

impl From<Option<Line<'_>>> for LineKeys {
    fn from(source: Option<Line<'_>>) -> Self {
        let file = source.map(|line| line.file.path.clone());
        Self { file, line: source.map(|line| line.number), source: source.map(Into::into) }
    }
}

#[derive(Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Instruction {
    /// As disassemblers show it, or as at run time where the module is not known.
    pub address: Address,
    /// Null where the code is not at hand.
    pub instruction: Option<String>,
}

impl Instruction {
    pub fn at(frame: FrameId, selection: &Selection) -> Self {
        let frame = selection.names.profile().frames[frame];
        let address = selection.names.shown_address(frame.module, frame.offset);
        let decoded = selection.code.instruction(frame.module, frame.offset);
        Self {
            address: Address(address.unwrap_or_default()),
            instruction: decoded.map(|decoded| decoded.text.clone()),
        }
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}", self.address.0)?;
        let mut words = self.instruction.iter().flat_map(|text| text.split_whitespace());
        words.try_for_each(|word| write!(f, " {word}"))
    }
}

/// An address in hex, after `0x`. JavaScript's numbers cannot hold 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "HexAddress"))]
pub struct Address(#[cfg_attr(feature = "schema", schemars(with = "String"))] pub u64);

impl Serialize for Address {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:#x}", self.0))
    }
}

/// `part` as a percentage of `whole`, unless there is no whole.
pub fn percent(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| six_digits(100.0 * part as f64 / whole as f64))
}

impl<S> Breakdown<S> {
    /// `stats` gives the statistics of a function or a line, and `detail` those of an instruction.
    pub(super) fn new<F: Figures>(
        sink: &ByInstruction<F>,
        total: &F,
        selection: &Selection,
        stats: impl Fn(&F) -> S,
        detail: impl Fn(&F) -> S,
    ) -> Self {
        let instruction = |row: &breakdown::InstructionRow<F>| InstructionRow {
            instruction: Instruction::at(row.frame, selection),
            stats: detail(&row.figures),
        };
        let line = |row: &breakdown::LineRow<'_, F>| LineRow {
            place: row.line.into(),
            stats: stats(&row.figures),
            instructions: row.instructions.iter().map(instruction).collect(),
        };
        let function = |row: breakdown::FunctionRow<'_, F>| FunctionRow {
            symbol: selection.names.function(row.function).symbol.clone(),
            stats: stats(&row.figures),
            lines: row.lines.iter().map(line).collect(),
        };
        let rows = sink.functions(selection.names).into_iter();
        let shown = rows.filter(|row| selection.matches(row.function)).take(selection.max_rows);
        Self { total: stats(total), functions: shown.map(function).collect() }
    }
}
