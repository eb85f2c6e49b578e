//! Where a load found its data.

use super::Field;

macro_rules! sources {
    ($($variant:ident $name:literal $doc:literal,)*) => {
        /// A place in the memory system.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum DataSource {
            $(#[doc = $doc] $variant,)*
        }

        impl DataSource {
            const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name that reports show.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

// This order is part of the recording format: new sources go at the end.
sources! {
    L1 "L1" "The core's first-level cache.",
    FillBuffer "fill buffer" "A line that was already on its way to the core.",
    L2 "L2" "The core's second-level cache.",
    L3 "L3" "The third-level cache.",
    L4 "L4" "A fourth-level or memory-side cache.",
    PeerCore "peer core" "Another core's cache.",
    LocalCluster "local cluster" "The cache of the core's own cluster.",
    SystemCache "system cache" "The cache that the whole chip shares.",
    PeerCluster "peer cluster" "Another cluster's cache.",
    Remote "remote chip" "A cache or the memory of another chip.",
    Dram "DRAM" "Local memory.",
    RemoteDram "remote DRAM" "Another chip's memory.",
    Persistent "persistent memory" "Non-volatile memory.",
    Cxl "CXL" "Memory on a CXL link.",
    Io "I/O" "A device.",
    Uncached "uncached" "Memory that is not cached.",
}

const ARM_CODES: &[(u64, DataSource)] = &[
    (0x0, DataSource::L1),
    (0x8, DataSource::L2),
    (0x9, DataSource::PeerCore),
    (0xA, DataSource::LocalCluster),
    (0xB, DataSource::SystemCache),
    (0xC, DataSource::PeerCluster),
    (0xD, DataSource::Remote),
    (0xE, DataSource::Dram),
];

const AMPERE_ONE_CODES: &[(u64, DataSource)] = &[
    (0x0, DataSource::PeerCore),
    (0x3, DataSource::SystemCache),
    (0x5, DataSource::Remote),
    (0x7, DataSource::Dram),
    (0x8, DataSource::L1),
    (0x9, DataSource::L2),
];

impl DataSource {
    /// What SPE's data source `code` means on the CPU with this `MIDR_EL1`, if that is known.
    #[inline]
    pub fn from_spe(code: u64, midr: u64) -> Option<Self> {
        let table = match (midr >> 24 & 0xFF, midr >> 4 & 0xFFF) {
            // Neoverse N1, V1, N2 and V2.
            (0x41, 0xD0C | 0xD40 | 0xD49 | 0xD4F) => ARM_CODES,
            // Cortex-X1C, X3, A720, X925 and A725.
            (0x41, 0xD4C | 0xD4E | 0xD81 | 0xD85 | 0xD87) => ARM_CODES,
            (0xC0, 0xAC4) => AMPERE_ONE_CODES,
            _ => return None,
        };
        table.iter().find(|(known, _)| *known == code).map(|&(_, source)| source)
    }

    /// Whether the data had to be taken from other cores, as a contended line's is.
    pub fn is_peer(self) -> bool {
        matches!(self, Self::PeerCore | Self::LocalCluster | Self::PeerCluster | Self::Remote)
    }
}

impl Field for DataSource {
    fn store(self) -> u64 {
        self as u64
    }

    fn load(stored: u64) -> Option<Self> {
        Self::ALL.get(usize::try_from(stored).ok()?).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_have_names_only_on_known_cpus() {
        assert_eq!(DataSource::from_spe(0xE, 0x413F_D0C1), Some(DataSource::Dram));
        assert_eq!(DataSource::from_spe(0x8, 0xC00F_AC40), Some(DataSource::L1));
        assert_eq!(DataSource::from_spe(0x1, 0x413F_D0C1), None);
        assert_eq!(DataSource::from_spe(0xE, 0x481F_D010), None);
        assert_eq!(DataSource::from_spe(0xE, 0x513F_D0C1), None);
    }
}
