//! The records of one core or thread, decoded only when their time has come.

use std::borrow::Cow;
use std::collections::VecDeque;

use super::{Chunk, Clock, Damage, Decoder, Record};

/// perf pads a chunk to a multiple of this many bytes, which the next chunk's offset leaves out.
const CHUNK_ALIGNMENT: u64 = 8;

#[derive(Debug)]
pub(super) struct Stream<'a> {
    pub core: Option<u32>,
    pub tid: Option<u32>,
    /// The offset up to which the kernel has announced the data.
    pub announced: u64,
    pieces: VecDeque<Piece<'a>>,
    /// The offset of the next byte to decode.
    position: u64,
    decoder: Decoder,
    /// The next two records at most, and the offsets of their ends.
    ahead: VecDeque<(Record, u64)>,
}

#[derive(Debug)]
struct Piece<'a> {
    offset: u64,
    bytes: Cow<'a, [u8]>,
    used: usize,
    len: usize,
}

/// What a stream has to offer.
pub(super) enum Next {
    /// A record, and its time if it has one that can be trusted.
    Due(Record, Option<u64>),
    /// Nothing until after this time, or until there is more data.
    After(u64),
}

impl<'a> Stream<'a> {
    pub fn new(chunk: &Chunk) -> Self {
        Self {
            core: chunk.core,
            tid: chunk.tid,
            announced: 0,
            pieces: VecDeque::new(),
            position: chunk.offset,
            decoder: Decoder::default(),
            ahead: VecDeque::new(),
        }
    }

    pub fn push(&mut self, Chunk { offset, bytes, .. }: Chunk<'a>) {
        if let Some(last) = self.pieces.back_mut()
            && let Some(true_len) = offset.checked_sub(last.offset).filter(|&len| len > 0)
            && (last.len as u64).checked_sub(true_len).is_some_and(|pad| pad < CHUNK_ALIGNMENT)
        {
            last.len = (true_len as usize).max(last.used);
        }
        self.pieces.push_back(Piece { offset, len: bytes.len(), bytes, used: 0 });
    }

    /// The next record from before `until`. One with no time is due once it has been announced.
    #[inline]
    pub fn next(&mut self, clock: Option<&Clock>, until: u64) -> Next {
        let time_of = |record: &Record| Some(clock?.nanoseconds(record.operation.timestamp?));
        let Some((record, end)) = self.ahead.pop_front().or_else(|| self.decode()) else {
            return Next::After(u64::MAX);
        };
        let time = time_of(&record);
        if time.map_or(end <= self.announced, |time| time < until) {
            return Next::Due(record, time);
        }
        if self.ahead.is_empty()
            && let Some(following) = self.decode()
        {
            self.ahead.push_back(following);
        }
        // A timestamp that damage has made huge must not hold up the records behind it.
        let following = self.ahead.front().and_then(|(following, _)| time_of(following));
        let latest = time.into_iter().chain(following).min().unwrap_or(u64::MAX);
        if latest < until || until == u64::MAX {
            return Next::Due(record, None);
        }
        self.ahead.push_front((record, end));
        Next::After(latest)
    }

    #[inline]
    fn decode(&mut self) -> Option<(Record, u64)> {
        loop {
            let piece = self.pieces.front_mut()?;
            if piece.used == 0 && piece.offset > self.position {
                self.decoder.interrupt();
            }
            let mut rest = &piece.bytes[piece.used..piece.len];
            let record = self.decoder.next(&mut rest);
            piece.used = piece.len - rest.len();
            self.position = piece.offset.saturating_add(piece.used as u64);
            match record {
                Some(record) => return Some((record, self.position)),
                None => self.pieces.pop_front(),
            };
        }
    }

    /// Ends the stream, and says what was skipped in it.
    pub fn finish(&mut self) -> Damage {
        self.decoder.interrupt();
        self.decoder.damage()
    }
}
