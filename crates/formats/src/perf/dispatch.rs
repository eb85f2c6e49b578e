//! Turns perf's records into trace events, whether they come from a ring buffer or from a file.

use std::io;

use rustc_hash::FxHashMap;
use wperf_profile::{Arch, Branch, EventId, Profile, RuntimeAddress, StackEnd};
use wperf_trace::{CpuMode, Loss, RawFrame, RawSample, Task, TraceEvent, Tracker, UserState};

use super::attr::Layout;
use super::branches::BranchSource;
use super::callchain;
use super::moved_code::StartingProcesses;
use super::record::{Comm, Mmap, Record};
use super::sample::SampleRecord;
use crate::perf_header::{Header, kind};
use crate::spe;

/// What the records alone do not say. A live run knows it, and a file has it in its header.
pub trait Session {
    /// The event that was opened with `id`.
    fn event(&mut self, id: Option<u64>, profile: &mut Profile) -> Option<OpenedEvent>;

    /// Identifies the file that `mmap` maps, and tells the tracker. `record` is the whole record.
    fn map(&mut self, mmap: &Mmap, record: &[u8], tracker: &mut Tracker) -> io::Result<()>;

    /// Sees each record that is not a sample, once the tracker has its events.
    fn observe(&mut self, record: &Record, tracker: &mut Tracker) -> io::Result<()>;

    /// Whether another copy of `event` samples the same thread.
    fn is_duplicate(&mut self, _sample: &SampleRecord, _event: EventId) -> bool {
        false
    }
}

/// An event as the recorder opened it.
#[derive(Clone, Copy, Debug)]
pub struct OpenedEvent {
    /// Its entry in the profile.
    pub event: EventId,
    /// The weight of a sample that does not carry its own.
    pub period: u64,
    /// Whether each thread has a counter of its own under the one ID.
    pub is_inherited: bool,
}

/// Gives a tracker the events of records that are in order of time.
#[derive(Debug, Default)]
pub struct Dispatcher<'a> {
    /// The SPE data, whose records are merged with the others by time.
    pub spe: Option<spe::Trace<'a>>,
    /// Whether to give each sample its innermost frame only.
    pub(super) skip_callers: bool,
    /// See [`callchain::read_callers`]. simpleperf's unwinder leaves them so.
    pub(super) user_callers_are_calls: bool,
    /// Whether the records are one part of a run. The total that perf restates is of all parts.
    pub(super) is_part_of_run: bool,
    pub(super) branch_source: BranchSource,
    arch: Arch,
    callers: Vec<RawFrame>,
    starting: StartingProcesses,
    /// The last total of each counter that samples read, by its ID and its thread.
    totals: FxHashMap<(u64, u32), u64>,
    /// What the buffers say that they lost, and what perf 6.1 and later restate at the end.
    lost_in_buffers: u64,
    lost_restated: u64,
}

impl<'a> Dispatcher<'a> {
    /// A dispatcher for the records of a machine of `arch`.
    pub fn new(arch: Arch, spe: Option<spe::Trace<'a>>) -> Self {
        Self { arch, spe, ..Self::default() }
    }

    /// Takes a whole record. `time` is `None` for one that the recorder made up.
    #[inline]
    pub fn dispatch(
        &mut self,
        time: Option<u64>,
        bytes: &[u8],
        layout: &Layout,
        session: &mut impl Session,
        tracker: &mut Tracker,
    ) -> io::Result<()> {
        self.advance(time.unwrap_or(0), tracker)?;
        // Going through a `Record` would copy each sample twice.
        if let Some(header) = Header::parse(bytes).filter(|header| header.kind == kind::SAMPLE) {
            return match &mut SampleRecord::parse(header, bytes, layout) {
                Some(sample) => self.sample(sample, session, tracker),
                None => tracker.apply(TraceEvent::Lost(Loss::Damaged(1))),
            };
        }
        let record = &Record::parse(bytes, layout);
        match record {
            Some(Record::Mmap(mmap)) if mmap.mode != CpuMode::Guest => {
                session.map(mmap, bytes, tracker)?;
            }
            Some(Record::Aux { offset, len, flags }) if let Some(spe) = &mut self.spe => {
                let tid = layout.task_of(bytes).map(|(_, tid)| tid);
                spe.announce(offset.saturating_add(*len), *flags, layout.core_of(bytes), tid);
            }
            Some(record) => self.sideband(record, time.is_some(), tracker)?,
            None => {}
        }
        let Some(record) = record else { return Ok(()) };
        self.starting.observe(record, time.is_some(), tracker)?;
        session.observe(record, tracker)
    }

    /// Notes that no record from before `time` is still to come.
    #[inline]
    pub fn advance(&mut self, time: u64, tracker: &mut Tracker) -> io::Result<()> {
        self.spe.as_mut().map_or(Ok(()), |spe| spe.advance(time, tracker))
    }

    /// Emits what is left of the SPE data.
    pub fn finish(&mut self, tracker: &mut Tracker) -> io::Result<()> {
        self.spe.take().map_or(Ok(()), |spe| spe.finish(tracker))
    }

