//! From a request to the attributes of the events that serve it.

mod branches;
mod memory;

use wperf_formats::perf::{Layout, sample_type};
use wperf_pmu::{EventSpec, Selector, Unit};
use wperf_profile::{Code, Diagnostic, Event, EventKind, Rate, WeightUnit};

use crate::linux::machine::{LinuxInspector, probe};
use crate::linux::perf_event::{self, Attr, EventFd, OpenError, Scope, bindings};
use crate::linux::{SamplingError, procfs};
use crate::machine::Inspector;
use crate::machine::sysfs::{PerfEvent, PmuKind, Sysfs};
use crate::sampling::{CallGraph, Request};

/// The kernel silently lengthens any shorter period of a clock to this many nanoseconds.
const MIN_CLOCK_PERIOD: u64 = 10_000;

/// The fields that every event has, so that a record's time is in one place whoever wrote it.
const COMMON_FIELDS: u64 = sample_type::IDENTIFIER
    | sample_type::IP
    | sample_type::TID
    | sample_type::TIME
    | sample_type::CPU;

/// An event to sample.
pub struct Planned {
    /// What reports call it.
    pub event: Event,
    /// One for each kind of core that has the event.
    pub variants: Vec<Variant>,
    /// How its samples will differ from what was asked for.
    pub warning: Option<Diagnostic>,
    /// Whether a second copy of it would leave its own samples as they are.
    pub may_have_twin: bool,
}

impl Planned {
    /// Whether it competes with other events for a hardware counter.
    pub fn needs_counter(&self) -> bool {
        self.variants.iter().any(|variant| !is_in_software(variant.attr.type_))
    }

    /// Lowers the rate to `most` samples a second, if it is a higher frequency.
    pub fn limit_frequency(&mut self, most: u64) {
        if matches!(self.event.rate, Rate::Frequency(frequency) if frequency > most) {
            self.event.rate = Rate::Frequency(most);
            self.warning.get_or_insert(Code::RequestAdjusted.with(format!(
                "the rate was lowered to {most} samples a second, which is what fits in the memory \
                 that may be locked; to keep the usual one, raise `ulimit -l` or lower --stack-size"
            )));
            self.variants.iter_mut().for_each(|variant| variant.attr.sample_freq = most);
        }
    }

    /// Whether it is a clock that is sampled over `frequency` times a second.
    pub fn is_clock_faster_than(&self, frequency: u64) -> bool {
        self.event.unit == WeightUnit::Nanoseconds
            && matches!(self.event.rate, Rate::Frequency(own) if own > frequency)
    }

    /// Whether `core` has the event.
    pub fn is_on(&self, core: u32) -> bool {
        self.variants.iter().any(|variant| variant.is_on(core))
    }

    /// Fails if none of the `measured` cores has the event.
    pub fn check_cores(&self, measured: &[u32]) -> Result<(), SamplingError> {
        if measured.iter().any(|&core| self.is_on(core)) {
            return Ok(());
        }
        let cause = "none of the chosen cores has it; name others with -c".into();
        Err(SamplingError::Event { event: self.event.name.clone(), cause })
    }
}

/// An event as one PMU knows it.
#[derive(Clone)]
pub struct Variant {
    pub attr: Attr,
    /// The PMU's cores, unless it has them all.
    pub cores: Option<Vec<u32>>,
    /// The `config` of an event that must lead it in a group, and whose samples are not wanted.
    pub leader: Option<u64>,
}

impl Variant {
    /// Whether `core` is one of the PMU's.
    pub fn is_on(&self, core: u32) -> bool {
        self.cores.as_ref().is_none_or(|all| all.contains(&core))
    }

    /// Opens the event, and its leader if it needs one. The leader then starts and stops both.
    pub fn open(&self, scope: Scope) -> Result<(EventFd, Option<EventFd>), OpenError> {
        let (attr, leader) = self.attrs();
        let leader = leader.map(|leader| EventFd::open(&leader, scope, None)).transpose()?;
        Ok((EventFd::open(&attr, scope, leader.as_ref())?, leader))
    }

    fn attrs(&self) -> (Attr, Option<Attr>) {
        let Some(config) = self.leader else { return (self.attr, None) };
        let (mut member, mut leader) = (self.attr, self.attr);
        (leader.config, leader.config1) = (config, 0);
        member.set_disabled(0);
        member.set_enable_on_exec(0);
        // Only a leader may be pinned.
        member.set_pinned(0);
        (member, Some(leader))
    }

    fn try_on_this_thread(&self) -> Result<(), OpenError> {
        let core = self.cores.as_ref().and_then(|cores| cores.first().copied());
        self.open(core.map_or(Scope::Thread(0), |core| Scope::ThreadOnCore { tid: 0, core }))?;
        Ok(())
    }
}

