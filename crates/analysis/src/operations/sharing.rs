//! Cache lines that several threads or cores touch.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::iter::Sum;
use std::ops::AddAssign;

use wperf_profile::operation::{Class, DataSource, Events};
use wperf_profile::{FrameId, IndexSort, Operation, Profile, Sample, SampleSink, ThreadId};

use super::copies::Copies;

/// The bytes in a cache line, on x86 and on Arm's own cores.
pub const CACHE_LINE: u64 = 64;

/// Repeated accesses are not worth merging until there are this many.
const MIN_UNMERGED: usize = 1 << 16;

/// The sink of the sharing view.
#[derive(Debug, Default)]
pub struct Sharing {
    /// Most data addresses are sampled once, and a sorted vector holds those in far less room
    /// than a map.
    accesses: Vec<Access>,
    /// How many at the start are sorted and distinct.
    merged: usize,
    operations: u64,
    attributed: u64,
    has_stores: bool,
    copies: Copies,
}

/// What one instruction did at one address, on one thread and core.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    space: AddressSpace,
    /// The virtual address.
    pub address: u64,
    /// The instruction.
    pub frame: FrameId,
    /// The thread, where it is known.
    pub thread: Option<ThreadId>,
    /// The core, where it is known.
    pub core: Option<u32>,
    /// What it did.
    pub uses: Uses,
}

/// An address means the same only within one process of one run, or within its kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct AddressSpace {
    run: u16,
    is_process: bool,
    pid: u32,
}

/// What a set of accesses adds up to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Uses {
    /// Their total latency, in cycles.
    pub latency: u64,
    /// The operations that only read.
    pub reads: u32,
    /// The operations that wrote, atomics included.
    pub writes: u32,
    /// The operations that took the line from other cores.
    pub transfers: u32,
}

/// Why a line is shared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// One thread writes, and the others use only other bytes. Moving the data apart cures it.
    False,
    /// Some bytes are truly shared, and others only lie beside them.
    Mixed,
    /// One thread writes bytes that another uses.
    True,
    /// No write was sampled, so each core can keep a copy.
    ReadOnly,
    /// One thread used it, and moved between cores.
    Moved,
}

/// A cache line that several threads or cores touched.
#[derive(Clone, Debug)]
pub struct SharedLine<'a> {
    /// The virtual address of its first byte.
    pub address: u64,
    /// The process, unless the address is the kernel's or threads are not known.
    pub pid: Option<u32>,
    /// Its run in a merged profile, from 0.
    pub run: u16,
    /// Why it is shared.
    pub verdict: Verdict,
    /// The sum of its accesses.
    pub uses: Uses,
    /// In order of address.
    pub accesses: &'a [Access],
}

impl SampleSink for Sharing {
    fn accept(&mut self, profile: &Profile, samples: &[Sample]) -> io::Result<()> {
        for sample in samples {
            let Some(operation) = sample.operation.as_deref().filter(|it| it.is(Class::Memory))
            else {
                continue;
            };
            // `perf mem` writes 0 where the hardware gave no address.
            let Some(address) = operation.data_address.filter(|&at| at != 0) else { continue };
            if self.copies.is_copy(profile, sample, operation) {
                continue;
            }
            self.operations += 1;
            self.has_stores |= operation.kind.is_some_and(|kind| kind.writes() && !kind.reads());
            if sample.thread.is_some() || sample.core.is_some() {
                self.attributed += 1;
                self.accesses.push(Access::new(profile, sample, operation, address));
            }
        }
        if self.accesses.len() >= MIN_UNMERGED.max(4 * self.merged) {
            self.merge();
        }
        Ok(())
    }
}

impl Sharing {
    /// Whether any plain store was sampled. If none was, they may have been filtered out.
    pub fn has_stores(&self) -> bool {
        self.has_stores
    }

    /// The number of loads and stores that had a data address.
    pub fn operations(&self) -> u64 {
        self.operations
    }

    /// The number of those whose thread or core is known.
    pub fn attributed(&self) -> u64 {
        self.attributed
    }

    /// Whether any has a thread, or they have more than one core. Otherwise none can seem shared.
    pub fn tells_users_apart(&self) -> bool {
        self.accesses.iter().any(|it| it.thread.is_some() || it.core != self.accesses[0].core)
    }

