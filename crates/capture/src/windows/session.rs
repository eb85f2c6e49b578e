//! The loop of a sampling run, which is the same for the timer, ETW and the driver.
//!
//! It has three threads. The worker does nothing but take samples, so that it is never late. The
//! calling thread follows the target, so that no short-lived thread or process is missed. A third
//! does all that can be slow: it opens modules, unwinds, and writes the recording.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, SyncSender, channel, sync_channel};
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use wperf_profile::{Ending, Outcome, Profile, RuntimeAddress, SampleSink};
use wperf_symbols::{Locator, Unwinder};
use wperf_trace::{TraceEvent, Tracker};

use super::modules::{self, ModulePoller};
use super::platform::{Platform, Process};
use super::target::{MeasuredTarget, POLL_INTERVAL};
use crate::sampling::{FLUSH_INTERVAL, Request};
use crate::{BackendError, Stop};

/// The most messages that can wait, which bounds the memory of a run whose disk has stalled.
const BACKLOG: usize = 4096;

/// `STATUS_CONTROL_C_EXIT`.
const CONTROL_C_EXIT: i32 = 0xC000_013A_u32.cast_signed();

/// The target, and then its descendants.
type Processes = Vec<Arc<dyn Process>>;

/// What the worker thread has: a clock, and a way to send what it finds.
pub struct Worker<'a, Message> {
    platform: &'a dyn Platform,
    began: Duration,
    timeout: Option<Duration>,
    stop: Stop,
    sender: SyncSender<Message>,
}

impl<Message> Worker<'_, Message> {
    /// The time since the run began.
    pub fn elapsed(&self) -> Duration {
        self.platform.now().saturating_sub(self.began)
    }

    /// Waits until the run has lasted for `time`. Returns false, perhaps sooner, if it is over.
    pub fn wait_until(&self, time: Duration) -> bool {
        let end = self.timeout.unwrap_or(Duration::MAX);
        loop {
            let now = self.elapsed();
            if self.stop.is_requested() || now >= end {
                return false;
            }
            if now >= time {
                return true;
            }
            self.platform.sleep((time.min(end) - now).min(POLL_INTERVAL));
        }
    }

    /// Hands `message` to the emitter.
    pub fn send(&self, message: Message) {
        // The receiver goes only when the run has failed, and the worker is then stopped.
        let _ = self.sender.send(message);
    }
}

/// The tracker, and the processes whose events it is given. Times count from the start of the run.
pub struct TargetTrace<'a> {
    pub tracker: Tracker<'a>,
    processes: Processes,
    modules: ModulePoller<'a>,
}

impl<'a> TargetTrace<'a> {
    pub fn new(
        tracker: Tracker<'a>,
        processes: Vec<Arc<dyn Process>>,
        locator: &'a Locator,
    ) -> Self {
        Self { tracker, processes, modules: ModulePoller::new(locator) }
    }

    /// Gives the tracker the modules at the `sampled` addresses, each with its process where that
    /// is known. Call it for every batch, also an empty one, and before its samples are emitted.
    pub fn map_modules(
        &mut self,
        sampled: impl Iterator<Item = (Option<u32>, RuntimeAddress)>,
    ) -> io::Result<()> {
        self.modules.poll(&mut self.tracker, &self.processes, sampled)
    }

    /// Whether a process is alive, but too young to have its modules listed.
    pub fn is_starting(&self, pid: u32) -> bool {
        !self.modules.has_listed(pid) && self.processes.iter().any(|process| process.id() == pid)
    }
}

/// Turns a worker's messages into trace events. It fails only if the tracker's sink does.
pub trait Emitter: Send {
    /// What the worker sends.
    type Message: Send;

