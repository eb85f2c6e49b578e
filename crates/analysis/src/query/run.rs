//! Answers a query from the sums of the samples that passed its filter.

use std::cmp::Reverse;

use wperf_profile::symbols::Detail;
use wperf_profile::{Code, Diagnostic, Event, IndexSort};

use super::answer::{Activity, AddressRow, Answer, EventRows, Row};
use super::functions::Functions;
use super::groups::Groups;
use super::request::{Query, View};
use crate::aggregates::Aggregates;
use crate::caveats::{Caveats, caveats};
use crate::listings::Listings;
use crate::names::Names;
use crate::operations::view::{self, OperationView, Selection};
use crate::outline::Outline;
use crate::pattern::SymbolPattern;
use crate::tally::{EventTally, WholeEvent};
use crate::tree::CallTree;
use crate::{thread_states, waits};

const MAX_BUSIEST: usize = 5;

/// Answers `query`. `aggregates` must be of the samples that its filter keeps, and cover its needs.
pub fn run<'a>(
    query: &'a Query,
    names: &'a Names<'a>,
    code: &'a Listings<'a>,
    aggregates: &Aggregates,
) -> Answer {
    let (profile, tally) = (names.profile(), &aggregates.tally);
    let (pattern, unmatched) = SymbolPattern::resolve(
        &query.symbols,
        names,
        query.uses_callers() || aggregates.has_hidden_frames,
    );
    let pattern = query.function.as_deref().map(SymbolPattern::exactly).or(pattern);
    let pattern = pattern.as_ref();
    let events = match query.split_spe {
        true => tally.split_events(profile),
        false => tally.whole_events(profile),
    };
    let event_rows = |event: &WholeEvent| {
        let groups = Groups { names, query, pattern, event };
        let (total, first) = (event.tally.total, &profile.events[event.tally.event]);
        let mut rows = match query.view {
            View::Functions => Functions { names, code, query, pattern }.rows(&event.tally),
            View::Tree | View::Callers => tree_rows(query, names, pattern, &event.tally),
            View::Processes => groups.processes(aggregates),
            View::Threads => groups.threads(aggregates),
            View::Modules => groups.modules(),
            View::Files => groups.files(),
            View::Lines => groups.lines(),
            View::Memory | View::Branches | View::Sharing | View::Waits => Vec::new(),
        };
        let is_of_tasks = matches!(query.view, View::Processes | View::Threads);
        let mut busiest = match profile.run.system_wide && !is_of_tasks {
            true => groups.processes(aggregates),
            false => Vec::new(),
        };
        busiest.truncate(MAX_BUSIEST);
        rows.iter_mut()
            .chain(&mut busiest)
            .for_each(|row| row.percent = row.cost.percent_of(total));
        EventRows {
            event: Event { name: event.name.into(), ..first.clone() },
            period: event.tally.period(profile),
            total,
            rows,
            activity: Activity {
                bucket_width: aggregates.activity.bucket_width,
                samples: aggregates.activity.of_events(&event.parts),
            },
            busiest,
            addresses: if query.verbose { addresses(names, &event.tally) } else { Vec::new() },
        }
    };
    let selection = Selection { names, code, max_rows: query.max_rows, symbol: pattern };
    let operations = match query.view {
        View::Memory => Some(OperationView::Memory(view::memory(&aggregates.memory, &selection))),
        View::Branches => {
            Some(OperationView::Branches(view::branches(&aggregates.branches, &selection)))
        }
        View::Sharing => {
            Some(OperationView::Sharing(view::sharing(&aggregates.sharing, &selection)))
        }
        _ => None,
    };

    let view_waits =
        || waits::view(names, &aggregates.waits, &query.filter, pattern, query.max_rows);
    let (waits, no_waits) = (query.view == View::Waits).then(view_waits).unzip();

    let has_states =
        query.activity && !profile.thread_spans.is_empty() && query.filter.keeps_all_waits(profile);
    let states =
        has_states.then(|| thread_states::of(profile, &aggregates.activity, &query.filter));

    // The lines of a wait's innermost frame, which is the system's, are not shown.
    let options =
        Caveats { lines: query.shows_lines() && waits.is_none(), all_modules: query.verbose };
    let mut warnings = caveats(names, tally, options);
    warnings.extend(query.filter.warning());
    warnings.extend(why_empty(query, names, aggregates).map_or(unmatched, Vec::from_iter));
    warnings.extend(no_waits.flatten());
    warnings.extend(unused_options(query));
    warnings.extend(operations.as_ref().and_then(OperationView::warning));
    warnings.extend(view::load_threshold(profile).filter(|_| query.view == View::Memory));
    Answer {
        events: events.iter().map(event_rows).collect(),
        operations,
        waits,
        states,
        samples: tally.sample_count(),
        unfiltered_samples: aggregates.unfiltered_samples,
        warnings,
    }
}

