//! Walks copies of stacks: by unwind tables first, and by frame pointers where there are none.
//!
//! A table is read once for each distinct address, into a [`Rule`]. After that a frame costs a
//! hash look-up, and a load for each register that it saved.

mod arm64_pe;
mod call_frames;
mod cpython;
mod elf;
mod expression;
mod frame_size;
mod go;
mod pe;
mod rule;
mod scan;
mod signal;
mod state;
mod x64_pe;

use std::iter::successors;

pub use call_frames::CallFrames;
use indexmap::IndexSet;
use object::Object;
use rustc_hash::{FxBuildHasher, FxHashMap};
use wperf_profile::unwind::{self, Guide, Registers, StackCopy};
use wperf_profile::{
    AddressSpace, Arch, Frame, ModuleId, ModuleKind, Profile, Role, RuntimeAddress, StackEnd,
};

use self::cpython::Trampolines;
use self::elf::ElfTables;
use self::pe::PeTables;
use self::rule::{Base, Position, Rule, Value};
use self::state::State;
use crate::binary::linked_segments;
use crate::locate::{Locator, RecordedModule};

/// The sizes of a user's address space on Arm. Above them, a return address may carry a signature.
const ARM_ADDRESS_BITS: [u32; 4] = [48, 47, 42, 39];
/// The most return addresses in the kernel's call chain, by default.
const MAX_CHAIN: usize = 127;

/// Walks the stacks of one profile.
pub struct Unwinder {
    locator: Locator,
    tables: FxHashMap<ModuleId, Tables>,
    /// Many addresses share each.
    rules: IndexSet<Rule, FxBuildHasher>,
    rule_indices: FxHashMap<Site, usize>,
    trampolines: FxHashMap<ModuleId, Trampolines>,
    frame_pointer_offsets: FxHashMap<Frame, Option<u64>>,
    stack_pointers: Vec<u64>,
    /// The frame pointer of the frame whose record the last walk could not read.
    unread_record: Option<u64>,
}

/// All that a rule depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Site {
    frame: Frame,
    position: Position,
    is_arm: bool,
}

enum Tables {
    Elf(Box<ElfTables>),
    Pe(Box<PeTables>),
    /// There is no file, and one rule for every address.
    Missing(Rule),
}

impl Unwinder {
    /// An unwinder that finds its tables through `locator`.
    pub fn new(locator: &Locator) -> Self {
        let (tables, rules, rule_indices, trampolines, frame_pointer_offsets) = Default::default();
        Self {
            locator: locator.clone(),
            tables,
            rules,
            rule_indices,
            trampolines,
            frame_pointer_offsets,
            stack_pointers: Vec::new(),
            unread_record: None,
        }
    }

    #[inline]
    fn rule(&mut self, profile: &Profile, site: Site) -> &Rule {
        let index = match self.rule_indices.get(&site) {
            Some(&index) => index,
            None => self.add_rule(profile, site),
        };
        &self.rules[index]
    }

    /// Works out an x86-64 frame pointer that is not known, if the rule at `site` needs it.
    #[cold]
    fn recover_frame_pointer(
        &mut self,
        profile: &Profile,
        site: Site,
        state: &mut State,
    ) -> Option<()> {
        const RBP: u8 = Registers::frame_pointer_number(Arch::X86_64);
        let Rule::Caller(restore) = self.rule(profile, site) else { return None };
        (restore.cfa == Value::Sum(Base::Register(RBP), 16)).then_some(())?;
        let Tables::Elf(tables) = self.tables.get(&site.frame.module)? else { return None };
        let offset = self.frame_pointer_offsets.entry(site.frame).or_insert_with(|| {
            let binary = self.locator.binary(RecordedModule::of(profile, site.frame.module));
            tables.frame_pointer_offset(site.frame, &binary.ok()?)
        });
        state.registers.set(RBP, state.registers.sp.checked_add((*offset)?)?);
        Some(())
    }