    /// The shared lines: first those that threads fight over, by total latency, and then the rest.
    pub fn lines(&self, profile: &Profile) -> Vec<SharedLine<'_>> {
        let line_of = |access: &Access| (access.space, access.address / CACHE_LINE);
        let mut lines: Vec<_> = (self.accesses.chunk_by(|a, b| line_of(a) == line_of(b)))
            .filter_map(|accesses| SharedLine::new(profile, accesses))
            .collect();
        lines.index_sort_by_key(|line| {
            let Uses { latency, writes, reads, .. } = line.uses;
            (line.verdict.max(Verdict::True), Reverse((latency, writes, reads)))
        });
        lines
    }

    /// Sorts and sums the accesses. [`Self::lines`] needs this to follow the last sample.
    pub(crate) fn merge(&mut self) {
        let key = |it: &Access| (it.space, it.address, it.frame, it.thread, it.core);
        self.accesses.sort_unstable_by_key(key);
        self.accesses.dedup_by(|later, kept| {
            let is_repeat = key(later) == key(kept);
            if is_repeat {
                kept.uses += later.uses;
            }
            is_repeat
        });
        self.merged = self.accesses.len();
    }
}

impl Access {
    #[inline]
    fn new(profile: &Profile, sample: &Sample, operation: &Operation, address: u64) -> Self {
        let is_kernel = address >> 63 == 1;
        let pid = sample.thread.filter(|_| !is_kernel).map(|thread| profile.threads[thread].pid);
        let writes = operation.kind.is_some_and(|kind| kind.writes());
        let is_transfer =
            operation.source.is_some_and(DataSource::is_peer) || operation.had(Events::SNOOPED);
        Self {
            space: AddressSpace {
                run: sample.run,
                is_process: pid.is_some(),
                pid: pid.unwrap_or(0),
            },
            address,
            frame: profile.stacks[sample.stack].frame,
            thread: sample.thread,
            core: sample.core,
            uses: Uses {
                latency: operation.total_latency.unwrap_or(0).into(),
                reads: (!writes).into(),
                writes: writes.into(),
                transfers: is_transfer.into(),
            },
        }
    }

    /// Its place in its cache line.
    pub fn offset(&self) -> u64 {
        self.address % CACHE_LINE
    }

    fn width(&self, profile: &Profile) -> Option<u64> {
        let frame = profile.frames[self.frame];
        wperf_symbols::access_width(profile.symbols.get(&frame.module)?, frame.offset)
    }

    /// Who made it: a thread under any of its names, or failing that a core. Thread 0 is every
    /// core's own idle task.
    fn party(&self, profile: &Profile) -> (Option<u32>, Option<u32>) {
        let tid = self.thread.map(|thread| profile.threads[thread].tid).filter(|&tid| tid != 0);
        (tid, self.core.filter(|_| tid.is_none()))
    }
}

impl<'a> SharedLine<'a> {
    fn new(profile: &Profile, accesses: &'a [Access]) -> Option<Self> {
        let (first, rest) = accesses.split_first()?;
        let uses: Uses = accesses.iter().map(|access| access.uses).sum();
        let verdict = if rest.iter().all(|other| other.party(profile) == first.party(profile)) {
            rest.iter().any(|other| other.core != first.core).then_some(Verdict::Moved)?
        } else if uses.writes == 0 {
            Verdict::ReadOnly
        } else {
            contention(profile, accesses)
        };
        let AddressSpace { run, is_process, pid } = first.space;
        let address = first.address - first.offset();
        Some(Self { address, run, pid: is_process.then_some(pid), verdict, uses, accesses })
    }
}

/// The verdict on a line that several parties touch and someone writes.
fn contention(profile: &Profile, accesses: &[Access]) -> Verdict {
    let mut offsets: BTreeMap<u64, (bool, BTreeSet<_>)> =
        accesses.iter().map(|access| (access.offset(), Default::default())).collect();
    for access in accesses {
        let bytes = access.offset()..access.offset() + access.width(profile).unwrap_or(1);
        for (_, (is_written, parties)) in offsets.range_mut(bytes) {
            *is_written |= access.uses.writes > 0;
            parties.insert(access.party(profile));
        }
    }
    let written = || offsets.values().filter(|(is_written, _)| *is_written).map(|(_, who)| who);
    if written().all(|parties| parties.len() == 1) {
        Verdict::False
    } else if written().any(|who| offsets.values().any(|(_, others)| who.is_disjoint(others))) {
        Verdict::Mixed
    } else {
        Verdict::True
    }
}

