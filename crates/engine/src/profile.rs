//! An open profile, and the questions that it answers.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use wperf_analysis::diff::Snapshot;
use wperf_analysis::document::Document;
use wperf_analysis::explain::{Counted, Explanation};
use wperf_analysis::operations::view::load_threshold;
use wperf_analysis::query::{self, Answer, Query};
use wperf_analysis::{
    Aggregates, Caveats, Filter, Filtered, Hidden, Listings, Names, Naming, Needs, SymbolPattern,
    caveats,
};
use wperf_pmu::Catalog;
use wperf_profile::symbols::{Detail, SourceFile};
use wperf_profile::{Caller, Code, Diagnostic, Profile as Model, Run, Sample, SampleSink, TableId};
use wperf_render::counts::CountsDocument;
use wperf_render::explain::{Commands, findings_json};
use wperf_render::html::PackedSamples;

use crate::count::{CountReport, analysis_of};
use crate::error::{Error, Result};
use crate::frames::Frames;
use crate::input::Input;
use crate::sources::SourceLines;

/// Twice the frames that fit in the kernel's largest record. Some views take time that grows with
/// the square of the depth.
const MAX_DEPTH: usize = 16_384;
/// Few enough samples to stay in the cache while they are filtered and then summed.
const BATCH: usize = 4096;
const MAX_KEPT_SELECTIONS: usize = 4;

/// The samples or counts of one or more runs, with their symbols.
pub struct Profile {
    named: Named,
    input: Input,
    /// What was kept when the files were read.
    opened: Selection,
    /// The sums for the latest other filters, since a browser asks many things of one selection.
    latest: Mutex<Vec<Selection>>,
    /// The samples as they were recorded, if they are held and these frames have been chosen since.
    recorded: Option<(Frames, Vec<Sample>)>,
}

struct Selection {
    filter: Filter,
    aggregates: Arc<Aggregates>,
}

self_cell::self_cell!(
    struct Named {
        owner: Model,
        #[not_covariant]
        dependent: Lookups,
    }
);

/// What is worked out from the model at its first use.
struct Lookups<'p> {
    /// One for each [`Naming`].
    names: [OnceLock<Names<'p>>; 4],
    code: Listings<'p>,
}

impl Profile {
    pub(crate) fn new(
        model: Model,
        input: Input,
        filter: Filter,
        aggregates: Aggregates,
    ) -> Result<Self> {
        if aggregates.needs.callers && depths(&model).iter().any(|&it| it as usize > MAX_DEPTH) {
            return Err(Error::StackTooDeep(MAX_DEPTH));
        }
        Ok(Self::of(model, input, Selection { filter, aggregates: Arc::new(aggregates) }))
    }

    fn of(model: Model, input: Input, opened: Selection) -> Self {
        let named = Named::new(model, |model| Lookups {
            names: Default::default(),
            code: Listings::new(model),
        });
        Self { named, input, opened, latest: Mutex::default(), recorded: None }
    }

    /// The profile with the frames of some modules and functions charged to their callers. A pattern
    /// is a module's name, such as `libc`, or what [`Query::symbols`] takes. Inlined functions can be
    /// hidden if `naming` makes them frames.
    pub fn hide(self, patterns: &[String], naming: Naming) -> Self {
        if patterns.is_empty() {
            return self;
        }
        let (hidden, warnings) = self.with_names(naming, |names, _| {
            let (pattern, warnings) = SymbolPattern::resolve_with_modules(patterns, names);
            let hidden = pattern.map(|pattern| {
                Hidden::new(names, naming, |function| {
                    pattern.matches_module(names.module_label(function.module))
                        || pattern.matches(function)
                })
            });
            (hidden, warnings)
        });
        self.without(hidden, warnings)
    }

    /// The profile with only some kinds of frame. If it holds its samples, this replaces an earlier
    /// choice. Any choice but [`Frames::Mixed`] needs callers.
    pub fn with_frames(mut self, frames: Frames, naming: Naming) -> Self {
        if let Some(aggregates) = self.as_recorded() {
            self.opened.aggregates = Arc::new(aggregates);
            (self.recorded, self.latest) = Default::default();
        }
        if !frames.changes(self.model()) {
            return self;
        }
        let hidden = self.with_names(naming, |names, _| frames.hidden(names, naming));
        let is_managed = self.model().modules.iter().any(|(_, it)| it.kind.is_managed());
        let warning = (!is_managed).then(|| {
            Code::NoMatch.with("the recording has no managed frames; record with --managed")
        });
        let held = &self.opened.aggregates;
        let can_restore = is_managed && held.needs.samples && !held.has_hidden_frames;
        let recorded = can_restore.then(|| (frames, held.samples.clone()));
        let hidden = Some(hidden).filter(|_| is_managed);
        Self { recorded, ..self.without(hidden, warning.into_iter().collect()) }
    }