    fn sideband(
        &mut self,
        record: &Record,
        has_time: bool,
        tracker: &mut Tracker,
    ) -> io::Result<()> {
        let event = match *record {
            Record::Comm(ref comm) => return comm.emit(tracker),
            Record::Fork { child, parent, is_preexisting } => {
                tracker.apply(TraceEvent::Fork { child, parent })?;
                if !is_preexisting || child.pid == parent.pid || child.pid != child.tid {
                    return Ok(());
                }
                TraceEvent::Exec(child.pid)
            }
            Record::Exit(task) => TraceEvent::ThreadExit(task.tid),
            // After a switch to someone unknown, a late record can only be the last thread's.
            Record::Switch { core: Some(core), next: Some(next) } => {
                TraceEvent::Switch { core, next }
            }
            Record::Lost(count) => self.lost_in_buffers(count, 0),
            Record::LostSamples(count) if has_time => TraceEvent::Lost(Loss::Dropped(count)),
            Record::LostSamples(count) if !self.is_part_of_run => self.lost_in_buffers(0, count),
            Record::Throttle => TraceEvent::Lost(Loss::Throttle),
            _ => return Ok(()),
        };
        tracker.apply(event)
    }

    /// The two counts are of the same samples, so only the greater holds.
    fn lost_in_buffers(&mut self, reported: u64, restated: u64) -> TraceEvent<'static> {
        let before = self.lost_in_buffers.max(self.lost_restated);
        self.lost_in_buffers = self.lost_in_buffers.saturating_add(reported);
        self.lost_restated = self.lost_restated.saturating_add(restated);
        TraceEvent::Lost(Loss::Dropped(self.lost_in_buffers.max(self.lost_restated) - before))
    }

    #[inline]
    fn sample(
        &mut self,
        record: &mut SampleRecord,
        session: &mut impl Session,
        tracker: &mut Tracker,
    ) -> io::Result<()> {
        let Some(opened) = session.event(record.id, tracker.profile) else {
            return tracker.apply(TraceEvent::Lost(Loss::Damaged(1)));
        };
        if session.is_duplicate(record, opened.event) {
            return Ok(());
        }
        if self.skip_callers {
            record.forget_callers();
        }
        let mut end =
            callchain::read_callers(record, self.user_callers_are_calls, &mut self.callers);
        if record.branches.is_call_stack && !self.skip_callers {
            end = record.branches.replace_callers(self.branch_source, &mut self.callers);
        }
        let copy = record.stack_copy(self.arch);
        let user_state = match &copy {
            // Registers alone are asked for to see their values, not to unwind.
            Some(copy) if record.has_stack_field || !callchain::has_user_part(record) => {
                UserState::Stack(copy)
            }
            _ => {
                // Without frame pointers, a chain often ends where it began.
                if self.callers.is_empty() && callchain::has_user_part(record) {
                    end = StackEnd::Cut;
                }
                let lr = record.link_register(self.arch);
                lr.and_then(|lr| {
                    Some(UserState::LinkRegister { pc: callchain::user_pc(record)?, lr })
                })
                .unwrap_or(UserState::Unknown)
            }
        };
        let operation = record.data_source.and_then(|_| record.operation());
        let sample = RawSample {
            mode: record.mode,
            task: record.task,
            core: record.core,
            time: record.time,
            weight: record.period.unwrap_or(opened.period),
            callers: &self.callers,
            end,
            user_state,
            operation: operation.as_ref(),
            ..RawSample::new(opened.event, RuntimeAddress(record.ip.unwrap_or(0)))
        };
        if record.counters().len() == 0 && !record.branches.has_taken() {
            return tracker.apply(TraceEvent::Sample(&sample));
        }
        let branches = &record.branches.taken(self.branch_source);
        match record.counters().len() {
            0 => tracker.apply(TraceEvent::SampleWithBranches(&sample, branches)),
            _ => sample_each_counter(record, &sample, branches, &mut self.totals, session, tracker),
        }
    }
}

/// With `:S` one sample reads a whole group, and stands for the growth of each of its counters.
/// Its branches go with the first, so that they count once.
#[inline(never)]
fn sample_each_counter(
    record: &SampleRecord,
    sample: &RawSample,
    mut branches: &[Branch<RuntimeAddress>],
    totals: &mut FxHashMap<(u64, u32), u64>,
    session: &mut impl Session,
    tracker: &mut Tracker,
) -> io::Result<()> {
    for counter in record.counters() {
        let Some(opened) = session.event(Some(counter.id), tracker.profile) else { continue };
        let tid = record.task.filter(|_| opened.is_inherited).map_or(0, |task| task.tid);
        let before = totals.insert((counter.id, tid), counter.value).unwrap_or(0);
        // A total that falls is that of a new thread with an old thread's number.
        let weight = counter.value.checked_sub(before).unwrap_or(counter.value);
        if weight > 0 {
            let sample = &RawSample { event: opened.event, weight, ..*sample };
            tracker.apply(match std::mem::take(&mut branches) {
                [] => TraceEvent::Sample(sample),
                branches => TraceEvent::SampleWithBranches(sample, branches),
            })?;
        }
    }
    Ok(())
}

impl Comm<'_> {
    /// Tells `tracker` of the name. A process has that of its first thread.
    pub fn emit(&self, tracker: &mut Tracker) -> io::Result<()> {
        let Self { pid, tid, ref name, is_exec } = *self;
        tracker.apply(TraceEvent::ThreadName(Task { pid, tid }, name))?;
        if is_exec {
            tracker.apply(TraceEvent::Exec(pid))?;
        }
        if is_exec || pid == tid {
            tracker.apply(TraceEvent::ProcessName(pid, name))?;
        }
        Ok(())
    }
}
