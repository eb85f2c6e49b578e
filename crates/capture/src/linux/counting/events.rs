//! The events of a plan, as the kernel knows them.

use wperf_pmu::{EventSpec, Selector};
use wperf_profile::counts::{CountedEvent, CounterKind, Reading, Scope, Unit};

use crate::counting::{Request, describe};
use crate::linux::perf_event::{self, Attr, EventFd, OpenError, bindings};
use crate::machine::sysfs::{PerfEvent, PmuKind, ResolveError, Sysfs};

/// The events to count, and what has gone wrong with some of them.
pub struct Events {
    pub list: Vec<Event>,
    /// Whether the cores are of several kinds, each with its own PMU.
    pub is_hybrid: bool,
    /// Each cause, with the events that it applies to. `EVENT` in it stands for them.
    problems: Vec<(String, Vec<String>)>,
}

pub struct Event {
    pub description: CountedEvent,
    /// One for each kind of core, or each instance of a device.
    pub variants: Vec<Variant>,
    /// What to report where it has no counter.
    pub fallback: Reading,
    /// Whether its name limits it to one kind of x86 core, so that the others have no row for it.
    pub is_of_one_kind: bool,
}

/// An event on one PMU.
pub struct Variant {
    pub perf: PerfEvent,
    pub attr: Attr,
    /// Where its counts are reported, if it is a device's.
    pub device: Option<Scope>,
}

impl Variant {
    pub fn covers(&self, core: u32) -> bool {
        self.perf.cpus.as_ref().is_none_or(|cpus| cpus.contains(&core))
    }
}

impl Events {
    /// Fails for a mistake in an event, but not for one that this machine or this user cannot count.
    pub fn resolve(request: &Request, sysfs: &Sysfs) -> Result<Self, ResolveError> {
        let is_hybrid = sysfs.core_pmus().count() > 1;
        let mut events = Self { list: Vec::new(), is_hybrid, problems: Vec::new() };
        let cycles =
            EventSpec::new("cycle", Selector::Hardware(bindings::PERF_COUNT_HW_CPU_CYCLES.into()));
        if let Ok(found) = sysfs.resolve(&cycles) {
            let event = Event::new(CountedEvent::cycle(), &cycles, found, request, sysfs);
            events.list.extend(event.is_supported().then_some(event));
        }
        for planned in &request.plan.events {
            let (spec, description) = (&planned.event, describe(planned));
            let mut event = match sysfs.resolve(spec) {
                Ok(_) if is_always_zero(spec) => {
                    let cause = "EVENT happens only in the kernel; leave out :u";
                    events.note(&spec.name, cause.into());
                    Event::absent(description, Reading::NotSupported)
                }
                Ok(found) => {
                    if spec.selector.is_cpu_time() && spec.modifiers.user != spec.modifiers.kernel {
                        let cause =
                            "EVENT counts user and kernel time alike, whatever its modifier";
                        events.note(&spec.name, cause.into());
                    }
                    let event = Event::new(description, spec, found, request, sysfs);
                    if event.variants.is_empty() {
                        events.note(
                            &spec.name,
                            "EVENT has no device among those of -c and --dmc".into(),
                        );
                    }
                    event
                }
                Err(error) if error.is_unsupported() || error.is_denied() => {
                    events.note(&spec.name, error.to_string().replacen(&spec.name, "EVENT", 1));
                    let fallback = if error.is_denied() {
                        Reading::NotPermitted
                    } else {
                        Reading::NotSupported
                    };
                    Event::absent(description, fallback)
                }
                Err(error) => return Err(error),
            };
            events.note_missing_cores(&mut event, &request.cores, sysfs);
            events.list.push(event);
        }
        Ok(events)
    }

