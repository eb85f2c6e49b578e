//! Sums of samples that have no callers, for a sink that wants no more.
//!
//! Finding a sum mostly waits for memory. This table is our own because it can fetch the slots of
//! many samples at once, which a general one cannot.

use std::hash::BuildHasher;
use std::hint::black_box;
use std::num::NonZeroU64;

use foldhash::fast::RandomState;
use wperf_profile::{EventId, Frame, ModuleId, ModuleOffset, Role, StackId, StackSum};

/// How many slots are fetched together: few enough to stay in the cache.
const FETCHED: usize = 64;
const LEAST_SLOTS: usize = 1 << 10;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct LeafKey(pub ModuleId, pub ModuleOffset, pub EventId);

/// A hash table with linear probing, at most three quarters full.
#[derive(Default)]
pub(crate) struct LeafSums {
    slots: Vec<Option<Slot>>,
    len: usize,
    seed: RandomState,
    pub samples: u64,
}

#[derive(Clone, Copy)]
struct Slot {
    key: LeafKey,
    samples: NonZeroU64,
    weight: u64,
}

impl LeafSums {
    /// Adds samples, each with its weight.
    pub fn add(&mut self, samples: &[(LeafKey, u64)]) {
        for samples in samples.chunks(FETCHED) {
            if 4 * (self.len + FETCHED) > 3 * self.slots.len() {
                self.grow();
            }
            let mut homes = [0; FETCHED];
            homes.iter_mut().zip(samples).for_each(|(home, (key, _))| *home = self.home(key));
            // No load here depends on another, so their waits overlap.
            black_box(
                homes[..samples.len()].iter().filter(|&&at| self.slots[at].is_some()).count(),
            );
            for (&(key, weight), home) in samples.iter().zip(homes) {
                match find(&mut self.slots, home, key) {
                    Some(slot) => {
                        slot.samples = slot.samples.saturating_add(1);
                        slot.weight = slot.weight.saturating_add(weight);
                    }
                    empty => {
                        *empty = Some(Slot { key, samples: NonZeroU64::MIN, weight });
                        self.len += 1;
                    }
                }
            }
        }
        self.samples += samples.len() as u64;
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Takes the sums in order of address, which is the quickest order to name them in.
    pub fn take(&mut self, mut intern: impl FnMut(Frame) -> StackId) -> Vec<StackSum> {
        let mut slots = std::mem::take(self).slots;
        slots.retain(Option::is_some);
        slots.sort_unstable_by_key(|slot| slot.map(|it| it.key));
        let sum = |Slot { key: LeafKey(module, offset, event), samples, weight }| {
            let stack = intern(Frame { module, offset, role: Role::Sampled });
            StackSum { event, stack, samples: samples.get(), weight }
        };
        slots.into_iter().flatten().map(sum).collect()
    }

    /// The slot at which the search for `key` begins.
    #[inline(always)]
    fn home(&self, key: &LeafKey) -> usize {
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
fn find(slots: &mut [Option<Slot>], mut at: usize, key: LeafKey) -> &mut Option<Slot> {
    while slots[at].is_some_and(|slot| slot.key != key) {
        at = (at + 1) & (slots.len() - 1);
    }
    &mut slots[at]
}

#[test]
fn each_key_has_one_sum_however_the_table_has_grown() {
    use wperf_profile::TableId;

    let key = |n: u64| {
        LeafKey(ModuleId::from_index(n as usize % 3), ModuleOffset(n / 3), EventId::from_index(0))
    };
    let mut sums = LeafSums::default();
    sums.add(&Vec::from_iter((0..30_000).map(|n| (key(n % 6000), n % 6000))));
    let sums = sums.take(|it| StackId::from_index(it.offset.0 as usize * 3 + it.module.index()));
    assert_eq!(sums.len(), 6000);
    assert!(sums.iter().all(|it| (it.samples, it.weight) == (5, 5 * it.stack.index() as u64)));
}
