//! The worker of the timer sampler.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustc_hash::FxHashMap;
use wperf_trace::Task;

use super::managed::ManagedReader;
use crate::sampling::managed::ManagedState;
use crate::windows::session::Worker;
use crate::windows::{Execution, Probe, Process, Thread};

/// A thread that is being sampled.
pub struct SampledThread {
    pub process: Arc<dyn Process>,
    thread: Arc<dyn Thread>,
    /// Its cycles when it was last probed, or was found.
    cycles: AtomicU64,
    /// A thread is usually named after it has started, and may have no name once it has ended.
    name: Mutex<String>,
    /// The runtimes of its process, if their frames are wanted.
    runtimes: Option<Arc<ManagedReader>>,
}

/// Where a thread is, and what its runtimes say of that.
type Reading = (Probe, Option<ManagedState>);

impl SampledThread {
    pub fn new(process: Arc<dyn Process>, thread: Arc<dyn Thread>) -> Self {
        let cycles = AtomicU64::new(thread.cycles().unwrap_or(0));
        Self { process, thread, cycles, name: Mutex::default(), runtimes: None }
    }

    pub fn name(&self) -> MutexGuard<'_, String> {
        self.name.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn task(&self) -> Task {
        Task { pid: self.process.id(), tid: self.thread.id() }
    }

    fn probe(&self, stack_size: usize) -> Option<Reading> {
        let can_unwind = self.process.execution() == Execution::Native;
        let (id, mut managed) = (self.thread.id(), None);
        let mut read =
            |probe: &Probe| managed = self.runtimes.as_ref().and_then(|it| it.read(id, probe));
        let probe = self.thread.probe(if can_unwind { stack_size } else { 0 }, &mut read)?;
        Some((probe, managed))
    }

    /// Where the thread is and how many cycles it has run for, if it is running its own code.
    fn probe_if_busy(&self, stack_size: usize) -> Option<(Reading, u64)> {
        let cycles = self.thread.cycles()?.saturating_sub(self.cycles.load(Ordering::Relaxed));
        if cycles == 0 {
            return None;
        }
        let probe = self.probe(stack_size);
        // A probe makes the thread run for a moment, which must not count as work.
        self.cycles.store(self.thread.cycles().unwrap_or(0), Ordering::Relaxed);
        Some((probe.filter(|(probe, _)| !probe.in_system_call)?, cycles))
    }
}

/// The threads to sample. The calling thread replaces the list as they come and go.
#[derive(Default)]
pub struct ThreadList {
    threads: Mutex<Arc<[Arc<SampledThread>]>>,
    is_managed: bool,
}

impl ThreadList {
    /// `is_managed` asks for the frames of runtimes.
    pub fn new(is_managed: bool) -> Self {
        Self { is_managed, ..Self::default() }
    }

    pub fn get(&self) -> Arc<[Arc<SampledThread>]> {
        self.threads.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Replaces the list with the living threads of `processes`.
    pub fn refresh(&self, processes: &[Arc<dyn Process>]) {
        let before = self.get();
        let known: FxHashMap<_, _> = before.iter().map(|it| (it.thread.id(), it)).collect();
        let mut living = Vec::new();
        for process in processes {
            let runtimes = self.is_managed.then(|| {
                let sibling = before.iter().find(|it| it.process.id() == process.id());
                let known = sibling.and_then(|it| it.runtimes.clone());
                known.unwrap_or_else(|| Arc::new(ManagedReader::new(process.clone())))
            });
            runtimes.iter().for_each(|it| it.refresh());
            for thread in process.threads() {
                let name = thread.name();
                let sampled = match known.get(&thread.id()) {
                    Some(&sampled) => sampled.clone(),
                    None => Arc::new(SampledThread {
                        runtimes: runtimes.clone(),
                        ..SampledThread::new(process.clone(), thread)
                    }),
                };
                if !name.is_empty() {
                    *sampled.name() = name;
                }
                living.push(sampled);
            }
        }
        *self.threads.lock().unwrap_or_else(PoisonError::into_inner) = living.into();
    }
}

/// One thread at one tick.
pub struct TimerSample {
    pub thread: Arc<SampledThread>,
    pub probe: Probe,
    pub managed: Option<ManagedState>,
    pub time: Duration,
    /// The time that it stands for.
    pub weight: Duration,
}

/// Probes every thread at each tick.
pub struct Ticker {
    pub period: Duration,
    pub stack_size: usize,
    pub includes_waiting_threads: bool,
    /// With those included, whether the others still share the cores' time, in equal parts.
    pub shares_cores: bool,
    /// How many cores the target may run on.
    pub core_count: usize,
}

impl Ticker {
    /// Windows' high-resolution timers are no finer than this.
    pub const SHORTEST_PERIOD: Duration = Duration::from_micros(500);

