//! The course of a sampling run, which is the same for the timer and the driver.
//!
//! A worker thread does nothing but take samples, so that it is never late. The calling thread does
//! all that can be slow: it follows the target, opens its modules and writes the recording.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use wperf_profile::{Ending, Outcome, Profile, RuntimeAddress, Sample, SampleSink};
use wperf_symbols::Locator;

use super::spaces::Spaces;
use super::{CpuTimes, Platform, Process, Subject};
use crate::sampling::{FLUSH_INTERVAL, Request};
use crate::target::{Target, TargetError};
use crate::{BackendError, Stop};

/// How often the calling thread looks at the target and at the worker's messages.
const TICK: Duration = Duration::from_millis(10);

/// The most messages that can wait, which bounds the memory of a run whose disk has stalled.
const BACKLOG: usize = 4096;

/// A target, from its launch to its end. Counting uses it too.
pub struct Life {
    subject: Box<dyn Subject>,
    delay: Duration,
    is_started: bool,
    times_before: CpuTimes,
}

impl Life {
    /// Finds the target, or creates it suspended.
    pub fn new(
        platform: &dyn Platform,
        target: &Target,
        cores: &[u32],
    ) -> Result<Self, BackendError> {
        let subject = platform.acquire(target, cores)?;
        let delay = target.launch().map(|launch| launch.delay).unwrap_or_default();
        Ok(Self { subject, delay, is_started: false, times_before: CpuTimes::default() })
    }

    /// Lets the target run for the time that is not to be measured, if there is any.
    pub fn lead_in(&mut self, stop: &Stop) -> Result<(), TargetError> {
        if !self.delay.is_zero() {
            self.start(stop)?;
            let began = Instant::now();
            while let Some(left) = self.delay.checked_sub(began.elapsed())
                && !stop.is_requested()
                && self.subject.wait(left.min(TICK)).is_none()
            {}
        }
        // The times of the descendants count only once they have been found.
        self.subject.processes();
        self.times_before = self.subject.cpu_times().unwrap_or_default();
        Ok(())
    }

    /// Lets the target run, unless it does already.
    pub fn start(&mut self, stop: &Stop) -> Result<(), TargetError> {
        match std::mem::replace(&mut self.is_started, true) {
            true => Ok(()),
            false => self.subject.start(stop),
        }
    }

    /// The target, and then its living descendants.
    pub fn processes(&mut self) -> Vec<Arc<dyn Process>> {
        self.subject.processes()
    }

    /// Waits for `limit`, or until the target ends.
    pub fn wait(&mut self, limit: Duration) -> Option<Ending> {
        self.subject.wait(limit)
    }

    /// Ends a launched program that is still running. Gives the time that was spent on the cores.
    pub fn finish(mut self, stop: &Stop) -> Outcome {
        if !stop.is_requested() && self.subject.wait(Duration::ZERO).is_some() {
            self.subject.release();
        }
        let times = self.cpu_times();
        let (user_time, system_time) = times.map(|times| (times.user, times.system)).unzip();
        Outcome { user_time, system_time, ..Outcome::default() }
    }

    /// The time that has been spent on the cores since measuring began.
    pub fn cpu_times(&self) -> Option<CpuTimes> {
        let (now, before) = (self.subject.cpu_times()?, self.times_before);
        Some(CpuTimes {
            user: now.user.saturating_sub(before.user),
            system: now.system.saturating_sub(before.system),
        })
    }
}

/// What the worker has: a clock, its orders, and a way to send what it finds.
pub struct Shift<'a, Message> {
    platform: &'a dyn Platform,
    began: Duration,
    timeout: Option<Duration>,
    halt: Stop,
    sender: SyncSender<Message>,
}

impl<Message> Shift<'_, Message> {
    /// The time since the run began.
    pub fn elapsed(&self) -> Duration {
        self.platform.now().saturating_sub(self.began)
    }

    /// Waits until the run has lasted for `time`. Returns false, perhaps sooner, if it is over.
    pub fn wait_until(&self, time: Duration) -> bool {
        let end = self.timeout.unwrap_or(Duration::MAX);
        loop {
            let now = self.elapsed();
            if self.halt.is_requested() || now >= end {
                return false;
            }
            if now >= time {
                return true;
            }
            self.platform.sleep((time.min(end) - now).min(TICK));
        }
    }

    /// Hands `message` to the calling thread.
    pub fn send(&self, message: Message) {
        // The receiver goes only when the run has failed, and the worker is then halted.
        let _ = self.sender.send(message);
    }
}

/// What the calling thread keeps up to date.
pub struct Scene<'a> {
    pub profile: &'a mut Profile,
    pub spaces: Spaces<'a>,
    /// The target's processes, as they are now.
    pub processes: Vec<Arc<dyn Process>>,
    /// The samples that the sink has yet to get.
    pub samples: Vec<Sample>,
}

