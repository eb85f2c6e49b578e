//! The interface between the sources that copy stacks and the code that reads unwind tables.

use crate::{AddressSpace, Arch, Frame, Profile, StackEnd};

/// The registers that a walk of the stack starts from.
///
/// An unwind table may refer to any general register, so a source gives all that it has. They go
/// by DWARF's numbers: `x0` to `x30` on Arm64, and on x86-64 `rax`, `rdx`, `rcx`, `rbx`, `rsi`,
/// `rdi`, `rbp`, `rsp`, then `r8` to `r15`. One that was not given is unknown, rather than 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    /// The instruction pointer.
    pub pc: u64,
    /// The stack pointer. An unwinder takes it from here, and never by its number.
    pub sp: u64,
    general: [u64; Self::COUNT],
    /// A bit for each of `general` that was given.
    known: u32,
}

impl Registers {
    /// How many general registers there can be.
    pub const COUNT: usize = 31;
    /// The number of Arm64's link register.
    pub const LINK: u8 = 30;

    /// Registers of which only these two are known.
    pub fn new(pc: u64, sp: u64) -> Self {
        Self { pc, sp, ..Self::default() }
    }

    /// Registers with `general` as numbers 0, 1, 2 and so on.
    pub fn with_general(pc: u64, sp: u64, general: impl IntoIterator<Item = u64>) -> Self {
        let mut registers = Self::new(pc, sp);
        (0..Self::COUNT as u8).zip(general).for_each(|(number, it)| registers.set(number, it));
        registers
    }

    /// The number of the frame pointer on `arch`.
    pub const fn frame_pointer_number(arch: Arch) -> u8 {
        match arch {
            Arch::X86_64 | Arch::Unknown => 6,
            Arch::X86 => 5,
            Arch::Aarch64 => 29,
            Arch::Arm => 11,
        }
    }

    /// The value of a general register, if it is known.
    #[inline]
    pub fn get(&self, number: u8) -> Option<u64> {
        self.general.get(usize::from(number)).copied().filter(|_| self.known >> number & 1 == 1)
    }

    /// Gives a general register its value. Other numbers are ignored.
    #[inline]
    pub fn set(&mut self, number: u8, value: u64) {
        if let Some(register) = self.general.get_mut(usize::from(number)) {
            *register = value;
            self.known |= 1 << number;
        }
    }

    /// Makes a general register unknown.
    #[inline]
    pub fn forget(&mut self, number: u8) {
        self.known &= !1u32.checked_shl(number.into()).unwrap_or(0);
    }

    /// The frame pointer of a thread that runs `arch`, if it is known.
    pub fn frame_pointer(&self, arch: Arch) -> Option<u64> {
        self.get(Self::frame_pointer_number(arch))
    }
}

/// A thread's user-mode state at the moment of a sample.
#[derive(Clone, Copy, Debug)]
pub struct StackCopy<'a> {
    /// The instruction set of the thread.
    pub arch: Arch,
    /// Its registers.
    pub registers: Registers,
    /// Its memory, upwards from the stack pointer.
    pub bytes: &'a [u8],
}

impl<'a> StackCopy<'a> {
    /// The bytes from `address` to the end of the copy, if it is in the copy.
    #[inline]
    pub fn bytes_at(&self, address: u64) -> Option<&'a [u8]> {
        self.bytes.get(usize::try_from(address.checked_sub(self.registers.sp)?).ok()?..)
    }

    /// The 64-bit word at `address`, if it is in the copy.
    #[inline]
    pub fn word(&self, address: u64) -> Option<u64> {
        Some(u64::from_le_bytes(*self.bytes_at(address)?.first_chunk()?))
    }

    /// The caller that the frame record at `address` describes.
    #[inline]
    pub fn frame_record(&self, address: u64) -> Option<FrameRegisters> {
        let sp = address.checked_add(16)?;
        Some(FrameRegisters { pc: self.word(sp - 8)?, sp, fp: self.word(address)? })
    }
}

/// A frame of an interpreter's own stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InterpretedFrame {
    /// The function and line, in a managed module.
    pub frame: Frame,
    /// An address in the native frame that runs it. It becomes that frame's caller, so a sample's
    /// innermost frame is always the sampled instruction.
    pub stack_address: u64,
}

/// The registers that say where a frame is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameRegisters {
    /// The instruction pointer, or a return address.
    pub pc: u64,
    /// The stack pointer.
    pub sp: u64,
    /// The frame pointer.
    pub fp: u64,
}

/// A frame of generated code that its runtime has described. It counts if a walk arrives at it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GeneratedFrame {
    /// The sampled instruction, or a return address.
    pub pc: u64,
    /// The stack pointer at that point.
    pub sp: u64,
    /// Its functions and lines, innermost first. They replace a frame of code that is in no file.
    pub frames: Vec<Frame>,
    /// Where the walk goes on, unless the stack is cut here.
    pub caller: Option<FrameRegisters>,
}

/// What was read from the runtimes of a thread at the moment of a sample.
#[derive(Clone, Debug, Default)]
pub struct ManagedFrames {
    /// Innermost first.
    pub interpreted: Vec<InterpretedFrame>,
    /// Sorted by their stack pointers.
    pub generated: Vec<GeneratedFrame>,
}

impl ManagedFrames {
    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.interpreted.is_empty() && self.generated.is_empty()
    }
}

/// Gives the caller of a frame with these registers, where the frame pointer would not lead to it.
pub type Guide<'a> = &'a mut dyn FnMut(Frame, &Registers) -> Option<FrameRegisters>;

/// Recovers callers from a copy of a stack.
pub trait Unwinder: Send {
    /// Appends the callers of the sampled instruction to `callers`, innermost first. A frame in no
    /// mapping is left out, and ends the stack.
    fn unwind(
        &mut self,
        profile: &Profile,
        space: &AddressSpace,
        stack: StackCopy<'_>,
        callers: &mut Vec<Frame>,
    ) -> StackEnd;

    /// The same, but `guide` is asked first about each frame that has no unwind table.
    fn unwind_guided(
        &mut self,
        profile: &Profile,
        space: &AddressSpace,
        stack: StackCopy<'_>,
        _guide: Guide<'_>,
        callers: &mut Vec<Frame>,
    ) -> StackEnd {
        self.unwind(profile, space, stack, callers)
    }

    /// Carries on a walk of `stack` that was cut, with the return addresses that the kernel found
    /// by following frame pointers from the same registers, for as long as each function keeps one.
    fn continue_by_chain(
        &mut self,
        _profile: &Profile,
        _space: &AddressSpace,
        _stack: StackCopy<'_>,
        _chain: &mut dyn Iterator<Item = u64>,
        _callers: &mut Vec<Frame>,
    ) -> StackEnd {
        StackEnd::Cut
    }

    /// The stack pointer of each caller that the last walk found, if they are kept.
    fn stack_pointers(&self) -> &[u64] {
        &[]
    }
}
