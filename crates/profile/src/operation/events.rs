//! What happened to an operation on its way through the core.

use std::borrow::Cow;
use std::ops::{BitAnd, BitOr};

use super::Field;

/// The bits of SPE's events packet, known or not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Events(pub u64);

macro_rules! events {
    ($($bit:literal $constant:ident $name:literal,)*) => {
        impl Events {
            $(
                #[doc = concat!("Bit ", $bit, ", `", $name, "`.")]
                pub const $constant: Self = Self(1 << $bit);
            )*

            fn name_of(bit: u32) -> Cow<'static, str> {
                match bit {
                    $($bit => $name.into(),)*
                    _ => format!("bit{bit}").into(),
                }
            }
        }
    };
}

events! {
    0 EXCEPTION "exception",
    1 RETIRED "retired",
    2 L1_ACCESS "l1d-access",
    3 L1_MISS "l1d-miss",
    4 TLB_ACCESS "tlb-access",
    5 TLB_MISS "tlb-miss",
    6 NOT_TAKEN "not-taken",
    7 MISPREDICTED "mispredicted",
    8 LLC_ACCESS "llc-access",
    9 LLC_MISS "llc-miss",
    10 REMOTE "remote-access",
    11 MISALIGNED "misaligned",
    16 TRANSACTIONAL "transactional",
    17 PARTIAL_PREDICATE "sve-partial-predicate",
    18 EMPTY_PREDICATE "sve-empty-predicate",
    19 L2_ACCESS "l2d-access",
    20 L2_MISS "l2d-miss",
    21 MODIFIED "cache-data-modified",
    22 RECENTLY_FETCHED "recently-fetched",
    23 SNOOPED "data-snooped",
    24 STREAMING_SVE "streaming-sve",
    25 SME_UNIT "sme-unit",
}

impl Events {
    /// No event.
    pub const NONE: Self = Self(0);

    /// Whether all of `other` happened.
    #[inline]
    pub fn contains(self, other: Self) -> bool {
        self & other == other
    }

    /// Whether any of `other` happened.
    #[inline]
    pub fn intersects(self, other: Self) -> bool {
        self & other != Self::NONE
    }

    /// The name of each bit that is set. One with no known meaning is called `bit12`, say.
    pub fn names(self) -> impl Iterator<Item = Cow<'static, str>> {
        (0..u64::BITS).filter(move |bit| self.0 >> bit & 1 == 1).map(Self::name_of)
    }
}

impl BitOr for Events {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Events {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Field for Events {
    fn store(self) -> u64 {
        self.0
    }

    fn load(stored: u64) -> Option<Self> {
        Some(Self(stored))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn unknown_bits_are_named_by_number() {
        let names: Vec<_> = super::Events(1 << 63 | 1 << 12 | 0b1010).names().collect();
        assert_eq!(names, ["retired", "l1d-miss", "bit12", "bit63"]);
    }
}