    /// Takes the latest messages, which may be none.
    fn emit(&mut self, trace: &mut TargetTrace<'_>, messages: Vec<Self::Message>)
    -> io::Result<()>;

    /// Emits whatever it has held back.
    fn finish(&mut self, _trace: &mut TargetTrace<'_>) -> io::Result<()> {
        Ok(())
    }
}

/// A way of taking samples, ready to begin.
pub trait Method {
    /// Samples the target until the run is over.
    fn run(
        self: Box<Self>,
        session: SamplingSession<'_>,
        target: MeasuredTarget,
    ) -> Result<(), BackendError>;
}

/// A sampling run.
pub struct SamplingSession<'a> {
    pub platform: &'a dyn Platform,
    pub request: &'a Request,
    pub profile: &'a mut Profile,
    pub sink: &'a mut dyn SampleSink,
    pub stop: &'a Stop,
    pub locator: &'a Locator,
}

impl SamplingSession<'_> {
    /// Runs `work` on the worker thread until the target ends, the time is up or a stop is
    /// requested. Whatever was taken reaches the sink, even if `work` fails.
    pub fn run<E: Emitter, T: Send>(
        &mut self,
        target: MeasuredTarget,
        emitter: &mut E,
        work: impl FnOnce(&Worker<'_, E::Message>) -> Result<T, BackendError> + Send,
    ) -> Result<T, BackendError> {
        self.run_with(target, emitter, |_| {}, work)
    }

    /// As [`Self::run`], and shows `on_poll` the living processes at short intervals.
    pub fn run_with<E: Emitter, T: Send>(
        &mut self,
        mut target: MeasuredTarget,
        emitter: &mut E,
        on_poll: impl Fn(&[Arc<dyn Process>]),
        work: impl FnOnce(&Worker<'_, E::Message>) -> Result<T, BackendError> + Send,
    ) -> Result<T, BackendError> {
        let Self { platform, request, stop, .. } = *self;
        let trace = &mut self.begin(&mut target)?;
        on_poll(&trace.processes);
        emitter.emit(trace, Vec::new())?;
        let (ending, (result, elapsed)) = thread::scope(|scope| {
            let ((sender, messages), (list_sender, lists)) = (sync_channel(BACKLOG), channel());
            let guard = StopOnDrop(Stop::default());
            let (began, timeout) = (platform.now(), request.timeout);
            let worker = Worker { platform, began, timeout, stop: guard.0.clone(), sender };
            let sampling = scope.spawn(move || {
                platform.raise_priority();
                (work(&worker), worker.elapsed())
            });
            let (trace, emitter) = (&mut *trace, &mut *emitter);
            let emitting = scope.spawn(move || emit_all(trace, emitter, &messages, &lists));
            target.start(stop)?;
            let is_done = || sampling.is_finished() || emitting.is_finished();
            let ending = follow(&mut target, on_poll, &list_sender, stop, is_done);
            drop((guard, list_sender));
            let result = join(sampling);
            join(emitting)?;
            Ok::<_, BackendError>((ending, result))
        })?;
        // The emitter may take seconds to finish, which are no part of the target's time.
        let times = target.finish(stop);
        emitter.finish(trace)?;
        trace.tracker.profile.run.outcome = Outcome {
            ended_threads: Some(trace.tracker.ended_threads()),
            ending: result.is_ok().then_some(ending),
            wall_time: Some(elapsed.as_nanos() as u64),
            ..times
        };
        trace.tracker.flush()?;
        result
    }

    fn begin(&mut self, target: &mut MeasuredTarget) -> io::Result<TargetTrace<'_>> {
        // Under ETW it is Windows that walks the stacks.
        let wants_stacks = self.request.call_graph.is_some() && !self.request.etw;
        let processes = target.processes();
        self.profile.run.command = target.command();
        let root = processes.first();
        self.profile
            .add_warnings(root.and_then(|it| it.execution().warning(it.name(), wants_stacks)));
        let mut tracker = Tracker::for_capture(self.profile, self.sink);
        if wants_stacks {
            tracker.set_unwinder(Box::new(Unwinder::new(self.locator)));
        }
        tracker.apply(TraceEvent::Begin(0))?;
        Ok(TargetTrace::new(tracker, processes, self.locator))
    }
}

