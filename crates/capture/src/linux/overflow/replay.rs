//! Puts the records of all the rings in order of time, and passes them to the dispatcher.

use std::io;
use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use rustc_hash::FxHashMap;
use wperf_formats::perf::{
    Dispatcher, Layout, Mmap, OpenedEvent, OrderedQueue, Record, SampleRecord, Session, kind,
};
use wperf_formats::spe::Trace;
use wperf_profile::{Arch, EventId, Profile};
use wperf_trace::{TraceEvent, Tracker};

use super::backlog::Records;
use super::command_lines::CommandLines;
use super::compact;
use super::off_cpu::{Observation, WaitReplay, WaitRound};
use super::spool::Batch;
use crate::linux::mappings::Snapshot;
use crate::linux::pipeline::Replay;
use crate::linux::recorder::{Mapper, Recorder};
use crate::linux::spe::AuxBatch;
use crate::linux::sys;

/// What the draining thread sends.
pub enum Message {
    /// Processes that were running already. Every sample is later than these snapshots.
    Running(Vec<Snapshot>),
    /// Measuring begins at this time.
    Began(u64),
    Round(Box<Round>),
}

/// What the rings held.
#[derive(Default)]
pub struct Round {
    pub samples: Batch,
    pub sideband: Vec<u8>,
    pub spe: AuxBatch,
    pub waits: WaitRound,
    /// If not, earlier samples are still to come.
    pub is_whole: bool,
}

/// How to read the samples of one planned event.
#[derive(Clone, Copy)]
pub struct SampledEvent {
    pub event: EventId,
    pub layout: Layout,
    /// The weight of a sample that does not carry its own.
    pub period: u64,
    pub copy: EventCopy,
}

/// Which of the kernel's events for a planned one took a sample.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum EventCopy {
    #[default]
    Usual,
    /// See [`twin`](super::twin).
    Twin,
    /// A clock at [`SLOW_FREQUENCY`](super::events::SLOW_FREQUENCY).
    Slow,
}

/// What the queue holds. A record is a range of its round's bytes.
enum Queued {
    /// Only marks the passing of time.
    Time,
    Record(Rc<Records>, Range<usize>),
    /// A sample of a switch or a wake-up.
    WaitSample(Rc<Vec<u8>>, Range<usize>),
    Wait(Observation),
}

pub struct RecordReplay {
    pub waits: Option<WaitReplay>,
    queue: OrderedQueue<Queued>,
    dispatcher: Dispatcher<'static>,
    events: OpenedEvents,
    commands: CommandLines,
    has_begun: bool,
    /// The time of day at which the records' clock read zero.
    boot: Option<SystemTime>,
    lost_sideband: u64,
    /// The samples that found their rings full, and the twins that stand in for them.
    lost_samples: u64,
    twins: u64,
}

struct OpenedEvents {
    /// The layout of all records but samples, and of the first fields of those.
    common: Layout,
    by_id: FxHashMap<u64, SampledEvent>,
    /// Where two copies of an event may be on one thread: the ID that it is sampled through, for
    /// each event, kind of copy and core.
    chosen_ids: Option<FxHashMap<u32, ChosenIds>>,
}

type ChosenIds = FxHashMap<(EventId, EventCopy, Option<u32>), u64>;

impl RecordReplay {
    pub fn new(
        common: Layout,
        sampled_events: FxHashMap<u64, SampledEvent>,
        may_overlap: bool,
        trace: Option<Trace<'static>>,
    ) -> Self {
        let boot = SystemTime::now().checked_sub(Duration::from_nanos(sys::monotonic_now()));
        let chosen_ids = may_overlap.then(FxHashMap::default);
        Self {
            waits: None,
            queue: OrderedQueue::default(),
            // With SPE, the records are on another clock than ours.
            boot: boot.filter(|_| trace.is_none()),
            dispatcher: Dispatcher::new(Arch::NATIVE, trace),
            events: OpenedEvents { common, by_id: sampled_events, chosen_ids },
            commands: CommandLines::default(),
            has_begun: false,
            lost_sideband: 0,
            lost_samples: 0,
            twins: 0,
        }
    }

