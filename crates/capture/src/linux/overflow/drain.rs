//! The thread that starts the target, empties the rings, and ends the run on time.

use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};
use std::{io, thread};

use wperf_profile::{Ending, Outcome};

use super::events::{Events, Opened};
use super::off_cpu::Watcher;
use super::replay::{Message, Round};
use super::spool::{Batch, Spools};
use crate::Stop;
use crate::linux::mappings::Snapshot;
use crate::linux::perf_event::EventFd;
use crate::linux::pipeline::MessageSender;
use crate::linux::priority::RaisedPriority;
use crate::linux::ring::Ring;
use crate::linux::spe::Session;
use crate::linux::subject::until_next_tick;
use crate::linux::{SamplingError, Subject, procfs, sys};
use crate::sampling::Request;
use crate::target::Target;

pub struct Drain<'a, 'r> {
    pub request: &'a Request,
    pub subject: Subject,
    pub events: &'a Events,
    pub spools: &'a Spools<'r>,
    /// The cores whose spools have been busy since the last whole round.
    pub unseen: Vec<u32>,
    pub sideband: &'a mut BTreeMap<u32, Ring>,
    pub watcher: Option<Watcher<'a>>,
    pub spe: Option<&'a mut Session>,
    pub stop: &'a Stop,
    pub sender: MessageSender<'a, Message>,
    pub is_measuring: bool,
}

/// Whether the target's exec is what begins the measuring.
pub fn begins_on_exec(target: &Target) -> bool {
    matches!(target, Target::Launch(launch) if launch.delay.is_zero())
}

impl Drain<'_, '_> {
    pub fn run(mut self) -> Result<Outcome, SamplingError> {
        let spools = self.spools;
        // Watching waits is too much work to do ahead of everything else.
        let real_time = || self.watcher.is_none().then(RaisedPriority::real_time).flatten();
        let raised = spools.have_stacks().then(|| real_time().or_else(RaisedPriority::by_weight));
        let (ending, outcome) = thread::scope(|scope| {
            let needs_help = matches!(raised, Some(None));
            let copying = needs_help.then(|| spools.start_copying(scope).ok()).flatten();
            self.measure(&Vec::from_iter(spools.fds().filter(|_| copying.is_none())))
        })?;
        self.round(true)?;
        drop((self.sender, raised));
        self.subject.finish(ending);
        Ok(outcome)
    }

    /// `rings` are those of samples that no other thread waits for.
    fn measure(&mut self, rings: &[libc::pollfd]) -> Result<(Ending, Outcome), SamplingError> {
        let ending = match self.start(rings)? {
            Some(early) => early,
            None => self.until(self.request.timeout.map(|it| self.subject.began() + it), rings)?,
        };
        let slow_clocks = self.events.slow_clocks.iter().map(Opened::switch);
        self.sampled().chain(slow_clocks).try_for_each(EventFd::disable)?;
        self.spe.as_deref_mut().map_or(Ok(()), Session::stop)?;
        self.watcher.as_mut().map_or(Ok(()), Watcher::end)?;
        Ok((ending, self.subject.outcome(ending)))
    }

    fn sampled(&self) -> impl Iterator<Item = &EventFd> {
        self.events.sampled.iter().chain(&self.events.twins).map(Opened::switch)
    }

    /// Starts the target and the events. Returns what ended the run, if that was before it began.
    fn start(&mut self, rings: &[libc::pollfd]) -> Result<Option<Ending>, SamplingError> {
        let running = self.follow_running_processes()?;
        let delay = self.request.target.launch().map_or(Duration::ZERO, |launch| launch.delay);
        let began = sys::monotonic_now();
        if begins_on_exec(&self.request.target) {
            self.is_measuring = true;
        } else if delay.is_zero() {
            self.enable(began)?;
        }
        self.subject.start()?;
        self.sender.send(Message::Running(running), 0);
        if delay.is_zero() {
            self.sender.send(Message::Began(began), 0);
            return Ok(None);
        }
        let ending = self.until(Some(self.subject.began() + delay), rings)?;
        let began = sys::monotonic_now();
        self.sender.send(Message::Began(began), 0);
        self.enable(began)?;
        Ok(Some(ending).filter(|&ending| ending != Ending::Timeout))
    }

