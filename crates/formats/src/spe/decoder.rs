//! Records from a stream of packets that may arrive in pieces, and may be damaged.
//!
//! The stream has no lengths, checksums or sync marks. Damage shows as a byte that begins no
//! packet, or as a field given twice. The whole record is then dropped, since its other fields may
//! belong to a neighbour, and decoding resumes at the next plausible instruction address.
//! Zeros are padding, unless there are more in a row than hardware or a kernel writes.

use std::mem;
use std::ops::Range;

use wperf_profile::operation::{Class, Privilege};
use wperf_profile::{Operation, RuntimeAddress};

use super::damage::{Damage, DamageCounter};
use super::packet::{MAX_LEN, Packet};

const ADDRESS_BITS: u64 = (1 << 56) - 1;
/// Cores write records of 64 bytes. This many zeros within one have joined the halves of two.
const ZEROS_IN_RECORD: u64 = 256;
/// Between records, Linux pads by under a record's length and an alignment, each at most 2 KB.
const ZEROS_BETWEEN_RECORDS: u64 = 4096;

/// One sampled operation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    /// The instruction's address.
    pub address: RuntimeAddress,
    /// All else. Its source is not yet named, as that takes knowing the CPU.
    pub operation: Operation,
}

/// The decoder of one core's stream, or one thread's.
#[derive(Debug, Default)]
pub struct Decoder {
    record: Record,
    /// Where the record under way began, if one is.
    start: Option<u64>,
    damaged: bool,
    /// The offset in the stream of the next packet.
    position: u64,
    /// The start of a packet that the last piece ended in.
    carried: Vec<u8>,
    /// The latest run of padding.
    zeros: Range<u64>,
    drops: u64,
    damage: DamageCounter,
}

impl Decoder {
    /// Takes bytes from the front of `input` until a record is complete. `None` means that `input`
    /// is used up: the next piece of the stream carries on where it ended.
    #[inline(always)]
    pub fn next(&mut self, input: &mut &[u8]) -> Option<&Record> {
        if self.start.is_none() {
            self.record.operation = Operation::default();
        }
        loop {
            if self.carried.is_empty() && self.take_whole_packets(input) {
                break;
            }
            let (packet, len) = self.packet_at_edge(input)?;
            let at = self.position;
            self.position += len as u64;
            if self.take(packet, at, len) {
                break;
            }
        }
        self.start = None;
        self.damage.whole_records += 1;
        Some(&self.record)
    }

    /// Whether the next byte begins a record, with no padding before it.
    pub(super) fn is_between_records(&self) -> bool {
        self.start.is_none() && self.carried.is_empty() && self.zeros.end < self.position
    }

    /// Passes over a whole record that was read another way.
    pub(super) fn pass_over_record(&mut self, len: usize) {
        self.damage.whole_records += 1;
        self.position += len as u64;
    }

    /// How often it has dropped a record or ignored a packet.
    pub(super) fn skips(&self) -> u64 {
        self.drops + self.damage.unknown_packets
    }

    /// Takes packets while none can be cut short. True if it stops because a record is complete.
    #[inline(always)]
    fn take_whole_packets(&mut self, input: &mut &[u8]) -> bool {
        let (mut rest, mut at, mut is_complete) = (*input, self.position, false);
        while !is_complete && let Some(window) = rest.first_chunk() {
            let len;
            (is_complete, len) = Packet::parse(
                window,
                at,
                #[inline(always)]
                |packet, len| (self.take(packet, at, len), len),
            );
            (rest, at) = (&rest[len..], at + len as u64);
        }
        (*input, self.position) = (rest, at);
        is_complete
    }

    /// Says that the stream has ended, or that bytes are missing here. A record under way is lost.
    pub fn interrupt(&mut self) {
        if !self.carried.is_empty() {
            self.start.get_or_insert(self.position);
            self.position += mem::take(&mut self.carried).len() as u64;
        }
        let is_all_zeros = self.start == Some(self.zeros.start) && self.zeros.end == self.position;
        if is_all_zeros {
            self.damage.edge_zeros += self.position - self.zeros.start;
            self.start = None;
        }
        self.drop_record(self.position);
        self.zeros = self.position..self.position;
    }

    /// What has been skipped so far.
    pub fn damage(&self) -> Damage {
        self.damage.total(self.position)
    }

    #[cold]
    fn packet_at_edge(&mut self, input: &mut &[u8]) -> Option<(Packet, usize)> {
        let old = self.carried.len();
        self.carried.extend(input.iter().take(MAX_LEN - old));
        let Some((packet, len)) = Packet::parse_short(&self.carried, self.position) else {
            *input = &[];
            return None;
        };
        // What was carried is less than one packet, so all of it is used.
        *input = &input[len.saturating_sub(old)..];
        self.carried.clear();
        Some((packet, len))
    }

