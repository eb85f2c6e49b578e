//! Records in order, on their way from the thread that reads them to the one that replays them.

use std::borrow::Cow;
use std::sync::mpsc::SyncSender;
use std::{io, mem};

use wperf_trace::FlatSample;

use super::flat::Flattener;
use super::replay::Replay;

/// Enough to make a wake-up rare, and few enough to stay in the cache.
const MAX_LEN: usize = 4096;
const MAX_RECORD_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Batch<'a> {
    flat: Vec<FlatSample>,
    others: Vec<OtherRecord<'a>>,
}

struct OtherRecord<'a> {
    /// How many of the batch's flat samples come before it.
    position: usize,
    time: Option<u64>,
    bytes: Cow<'a, [u8]>,
}

impl Batch<'_> {
    pub fn replay(&self, replay: &mut Replay) -> io::Result<()> {
        let mut done = 0;
        for OtherRecord { position, time, bytes } in &self.others {
            replay.apply_flat(&self.flat[mem::replace(&mut done, *position)..*position])?;
            replay.apply(*time, bytes)?;
        }
        replay.apply_flat(&self.flat[done..])
    }
}

pub(super) struct BatchSender<'a, 'm> {
    flattener: Flattener<'m>,
    batch: Batch<'a>,
    record_bytes: usize,
    channel: SyncSender<Batch<'a>>,
}

impl<'a, 'm> BatchSender<'a, 'm> {
    pub fn new(flattener: Flattener<'m>, channel: SyncSender<Batch<'a>>) -> Self {
        Self { flattener, batch: Batch::default(), record_bytes: 0, channel }
    }

    /// Takes a whole record, and its time if it was ordered by that.
    #[inline]
    pub fn push(&mut self, time: Option<u64>, bytes: Cow<'a, [u8]>) -> io::Result<()> {
        let Batch { flat, others } = &mut self.batch;
        if let Some(sample) = self.flattener.flatten(&bytes) {
            flat.push(sample);
        } else {
            self.record_bytes += bytes.len();
            others.push(OtherRecord { position: flat.len(), time, bytes });
        }
        let is_full = flat.len() + others.len() == MAX_LEN || self.record_bytes > MAX_RECORD_BYTES;
        if is_full { self.flush() } else { Ok(()) }
    }

    /// It fails once the replay has stopped, at an error of its own.
    #[cold]
    pub fn flush(&mut self) -> io::Result<()> {
        let next = Batch { flat: Vec::with_capacity(MAX_LEN), others: Vec::new() };
        self.record_bytes = 0;
        let sent = self.channel.send(mem::replace(&mut self.batch, next));
        sent.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}
