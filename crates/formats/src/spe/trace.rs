//! SPE as Linux delivers it: streams of packets beside the records of processes and mappings.

use std::io;
use std::thread::Scope;

use rustc_hash::FxHashMap;
use wperf_profile::{Code, Diagnostic, Operation, Profile, Wanted};
use wperf_trace::{CpuMode, FlatSample, Task, Tracker};

use super::groups::name_source;
use super::owners::{Owners, StreamOrigin};
use super::prefetch::DecoderThread;
use super::records::Records;
use super::stream::{Next, Stream};
use super::{Chunk, Clock, Damage, Groups};
use crate::perf_header::aux_flag;

/// How many samples go to the tracker at once: few enough to stay in the cache.
const FLAT_RUN: usize = 256;

/// The SPE data of a run, from a file or from the kernel.
///
/// A record means something only with the mappings and the running thread of its own moment. So
/// the data is queued as early as possible, and [`Self::advance`] is called before each change to
/// the [`Tracker`].
#[derive(Debug, Default)]
pub struct Trace<'a> {
    /// Without this, timestamps cannot be compared with the times of other records.
    pub clock: Option<Clock>,
    /// Each core's `MIDR_EL1`. With none at all, the profile's is used for every core.
    pub midrs: Vec<(u32, u64)>,
    streams: Vec<Stream<'a>>,
    numbers: FxHashMap<u32, usize>,
    /// The thread that was on each core when profiling began there.
    first_tasks: FxHashMap<u32, Task>,
    /// No record is due until after this time.
    idle_until: Option<u64>,
    groups: Groups,
    owners: Owners,
    flat: Vec<FlatSample>,
    /// Parallel to `flat`, as far as the last sample that has one.
    operations: Vec<Option<Box<Operation>>>,
    truncations: u64,
    collisions: u64,
}

impl<'a> Trace<'a> {
    /// Queues a chunk. The chunks of each stream must come in order.
    pub fn push(&mut self, chunk: Chunk<'a>) {
        let index = *self.numbers.entry(chunk.stream).or_insert_with(|| {
            self.streams.push(Stream::new(&chunk));
            self.streams.len() - 1
        });
        self.streams[index].prefetcher.pieces.push(chunk);
        self.idle_until = None;
    }

    /// Leaves the other operations out of the samples of the queued streams, which is much quicker.
    pub(crate) fn keep_only(&mut self, wanted: Wanted) {
        self.streams.iter_mut().for_each(|it| it.prefetcher.pieces.wanted = wanted);
    }

