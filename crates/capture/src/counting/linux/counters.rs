//! Opening the counters of one run, and reading them.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use rustc_hash::FxHashMap;
use wperf_profile::counts::{Block, Count, Reading, Scope};

use super::events::{Events, Variant};
use super::presence::Presence;
use crate::counting::{Meter, Request, Totals};
use crate::linux::perf_event::{self, Attr, Denial, EventFd, OpenError, bindings};
use crate::machine::sysfs::{PmuKind, Sysfs};
use crate::target::Target;

/// The open counters of one run.
#[derive(Default)]
pub struct Counters {
    probes: Vec<Probe>,
    /// Each place's events.
    cells: BTreeMap<Scope, BTreeMap<usize, Cell>>,
    presence: Presence,
    /// Whether an exec starts the counters that follow threads.
    waits_for_exec: bool,
}

/// One file descriptor.
struct Probe {
    fd: EventFd,
    meter: Meter,
    needs_enabling: bool,
}

/// What makes up the count of one event in one place.
struct Cell {
    probes: Vec<usize>,
    timing: Timing,
    /// What to report if there are no probes.
    absence: Reading,
}

/// What to scale a count by.
enum Timing {
    /// Nothing: the event needs no counter.
    Exact,
    /// The kernel's enabled time.
    Enabled,
    /// The target's time on these cores.
    Presence(Vec<u32>),
}

/// What starts the events that follow threads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    Exec,
    Request,
}

impl Start {
    /// `attr`, made ready for counting. A group's members start and stop with its leader.
    pub fn prepare(self, mut attr: Attr, follows_thread: bool) -> Attr {
        let times =
            bindings::PERF_FORMAT_TOTAL_TIME_ENABLED | bindings::PERF_FORMAT_TOTAL_TIME_RUNNING;
        attr.read_format = times.into();
        attr.set_precise_ip(0);
        attr.set_disabled(1);
        attr.set_inherit(follows_thread.into());
        attr.set_enable_on_exec((follows_thread && self == Self::Exec).into());
        attr
    }
}

/// `None` if a pinned event could not keep its counter.
pub fn read_totals(fd: &EventFd) -> io::Result<Option<Totals>> {
    let words = <[u64; 3]>::try_from(fd.read(3)?);
    Ok(words.ok().map(|[raw, enabled, running]| Totals { raw, running, enabled }))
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
        let mut cells = counters.cells.values().flat_map(BTreeMap::values);
        if cells.any(|cell| matches!(cell.timing, Timing::Presence(_))) {
            counters.presence = Presence::open(threads, &cores, start)?;
        }
        Ok(counters)
    }

    /// Starts those that no exec will start.
    pub fn enable(&self) -> io::Result<()> {
        let mut leaders = self.probes.iter().filter(|probe| probe.needs_enabling);
        leaders.try_for_each(|probe| probe.fd.enable())?;
        if self.waits_for_exec { Ok(()) } else { self.presence.enable() }
    }

    /// The counts since the previous call.
    pub fn take(&mut self) -> io::Result<Vec<Block>> {
        let presence = self.presence.elapsed()?;
        let advance =
            |probe: &mut Probe| Ok(read_totals(&probe.fd)?.map(|now| probe.meter.advance(now)));
        let totals: Vec<_> = self.probes.iter_mut().map(advance).collect::<io::Result<_>>()?;
        self.presence.restart()?;
        let block = |(scope, cells): (&Scope, &BTreeMap<usize, Cell>)| Block {
            scope: scope.clone(),
            counts: (cells.iter())
                .map(|(&event, cell)| Count::new(event, cell.reading(&totals, &presence)))
                .collect(),
        };
        Ok(self.cells.iter().map(block).collect())
    }
}

