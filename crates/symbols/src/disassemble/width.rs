//! How many bytes a load or a store moves, which its sample does not say.

use iced_x86::{Decoder, DecoderOptions};
use wperf_profile::symbols::Code;
use wperf_profile::{Arch, ModuleOffset, ModuleSymbols};

/// The width of the access by the instruction at `offset`, if its code is known and fixes that.
pub fn access_width(symbols: &ModuleSymbols, offset: ModuleOffset) -> Option<u64> {
    let block = symbols.code_block(offset)?;
    let Code::Bytes { bytes, .. } = &block.code else { return None };
    let code = bytes.get((offset.0 - block.start.0) as usize..)?;
    match symbols.arch {
        Arch::Aarch64 => of_aarch64(u32::from_le_bytes(*code.first_chunk()?)),
        Arch::X86_64 => of_x86(64, code),
        Arch::X86 => of_x86(32, code),
        Arch::Arm | Arch::Unknown => None,
    }
}

fn of_x86(bits: u32, code: &[u8]) -> Option<u64> {
    let size = Decoder::new(bits, code, DecoderOptions::NONE).decode().memory_size().size();
    (size > 0).then_some(size as u64)
}

fn of_aarch64(word: u32) -> Option<u64> {
    let bit = |index: u32| word >> index & 1 == 1;
    let (size, is_vector) = (word >> 30, bit(26));
    match word >> 24 & 0b11_1011 {
        // Pairs.
        0b10_1000 | 0b10_1001 if is_vector => Some(8 << size),
        0b10_1000 | 0b10_1001 => Some(8 << (size >> 1)),
        // One register, atomics included.
        0b11_1000 | 0b11_1001 if is_vector && bit(23) => Some(16),
        0b11_1000 | 0b11_1001 => Some(1 << size),
        // Exclusive and ordered accesses, and compare-and-swap.
        0b00_1000 if !is_vector && bit(21) && !bit(23) => Some(8 << (size & 1)),
        0b00_1000 if !is_vector => Some(1 << size),
        _ => None,
    }
}