/// Asks the kernel whether it takes an event.
type Open<'a> = &'a dyn Fn(&Variant) -> Result<(), OpenError>;

/// What all the events of a run share.
#[derive(Clone, Copy)]
pub struct Template(pub Attr);

impl Template {
    /// Uses what this kernel has of the newer features.
    pub fn probe(for_spe: bool) -> Self {
        let mut attr = perf_event::dummy();
        attr.sample_type = COMMON_FIELDS;
        attr.set_sample_id_all(1);
        // SPE's timestamps convert only to perf's own clock, which we cannot read.
        if !for_spe {
            attr.set_use_clockid(1);
            attr.clockid = libc::CLOCK_MONOTONIC;
        }
        attr.read_format = u64::from(
            bindings::PERF_FORMAT_TOTAL_TIME_ENABLED | bindings::PERF_FORMAT_TOTAL_TIME_RUNNING,
        );
        // Since Linux 6.0.
        let mut counts_losses = attr;
        counts_losses.read_format |= u64::from(bindings::PERF_FORMAT_LOST);
        Self(first_that_opens(counts_losses, attr))
    }

    /// Has the events that count nothing belong to the clock's PMU. At each context switch, the
    /// kernel stops and starts every PMU that a thread uses.
    pub fn on_clock_pmu(self) -> Self {
        Self(Attr { config: bindings::PERF_COUNT_SW_CPU_CLOCK.into(), ..self.0 })
    }

    /// The event that reports mappings, names, forks and exits, and for SPE context switches.
    pub fn sideband(self, for_spe: bool) -> Attr {
        let mut attr = self.0;
        attr.set_context_switch(for_spe.into());
        attr.set_mmap(1);
        attr.set_mmap2(1);
        attr.set_comm(1);
        attr.set_comm_exec(1);
        attr.set_task(1);
        // Since Linux 5.12.
        let mut with_build_ids = attr;
        with_build_ids.set_build_id(1);
        first_that_opens(with_build_ids, attr)
    }
}

fn first_that_opens(preferred: Attr, fallback: Attr) -> Attr {
    if EventFd::open(&preferred, Scope::Thread(0), None).is_ok() { preferred } else { fallback }
}

/// The shape of the records of `attr`.
pub fn layout_of(attr: &Attr) -> Layout {
    Layout {
        sample_type: attr.sample_type,
        branch_sample_type: attr.branch_sample_type,
        sample_regs_user: attr.sample_regs_user,
        sample_id_all: true,
        ..Layout::default()
    }
}

/// Plans the events that were named, or else the best measure of time that can be sampled here.
pub fn events(
    request: &Request,
    sysfs: &Sysfs,
    template: Template,
) -> Result<Vec<Planned>, SamplingError> {
    Planner { request, sysfs, template, open: &Variant::try_on_this_thread }.events()
}

struct Planner<'a> {
    request: &'a Request,
    sysfs: &'a Sysfs,
    template: Template,
    open: Open<'a>,
}

