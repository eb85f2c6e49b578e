//! Fills the document from the analysis.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use wperf_profile::symbols::{Detail, SourceFile};
use wperf_profile::{EventId, EventKind, IndexSort, Profile};

use super::index::{self, Index};
use super::model::{
    Activity, ActivityRow, Document, Event, FunctionHits, InstructionHits, LineHits, Tree,
};
use crate::activity;
use crate::aggregates::{Aggregates, Needs};
use crate::cost::Cost;
use crate::functions::{FunctionCost, FunctionTable};
use crate::inclusive::inclusive;
use crate::listings::Listings;
use crate::names::Names;
use crate::operations::view::{self, Selection};
use crate::tally::{EventTally, WholeEvent};
use crate::tree::CallTree;

/// A large program has millions of cache lines, of which the hottest matter.
const MAX_CACHE_LINES: usize = 200;

impl Document {
    /// What must be read and kept to make a document, and the findings that go with it.
    pub const NEEDS: Needs = Needs {
        detail: Detail::Code,
        callers: true,
        activity: true,
        memory: true,
        branches: true,
        sharing: true,
        waits: true,
        addresses: false,
        threads: true,
        samples: false,
    };

    /// The document for the samples in `aggregates`. The warnings are the caller's to fill.
    pub fn new<'a>(names: &'a Names<'a>, code: &'a Listings<'a>, aggregates: &Aggregates) -> Self {
        let event = |index: &mut Index<'a>, event: &WholeEvent| {
            Builder { names, code, index }.event(event, &aggregates.activity)
        };
        Self::assemble(names, code, aggregates, Index::new(names, aggregates), usize::MAX, event).0
    }

    /// The document whose events `describe` makes, and the file behind each of its `files`. SPE's
    /// views get `max_rows` functions.
    pub(super) fn assemble<'a>(
        names: &'a Names<'a>,
        code: &'a Listings<'a>,
        aggregates: &Aggregates,
        mut index: Index<'a>,
        max_rows: usize,
        describe: impl Fn(&mut Index<'a>, &WholeEvent) -> Event,
    ) -> (Self, Vec<&'a SourceFile>) {
        let profile = names.profile();
        let Aggregates { tally, memory, branches, sharing, .. } = aggregates;
        let events =
            tally.split_events(profile).iter().map(|it| describe(&mut index, it)).collect();
        let is_spe = |event: &WholeEvent| profile.events[event.tally.event].kind == EventKind::Spe;
        let spe = tally.whole_events(profile).into_iter().find(is_spe);
        let spe = spe.map(|event| describe(&mut index, &event));
        let threads = index.threads();
        let (modules, files, functions) = index.finish();
        let all = Selection { names, code, max_rows, symbol: None };
        let hottest = Selection { max_rows: MAX_CACHE_LINES, ..all };
        let has_memory = memory.iter().next().is_some();
        let document = Self {
            format: "wperf-profile",
            version: 1,
            runs: profile.runs().map(Into::into).collect(),
            warnings: Vec::new(),
            modules,
            files: files.iter().copied().map(index::file).collect(),
            functions,
            threads,
            events,
            spe,
            memory: has_memory.then(|| view::memory(memory, &all)),
            branches: branches.iter().next().map(|_| view::branches(branches, &all)),
            sharing: has_memory.then(|| view::sharing(sharing, &hottest)),
        };
        (document, files)
    }
}

/// An event with only its totals.
pub(super) fn summary(profile: &Profile, whole: &WholeEvent) -> Event {
    let event = &profile.events[whole.tally.event];
    Event {
        name: whole.name.into(),
        kind: match event.kind {
            EventKind::Overflow => "overflow",
            EventKind::WallClock => "wall_clock",
            EventKind::Spe => "spe",
            EventKind::OffCpu => "off_cpu",
        },
        unit: event.unit.name(),
        period: whole.tally.period(profile),
        samples: whole.tally.total.samples,
        weight: whole.tally.total.weight,
        functions: Vec::new(),
        inclusive_lines: Vec::new(),
        tree: Tree::default(),
        activity: None,
    }
}