    fn note_missing_cores(&mut self, event: &mut Event, cores: &[u32], sysfs: &Sysfs) {
        let pmus: Vec<_> = (event.variants.iter())
            .filter(|variant| variant.perf.kind == PmuKind::Core)
            .map(|variant| variant.perf.pmu.as_str())
            .collect();
        let mut others = sysfs.core_pmus().filter(|pmu| !pmus.contains(&pmu.name.as_str()));
        if pmus.is_empty() || event.is_of_one_kind || !others.any(|pmu| pmu.covers(cores)) {
            return;
        }
        let mut cause = format!("EVENT can be counted only on the cores of {}", pmus.join(", "));
        if cores.is_empty() && !event.description.metrics.is_empty() {
            // A metric would divide its count on some cores by another event's on all.
            event.variants.clear();
            cause += "; choose those with -c";
        }
        self.note(&event.description.name, cause);
    }

    /// Notes that `cause` applies to the event called `name`.
    pub fn note(&mut self, name: &str, cause: String) {
        match self.problems.iter_mut().find(|(known, _)| *known == cause) {
            Some((_, names)) if names.iter().any(|known| known == name) => {}
            Some((_, names)) => names.push(name.into()),
            None => self.problems.push((cause, vec![name.into()])),
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        let sentence = |(cause, names): &(String, Vec<String>)| match &names[..] {
            [name] => cause.replacen("EVENT", name, 1),
            // A long list would hide the cause, and the table marks each of them.
            names @ [first, ..] if names.len() > 5 => {
                let events = format!("each of {first} and {} more events", names.len() - 1);
                cause.replacen("EVENT", &events, 1)
            }
            names => cause.replacen("EVENT", &format!("each of {}", names.join(", ")), 1),
        };
        self.problems.iter().map(sentence).collect()
    }
}

impl Event {
    fn absent(description: CountedEvent, fallback: Reading) -> Self {
        Self { description, variants: Vec::new(), fallback, is_of_one_kind: false }
    }

    fn new(
        mut description: CountedEvent,
        spec: &EventSpec,
        found: Vec<PerfEvent>,
        request: &Request,
        sysfs: &Sysfs,
    ) -> Self {
        if let Some(first) = found.first() {
            if first.unit.is_some() || first.scale.is_some() {
                let name = first.unit.clone().unwrap_or_default();
                description.unit = Some(Unit { name, scale: first.scale.unwrap_or(1.0) });
            }
            // A PMU's name does not always tell what it watches.
            description.source = match (description.source, first.kind) {
                (CounterKind::Uncore, PmuKind::Core) => CounterKind::Core,
                (CounterKind::Uncore, PmuKind::Other) => CounterKind::Kernel,
                (source, _) => source,
            };
        }
        let kernel_mode = request.kernel_mode || happens_in_the_kernel(&spec.selector);
        let variant = |(index, perf): (u32, PerfEvent)| Variant {
            attr: attr_for(&perf, spec, kernel_mode),
            device: device(&description.source, index, &perf, sysfs),
            perf,
        };
        let mut variants: Vec<_> = (0..).zip(found).map(variant).collect();
        variants.retain(|variant| is_chosen(variant.device.as_ref(), request));
        let is_of_one_kind = matches!(spec.selector, Selector::X86 { .. })
            && spec.name.starts_with("cpu_")
            && spec.name.ends_with('/');
        Self { description, variants, fallback: Reading::NotSupported, is_of_one_kind }
    }