impl Planner<'_> {
    fn events(&self) -> Result<Vec<Planned>, SamplingError> {
        let Self { request, sysfs, .. } = *self;
        let plan = |spec: &EventSpec| self.event(spec.clone(), &sysfs.resolve(spec)?);
        if !request.events.is_empty() {
            check_counters(request, sysfs)?;
            // An event that is named twice would be sampled twice into one section.
            let firsts = request.events.iter().enumerate();
            let firsts = firsts.filter(|&(index, event)| !request.events[..index].contains(event));
            return firsts.map(|(_, event)| plan(event)).collect();
        }
        if request.memory {
            let events = memory::default_events(sysfs)?.into_iter();
            return events.map(|(spec, resolved)| self.event(spec, &resolved)).collect();
        }
        let cycles = Selector::Hardware(bindings::PERF_COUNT_HW_CPU_CYCLES.into());
        let clock = Selector::Software(bindings::PERF_COUNT_SW_CPU_CLOCK.into());
        let cycles = EventSpec::new("cycle", cycles);
        if request.branches.is_some() {
            return Ok(vec![plan(&branches::default_event(cycles, request, sysfs)?)?]);
        }
        let interrupts = |_: &Planned| sysfs.resolve(&cycles).is_ok_and(|it| probe::overflows(&it));
        let best = plan(&cycles).ok().filter(interrupts);
        Ok(vec![best.map_or_else(|| plan(&EventSpec::new("cpu-clock", clock)), Ok)?])
    }

    fn event(&self, mut spec: EventSpec, resolved: &[PerfEvent]) -> Result<Planned, SamplingError> {
        if self.request.memory {
            memory::make_precise(&mut spec, resolved)?;
        }
        let is_clock = resolved.iter().any(is_clock);
        let limit = procfs::kernel_setting("perf_event_max_sample_rate");
        let rate =
            checked_rate(self.request, &spec, is_clock, limit.map_or(u64::MAX, |n| n as u64))
                .map_err(|cause| SamplingError::Event { event: spec.label(), cause })?;
        let mut warning = ignored_precision(&spec, resolved);
        let variants = resolved.iter().map(|event| self.variant(&spec, event, rate, &mut warning));
        let variants = variants.collect::<Result<Vec<_>, _>>()?;
        let unit = if is_clock { WeightUnit::Nanoseconds } else { WeightUnit::Events };
        let event =
            Event { name: spec.label(), code: spec.code(), kind: EventKind::Overflow, rate, unit };
        let is_plain = |(event, variant): (&PerfEvent, &Variant)| {
            (event.kind == PmuKind::Core || is_in_software(event.perf_type))
                && variant.attr.precise_ip() == 0
                && variant.attr.branch_sample_type == 0
        };
        let may_have_twin = resolved.iter().zip(&variants).all(is_plain);
        Ok(Planned { event, variants, warning, may_have_twin })
    }

    fn variant(
        &self,
        spec: &EventSpec,
        event: &PerfEvent,
        rate: Rate,
        warning: &mut Option<Diagnostic>,
    ) -> Result<Variant, SamplingError> {
        let Self { request, sysfs, template, open } = *self;
        let (mut attr, pmu) = (template.0, sysfs.pmu(&event.pmu));
        perf_event::select(&mut attr, event, spec, request.kernel_mode || happens_in_kernel(event));
        *warning =
            pmu.and_then(|it| memory::fit_modes_to_ibs(&mut attr, spec, it)).or(warning.take());
        set_rate(&mut attr, rate);
        set_call_graph(&mut attr, request.call_graph);
        let mut variant = Variant { attr, cores: event.cpus.clone(), leader: None };
        if request.memory {
            memory::ask(&mut variant, pmu, open);
        }
        let try_with = |attr: &Attr| open(&Variant { attr: *attr, ..variant.clone() });
        let mut attr = variant.attr;
        if let Some(filter) = request.branches {
            branches::ask(&mut attr, filter);
        }
        if let Err(cause) = settle_precision(&mut attr, spec, try_with) {
            let are_branches_at_fault = request.branches.is_some()
                && matches!(try_with(&attr), Err(OpenError::Unsupported(_)))
                && try_with(&variant.attr).is_ok();
            return Err(match are_branches_at_fault {
                true => branches::refusal(spec, event, sysfs),
                false => SamplingError::Event { event: spec.label(), cause },
            });
        }
        if request.memory {
            memory::check_precision(&attr, event)?;
        }
        Ok(Variant { attr, ..variant })
    }
}

/// Events that took turns on the counters would each miss part of the run.
fn check_counters(request: &Request, sysfs: &Sysfs) -> Result<(), SamplingError> {
    let wanted = general_counters_for(&request.events, sysfs);
    let pmu = (wanted > 1).then(|| LinuxInspector.hardware(&request.cores).ok()?.pmu).flatten();
    Ok(pmu.map_or(Ok(()), |pmu| pmu.counters.check_sampled(wanted))?)
}

/// How many of `events` find no fixed counter.
fn general_counters_for(events: &[EventSpec], sysfs: &Sysfs) -> usize {
    const INST_RETIRED: u16 = 0x08;
    let on_core = || events.iter().filter(|event| event.unit() == Some(Unit::Core));
    if on_core().count() < 2 || sysfs.lacks_fixed_counters() {
        return on_core().count();
    }
    let is_intel = sysfs.core_pmus().any(|pmu| pmu.name.starts_with("cpu"));
    let cycles = !sysfs.has_watchdog() && on_core().any(EventSpec::is_cycles);
    let instructions = is_intel && on_core().any(|event| event.arm_code() == Some(INST_RETIRED));
    on_core().count() - usize::from(cycles) - usize::from(instructions)
}

/// x86's drivers refuse a precision that they lack. Arm's never look at it.
fn ignored_precision(spec: &EventSpec, resolved: &[PerfEvent]) -> Option<Diagnostic> {
    let ignores = |event: &PerfEvent| event.kind == PmuKind::Core && !event.pmu.starts_with("cpu");
    (spec.modifiers.precise > 0 && resolved.iter().any(ignores)).then(|| {
        Code::Biased.with(format!(
            "this PMU has no precise sampling, so samples of '{}' may land some instructions late; \
             SPE (-e arm_spe_0//) has no skid",
            spec.label()
        ))
    })
}

