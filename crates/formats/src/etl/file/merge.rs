//! Puts the events of all cores in order of time. Those of one core are in order already.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::io;

use wperf_profile::IndexSort;
use wperf_trace::Tracker;

use super::buffers::Buffer;
use super::release::Releaser;
use crate::etl::compact::{self, Departure};
use crate::etl::decoder::Decoder;
use crate::etl::event::{ContextSwitch, IDLE_TID, Kind};
use crate::etl::record::Record;

/// The two sorts of record that are merged. A batch of switches is logged long after its first, so
/// batches are read by a stream of their own, which runs ahead. At one time, a switch comes before
/// its stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wanted {
    Batches,
    Events,
}

impl Wanted {
    pub const ALL: [Self; 2] = [Self::Batches, Self::Events];

    #[inline(always)]
    pub fn of(record: &Record) -> Option<Self> {
        match Kind::of(record.id)? {
            Kind::CompactSwitches => Some(Self::Batches),
            _ => Decoder::needs(record).then_some(Self::Events),
        }
    }
}

/// The wanted records of one core in one file.
pub(super) struct Records<'a> {
    wanted: Wanted,
    releaser: Releaser<'a>,
    file: &'a [u8],
    codec: u16,
    /// Latest first, so that the last is the one being read.
    buffers: Vec<&'a Buffer>,
    expanded: Vec<u8>,
    /// Where the next record is in the last buffer's events, once that has been opened.
    position: Option<usize>,
}

impl<'a> Records<'a> {
    /// `first_times` has the time of the first wanted record in each buffer. A circular file's
    /// buffers are not in order.
    pub fn for_each_core(
        wanted: Wanted,
        releaser: Releaser<'a>,
        file: &'a [u8],
        codec: u16,
        buffers: &'a [Buffer],
        first_times: &[Option<u64>],
    ) -> impl Iterator<Item = Self> + use<'a> {
        let mut needed: Vec<_> =
            first_times.iter().zip(buffers).filter_map(|(&time, it)| Some((time?, it))).collect();
        needed.index_sort_by_key(|&(time, _)| time);
        let mut by_core = BTreeMap::<u16, Vec<_>>::new();
        for (_, buffer) in needed.into_iter().rev() {
            by_core.entry(buffer.core).or_default().push(buffer);
        }
        by_core.into_values().map(move |buffers| Self {
            wanted,
            releaser,
            file,
            codec,
            buffers,
            expanded: Vec::new(),
            position: None,
        })
    }

    /// The record at the present position, and the room that it takes.
    #[inline(always)]
    fn record(&self) -> Option<(Record<'_>, usize)> {
        let buffer = self.buffers.last()?;
        let events =
            if buffer.is_compressed() { &self.expanded } else { &self.file[buffer.stored.clone()] };
        Record::parse(events.get(self.position?..)?, buffer.core)
    }

    #[inline(always)]
    fn skip(&mut self, len: usize) {
        self.position = self.position.map(|position| position + len);
    }

    /// Moves on by `len` bytes, and then to the next wanted record. Returns its time.
    #[inline(always)]
    fn advance(&mut self, mut len: usize) -> Option<u64> {
        loop {
            self.skip(len);
            len = match self.record() {
                Some((record, _)) if Wanted::of(&record) == Some(self.wanted) => {
                    return Some(record.time);
                }
                Some((_, len)) => len,
                None => self.open_next().map(|()| 0)?,
            };
        }
    }

    #[cold]
    fn open_next(&mut self) -> Option<()> {
        if self.position.replace(0).is_some() {
            self.releaser.move_to(self.buffers.pop()?.stored.end);
        }
        // The first pass has reported any damage.
        if self.buffers.last()?.expand(self.file, self.codec, &mut self.expanded).is_none() {
            self.expanded.clear();
        }
        Some(())
    }
}

/// What one core logged, of one [`Wanted`] sort.
pub(super) struct Stream<'a> {
    records: Records<'a>,
    /// Of batches: the switches that have been unpacked, which reach one past the present.
    departures: VecDeque<Departure>,
    core: u16,
    first_state: u8,
}

impl<'a> Stream<'a> {
    pub fn new(records: Records<'a>, build: u32) -> Self {
        let core = records.buffers.last().map_or(0, |buffer| buffer.core);
        Self {
            records,
            departures: VecDeque::new(),
            core,
            first_state: compact::first_state(build),
        }
    }

    /// The most memory that it takes.
    pub fn most_held(&self) -> usize {
        let compressed = self.records.buffers.iter().filter(|buffer| buffer.is_compressed());
        compressed.map(|buffer| buffer.len).max().unwrap_or(0)
    }

    /// Moves past a record of `len` bytes, and returns the time of the next event.
    #[inline(always)]
    fn advance(&mut self, len: usize) -> Option<u64> {
        match self.records.wanted {
            Wanted::Events => self.records.advance(len),
            Wanted::Batches => self.unpack(),
        }
    }

    fn unpack(&mut self) -> Option<u64> {
        while self.departures.len() < 2
            && self.records.advance(0).is_some()
            && let Some((batch, len)) = self.records.record()
        {
            self.departures.extend(compact::departures(batch.payload));
            self.records.skip(len);
        }
        self.departures.front().map(|departure| departure.time)
    }

    /// Gives `decoder` the present event, and returns the time of the next.
    #[inline(always)]
    fn step(&mut self, decoder: &mut Decoder, tracker: &mut Tracker) -> io::Result<Option<u64>> {
        let mut len = 0;
        if let Some(previous) = self.departures.pop_front() {
            let next = self.departures.front().map_or(IDLE_TID, |next| next.tid);
            let switch = ContextSwitch::of_batch(previous, next, self.first_state);
            decoder.switch(previous.time, self.core, switch);
            decoder.advance(previous.time, tracker)?;
        } else if let Some((record, room)) = self.records.record() {
            decoder.take(&record, tracker)?;
            len = room;
        }
        Ok(self.advance(len))
    }
}

pub(super) fn in_order(
    mut streams: Vec<Stream>,
    decoder: &mut Decoder,
    tracker: &mut Tracker,
) -> io::Result<()> {
    let firsts = streams.iter_mut().enumerate();
    let mut due: BinaryHeap<_> =
        firsts.filter_map(|(at, stream)| Some(Reverse((stream.advance(0)?, at)))).collect();
    while let Some(mut earliest) = due.peek_mut() {
        match streams[earliest.0.1].step(decoder, tracker)? {
            Some(time) => earliest.0.0 = time,
            None => _ = PeekMut::pop(earliest),
        }
    }
    Ok(())
}