fn tree_rows(
    query: &Query,
    names: &Names,
    focus: Option<&SymbolPattern>,
    event: &EventTally,
) -> Vec<Row> {
    let outline = Outline {
        focus,
        max_roots: query.max_rows,
        max_depth: query.max_depth,
        min_percent: query.min_percent,
    };
    let tree = CallTree::new(names, event);
    let rows = match query.view {
        View::Callers => outline.callers(names, &tree),
        _ => outline.callees(names, &tree),
    };
    let rows = rows.into_iter().map(|row| Row {
        name: names.symbol(row.function).into(),
        depth: row.depth,
        cost: row.total,
        own: row.own,
        function: row.function,
        ..Row::default()
    });
    rows.collect()
}

fn addresses(names: &Names, event: &EventTally) -> Vec<AddressRow> {
    let mut rows: Vec<_> = (event.addresses.iter())
        .map(|(&(at, frame), &samples)| {
            (Reverse(samples), at.0, names.symbol(Some(names.owner(frame))))
        })
        .collect();
    rows.index_sort();
    (rows.into_iter())
        .map(|(samples, address, symbol)| AddressRow {
            address,
            samples: samples.0,
            symbol: symbol.into(),
        })
        .collect()
}

/// `Some` if the answer has less in it than the user expects, with the reason unless it is given.
fn why_empty(query: &Query, names: &Names, aggregates: &Aggregates) -> Option<Option<Diagnostic>> {
    let (profile, all) = (names.profile(), aggregates.unfiltered_samples);
    if all == 0 {
        // A back end knows better why, and has said so.
        let is_unexplained = profile.warnings.is_empty();
        return Some(
            is_unexplained.then(|| Code::FewSamples.with("the recording holds no samples")),
        );
    }
    if aggregates.tally.sample_count() == 0 && aggregates.branches.iter().next().is_none() {
        return Some(Some(
            Code::NoMatch.with(format!("none of the {all} samples passes the filters")),
        ));
    }
    ((query.uses_callers() || aggregates.has_hidden_frames)
        && !profile.runs().any(|run| run.call_stacks))
    .then(|| {
        Some(Code::CutStacks.with("the recording has no call stacks; record with -g to get them"))
    })
}

fn unused_options(query: &Query) -> impl Iterator<Item = Diagnostic> {
    let view = query.view;
    let has_instructions = view == View::Functions || view.is_of_operations();
    let is_of_tasks = matches!(view, View::Processes | View::Threads);
    [
        (query.detail == Detail::Code && !has_instructions)
            .then_some("this view has no instructions; leave out --view to see them"),
        (is_of_tasks && !query.symbols.is_empty()).then_some(
            "this view has no functions, so --symbol was ignored; --module chooses samples",
        ),
        (view.is_of_operations() && query.inclusive)
            .then_some("this view is of single instructions, so --inclusive was ignored"),
    ]
    .into_iter()
    .flatten()
    .map(|message| Code::RequestAdjusted.with(message))
}