impl AddAssign for Uses {
    fn add_assign(&mut self, other: Self) {
        self.latency = self.latency.saturating_add(other.latency);
        self.reads = self.reads.saturating_add(other.reads);
        self.writes = self.writes.saturating_add(other.writes);
        self.transfers = self.transfers.saturating_add(other.transfers);
    }
}

impl Sum for Uses {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut sum = Self::default();
        parts.for_each(|part| sum += part);
        sum
    }
}

#[cfg(test)]
mod tests {
    use wperf_profile::operation::Kind;
    use wperf_profile::symbols::{Code, CodeBlock};
    use wperf_profile::{
        AddressSpace, Arch, Event, ModuleId, ModuleOffset, ModuleSymbols, RuntimeAddress,
        StatedAddress, Thread,
    };

    use super::*;

    /// The verdicts on accesses such as `a0w8`: thread `a`, on core 0, writes at address 0x1008.
    /// Thread `z` is of another process, and `?` is not known.
    fn verdicts(accesses: &str) -> Vec<Verdict> {
        verdicts_in(Profile::default(), accesses)
    }

    fn verdicts_in(mut profile: Profile, accesses: &str) -> Vec<Verdict> {
        let mut sharing = Sharing::default();
        let event = profile.events.intern(Event::default());
        for access in accesses.split(' ') {
            let [name, core, action, ..] = *access.as_bytes() else { panic!("{access}") };
            let thread =
                Thread { pid: (name == b'z').into(), tid: name.into(), ..Thread::default() };
            let operation = Operation {
                kind: Some(Kind { class: Class::Memory, subclass: (action == b'w').into() }),
                data_address: Some(0x1000 + access[3..].parse::<u64>().unwrap()),
                ..Operation::default()
            };
            let sample = Sample {
                thread: (name != b'?').then(|| profile.threads.intern(thread)),
                core: Some(core.into()),
                operation: Some(Box::new(operation)),
                ..profile.sample_at(event, &AddressSpace::default(), RuntimeAddress(4))
            };
            sharing.accept(&profile, &[sample]).unwrap();
        }
        sharing.lines(&profile).iter().map(|line| line.verdict).collect()
    }

    #[test]
    fn false_sharing_is_told_from_true() {
        assert_eq!(verdicts("a0w0 b1w8"), [Verdict::False]);
        assert_eq!(verdicts("a0w0 a0r8 b1r8"), [Verdict::False]);
        assert_eq!(verdicts("?0w0 ?1w8"), [Verdict::False]);
        assert_eq!(verdicts("a0w0 b1r0 b1w8"), [Verdict::True]);
        assert_eq!(verdicts("a0w0 b1r0 c2r8"), [Verdict::Mixed]);
    }

    #[test]
    fn a_wide_access_reaches_later_offsets() {
        let verdicts = |accesses| {
            let stp_x0_x1 = 0xa900_0440_u32.to_le_bytes().into();
            let code = Code::Bytes { bytes: stp_x0_x1, targets: Vec::new() };
            let code = vec![CodeBlock { start: ModuleOffset(4), stated: StatedAddress(4), code }];
            let mut profile = Profile::default();
            let symbols = ModuleSymbols { arch: Arch::Aarch64, code, ..ModuleSymbols::default() };
            profile.symbols.insert(ModuleId::UNKNOWN, symbols);
            verdicts_in(profile, accesses)
        };
        assert_eq!(verdicts("a0w0 b1r8"), [Verdict::True]);
        assert_eq!(verdicts("a0w0 b1r16"), [Verdict::False]);
    }

    #[test]
    fn harmless_lines_come_last_or_not_at_all() {
        let expected = [Verdict::True, Verdict::ReadOnly, Verdict::Moved];
        assert_eq!(verdicts("a0w0 a1w8 a0r64 b1r64 a0w128 b1w128"), expected);
        assert_eq!(verdicts("a0w0 a0w8"), []);
        assert_eq!(verdicts("a0w63 b1w64"), []);
        assert_eq!(verdicts("a0w0 z1w8"), []);
    }
}
