//! Sampling by a timer, which stops the target's threads with ptrace to see where they are.
//!
//! It needs no perf_event, and it sees threads that wait. It costs the target more than an
//! interrupt does, and so runs at a lower rate.
//!
//! Being traced changes a thread: ignored signals interrupt it, and set-user-ID has no effect. So a
//! running thread is traced only for the moment of each sample, and a waiting one is read through
//! /proc. One that signals are addressed to is left to `overflows`, where perf_event is allowed, and
//! otherwise the tracer guards its siblings. `restart` undoes what a stop or such a signal does to
//! a system call, and `affinity` keeps stops from drifting to system calls.

mod affinity;
mod io_uring;
mod jitter;
mod managed;
mod overflows;
mod process;
mod ptrace;
pub mod reason;
mod registers;
mod remainder;
mod replay;
mod restart;
mod sampler;
mod sanitizer;
mod syscall;
mod thread;
mod timeout;
mod tracee;
mod tracer;

use std::time::{Duration, Instant};
use std::{io, panic};

use wperf_profile::{
    Arch, Code, Diagnostic, Ending, Event, EventKind, Outcome, Profile, Rate, SampleSink,
    WeightUnit,
};
use wperf_symbols::Locator;

use self::jitter::jittered;
pub use self::process::Memory;
use self::ptrace::Alarm;
use self::replay::{Message, TimerReplay};
use self::sampler::ThreadSampler;
pub use self::thread::ThreadFiles;
use self::tracer::Tracer;
use super::jit::{self, SampleClock};
use super::perf_event::Denial;
use super::pipeline::{self, MessageSender};
use super::recorder::Recorder;
use super::subject::until_next_tick;
use super::{SamplingError, Subject, sys};
use crate::sampling::{Prepared, Request, Tick};
use crate::target::Target;
use crate::{BackendError, Stop};

const DEFAULT_FREQUENCY: u64 = 1000;
const NANOSECONDS: u64 = 1_000_000_000;

/// With less between ticks, the target would spend most of its time stopped.
const MIN_PERIOD: u64 = 100_000;

/// A tick that lasts this long may be held up by an exec. See [`ptrace::seize`].
const STALLED_TICK: Duration = Duration::from_millis(20);

/// At the end of a run, how long traced threads have to finish their calls, and then to stop.
const DETACH_TIMEOUT: Duration = Duration::from_millis(200);
/// How long a transfer has to finish, in a program that outlives the run.
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(3);

/// Which time to sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// The time that threads spend running their own code.
    Cpu,
    /// All of every thread's time.
    Wall,
}

/// A target that is about to be sampled by the timer.
pub struct TimerSampler {
    request: Request,
    subject: Subject,
    clock: Clock,
    /// The mean nanoseconds between ticks.
    period: u64,
}

impl TimerSampler {
    pub fn prepare(request: &Request, clock: Clock) -> Result<Self, SamplingError> {
        let named_period = request.events.first().and_then(|event| event.period);
        let frequency = request.frequency.unwrap_or(DEFAULT_FREQUENCY);
        let period = named_period.unwrap_or(NANOSECONDS / frequency.max(1));
        if let Some(refusal) = refusal(request, period) {
            return Err(SamplingError::Unsupported(refusal));
        }
        let subject = Subject::for_sampling(request)?;
        subject.pid().map_or(Ok(()), tracer::check_access).map_err(SamplingError::Ptrace)?;
        Ok(Self { request: request.clone(), subject, clock, period })
    }

    fn event(&self) -> Event {
        let (name, kind) = match self.clock {
            Clock::Wall if !self.request.off_cpu => ("wall-clock", EventKind::WallClock),
            _ => ("cpu-timer", EventKind::Overflow),
        };
        let named_period = self.request.events.first().and_then(|event| event.period);
        let rate = named_period.map_or(Rate::Frequency(NANOSECONDS / self.period), Rate::Period);
        Event { kind, rate, unit: WeightUnit::Nanoseconds, ..Event::named(name) }
    }

    fn sample(
        mut self,
        sender: MessageSender<Message>,
        stop: &Stop,
    ) -> Result<(Outcome, Vec<Diagnostic>), SamplingError> {
        // The end of the tracing thread detaches what is left, so that signals reach it.
        let traced = std::thread::scope(|scope| scope.spawn(|| self.trace(&sender, stop)).join());
        let (outcome, warnings) = traced.unwrap_or_else(|payload| panic::resume_unwind(payload))?;
        drop(sender);
        self.subject.finish(outcome.ending.unwrap_or(Ending::Interrupted));
        Ok((outcome, warnings))
    }