impl Scene<'_> {
    /// Makes sure that the modules at these addresses are known. See [`Spaces::update`].
    pub fn look_up(&mut self, sampled: impl Iterator<Item = (Option<u32>, RuntimeAddress)>) {
        self.spaces.update(self.profile, &self.processes, sampled);
    }
}

/// Turns a worker's messages into samples.
pub trait Scribe {
    /// What the worker sends.
    type Message: Send;

    /// Takes the latest messages, which may be none.
    fn take(&mut self, scene: &mut Scene<'_>, messages: Vec<Self::Message>);

    /// Adds whatever it has held back.
    fn finish(&mut self, _scene: &mut Scene<'_>) {}
}

/// A sampling run.
pub struct Watch<'a> {
    pub platform: &'a dyn Platform,
    pub request: &'a Request,
    pub profile: &'a mut Profile,
    pub sink: &'a mut dyn SampleSink,
    pub stop: &'a Stop,
    pub locator: &'a Locator,
}

impl Watch<'_> {
    /// Runs `worker` until the target ends, the time is up or a stop is requested. Whatever was
    /// taken reaches the sink, even if the worker fails.
    pub fn run<S: Scribe, T: Send>(
        &mut self,
        mut life: Life,
        scribe: &mut S,
        worker: impl FnOnce(&Shift<'_, S::Message>) -> Result<T, BackendError> + Send,
    ) -> Result<T, BackendError> {
        let Self { platform, request, stop, locator, .. } = *self;
        let (profile, sink) = (&mut *self.profile, &mut *self.sink);
        profile.run.command = life.subject.command();
        let spaces = Spaces::new(locator);
        let mut scene = Scene { profile, spaces, processes: life.processes(), samples: Vec::new() };
        scribe.take(&mut scene, Vec::new());
        let mut desk = Desk { scene, scribe, sink, flushed: None };
        let (ending, (result, elapsed)) = thread::scope(|scope| {
            let (sender, messages) = sync_channel(BACKLOG);
            let halt = Halt(Stop::default());
            let (began, timeout) = (platform.now(), request.timeout);
            let shift = Shift { platform, began, timeout, halt: halt.0.clone(), sender };
            let worker = scope.spawn(move || {
                platform.raise_priority();
                (worker(&shift), shift.elapsed())
            });
            life.start(stop)?;
            let ending = desk.follow(&mut life, &worker, &messages, stop)?;
            drop(halt);
            desk.scribe.take(&mut desk.scene, messages.iter().collect());
            let result = worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            Ok::<_, BackendError>((ending, result))
        })?;
        desk.scribe.finish(&mut desk.scene);
        desk.scene.profile.run.outcome = Outcome {
            ending: result.is_ok().then_some(ending),
            wall_time: Some(elapsed.as_nanos() as u64),
            ..life.finish(stop)
        };
        desk.flush()?;
        result
    }
}

/// Halts the worker when dropped, so that no error or panic leaves it running.
struct Halt(Stop);

impl Drop for Halt {
    fn drop(&mut self) {
        self.0.request();
    }
}

struct Desk<'a, S> {
    scene: Scene<'a>,
    scribe: &'a mut S,
    sink: &'a mut dyn SampleSink,
    flushed: Option<Instant>,
}

impl<S: Scribe> Desk<'_, S> {
    fn follow<T>(
        &mut self,
        life: &mut Life,
        worker: &ScopedJoinHandle<'_, T>,
        messages: &Receiver<S::Message>,
        stop: &Stop,
    ) -> Result<Ending, BackendError> {
        loop {
            self.scene.processes = life.processes();
            self.scribe.take(&mut self.scene, messages.try_iter().take(BACKLOG).collect());
            if self.flushed.is_none_or(|flushed| flushed.elapsed() + TICK >= FLUSH_INTERVAL) {
                self.flush()?;
            }
            let exit = life.wait(TICK);
            // Ctrl-C reaches the program too, which may die of it before we have heard.
            if exit == Some(Ending::Exited(CONTROL_C_EXIT)) && !stop.is_requested() {
                thread::sleep(5 * TICK);
            }
            let interrupted = stop.is_requested().then_some(Ending::Interrupted);
            if let Some(ending) =
                interrupted.or(exit).or(worker.is_finished().then_some(Ending::Timeout))
            {
                return Ok(ending);
            }
        }
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.flushed = Some(Instant::now());
        self.sink.accept(self.scene.profile, &self.scene.samples)?;
        self.scene.samples.clear();
        Ok(())
    }
}

/// `STATUS_CONTROL_C_EXIT`.
const CONTROL_C_EXIT: i32 = 0xC000_013A_u32.cast_signed();
