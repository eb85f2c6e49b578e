//! The view of waits. Times are in nanoseconds.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use wperf_profile::{
    Code, Diagnostic, EventKind, IndexSort, Profile, StackId, ThreadId, Wait, WaitKind, Waker,
};

use super::sites::Site;
pub use super::sums::WaitCost;
use super::sums::{Key, WaitSums};
use crate::filter::Filter;
use crate::location::SourceLocation;
use crate::names::{FunctionId, Line, Names};
use crate::pattern::SymbolPattern;

/// A thread is idle if it waits for work for this many percent of the time, less that with no core.
const IDLE_PERCENT: u64 = 95;

/// Where threads wait.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct WaitsView {
    /// From the start of the first thread to the end of the last, summed over merged runs.
    pub elapsed: u64,
    /// How the time of the threads that are not idle divides.
    pub time: TimeSplit,
    /// Every thread, in order of start.
    pub threads: Vec<ThreadTimes>,
    /// Where the threads that are not idle wait, longest total first.
    pub places: Vec<WaitPlace>,
    /// The same for the idle threads.
    pub idle_places: Vec<WaitPlace>,
}

/// How some threads spent their time.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TimeSplit {
    /// All of it.
    pub total: u64,
    /// The part on a core. It is not known where a filter leaves some waits out.
    pub running: Option<u64>,
    /// The part in each kind of wait.
    pub waiting: BTreeMap<WaitKind, u64>,
}

/// A thread, under its last name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WaitingThread {
    /// Its process's ID.
    pub pid: u32,
    /// Its ID.
    pub tid: u32,
    /// Its name, or nothing.
    pub name: String,
}

/// How one thread spent its time.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ThreadTimes {
    /// The thread.
    pub thread: WaitingThread,
    /// Whether it did little but wait for work. A run's first thread never is.
    pub is_idle: bool,
    /// Its time.
    pub time: TimeSplit,
}

/// The waits of one kind, at one line and call path of the program.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WaitPlace {
    /// What sort of thing was waited for.
    pub kind: WaitKind,
    /// The waits.
    pub cost: WaitCost,
    /// The program's functions, from the one that waits to the outermost.
    pub stack: Vec<String>,
    /// The line in the first of them.
    pub location: Option<SourceLocation>,
    /// The system's function that it called, such as `pthread_mutex_lock:libc.so.6`.
    pub call: Option<String>,
    /// What was waited for, where that is known, longest total first.
    pub objects: Vec<WaitedObject>,
    /// Who ended the waits, where that is known, longest total first.
    pub wakers: Vec<WakerRow>,
    /// For the waits whose stacks were missed: where the same threads were caught in brief waits,
    /// most often first. Those are a random sample of them.
    pub sampled: Vec<BriefWaits>,
}

/// A place at which waits were caught that were too brief to be caught for sure.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BriefWaits {
    /// What sort of thing was waited for.
    pub kind: WaitKind,
    /// The program's functions, innermost first.
    pub stack: Vec<String>,
    /// The line in the first of them.
    pub location: Option<SourceLocation>,
    /// How many were caught.
    pub count: u64,
}

/// A lock, a file or a peer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WaitedObject {
    /// Its variable, address, path or peer.
    pub name: String,
    /// The waits for it.
    pub cost: WaitCost,
}

/// A place in a thread from which waits were ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WakerRow {
    /// The thread.
    pub thread: WaitingThread,
    /// The program's functions, innermost first.
    pub stack: Vec<String>,
    /// The line in the first of them.
    pub location: Option<SourceLocation>,
    /// The waits that it ended.
    pub cost: WaitCost,
}

/// A run, and a thread's process and ID in it.
type TaskKey = (u16, u32, u32);
type Path = Vec<Option<FunctionId>>;

/// The waits of one [`Key`].
struct Group<'a> {
    task: Option<TaskKey>,
    site: &'a Site<'a>,
    kind: WaitKind,
    wait: Option<&'a Wait>,
    cost: WaitCost,
    /// How many of them were brief.
    brief: u64,
}

