//! Opening the counters of one run, and reading them.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use rustc_hash::FxHashMap;
use wperf_profile::counts::{Block, Count, Reading, Scope};

use super::attr::{Start, read_totals};
use super::core_times::CoreTimes;
use super::events::{Events, Variant};
use crate::counting::{Meter, Request, Totals};
use crate::linux::perf_event::{self, Attr, Denial, EventFd, OpenError};
use crate::machine::sysfs::{PmuKind, Sysfs};
use crate::target::Target;

/// The open counters of one run.
#[derive(Default)]
pub struct Counters {
    open_events: Vec<OpenEvent>,
    /// The events of each scope of the report.
    sums: BTreeMap<Scope, BTreeMap<usize, Summed>>,
    core_times: CoreTimes,
    /// Whether an exec starts the counters that follow threads.
    waits_for_exec: bool,
}

/// One file descriptor.
struct OpenEvent {
    fd: EventFd,
    meter: Meter,
    needs_enabling: bool,
}

/// What makes up the count of one event in one place.
struct Summed {
    open_events: Vec<usize>,
    timing: Timing,
    /// What to report if no event is open.
    fallback: Reading,
}

/// What to scale a count by.
enum Timing {
    /// Nothing: the event needs no counter.
    Exact,
    /// The kernel's enabled time.
    Enabled,
    /// The target's time on these cores.
    OnCores(Vec<u32>),
}

impl Counters {
    /// Opens each event on `threads`, or on whole cores if that is the request.
    pub fn open(
        request: &Request,
        events: &mut Events,
        threads: &[u32],
    ) -> Result<Self, OpenError> {
        let start = match &request.target {
            Target::Launch(launch) if launch.delay == Duration::ZERO => Start::Exec,
            _ => Start::Request,
        };
        let mut opener = Opener {
            counters: Self { waits_for_exec: start == Start::Exec, ..Self::default() },
            request,
            threads: (!matches!(request.target, Target::System(_))).then_some(threads),
            cores: if request.cores.is_empty() {
                Sysfs::system().online_cores()
            } else {
                request.cores.clone()
            },
            start,
            leaders: FxHashMap::default(),
        };
        (0..events.list.len()).try_for_each(|index| opener.add_event(events, index))?;
        let Opener { mut counters, cores, .. } = opener;
        let mut sums = counters.sums.values().flat_map(BTreeMap::values);
        if sums.any(|summed| matches!(summed.timing, Timing::OnCores(_))) {
            counters.core_times = CoreTimes::open(threads, &cores, start)?;
        }
        Ok(counters)
    }

    /// Starts those that no exec will start.
    pub fn enable(&self) -> io::Result<()> {
        let mut leaders = self.open_events.iter().filter(|open| open.needs_enabling);
        leaders.try_for_each(|open| open.fd.enable())?;
        if self.waits_for_exec { Ok(()) } else { self.core_times.enable() }
    }

    /// The nanoseconds for which the threads had run with counters on them, at the last [`Self::take`].
    pub fn time_followed(&self) -> Option<u64> {
        let enabled = |&open: &usize| self.open_events[open].meter.totals().enabled;
        let sums = self.sums.get(&Scope::All)?.values().filter(|it| !it.open_events.is_empty());
        sums.map(|summed| summed.open_events.iter().map(enabled).sum()).max()
    }

    /// The counts since the previous call.
    pub fn take(&mut self) -> io::Result<Vec<Block>> {
        let core_times = self.core_times.elapsed()?;
        let advance =
            |open: &mut OpenEvent| Ok(read_totals(&open.fd)?.map(|now| open.meter.advance(now)));
        let totals: Vec<_> = self.open_events.iter_mut().map(advance).collect::<io::Result<_>>()?;
        self.core_times.restart()?;
        let block = |(scope, sums): (&Scope, &BTreeMap<usize, Summed>)| Block {
            scope: scope.clone(),
            counts: (sums.iter())
                .map(|(&event, summed)| Count::new(event, summed.reading(&totals, &core_times)))
                .collect(),
        };
        Ok(self.sums.iter().map(block).collect())
    }
}

impl Summed {
    fn reading(&self, totals: &[Option<Totals>], core_times: &BTreeMap<u32, u64>) -> Reading {
        if self.open_events.is_empty() {
            return self.fallback;
        }
        let mut each = self.open_events.iter().map(|&open| totals[open]);
        let Some(sum) = each.try_fold(Totals::default(), |sum, totals| Some(sum.plus(totals?)))
        else {
            return Reading::NotCounted;
        };
        match &self.timing {
            Timing::Exact => Reading::exact(sum.raw),
            Timing::Enabled => sum.reading(),
            Timing::OnCores(cores) => {
                let on_cores: u64 = cores.iter().filter_map(|core| core_times.get(core)).sum();
                // The two clocks are stamped at slightly different moments of each context switch.
                let is_whole = sum.running >= on_cores - on_cores / 50;
                Totals { enabled: if is_whole { sum.running } else { on_cores }, ..sum }.reading()
            }
        }
    }
}

struct Opener<'a> {
    counters: Counters,
    request: &'a Request,
    /// `None` when whole cores are counted.
    threads: Option<&'a [u32]>,
    /// The chosen cores, or else all.
    cores: Vec<u32>,
    start: Start,
    /// The event that leads each group, by its number, its PMU and its scope.
    leaders: FxHashMap<(u32, String, perf_event::Scope), usize>,
}