struct Builder<'a, 'i> {
    names: &'a Names<'a>,
    code: &'a Listings<'a>,
    index: &'i mut Index<'a>,
}

impl Builder<'_, '_> {
    fn event(&mut self, whole: &WholeEvent, over_time: &activity::Activity) -> Event {
        let tree = CallTree::new(self.names, &whole.tally);
        Event {
            functions: self.functions(&whole.tally),
            inclusive_lines: self.inclusive_lines(&whole.tally),
            tree: self.tree(&tree),
            activity: activity(self.index, over_time, &whole.parts),
            ..summary(self.names.profile(), whole)
        }
    }

    fn inclusive_lines(&mut self, tally: &EventTally) -> Vec<LineHits> {
        let names = self.names;
        let lines_of = |frame| names.chain(frame).filter_map(|at| at.line);
        let mut lines = Vec::from_iter(inclusive(names.profile(), tally, lines_of));
        lines.index_sort_by_key(|&(line, cost)| (Reverse(cost), &line.file.path, line.number));
        let hits = lines.into_iter().map(|(line, Cost { samples, weight })| LineHits {
            at: Some(self.index.line(line)),
            samples,
            weight,
        });
        hits.collect()
    }

    fn functions(&mut self, tally: &EventTally) -> Vec<FunctionHits> {
        let names = self.names;
        let functions_of = |frame| names.chain(frame).map(|at| at.function);
        let mut totals = inclusive(names.profile(), tally, functions_of);
        let mut rows: Vec<_> = (FunctionTable::new(self.names, tally).rows.into_iter())
            .map(|row| (totals.remove(&row.function).unwrap_or_default(), row))
            .collect();
        let mut only_callers: Vec<_> = totals.into_iter().collect();
        only_callers.index_sort_by_key(|&(function, total)| (Reverse(total), function));
        rows.extend(only_callers.into_iter().map(|(function, total)| {
            (total, FunctionCost { function, cost: Cost::default(), frames: Vec::new() })
        }));
        rows.iter().map(|(total, row)| self.function(row, *total)).collect()
    }

    fn function(&mut self, row: &FunctionCost, total: Cost) -> FunctionHits {
        let function = self.index.function(row.function);
        let listing = row.instructions(self.names, self.code);
        self.index.list(row.function, &listing);
        let has_hits = row.has_instruction_hits(self.names);
        let instructions =
            listing.iter().filter(|each| has_hits && each.cost.samples > 0).map(|each| {
                let Cost { samples, weight } = each.cost;
                InstructionHits { address: format!("{:x}", each.address), samples, weight }
            });
        let lines = row.lines(self.names, None).into_iter().map(|each| LineHits {
            at: each.line.map(|line| self.index.line(line)),
            samples: each.cost.samples,
            weight: each.cost.weight,
        });
        FunctionHits {
            function,
            samples: row.cost.samples,
            weight: row.cost.weight,
            total_samples: total.samples,
            total_weight: total.weight,
            lines: lines.collect(),
            instructions: instructions.collect(),
        }
    }

    fn tree(&mut self, calls: &CallTree) -> Tree {
        let mut tree = Tree::default();
        for node in &calls.nodes {
            tree.parent.push(node.parent);
            tree.function.push(node.function.map(|function| self.index.function(function)));
            tree.samples.push(node.total.samples);
            tree.weight.push(node.total.weight);
        }
        tree
    }
}

fn activity(index: &Index, over_time: &activity::Activity, events: &[EventId]) -> Option<Activity> {
    let mut threads = BTreeMap::<_, activity::Buckets>::new();
    for ((_, thread), buckets) in over_time.rows.iter().filter(|(key, _)| events.contains(&key.0)) {
        threads.entry(*thread).or_default().merge(buckets, 1);
    }
    let mut rows: Vec<_> = (threads.into_iter())
        .map(|(thread, buckets)| ActivityRow {
            thread: index.thread(thread),
            first_bucket: buckets.first as u32,
            samples: buckets.samples,
        })
        .collect();
    rows.index_sort_by_key(|row| Reverse(row.samples.iter().sum::<u64>()));
    (!rows.is_empty()).then_some(Activity { bucket_width: over_time.bucket_width, rows })
}