pub(crate) fn view<'a>(
    names: &'a Names<'a>,
    sums: &WaitSums,
    filter: &Filter,
    pattern: Option<&SymbolPattern>,
    max_rows: usize,
) -> (WaitsView, Option<Diagnostic>) {
    let profile = names.profile();
    if !profile.events.since(0).any(|event| event.kind == EventKind::OffCpu) {
        let message = "the recording has no waits; record with --off-cpu to get them";
        return (WaitsView::default(), Some(Code::FormatLimit.with(message)));
    }
    let mut costs = Vec::from_iter(sums.costs.iter().map(|(&key, &cost)| (key, cost)));
    costs.index_sort_by_key(|&(key, cost)| (Reverse(cost.total), key));
    let wait_of = |key: Key| key.wait.map(|wait| &profile.waits[wait]);
    let (mut sites, mut known_kinds) = (FxHashMap::default(), FxHashMap::default());
    for &(key, _) in &costs {
        let waker = wait_of(key).and_then(|wait| wait.waker).map(|waker| waker.stack);
        for stack in [key.stack].into_iter().chain(waker) {
            sites.entry(stack).or_insert_with(|| Site::of(names, stack));
        }
        // A stack that the kernel copied comes with no reason, but other waits there may have one.
        if let Some(wait) = wait_of(key)
            && !matches!(wait.kind, WaitKind::Unknown | WaitKind::Runnable)
            && !sites[&key.stack].system.is_empty()
        {
            known_kinds.entry(key.stack).or_insert(wait.kind);
        }
    }
    let group = |&(key, cost): &(Key, WaitCost)| {
        let (site, wait) = (&sites[&key.stack], wait_of(key));
        let kind = wait.map(|wait| wait.kind).filter(|&kind| kind != WaitKind::Unknown);
        let kind = site.kind(kind.or(known_kinds.get(&key.stack).copied()).unwrap_or_default());
        let task = key.thread.map(|id| task_key(profile, key.run, id));
        Group { task, site, kind, wait, cost, brief: sums.brief.get(&key).copied().unwrap_or(0) }
    };
    let groups: Vec<Group> = costs.iter().map(group).collect();

    let lives = lives(profile, sums, filter);
    let threads = thread_times(profile, &lives, &groups, filter.keeps_all_waits(profile));
    let is_idle =
        |group: &Group| group.task.and_then(|it| threads.get(&it)).is_some_and(|it| it.is_idle);
    let is_shown = |group: &Group| {
        let mut functions = group.site.path.iter().flatten().chain(&group.site.system);
        pattern.is_none_or(|pattern| functions.any(|&id| pattern.matches(names.function(id))))
    };
    let [places, idle_places] = [false, true].map(|idle| {
        let chosen = groups.iter().filter(|group| is_idle(group) == idle && is_shown(group));
        places(names, &sites, chosen, max_rows)
    });
    let mut time = TimeSplit::default();
    for thread in threads.values().filter(|thread| !thread.is_idle) {
        time.total = time.total.saturating_add(thread.time.total);
        time.running = thread.time.running.map(|it| it.saturating_add(time.running.unwrap_or(0)));
        thread.time.waiting.iter().for_each(|(&kind, &waited)| time.add(kind, waited));
    }
    let mut threads = Vec::from_iter(threads);
    threads.index_sort_by_key(|(task, _)| (task.0, lives[task].extent.start));
    let threads = threads.into_iter().map(|(_, times)| times).collect();
    (WaitsView { elapsed: elapsed(&lives), time, threads, places, idle_places }, None)
}

impl TimeSplit {
    fn add(&mut self, kind: WaitKind, time: u64) {
        let sum = self.waiting.entry(kind).or_default();
        *sum = sum.saturating_add(time);
    }
}

fn task_key(profile: &Profile, run: u16, thread: ThreadId) -> TaskKey {
    (run, profile.threads[thread].pid, profile.threads[thread].tid)
}

fn describe(profile: &Profile, thread: ThreadId) -> WaitingThread {
    let thread = &profile.threads[thread];
    WaitingThread { pid: thread.pid, tid: thread.tid, name: thread.name.clone() }
}

/// The part of a thread's life that passes the filter.
struct Life {
    thread: ThreadId,
    extent: Range<u64>,
    /// Less than the extent if the system used the ID twice.
    time: u64,
}

fn lives(profile: &Profile, sums: &WaitSums, filter: &Filter) -> BTreeMap<TaskKey, Life> {
    let add = |lives: &mut BTreeMap<TaskKey, Life>, run, thread, extent: Range<u64>| {
        let extent = filter.clip(extent);
        if !extent.is_empty() {
            let new = Life { thread, extent: extent.clone(), time: 0 };
            let life = lives.entry(task_key(profile, run, thread)).or_insert(new);
            life.thread = life.thread.max(thread);
            life.extent = life.extent.start.min(extent.start)..life.extent.end.max(extent.end);
            life.time = life.time.saturating_add(extent.end - extent.start);
        }
    };
    let (mut lives, mut unfinished) = (BTreeMap::new(), BTreeMap::new());
    for span in
        profile.thread_spans.iter().filter(|it| filter.keeps_thread(&profile.threads[it.thread]))
    {
        add(&mut lives, span.run, span.thread, span.start..span.end);
    }
    for (&(run, thread), extent) in &sums.extents {
        add(&mut unfinished, run, thread, extent.clone());
    }
    unfinished.append(&mut lives);
    unfinished
}

fn elapsed(lives: &BTreeMap<TaskKey, Life>) -> u64 {
    let mut runs = BTreeMap::<u16, Range<u64>>::new();
    for (task, Life { extent, .. }) in lives {
        let run = runs.entry(task.0).or_insert(extent.clone());
        *run = run.start.min(extent.start)..run.end.max(extent.end);
    }
    runs.values().map(|run| run.end - run.start).fold(0, u64::saturating_add)
}