    fn add_rule(&mut self, profile: &Profile, site: Site) -> usize {
        let Site { frame, position, is_arm } = site;
        if frame.module == ModuleId::UNKNOWN {
            return self.rules.insert_full(Rule::FramePointer).0;
        }
        let recorded = RecordedModule::of(profile, frame.module);
        if let ModuleKind::Jit { pid } = recorded.module.kind {
            // Not kept by its address, since the map may say more later.
            let find_map = || self.locator.perf_map(recorded, pid).ok();
            let rule =
                self.trampolines.entry(frame.module).or_default().rule(frame.offset.0, find_map);
            return self.rules.insert_full(rule).0;
        }
        let tables =
            self.tables.entry(frame.module).or_insert_with(|| load(&self.locator, recorded));
        let rule = match tables {
            Tables::Elf(tables) => tables.rule(frame, &self.locator, recorded),
            Tables::Pe(tables) => {
                tables.rule(frame, position, if is_arm { Arch::Aarch64 } else { Arch::X86_64 })
            }
            Tables::Missing(rule) => rule.clone(),
        };
        let index = self.rules.insert_full(rule).0;
        self.rule_indices.insert(site, index);
        index
    }
}

fn load(locator: &Locator, recorded: RecordedModule<'_>) -> Tables {
    if !matches!(recorded.module.kind, ModuleKind::File | ModuleKind::Vdso) {
        return Tables::Missing(Rule::FramePointer);
    }
    match locator.binary(recorded) {
        Ok(binary) if binary.image_base.is_some() => {
            Tables::Pe(PeTables::new(binary, &recorded.run.host.os).into())
        }
        Ok(binary) => Tables::Elf(ElfTables::new(&binary, recorded).into()),
        // Few functions of Windows programs keep a frame record, so the chain would skip callers.
        Err(_) if recorded.run.host.os == "windows" => Tables::Missing(Rule::Unknown),
        Err(_) => match locator.debug_file_alone(recorded) {
            Some(file) if file.object().section_by_name(".debug_frame").is_some() => {
                let segments = linked_segments(&file);
                Tables::Elf(ElfTables::new(&file.standing_in(segments), recorded).into())
            }
            _ => Tables::Missing(Rule::FramePointer),
        },
    }
}

impl unwind::Unwinder for Unwinder {
    fn unwind(
        &mut self,
        profile: &Profile,
        space: &AddressSpace,
        stack: StackCopy<'_>,
        callers: &mut Vec<Frame>,
    ) -> StackEnd {
        self.unwind_guided(profile, space, stack, &mut |_, _| None, callers)
    }

    fn unwind_guided(
        &mut self,
        profile: &Profile,
        space: &AddressSpace,
        stack: StackCopy<'_>,
        guide: Guide<'_>,
        callers: &mut Vec<Frame>,
    ) -> StackEnd {
        let mut stack_pointers = std::mem::take(&mut self.stack_pointers);
        stack_pointers.clear();
        let end = self.walk(profile, space, stack, guide, |frame, sp| {
            callers.push(frame);
            stack_pointers.push(sp);
        });
        self.stack_pointers = stack_pointers;
        end
    }

    fn continue_by_chain(
        &mut self,
        profile: &Profile,
        space: &AddressSpace,
        stack: StackCopy<'_>,
        chain: &mut dyn Iterator<Item = u64>,
        callers: &mut Vec<Frame>,
    ) -> StackEnd {
        // The chain has an entry for each record, and those before the unread one are in the copy.
        let first = stack.registers.frame_pointer(stack.arch);
        let mut records =
            successors(first, |&record| stack.word(record).filter(|&next| next != record));
        let position =
            |unread| records.by_ref().take(MAX_CHAIN).position(|record| record == unread);
        let Some(known) = self.unread_record.and_then(position) else { return StackEnd::Cut };
        let is_arm = stack.arch == Arch::Aarch64;
        for address in chain.skip(known) {
            let mut state = State::new(Registers::new(address, 0));
            state.position = Position::InCall;
            let Some(frame) = mapped_frame(space, &mut state, is_arm) else { break };
            let rule = self.rule(profile, Site { frame, position: state.position, is_arm });
            match rule {
                Rule::NotAReturnAddress => break,
                Rule::Caller(restore) if restore.is_signal_trampoline => break,
                _ => callers.push(frame),
            }
            match rule {
                Rule::Root => return StackEnd::Root,
                Rule::Caller(restore) if restore.keeps_frame_record(stack.arch) => {}
                _ => break,
            }
        }
        StackEnd::Cut
    }

