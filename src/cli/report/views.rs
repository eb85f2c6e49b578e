//! Prints one view of the samples, as text or JSON or both.

use anyhow::Result;
use serde_json::json;
use wperf_analysis::{Listings, Overview, SymbolPattern};
use wperf_profile::text::printable;
use wperf_profile::{EventKind, Role};
use wperf_render::counts;
use wperf_render::operations::{self, Selection};
use wperf_render::sampling::{self, Direction, Report};

use super::source_lines::SourceLines;
use super::{ReportArgs, View};
use crate::cli::output::Output;

pub struct Printer<'a> {
    pub output: &'a Output,
    pub args: &'a ReportArgs,
    pub report: &'a Report<'a>,
    pub code: &'a Listings<'a>,
    pub warnings: Vec<String>,
}

impl Printer<'_> {
    pub fn print(mut self, overview: &mut Overview) -> Result<()> {
        let Report { names, max_rows, symbol, .. } = *self.report;
        let selection = Selection { names, code: self.code, max_rows, symbol };
        self.warnings.extend(self.why_empty());
        if self.args.shows_callers() && self.args.disassemble {
            self.warnings
                .push("this view has no instructions; leave out --view to see them".into());
        }
        match self.args.view {
            View::Functions => self.functions(),
            View::Tree => self.outline(Direction::Tree),
            View::Callers => self.outline(Direction::Callers),
            View::Memory => self.operations(operations::View::Memory(operations::memory(
                &overview.memory,
                &selection,
            ))),
            View::Branches => {
                let view = operations::branches(&overview.branches, &selection);
                self.operations(operations::View::Branches(view))
            }
            View::Sharing => {
                let view = operations::sharing(&mut overview.sharing, &selection);
                self.operations(operations::View::Sharing(view))
            }
        }?;
        self.output.warnings(&self.warnings);
        Ok(())
    }

    fn functions(&self) -> Result<()> {
        let (report, profile) = (self.report, self.report.names.profile());
        let is_spe = profile.counts.is_some()
            || profile.events.since(0).any(|event| event.kind == EventKind::Spe);
        if self.output.wants_json() {
            let sampling = sampling::functions_json(report, &self.warnings);
            self.output.json(&match is_spe {
                true => json!({ "sampling": sampling, "counting": counts::embedded_json(profile) }),
                false => sampling,
            })?;
        }
        self.text(|sources| {
            let counting = if is_spe { counts::embedded_text(profile) } else { String::new() };
            counting + &sampling::functions_text(report, &mut |line| sources.text(line))
        })
    }

    fn outline(&self, view: Direction) -> Result<()> {
        let (report, least) = (self.report, self.args.min_percent);
        if self.output.wants_json() {
            self.output.json(&sampling::outline_document(report, view, least, &self.warnings))?;
        }
        self.text(|_| sampling::outline_text(report, view, least))
    }

    fn operations(&mut self, view: operations::View) -> Result<()> {
        self.warnings.extend(view.warning().map(String::from));
        self.output.json(&view.document(&self.warnings))?;
        let all_lines = self.args.annotate || self.args.disassemble;
        self.text(|sources| view.text(all_lines, &mut |line| sources.text(line)))
    }

    fn text(&self, tables: impl FnOnce(&mut SourceLines) -> String) -> Result<()> {
        if !self.output.wants_text() {
            return Ok(());
        }
        let mut sources = SourceLines::new(self.args.symbols.source_finder());
        let tables = tables(&mut sources);
        self.output
            .text(&(sampling::header(self.report) + &tables + &sampling::footer(self.report)))?;
        // Not a warning: the figures are whole, and the JSON must not differ between machines.
        sources.note.inspect(|note| self.output.note(&format!("note: {}", printable(note))));
        Ok(())
    }

    /// Why the report has less in it than the user expects.
    fn why_empty(&self) -> Vec<String> {
        let Report { names, tally, unfiltered_samples, .. } = *self.report;
        let profile = names.profile();
        if unfiltered_samples == 0 {
            // A back end knows better why, and has said so.
            let is_unexplained = profile.warnings.is_empty();
            return Vec::from_iter(is_unexplained.then(|| "the recording holds no samples".into()));
        }
        if tally.sample_count() == 0 {
            return vec![format!("none of the {unfiltered_samples} samples passes the filters")];
        }
        let shows_callers = self.args.shows_callers();
        if shows_callers && !profile.runs().any(|run| run.call_stacks) {
            return vec!["the recording has no call stacks; record with -g to get them".into()];
        }
        let is_unmatched = |text: &&String| {
            let pattern = SymbolPattern::new(text);
            !(profile.frames.iter())
                .filter(|(_, frame)| shows_callers || frame.role == Role::Sampled)
                .flat_map(|(frame, _)| names.chain(frame))
                .any(|location| pattern.matches(names.function(location.function)))
        };
        let warning = |text| {
            format!("no sampled function matches '{text}'; use a whole name, ^PREFIX or SUFFIX$")
        };
        self.args.symbol.iter().filter(is_unmatched).map(warning).collect()
    }
}