    fn trace(
        &mut self,
        sender: &MessageSender<Message>,
        stop: &Stop,
    ) -> Result<(Outcome, Vec<Diagnostic>), SamplingError> {
        let Self { request, subject, clock, period } = self;
        let alarm = Alarm::new()?;
        subject.start()?;
        sender.send(Message::Started, 0);
        let delay = request.target.launch().map(|launch| launch.delay);
        let launched = (delay == Some(Duration::ZERO)).then(|| subject.began());
        if launched.is_none() {
            let ending = delay.map(|delay| subject.wait(Some(subject.began() + delay), stop));
            subject.begin();
            if let Some(ending) = ending.filter(|&ending| ending != Ending::Timeout) {
                return Ok((subject.outcome(ending), Vec::new()));
            }
        }
        let sampler = ThreadSampler::new(request, sender, *clock, *period, subject);
        let tracer = Tracer::new(sampler, subject, launched);
        let deadline = request.timeout.map(|timeout| subject.began() + timeout);
        let mut ticks = TickLoop { subject, tracer, alarm, ticks: 0, most_threads: 0 };
        let ending = ticks.run(*period, deadline, stop, sender);
        let outcome = ticks.subject.outcome(ending);
        sender.send(Message::Ended(ticks.subject.began().elapsed().as_nanos() as u64), 0);
        let slow = ticks.slowness(*period);
        Ok((outcome, ticks.finish(delay.is_none()).into_iter().chain(slow).collect()))
    }
}

impl Prepared for TimerSampler {
    fn run(
        self: Box<Self>,
        profile: &mut Profile,
        sink: &mut dyn SampleSink,
        stop: &Stop,
        locator: &Locator,
    ) -> Result<(), BackendError> {
        profile.run = super::describe(&self.request, &self.subject, "ptrace timer");
        if self.request.events.is_empty() && !self.request.managed {
            profile.warn(Code::Fallback, format!(
                "the program was sampled by a ptrace timer, which is coarser and slows it more, \
                 because there is {}",
                Denial::Everything.explain()
            ));
        }
        let mut replay = TimerReplay::new(profile.events.intern(self.event()));
        if self.request.off_cpu {
            profile.events.intern(Event::off_cpu());
            profile.add_warnings([Tick::limits()]);
        }
        let mut recorder = Recorder::new(profile, sink, locator, self.subject.pid());
        recorder.tracker.set_code_namer(jit::namer(&self.request, SampleClock::Since(u64::MAX)));
        let mut warnings = Vec::new();
        pipeline::run(&mut recorder, &mut replay, |sender| {
            let outcome;
            (outcome, warnings) = self.sample(sender, stop)?;
            Ok(outcome)
        })?;
        drop(recorder);
        profile.add_warnings(warnings);
        Ok(())
    }
}

/// Why the timer cannot serve `request`, if it cannot.
fn refusal(request: &Request, period: u64) -> Option<&'static str> {
    let wants_kernel = request.kernel_mode || request.events.iter().any(|it| it.modifiers.kernel);
    Some(if Arch::NATIVE == Arch::Unknown {
        "the timer samples only on x86-64 and Arm64; use `-e cpu-clock`"
    } else if request.events.len() > 1 {
        "cpu-timer and wall-clock cannot be sampled together with other events; record twice"
    } else if matches!(request.target, Target::System(_)) {
        "the timer samples one program, not the whole system; leave out -a"
    } else if wants_kernel {
        "the timer cannot see into the kernel; leave out -k, and wall-clock shows time there at the call"
    } else if period < MIN_PERIOD {
        "the timer's period is in nanoseconds, and at least 100000; use -F 10000 or less"
    } else {
        return None;
    })
}

/// Ticks on time, and handles the stops of traced threads in between.
struct TickLoop<'a> {
    subject: &'a mut Subject,
    tracer: Tracer<'a>,
    alarm: Alarm,
    ticks: u64,
    most_threads: usize,
}

