//! The unwind codes of x64 Windows, which describe a function's prologue.

use wperf_profile::{Frame, Role};

use super::rule::{Base, Restore, Rule, Value};
use crate::binary::Binary;
use crate::binary::runtime_functions::{RuntimeFunction, RuntimeFunctions};

const RBP: u8 = 5;
const HAS_CHAIN: u8 = 4 << 3;
const MAX_CHAIN: usize = 32;

const PUSH_NONVOL: u8 = 0;
const ALLOC_LARGE: u8 = 1;
const ALLOC_SMALL: u8 = 2;
const SET_FPREG: u8 = 3;
const SAVE_NONVOL: u8 = 4;
const SAVE_NONVOL_FAR: u8 = 5;
const EPILOG: u8 = 6;
const SAVE_XMM128: u8 = 8;
const SAVE_XMM128_FAR: u8 = 9;
const PUSH_MACHFRAME: u8 = 10;

pub fn rule(binary: &Binary, frame: Frame) -> Rule {
    let functions = RuntimeFunctions::of(binary);
    let Some(address) = binary.stated(frame.offset) else { return Rule::Unknown };
    let rule = match (functions.at(address), frame.role) {
        // Only a function that neither calls nor moves the stack pointer may go without an entry.
        (None, Role::Sampled) => Some(Rule::X86_64_LEAF),
        (None, Role::Caller) => Some(Rule::FramePointer),
        (Some(function), Role::Sampled) => epilogue(binary, &functions, address)
            .or_else(|| prologue(binary, &functions, function, address)),
        (Some(function), Role::Caller) => {
            prologue(binary, &functions, function, address.wrapping_add(1))
        }
    };
    rule.unwrap_or(Rule::Unknown)
}

/// The stack pointer and the caller's `rbp`, as a frame is taken apart.
struct Undo {
    sp: Value,
    fp: Value,
}

impl Undo {
    const NOTHING: Self = Self { sp: Base::Sp.plus(0), fp: Base::Fp.plus(0) };

    fn free(&mut self, bytes: i32) -> Option<()> {
        self.sp.offset = self.sp.offset.checked_add(bytes)?;
        Some(())
    }

    fn pop(&mut self, register: u8) -> Option<()> {
        if register == RBP {
            self.fp = self.sp.base.at(self.sp.offset);
        }
        self.free(8)
    }

    fn ret(mut self) -> Option<Rule> {
        self.free(8)?;
        Some(Rule::call(self.sp, Base::Cfa.at(-8), self.fp))
    }

    /// Leaves a frame that the system pushed when it interrupted the thread.
    fn resume(self, has_error_code: bool) -> Option<Rule> {
        let rip = self.sp.offset.checked_add(8 * i32::from(has_error_code))?;
        let (pc, sp) = (self.sp.base.at(rip), self.sp.base.at(rip.checked_add(24)?));
        Some(Rule::Caller(Restore {
            sp,
            pc,
            fp: self.fp,
            interrupted_lr: Some(Base::Zero.plus(0)),
        }))
    }
}

/// The head of an `UNWIND_INFO`, its codes, and the entry that it continues.
struct UnwindInfo<'a> {
    frame_register: u8,
    frame_offset: i32,
    codes: &'a [[u8; 2]],
    parent: Option<&'a [u8; 12]>,
}

impl<'a> UnwindInfo<'a> {
    fn read(binary: &'a Binary, function: &RuntimeFunction) -> Option<Self> {
        let (&[flags, _, count, frame], rest) =
            binary.bytes_at(function.unwind_info).split_first_chunk()?;
        let count = usize::from(count);
        let parent = rest.get(count.next_multiple_of(2) * 2..).and_then(<[u8]>::first_chunk);
        Some(Self {
            frame_register: frame & 0xf,
            frame_offset: i32::from(frame & 0xf0),
            codes: rest.as_chunks().0.get(..count)?,
            parent: parent.filter(|_| flags & HAS_CHAIN != 0),
        })
    }

