//! All that the rules know of a run, and the evidence that several of them give.

use std::cmp::Reverse;
use std::hash::Hash;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashSet};
use wperf_profile::{EventKind, FrameId, IndexSort, ModuleKind, Profile, ThreadId};

use super::code::Block;
use super::finding::{Evidence, Finding, FindingCode, NextStep};
use super::frames::Frames;
use super::known::{self, Work};
use super::stacks::{Events, Stack};
use super::time::Time;
use crate::aggregates::Aggregates;
use crate::cost::Cost;
use crate::counts::Topdown;
use crate::filter::Filter;
use crate::listings::Listings;
use crate::names::{Line, Location, Names};
use crate::number::with_commas;
use crate::query::View;
use crate::waits::WaitPlace;

/// With fewer samples, a share is uncertain by more than ten points.
pub const MIN_SAMPLES: u64 = 100;
/// Ticks that were not sampled stand in for only so many times those that were.
const MAX_STRETCH: f64 = 5.0;
/// The most places that a finding lists.
pub const MAX_PLACES: usize = 3;
/// A place with a smaller share is not listed, unless it is the first.
const MIN_PLACE_PERCENT: f64 = 1.0;
/// A thread with a smaller share of the samples is not busy.
const MIN_BUSY_PERCENT: f64 = 5.0;

/// What was counted rather than sampled.
#[derive(Debug, Default)]
pub struct Counted {
    /// Each event's name and count.
    pub totals: Vec<(String, u64)>,
    /// The top-down tree, if its events were counted.
    pub topdown: Option<Topdown>,
}

impl Counted {
    /// The counts of the events that have one of `names`, each after its PMU and modifiers.
    fn named(&self, names: &'static str) -> impl Iterator<Item = (String, u64)> {
        self.totals.iter().filter_map(move |(name, count)| {
            let (own, rest): (Vec<_>, Vec<_>) =
                name.split(['/', ':']).partition(|part| known::matches(names, part));
            (!own.is_empty()).then(|| (rest.concat(), *count))
        })
    }

    /// The count of the event that has one of `names`, with any PMU and modifiers.
    pub(super) fn total(&self, names: &'static str) -> Option<u64> {
        self.named(names).map(|it| it.1).max()
    }

    /// The counts of an event and of its `base`, from one kind of core and one mode. A kind that
    /// hardly ran has counts that are mostly scaling, so the pair with the lowest rate is given.
    pub(super) fn rate(&self, names: &'static str, base: &'static str) -> Option<(u64, u64)> {
        let is_alone = self.named(base).count() == 1 && self.named(names).count() == 1;
        let pairs = self.named(base).filter(|it| it.1 > 0).filter_map(|(scope, base)| {
            Some((self.named(names).find(|it| is_alone || it.0 == scope)?.1, base))
        });
        let rate = |&(count, base): &(u64, u64)| count as f64 / base as f64;
        pairs.min_by(|a, b| rate(a).total_cmp(&rate(b)))
    }
}

/// All that the rules know of a run.
pub struct Subject<'a> {
    pub profile: &'a Profile,
    pub names: &'a Names<'a>,
    pub code: &'a Listings<'a>,
    pub aggregates: &'a Aggregates,
    pub counted: &'a Counted,
    pub events: Events,
    pub stacks: Vec<Stack<'a>>,
    /// The cost of all the stacks.
    pub total: Cost,
    /// The hottest functions' code.
    pub blocks: Vec<Block<'a>>,
    pub frames: Frames<'a>,
    pub time: Time,
}

impl<'a> Subject<'a> {
    pub fn new(
        names: &'a Names<'a>,
        code: &'a Listings<'a>,
        aggregates: &'a Aggregates,
        filter: &Filter,
        counted: &'a Counted,
    ) -> Self {
        let profile = names.profile();
        let events = Events::choose(profile, &aggregates.tally);
        let blocks = Block::hottest(profile, code, events.user_frames(profile).into_iter());
        let frames = Frames::new(names, &blocks, has_rivals(profile, aggregates, &events));
        let stacks = events.stacks(profile, &frames);
        let total = stacks.iter().map(|it| it.cost).sum();
        let clock = counted.total("task-clock cpu-clock");
        let time = Time::new(names, aggregates, filter, (&events, total), clock);
        Self {
            profile,
            names,
            code,
            aggregates,
            counted,
            events,
            stacks,
            total,
            blocks,
            frames,
            time,
        }
    }