impl Cell {
    fn reading(&self, totals: &[Option<Totals>], presence: &BTreeMap<u32, u64>) -> Reading {
        if self.probes.is_empty() {
            return self.absence;
        }
        let mut each = self.probes.iter().map(|&probe| totals[probe]);
        let Some(sum) = each.try_fold(Totals::default(), |sum, totals| Some(sum.plus(totals?)))
        else {
            return Reading::NotCounted;
        };
        match &self.timing {
            Timing::Exact => Reading::exact(sum.raw),
            Timing::Enabled => sum.reading(),
            Timing::Presence(cores) => {
                let present: u64 = cores.iter().filter_map(|core| presence.get(core)).sum();
                // The two clocks are stamped at slightly different moments of each context switch.
                let is_whole = sum.running >= present - present / 50;
                Totals { enabled: if is_whole { sum.running } else { present }, ..sum }.reading()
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
    /// The probe that leads each group, by its number, its PMU and whom it measures.
    leaders: FxHashMap<(u32, String, Whom), usize>,
}

/// A thread, a core, or a thread while it is on a core.
type Whom = (Option<u32>, Option<u32>);

impl Opener<'_> {
    fn add_event(&mut self, events: &mut Events, index: usize) -> Result<(), OpenError> {
        let event = &events.list[index];
        let mut troubles = Vec::new();
        let is_of_devices = event.variants.iter().any(|variant| variant.device.is_some());
        let places: Vec<Scope> = match self.threads {
            _ if is_of_devices => {
                event.variants.iter().filter_map(|it| it.device.clone()).collect()
            }
            Some(_) if self.request.cores.is_empty() => vec![Scope::All],
            _ => self.cores.iter().copied().map(Scope::Core).collect(),
        };
        for place in places {
            let timing = self.timing(&event.variants, &place, events.is_hybrid);
            let mut cell = Cell { probes: Vec::new(), timing, absence: event.absence };
            for variant in &event.variants {
                for whom in self.whom(variant, &place) {
                    match self.open(variant, event.description.group, whom, &mut troubles) {
                        Ok(probe) => cell.probes.push(probe),
                        Err(OpenError::ThreadGone) => cell.absence = Reading::NotCounted,
                        Err(error) => {
                            troubles.push(format!("EVENT: {error}"));
                            cell.absence = self.excuse(error, variant)?;
                            // A part of the count must not pass for the whole.
                            cell.probes.clear();
                            break;
                        }
                    }
                }
            }
            self.counters.cells.entry(place).or_default().insert(index, cell);
        }
        let name = event.description.name.clone();
        troubles.into_iter().for_each(|cause| events.note(&name, cause));
        Ok(())
    }

    /// What to report for an event that did not open. An error that dooms the run is given back.
    fn excuse(&self, error: OpenError, variant: &Variant) -> Result<Reading, OpenError> {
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
            (PmuKind::Core, Some(_), Scope::Core(core)) => Timing::Presence(vec![*core]),
            (PmuKind::Core, Some(_), _) if is_hybrid => {
                let is_covered = |core: &u32| variants.iter().any(|variant| variant.covers(*core));
                Timing::Presence(self.cores.iter().copied().filter(is_covered).collect())
            }
            _ => Timing::Enabled,
        }
    }

    fn whom(&self, variant: &Variant, place: &Scope) -> Vec<Whom> {
        let core = match place {
            Scope::All => None,
            Scope::Core(core) if variant.covers(*core) => Some(*core),
            device if variant.device.as_ref() == Some(device) => {
                // A device names the cores through which it is reached: one for each socket.
                let cpus = variant.perf.cpus.as_deref().unwrap_or(&[0]);
                return cpus.iter().map(|&cpu| (None, Some(cpu))).collect();
            }
            _ => return Vec::new(),
        };
        match self.threads {
            Some(threads) => threads.iter().map(|&tid| (Some(tid), core)).collect(),
            None => vec![(None, core)],
        }
    }

    /// Opens a probe, in its group if it has one and fits there, and gives its index.
    fn open(
        &mut self,
        variant: &Variant,
        group: Option<u32>,
        whom: Whom,
        troubles: &mut Vec<String>,
    ) -> Result<usize, OpenError> {
        let scope = match whom {
            (Some(tid), None) => perf_event::Scope::Thread(tid),
            (Some(tid), Some(core)) => perf_event::Scope::ThreadOnCore { tid, core },
            (None, core) => perf_event::Scope::Core(core.unwrap_or(0)),
        };
        let attr = self.start.prepare(variant.attr, whom.0.is_some());
        // The kernel's own events need no counter, so a group would only make them take turns.
        let group = group.filter(|_| variant.perf.kind != PmuKind::Other);
        let key = group.map(|number| (number, variant.perf.pmu.clone(), whom));
        let probes = &mut self.counters.probes;
        let leader = key.as_ref().and_then(|key| self.leaders.get(key)).map(|&at| &probes[at].fd);
        let (fd, leads) = match leader.map(|leader| open_member(attr, scope, leader)) {
            Some(Ok(member)) => (member, false),
            Some(Err(OpenError::Unsupported(_))) => {
                let alone = EventFd::open(&attr, scope, None)?;
                troubles.push(
                    "EVENT did not fit on the counters with its group, and was counted apart"
                        .into(),
                );
                (alone, true)
            }
            Some(Err(error)) => return Err(error),
            None => (EventFd::open(&attr, scope, None)?, true),
        };
        if let Some(key) = key {
            self.leaders.entry(key).or_insert(probes.len());
        }
        let needs_enabling = leads && attr.enable_on_exec() == 0;
        probes.push(Probe { fd, meter: Meter::default(), needs_enabling });
        Ok(probes.len() - 1)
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
