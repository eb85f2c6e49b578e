//! Counting through perf_event.

mod attr;
mod core_times;
mod counters;
mod events;
#[cfg(test)]
#[cfg(target_arch = "x86_64")]
mod x86_tests;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use wperf_profile::counts::{Block, CountedEvent, Reading};
use wperf_profile::{Code, Diagnostic, Ending, Outcome};

use self::counters::Counters;
use self::events::Events;
use crate::counting::{Counter, Request, Session};
use crate::linux::Subject;
use crate::linux::perf_event::OpenError;
use crate::machine::sysfs::Sysfs;
use crate::target::TargetError;
use crate::{BackendError, Stop};

/// Counts on Linux.
pub struct LinuxCounter;

impl Counter for LinuxCounter {
    fn prepare(&self, request: Request) -> Result<Box<dyn Session>, BackendError> {
        let events = Events::resolve(&request, &Sysfs::system())?;
        let (run, command, least_share) = Default::default();
        let mut session = LinuxSession { request, events, run, command, least_share };
        session.run()?;
        Ok(Box::new(session))
    }

    fn default_events(&self) -> &'static [&'static str] {
        const EVENTS: [&str; 7] = [
            "task-clock",
            "context-switches",
            "cpu-migrations",
            "page-faults",
            "instructions",
            "branches",
            "branch-misses",
        ];
        if Sysfs::system().has_core_pmu() { &EVENTS } else { &EVENTS[..4] }
    }
}

struct LinuxSession {
    request: Request,
    events: Events,
    run: Option<Run>,
    command: Vec<String>,
    /// The smallest [`Run::share_counted`] so far.
    least_share: Option<f64>,
}

/// One run of the target.
struct Run {
    subject: Subject,
    counters: Counters,
    ending: Option<Ending>,
}

impl Run {
    /// How much of its time a program that has ended was counted for, if that is clearly not all.
    /// The kernel takes the counters off a process that gains rights, or runs what it may not read.
    fn share_counted(&self) -> Option<f64> {
        /// User time is split from system time by coarse ticks.
        const SLACK: f64 = 50e6;
        let Outcome { user_time, system_time, .. } = self.subject.outcome(self.ending?);
        let (followed, user) = (self.counters.time_followed()? as f64, user_time? as f64);
        (1.25 * followed + SLACK < user).then_some(followed / (user + system_time? as f64))
    }
}

impl LinuxSession {
    /// The run under way, or else a new one, whose program is held before its first instruction.
    fn run(&mut self) -> Result<&mut Run, BackendError> {
        let run = match self.run.take() {
            Some(run) => run,
            None => {
                let subject = Subject::acquire(&self.request.target, &self.request.cores)?;
                let counters = self.open_counters(&subject)?;
                self.command = subject.command().to_vec();
                Run { subject, counters, ending: None }
            }
        };
        Ok(self.run.insert(run))
    }

    /// A thread that starts while the counters are being opened may inherit all, some or none of
    /// them, and nothing tells which. So they are opened again until none has started.
    fn open_counters(&mut self, subject: &Subject) -> Result<Counters, OpenError> {
        const MAX_RETRIES: usize = 4;
        let mut retries = 0..MAX_RETRIES;
        loop {
            let threads: BTreeSet<u32> = subject.threads().into_iter().collect();
            let list = Vec::from_iter(threads.iter().copied());
            let counters = Counters::open(&self.request, &mut self.events, &list)?;
            let is_whole = subject.threads().iter().all(|tid| threads.contains(tid));
            if is_whole || retries.next().is_none() {
                return Ok(counters);
            }
        }
    }
}

impl Session for LinuxSession {
    fn backend(&self) -> String {
        "perf_event".into()
    }

    fn events(&self) -> Vec<CountedEvent> {
        self.events.list.iter().map(|event| event.description.clone()).collect()
    }

    fn warnings(&self) -> Vec<Diagnostic> {
        let partial = self.least_share.map(|share| {
            Code::Unfinished.with(format!(
                "only {:.0}% of the program's CPU time was counted; the kernel stops counting a \
                 program that is set-user-ID or cannot be read, so run it as its owner",
                100.0 * share
            ))
        });
        let warnings = self.events.warnings().into_iter();
        warnings.map(|message| Code::NotMeasured.with(message)).chain(partial).collect()
    }

    fn command(&self) -> Option<Vec<String>> {
        Some(self.command.clone())
    }

    fn start(&mut self, stop: &Stop) -> Result<(), BackendError> {
        let delay = self.request.target.launch().map(|launch| launch.delay);
        let Run { subject, counters, .. } = self.run()?;
        if delay == Some(Duration::ZERO) {
            counters.enable()?;
            return Ok(subject.start()?);
        }
        subject.start()?;
        let ending = delay.map(|delay| subject.wait(Instant::now().checked_add(delay), stop));
        if let Some(Ending::Exited(_) | Ending::Signalled(_)) = ending {
            return Err(TargetError::EndedInDelay.into());
        }
        subject.begin();
        Ok(counters.enable()?)
    }

    fn began(&self) -> Option<Instant> {
        self.run.as_ref().map(|run| run.subject.began())
    }

    fn wait(&mut self, limit: Duration) -> Result<Option<Ending>, BackendError> {
        let run = self.run()?;
        let ending = run.subject.wait(Instant::now().checked_add(limit), &Stop::default());
        run.ending = Some(ending).filter(|&ending| ending != Ending::Timeout);
        Ok(run.ending)
    }

    fn take(&mut self) -> Result<Vec<Block>, BackendError> {
        let run = self.run()?;
        let mut blocks = run.counters.take()?;
        if let Some(share) = run.share_counted() {
            self.least_share = Some(self.least_share.map_or(share, |least| least.min(share)));
            let counts = blocks.iter_mut().flat_map(|block| &mut block.counts);
            for count in counts.filter(|count| share < 0.5 && count.reading.tally().is_some()) {
                count.reading = Reading::NotPermitted;
            }
        }
        Ok(blocks)
    }

    fn finish(&mut self) -> Result<Outcome, BackendError> {
        let Some(run) = self.run.take() else { return Ok(Outcome::default()) };
        let ending = run.ending.unwrap_or(Ending::Timeout);
        let outcome = run.subject.outcome(ending);
        run.subject.finish(ending);
        Ok(outcome)
    }
}