    /// Whether shares are certain enough. The ticks that fell in the kernel count too.
    pub fn has_enough_samples(&self) -> bool {
        let stretch = (self.time.on_cpu() / self.time.sampled.max(1.0)).min(MAX_STRETCH);
        self.total.samples as f64 * stretch >= MIN_SAMPLES as f64
    }

    /// Whether all that ran was sampled. Another tool's file may show it only by the idle thread.
    pub fn is_system_wide(&self) -> bool {
        self.profile.run.system_wide || self.may_hold_idle_cores()
    }

    /// Whether the idle thread has samples, or a whole system's samples do not say whose they are.
    pub fn may_hold_idle_cores(&self) -> bool {
        let threads = threads(self.aggregates, &self.events);
        threads.iter().any(|it| self.profile.threads[it.0].tid == 0)
            || self.profile.run.system_wide && threads.is_empty()
    }

    /// Whether nothing tells how much time in the kernel the samples leave out.
    fn lacks_kernel_time(&self) -> bool {
        let run = &self.profile.run;
        run.backend == "perf_event" && !run.kernel_mode && !self.time.is_charged()
    }

    pub fn has_stacks(&self) -> bool {
        self.profile.runs().any(|run| run.call_stacks)
    }

    /// The share of the run's time that some samples stand for.
    pub fn percent(&self, cost: Cost) -> f64 {
        cost.percent_of(self.total) * self.time.sampled / self.time.total()
    }