fn thread_times(
    profile: &Profile,
    lives: &BTreeMap<TaskKey, Life>,
    groups: &[Group],
    has_all_waits: bool,
) -> BTreeMap<TaskKey, ThreadTimes> {
    let mut waits = FxHashMap::<TaskKey, (TimeSplit, u64)>::default();
    for group in groups {
        let Some(task) = group.task else { continue };
        let (time, for_work) = waits.entry(task).or_default();
        time.add(group.kind, group.cost.total);
        if group.site.waits_for_work(group.kind) {
            *for_work = for_work.saturating_add(group.cost.total);
        }
    }
    let mut firsts = BTreeMap::new();
    for (task, life) in lives {
        let first = firsts.entry(task.0).or_insert((life.extent.start, *task));
        *first = (life.extent.start, *task).min(*first);
    }
    let times = |(task, life): (&TaskKey, &Life)| {
        let (mut time, for_work) = waits.remove(task).unwrap_or_default();
        let waited = time.waiting.values().copied().fold(0, u64::saturating_add);
        time.total = life.time.max(waited);
        time.running = has_all_waits.then_some(time.total - waited);
        let with_core = time.total - time.waiting.get(&WaitKind::Runnable).unwrap_or(&0);
        let is_idle = for_work > with_core / 100 * IDLE_PERCENT && firsts[&task.0].1 != *task;
        (*task, ThreadTimes { thread: describe(profile, life.thread), is_idle, time })
    };
    lives.iter().map(times).collect()
}

fn places<'a>(
    names: &Names,
    sites: &FxHashMap<StackId, Site>,
    groups: impl Iterator<Item = &'a Group<'a>>,
    max_rows: usize,
) -> Vec<WaitPlace> {
    let place_key = |group: &&'a Group<'a>| -> Option<(WaitKind, &Path, Option<Line>)> {
        Some((group.kind, &group.site.path, group.site.line))
    };
    let stack = |site: &Site| site.path.iter().rev().map(|&it| names.symbol(it).into()).collect();
    let all = Vec::from_iter(groups);
    let sampled = |missed: &[&Group]| {
        let tasks: FxHashSet<_> = missed.iter().map(|group| group.task).collect();
        let caught = all.iter().copied().filter(|it| {
            it.brief > 0
                && it.site.is_seen
                && it.kind != WaitKind::Runnable
                && tasks.contains(&it.task)
        });
        let mut places =
            Vec::from_iter(ranked(caught, place_key).into_iter().map(|(_, of)| BriefWaits {
                kind: of[0].kind,
                stack: stack(of[0].site),
                location: of[0].site.line.map(Into::into),
                count: of.iter().map(|group| group.brief).sum(),
            }));
        places.index_sort_by_key(|place| Reverse(place.count));
        places
    };
    let place = |(cost, groups): (WaitCost, Vec<&'a Group<'a>>)| {
        let Group { site, kind, .. } = *groups[0];
        let object =
            |group: &&'a Group<'a>| group.wait.map(|it| &it.object).filter(|it| !it.is_empty());
        let objects = ranked(groups.iter().copied(), object)
            .into_iter()
            .filter_map(|(cost, of)| Some(WaitedObject { name: object(&of[0])?.clone(), cost }));
        let waker = |group: &&'a Group<'a>| group.wait?.waker;
        let waker_key = |group: &&'a Group<'a>| {
            waker(group)
                .map(|Waker { thread, stack }| (thread, &sites[&stack].path, sites[&stack].line))
        };
        let wakers =
            ranked(groups.iter().copied(), waker_key).into_iter().filter_map(|(cost, of)| {
                let waker = waker(&of[0])?;
                let (thread, site) =
                    (describe(names.profile(), waker.thread), &sites[&waker.stack]);
                Some(WakerRow {
                    thread,
                    stack: stack(site),
                    location: site.line.map(Into::into),
                    cost,
                })
            });
        WaitPlace {
            kind,
            cost,
            stack: stack(site),
            location: site.line.map(Into::into),
            call: site.system.first().map(|&call| names.symbol(Some(call)).into()),
            objects: objects.take(max_rows).collect(),
            wakers: wakers.take(max_rows).collect(),
            sampled: match site.is_seen || kind != WaitKind::Unknown {
                true => Vec::new(),
                false => sampled(&groups),
            },
        }
    };
    ranked(all.iter().copied(), place_key).into_iter().take(max_rows).map(place).collect()
}

/// The groups that share each key, with their sum, longest total first.
fn ranked<'a, K: Eq + std::hash::Hash>(
    groups: impl Iterator<Item = &'a Group<'a>>,
    key: impl Fn(&&'a Group<'a>) -> Option<K>,
) -> Vec<(WaitCost, Vec<&'a Group<'a>>)> {
    let mut sums = indexmap::IndexMap::<K, (WaitCost, Vec<_>)>::new();
    for group in groups {
        let Some(key) = key(&group) else { continue };
        let (cost, members) = sums.entry(key).or_default();
        *cost += group.cost;
        members.push(group);
    }
    let mut ranked = Vec::from_iter(sums.into_values());
    ranked.index_sort_by_key(|(cost, _)| Reverse(cost.total));
    ranked
}
