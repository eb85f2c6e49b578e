//! Plain counts, repeats and timelines, on any back end.

use std::io;
use std::time::{Duration, Instant, SystemTime};

use wperf_profile::counts::{Round, Series, Timeline};
use wperf_profile::{Code, Ending, Outcome, Profile, SampleSink};

use super::Session;
use crate::{BackendError, Stop};

/// The longest that a request to stop goes unheard.
const PATIENCE: Duration = Duration::from_millis(20);

/// How many rounds to count, and for how long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Schedule {
    /// Runs the target this many times, each to its end or to the timeout.
    Runs {
        /// The number of runs.
        count: u32,
        /// The limit on each.
        timeout: Option<Duration>,
    },
    /// Runs the target once, and counts it in rounds.
    Timeline(Timeline),
}

/// Why counting ended early. The rounds before it are in the profile.
#[derive(Debug, thiserror::Error)]
pub enum MeasureError {
    /// The back end failed.
    #[error(transparent)]
    Backend(#[from] BackendError),
    /// The sink refused a round.
    #[error("cannot save the counts")]
    Sink(#[from] io::Error),
}

/// Counts into `profile`, and shows it to `sink` first, and after each round and each pause.
pub fn measure(
    session: &mut dyn Session,
    schedule: Schedule,
    profile: &mut Profile,
    sink: &mut dyn SampleSink,
    stop: &Stop,
) -> Result<(), MeasureError> {
    let since_1970 = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH);
    profile.run.started = since_1970.ok().map(nanoseconds);
    profile.run.backend = session.backend();
    if let Some(command) = session.command() {
        profile.run.command = command;
    }
    let counts = profile.counts.get_or_insert_default();
    counts.events = session.events();
    counts.series = match schedule {
        Schedule::Runs { count: ..=1, .. } => Series::Single,
        Schedule::Runs { .. } => Series::Repeats,
        Schedule::Timeline(timeline) => Series::Timeline(timeline),
    };
    sink.accept(profile, &[])?;
    let mut run = Measuring { session, profile, sink, stop, origin: None };
    match schedule {
        Schedule::Runs { count, timeout } => run.repeat(count, timeout),
        Schedule::Timeline(timeline) => run.follow(timeline),
    }
}

struct Measuring<'a> {
    session: &'a mut dyn Session,
    profile: &'a mut Profile,
    sink: &'a mut dyn SampleSink,
    stop: &'a Stop,
    /// When the first round began.
    origin: Option<Instant>,
}

impl Measuring<'_> {
    fn repeat(&mut self, count: u32, timeout: Option<Duration>) -> Result<(), MeasureError> {
        let mut failed = Vec::new();
        for done in 0..count {
            let began = self.start()?;
            let ending = self.wait_until(timeout.and_then(|limit| began.checked_add(limit)))?;
            let (round, _) = self.take_round(began)?;
            if ending == Some(Ending::Interrupted) && done > 0 {
                // Part of a run would drag the mean down.
                self.session.finish()?;
                self.profile.warn(
                    Code::Unfinished,
                    format!("interrupted: the mean is of {done} of {count} runs"),
                );
                break;
            }
            self.finish(ending, round.duration)?;
            self.keep(round)?;
            failed.extend(ending.filter(|it| it.is_failure()).map(|_| (done + 1).to_string()));
            if ending == Some(Ending::Interrupted) {
                break;
            }
        }
        if (1..count as usize).contains(&failed.len()) {
            let failed = failed.join(", run ");
            let message = format!("the mean is also of the runs that failed: run {failed}");
            self.profile.warn(Code::Biased, message);
        }
        Ok(())
    }

    fn follow(&mut self, timeline: Timeline) -> Result<(), MeasureError> {
        let [duration, pause] = [timeline.duration, timeline.pause].map(Duration::from_nanos);
        let first = self.start()?;
        // Deadlines follow from one another and not from the clock, so that the rounds do not drift.
        let (mut began, mut deadline) = (first, first);
        let mut ending = None;
        for done in 1.. {
            deadline += duration;
            ending = self.wait_until(Some(deadline))?;
            let round;
            (round, began) = self.take_round(began)?;
            self.keep(round)?;
            if ending.is_some() || done == timeline.limit {
                break;
            }
            if !pause.is_zero() {
                deadline += pause;
                ending = self.wait_until(Some(deadline))?;
                (_, began) = self.take_round(began)?;
                if ending.is_some() {
                    break;
                }
                self.sink.accept(self.profile, &[])?;
            }
            // After a stall, catching up would give a burst of rounds with nothing in them.
            if began.saturating_duration_since(deadline) > duration / 2 {
                deadline = began;
            }
        }
        self.finish(ending, nanoseconds(began - first))
    }

    fn start(&mut self) -> Result<Instant, BackendError> {
        self.session.start(self.stop)?;
        Ok(self.session.began().unwrap_or_else(Instant::now))
    }

    /// Gives `None` if the deadline comes before any other end.
    fn wait_until(&mut self, deadline: Option<Instant>) -> Result<Option<Ending>, BackendError> {
        loop {
            let left = deadline.map_or(PATIENCE, |at| at.saturating_duration_since(Instant::now()));
            let ending = self.session.wait(left.min(PATIENCE))?;
            // Ctrl-C reaches the target too, and its death is then no news.
            if self.stop.is_requested() {
                return Ok(Some(Ending::Interrupted));
            }
            if ending.is_some() || left.is_zero() {
                return Ok(ending);
            }
        }
    }

    /// The round that began at `began`, and the moment that it ended.
    fn take_round(&mut self, began: Instant) -> Result<(Round, Instant), BackendError> {
        let asked = Instant::now();
        let blocks = self.session.take()?;
        let ended = self.session.ended().unwrap_or(asked);
        let round = Round {
            start: nanoseconds(began - *self.origin.get_or_insert(began)),
            duration: nanoseconds(ended - began),
            blocks,
            ..Round::default()
        };
        Ok((round, ended))
    }

    fn keep(&mut self, round: Round) -> io::Result<()> {
        self.profile.add_warnings(self.session.warnings());
        self.profile.counts.get_or_insert_default().rounds.push(round);
        self.sink.accept(self.profile, &[])
    }

    /// Adds one run of the target to the outcome, where a failure or a timeout outlives successes.
    fn finish(&mut self, ending: Option<Ending>, wall_time: u64) -> Result<(), MeasureError> {
        let times = self.session.finish()?;
        let so_far = &self.profile.run.outcome;
        let add = |sum: Option<u64>, time: Option<u64>| Some(sum.unwrap_or(0) + time?);
        let failure = so_far.ending.into_iter().chain(ending).find(|it| it.is_failure());
        let timeout = so_far.ending.filter(|&ending| ending == Ending::Timeout);
        self.profile.run.outcome = Outcome {
            ending: failure.or(timeout).or(ending).or(Some(Ending::Timeout)),
            wall_time: add(so_far.wall_time, Some(wall_time)),
            user_time: add(so_far.user_time, times.user_time),
            system_time: add(so_far.system_time, times.system_time),
            page_faults: add(so_far.page_faults, times.page_faults),
            ended_threads: None,
        };
        Ok(())
    }
}

fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}