    /// Each code's place in the prologue, operation, register or size, and operand.
    fn operations(&self) -> impl Iterator<Item = (u8, u8, u8, i32)> {
        let mut codes = self.codes.iter();
        std::iter::from_fn(move || {
            let &[end, packed] = codes.next()?;
            let (operation, info) = (packed & 0xf, packed >> 4);
            let mut slot = || codes.next().map(|&slot| i32::from(u16::from_le_bytes(slot)));
            let operand = match (operation, info) {
                (ALLOC_LARGE, 0) | (SAVE_NONVOL | SAVE_XMM128, _) => slot()? * 8,
                (ALLOC_LARGE | SAVE_NONVOL_FAR | SAVE_XMM128_FAR, _) => slot()? | slot()? << 16,
                _ => 0,
            };
            Some((end, operation, info, operand))
        })
    }
}

/// Undoes as much of the prologue as has run by `address`.
fn prologue(
    binary: &Binary,
    functions: &RuntimeFunctions<'_>,
    mut function: RuntimeFunction,
    address: u64,
) -> Option<Rule> {
    let mut done = Vec::new();
    let mut progress = address.wrapping_sub(function.range.start);
    // Registers are saved relative to where the stack pointer was at the end of the prologue.
    let mut base = Base::Sp.plus(0);
    for _ in 0..MAX_CHAIN {
        let info = UnwindInfo::read(binary, &function)?;
        for (end, operation, register, operand) in info.operations() {
            if u64::from(end) <= progress {
                if operation == SET_FPREG {
                    base =
                        (info.frame_register == RBP).then(|| Base::Fp.plus(-info.frame_offset))?;
                }
                done.push((operation, register, operand));
            }
        }
        let Some(parent) = info.parent else { break };
        (function, progress) = (functions.x64_entry(parent), u64::MAX);
    }
    let mut undo = Undo::NOTHING;
    for (operation, info, operand) in done {
        match operation {
            PUSH_NONVOL => undo.pop(info)?,
            ALLOC_LARGE => undo.free(operand)?,
            ALLOC_SMALL => undo.free(i32::from(info) * 8 + 8)?,
            SET_FPREG => undo.sp = base,
            SAVE_NONVOL | SAVE_NONVOL_FAR if info == RBP => {
                undo.fp = base.base.at(base.offset.checked_add(operand)?);
            }
            PUSH_MACHFRAME => return undo.resume(info != 0),
            SAVE_NONVOL | SAVE_NONVOL_FAR | SAVE_XMM128 | SAVE_XMM128_FAR | EPILOG => {}
            _ => return None,
        }
    }
    undo.ret()
}

/// Runs the rest of the epilogue, if `address` is in one. The ABI allows only pops between the
/// freeing of the frame and the exit, and until then the prologue's codes still hold.
fn epilogue(binary: &Binary, functions: &RuntimeFunctions<'_>, address: u64) -> Option<Rule> {
    let all = binary.bytes_at(address);
    let (mut code, mut undo) = (all, Undo::NOTHING);
    let (distance, rest) = loop {
        match *code {
            [pop @ 0x58..=0x5f, ref rest @ ..] => code = undo.pop(pop - 0x58).map(|()| rest)?,
            [0x41, pop @ 0x58..=0x5f, ref rest @ ..] => {
                code = undo.pop(pop - 0x50).map(|()| rest)?
            }
            // Returns, and tail calls through a pointer or a register.
            [0xc2 | 0xc3, ..]
            | [0xf2 | 0xf3, 0xc3, ..]
            | [0xff, 0x25, ..]
            | [0x48 | 0x49, 0xff, 0x20..=0x27 | 0x60..=0x67 | 0xa0..=0xa7 | 0xe0..=0xe7, ..] => {
                return undo.ret();
            }
            [0xeb, distance, ref rest @ ..] => break (i32::from(distance as i8), rest),
            [0xe9, a, b, c, d, ref rest @ ..] => break (i32::from_le_bytes([a, b, c, d]), rest),
            _ => return None,
        }
    };
    let next = address.wrapping_add((all.len() - rest.len()) as u64);
    let target = next.wrapping_add_signed(distance.into());
    // A jump is a tail call if it lands where no frame has been set up.
    let is_tail_call = functions.at(target).is_none_or(|function| {
        prologue(binary, functions, function, target) == Some(Rule::X86_64_LEAF)
    });
    is_tail_call.then(|| undo.ret())?
}
