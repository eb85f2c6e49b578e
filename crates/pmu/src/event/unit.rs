//! The parts of a chip that WindowsPerf counts events in.

use crate::table::common_events;

const DMC_CLK: [&str; 3] = ["cycle_count", "request", "upload_stall"];
#[rustfmt::skip]
const DMC_CLKDIV2: [&str; 26] = [
    "cycle_count", "allocate", "queue_depth", "waiting_for_wr_data", "read_backlog",
    "waiting_for_mi", "hazard_resolution", "enqueue", "arbitrate", "lrank_turnaround_activate",
    "prank_turnaround_activate", "read_depth", "write_depth", "highhigh_qos_depth",
    "high_qos_depth", "medium_qos_depth", "low_qos_depth", "activate", "rdwr", "refresh",
    "training_request", "t_mac_tracker", "bk_fsm_tracker", "bk_open_tracker", "ranks_in_pwr_down",
    "ranks_in_sref",
];
/// WindowsPerf's spellings, which are what its users' scripts hold.
const MISSPELLINGS: [(&str, &str); 2] =
    [("upload_stal", "upload_stall"), ("highigh_qos_depth", "highhigh_qos_depth")];
/// The common events that a DSU may have: its bus, its clock and its L3 cache.
const DSU: [u16; 8] = [0x11, 0x19, 0x1a, 0x1d, 0x29, 0x2a, 0x2b, 0x2c];

/// A part of a chip that has counters of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Unit {
    /// A core.
    Core,
    /// A cluster's DynamIQ Shared Unit.
    Dsu,
    /// A DMC-620 memory controller, in its `clk` domain.
    DmcClk,
    /// A DMC-620 memory controller, in its `clkdiv2` domain.
    DmcClkDiv2,
}

impl Unit {
    /// Every unit, in the order of the driver's event classes.
    pub const ALL: [Self; 4] = [Self::Core, Self::Dsu, Self::DmcClk, Self::DmcClkDiv2];

    /// Its name in `/dsu/EVENT` and in file names.
    pub fn name(self) -> &'static str {
        match self {
            Self::Core => "core",
            Self::Dsu => "dsu",
            Self::DmcClk => "dmc_clk",
            Self::DmcClkDiv2 => "dmc_clkdiv2",
        }
    }

    /// The most events, padding included, that WindowsPerf's driver takes for it.
    pub fn max_events(self) -> usize {
        match self {
            Self::Core => 127,
            Self::Dsu => 31,
            Self::DmcClk => 4,
            Self::DmcClkDiv2 => 8,
        }
    }

    /// The codes of the events that such a unit usually has.
    pub fn usual_codes(self) -> Vec<u16> {
        match self {
            Self::Dsu => DSU.into(),
            _ => self.events().map(|(code, _)| code).collect(),
        }
    }

    /// The name of one of its events, with no prefix.
    pub fn event_name(self, code: u16) -> Option<&'static str> {
        self.events().find(|event| event.0 == code).map(|(_, name)| name)
    }

    /// The code of one of its events, from a name in lower case with no prefix.
    pub fn event_code(self, name: &str) -> Option<u16> {
        let name =
            MISSPELLINGS.iter().find(|(wrong, _)| *wrong == name).map_or(name, |pair| pair.1);
        self.events().find(|event| event.1 == name).map(|(code, _)| code)
    }

    pub(crate) fn events(self) -> Box<dyn Iterator<Item = (u16, &'static str)>> {
        match self {
            Self::Core | Self::Dsu => Box::new(common_events().iter().map(|e| (e.code, &*e.name))),
            Self::DmcClk => Box::new((0..).zip(DMC_CLK)),
            Self::DmcClkDiv2 => Box::new((0..).zip(DMC_CLKDIV2)),
        }
    }
}
