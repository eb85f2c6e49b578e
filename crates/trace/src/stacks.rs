//! From a sample's call chain, or its copy of the stack, to an interned stack.

use wperf_profile::unwind::{Registers, StackCopy, Unwinder};
use wperf_profile::{
    AddressSpace, Arch, Caller, Frame, ModuleId, Profile, Role, RuntimeAddress, StackEnd, StackId,
};

use crate::event::{CpuMode, RawSample, UserState};
use crate::generated::CodeNamer;
use crate::interner::StackInterner;
use crate::managed;

/// The address spaces that one sample can have frames in.
#[derive(Clone, Copy)]
pub(crate) struct SampleSpaces<'a> {
    pub user: &'a AddressSpace,
    pub kernel: &'a AddressSpace,
}

impl SampleSpaces<'_> {
    #[inline(always)]
    pub fn frame(self, mode: CpuMode, address: RuntimeAddress, role: Role) -> Frame {
        match mode {
            CpuMode::User => self.user.frame(address, role),
            CpuMode::Kernel => self.kernel.frame(address, role),
            CpuMode::Guest => AddressSpace::default().frame(address, role),
        }
    }
}

/// A stack, and what gives back the run-time address of its innermost frame.
#[derive(Clone, Copy, Debug)]
pub struct SampledStack {
    pub(crate) id: StackId,
    pub(crate) load_bias: u64,
}

#[derive(Default)]
pub(crate) struct StackBuilder {
    pub unwinder: Option<Box<dyn Unwinder>>,
    pub namer: Option<Box<dyn CodeNamer>>,
    callers: Vec<Frame>,
    pub interner: StackInterner,
}

impl StackBuilder {
    #[inline(always)]
    pub fn build(
        &mut self,
        profile: &mut Profile,
        spaces: SampleSpaces,
        sample: &RawSample,
    ) -> SampledStack {
        let (caller, leaf) = self.split(profile, spaces, sample);
        let id = self.interner.intern_leaf(profile, caller, leaf);
        SampledStack { id, load_bias: sample.address.0.wrapping_sub(leaf.offset.0) }
    }

    /// A sample's callers, which are interned, and its innermost frame.
    #[inline(always)]
    pub fn split(
        &mut self,
        profile: &mut Profile,
        spaces: SampleSpaces,
        sample: &RawSample,
    ) -> (Caller, Frame) {
        // Only frames get names, and the view of branches needs those of the targets.
        if let Some(target) = sample.operation.and_then(|operation| operation.branch_target) {
            let target = spaces.frame(sample.mode, RuntimeAddress(target), Role::Sampled);
            self.interner.intern_leaf(profile, Caller::Root, target);
        }
        let mut leaf = spaces.frame(sample.mode, sample.address, Role::Sampled);
        if sample.callers.is_empty() && matches!(sample.user_state, UserState::Unknown) {
            if let Some(namer) = &mut self.namer {
                namer.rewrite(profile, spaces.user, sample, &mut leaf, &mut Vec::new());
            }
            (sample.end.into(), leaf)
        } else {
            let end = self.find_callers(profile, spaces, sample, &mut leaf);
            if let Some(namer) = &mut self.namer {
                namer.rewrite(profile, spaces.user, sample, &mut leaf, &mut self.callers);
            }
            let tid = sample.task.map_or(0, |task| task.tid);
            (self.interner.intern_callers(profile, tid, &self.callers, end), leaf)
        }
    }

    #[inline]
    fn find_callers(
        &mut self,
        profile: &Profile,
        spaces: SampleSpaces,
        sample: &RawSample,
        leaf: &mut Frame,
    ) -> StackEnd {
        self.callers.clear();
        let will_unwind =
            self.unwinder.is_some() && matches!(sample.user_state, UserState::Stack(_));
        let end = self.follow_chain(spaces, sample, will_unwind);
        match sample.user_state {
            UserState::Stack(copy) if will_unwind && end == StackEnd::Root => {
                return self.unwind(profile, spaces.user, sample, copy);
            }
            UserState::Stack(_) if sample.callers.iter().all(|it| it.mode != CpuMode::User) => {
                return StackEnd::Cut;
            }
            UserState::Managed(state) => {
                let Some(unwinder) = self.unwinder.as_deref_mut() else { return StackEnd::Cut };
                self.callers.clear();
                let (innermost, end) =
                    managed::unwind(unwinder, profile, spaces.user, state, &mut self.callers);
                *leaf = innermost.unwrap_or(*leaf);
                return end;
            }
            UserState::LinkRegister { pc, lr } => {
                self.add_caller_of_leaf(profile, spaces.user, sample.mode, pc, lr);
            }
            UserState::Stack(_) | UserState::Unknown => {}
        }
        end
    }

    #[inline]
    fn follow_chain(
        &mut self,
        spaces: SampleSpaces,
        sample: &RawSample,
        stop_at_user: bool,
    ) -> StackEnd {
        for caller in sample.callers {
            if stop_at_user && caller.mode == CpuMode::User {
                return StackEnd::Root;
            }
            let frame = spaces.frame(caller.mode, caller.address, caller.role);
            // The kernel's own unwinder can be trusted, even where its mappings are not known.
            let is_certain = sample.are_callers_certain || caller.mode == CpuMode::Kernel;
            if frame.module == ModuleId::UNKNOWN && !is_certain {
                return StackEnd::Cut;
            }
            self.callers.push(frame);
        }
        sample.end
    }

    fn unwind(
        &mut self,
        profile: &Profile,
        space: &AddressSpace,
        sample: &RawSample,
        copy: &StackCopy,
    ) -> StackEnd {
        let Some(unwinder) = &mut self.unwinder else { return StackEnd::Cut };
        if sample.mode != CpuMode::User {
            let entered_from = space.frame(RuntimeAddress(copy.registers.pc), Role::Sampled);
            if entered_from.module == ModuleId::UNKNOWN {
                return StackEnd::Cut;
            }
            self.callers.push(entered_from);
        }
        let guide = &mut |frame, registers: &Registers| {
            self.namer.as_mut()?.caller(profile, space, sample, frame, registers)
        };
        if unwinder.unwind_guided(profile, space, *copy, guide, &mut self.callers) == StackEnd::Root
        {
            return StackEnd::Root;
        }
        let chain =
            sample.callers.iter().filter(|it| (it.mode, it.role) == (CpuMode::User, Role::Caller));
        let chain = &mut chain.map(|it| it.address.0);
        unwinder.continue_by_chain(profile, space, *copy, chain, &mut self.callers)
    }

    /// With no stack to read, an unwinder finds a caller only where the link register holds it.
    fn add_caller_of_leaf(
        &mut self,
        profile: &Profile,
        space: &AddressSpace,
        mode: CpuMode,
        pc: u64,
        lr: u64,
    ) -> Option<()> {
        let leaf = space.frame(RuntimeAddress(pc), Role::Sampled);
        let at = match mode {
            CpuMode::User => 0,
            _ => self.callers.iter().position(|&frame| frame == leaf)? + 1,
        };
        let mut registers = Registers::new(pc, 0);
        registers.set(Registers::LINK, lr);
        let copy = StackCopy { arch: Arch::Aarch64, registers, bytes: &[] };
        let known = self.callers.len();
        self.unwinder.as_mut()?.unwind(profile, space, copy, &mut self.callers);
        let caller = self.callers.drain(known..).next()?;
        (self.callers.get(at) != Some(&caller)).then(|| self.callers.insert(at, caller))
    }
}
