//! Sampling through perf_event: the kernel takes a sample each time that a counter overflows.
//!
//! An Arm SPE run has no such counter, and takes the rest from here: the target's start and end, and the
//! sideband records that say what is mapped where and who is running.

mod backlog;
mod command_lines;
mod compact;
mod drain;
mod events;
mod losses;
mod off_cpu;
mod plan;
mod replay;
mod rings;
mod spool;
mod twin;
mod wait_events;

use std::io;

use rustc_hash::FxHashMap;
use wperf_profile::{Code, Event, Profile, Rate, SampleSink};
use wperf_symbols::Locator;

use self::compact::StackField;
use self::drain::Drain;
use self::events::{EventSetup, Events, Opened};
use self::off_cpu::{WaitReplay, Watcher};
use self::plan::{Planned, Template};
use self::replay::{EventCopy, RecordReplay, SampledEvent};
use self::rings::Rings;
use self::spool::Spools;
use self::wait_events::{WaitPlan, WaitRings};
use super::jit::{self, SampleClock};
use super::perf_event::{Attr, EventFd, OpenError, Scope};
use super::priority::RaisedPriority;
use super::recorder::Recorder;
use super::{SamplingError, Subject, pipeline};
use crate::machine::sysfs::Sysfs;
use crate::sampling::{CallGraph, Prepared, Request};
use crate::target::{self, Target};
use crate::{BackendError, Stop, spe};

/// Events that are open on a target that has yet to be measured.
pub struct OverflowSampler {
    request: Request,
    subject: Subject,
    template: Template,
    planned: Vec<Planned>,
    events: Events,
    rings: Rings,
    waits: Option<(WaitPlan, WaitRings)>,
    spe: Option<(spe::Plan, crate::linux::spe::Session)>,
}

impl OverflowSampler {
    pub fn prepare(request: &Request) -> Result<Self, SamplingError> {
        let extra = match request.call_graph {
            // Twins would slow every context switch, of which a run that records waits has many.
            _ if request.off_cpu => request.frequency.is_none().then_some(EventCopy::Slow),
            Some(CallGraph::Unwind { .. }) => {
                RaisedPriority::by_weight().is_none().then_some(EventCopy::Twin)
            }
            _ => None,
        };
        match Self::open(request, extra) {
            Err(SamplingError::Open(OpenError::TooManyFiles)) if extra.is_some() => {
                Self::open(request, None)
            }
            result => result,
        }
    }

    /// `extra` is the copy of the events to open beside the usual one, where they can have it.
    fn open(request: &Request, extra: Option<EventCopy>) -> Result<Self, SamplingError> {
        let sysfs = Sysfs::system();
        let online = sysfs.online_cores();
        target::check_cores(&request.cores, &online)?;
        let measured = if request.cores.is_empty() { &online } else { &request.cores };
        let spe_plan = spe::Plan::new(&sysfs, request)?;
        let template = Template::probe(spe_plan.is_some());
        let mut planned = match spe_plan {
            Some(_) => Vec::new(),
            None => plan::events(request, &sysfs, template)?,
        };
        planned.iter().try_for_each(|event| event.check_cores(measured))?;

        let subject = Subject::for_sampling(request)?;
        let template = if request.off_cpu { template.on_clock_pmu() } else { template };
        // The rings of samples take all that may be locked, so room for switches is set aside.
        let reserved = request.off_cpu.then(|| WaitPlan::reserve(template, &online)).transpose()?;
        let with_twins = extra == Some(EventCopy::Twin)
            && planned.iter().all(|event| event.may_have_twin)
            && planned.iter().filter(|event| event.needs_counter()).count() <= 1;
        let rings = Rings::map(&planned, with_twins, template, measured, &online)?;
        drop(reserved);
        if request.frequency.is_none() {
            let most = rings.sustainable_frequency(&planned);
            planned.iter_mut().for_each(|event| event.limit_frequency(most));
        }
        let mut trials = Vec::new();
        let waits = request.off_cpu.then(|| {
            let mut plan = WaitPlan::new(template, &sysfs, request.stack_size(), &mut trials);
            plan.map(template, &online).map(|rings| (plan, rings))
        });
        let waits = waits.transpose()?;
        let samples_on_exec = drain::begins_on_exec(&request.target);
        let setup = EventSetup {
            planned: &planned,
            sideband: template.sideband(spe_plan.is_some()),
            rings: &rings,
            waits: waits.as_ref(),
            has_slow_clocks: extra == Some(EventCopy::Slow),
            sideband_on_exec: matches!(request.target, Target::Launch(_)),
            samples_on_exec,
        };
        let events = match request.target {
            Target::System(_) => Events::on_system(&setup)?,
            _ => Events::on_threads(&setup, &subject)?,
        };
        let spe = spe_plan.map(|plan| {
            let scopes: Vec<Scope> = events.scopes(measured).collect();
            crate::linux::spe::Session::open(&plan, &scopes, samples_on_exec)
                .map(|open| (plan, open))
        });
        let (request, spe) = (request.clone(), spe.transpose()?);
        Ok(Self { request, subject, template, planned, events, rings, waits, spe })
    }

