//! How a run's time divides: what was sampled, and what the samples leave out.
//!
//! Time without a core is no part of it, so that a busy machine changes no finding.

use wperf_profile::counts::{Counts, Series};
use wperf_profile::{EventKind, IndexSort, Outcome, Profile, WaitKind, WeightUnit};

use super::known;
use super::stacks::Events;
use crate::aggregates::Aggregates;
use crate::cost::Cost;
use crate::filter::Filter;
use crate::names::Names;
use crate::waits::{self, ThreadTimes, WaitPlace, WaitsView};

/// In nanoseconds. The kernel's accounting is too coarse for anything shorter, and no scheduler
/// keeps a thread from a core for longer.
pub const MIN_TIME: f64 = 100e6;
/// A load on the machine seldom leaves a program less of its time than this.
const MIN_SCHEDULED: f64 = 0.1;
/// While one thread is this busy, it sets the pace, and the others' waits hold nothing up.
const BUSY: f64 = 0.8;
/// A thread that runs for less than this share of the busiest one's time is a helper, such as a timer.
const MIN_WORK: f64 = 0.1;
/// Locks that are built on a condition variable.
const WAITING_FOR_LOCK: &str = "take_gil* _PyMutex_LockTimed* ObjectMonitor::EnterI* \
    *RawMutex::lock_slow* *Mutex::LockSlow*";

/// How a run's time divides, in nanoseconds. What is not known is 0.
#[derive(Default)]
pub struct Time {
    pub elapsed: f64,
    /// What the samples stand for. Where that is not known it is 1, and so is the total.
    pub sampled: f64,
    /// Time in the kernel that they leave out.
    pub unsampled_kernel: f64,
    /// Waits that hold the program up, longest first.
    pub waits: Vec<WaitPlace>,
    /// Time in which no thread ran, for a reason that is not known.
    pub stalled: f64,
    /// All the waits, if they were recorded.
    pub view: Option<WaitsView>,
    pub page_faults: Option<u64>,
    /// The CPU time that the system charged.
    charged: Option<f64>,
}

