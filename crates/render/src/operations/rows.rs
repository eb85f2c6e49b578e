//! Functions, lines and instructions, each with the statistics of one view.

use std::fmt;

use schemars::JsonSchema;
use serde::{Serialize, Serializer};
use wperf_analysis::Line;
use wperf_analysis::operations::{self, ByInstruction, Figures};
use wperf_profile::FrameId;
use wperf_profile::text::file_name;

use super::Selection;
use crate::number::six_digits;

/// Statistics for all the samples, and for each function, line and instruction.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{S}Breakdown")]
pub struct Breakdown<'a, S> {
    /// Of all functions, listed or not.
    pub total: S,
    /// The worst first, as are their lines and instructions.
    pub functions: Vec<FunctionRow<'a, S>>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{S}OfFunction")]
pub struct FunctionRow<'a, S> {
    pub symbol: &'a str,
    #[serde(flatten)]
    pub stats: S,
    pub lines: Vec<LineRow<'a, S>>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{S}OfLine")]
pub struct LineRow<'a, S> {
    #[serde(flatten)]
    pub place: Place<'a>,
    #[serde(flatten)]
    pub stats: S,
    pub instructions: Vec<InstructionRow<'a, S>>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{S}OfInstruction")]
pub struct InstructionRow<'a, S> {
    #[serde(flatten)]
    pub instruction: Instruction<'a>,
    #[serde(flatten)]
    pub stats: S,
}

/// A line of source. Both keys are null where it is not known.
#[derive(Clone, Copy, Serialize, JsonSchema)]
pub struct Place<'a> {
    file: Option<&'a str>,
    line: Option<u32>,
    #[serde(skip)]
    pub source: Option<Line<'a>>,
}

impl<'a> From<Option<Line<'a>>> for Place<'a> {
    fn from(source: Option<Line<'a>>) -> Self {
        let file = source.map(|line| line.file.path.as_str());
        Self { file, line: source.map(|line| line.number), source }
    }
}

impl Place<'_> {
    /// Such as `list.c:17`.
    pub fn short(&self) -> Option<String> {
        Some(format!("{}:{}", file_name(self.file?), self.line?))
    }
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
pub struct Instruction<'a> {
    /// As disassemblers show it, or as at run time where the module is not known.
    pub address: Address,
    /// Null where the code is not at hand.
    pub instruction: Option<&'a str>,
}

impl<'a> Instruction<'a> {
    pub fn at(frame: FrameId, selection: &Selection<'a>) -> Self {
        let frame = selection.names.profile().frames[frame];
        let address = selection.names.shown_address(frame.module, frame.offset);
        let decoded = selection.code.instruction(frame.module, frame.offset);
        Self {
            address: Address(address.unwrap_or_default()),
            instruction: decoded.map(|decoded| decoded.text.as_str()),
        }
    }
}

impl fmt::Display for Instruction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}", self.address.0)?;
        let words = self.instruction.into_iter().flat_map(str::split_whitespace);
        words.into_iter().try_for_each(|word| write!(f, " {word}"))
    }
}

/// An address in hex, after `0x`. JavaScript's numbers cannot hold 64 bits.
#[derive(Clone, Copy, PartialEq, Eq, JsonSchema)]
#[schemars(rename = "HexAddress")]
pub struct Address(#[schemars(with = "String")] pub u64);

impl Serialize for Address {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:#x}", self.0))
    }
}

/// `part` as a percentage of `whole`, unless there is no whole.
pub fn percent(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| six_digits(100.0 * part as f64 / whole as f64))
}

impl<'a, S> Breakdown<'a, S> {
    /// `stats` gives the statistics of a function or a line, and `detail` those of an instruction.
    pub(super) fn new<F: Figures>(
        sink: &ByInstruction<F>,
        total: &F,
        selection: &Selection<'a>,
        stats: impl Fn(&F) -> S,
        detail: impl Fn(&F) -> S,
    ) -> Self {
        let instruction = |row: &operations::InstructionRow<F>| InstructionRow {
            instruction: Instruction::at(row.frame, selection),
            stats: detail(&row.figures),
        };
        let line = |row: &operations::LineRow<'a, F>| LineRow {
            place: row.line.into(),
            stats: stats(&row.figures),
            instructions: row.instructions.iter().map(instruction).collect(),
        };
        let function = |row: operations::FunctionRow<'a, F>| FunctionRow {
            symbol: &selection.names.function(row.function).symbol,
            stats: stats(&row.figures),
            lines: row.lines.iter().map(line).collect(),
        };
        let rows = sink.functions(selection.names).into_iter();
        let shown = rows.filter(|row| selection.matches(row.function)).take(selection.max_rows);
        Self { total: stats(total), functions: shown.map(function).collect() }
    }
}