    /// How many records of mappings, names, forks and exits found their ring full.
    pub fn lost_sideband(&self) -> u64 {
        self.lost_sideband
    }

    /// How many lost samples were made up for.
    pub fn twins(&self) -> u64 {
        self.twins
    }

    fn begin(&mut self, time: u64, tracker: &mut Tracker) -> io::Result<()> {
        if std::mem::replace(&mut self.has_begun, true) {
            return Ok(());
        }
        tracker.apply(TraceEvent::Begin(time))
    }

    fn take_round(&mut self, round: Round, recorder: &mut Recorder) -> io::Result<()> {
        self.lost_sideband += self.enqueue(round.sideband.into());
        let Batch { records, stackless } = round.samples;
        let before = self.lost_samples.saturating_sub(self.twins);
        self.lost_samples += records.into_iter().map(|it| self.enqueue(it)).sum::<u64>();
        self.twins += stackless.twins;
        let losses = &mut recorder.tracker.profile.run.losses;
        let now = self.lost_samples.saturating_sub(self.twins);
        losses.dropped_samples = (losses.dropped_samples + now).saturating_sub(before);
        losses.dropped_stacks += stackless.twins + stackless.trimmed;
        if let Some((first, last)) = round.spe.times {
            self.begin(first, &mut recorder.tracker)?;
            self.queue.push(last, Queued::Time);
        }
        self.enqueue_waits(round.waits);
        if let Some(trace) = &mut self.dispatcher.spe {
            round.spe.queue(trace);
        }
        if round.is_whole { self.dispatch(false, recorder) } else { Ok(()) }
    }

    /// Queues the records in `bytes`, and returns the number that they say were lost.
    fn enqueue(&mut self, bytes: Records) -> u64 {
        let (round, layout) = (Rc::new(bytes), &self.events.common);
        let mut lost = 0;
        for (header, range) in compact::records(&round) {
            let record = &round[range.clone()];
            if header.kind != kind::LOST {
                let time = layout.time_of(record).unwrap_or(0);
                if header.kind == kind::COMM
                    && let Some(Record::Comm(comm)) = Record::parse(record, layout)
                    && comm.is_exec
                {
                    self.commands.read(&comm, time);
                }
                self.queue.push(time, Queued::Record(Rc::clone(&round), range));
            } else if let Some(Record::Lost(count)) = Record::parse(record, layout) {
                lost += count;
            }
        }
        lost
    }

    fn enqueue_waits(&mut self, round: WaitRound) {
        let Some(waits) = &mut self.waits else { return };
        (waits.lost, waits.denied) = (waits.lost + round.lost, waits.denied + round.denied);
        waits.slowed += round.slowed;
        let stacks = Rc::new(round.stacks);
        for (_, range) in compact::records(&stacks).filter(|(it, _)| it.kind == kind::SAMPLE) {
            let time = self.events.common.time_of(&stacks[range.clone()]).unwrap_or(0);
            self.queue.push(time, Queued::WaitSample(Rc::clone(&stacks), range));
        }
        for (time, observation) in round.observations {
            self.queue.push(time, Queued::Wait(observation));
        }
    }

    /// Ends a round, and dispatches the records that are now in order. After the last, all are.
    fn dispatch(&mut self, is_last: bool, recorder: &mut Recorder) -> io::Result<()> {
        let Self { waits, queue, dispatcher, events, commands, boot, .. } = self;
        let Recorder { tracker, mapper, .. } = recorder;
        let dispatch = |(time, queued)| {
            let (round, range) = match (queued, waits.as_mut()) {
                (Queued::Record(round, range), _) => (round, range),
                (Queued::WaitSample(round, range), Some(waits)) => {
                    return waits.take_sample(time, round, range, tracker);
                }
                (Queued::Wait(seen), Some(waits)) => return waits.observe(time, seen, tracker),
                _ => return dispatcher.advance(time, tracker),
            };
            let (record, layout) = (&round[range], events.common);
            let sampled_event = layout.id_of(record).and_then(|id| events.by_id.get(&id));
            let layout = sampled_event.map_or(layout, |sampled_event| sampled_event.layout);
            let mut session = LiveSession { events, commands, mapper, boot: *boot, time };
            dispatcher.dispatch(Some(time), record, &layout, &mut session, tracker)
        };
        match is_last {
            true => queue.take_until(u64::MAX).try_for_each(dispatch),
            false => queue.finish_round().try_for_each(dispatch),
        }
    }
}