    fn stack_pointers(&self) -> &[u64] {
        &self.stack_pointers
    }
}

impl Unwinder {
    /// Passes each caller and its stack pointer to `found`.
    #[inline]
    fn walk(
        &mut self,
        profile: &Profile,
        space: &AddressSpace,
        stack: StackCopy<'_>,
        guide: Guide<'_>,
        mut found: impl FnMut(Frame, u64),
    ) -> StackEnd {
        self.unread_record = None;
        let is_arm = match stack.arch {
            Arch::Aarch64 => true,
            Arch::X86_64 => false,
            Arch::Arm | Arch::X86 | Arch::Unknown => return StackEnd::Cut,
        };
        let mut state = State::new(stack.registers);
        let mut frame = space.frame(RuntimeAddress(state.registers.pc), Role::Sampled);
        // Every frame but a leaf takes up a word at the least.
        for depth in 0..stack.bytes.len() / 8 + 3 {
            let site = Site { frame, position: state.position, is_arm };
            if !is_arm && state.registers.frame_pointer(Arch::X86_64).is_none() {
                self.recover_frame_pointer(profile, site, &mut state);
            }
            let rule = self.rule(profile, site);
            match rule {
                Rule::NotAReturnAddress => break,
                _ if depth == 0 => {}
                // The byte before a trampoline belongs to some other function.
                Rule::Caller(restore) if restore.is_signal_trampoline => {
                    let frame = space.frame(RuntimeAddress(state.registers.pc), Role::Sampled);
                    found(frame, state.registers.sp);
                }
                _ => found(frame, state.registers.sp),
            }
            // Arm's ABI ends the chain with a null. On x86 the register may hold anything.
            let ends_chain = |state: &State| {
                is_arm
                    && state.position != Position::Interrupted
                    && state.registers.frame_pointer(stack.arch) == Some(0)
            };
            let record = state.registers.frame_pointer(stack.arch);
            let step = match rule {
                Rule::Root => return StackEnd::Root,
                Rule::FramePointer if ends_chain(&state) => return StackEnd::Root,
                Rule::FramePointer => guide(frame, &state.registers)
                    .or_else(|| state.frame_record(&stack))
                    .map(|caller| state.move_to(caller, stack.arch)),
                Rule::Caller(restore) => state.restore(restore, &stack),
                Rule::Unknown | Rule::NotAReturnAddress => None,
            };
            if step.is_none() {
                let has_record =
                    matches!(rule, Rule::Caller(it) if it.keeps_frame_record(stack.arch));
                self.unread_record =
                    record.filter(|&it| has_record && stack.frame_record(it).is_none());
                break;
            }
            // A thread's first function is entered with a null return address, which it may sign.
            if addresses(state.registers.pc, is_arm).any(|address| address == 0) {
                let is_root = match rule {
                    Rule::FramePointer => ends_chain(&state),
                    // Below a signal, it was a call through a null pointer.
                    _ => depth > 0 && state.position != Position::Interrupted,
                };
                return if is_root { StackEnd::Root } else { StackEnd::Cut };
            }
            let Some(caller) = mapped_frame(space, &mut state, is_arm) else { break };
            frame = caller;
        }
        StackEnd::Cut
    }
}

/// What `pc` may be without its signature.
#[inline]
fn addresses(pc: u64, is_arm: bool) -> impl Iterator<Item = u64> {
    let bits: &[u32] = if is_arm { &ARM_ADDRESS_BITS } else { &[] };
    [pc].into_iter().chain(bits.iter().map(move |bits| pc & ((1 << bits) - 1)))
}

/// The frame of `state`, if it is in a mapping. Takes the signature off its `pc`.
#[inline]
fn mapped_frame(space: &AddressSpace, state: &mut State, is_arm: bool) -> Option<Frame> {
    let role = if state.position == Position::Interrupted { Role::Sampled } else { Role::Caller };
    addresses(state.registers.pc, is_arm).find_map(|address| {
        state.registers.pc = address;
        Some(space.frame(RuntimeAddress(address), role)).filter(|it| it.module != ModuleId::UNKNOWN)
    })
}