    pub fn doing(&self, work: Work) -> impl Iterator<Item = &Stack<'a>> + Clone {
        self.stacks.iter().filter(move |it| it.work == work)
    }

    /// The samples of one sort of work. If there are too few in all, there are none.
    pub fn cost_of(&self, work: Work) -> Cost {
        self.doing(work).filter(|_| self.has_enough_samples()).map(|it| it.cost).sum()
    }

    /// A finding whose share is of the run's time, with no evidence or advice yet.
    pub fn finding(&self, code: FindingCode, percent: f64, title: impl Into<String>) -> Finding {
        let basis = match &self.events.first {
            event if event.kind == EventKind::Spe => "sampled operations".into(),
            event if !self.events.measure_time => format!("samples of {}", event.name),
            _ if self.time.off_cpu() > self.time.total() / 100.0 => "the time".into(),
            _ if self.lacks_kernel_time() => "CPU time outside the kernel".into(),
            _ => "CPU time".into(),
        };
        let (evidence, next) = (Vec::new(), NextStep::Annotate(None));
        Finding { code, title: title.into(), percent, basis, evidence, advice: "", next }
    }

    pub fn evidence(&self, at: Location, cost: Cost, detail: impl Into<String>) -> Evidence {
        Evidence {
            function: Some(self.names.function(at.function).symbol.clone()),
            location: at.line.map(Into::into),
            percent: Some(self.percent(cost)),
            detail: detail.into(),
        }
    }

    /// The function that the linker saw at `frame`, and its line.
    pub fn outermost(&self, frame: FrameId) -> Location<'a> {
        self.names.chain(frame).next().unwrap_or_else(|| self.names.location(frame))
    }

    /// The functions that `stacks` were sampled in.
    pub fn functions<'s>(&self, stacks: impl Iterator<Item = &'s Stack<'s>>) -> Vec<Evidence> {
        let functions = ranked(stacks.map(|it| (self.outermost(it.leaf).function, it.cost)));
        let evidence =
            |(function, cost)| self.evidence(Location { function, line: None }, cost, "");
        shortlist(functions.into_iter().map(evidence))
    }

    /// The program's lines that cause some `work`, with what each calls. Without stacks, those are
    /// the calls in its hottest functions.
    pub fn callers(&self, work: Work) -> Vec<Evidence> {
        let placed = || self.doing(work).filter_map(|it| Some((it.own?, it)));
        let caller = |(at, cost)| {
            let entries = placed().filter(|it| it.0 == at).filter_map(|(_, stack)| {
                let function = self.names.function(self.outermost(stack.entry?).function);
                self.is_in_user_space(stack.entry?).then_some(())?;
                (!function.is_unknown).then_some((function.name, stack.cost))
            });
            let callee = ranked(entries).first().map(|it| format!("calls {}", public_name(it.0)));
            self.evidence(at, cost, callee.unwrap_or_default())
        };
        let callers = ranked(placed().map(|(at, stack)| (at, stack.cost)));
        let traced: Cost = callers.iter().map(|it| it.1).sum();
        if traced.percent_of(self.cost_of(work)) >= 25.0 {
            return shortlist(callers.into_iter().map(caller));
        }
        let in_user_space = self.doing(work).filter(|it| self.is_in_user_space(it.leaf));
        let mut evidence = match work {
            Work::SystemCall => self.functions(in_user_space.clone()),
            _ => self.functions(self.doing(work)),
        };
        let name = |it: &Stack| self.names.function(self.outermost(it.leaf).function).name;
        let sampled: FxHashSet<_> = in_user_space.map(|it| public_name(name(it))).collect();
        let does_work = |callee: &str| {
            let named = known::work_of_name(callee);
            named == work
                || (named, work) == (Work::Lock, Work::Contention)
                || sampled.contains(public_name(callee))
        };
        evidence.extend(self.calls_in_hot_code(&does_work).into_iter().take(MAX_PLACES));
        evidence
    }

    fn is_in_user_space(&self, frame: FrameId) -> bool {
        self.profile.modules[self.profile.frames[frame].module].kind != ModuleKind::Kernel
    }

    fn calls_in_hot_code(&self, is_wanted: &dyn Fn(&str) -> bool) -> Vec<Evidence> {
        let own = self.blocks.iter().filter(|it| self.frames.own(it.frames[0].0).is_some());
        let calls = own.take(MAX_PLACES).flat_map(|block| {
            let (ops, samples) = (block.ops(), block.samples(self.profile));
            // A call that is made often has samples just before it or just after.
            let is_hot =
                |at: usize| (at.saturating_sub(2)..at + 4).any(|it| samples.contains_key(&it));
            let calls = ops.iter().enumerate().filter_map(|(at, op)| {
                let callee = op.label.filter(|it| is_hot(at) && is_wanted(it))?;
                let symbols = self.profile.symbols.get(&block.module)?;
                let line = symbols.span(block.instruction(at).offset)?.chain[0].line;
                let line =
                    line.map(|it| Line { file: &symbols.files[it.file as usize], number: it.line });
                Some((Location { line, ..self.outermost(block.frames[0].0) }, public_name(callee)))
            });
            let evidence = calls.collect::<IndexSet<_>>().into_iter().map(|(place, callee)| {
                let detail = format!("is hot, and calls {callee}");
                Evidence { percent: None, ..self.evidence(place, block.cost, detail) }
            });
            evidence.collect::<Vec<_>>()
        });
        calls.collect()
    }

    /// The part of the kernel's unsampled time that locks cause, going by where samples fall on the
    /// way back from it.
    pub fn kernel_time_in_locks(&self) -> f64 {
        let returning = self.stacks.iter().filter(|it| self.frames.is_system_call(it.leaf));
        let in_locks = returning.clone().filter(|it| it.work == Work::Contention);
        let in_locks: Cost = in_locks.map(|it| it.cost).sum();
        let share = in_locks.percent_of(returning.map(|it| it.cost).sum()) / 100.0;
        if in_locks.samples < 10 { 0.0 } else { self.time.unsampled_kernel * share }
    }

    /// How to see who calls the hot functions.
    pub fn next_for_callers(&self) -> NextStep {
        if self.has_stacks() { NextStep::View(View::Callers) } else { NextStep::RecordStacks }
    }

    /// The time of some waits, and their places.
    pub fn waits<'w>(&self, places: impl Iterator<Item = &'w WaitPlace>) -> (f64, Vec<Evidence>) {
        // One line may wait under many callers.
        let mut lines = IndexMap::<_, (u64, u64, &WaitPlace), FxBuildHasher>::default();
        for place in places {
            let line = lines.entry((place.stack.first(), &place.location)).or_insert((0, 0, place));
            (line.0, line.1) = (line.0.saturating_add(place.cost.total), line.1 + place.cost.count);
        }
        let mut lines = Vec::from_iter(lines.into_values());
        lines.index_sort_by_key(|line| Reverse(line.0));
        let evidence = lines.iter().map(|&(time, count, place)| {
            let object = place.objects.first().map(|it| format!(" for {}", it.name));
            let times =
                if count == 1 { "once".into() } else { format!("{} times", with_commas(count)) };
            Evidence {
                function: place.stack.first().cloned(),
                location: place.location.clone(),
                percent: Some(self.time.percent(time as f64)),
                detail: format!("waits {times}{}", object.unwrap_or_default()),
            }
        });
        (lines.iter().map(|line| line.0 as f64).sum(), shortlist(evidence))
    }
}