impl Time {
    /// `sampled` is the cost of `events`, and `clock` the CPU time that a counter gave.
    pub fn new<'a>(
        names: &'a Names<'a>,
        aggregates: &Aggregates,
        filter: &Filter,
        (events, sampled): (&Events, Cost),
        clock: Option<u64>,
    ) -> Self {
        let profile = names.profile();
        // An outcome is of the whole target, and of nothing else.
        let keeps_all = aggregates.tally.sample_count() == aggregates.unfiltered_samples;
        let is_whole = (filter.is_empty() || keeps_all) && !profile.run.system_wide;
        let sum = |of: fn(&Outcome) -> Option<u64>| {
            let all = profile.runs().map(|run| Some(of(&run.outcome)? as f64)).sum::<Option<f64>>();
            all.filter(|_| is_whole && events.measure_time)
        };
        let (user, system) = (sum(|it| it.user_time), sum(|it| it.system_time));
        let mut time = Self {
            elapsed: sum(|it| it.wall_time).unwrap_or(0.0),
            page_faults: sum(|it| it.page_faults).map(|it| it as u64),
            charged: user.zip(system).map(|(user, system)| user + system),
            ..Self::default()
        };
        let (user, system) = (user.unwrap_or(0.0), system.unwrap_or(0.0));
        let has_kernel = profile.run.kernel_mode && sampled.samples > 0;
        time.sampled = match events.first.unit {
            WeightUnit::Nanoseconds => sampled.weight as f64,
            _ if has_kernel => user + system,
            _ => user,
        };
        if !has_kernel {
            time.unsampled_kernel = (user + system - time.sampled).clamp(0.0, system);
        }
        if profile.holds_only_counts() {
            // Counts of a whole system come with the times of a command that only sleeps.
            time.charged = clock.map(|it| it as f64);
            // Nothing is counted in a timeline's pauses.
            if let Some(Counts { series: Series::Timeline(_), rounds, .. }) = &profile.counts {
                time.elapsed = rounds.iter().map(|round| round.duration as f64).sum();
            }
        }
        if profile.events.since(0).any(|it| it.kind == EventKind::OffCpu) && events.measure_time {
            time.add_waits(names, aggregates, filter);
        } else {
            time.stalled = time.guess_stalled(aggregates, events);
        }
        if time.sampled == 0.0 && sampled.samples > 0 {
            time.sampled = 1.0;
        }
        time
    }

    /// Whether the time in the kernel is known, though the samples may leave it out.
    pub fn is_charged(&self) -> bool {
        self.charged.is_some()
    }

    pub fn total(&self) -> f64 {
        (self.on_cpu() + self.off_cpu()).max(1.0)
    }

    pub fn on_cpu(&self) -> f64 {
        self.sampled + self.unsampled_kernel
    }

    pub fn off_cpu(&self) -> f64 {
        self.stalled + self.waits.iter().map(|it| it.cost.total as f64).sum::<f64>()
    }

    pub fn percent(&self, time: f64) -> f64 {
        100.0 * time / self.total()
    }

    /// A warning, if much of the run may have been waiting and nothing shows whether it was.
    pub fn doubt(&self) -> Option<String> {
        let share = self.charged? / self.elapsed;
        (self.elapsed > MIN_TIME && share < 0.5 && self.view.is_none() && self.stalled == 0.0).then(
            || {
                format!(
                    "the program was on a CPU for only {:.0}% of the run; record with --off-cpu to \
                     see whether it was waiting or had no core",
                    100.0 * share
                )
            },
        )
    }

    /// The time off a CPU that a busy machine cannot account for.
    fn guess_stalled(&self, aggregates: &Aggregates, events: &Events) -> f64 {
        let Some(cpu) = self.charged.filter(|_| self.elapsed > MIN_TIME) else { return 0.0 };
        let off = (self.elapsed - cpu.max(self.on_cpu())).max(0.0);
        let width = aggregates.activity.bucket_width as f64;
        let buckets = aggregates.activity.of_events(&events.ids);
        if off > self.elapsed * (1.0 - MIN_SCHEDULED) {
            return off;
        } else if buckets.is_empty() {
            return 0.0;
        }
        let gaps = buckets.split(|&samples| samples > 0).map(|gap| gap.len() as f64 * width);
        let after_last = self.elapsed - buckets.len() as f64 * width;
        let silent: f64 = gaps.chain([after_last]).filter(|&gap| gap > MIN_TIME).sum();
        // The kernel's time leaves gaps too, which a busy machine stretches.
        (silent - self.unsampled_kernel / MIN_SCHEDULED).clamp(0.0, off)
    }

    fn add_waits<'a>(&mut self, names: &'a Names<'a>, aggregates: &Aggregates, filter: &Filter) {
        let view = |sums| waits::view(names, sums, filter, None, usize::MAX).0;
        let all = view(&aggregates.waits);
        let on_core = |it: &ThreadTimes| {
            let runnable = it.time.waiting.get(&WaitKind::Runnable).copied().unwrap_or(0);
            (it.time.running.unwrap_or(0) + runnable) as f64
        };
        let elapsed = all.elapsed as f64;
        let busiest = all.threads.iter().map(on_core).fold(0.0, f64::max);
        if self.sampled == 0.0 {
            self.sampled = all.time.running.unwrap_or(0) as f64;
        }
        let for_locks = all.places.iter().chain(&all.idle_places).filter(|it| is_for_lock(it));
        self.waits = for_locks.map(|it| WaitPlace { kind: WaitKind::Lock, ..it.clone() }).collect();
        let is_one_program = !names.profile().run.system_wide || !filter.processes.is_empty();
        if busiest < elapsed * BUSY && is_one_program {
            let is_quiet = busiest < elapsed * MIN_SCHEDULED / 2.0;
            let workers = all.threads.iter().enumerate().filter(|&(index, it)| {
                !it.is_idle && (index == 0 || is_quiet || on_core(it) >= busiest * MIN_WORK)
            });
            let of_workers = of_threads(names.profile(), aggregates, workers.map(|it| it.1));
            // Conditions and children are waits for the program itself, whose time counts already.
            let is_outside = |it: &WaitPlace| {
                use WaitKind::*;
                matches!(it.kind, Sleep | PipeOrSocket | File | PageFault | Unknown)
            };
            self.waits.extend(view(&of_workers).places.into_iter().filter(is_outside));
            let active: f64 = all.threads.iter().map(on_core).sum();
            self.stalled = (elapsed - active - self.off_cpu()).max(0.0);
        }
        self.waits.index_sort_by_key(|it| std::cmp::Reverse(it.cost.total));
        (self.elapsed, self.view) = (elapsed, Some(all));
    }
}

fn is_for_lock(place: &WaitPlace) -> bool {
    let names_lock = || place.stack.iter().take(4).any(|it| known::matches(WAITING_FOR_LOCK, it));
    place.kind == WaitKind::Lock || (place.kind == WaitKind::Condition && names_lock())
}

fn of_threads<'t>(
    profile: &Profile,
    aggregates: &Aggregates,
    threads: impl Iterator<Item = &'t ThreadTimes>,
) -> waits::WaitSums {
    let ids: rustc_hash::FxHashSet<_> = threads.map(|it| it.thread.tid).collect();
    aggregates.waits.of_threads(|thread| ids.contains(&profile.threads[thread].tid))
}
