//! Turning counters that only ever grow into counts for each period.

use wperf_profile::counts::Reading;

/// What a counter has seen since it was started. The two times are in any one unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// The events.
    pub raw: u64,
    /// The time on a counter.
    pub running: u64,
    /// The time that it wanted a counter.
    pub enabled: u64,
}

impl Totals {
    /// What these two counters have seen between them.
    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        Self {
            raw: self.raw.saturating_add(other.raw),
            running: self.running.saturating_add(other.running),
            enabled: self.enabled.saturating_add(other.enabled),
        }
    }

    /// The count, scaled if the counter was shared.
    pub fn reading(self) -> Reading {
        Reading::timed(self.raw, self.running, self.enabled)
    }
}

/// Remembers a counter's last totals.
#[derive(Clone, Copy, Debug, Default)]
pub struct Meter(Totals);

impl Meter {
    /// Its totals at the last call.
    pub fn totals(&self) -> Totals {
        self.0
    }

    /// What the counter has seen since the previous call.
    pub fn advance(&mut self, now: Totals) -> Totals {
        let before = std::mem::replace(&mut self.0, now);
        Totals {
            raw: now.raw.saturating_sub(before.raw),
            running: now.running.saturating_sub(before.running),
            enabled: now.enabled.saturating_sub(before.enabled),
        }
    }
}
