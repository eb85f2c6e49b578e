//! The list of events that the driver counts on one unit, and the row that each is counted for.

use wperf_pmu::{EventSpec, PADDING_EVENT, Planned, Selector, Slot, Unit, schedule};
use wperf_profile::IndexSort;

use super::Error;
use super::event::unsupported;

/// The event that counts cycles, on a core and on a DSU.
const CYCLES: u16 = 0x11;

/// The driver cuts a memory controller's event code to 5 bits.
const DMC_CODES: u16 = 32;

#[derive(Default)]
pub struct EventList {
    pub codes: Vec<u16>,
    /// Each row, and its place in `codes`.
    pub rows: Vec<(usize, usize)>,
    /// The place in `codes` that stands in for the fixed cycle counter.
    pub cycles: Option<usize>,
}

impl EventList {
    /// The events of `unit` among `planned`, whose rows count from 1, for `free` counters.
    pub fn new(unit: Unit, planned: &[Planned], free: usize) -> Result<Self, Error> {
        let mut slots = schedule(planned, unit, free)?;
        // Padding only keeps groups together while events take turns, which a DMC's never do.
        let count = slots.iter().filter(|&&slot| slot != Slot::Padding).count();
        if count <= free || unit == Unit::DmcClkDiv2 {
            slots.retain(|&slot| slot != Slot::Padding);
        }
        let mut list = Self::default();
        for (place, slot) in slots.into_iter().enumerate() {
            list.codes.push(match slot {
                Slot::Padding => PADDING_EVENT,
                Slot::Event(index) => {
                    list.rows.push((1 + index, place));
                    code(&planned[index].event)?
                }
            });
        }
        list.rows.index_sort();
        Ok(list)
    }

    /// Counts cycles on one of `free` general counters, unless events would then take turns.
    pub fn count_cycles(&mut self, free: usize) {
        if self.codes.len() < free && !self.codes.contains(&CYCLES) {
            self.codes.push(CYCLES);
        }
        let place = self.codes.iter().position(|&code| code == CYCLES);
        self.cycles = place.filter(|_| self.codes.len() <= free);
    }
}

fn code(event: &EventSpec) -> Result<u16, Error> {
    match event.selector {
        Selector::Uncore(Unit::DmcClkDiv2, DMC_CODES..) => {
            Err(unsupported(event, "a memory controller has no such event; see `wperf list`"))
        }
        Selector::Uncore(_, code) => Ok(code),
        _ => event
            .arm_code()
            .ok_or_else(|| unsupported(event, "it is no Arm event; see `wperf list`")),
    }
}