/// The sum of the costs of each key, largest first.
pub fn ranked<K: Eq + Hash>(costs: impl Iterator<Item = (K, Cost)>) -> Vec<(K, Cost)> {
    let mut sums = IndexMap::<K, Cost, FxBuildHasher>::default();
    costs.for_each(|(key, cost)| *sums.entry(key).or_default() += cost);
    let mut sums = Vec::from_iter(sums);
    sums.index_sort_by_key(|&(_, cost)| Reverse(cost));
    sums
}

/// The first few of some places, which are largest first.
pub fn shortlist(places: impl Iterator<Item = Evidence>) -> Vec<Evidence> {
    let matters = |(index, it): &(usize, Evidence)| {
        *index == 0 || it.percent.is_none_or(|percent| percent >= MIN_PLACE_PERCENT)
    };
    places.take(MAX_PLACES).enumerate().take_while(matters).map(|it| it.1).collect()
}

/// `free` for `__GI___libc_free` and `free@plt`.
fn public_name(name: &str) -> &str {
    let name = name.split('@').next().unwrap_or(name);
    let name = name.trim_start_matches("__GI_").trim_start_matches("__libc_");
    match name.trim_start_matches('_').trim_end_matches("_usercnt") {
        "cfree" => "free",
        // One function serves for both, in a form for each CPU.
        name if name.starts_with("memmove_") || name.starts_with("memcpy_") => "memcpy or memmove",
        name => name,
    }
}

/// The samples of each thread, most first.
pub fn threads(aggregates: &Aggregates, events: &Events) -> Vec<(ThreadId, Cost)> {
    let mut costs = Vec::from_iter(&aggregates.threads);
    costs.index_sort();
    let chosen = costs.into_iter().filter(|(key, _)| events.ids.contains(&key.0));
    ranked(chosen.filter_map(|(key, &cost)| Some((key.2?, cost))))
}

/// The threads that have a fair share of the samples.
pub fn busy_threads(aggregates: &Aggregates, events: &Events) -> Vec<ThreadId> {
    let threads = threads(aggregates, events);
    let all = threads.iter().map(|it| it.1).sum();
    threads.iter().filter(|it| it.1.percent_of(all) >= MIN_BUSY_PERCENT).map(|it| it.0).collect()
}

/// Whether two threads of one process were busy.
fn has_rivals(profile: &Profile, aggregates: &Aggregates, events: &Events) -> bool {
    let busy = busy_threads(aggregates, events).into_iter();
    let busy: Vec<_> = busy.map(|id| &profile.threads[id]).collect();
    busy.iter().any(|a| busy.iter().any(|b| a.pid == b.pid && a.tid != b.tid))
}