    /// A virtual machine may list a PMU that has no counters.
    fn is_supported(&self) -> bool {
        let open =
            |variant: &Variant| EventFd::open(&variant.attr, perf_event::Scope::Thread(0), None);
        self.variants.iter().any(|variant| !matches!(open(variant), Err(OpenError::Unsupported(_))))
    }
}

fn attr_for(perf: &PerfEvent, spec: &EventSpec, kernel_mode: bool) -> Attr {
    let mut attr = Attr::default();
    perf_event::select(&mut attr, perf, spec, kernel_mode);
    // A device cannot tell user from kernel, and refuses to be asked to. Nor can `msr` and its like.
    if perf.kind != PmuKind::Core && perf.perf_type >= bindings::PERF_TYPE_MAX {
        attr.set_exclude_kernel(0);
        attr.set_exclude_hv(0);
    }
    attr
}

/// Whether leaving the kernel out would make the event read 0.
fn happens_in_the_kernel(selector: &Selector) -> bool {
    let ids = [
        bindings::PERF_COUNT_SW_CONTEXT_SWITCHES,
        bindings::PERF_COUNT_SW_CPU_MIGRATIONS,
        bindings::PERF_COUNT_SW_CGROUP_SWITCHES,
    ];
    match selector {
        Selector::Software(id) => ids.map(u64::from).contains(id),
        other => matches!(other, Selector::Tracepoint { .. }),
    }
}

fn is_always_zero(EventSpec { selector, modifiers, .. }: &EventSpec) -> bool {
    let is_user_only = modifiers.user && !modifiers.kernel;
    is_user_only && matches!(selector, Selector::Software(_)) && happens_in_the_kernel(selector)
}

fn device(source: &CounterKind, index: u32, perf: &PerfEvent, sysfs: &Sysfs) -> Option<Scope> {
    match source {
        CounterKind::Dsu => {
            let cores = sysfs.pmu(&perf.pmu).map(|pmu| pmu.associated_cores());
            Some(Scope::Cluster { index, cores: cores.unwrap_or_default() })
        }
        CounterKind::DmcClk | CounterKind::DmcClkDiv2 => Some(Scope::Channel(index)),
        CounterKind::Uncore => Some(Scope::Device(perf.pmu.clone())),
        _ => None,
    }
}

/// False for the cluster of other cores than those of `-c`, and another controller than `--dmc`'s.
fn is_chosen(device: Option<&Scope>, request: &Request) -> bool {
    match device {
        Some(Scope::Cluster { cores, .. }) if !cores.is_empty() && !request.cores.is_empty() => {
            cores.iter().any(|core| request.cores.contains(core))
        }
        Some(Scope::Channel(index)) => request.memory_controller.is_none_or(|it| it == *index),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use wperf_pmu::{Catalog, Counters, Plan};

    use super::*;
    use crate::target::Target;

    /// The events of a machine whose little core, 0, cannot count stalls.
    fn on_big_and_little(events: &str, metrics: &str, cores: &[u32]) -> Events {
        let root = wperf_testkit::scratch();
        for (core, name) in ["armv8_cortex_a53", "armv8_cortex_a76"].into_iter().enumerate() {
            let pmu = root.path().join("sys/bus/event_source/devices").join(name);
            fs::create_dir_all(pmu.join("events")).unwrap();
            fs::write(pmu.join("type"), (4000 + core).to_string()).unwrap();
            fs::write(pmu.join("cpus"), core.to_string()).unwrap();
            for (event, code) in &[("cpu_cycles", 0x11), ("stall_backend", 0x24)][..=core] {
                fs::write(pmu.join("events").join(event), format!("event={code}")).unwrap();
            }
        }
        let catalog = Catalog::named("neoverse-n1").unwrap();
        let lists = |list: &str| Vec::from_iter((!list.is_empty()).then(|| list.to_owned()));
        let request = Request {
            target: Target::Process(1),
            cores: cores.into(),
            plan: Plan::new(&catalog, &lists(events), &lists(metrics), Counters::USUAL).unwrap(),
            kernel_mode: false,
            memory_controller: None,
        };
        Events::resolve(&request, &Sysfs::at(root.path())).unwrap()
    }

    fn stall_pmus(events: &Events) -> usize {
        let stalls = events.list.iter().find(|event| event.description.name == "stall_backend");
        stalls.unwrap().variants.len()
    }

    #[test]
    fn an_event_of_some_cores_says_so_and_gives_no_metric_for_all() {
        let only = "stall_backend can be counted only on the cores of armv8_cortex_a76";
        let alone = on_big_and_little("stall_backend", "", &[]);
        assert_eq!((stall_pmus(&alone), alone.warnings()), (1, vec![only.into()]));

        let everywhere = on_big_and_little("", "backend_stalled_cycles", &[]);
        assert_eq!(everywhere.warnings(), [format!("{only}; choose those with -c")]);
        assert_eq!(stall_pmus(&everywhere), 0);

        let on_big = on_big_and_little("", "backend_stalled_cycles", &[1]);
        assert_eq!((stall_pmus(&on_big), on_big.warnings().len()), (1, 0));
    }
}
