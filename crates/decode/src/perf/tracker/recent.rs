//! Interns stacks without searching the profile's tables for each frame, which would otherwise
//! take most of the time of an import.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use wperf_profile::{Caller, Frame, Profile, StackEnd, StackId};

const CALLS_KEPT: usize = 1 << 15;
const THREADS_KEPT: usize = 256;

/// Two caches, in each of which a newcomer takes the place of whatever has the same slot.
#[derive(Debug)]
pub(super) struct RecentStacks {
    calls: Box<[Option<Call>]>,
    /// Each thread's last callers, outermost first. Its next sample shares most of them.
    paths: Box<[Vec<Call>]>,
}

/// The stack of a frame that was called from `caller`.
#[derive(Clone, Copy, Debug)]
struct Call {
    frame: Frame,
    caller: Caller,
    stack: StackId,
}

impl Default for RecentStacks {
    fn default() -> Self {
        Self { calls: vec![None; CALLS_KEPT].into(), paths: vec![Vec::new(); THREADS_KEPT].into() }
    }
}

impl RecentStacks {
    /// The same as [`Profile::intern_stack`].
    #[inline]
    pub fn intern(
        &mut self,
        profile: &mut Profile,
        tid: u32,
        leaf: Frame,
        callers: &[Frame],
        end: StackEnd,
    ) -> StackId {
        let path = &mut self.paths[tid as usize % THREADS_KEPT];
        let mut caller = Caller::from(end);
        // Slots depend on the offsets so far and not on what earlier slots held, so that the
        // processor can fetch those of a whole stack at once.
        let mut hash = end as u64;
        for (depth, &frame) in callers.iter().rev().enumerate() {
            hash = FxBuildHasher.hash_one((hash, frame.offset));
            if !path.get(depth).is_some_and(|call| call.is(frame, caller)) {
                path.truncate(depth);
                path.push(find(
                    &mut self.calls[hash as usize % CALLS_KEPT],
                    profile,
                    frame,
                    caller,
                ));
            }
            caller = Caller::Stack(path[depth].stack);
        }
        hash = FxBuildHasher.hash_one((hash, leaf.offset));
        find(&mut self.calls[hash as usize % CALLS_KEPT], profile, leaf, caller).stack
    }
}

impl Call {
    #[inline]
    fn is(&self, frame: Frame, caller: Caller) -> bool {
        self.frame == frame && self.caller == caller
    }
}

#[inline]
fn find(slot: &mut Option<Call>, profile: &mut Profile, frame: Frame, caller: Caller) -> Call {
    match *slot {
        Some(call) if call.is(frame, caller) => call,
        _ => *slot.insert(Call { frame, caller, stack: profile.push_frame(caller, frame) }),
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use wperf_profile::{ModuleId, ModuleOffset, Role, TableId};

    use super::*;

    proptest! {
        #![proptest_config(wperf_testkit::seeded(64))]

        #[test]
        fn agrees_with_the_profiles_own_tables(
            stacks in vec((vec(0..8u64, 1..5), any::<bool>()), 0..60)
        ) {
            let (mut recent, mut profile) = (RecentStacks::default(), Profile::default());
            for (codes, is_cut) in stacks {
                let frame = |code: &u64| Frame {
                    module: ModuleId::from_index((code & 1) as usize),
                    role: if code & 2 == 0 { Role::Sampled } else { Role::Caller },
                    offset: ModuleOffset(code >> 2),
                };
                let frames: Vec<_> = codes.iter().map(frame).collect();
                let end = if is_cut { StackEnd::Cut } else { StackEnd::Root };
                let stack = recent.intern(&mut profile, 7, frames[0], &frames[1..], end);
                prop_assert_eq!(stack, profile.intern_stack(frames[0], &frames[1..], end));
            }
        }
    }
}