    /// The sideband starts before /proc is read and the samples after, so no change is missed.
    fn follow_running_processes(&self) -> io::Result<Vec<Snapshot>> {
        if matches!(self.request.target, Target::Launch(_)) {
            return Ok(Vec::new());
        }
        self.events.sideband.iter().try_for_each(EventFd::enable)?;
        let is_system = matches!(self.request.target, Target::System(_));
        let processes = if is_system { procfs::processes() } else { self.subject.processes() };
        Ok(processes.into_iter().map(Snapshot::take).collect())
    }

    fn enable(&mut self, began: u64) -> io::Result<()> {
        self.subject.begin();
        self.is_measuring = true;
        self.sampled().try_for_each(EventFd::enable)?;
        if let Some(watcher) = &mut self.watcher {
            watcher.begin(&self.subject, began)?;
        }
        self.spe.as_deref().map_or(Ok(()), Session::enable)
    }

    fn until(&mut self, deadline: Option<Instant>, rings: &[libc::pollfd]) -> io::Result<Ending> {
        let buffers = self
            .sideband
            .values()
            .map(AsFd::as_fd)
            .chain(self.spe.iter().flat_map(|spe| spe.fds()));
        let mut fds: Vec<_> = buffers.chain(self.subject.exit_fd()).map(sys::readable).collect();
        fds.extend(rings);
        loop {
            self.wait(&mut fds, until_next_tick(deadline))?;
            // The event of a thread that has exited is always ready.
            fds.retain(|fd| fd.revents & libc::POLLHUP == 0);
            let failed = self.sender.is_closed().then_some(Ending::Interrupted);
            if let Some(ending) = self.subject.ending(deadline, self.stop).or(failed) {
                return Ok(ending);
            }
            self.round(!self.sender.is_full())?;
        }
    }

    /// Returns when one of `fds` is ready or `timeout` has passed, and watches waits meanwhile.
    fn wait(&mut self, fds: &mut [libc::pollfd], timeout: Duration) -> io::Result<()> {
        let is_watching = self.is_measuring && !self.sender.is_full();
        let Some(watcher) = self.watcher.as_mut().filter(|_| is_watching) else {
            sys::poll(fds, timeout);
            return Ok(());
        };
        let end = Instant::now() + timeout;
        loop {
            let left = end.saturating_duration_since(Instant::now());
            let is_ready = sys::poll(fds, left.min(watcher.interval()));
            watcher.tick()?;
            if is_ready || Instant::now() >= end {
                return Ok(());
            }
        }
    }

    /// Without room for them, samples stay in their rings, and the kernel counts those that do
    /// not fit.
    fn round(&mut self, has_room: bool) -> io::Result<()> {
        let samples = if has_room { self.spools.take(&mut self.unseen) } else { Batch::default() };
        let is_whole = has_room && self.unseen.is_empty();
        let mut round = Round { samples, is_whole, ..Round::default() };
        for ring in self.sideband.values_mut() {
            ring.drain(|unread| unread.append_to(&mut round.sideband));
        }
        if let Some(session) = self.spe.as_deref_mut().filter(|_| self.is_measuring) {
            let batch = session.collect()?;
            round.spe = if has_room { batch } else { batch.dropped() };
        }
        round.waits = self.watcher.as_mut().map(Watcher::take_round).unwrap_or_default();
        let bytes = round.samples.records.iter().map(|records| records.len()).sum::<usize>()
            + round.sideband.capacity()
            + round.spe.len()
            + round.waits.size();
        self.sender.send(Message::Round(round.into()), bytes);
        Ok(())
    }
}
