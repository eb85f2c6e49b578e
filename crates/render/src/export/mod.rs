//! Other tools' formats. Each holds every sample that it is given, so totals agree in all of them.

mod csv;
mod firefox;
mod flame_graph;
mod folded;
#[cfg(feature = "parquet")]
mod parquet;
mod pprof;
mod rows;
mod speedscope;

use indexmap::IndexMap;
use wperf_analysis::{Cost, Names, WholeEvent};
use wperf_profile::{Sample, Thread, ThreadId, WeightUnit};

pub use self::csv::csv;
pub use self::firefox::firefox;
pub use self::flame_graph::flame_graph;
pub use self::folded::folded;
#[cfg(feature = "parquet")]
pub use self::parquet::parquet;
pub use self::pprof::pprof;
pub use self::speedscope::speedscope;

/// The warning for samples of uneven weights, in a format that has one number for each stack.
pub fn uneven_weights(chosen: Option<Measure>, unit: WeightUnit) -> Option<String> {
    match chosen {
        Some(Measure::Weight) => None,
        Some(Measure::Samples) => Some(
            "this counts samples, whose periods vary; --by weight gives the shares that `analyze` shows"
                .into(),
        ),
        None => Some(format!(
            "the samples' periods vary, so this counts {}; --by samples counts samples",
            unit.name()
        )),
    }
}

/// The warning for a format that holds `event`, and had no room for `others`.
pub fn one_event_only(event: &str, others: &[&str]) -> String {
    format!("this format holds one event, {event}; choose {} with -e", others.join(" or "))
}

/// What to count, in a format that has one number for each stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// Samples.
    Samples,
    /// The sum of their periods.
    Weight,
}

impl Measure {
    fn of(self, cost: Cost) -> u64 {
        match self {
            Self::Samples => cost.samples,
            Self::Weight => cost.weight,
        }
    }
}

/// The samples of one event, for the formats that hold no more.
#[derive(Clone, Copy)]
pub struct OneEvent<'a> {
    /// The frames' names.
    pub names: &'a Names<'a>,
    /// The event.
    pub event: &'a WholeEvent<'a>,
    /// The samples of all events. Formats that have no threads do not read them.
    pub samples: &'a [Sample],
}

impl<'a> OneEvent<'a> {
    fn unit(&self) -> WeightUnit {
        self.names.profile().events[self.event.tally.event].unit
    }

    fn includes_waiting(&self) -> bool {
        self.names.profile().events[self.event.tally.event].includes_waiting()
    }

    fn samples(&self) -> impl Iterator<Item = &'a Sample> {
        self.samples.iter().filter(|sample| self.event.parts.contains(&sample.event))
    }

    /// The samples of each thread of each run, in order of time.
    fn by_thread(&self) -> IndexMap<(u16, Option<ThreadId>), Vec<&'a Sample>> {
        let mut threads = IndexMap::<_, Vec<_>>::new();
        for sample in self.samples() {
            threads.entry((sample.run, sample.thread)).or_default().push(sample);
        }
        threads.values_mut().for_each(|samples| samples.sort_by_key(|sample| sample.time));
        threads
    }

    fn thread(&self, id: Option<ThreadId>) -> Thread {
        let unknown = || Thread { name: "all threads".into(), ..Thread::default() };
        id.map_or_else(unknown, |id| self.names.profile().threads[id].clone())
    }

    /// Such as `cpu-clock: python3`. Arguments are left out, as they may be secret.
    fn title(&self) -> String {
        match self.names.profile().run.main_module {
            Some(program) => format!("{}: {}", self.event.name, self.names.module_label(program)),
            None => self.event.name.into(),
        }
    }
}
