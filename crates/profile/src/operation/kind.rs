//! What sort of instruction an operation came from.

use std::fmt;

use super::Field;

/// The classes of SPE's operation type packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    /// Arithmetic and all else.
    Other,
    /// A load, store or atomic.
    Memory,
    /// A branch, or a return from an exception.
    Branch,
    /// A class that the architecture has yet to define.
    Reserved,
}

impl Class {
    /// The class in the low two bits of a packet's header.
    #[inline]
    pub fn from_bits(bits: u8) -> Self {
        [Self::Other, Self::Memory, Self::Branch, Self::Reserved][usize::from(bits & 3)]
    }
}

/// SPE's operation type packet. It displays as words, such as `load atomic acquire-release`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    /// The class.
    pub class: Class,
    /// The payload, whose meaning depends on the class.
    pub subclass: u8,
}

impl Kind {
    /// Whether it is a load, or an atomic that returns a value.
    #[inline]
    pub fn reads(self) -> bool {
        self.class == Class::Memory && !self.bit(0)
    }

    /// Whether it is a store or an atomic.
    #[inline]
    pub fn writes(self) -> bool {
        self.class == Class::Memory && (self.bit(0) || self.is_extended() && self.bit(2))
    }

    /// Whether it is a conditional branch.
    pub fn is_conditional_branch(self) -> bool {
        self.class == Class::Branch && self.bit(0)
    }

    /// Whether it is a branch to an address in a register.
    pub fn is_indirect_branch(self) -> bool {
        self.class == Class::Branch && self.bit(1)
    }

    fn bit(self, bit: u8) -> bool {
        self.subclass >> bit & 1 == 1
    }

    fn is_extended(self) -> bool {
        self.subclass & 0xE2 == 0x02
    }

    fn flags(self, f: &mut fmt::Formatter<'_>, words: &[(u8, &str)]) -> fmt::Result {
        words
            .iter()
            .filter(|(bit, _)| self.bit(*bit))
            .try_for_each(|(_, word)| write!(f, " {word}"))
    }

    fn vector(self, f: &mut fmt::Formatter<'_>, words: &[(u8, &str)]) -> fmt::Result {
        write!(f, " sve{}", 32 << (self.subclass >> 4 & 7))?;
        self.flags(f, words)
    }

    fn memory(self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.bit(0) { "store" } else { "load" })?;
        match self.subclass & 0xFE {
            0x00 => f.write_str(" general"),
            0x04 => f.write_str(" simd-fp"),
            0x10 => Ok(()),
            0x14 => f.write_str(" tag"),
            0x20 => f.write_str(" memcpy"),
            0x24 if self.bit(0) => f.write_str(" memset"),
            0x30 => f.write_str(" system-register"),
            _ if self.is_extended() => {
                self.flags(f, &[(2, "atomic"), (3, "exclusive"), (4, "acquire-release")])
            }
            bits if bits & 0x0A == 0x08 => {
                self.vector(f, &[(2, "predicated"), (7, "gather-scatter")])
            }
            _ => write!(f, " {:#04x}", self.subclass),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.class {
            Class::Other if self.subclass & 0x89 == 0x08 => {
                f.write_str("other")?;
                self.vector(f, &[(1, "floating-point"), (2, "predicated")])
            }
            Class::Other => {
                f.write_str("other")?;
                self.flags(f, &[(0, "conditional")])
            }
            Class::Memory => self.memory(f),
            Class::Branch => {
                f.write_str("branch")?;
                self.flags(f, &[(0, "conditional"), (1, "indirect"), (2, "guarded-stack")])?;
                f.write_str(["", " call", " return", ""][usize::from(self.subclass >> 3 & 3)])
            }
            Class::Reserved => write!(f, "reserved {:#04x}", self.subclass),
        }
    }
}

impl Field for Kind {
    fn store(self) -> u64 {
        u64::from(self.subclass) << 2 | self.class as u64
    }

    fn load(stored: u64) -> Option<Self> {
        Some(Self { class: Class::from_bits(stored as u8), subclass: u8::load(stored >> 2)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_subclass_has_words() {
        for (class, subclass, words) in [
            (0, 0x01, "other conditional"),
            (0, 0x3E, "other sve256 floating-point predicated"),
            (1, 0x00, "load general"),
            (1, 0x05, "store simd-fp"),
            (1, 0x11, "store"),
            (1, 0x14, "load tag"),
            (1, 0x21, "store memcpy"),
            (1, 0x25, "store memset"),
            (1, 0x30, "load system-register"),
            (1, 0x16, "load atomic acquire-release"),
            (1, 0x0B, "store exclusive"),
            (1, 0xAC, "load sve128 predicated gather-scatter"),
            (1, 0x40, "load 0x40"),
            (2, 0x0A, "branch indirect call"),
            (2, 0x16, "branch indirect guarded-stack return"),
            (3, 0x01, "reserved 0x01"),
        ] {
            assert_eq!(Kind { class: Class::from_bits(class), subclass }.to_string(), words);
        }
    }

    #[test]
    fn an_atomic_load_also_writes() {
        let access = |subclass| Kind { class: Class::Memory, subclass };
        let uses = [0x00, 0x04, 0x01, 0x16, 0x0A].map(access).map(|k| (k.reads(), k.writes()));
        assert_eq!(
            uses,
            [(true, false), (true, false), (false, true), (true, true), (true, false)]
        );
    }
}
