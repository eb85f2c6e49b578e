//! The caller of generated code that the frame pointer would skip: because the code makes no frame,
//! has yet to make it, or has dropped it.

use wperf_profile::Arch;
use wperf_profile::unwind::{FrameRegisters, Registers, StackCopy};

const RET: u8 = 0xc3;
const PUSH_RBP: u8 = 0x55;
const POP_RBP: u8 = 0x5d;

/// A frame, at a sampled instruction or else in a call.
pub struct Stopped<'a> {
    pub stack: &'a StackCopy<'a>,
    pub registers: &'a Registers,
    pub is_sampled: bool,
}

impl Stopped<'_> {
    /// The caller of code that has put nothing on the stack.
    pub fn of_leaf(&self) -> Option<FrameRegisters> {
        if self.stack.arch != Arch::Aarch64 {
            return self.above(0);
        }
        let (pc, fp) = (self.registers.get(Registers::LINK)?, self.frame_pointer()?);
        Some(FrameRegisters { pc, sp: self.registers.sp, fp })
    }

    pub fn frame_pointer(&self) -> Option<u64> {
        self.registers.frame_pointer(self.stack.arch)
    }

    /// The caller whose return address is `depth` bytes above the stack pointer.
    pub fn above(&self, depth: u64) -> Option<FrameRegisters> {
        let slot = self.registers.sp.checked_add(depth)?;
        Some(FrameRegisters { pc: self.stack.word(slot)?, sp: slot + 8, fp: self.frame_pointer()? })
    }

    /// The caller of a function with these instructions before the frame's place, and from it on.
    /// `may_lack_frame` is for a compiler that makes a frame at a function's start or not at all.
    pub fn in_code(
        &self,
        before: &[u8],
        after: &[u8],
        may_lack_frame: bool,
    ) -> Option<FrameRegisters> {
        match self.stack.arch {
            Arch::X86_64 => {
                let at_edge = depth_at_edge(before, after).filter(|_| self.is_sampled);
                self.above(
                    at_edge.or_else(|| may_lack_frame.then(|| depth_without_frame(before))?)?,
                )
            }
            Arch::Aarch64 if self.is_sampled => {
                let mut done = before.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
                // `add x29, sp, #N`, and `ret`.
                let is_frameless = (may_lack_frame || before.is_empty())
                    && !done.any(|instruction| instruction & 0xffc0_03ff == 0x9100_03fd);
                let is_leaving = after.starts_with(&0xd65f_03c0_u32.to_le_bytes());
                self.of_leaf().filter(|_| is_frameless || is_leaving)
            }
            _ => None,
        }
    }

    /// The caller of the code that .NET has put in the place of a method in mid-loop. Its record has
    /// a copy of the method's link and no real return address. The method's own record lies above.
    pub fn in_replacement(&self, after: &[u8]) -> Option<FrameRegisters> {
        if self.is_sampled && after.first() == Some(&RET) {
            return self.of_leaf();
        }
        let copy = self.stack.frame_record(self.frame_pointer()?);
        let copy = copy.filter(|_| self.stack.arch == Arch::X86_64)?;
        let mut above = (copy.sp..copy.fp).step_by(8).map_while(|at| self.stack.frame_record(at));
        above.find(|record| record.fp == copy.fp && record.sp % 16 == 0)
    }
}

/// How far above `rsp` the return address is, at the first and last instructions of any function.
fn depth_at_edge(before: &[u8], after: &[u8]) -> Option<u64> {
    match (before, after) {
        ([], _) | (_, [0xc2 | RET, ..]) => Some(0),
        // `mov rbp, rsp`.
        ([.., PUSH_RBP], [0x48, 0x8b, 0xec, ..] | [0x48, 0x89, 0xe5, ..]) => Some(8),
        // A tail call, after `pop rbp` or `add rsp, N`.
        (
            [.., POP_RBP] | [.., 0x48, 0x83, 0xc4, _],
            [0xe9, ..] | [0xff, 0x20..=0x27 | 0xe0, ..],
        ) => Some(0),
        // Until `rbp` is popped, it leads to the caller.
        (_, [POP_RBP, ..]) => None,
        (_, [0x58..=0x5f, rest @ ..] | [0x41, 0x58..=0x5f, rest @ ..]) => {
            depth_at_edge(&[POP_RBP], rest).map(|depth| depth + 8)
        }
        _ => None,
    }
}

/// The same in a function whose prologue has made no frame in the instructions `done`.
fn depth_without_frame(done: &[u8]) -> Option<u64> {
    let (mut rest, mut depth) = (done, 0);
    loop {
        let (len, more) = match *rest {
            [0x50..=0x57, ..] => (1, 8),
            [0x41, 0x50..=0x57, ..] => (2, 8),
            [0x48, 0x83, 0xec, size, ..] => (4, size.into()),
            [0x48, 0x81, 0xec, a, b, c, d, ..] => (7, u32::from_le_bytes([a, b, c, d]).into()),
            // `vzeroupper`.
            [0xc5, 0xf8, 0x77, ..] => (3, 0),
            // A method that begins with `push rbp` makes a frame next.
            [_, ..] if done.starts_with(&[PUSH_RBP]) => return None,
            _ => return Some(depth),
        };
        (rest, depth) = (&rest[len..], depth + more);
    }
}

#[test]
fn the_return_address_is_found_wherever_there_is_no_frame() {
    let depths = |code: &[u8], offsets: &[usize]| {
        let depth = |(before, after)| depth_at_edge(before, after).or(depth_without_frame(before));
        Vec::from_iter(
            offsets.iter().map(|&at| depth(code.split_at(at)).map_or(-1, |it| it as i64)),
        )
    };
    // push rbp; push rbx; sub rsp, 16; lea rbp, [rsp+24]; nop; add rsp, 16; pop rbx; pop rbp; ret
    let framed = b"\x55\x53\x48\x83\xec\x10\x48\x8d\x6c\x24\x18\x90\x48\x83\xc4\x10\x5b\x5d\xc3";
    assert_eq!(depths(framed, &[0, 1, 2, 6, 11, 16, 17, 18]), [0, 8, 16, 32, -1, -1, -1, 0]);
    // push rbx; sub rsp, 16; nop; add rsp, 16; pop rbx; ret
    let frameless = b"\x53\x48\x83\xec\x10\x90\x48\x83\xc4\x10\x5b\xc3";
    assert_eq!(depths(frameless, &[0, 1, 5, 6, 10, 11]), [0, 8, 24, 24, 8, 0]);
}