    /// Ends the queueing: from here on the chunks are decoded on a thread of `scope`, which shows
    /// `done` the bytes of each when it has finished with them.
    pub(crate) fn decode_ahead<'scope>(
        &mut self,
        scope: &'scope Scope<'scope, '_>,
        done: impl Fn(&[u8]) + Send + 'scope,
    ) where
        'a: 'scope,
    {
        if let Some(worker) = DecoderThread::spawn(scope, self.streams.len(), done) {
            self.streams
                .iter_mut()
                .for_each(|it| it.prefetcher.decode_on(worker.clone(), Records::default()));
        }
    }

    /// Takes the fields of an `AUX` record, and the core and thread that it was written on.
    pub fn announce(&mut self, end: u64, flags: u64, core: Option<u32>, tid: Option<u32>) {
        self.truncations += u64::from(flags & (aux_flag::TRUNCATED | aux_flag::PARTIAL) != 0);
        self.collisions += u64::from(flags & aux_flag::COLLISION != 0);
        let is_its = |stream: &&mut Stream| match stream.core {
            Some(_) => stream.core == core,
            None => stream.tid == tid,
        };
        if let Some(stream) = self.streams.iter_mut().find(is_its) {
            stream.announced = end;
            self.idle_until = None;
        }
    }

    /// Takes an `ITRACE_START` record that the tracker will not see. A thread that was running
    /// already has no other record of its core until it is next switched out.
    pub fn note_start(&mut self, core: u32, task: Task) {
        self.first_tasks.entry(core).or_insert(task);
    }

    /// Emits the samples from before `until`. It is cheap when there are none.
    pub fn advance(&mut self, until: u64, tracker: &mut Tracker) -> io::Result<()> {
        if self.idle_until.is_some_and(|idle| until <= idle) {
            return Ok(());
        }
        let mut idle_until = u64::MAX;
        for stream in &mut self.streams {
            let midr =
                *stream.midr.get_or_init(|| midr_of(&self.midrs, stream.core, tracker.profile));
            let first_task = stream.core.and_then(|core| self.first_tasks.get(&core).copied());
            let origin = StreamOrigin { core: stream.core, tid: stream.tid, first_task };
            // The last owner was another stream's, or from before the tracker changed.
            self.owners.clear_cache();
            loop {
                let (record, operation, time) = match stream.next(self.clock.as_ref(), until) {
                    Next::Due(record, operation, time) => (record, operation, time),
                    Next::After(time) => break idle_until = idle_until.min(time),
                };
                let task = self.owners.of(record.context(), time.is_some(), &origin, tracker);
                let is_user = task.is_some() && !record.in_kernel;
                let mode = if is_user { CpuMode::User } else { CpuMode::Kernel };
                let (address, core) = (record.address, origin.core);
                if let Some(operation) = operation {
                    let mut operation = tracker.boxed(operation);
                    name_source(&mut operation, midr);
                    self.operations.resize_with(self.flat.len(), || None);
                    self.operations.push(Some(operation));
                }
                let event = self.groups.event(tracker.profile, record.group);
                self.flat.push(FlatSample { event, address, mode, task, core, time, weight: 1 });
                if self.flat.len() == FLAT_RUN {
                    emit_flat(&mut self.flat, &mut self.operations, tracker)?;
                }
            }
            emit_flat(&mut self.flat, &mut self.operations, tracker)?;
        }
        self.idle_until = Some(idle_until);
        Ok(())
    }

    /// Emits the samples that are left, and adds what was lost to the profile.
    pub fn finish(mut self, tracker: &mut Tracker) -> io::Result<()> {
        self.idle_until = None;
        self.advance(u64::MAX, tracker)?;
        let damage = self.streams.iter_mut().map(|stream| stream.prefetcher.pieces.finish());
        damage.fold(Damage::default(), Damage::plus).report(tracker.profile);
        tracker.profile.add_warnings(self.warnings());
        Ok(())
    }

    fn warnings(&self) -> impl Iterator<Item = Diagnostic> {
        let longer = "a longer period= in the SPE terms helps";
        let truncated = format!("SPE buffers filled up and lost records; {longer}");
        let collided = format!(
            "SPE buffers had collisions, which hide operations that follow slow ones; {longer}"
        );
        let guessed = "SPE records do not say which thread they are from, and went to the likeliest \
                       one; record with ts_enable=1 and --switch-events to be sure";
        [
            (self.truncations, Code::LostSamples, truncated),
            (self.collisions, Code::Biased, collided),
            (self.owners.guesses, Code::AmbiguousInput, guessed.into()),
        ]
        .into_iter()
        .filter(|(count, ..)| *count > 0)
        .map(|(count, code, what)| code.with(format!("{count} of the {what}")))
    }
}

fn emit_flat(
    samples: &mut Vec<FlatSample>,
    operations: &mut Vec<Option<Box<Operation>>>,
    tracker: &mut Tracker,
) -> io::Result<()> {
    if !samples.is_empty() {
        tracker.flat_samples(samples, operations)?;
        samples.clear();
    }
    Ok(())
}

/// A thread's stream may come from any core, so it has a MIDR only if they are all alike.
fn midr_of(midrs: &[(u32, u64)], core: Option<u32>, profile: &Profile) -> Option<u64> {
    const MAKER_AND_PART: u64 = 0xFF00_FFF0;
    let mut candidates = midrs.iter().filter(|(at, _)| core.is_none_or(|core| core == *at));
    let Some(&(_, first)) = candidates.next() else {
        return profile.run.host.cpu.midr.filter(|_| midrs.is_empty());
    };
    candidates.all(|(_, other)| (other ^ first) & MAKER_AND_PART == 0).then_some(first)
}