impl Replay for RecordReplay {
    type Message = Message;

    fn take(&mut self, message: Message, recorder: &mut Recorder) -> io::Result<()> {
        match message {
            Message::Running(processes) => {
                processes.iter().try_for_each(|process| recorder.add_process(process))
            }
            // With SPE, the first data marks the start, on the records' own clock.
            Message::Began(_) if self.dispatcher.spe.is_some() => Ok(()),
            Message::Began(time) => self.begin(time, &mut recorder.tracker),
            Message::Round(round) => self.take_round(*round, recorder),
        }
    }

    fn finish(&mut self, recorder: &mut Recorder) -> io::Result<()> {
        self.dispatch(true, recorder)?;
        self.dispatcher.finish(&mut recorder.tracker)
    }
}

/// What the dispatcher asks about the record of one time.
struct LiveSession<'a, 'r> {
    events: &'a mut OpenedEvents,
    commands: &'a mut CommandLines,
    mapper: &'a mut Mapper<'r>,
    boot: Option<SystemTime>,
    time: u64,
}

impl Session for LiveSession<'_, '_> {
    fn event(&mut self, id: Option<u64>, _: &mut Profile) -> Option<OpenedEvent> {
        let &SampledEvent { event, period, .. } = self.events.by_id.get(&id?)?;
        Some(OpenedEvent { event, period, is_inherited: true })
    }

    fn map(&mut self, mmap: &Mmap, _: &[u8], tracker: &mut Tracker) -> io::Result<()> {
        let made = self.boot.map(|boot| boot + Duration::from_nanos(self.time));
        self.mapper.map(mmap, made, tracker)
    }

    fn observe(&mut self, record: &Record, tracker: &mut Tracker) -> io::Result<()> {
        match (record, &mut self.events.chosen_ids) {
            (Record::Comm(comm), _) if comm.is_exec => {
                self.mapper.exec(comm.pid);
                let words = self.commands.take(comm, self.time);
                tracker.apply(TraceEvent::CommandLine(comm.pid, &words))?;
            }
            (Record::Exit(task), Some(chosen)) => _ = chosen.remove(&task.tid),
            _ => {}
        }
        Ok(())
    }

    fn is_duplicate(&mut self, sample: &SampleRecord, event: EventId) -> bool {
        self.events.is_duplicate(sample, event)
    }
}

impl OpenedEvents {
    fn is_duplicate(&mut self, sample: &SampleRecord, event: EventId) -> bool {
        let (Some(chosen), Some(task), Some(id)) = (&mut self.chosen_ids, sample.task, sample.id)
        else {
            return false;
        };
        let copy = self.by_id.get(&id).map(|it| it.copy).unwrap_or_default();
        *chosen.entry(task.tid).or_default().entry((event, copy, sample.core)).or_insert(id) != id
    }
}

#[test]
fn a_thread_with_two_copies_of_an_event_is_sampled_through_one() {
    let mut replay = RecordReplay::new(Layout::default(), FxHashMap::default(), true, None);
    let event = Profile::default().events.intern(wperf_profile::Event::default());
    let is_duplicate =
        [(7, 0, 1), (7, 0, 2), (7, 0, 1), (7, 1, 3), (8, 0, 2)].map(|(tid, core, id)| {
            let (mut record, task) = (SampleRecord::default(), wperf_trace::Task { pid: 7, tid });
            (record.task, record.core, record.id) = (Some(task), Some(core), Some(id));
            replay.events.is_duplicate(&record, event)
        });
    assert_eq!(is_duplicate, [false, true, false, false, false]);
}
