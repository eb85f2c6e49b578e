//! Reading a record's summary without going through its packets.
//!
//! A core writes its records in a few layouts, one for each sort of operation. Once the decoder has
//! accepted a record, any other with the same headers and padding has its fields at the same places.

use wperf_profile::RuntimeAddress;
use wperf_profile::operation::{Class, Events, Kind};

use super::decoder::{code_address, is_plausible, privilege};
use super::groups::GroupKey;
use super::packet::{Packet, packets};
use super::records::Summary;

/// The longest record that can have a layout.
const MAX_LEN: usize = 64;
const MAX_LAYOUTS: usize = 8;

/// A record, and room to load a word from any place in it.
pub(super) type Window = [u8; MAX_LEN + 8];

#[derive(Debug, Default)]
pub(super) struct Layouts {
    known: Vec<Layout>,
}

#[derive(Debug, Default, PartialEq)]
struct Layout {
    len: usize,
    /// Which bytes are headers or padding, and their values.
    mask: [u64; MAX_LEN / 8],
    fixed: [u64; MAX_LEN / 8],
    /// The offsets of the payloads.
    address: usize,
    kind: Option<(usize, Class)>,
    context: Option<usize>,
    timestamp: Option<usize>,
    /// With a mask of its bits, which is 0 if there is no such packet.
    events: (usize, u64),
}

impl Layouts {
    /// The summary and the length of the record that begins `window`, if its layout is known.
    #[inline(always)]
    pub fn read(&self, window: &Window) -> Option<(Summary, usize)> {
        let layout = self.known.iter().find(|layout| layout.fits(window))?;
        let address = Some(word(window, layout.address)).filter(|&it| is_plausible(it))?;
        let kind = layout.kind.map(|(at, class)| Kind { class, subclass: word(window, at) as u8 });
        let summary = Summary::new(
            RuntimeAddress(code_address(address)),
            privilege(address).exception_level() > 0,
            GroupKey::new(kind, Events(word(window, layout.events.0) & layout.events.1)),
            layout.timestamp.map(|at| word(window, at)),
            layout.context.map(|at| word(window, at) as u32),
        );
        Some((summary, layout.len))
    }

    /// Notes the layout of bytes that the decoder took for one whole record and nothing else.
    pub fn learn(&mut self, record: &[u8]) {
        if self.known.len() < MAX_LAYOUTS
            && record.len() <= MAX_LEN
            && let Some(layout) = Layout::of(record).filter(|it| !self.known.contains(it))
        {
            self.known.push(layout);
        }
    }
}

impl Layout {
    fn of(record: &[u8]) -> Option<Self> {
        let mut layout = Self { len: record.len(), ..Self::default() };
        for (at, packet) in packets(record) {
            // The length of an alignment packet, which has an extended header, depends on its place.
            if matches!(record[at], 0x20..=0x23) {
                return None;
            }
            let payload = at + 1;
            match packet {
                Packet::Address(0, _) => layout.address = payload,
                Packet::Kind(kind) => layout.kind = Some((payload, kind.class)),
                Packet::Context(0, _) => _ = layout.context.get_or_insert(payload),
                Packet::Context(1, _) => layout.context = Some(payload),
                Packet::Timestamp(_) => layout.timestamp = Some(payload),
                Packet::Events(_) => {
                    layout.events = (payload, u64::MAX >> (64 - (8 << (record[at] >> 4 & 3))));
                }
                _ => {}
            }
            let zeros = record[at..].iter().take_while(|&&byte| byte == 0).count();
            for (at, &byte) in record.iter().enumerate().skip(at).take(zeros.max(1)) {
                layout.mask[at / 8] |= 0xFF << (at % 8 * 8);
                layout.fixed[at / 8] |= u64::from(byte) << (at % 8 * 8);
            }
        }
        Some(layout)
    }

    #[inline(always)]
    fn fits(&self, window: &Window) -> bool {
        let differences =
            (0..MAX_LEN / 8).map(|at| word(window, at * 8) & self.mask[at] ^ self.fixed[at]);
        differences.fold(0, |all, difference| all | difference) == 0
    }
}

#[inline(always)]
fn word(window: &Window, at: usize) -> u64 {
    window[at % MAX_LEN..].first_chunk().copied().map_or(0, u64::from_le_bytes)
}
