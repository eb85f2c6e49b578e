//! The list of events that WindowsPerf's driver rotates through its counters.
//!
//! The driver knows nothing of groups: on each tick it moves on by as many events as it has
//! counters. Padding keeps each group within one such window.

use crate::{Counters, Error, Planned, Unit};

/// The event that fills spare slots: `inst_spec`.
pub const PADDING_EVENT: u16 = 0x1b;

/// One place in the driver's list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// The planned event with this index.
    Event(usize),
    /// [`PADDING_EVENT`], whose count is not shown.
    Padding,
}

/// The list for those of `events` that belong to `unit`, which has `free` counters.
pub fn schedule(events: &[Planned], unit: Unit, free: usize) -> Result<Vec<Slot>, Error> {
    let ours = events.iter().enumerate().filter(|(_, planned)| planned.event.unit() == Some(unit));
    let (grouped, ungrouped): (Vec<_>, Vec<_>) = ours
        .map(|(index, planned)| (Slot::Event(index), planned.group))
        .partition(|e| e.1.is_some());
    let mut waiting = ungrouped.into_iter().map(|(slot, _)| slot);
    let mut slots = Vec::new();
    for group in grouped.chunk_by(|a, b| a.1 == b.1) {
        Counters::all_free(free).check_group(group.len())?;
        let padding = slots.iter().rev().take_while(|&&slot| slot == Slot::Padding).count();
        if padding >= group.len() {
            slots.truncate(slots.len() - padding);
        }
        slots.extend(group.iter().map(|(slot, _)| slot));
        while !slots.len().is_multiple_of(free) {
            slots.push(waiting.next().unwrap_or(Slot::Padding));
        }
    }
    slots.extend(waiting);
    if !grouped.is_empty() {
        slots.resize(slots.len().next_multiple_of(free), Slot::Padding);
    }
    match (slots.len(), unit.max_events()) {
        (count, limit) if count > limit => {
            Err(Error::TooManyCounted { unit: unit.name(), count, limit })
        }
        _ => Ok(slots),
    }
}
