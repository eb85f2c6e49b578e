//! Interns stacks with as few accesses to memory as can be, since those take most of the time of
//! an import.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;
use rustc_hash::FxHashMap;
use wperf_profile::{
    Caller, Frame, ModuleId, ModuleOffset, Profile, Role, StackEnd, StackId, TableId,
};

const THREADS_KEPT: usize = 256;
/// Fewer callers than this are found sooner one by one than by their hash.
const MIN_HASHED: usize = if cfg!(test) { 2 } else { 6 };

#[derive(Debug)]
pub(crate) struct StackInterner {
    /// One look-up here stands for two in the profile's tables, which each go through an index.
    calls: FxHashMap<Call, StackId>,
    /// The same for the stacks of one frame, in half the memory.
    leaves: FxHashMap<Leaf, StackId>,
    /// Whole lists of callers, by a hash of 128 bits, at which a collision is out of the question.
    /// One look-up here stands for one in `calls` for each frame.
    callers: FxHashMap<[u64; 2], Caller>,
    seeds: [RandomState; 2],
    /// Each thread's last new callers, outermost first. Its next ones share most of them.
    paths: Box<[Vec<(Call, StackId)>]>,
}

type Call = (Caller, Frame);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(Rust, packed(4))]
struct Leaf(ModuleOffset, ModuleId);

impl Default for StackInterner {
    fn default() -> Self {
        let (calls, leaves, callers, seeds) = Default::default();
        Self { calls, leaves, callers, seeds, paths: vec![Vec::new(); THREADS_KEPT].into() }
    }
}

impl StackInterner {
    /// What stands above the innermost frame of a stack that has these `callers`.
    #[inline]
    pub fn intern_callers(
        &mut self,
        profile: &mut Profile,
        tid: u32,
        callers: &[Frame],
        end: StackEnd,
    ) -> Caller {
        if callers.len() < MIN_HASHED {
            return self.intern_each(profile, tid, callers, end);
        }
        let key = self.hash(callers, end);
        self.callers.get(&key).copied().unwrap_or_else(|| {
            let caller = self.intern_each(profile, tid, callers, end);
            *self.callers.entry(key).or_insert(caller)
        })
    }

    #[inline]
    fn hash(&self, callers: &[Frame], end: StackEnd) -> [u64; 2] {
        let mut hashers = self.seeds.each_ref().map(RandomState::build_hasher);
        let mut add = |word: u128| hashers.iter_mut().for_each(|hasher| hasher.write_u128(word));
        add((callers.len() as u128) << 1 | end as u128);
        for Frame { module, offset, role } in callers {
            add(((module.index() as u128) << 1 | *role as u128) << 64 | u128::from(offset.0));
        }
        hashers.map(|hasher| hasher.finish())
    }

    #[inline]
    fn intern_each(
        &mut self,
        profile: &mut Profile,
        tid: u32,
        callers: &[Frame],
        end: StackEnd,
    ) -> Caller {
        let path = &mut self.paths[tid as usize % THREADS_KEPT];
        let mut caller = Caller::from(end);
        for (depth, &frame) in callers.iter().rev().enumerate() {
            let call = (caller, frame);
            if path.get(depth).is_none_or(|(last, _)| *last != call) {
                path.truncate(depth);
                path.push((call, find(&mut self.calls, profile, call)));
            }
            caller = Caller::Stack(path[depth].1);
        }
        caller
    }

    /// The same as [`Profile::push_frame`].
    #[inline(always)]
    pub fn intern_leaf(&mut self, profile: &mut Profile, caller: Caller, leaf: Frame) -> StackId {
        if caller != Caller::Root || leaf.role != Role::Sampled {
            return find(&mut self.calls, profile, (caller, leaf));
        }
        match self.leaves.get(&Leaf(leaf.offset, leaf.module)) {
            Some(&stack) => stack,
            None => self.add_leaf(profile, leaf),
        }
    }

    #[inline(never)]
    fn add_leaf(&mut self, profile: &mut Profile, leaf: Frame) -> StackId {
        let stack = profile.push_frame(Caller::Root, leaf);
        self.leaves.insert(Leaf(leaf.offset, leaf.module), stack);
        stack
    }
}

#[inline(always)]
fn find(calls: &mut FxHashMap<Call, StackId>, profile: &mut Profile, call: Call) -> StackId {
    match calls.get(&call) {
        Some(&stack) => stack,
        None => *calls.entry(call).or_insert(profile.push_frame(call.0, call.1)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(wperf_testkit::seeded(64))]

        #[test]
        fn agrees_with_the_profiles_own_tables(
            stacks in vec((vec(0..8u64, 1..5), any::<bool>()), 0..60)
        ) {
            let (mut interner, mut profile) = (StackInterner::default(), Profile::default());
            for (codes, is_cut) in stacks {
                let frame = |code: &u64| Frame {
                    module: ModuleId::from_index((code & 1) as usize),
                    role: if code & 2 == 0 { Role::Sampled } else { Role::Caller },
                    offset: ModuleOffset(code >> 2),
                };
                let frames: Vec<_> = codes.iter().map(frame).collect();
                let end = if is_cut { StackEnd::Cut } else { StackEnd::Root };
                let caller = interner.intern_callers(&mut profile, 7, &frames[1..], end);
                let stack = interner.intern_leaf(&mut profile, caller, frames[0]);
                prop_assert_eq!(stack, profile.intern_stack(frames[0], &frames[1..], end));
                let leaf = interner.intern_leaf(&mut profile, end.into(), frames[0]);
                prop_assert_eq!(leaf, profile.intern_stack(frames[0], &[], end));
            }
        }
    }
}