    /// The sums as they were before frames were chosen, if those can be had.
    fn as_recorded(&self) -> Option<Aggregates> {
        let (opened, (_, samples)) = (&self.opened.aggregates, self.recorded.as_ref()?);
        let mut aggregates = Aggregates::new(opened.needs);
        aggregates.accept(self.model(), samples).ok()?;
        Some(aggregates.finish(opened.unfiltered_samples))
    }

    /// The profile with the dispatch frames that [`Frames::Mixed`] has left out, if it has.
    pub(crate) fn unfolded(&self) -> Option<Self> {
        self.recorded.as_ref().filter(|(frames, _)| *frames == Frames::Mixed)?;
        let (filter, aggregates) = (self.opened.filter.clone(), Arc::new(self.as_recorded()?));
        Some(Self::of(self.model().clone(), self.input.clone(), Selection { filter, aggregates }))
    }

    fn without(self, hidden: Option<Hidden>, warnings: Vec<Diagnostic>) -> Self {
        let Self { named, input, mut opened, .. } = self;
        let mut model = named.into_owner();
        model.add_warnings(warnings);
        // Only a query holds another reference, and none can be running.
        if let Some((hidden, aggregates)) = hidden.zip(Arc::get_mut(&mut opened.aggregates)) {
            hidden.apply(&mut model, aggregates);
        }
        Self::of(model, input, opened)
    }

    /// How much is known of its code: what was asked for, or more if the files held more.
    pub fn detail(&self) -> Detail {
        let held = self.model().symbols.values().map(|symbols| symbols.detail).min();
        self.opened.aggregates.needs.detail.max(held.unwrap_or_default())
    }

    /// Answers a question about the samples.
    pub fn query(&self, query: &Query) -> Result<Answer> {
        if self.holds_only_counts() {
            return Err(Error::OnlyCounts);
        }
        let aggregates = self.select(&query.filter, query.needs())?;
        let mut answer = self
            .with_names(query.naming, |names, code| query::run(query, names, code, &aggregates));
        answer.states.take_if(|_| !self.opened.filter.keeps_all_waits(self.model()));
        Ok(answer)
    }

    /// The counts, with these metrics or groups of metrics. With none, those that the run asked for.
    pub fn counts(&self, metrics: &[String]) -> Result<CountReport> {
        let (analysis, warnings) = analysis_of(self.model(), metrics, &self.input.cpu)?;
        CountReport::new(self.model().clone(), analysis, warnings)
    }

    /// Finds why the run was slow, from its counts or from the samples that pass `filter`.
    pub fn explain(&self, filter: &Filter) -> Result<Explanation> {
        let (aggregates, counted) = (self.select(filter, Explanation::NEEDS)?, self.counted()?);
        Ok(self.with_names(Explanation::NAMING, |names, code| {
            Explanation::new(names, code, &aggregates, filter, &counted)
        }))
    }

    fn counted(&self) -> Result<Counted> {
        if !self.holds_only_counts() {
            return Ok(Counted::default());
        }
        // Most CPUs have no tree, and a file need not say which CPU it is from.
        let report = self.counts(&[Catalog::TOPDOWN.into()]).or_else(|_| self.counts(&[]))?;
        let totals = report.totals().into_iter().filter_map(|it| Some((it.event, it.value?)));
        Ok(Counted { totals: totals.collect(), topdown: report.summary.topdown })
    }

    /// Whether it is the result of counting, which [`Self::counts`] reports on.
    pub fn holds_only_counts(&self) -> bool {
        self.model().holds_only_counts()
    }

