//! The rows of the function table.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use wperf_profile::symbols::Detail;
use wperf_profile::{FrameId, IndexSort};

use super::answer::{InstructionRow, LineRow, Row};
use super::request::Query;
use crate::cost::Cost;
use crate::functions::{FunctionCost, FunctionTable, InstructionCost, LineCost};
use crate::inclusive::inclusive;
use crate::listings::Listings;
use crate::names::{FunctionId, Line, Names};
use crate::pattern::SymbolPattern;
use crate::tally::EventTally;

pub struct Functions<'a> {
    pub names: &'a Names<'a>,
    pub code: &'a Listings<'a>,
    pub query: &'a Query,
    pub pattern: Option<&'a SymbolPattern>,
}

impl<'a> Functions<'a> {
    pub fn rows(&self, event: &EventTally) -> Vec<Row> {
        let table = FunctionTable::new(self.names, event).rows;
        if self.query.inclusive {
            return self.inclusive_rows(event, table);
        }
        let shown = table.iter().filter(|row| self.matches(row.function));
        (shown.take(self.query.max_rows))
            .map(|row| self.row(row, row.cost, || row.lines(self.names, self.code())))
            .collect()
    }

    fn inclusive_rows(&self, event: &EventTally, table: Vec<FunctionCost>) -> Vec<Row> {
        let (names, profile) = (self.names, self.names.profile());
        let own: FxHashMap<_, _> = table.iter().map(|row| (row.function, row.cost)).collect();
        let totals = inclusive(profile, event, |frame| names.chain(frame).map(|at| at.function));
        let mut totals: Vec<_> = totals.into_iter().filter(|row| self.matches(row.0)).collect();
        // Of a caller and its only callee, the caller has less of its own, and comes first.
        totals.index_sort_by_key(|&(function, total)| {
            (Reverse(total), own.get(&function).copied(), &names.function(function).symbol)
        });
        totals.truncate(self.query.max_rows);

        let mut lines = FxHashMap::<FunctionId, Vec<(Option<Line>, Cost)>>::default();
        let mut frames = FxHashMap::<FunctionId, Vec<(FrameId, Cost)>>::default();
        if self.query.shows_lines() {
            let mut is_shown = vec![false; names.function_count()];
            totals.iter().for_each(|(function, _)| is_shown[function.index()] = true);
            for (at, cost) in inclusive(profile, event, |frame| {
                names.chain(frame).filter(|at| is_shown[at.function.index()])
            }) {
                lines.entry(at.function).or_default().push((at.line, cost));
            }
            for (frame, cost) in inclusive(profile, event, |frame| {
                is_shown[names.owner(frame).index()].then_some(frame)
            }) {
                frames.entry(names.owner(frame)).or_default().push((frame, cost));
            }
        }
        let row = |(function, total)| {
            let frames = frames.remove(&function).unwrap_or_default();
            let sites = FunctionCost { function, cost: total, frames };
            let lines = lines.remove(&function).unwrap_or_default();
            let own = own.get(&function).copied().unwrap_or_default();
            self.row(&sites, own, || self.with_costs(&sites, lines))
        };
        totals.into_iter().map(row).collect()
    }

    /// The lines of `sites` with the given costs. The sum of a line's calls would count a sample
    /// twice when two of them are on its stack.
    fn with_costs(
        &self,
        sites: &FunctionCost,
        costs: Vec<(Option<Line<'a>>, Cost)>,
    ) -> Vec<LineCost<'a>> {
        let summed = sites.lines(self.names, self.code()).into_iter();
        let mut summed: FxHashMap<_, _> = summed.map(|row| (row.line, row)).collect();
        let mut lines: Vec<_> = (costs.into_iter())
            .map(|(line, cost)| match summed.remove(&line) {
                Some(row) => LineCost { cost, ..row },
                None => LineCost { line, cost, hottest: None, instructions: Vec::new() },
            })
            .collect();
        lines.index_sort_by_key(LineCost::rank);
        lines
    }

    fn row(&self, row: &FunctionCost, own: Cost, lines: impl FnOnce() -> Vec<LineCost<'a>>) -> Row {
        let function = self.names.function(row.function);
        let lines = (self.query.shows_lines() && !function.is_unknown).then(lines);
        let is_known = |row: &LineCost| row.line.is_some() || !row.instructions.is_empty();
        let lines = lines.filter(|lines| lines.iter().any(is_known)).unwrap_or_default();
        let code = self.code().filter(|_| self.query.function.is_some());
        let listing = code.map(|code| row.instructions(self.names, code)).unwrap_or_default();
        Row {
            instructions: listing.iter().map(instruction_row).collect(),
            name: function.symbol.clone(),
            cost: row.cost,
            own,
            function: Some(row.function),
            lines: lines.iter().map(line_row).collect(),
            has_instruction_hits: row.has_instruction_hits(self.names),
            ..Row::default()
        }
    }

    fn matches(&self, function: FunctionId) -> bool {
        self.pattern.is_none_or(|pattern| pattern.matches(self.names.function(function)))
    }

    fn code(&self) -> Option<&'a Listings<'a>> {
        (self.query.detail == Detail::Code).then_some(self.code)
    }
}

fn instruction_row(each: &InstructionCost) -> InstructionRow {
    InstructionRow {
        address: each.address,
        text: each.text.into(),
        location: each.line.map(Into::into),
        cost: each.cost,
    }
}

fn line_row(line: &LineCost) -> LineRow {
    LineRow {
        location: line.line.map(Into::into),
        cost: line.cost,
        hottest: line.hottest,
        instructions: line.instructions.iter().map(instruction_row).collect(),
    }
}