fn is_in_software(perf_type: u32) -> bool {
    [bindings::PERF_TYPE_SOFTWARE, bindings::PERF_TYPE_TRACEPOINT].contains(&perf_type)
}

fn is_software(event: &PerfEvent, configs: &[u32]) -> bool {
    event.perf_type == bindings::PERF_TYPE_SOFTWARE
        && configs.iter().any(|&config| u64::from(config) == event.config[0])
}

fn is_clock(event: &PerfEvent) -> bool {
    is_software(event, &[bindings::PERF_COUNT_SW_CPU_CLOCK, bindings::PERF_COUNT_SW_TASK_CLOCK])
}

/// Such an event would never fire with the kernel left out.
fn happens_in_kernel(event: &PerfEvent) -> bool {
    let of_scheduler = [
        bindings::PERF_COUNT_SW_CONTEXT_SWITCHES,
        bindings::PERF_COUNT_SW_CPU_MIGRATIONS,
        bindings::PERF_COUNT_SW_CGROUP_SWITCHES,
    ];
    event.perf_type == bindings::PERF_TYPE_TRACEPOINT || is_software(event, &of_scheduler)
}

/// `limit` is the kernel's, in samples a second.
fn checked_rate(
    request: &Request,
    spec: &EventSpec,
    is_clock: bool,
    limit: u64,
) -> Result<Rate, String> {
    match request.rate_of(spec) {
        Rate::Frequency(wanted) if wanted > limit && request.frequency.is_some() => Err(format!(
            "-F {wanted} is above this kernel's limit of {limit}; lower it, or raise \
             kernel.perf_event_max_sample_rate"
        )),
        // The kernel throttles an event as soon as it reaches its share of the limit in a tick.
        Rate::Frequency(usual) if request.frequency.is_none() => {
            Ok(Rate::Frequency(usual.min(limit.div_ceil(2))))
        }
        Rate::Period(period) if is_clock && period < MIN_CLOCK_PERIOD => Err(format!(
            "a clock's period is in nanoseconds, and at least {MIN_CLOCK_PERIOD}; for {period} \
             samples a second, use -F {period}"
        )),
        rate => Ok(rate),
    }
}

fn set_rate(attr: &mut Attr, rate: Rate) {
    match rate {
        Rate::Frequency(frequency) => {
            attr.set_freq(1);
            attr.sample_freq = frequency;
            attr.sample_type |= sample_type::PERIOD;
        }
        // Asking for the period in each sample would make a software event ignore it.
        Rate::Period(period) => attr.sample_period = period,
        Rate::Unknown => {}
    }
}

fn set_call_graph(attr: &mut Attr, call_graph: Option<CallGraph>) {
    match call_graph {
        Some(CallGraph::Unwind { stack_size }) if perf_event::UNWIND_REGISTERS != 0 => {
            perf_event::copy_user_stack(attr, stack_size);
            // Its frame pointers lead on where the copy ends.
            attr.sample_type |= sample_type::CALLCHAIN;
        }
        Some(_) => attr.sample_type |= sample_type::CALLCHAIN,
        None => return,
    }
    // Recent kernels deny a chain that could have their frames, even if no sample is taken in them.
    attr.set_exclude_callchain_kernel(attr.exclude_kernel());
}

/// Tries the event with `open`, and finds the most precise form that `:P` can have.
fn settle_precision(
    attr: &mut Attr,
    spec: &EventSpec,
    open: impl Fn(&Attr) -> Result<(), OpenError>,
) -> Result<(), String> {
    /// Above the least period of any PMU, and a multiple of the 16 that AMD's IBS demands.
    const SAFE_PERIOD: u64 = 100_000;
    let is_period_at_fault = |mut attr: Attr| {
        attr.sample_period = SAFE_PERIOD;
        attr.freq() == 0 && open(&attr).is_ok()
    };
    let wanted = if spec.modifiers.max_precise { 3 } else { attr.precise_ip() };
    for level in (0..=wanted).rev() {
        attr.set_precise_ip(level);
        match open(attr) {
            Ok(()) if level == wanted || spec.modifiers.max_precise => break,
            Ok(()) => {
                return Err("it cannot be that precise here; :P asks for the most it can".into());
            }
            Err(OpenError::Unsupported(_)) if level > 0 && spec.modifiers.max_precise => {}
            Err(OpenError::Unsupported(_)) if is_period_at_fault(*attr) => {
                return Err(format!("this PMU refuses that period; use one such as {SAFE_PERIOD}"));
            }
            Err(OpenError::Unsupported(_)) if level > 0 => {}
            Err(error) => return Err(error.to_string()),
        }
    }
    Ok(())
}

#[cfg(test)]
mod against_perf;
#[cfg(test)]
mod tests;