impl TickLoop<'_> {
    fn run(
        &mut self,
        period: u64,
        deadline: Option<Instant>,
        stop: &Stop,
        sender: &MessageSender<Message>,
    ) -> Ending {
        let (mut due, mut last_cost) = (Instant::now() + jittered(period), Duration::ZERO);
        loop {
            let failed = sender.is_closed().then_some(Ending::Interrupted);
            if let Some(ending) = self.subject.ending(deadline, stop).or(failed) {
                return ending;
            }
            let now = Instant::now();
            if due <= now {
                self.alarm.set(STALLED_TICK);
                self.tracer.tick(self.subject);
                self.ticks += 1;
                self.most_threads = self.most_threads.max(self.tracer.thread_count());
                // With very many threads, as long again goes to their stops before the next tick.
                // One slow tick, as when many have just started, delays it only for those stops.
                let (cost, ended) = (now.elapsed(), Instant::now());
                if cost > STALLED_TICK {
                    self.handle_stops(cost, |tracer| !tracer.awaits_stops());
                }
                let is_outlier = cost > STALLED_TICK.max(2 * last_cost);
                due =
                    (due + jittered(period)).max(ended + if is_outlier { last_cost } else { cost });
                last_cost = cost;
            }
            let wake = deadline.map_or(due, |deadline| deadline.min(due));
            if !self.handle_stops(until_next_tick(Some(wake)), |_| false) {
                let mut exit = self.subject.exit_fd().map(sys::readable);
                sys::poll(exit.as_mut_slice(), until_next_tick(Some(wake)));
            }
        }
    }

    /// Says so if there were too many threads to come anywhere near one tick in each `period`.
    fn slowness(&self, period: u64) -> Option<Diagnostic> {
        const MANY_THREADS: usize = 100;
        let Self { ticks, most_threads, .. } = *self;
        let interval = self.subject.began().elapsed().as_nanos() as u64 / ticks.max(1);
        (most_threads >= MANY_THREADS && interval > 10 * period).then(|| {
            Code::FewSamples.with(format!(
                "the timer came to each of the {most_threads} threads only every {} ms, so it \
                 cannot place shorter work; `-e cpu-clock` and --off-cpu can, with perf_event",
                interval.div_ceil(1_000_000)
            ))
        })
    }

    /// Returns once no thread is traced or `is_done`, or else after `limit`. Says whether it was
    /// the limit.
    fn handle_stops(&mut self, limit: Duration, is_done: impl Fn(&Tracer) -> bool) -> bool {
        let (end, mut alarm) = (Instant::now() + limit, None);
        let is_late = loop {
            if is_done(&self.tracer) {
                break false;
            }
            let wake = self.tracer.enforce_timeouts().map_or(end, |timeout| timeout.min(end));
            if alarm.replace(wake) != Some(wake) {
                self.alarm.set(wake.saturating_duration_since(Instant::now()));
            }
            match ptrace::wait() {
                Ok((tid, event)) => self.tracer.handle(tid, event),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(_) => break false,
            }
            if Instant::now() >= end {
                break true;
            }
        };
        self.alarm.clear();
        is_late
    }

    /// Detaches from each thread with its call repaired, and reports what could not be done.
    fn finish(mut self, is_attached: bool) -> Vec<Diagnostic> {
        let (threads, time) = self.tracer.stop_sampling();
        let (deadline, mut cut) = (Instant::now() + TRANSFER_TIMEOUT, 0);
        while self.handle_stops(DETACH_TIMEOUT, |tracer| tracer.is_settled()) {
            if !(is_attached && self.tracer.has_transfers() && Instant::now() < deadline) {
                cut = self.tracer.cancel_transfers();
                self.handle_stops(DETACH_TIMEOUT, |tracer| tracer.is_settled());
                break;
            }
        }
        let cut = (is_attached && cut > 0).then(|| {
            Code::TargetDisturbed.with(format!(
                "the timer cut {cut} of the target's blocked transfers short when it left; \
                 `-e cpu-clock` never stops a thread"
            ))
        });
        let unread = (threads > 0).then(|| {
            Code::NotMeasured.with(format!(
                "the timer could not read {threads} of the target's threads, so {:.2} s of their \
                 time has no samples: they have another tracer, or have changed user or forbidden \
                 tracing; end any debugger, or run as root",
                time.as_secs_f64()
            ))
        });
        unread.into_iter().chain(cut).collect()
    }
}
