//! The rows of processes, threads, modules, files and lines.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::Hash;

use rustc_hash::FxHashMap;
use wperf_profile::{IndexSort, Profile, ThreadId};

use super::answer::{Row, Task};
use super::request::Query;
use crate::aggregates::Aggregates;
use crate::cost::Cost;
use crate::inclusive::inclusive;
use crate::names::{Location, Names};
use crate::pattern::SymbolPattern;
use crate::tally::WholeEvent;

const UNKNOWN: &str = "unknown";

pub struct Groups<'a> {
    pub names: &'a Names<'a>,
    pub query: &'a Query,
    pub pattern: Option<&'a SymbolPattern>,
    pub event: &'a WholeEvent<'a>,
}

impl<'a> Groups<'a> {
    pub fn modules(&self) -> Vec<Row> {
        let names = self.names;
        let label = |at: Location| names.module_label(names.function(at.function).module);
        self.by_location(label, |label| named(if label.is_empty() { UNKNOWN } else { label }))
    }

    /// Code that has no line is gathered by module, so that the rows still add up.
    pub fn files(&self) -> Vec<Row> {
        let names = self.names;
        let file = |at: Location<'a>| {
            let module = || names.module_label(names.function(at.function).module);
            at.line.map(|line| line.file.path.as_str()).ok_or_else(module)
        };
        self.by_location(file, |file| match file {
            Ok(path) => named(path),
            Err("") => named(UNKNOWN),
            Err(module) => named(&format!("{UNKNOWN}:{module}")),
        })
    }

    pub fn lines(&self) -> Vec<Row> {
        self.by_location(
            |at| at,
            |at| Row {
                function: Some(at.function),
                location: at.line.map(Into::into),
                ..named(&self.names.function(at.function).symbol)
            },
        )
    }

    fn by_location<K: Copy + Eq + Hash>(
        &self,
        key: impl Fn(Location<'a>) -> K,
        row: impl Fn(K) -> Row,
    ) -> Vec<Row> {
        let (names, profile, tally) = (self.names, self.names.profile(), &self.event.tally);
        let matching = self.pattern.map(|pattern| pattern.matching(names));
        let is_wanted =
            |at: &Location| matching.as_ref().is_none_or(|all| all[at.function.index()]);
        let mut own = FxHashMap::<K, Cost>::default();
        for (frame, cost) in tally.leaves(profile) {
            if let Some(at) = Some(names.location(frame)).filter(is_wanted) {
                *own.entry(key(at)).or_default() += cost;
            }
        }
        let totals = self.query.inclusive.then(|| {
            inclusive(profile, tally, |frame| names.chain(frame).filter(is_wanted).map(&key))
        });
        let rows = (totals.as_ref().unwrap_or(&own).iter()).map(|(key, &cost)| Row {
            cost,
            own: own.get(key).copied().unwrap_or_default(),
            ..row(*key)
        });
        self.ranked(rows.collect())
    }

    pub fn processes(&self, aggregates: &Aggregates) -> Vec<Row> {
        self.tasks(aggregates, false)
    }

    pub fn threads(&self, aggregates: &Aggregates) -> Vec<Row> {
        self.tasks(aggregates, true)
    }

    /// An ID has a row for each program that ran under it. A task that was only renamed has one row,
    /// under its last name, where its command line shows that.
    fn tasks(&self, aggregates: &Aggregates, by_thread: bool) -> Vec<Row> {
        let profile = self.names.profile();
        let last_names: BTreeMap<_, _> = (profile.threads.iter())
            .filter_map(|(_, thread)| Some((thread.process?, &thread.process_name)))
            .collect();
        let mut tasks = BTreeMap::<_, (Option<ThreadId>, Cost)>::new();
        let costs = aggregates.threads.iter().filter(|(key, _)| self.event.parts.contains(&key.0));
        for (&(_, run, thread), &cost) in costs {
            let ids = thread.map(|id| &profile.threads[id]);
            let ids = ids.map(|thread| {
                let program = thread.process.map_or(&thread.process_name, |it| last_names[&it]);
                (run, thread.pid, by_thread.then_some(thread.tid), program)
            });
            let (latest, sum) = tasks.entry(ids).or_default();
            *latest = thread.max(*latest);
            *sum += cost;
        }
        let rows = tasks.into_iter().map(|(ids, (latest, cost))| {
            let row = ids.zip(latest).map(|((run, _, tid, _), id)| task_row(profile, run, id, tid));
            Row { cost, own: cost, ..row.unwrap_or_else(|| named(UNKNOWN)) }
        });
        self.ranked(rows.collect())
    }

    fn ranked(&self, mut rows: Vec<Row>) -> Vec<Row> {
        fn rank(row: &Row) -> impl Ord {
            let line = row.location.as_ref().map(|at| (&at.file.path, at.number));
            (Reverse(row.cost), row.own, &row.name, line)
        }
        rows.index_sort_by(|a, b| rank(a).cmp(&rank(b)));
        rows.truncate(self.query.max_rows);
        rows
    }
}

fn task_row(profile: &Profile, run: u16, id: ThreadId, tid: Option<u32>) -> Row {
    let thread = &profile.threads[id];
    let process_name = thread.process_name.clone();
    let command =
        thread.process.map(|it| profile.processes[it].command.clone()).unwrap_or_default();
    let task = Task { run, pid: thread.pid, tid, process_name, command };
    let name = if tid.is_some() { &thread.name } else { &thread.process_name };
    Row { task: Some(task), ..named(name) }
}

fn named(name: &str) -> Row {
    Row { name: name.into(), ..Row::default() }
}
