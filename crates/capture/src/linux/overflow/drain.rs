//! The thread that starts the target, empties the rings, and ends the run on time.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use wperf_profile::{Ending, Outcome};

use super::compact;
use super::events::Events;
use super::replay::Message;
use super::rings::Rings;
use crate::Stop;
use crate::linux::mappings::Snapshot;
use crate::linux::perf_event::EventFd;
use crate::linux::pipeline::Outbox;
use crate::linux::subject::until_next_tick;
use crate::linux::{SamplingError, Subject, procfs, sys};
use crate::sampling::Request;
use crate::target::Target;

pub struct Drain<'a> {
    pub request: &'a Request,
    pub subject: Subject,
    pub events: &'a Events,
    pub rings: &'a mut Rings,
    /// The size of the stack copy in a sample.
    pub stack_room: usize,
    pub stop: &'a Stop,
    pub outbox: Outbox<'a, Message>,
}

/// Whether the target's exec is what begins the measuring.
pub fn begins_on_exec(target: &Target) -> bool {
    matches!(target, Target::Launch(launch) if launch.delay.is_zero())
}

impl Drain<'_> {
    pub fn run(mut self) -> Result<Outcome, SamplingError> {
        let ending = match self.begin()? {
            Some(early) => early,
            None => self.until(self.request.timeout.map(|timeout| self.subject.began() + timeout)),
        };
        self.sampled().try_for_each(EventFd::disable)?;
        let outcome = self.subject.outcome(ending);
        self.round(true);
        drop(self.outbox);
        self.subject.finish(ending);
        Ok(outcome)
    }

    fn sampled(&self) -> impl Iterator<Item = &EventFd> {
        self.events.sampled.iter().map(|opened| &opened.fd)
    }

    /// Starts the target and the events. Returns what ended the run, if that was before it began.
    fn begin(&mut self) -> Result<Option<Ending>, SamplingError> {
        let running = self.follow_running_processes()?;
        let delay = self.request.target.launch().map_or(Duration::ZERO, |launch| launch.delay);
        if delay.is_zero() && !begins_on_exec(&self.request.target) {
            self.subject.begin();
            self.sampled().try_for_each(EventFd::enable)?;
        }
        let began = sys::monotonic_now();
        self.subject.start()?;
        self.outbox.send(Message::Began(began), 0);
        self.outbox.send(Message::Running(running), 0);
        if delay.is_zero() {
            return Ok(None);
        }
        let ending = self.until(Some(self.subject.began() + delay));
        self.subject.begin();
        self.outbox.send(Message::Began(sys::monotonic_now()), 0);
        self.sampled().try_for_each(EventFd::enable)?;
        Ok(Some(ending).filter(|&ending| ending != Ending::Timeout))
    }

    /// The sideband starts before /proc is read and the samples after, so no change is missed.
    fn follow_running_processes(&self) -> Result<Vec<Snapshot>, SamplingError> {
        if matches!(self.request.target, Target::Launch(_)) {
            return Ok(Vec::new());
        }
        self.events.sideband.iter().try_for_each(EventFd::enable)?;
        let is_system = matches!(self.request.target, Target::System(_));
        let processes = if is_system { procfs::processes() } else { self.subject.processes() };
        Ok(processes.into_iter().map(Snapshot::take).collect())
    }

    fn until(&mut self, deadline: Option<Instant>) -> Ending {
        let rings = self.rings.iter().map(AsFd::as_fd);
        let mut fds: Vec<_> = rings.chain(self.subject.exit_fd()).map(sys::readable).collect();
        loop {
            sys::poll(&mut fds, until_next_tick(deadline));
            let failed = self.outbox.is_closed().then_some(Ending::Interrupted);
            if let Some(ending) = self.subject.ending(deadline, self.stop).or(failed) {
                return ending;
            }
            // While samples are left in their rings, the kernel counts those that do not fit.
            self.round(!self.outbox.is_full());
        }
    }

    fn round(&mut self, with_samples: bool) {
        let (mut samples, mut sideband) = (Vec::new(), Vec::new());
        for ring in self.rings.samples.values_mut().filter(|_| with_samples) {
            ring.drain(|unread| compact::copy_records(unread, self.stack_room, &mut samples));
        }
        for ring in self.rings.sideband.values_mut() {
            ring.drain(|unread| unread.append_to(&mut sideband));
        }
        let bytes = samples.capacity() + sideband.capacity();
        self.outbox.send(Message::Round { samples, sideband, is_whole: with_samples }, bytes);
    }
}
