//! The requests that count.

use std::time::Duration;

use wperf_pmu::Unit;

use super::wire::{self, ALL_CHANNELS, CYCLE_EVENT, Call, Reply, Request, flag};
use super::{Client, Core, Error, Levels};

/// The size of the driver's `Count` structure.
const COUNT: usize = 32;

/// The events for one core, and for the units that are read on its ticks.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// Where the core's events are counted.
    pub levels: Levels,
    /// The codes for each unit that is to count. Its cycle counter is implied.
    pub lists: Vec<(Unit, Vec<u16>)>,
}

/// What a counter has seen up to the driver's latest tick.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CounterValue {
    /// The event, or nothing for the fixed cycle counter.
    pub code: Option<u16>,
    /// How many there were.
    pub value: u64,
    /// The ticks during which it had a counter.
    pub scheduled: u64,
    /// All the ticks.
    pub ticks: u64,
}

impl Client {
    /// Stops `core`, and gives it `program` in place of what it had.
    pub fn assign(&mut self, core: Core, program: &Program) -> Result<(), Error> {
        let filter = u64::from(program.levels.filter());
        let header = Request::zeros(16).at(0, core.index().to_le_bytes()).at(4, [ALL_CHANNELS]);
        let (mut request, mut flags) = (header.at(8, filter.to_le_bytes()), flag::CORE);
        for (class, unit) in (0_u32..).zip(Unit::ALL) {
            let Some((_, codes)) = program.lists.iter().find(|list| list.0 == unit) else {
                continue;
            };
            flags |= self.admit(unit, codes.len())?;
            let block = request
                .then(class.to_le_bytes())
                .then((codes.len() as u16).to_le_bytes())
                .then([0; 2]);
            request = codes.iter().fold(block, |block, code| block.then(code.to_le_bytes()));
        }
        self.link.call(wire::STOP, &Request::control(core.0, flags))?;
        self.link.call(wire::ASSIGN_EVENTS, &request)?;
        self.counting.insert(core, flags);
        Ok(())
    }

    /// Sets `unit` up, checks that it can take `count` events, and gives its flag.
    fn admit(&mut self, unit: Unit, count: usize) -> Result<u32, Error> {
        let free = self.free_counters(unit)?;
        let (flag, limit) = match unit {
            _ if free == 0 => return Err(Error::NoFreeCounters),
            Unit::Core => (flag::CORE, unit.max_events()),
            Unit::Dsu => (flag::DSU, unit.max_events()),
            // A memory controller's events cannot take turns.
            Unit::DmcClk | Unit::DmcClkDiv2 => (flag::DMC, unit.max_events().min(free)),
        };
        if count <= limit {
            Ok(flag)
        } else {
            Err(Error::TooManyEvents { unit: unit.name(), count, limit })
        }
    }

    /// Starts from zero every core that has a program. Events take turns each `period`.
    pub fn start_counting(&mut self, period: Duration) -> Result<(), Error> {
        let milliseconds = period.as_millis().clamp(10, 100) as u32;
        self.control_each(wire::RESET, 0)?;
        self.control_each(wire::START, milliseconds)
    }

    /// Stops every core that has a program. What has happened since its last tick is lost.
    pub fn stop_counting(&mut self) -> Result<(), Error> {
        self.control_each(wire::STOP, 0)
    }

    fn control_each(&mut self, call: Call, period: u32) -> Result<(), Error> {
        for (core, &flags) in &self.counting {
            self.link.call(call, &Request::control(core.0, flags).at(136, period.to_le_bytes()))?;
        }
        Ok(())
    }

    /// The cycles of `core`, and then its events in the order of its program.
    pub fn read_core(&mut self, core: Core) -> Result<Vec<CounterValue>, Error> {
        read_list(self.link.call(wire::READ_COUNTING, &Request::control(core.0, flag::CORE))?)
    }

    /// The same for the DSU that is in the program of `core`.
    pub fn read_dsu(&mut self, core: Core) -> Result<Vec<CounterValue>, Error> {
        let request = self.request_for(core, flag::DSU, "DSU")?;
        read_list(self.link.call(wire::DSU_READ_COUNTING, &request)?)
    }

    /// The `clk` and the `clkdiv2` events of each DMC, which are in the program of `core`.
    pub fn read_dmc(&mut self, core: Core) -> Result<Vec<[Vec<CounterValue>; 2]>, Error> {
        let request = self.request_for(core, flag::DMC, "DMC")?;
        let (size, channels) = (wire::DMC_READ_COUNTING.reply, self.channel_count().unwrap_or(0));
        let reply = self.link.call(wire::DMC_READ_COUNTING.expecting(size * channels), &request)?;
        let read = |channel: Reply<'_>| {
            let clk = read_values(channel.part(0, 4 * COUNT)?, channel.u8(384)?.into(), 0)?;
            Ok([clk, read_values(channel.part(128, 8 * COUNT)?, channel.u8(385)?.into(), 0)?])
        };
        reply.entries(0, channels, size)?.map(read).collect()
    }

    fn request_for(&self, core: Core, flag: u32, unit: &'static str) -> Result<Request, Error> {
        let is_assigned = self.counting.get(&core).is_some_and(|flags| flags & flag != 0);
        is_assigned.then(|| Request::control(core.0, flag)).ok_or(Error::NoSuchUnit(unit))
    }
}

fn read_list(reply: Reply<'_>) -> Result<Vec<CounterValue>, Error> {
    let (count, ticks) = (reply.u32(0)? as usize, reply.u64(8)?);
    read_values(reply.part(16, count.saturating_mul(COUNT))?, count, ticks)
}

fn read_values(list: Reply<'_>, count: usize, ticks: u64) -> Result<Vec<CounterValue>, Error> {
    let read = |entry: Reply<'_>| {
        let code = Some(entry.u32(0)?).filter(|&code| code != CYCLE_EVENT).map(|code| code as u16);
        Ok(CounterValue { code, value: entry.u64(16)?, scheduled: entry.u64(24)?, ticks })
    };
    list.entries(0, count, COUNT)?.map(read).collect()
}