impl Opener<'_> {
    fn add_event(&mut self, events: &mut Events, index: usize) -> Result<(), OpenError> {
        let event = &events.list[index];
        let mut problems = Vec::new();
        let is_of_devices = event.variants.iter().any(|variant| variant.device.is_some());
        let places: Vec<Scope> = match self.threads {
            _ if is_of_devices => {
                event.variants.iter().filter_map(|it| it.device.clone()).collect()
            }
            Some(_) if self.request.cores.is_empty() => vec![Scope::All],
            _ => {
                let applies = |core: &u32| {
                    !event.is_of_one_kind || event.variants.iter().any(|it| it.covers(*core))
                };
                self.cores.iter().copied().filter(applies).map(Scope::Core).collect()
            }
        };
        for place in places {
            let timing = self.timing(&event.variants, &place, events.is_hybrid);
            let mut summed = Summed { open_events: Vec::new(), timing, fallback: event.fallback };
            for variant in &event.variants {
                for scope in self.scopes(variant, &place) {
                    match self.open(variant, event.description.group, scope, &mut problems) {
                        Ok(open) => summed.open_events.push(open),
                        Err(OpenError::ThreadGone) => summed.fallback = Reading::NotCounted,
                        Err(error) => {
                            problems.push(format!("EVENT: {error}"));
                            summed.fallback = self.reading_for(error, variant)?;
                            // A part of the count must not pass for the whole.
                            summed.open_events.clear();
                            break;
                        }
                    }
                }
            }
            self.counters.sums.entry(place).or_default().insert(index, summed);
        }
        let name = event.description.name.clone();
        problems.into_iter().for_each(|cause| events.note(&name, cause));
        Ok(())
    }

    /// What to report for an event that did not open. An error that must end the run is returned.
    fn reading_for(&self, error: OpenError, variant: &Variant) -> Result<Reading, OpenError> {
        match error {
            OpenError::Unsupported(_) => Ok(Reading::NotSupported),
            OpenError::Denied(Denial::Event) => Ok(Reading::NotPermitted),
            OpenError::Denied(Denial::Kernel) if !self.request.kernel_mode => {
                Ok(Reading::NotPermitted)
            }
            OpenError::Denied(Denial::System) if variant.device.is_some() => {
                Ok(Reading::NotPermitted)
            }
            error => Err(error),
        }
    }

    fn timing(&self, variants: &[Variant], place: &Scope, is_hybrid: bool) -> Timing {
        let kind = variants.first().map_or(PmuKind::Other, |variant| variant.perf.kind);
        match (kind, self.threads, place) {
            (PmuKind::Other, ..) => Timing::Exact,
            (PmuKind::Core, Some(_), Scope::Core(core)) => Timing::OnCores(vec![*core]),
            (PmuKind::Core, Some(_), _) if is_hybrid => {
                let is_covered = |core: &u32| variants.iter().any(|variant| variant.covers(*core));
                Timing::OnCores(self.cores.iter().copied().filter(is_covered).collect())
            }
            _ => Timing::Enabled,
        }
    }

    fn scopes(&self, variant: &Variant, place: &Scope) -> Vec<perf_event::Scope> {
        let core = match place {
            Scope::All => None,
            Scope::Core(core) if variant.covers(*core) => Some(*core),
            device if variant.device.as_ref() == Some(device) => {
                // A device names the cores through which it is reached: one for each socket.
                let cpus = variant.perf.cpus.as_deref().unwrap_or(&[0]);
                return cpus.iter().map(|&cpu| perf_event::Scope::Core(cpu)).collect();
            }
            _ => return Vec::new(),
        };
        let on_thread = |&tid: &u32| match core {
            Some(core) => perf_event::Scope::ThreadOnCore { tid, core },
            None => perf_event::Scope::Thread(tid),
        };
        match self.threads {
            Some(threads) => threads.iter().map(on_thread).collect(),
            None => vec![perf_event::Scope::Core(core.unwrap_or(0))],
        }
    }

    /// Opens an event, in its group if it has one and fits there, and gives its index.
    fn open(
        &mut self,
        variant: &Variant,
        group: Option<u32>,
        scope: perf_event::Scope,
        problems: &mut Vec<String>,
    ) -> Result<usize, OpenError> {
        let attr = self.start.prepare(variant.attr, !matches!(scope, perf_event::Scope::Core(_)));
        // The kernel's own events need no counter, so a group would only make them take turns.
        let group = group.filter(|_| variant.perf.kind != PmuKind::Other);
        let key = group.map(|number| (number, variant.perf.pmu.clone(), scope));
        let open_events = &mut self.counters.open_events;
        let leader =
            key.as_ref().and_then(|key| self.leaders.get(key)).map(|&at| &open_events[at].fd);
        let (fd, leads) = match leader.map(|leader| open_member(attr, scope, leader)) {
            Some(Ok(member)) => (member, false),
            Some(Err(OpenError::Unsupported(_))) => {
                let alone = EventFd::open(&attr, scope, None)?;
                problems.push(
                    "EVENT did not fit on the counters with its group, and was counted apart"
                        .into(),
                );
                (alone, true)
            }
            Some(Err(error)) => return Err(error),
            None => (EventFd::open(&attr, scope, None)?, true),
        };
        if let Some(key) = key {
            self.leaders.entry(key).or_insert(open_events.len());
        }
        let needs_enabling = leads && attr.enable_on_exec() == 0;
        open_events.push(OpenEvent { fd, meter: Meter::default(), needs_enabling });
        Ok(open_events.len() - 1)
    }
}

fn open_member(
    mut attr: Attr,
    scope: perf_event::Scope,
    leader: &EventFd,
) -> Result<EventFd, OpenError> {
    attr.set_disabled(0);
    attr.set_enable_on_exec(0);
    attr.set_pinned(0);
    EventFd::open(&attr, scope, Some(leader))
}