    /// What ran, where, and how it ended. There is one run, unless files were merged.
    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.model().runs()
    }

    /// A reader of the source files that answers name.
    pub fn sources(&self) -> SourceLines {
        SourceLines::new(self.input.symbols.sources.clone())
    }

    /// The tables that samples refer to.
    #[doc(hidden)]
    pub fn model(&self) -> &Model {
        self.named.borrow_owner()
    }

    pub(crate) fn input(&self) -> &Input {
        &self.input
    }

    /// One side of a comparison. `name` is what messages call it.
    #[doc(hidden)]
    pub fn snapshot(&self, name: String, naming: Naming) -> Snapshot {
        let tally = &self.opened.aggregates.tally;
        self.with_names(naming, |names, _| {
            let mut warnings = caveats(names, tally, Caveats::default());
            warnings.extend(self.opened.filter.warning());
            Snapshot::new(name, names, &self.opened.aggregates, Diagnostic::messages(&warnings))
        })
    }

    /// All that the HTML report and the extension show, and its warnings. For a page it has
    /// each sample, and the text of source files.
    pub(crate) fn document(
        &self,
        filter: &Filter,
        naming: Naming,
        metrics: &[String],
        is_page: bool,
    ) -> Result<(wperf_render::document::Document, Vec<Diagnostic>)> {
        let needs = if is_page { Document::PAGE_NEEDS } else { Document::NEEDS };
        let (model, aggregates) = (self.model(), self.select(filter, needs)?);
        let read = |file: &SourceFile| {
            let found = self.input.symbols.sources.find(file).map(|source| source.text);
            found.map_err(|it| format!("{}; {}", it.problem.reason, it.problem.remedy))
        };
        let (mut samples, sample_table, mut warnings) = self.with_names(naming, |names, code| {
            let warnings =
                caveats(names, &aggregates.tally, Caveats { lines: true, all_modules: false });
            if !is_page {
                return (Document::new(names, code, &aggregates), None, warnings);
            }
            let (document, table) = Document::for_page(names, code, &aggregates, &read);
            (document, Some(PackedSamples(table)), warnings)
        });
        warnings.extend(filter.warning());
        let of_sharing = samples.sharing.as_ref().and_then(|view| view.warning());
        warnings.extend(of_sharing.map(|message| Code::FormatLimit.with(message)));
        warnings.extend(samples.memory.as_ref().and_then(|_| load_threshold(model)));
        let mut counts = None;
        if let Some(counted) = &model.counts {
            let (analysis, more) = analysis_of(model, metrics, &self.input.cpu)?;
            counts = Some(CountsDocument::new(counted, &analysis));
            let is_new =
                |it: &Diagnostic| model.warnings.iter().all(|own| own.message != it.message);
            warnings.extend(more.into_iter().filter(is_new));
        }
        samples.warnings = Diagnostic::messages(&warnings);
        let commands = Commands::new(&model.run, &self.input.files, filter, Vec::new());
        let findings = findings_json(&self.explain(filter)?, &commands);
        Ok((wperf_render::document::Document { samples, findings, counts, sample_table }, warnings))
    }

    pub(crate) fn with_names<T>(
        &self,
        naming: Naming,
        work: impl for<'a> FnOnce(&'a Names<'a>, &'a Listings<'a>) -> T,
    ) -> T {
        self.named.with_dependent(|model, lookups| {
            let slot = usize::from(naming.inlines) * 2 + usize::from(naming.signatures);
            work(lookups.names[slot].get_or_init(|| Names::new(model, naming)), &lookups.code)
        })
    }

    /// The sums of the samples that pass `filter`.
    pub(crate) fn select(&self, filter: &Filter, needs: Needs) -> Result<Arc<Aggregates>> {
        let (opened, model) = (&self.opened, self.model());
        let read = opened.aggregates.needs;
        if needs.detail > self.detail() || (needs.callers && !read.callers) {
            return Err(Error::SamplesNotKept);
        }
        let needs = Needs { detail: read.detail, callers: read.callers, ..needs };
        let is_all = *filter == opened.filter || (read.samples && *filter == Filter::default());
        if is_all && read.covers(needs) {
            return Ok(opened.aggregates.clone());
        }
        if !read.samples {
            return Err(Error::SamplesNotKept);
        }
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) =
            latest.iter().find(|it| it.filter == *filter && it.aggregates.needs.covers(needs))
        {
            return Ok(known.aggregates.clone());
        }
        let mut aggregates = Aggregates::new(needs);
        aggregates.has_hidden_frames = opened.aggregates.has_hidden_frames;
        let mut filtered = Filtered::new(filter, &mut aggregates);
        for batch in opened.aggregates.samples.chunks(BATCH) {
            filtered.accept(model, batch).map_err(|cause| Error::Backend(cause.into()))?;
        }
        filtered.finish(model)?;
        let aggregates = Arc::new(aggregates.finish(opened.aggregates.unfiltered_samples));
        latest.truncate(MAX_KEPT_SELECTIONS - 1);
        latest.insert(0, Selection { filter: filter.clone(), aggregates: aggregates.clone() });
        Ok(aggregates)
    }
}

/// The number of frames of each stack.
pub(crate) fn depths(model: &Model) -> Vec<u32> {
    let mut depths: Vec<u32> = Vec::with_capacity(model.stacks.len());
    for (_, stack) in model.stacks.iter() {
        depths.push(match stack.caller {
            Caller::Stack(caller) => depths[caller.index()] + 1,
            Caller::Root | Caller::Cut => 1,
        });
    }
    depths
}
