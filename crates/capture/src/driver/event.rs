//! What the driver makes of an event's modifiers.

use wperf_pmu::EventSpec;

use super::{Error, Levels};

pub fn unsupported(event: &EventSpec, reason: &'static str) -> Error {
    Error::Unsupported { event: event.label(), reason }
}

/// Where to measure `event`. A modifier that would change its meaning is refused.
pub fn levels(event: &EventSpec, kernel_mode: bool) -> Result<Levels, Error> {
    let modifiers = event.modifiers;
    if modifiers.precise > 0 {
        return Err(unsupported(event, "its samples are not precise; drop the `p`, or use SPE"));
    }
    if modifiers.hypervisor || modifiers.guest || modifiers.host || modifiers.non_idle {
        return Err(unsupported(event, "the only modifiers that it has are `u` and `k`"));
    }
    Ok(match (modifiers.user, modifiers.kernel) {
        (false, false) => Levels::with_kernel(kernel_mode),
        (true, kernel) => Levels::with_kernel(kernel),
        (false, true) => Levels::Kernel,
    })
}