    fn attrs(&self) -> impl Iterator<Item = &Attr> {
        self.planned.iter().flat_map(|event| &event.variants).map(|variant| &variant.attr)
    }

    fn describe(&self, profile: &mut Profile) {
        profile.run = super::describe(&self.request, &self.subject, "perf_event");
        profile.run.kernel_mode = self.attrs().any(|attr| attr.exclude_kernel() == 0);
        if let Some((plan, _)) = &self.spe {
            profile.run.kernel_mode = plan.kernel_mode;
            profile.add_warnings(plan.warnings.iter().cloned());
        }
        if let count @ 1.. = self.events.denied.len() {
            let message = format!(
                "{count} of the target's threads were not sampled, as they belong to another user; \
                 run as root"
            );
            profile.warn(Code::NotMeasured, message);
        }
        for planned in &self.planned {
            profile.add_warnings(planned.warning.clone());
            if let Some(core) = self.rings.samples.keys().find(|&&core| !planned.is_on(core)) {
                let event = &planned.event.name;
                profile.warn(Code::NotMeasured, format!(
                    "cores like core {core} lack '{event}', so what ran on them was not sampled; \
                     pin the program to the others with -c"
                ));
            }
        }
    }

    /// Adds the events to the profile, and says how to read the samples that carry each ID.
    fn sampled_events(&self, profile: &mut Profile) -> io::Result<FxHashMap<u64, SampledEvent>> {
        let events = self.planned.iter().map(|it| profile.events.intern(it.event.clone()));
        let events = Vec::from_iter(events);
        let by_id = |opened: &Opened, copy| {
            let planned = &self.planned[opened.planned];
            // The shape of its samples is the same on every PMU.
            let attr = planned.variants[0].attr;
            let sampled_event = SampledEvent {
                event: events[opened.planned],
                layout: plan::layout_of(&if copy == EventCopy::Twin {
                    twin::of(attr)
                } else {
                    attr
                }),
                period: if let Rate::Period(period) = planned.event.rate { period } else { 1 },
                copy,
            };
            Ok((opened.fd.id()?, sampled_event))
        };
        let Events { sampled, twins, slow_clocks, .. } = &self.events;
        let copies =
            [(sampled, EventCopy::Usual), (twins, EventCopy::Twin), (slow_clocks, EventCopy::Slow)];
        let all = copies.into_iter().flat_map(|(all, copy)| all.iter().map(move |it| (it, copy)));
        all.map(|(opened, copy)| by_id(opened, copy)).collect()
    }
}

impl Prepared for OverflowSampler {
    fn run(
        self: Box<Self>,
        profile: &mut Profile,
        sink: &mut dyn SampleSink,
        stop: &Stop,
        locator: &Locator,
    ) -> Result<(), BackendError> {
        self.describe(profile);
        let stack = self.attrs().next().map(StackField::of).unwrap_or_default();
        let layout = plan::layout_of(&self.template.0);
        let mut replay = RecordReplay::new(
            layout,
            self.sampled_events(profile)?,
            self.events.may_overlap,
            self.spe.as_ref().map(|(_, session)| session.trace()),
        );
        if let Some((plan, _)) = &self.waits {
            let ids = self.events.wakeups.iter().map(EventFd::id).collect::<io::Result<_>>()?;
            replay.waits =
                Some(WaitReplay::new(profile.events.intern(Event::off_cpu()), plan, ids));
        }
        let mut recorder = Recorder::new(profile, sink, locator, self.subject.pid());
        let clock = if self.spe.is_some() { SampleClock::Unknown } else { SampleClock::Monotonic };
        recorder.tracker.set_code_namer(jit::namer(&self.request, clock));
        // Even without -k, an interrupt may skid into the kernel.
        recorder.map_kernel()?;

        let Self { request, subject, planned, events, mut rings, waits, spe, .. } = *self;
        let mut session = spe.map(|(_, session)| session);
        let (request, events, rings, spe) = (&request, &events, &mut rings, session.as_mut());
        let spools = Spools::new(&mut rings.samples, &mut rings.twins, stack, layout);
        // Unwinding must keep up too, or stacks are given up.
        let raised = spools.have_stacks().then(RaisedPriority::by_weight);
        pipeline::run(&mut recorder, &mut replay, |sender| {
            let is_measuring = false;
            let watcher = waits.map(|(plan, rings)| Watcher::new(&plan, rings, events));
            Drain {
                request,
                subject,
                events,
                spools: &spools,
                unseen: Vec::new(),
                sideband: &mut rings.sideband,
                watcher,
                spe,
                stop,
                sender,
                is_measuring,
            }
            .run()
        })?;
        drop(raised);
        profile.counts = session.map(|session| session.counts());
        losses::of_samples(request, &planned, events, rings, replay.twins(), profile)?;
        profile.add_warnings(replay.waits.iter().flat_map(WaitReplay::warnings));
        losses::of_rings(rings, replay.lost_sideband(), profile);
        Ok(())
    }
}
