//! Sums of samples, for a sink that wants only those.
//!
//! Finding a sample's sum mostly waits for memory. This table is our own because it can fetch the
//! slots of many samples at once, which a general one cannot.

use std::hash::BuildHasher;
use std::hint::black_box;
use std::num::NonZeroU32;

use foldhash::fast::RandomState;
use wperf_profile::{
    Caller, EventId, Frame, ModuleId, ModuleOffset, Profile, Role, StackId, StackSum, TableId,
};

/// How many slots are fetched together: few enough to stay in the cache.
const FETCHED: usize = 64;
const LEAST_SLOTS: usize = 1 << 10;
/// The sums are due after this many samples, so that the sink can show progress.
const MOST_SAMPLES: usize = 1 << 22;

/// A hash table with linear probing, at most three quarters full.
#[derive(Default)]
pub(crate) struct CallSums {
    slots: Vec<Option<Slot>>,
    len: usize,
    seed: RandomState,
    /// Samples that are yet to be added, each with its weight.
    pending: Vec<(Key, u64)>,
    samples: usize,
}

/// It is packed so that a slot fills half a cache line.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(Rust, packed(4))]
struct Key {
    module: ModuleId,
    offset: ModuleOffset,
    /// 0 for none, 1 for callers that were lost, and otherwise 2 more than their stack's index.
    caller: u32,
    event: EventId,
}

#[derive(Clone, Copy)]
struct Slot {
    key: Key,
    samples: NonZeroU32,
    weight: u64,
}

impl CallSums {
    /// Adds a sample whose innermost frame is `leaf`, which has [`Role::Sampled`].
    #[inline(always)]
    pub fn add(&mut self, event: EventId, caller: Caller, leaf: Frame, weight: u64) {
        let caller = match caller {
            Caller::Root => 0,
            Caller::Cut => 1,
            Caller::Stack(stack) => stack.index() as u32 + 2,
        };
        self.pending
            .push((Key { module: leaf.module, offset: leaf.offset, caller, event }, weight));
        if self.pending.len() == FETCHED {
            self.add_pending();
        }
    }

    #[inline]
    pub fn is_due(&self) -> bool {
        self.samples > MOST_SAMPLES
    }

    /// Takes the sums, and adds their stacks to `profile` in order of address, which is the quickest
    /// order to name them in.
    pub fn take(&mut self, profile: &mut Profile) -> Vec<StackSum> {
        self.add_pending();
        let mut slots = std::mem::take(self).slots;
        slots.retain(Option::is_some);
        slots.sort_unstable_by_key(|slot| slot.map(|it| it.key));
        profile.frames.reserve(slots.len());
        profile.stacks.reserve(slots.len());
        let sum = |Slot { key: Key { module, offset, caller, event }, samples, weight }| {
            let caller = match caller {
                0 => Caller::Root,
                1 => Caller::Cut,
                _ => Caller::Stack(StackId::from_index(caller as usize - 2)),
            };
            let stack = profile.push_frame(caller, Frame { module, offset, role: Role::Sampled });
            StackSum { event, stack, samples: samples.get().into(), weight }
        };
        slots.into_iter().flatten().map(sum).collect()
    }

    fn add_pending(&mut self) {
        if 4 * (self.len + FETCHED) > 3 * self.slots.len() {
            self.grow();
        }
        let mut homes = [0; FETCHED];
        homes.iter_mut().zip(&self.pending).for_each(|(home, (key, _))| *home = self.home(key));
        // No load here depends on another, so their waits overlap.
        black_box(homes.iter().filter(|&&at| self.slots[at].is_some()).count());
        self.samples += self.pending.len();
        for ((key, weight), home) in self.pending.drain(..).zip(homes) {
            match find(&mut self.slots, home, key) {
                Some(slot) => {
                    slot.samples = slot.samples.saturating_add(1);
                    slot.weight = slot.weight.saturating_add(weight);
                }
                empty => {
                    *empty = Some(Slot { key, samples: NonZeroU32::MIN, weight });
                    self.len += 1;
                }
            }
        }
    }

    /// The slot at which the search for `key` begins.
    #[inline(always)]
    fn home(&self, key: &Key) -> usize {
        self.seed.hash_one(key) as usize & (self.slots.len() - 1)
    }

    #[cold]
    fn grow(&mut self) {
        let empty = vec![None; LEAST_SLOTS.max(2 * self.slots.len())];
        for slot in std::mem::replace(&mut self.slots, empty).into_iter().flatten() {
            let home = self.home(&slot.key);
            *find(&mut self.slots, home, slot.key) = Some(slot);
        }
    }
}

/// The slot that holds `key`, or else the empty one that should.
#[inline(always)]
fn find(slots: &mut [Option<Slot>], mut at: usize, key: Key) -> &mut Option<Slot> {
    while slots[at].is_some_and(|slot| slot.key != key) {
        at = (at + 1) & (slots.len() - 1);
    }
    &mut slots[at]
}

#[test]
fn each_stack_has_one_sum_however_the_table_has_grown() {
    let (mut profile, mut sums) = (Profile::default(), CallSums::default());
    let frame = |offset| Frame {
        module: ModuleId::UNKNOWN,
        offset: ModuleOffset(offset),
        role: Role::Sampled,
    };
    let callers =
        [Caller::Root, Caller::Cut, Caller::Stack(profile.push_frame(Caller::Root, frame(0)))];
    for number in (0..6000).cycle().take(30_000) {
        sums.add(EventId::from_index(0), callers[number as usize % 3], frame(number / 3), number);
    }
    let sums = sums.take(&mut profile);
    assert_eq!(sums.len(), 6000);
    for StackSum { stack, samples, weight, .. } in sums {
        let caller = callers.iter().position(|&it| it == profile.stacks[stack].caller).unwrap();
        assert_eq!((samples, weight), (5, 5 * (3 * profile.leaf(stack).offset.0 + caller as u64)));
    }
}
