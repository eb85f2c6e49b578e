//! The requests that sample.

use std::num::NonZeroU32;

use wperf_profile::RuntimeAddress;

use super::identity::CYCLE_COUNTER;
use super::wire::{self, CYCLE_EVENT, Reply, Request, flag};
use super::{Client, Config, Core, Error, Levels};

/// An event to sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Source {
    /// The event, or nothing for the fixed cycle counter.
    pub code: Option<u16>,
    /// The number of events that each sample stands for.
    pub period: NonZeroU32,
    /// Where it is measured.
    pub levels: Levels,
}

/// One overflow interrupt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hit {
    /// Where the core was.
    pub address: RuntimeAddress,
    /// The counters that overflowed. See [`Config::overflow_bits`].
    pub counters: u64,
}

/// What a core's buffer held.
pub type Batch = Vec<Hit>;

/// A core's overflows since it was last started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    /// All of them.
    pub generated: u64,
    /// Those that found no room. Each leaves its counter blind until the core is armed again.
    pub dropped: u64,
}

impl Config {
    /// The bit of [`Hit::counters`] for each of `sources`.
    pub fn overflow_bits(&self, sources: &[Source]) -> Vec<u64> {
        let mut general = self.counter_map.iter().copied();
        let counter = |source: &Source| match source.code {
            Some(_) => general.next().unwrap_or(CYCLE_COUNTER),
            None => CYCLE_COUNTER,
        };
        sources.iter().map(counter).map(|index| 1 << index).collect()
    }
}

impl Client {
    /// The number of samples that the buffer of each core holds.
    pub const BUFFER_SAMPLES: usize = 128;

    /// Stops `core`, and loads a counter with a whole period for each of `sources`.
    pub fn arm(&mut self, core: Core, sources: &[Source]) -> Result<(), Error> {
        let general = sources.iter().filter(|source| source.code.is_some()).count();
        self.config.counters.check_sampled(general)?;
        if let count @ 2.. = sources.len() - general {
            return Err(Error::TooManyEvents { unit: "cycle", count, limit: 1 });
        }
        let request = sources.iter().fold(Request::number(core.index()), |request, source| {
            // The counter overflows after one event more than the interval.
            let (code, interval) =
                (source.code.map_or(CYCLE_EVENT, u32::from), source.period.get() - 1);
            request
                .then(code.to_le_bytes())
                .then(interval.to_le_bytes())
                .then(source.levels.filter().to_le_bytes())
        });
        self.link.call(wire::SAMPLE_SET_SRC, &request).map(drop)
    }

    /// Empties the buffer of `core`, and lets its counters carry on from where they are.
    pub fn start_sampling(&mut self, core: Core) -> Result<(), Error> {
        self.sampling.insert(core);
        self.link.call(wire::SAMPLE_START, &Request::control(core.0, flag::CORE)).map(drop)
    }

    /// Pauses the counters of `core`.
    pub fn stop_sampling(&mut self, core: Core) -> Result<Summary, Error> {
        let reply = self.link.call(wire::SAMPLE_STOP, &Request::control(core.0, flag::CORE))?;
        self.sampling.remove(&core);
        Ok(Summary { generated: reply.u64(0)?, dropped: reply.u64(8)? })
    }

    /// Takes what the buffer of `core` holds. An overflow during this call is dropped.
    pub fn fetch(&mut self, core: Core) -> Result<Batch, Error> {
        let reply = self.link.call(wire::SAMPLE_GET, &Request::number(core.index()))?;
        let read = |sample: Reply<'_>| {
            Ok(Hit { address: RuntimeAddress(sample.u64(8)?), counters: sample.u64(16)? })
        };
        reply.entries(8, reply.u32(0)? as usize, 32)?.map(read).collect()
    }
}