    /// Ticks until the run is over, and returns how many times it did.
    pub fn run(&self, threads: &ThreadList, worker: &Worker<'_, TimerSample>) -> u64 {
        let (mut ticks, mut previous, mut next) = (0, Duration::ZERO, self.period);
        while worker.wait_until(next) {
            let time = worker.elapsed();
            self.tick(&threads.get(), time, time - previous).for_each(|sample| worker.send(sample));
            // Late ticks are not made up for. A thread that is probed again before it has had time
            // to run starves, and is seen in the same place over and over.
            let done = worker.elapsed();
            let rest = (done - time).clamp(self.period / 2, self.period);
            next = next.saturating_add(self.period).max(done + rest);
            (ticks, previous) = (ticks + 1, time);
        }
        ticks
    }

    fn tick(
        &self,
        threads: &[Arc<SampledThread>],
        time: Duration,
        interval: Duration,
    ) -> impl Iterator<Item = TimerSample> {
        let probe = |thread: &Arc<SampledThread>| {
            let (probe, cycles) = match self.includes_waiting_threads {
                true => (thread.probe(self.stack_size)?, 0),
                false => thread.probe_if_busy(self.stack_size)?,
            };
            Some((thread.clone(), probe, cycles))
        };
        let probes: Vec<_> = threads.iter().filter_map(probe).collect();
        // A thread that waits for a core looks like one that has it. If more look busy than there
        // are cores, they have taken turns, and share the cores' time by their cycles.
        let took_turns = !self.includes_waiting_threads && probes.len() > self.core_count;
        let all_cycles: f64 = probes.iter().map(|&(.., cycles)| cycles as f64).sum();
        let running = probes.iter().filter(|(_, (probe, _), _)| !probe.is_waiting()).count();
        let equal_share = (self.core_count as f64 / running as f64).min(1.0);
        probes.into_iter().map(move |(thread, (probe, managed), cycles)| {
            let share = || (self.core_count as f64 * cycles as f64 / all_cycles).min(1.0);
            let weight = match self.shares_cores && !probe.is_waiting() {
                true => interval.mul_f64(equal_share),
                false if took_turns => interval.mul_f64(share()),
                false => interval,
            };
            TimerSample { thread, probe, managed, time, weight }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::windows::fake::{FakeProcess, FakeThread};

    fn tick(execution: Execution, cycles: &[u64], core_count: usize) -> Vec<TimerSample> {
        let thread = |&step| {
            let process = Arc::new(FakeProcess { execution, ..FakeProcess::default() });
            let thread = Arc::new(FakeThread { step, cycles: AtomicU64::new(1 << 40) });
            Arc::new(SampledThread::new(process, thread))
        };
        let (threads, period) = (Vec::from_iter(cycles.iter().map(thread)), Duration::from_secs(8));
        let ticker = Ticker {
            period,
            stack_size: 64,
            includes_waiting_threads: false,
            shares_cores: false,
            core_count,
        };
        ticker.tick(&threads, period, period).collect()
    }

    #[test]
    fn threads_that_take_turns_get_no_more_time_than_the_cores_had() {
        let seconds = |cycles, cores| -> Vec<u64> {
            tick(Execution::Native, cycles, cores).iter().map(|it| it.weight.as_secs()).collect()
        };
        assert_eq!(seconds(&[300, 100, 0], 2), [8, 8]);
        assert_eq!(seconds(&[300, 100, 0], 1), [6, 2]);
        assert_eq!(seconds(&[600, 100, 100], 2), [8, 2, 2]);
    }

    #[test]
    fn a_stack_that_cannot_be_unwound_is_not_copied() {
        let copied = |execution| tick(execution, &[1], 1)[0].probe.stack.len();
        assert_eq!([Execution::Native, Execution::Wow64].map(copied), [64, 0]);
    }
}