fn join<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Passes the worker's messages on, until both `lists` and `messages` have closed.
fn emit_all<E: Emitter>(
    trace: &mut TargetTrace<'_>,
    emitter: &mut E,
    messages: &Receiver<E::Message>,
    lists: &Receiver<Processes>,
) -> io::Result<()> {
    let (mut living, mut last_flush) = (trace.processes.clone(), None::<Instant>);
    loop {
        let first = lists.recv_timeout(POLL_INTERVAL);
        let is_over = matches!(first, Err(RecvTimeoutError::Disconnected));
        let batch: Vec<_> = match is_over {
            true => messages.iter().collect(),
            false => messages.try_iter().take(BACKLOG).collect(),
        };
        // After a slow step, the batch has samples of processes that have come and gone.
        trace.processes = living.clone();
        for list in first.into_iter().chain(lists.try_iter()) {
            let is_new = |it: &&Arc<dyn Process>| living.iter().all(|old| old.id() != it.id());
            trace.processes.extend(list.iter().filter(is_new).cloned());
            living = list;
        }
        emitter.emit(trace, batch)?;
        if is_over {
            return Ok(());
        }
        if last_flush.is_none_or(|last| last.elapsed() + POLL_INTERVAL >= FLUSH_INTERVAL) {
            last_flush = Some(Instant::now());
            trace.tracker.flush()?;
        }
    }
}

/// Sends each new list of the target's processes until the run is over, and says why it is.
fn follow(
    target: &mut MeasuredTarget,
    on_poll: impl Fn(&[Arc<dyn Process>]),
    lists: &Sender<Processes>,
    stop: &Stop,
    is_done: impl Fn() -> bool,
) -> Ending {
    let (mut ids, mut next_listing) = (Vec::new(), Instant::now());
    loop {
        let processes = target.processes();
        let latest_ids = Vec::from_iter(processes.iter().map(|process| process.id()));
        if ids != latest_ids {
            (ids, next_listing) = (latest_ids, Instant::now());
            // The receiver goes only when the run has failed.
            let _ = lists.send(processes.clone());
        }
        on_poll(&processes);
        // A process remembers its last list of modules, in case it ends before the emitter asks.
        if Instant::now() >= next_listing
            && processes.iter().filter(|process| process.images().is_empty()).count() == 0
        {
            next_listing = Instant::now() + modules::POLL_INTERVAL;
        }
        let exit = target.wait(POLL_INTERVAL);
        // Ctrl-C reaches the program too, which may die of it before our own handler has run.
        if exit == Some(Ending::Exited(CONTROL_C_EXIT)) && !stop.is_requested() {
            thread::sleep(5 * POLL_INTERVAL);
        }
        let interrupted = stop.is_requested().then_some(Ending::Interrupted);
        if let Some(ending) = interrupted.or(exit).or(is_done().then_some(Ending::Timeout)) {
            return ending;
        }
    }
}

/// Stops the worker when dropped, so that no error or panic leaves it running.
struct StopOnDrop(Stop);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.request();
    }
}

#[test]
fn a_process_that_came_and_went_during_a_slow_step_has_its_modules() {
    use wperf_trace::Space;

    use super::fake::FakeProcess;

    struct ModulesOnly;
    impl Emitter for ModulesOnly {
        type Message = ();
        fn emit(&mut self, trace: &mut TargetTrace<'_>, _: Vec<()>) -> io::Result<()> {
            trace.map_modules(std::iter::empty())
        }
    }
    let base = RuntimeAddress(1 << 16);
    let process = |id| -> Arc<dyn Process> {
        let images = vec![super::Image { path: "app.exe".into(), base, size: 1 }].into();
        Arc::new(FakeProcess { id, images, ..FakeProcess::default() })
    };
    let ((_, messages), (sender, lists)) = (channel(), channel());
    for list in [vec![process(4), process(8)], vec![process(4)]] {
        sender.send(list).unwrap();
    }
    drop(sender);
    let (mut profile, mut sink, locator) = (Profile::default(), Vec::new(), Locator::default());
    let tracker = Tracker::for_capture(&mut profile, &mut sink);
    let mut trace = TargetTrace::new(tracker, vec![process(4)], &locator);
    emit_all(&mut trace, &mut ModulesOnly, &messages, &lists).unwrap();
    assert!(trace.tracker.resolve(Space::Process(8), base).is_some());
}
