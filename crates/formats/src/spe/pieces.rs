//! The bytes of one stream that are still to be decoded.

use std::borrow::Cow;
use std::collections::VecDeque;

use wperf_profile::Wanted;

use super::layouts::Layouts;
use super::records::Records;
use super::{Chunk, Damage, Decoder};

/// perf pads a chunk to a multiple of this many bytes, which the next chunk's offset leaves out.
const CHUNK_ALIGNMENT: u64 = 8;

#[derive(Debug, Default)]
pub(super) struct Pieces<'a> {
    /// Which records need more than their summaries.
    pub wanted: Wanted,
    queue: VecDeque<Piece<'a>>,
    /// The offset of the next byte to decode.
    position: u64,
    decoder: Decoder,
    layouts: Layouts,
}

#[derive(Debug)]
struct Piece<'a> {
    offset: u64,
    bytes: Cow<'a, [u8]>,
    used: usize,
    len: usize,
}

impl<'a> Pieces<'a> {
    pub fn push(&mut self, Chunk { offset, bytes, .. }: Chunk<'a>) {
        if let Some(last) = self.queue.back_mut()
            && let Some(true_len) = offset.checked_sub(last.offset).filter(|&len| len > 0)
            && (last.len as u64).checked_sub(true_len).is_some_and(|pad| pad < CHUNK_ALIGNMENT)
        {
            last.len = (true_len as usize).max(last.used);
        }
        self.queue.push_back(Piece { offset, len: bytes.len(), bytes, used: 0 });
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Replaces `records` with the next ones, `most` at most. `done` is shown each used-up piece.
    pub fn decode(&mut self, records: &mut Records, most: usize, done: &dyn Fn(&[u8])) {
        records.clear();
        while let Some(piece) = self.queue.front_mut() {
            if piece.used == 0 && piece.offset > self.position {
                self.decoder.interrupt();
            }
            let mut rest = &piece.bytes[piece.used..piece.len];
            let offset_of =
                |rest: &[u8]| piece.offset.saturating_add((piece.len - rest.len()) as u64);
            while records.summaries.len() < most {
                let may_have_layout =
                    self.wanted < Wanted::Operations && self.decoder.is_between_records();
                let window = rest.first_chunk().filter(|_| may_have_layout);
                let known = window.and_then(|window| self.layouts.read(window));
                if let Some((mut summary, len)) = known
                    && !self.wanted.includes(summary.group.kind)
                {
                    rest = &rest[len..];
                    summary.end = offset_of(rest);
                    records.summaries.push(summary);
                    self.decoder.pass_over_record(len);
                    continue;
                }
                let (before, skips) = (rest, self.decoder.skips());
                let Some(record) = self.decoder.next(&mut rest) else { break };
                records.push(record, offset_of(rest), self.wanted);
                if window.is_some() && known.is_none() && skips == self.decoder.skips() {
                    self.layouts.learn(&before[..before.len() - rest.len()]);
                }
            }
            self.position = offset_of(rest);
            piece.used = piece.len - rest.len();
            if records.summaries.len() == most {
                return;
            }
            done(&piece.bytes);
            self.queue.pop_front();
        }
    }

    /// Ends the stream, and says what was skipped in it.
    pub fn finish(&mut self) -> Damage {
        self.decoder.interrupt();
        self.decoder.damage()
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::spe::records::Summary;

    /// A load with both contexts and padding, a branch in the kernel, and one with an unknown counter.
    const RECORDS: [&[u8]; 3] = [
        b"\xb0\0\x10\x40\0\0\0\0\x80\x65\x07\0\0\0\x64\xd2\x04\0\0\x49\0\x52\x1e\x13\0\0\0\x71\xe8\x03\0\0\0\0\0\0",
        b"\0\0\xb0\0\x10\0\x08\0\x80\xff\xa0\x4a\x01\x42\xc2\x64\x09\0\0\0\x98\x0c\0\x01",
        b"\xb0\x08\x10\x40\0\0\0\0\x80\x9d\x01\0\x01",
    ];

    fn summaries(stream: &[u8], cut: usize, wanted: Wanted) -> (Vec<Summary>, Damage) {
        let (mut pieces, mut records) =
            (Pieces { wanted, ..Pieces::default() }, Records::default());
        for (offset, bytes) in [(0, &stream[..cut]), (cut as u64, &stream[cut..])] {
            pieces.push(Chunk { offset, bytes: bytes.into(), stream: 0, core: None, tid: None });
        }
        pieces.decode(&mut records, usize::MAX, &|_| {});
        records.summaries.iter_mut().for_each(|it| it.has_operation = false);
        (records.summaries, pieces.finish())
    }

    proptest! {
        #![proptest_config(wperf_testkit::seeded(256))]

        #[test]
        fn layouts_give_what_the_packets_do(
            order in vec(0..RECORDS.len(), 20..60),
            edits in vec(any::<(prop::sample::Index, u8)>(), 0..30),
            cut: prop::sample::Index,
        ) {
            let mut stream: Vec<u8> = order.iter().flat_map(|&it| RECORDS[it]).copied().collect();
            edits.iter().for_each(|(at, byte)| *at.get_mut(&mut stream) = *byte);
            let cut = cut.index(stream.len());
            let expected = summaries(&stream, cut, Wanted::Operations);
            prop_assert!(!edits.is_empty() || expected.0.len() == order.len());
            prop_assert_eq!(summaries(&stream, cut, Wanted::Sums), expected);
        }
    }
}