    /// Adds the packet that began `at` to the record. True if the record is then complete.
    #[inline(always)]
    fn take(&mut self, packet: Packet, at: u64, len: usize) -> bool {
        let operation = &mut self.record.operation;
        let fits = match packet {
            Packet::Padding => return self.padding(at, len),
            Packet::End => return self.end(at, len),
            Packet::Timestamp(count) => {
                operation.timestamp = Some(count);
                return self.end(at, len);
            }
            Packet::Address(0, payload) => self.instruction(payload, at),
            Packet::Address(1, payload) => {
                operation.target_privilege = Some(privilege(payload));
                set(&mut operation.branch_target, code_address(payload))
            }
            Packet::Address(2, payload) => {
                operation.data_tag = Some(top_byte(payload));
                set(&mut operation.data_address, data_address(payload))
            }
            Packet::Address(3, payload) => {
                operation.physical_flags = Some(top_byte(payload));
                set(&mut operation.physical_address, payload & ADDRESS_BITS)
            }
            Packet::Address(4, payload) => {
                operation.previous_privilege = Some(privilege(payload));
                set(&mut operation.previous_target, code_address(payload))
            }
            Packet::Counter(0, cycles) => set(&mut operation.total_latency, cycles.into()),
            Packet::Counter(1, cycles) => set(&mut operation.issue_latency, cycles),
            Packet::Counter(2, cycles) => set(&mut operation.translation_latency, cycles),
            Packet::Context(0, id) => set(&mut operation.context_el1, id),
            Packet::Context(1, id) => set(&mut operation.context_el2, id),
            Packet::Events(events) => set(&mut operation.events, events),
            Packet::DataSource(code) => set(&mut operation.source_code, code),
            Packet::Kind(kind) => kind.class != Class::Reserved && set(&mut operation.kind, kind),
            Packet::Address(..) | Packet::Counter(..) | Packet::Context(..) => {
                self.damage.unknown_packets += u64::from(!self.damaged);
                true
            }
            Packet::Bad => false,
        };
        self.start.get_or_insert(at);
        self.damaged |= !fits;
        false
    }

    #[inline(always)]
    fn padding(&mut self, at: u64, len: usize) -> bool {
        if self.zeros.end != at {
            self.zeros.start = at;
        }
        self.zeros.end = at + len as u64;
        let limit = if self.start.is_some() { ZEROS_IN_RECORD } else { ZEROS_BETWEEN_RECORDS };
        if self.zeros.end - self.zeros.start >= limit {
            self.start.get_or_insert(self.zeros.start);
            self.damaged = true;
        }
        false
    }

    #[inline(always)]
    fn instruction(&mut self, payload: u64, at: u64) -> bool {
        if !is_plausible(payload) {
            return false;
        }
        if self.damaged || self.record.operation.privilege.is_some() {
            self.drop_record(at);
        }
        self.record.address = RuntimeAddress(code_address(payload));
        self.record.operation.privilege = Some(privilege(payload));
        true
    }

    /// Whether the record that ends here is whole. With no address it can only be a fragment.
    #[inline(always)]
    fn end(&mut self, at: u64, len: usize) -> bool {
        let whole = !self.damaged && self.record.operation.privilege.is_some();
        if !whole {
            self.start.get_or_insert(at);
            self.drop_record(at + len as u64);
        }
        whole
    }

    #[cold]
    fn drop_record(&mut self, end: u64) {
        match self.start.take() {
            Some(0) if self.zeros == (0..end) => self.damage.edge_zeros += end,
            Some(start) => self.damage.skip(start..end),
            None => {}
        }
        self.record.operation = Operation::default();
        (self.damaged, self.drops) = (false, self.drops + 1);
    }
}

/// Fills `field`, and says whether it was empty.
#[inline(always)]
fn set<T>(field: &mut Option<T>, value: T) -> bool {
    field.replace(value).is_none()
}

fn top_byte(payload: u64) -> u8 {
    (payload >> 56) as u8
}

pub(super) fn privilege(payload: u64) -> Privilege {
    Privilege(top_byte(payload))
}

/// Whether an instruction could lie here: aligned, canonical, and with its reserved bits clear.
pub(super) fn is_plausible(payload: u64) -> bool {
    payload & 1 == 0 && matches!(payload >> 52 & 0xFF, 0x00 | 0x0F)
}

/// The top byte of a kernel address is not in the packet.
pub(super) fn code_address(payload: u64) -> u64 {
    let privilege = privilege(payload);
    let is_kernel = privilege.is_non_secure() && matches!(privilege.exception_level(), 1 | 2);
    if is_kernel { payload | !ADDRESS_BITS } else { payload & ADDRESS_BITS }
}

fn data_address(payload: u64) -> u64 {
    let is_kernel = payload >> 52 & 0xF == 0xF;
    if is_kernel { payload | !ADDRESS_BITS } else { payload & ADDRESS_BITS }
}
