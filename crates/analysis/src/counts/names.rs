//! Recognising one event under the many names that tools print for it.

use wperf_pmu::{Catalog, Encoding, find_encoding, find_event};
use wperf_profile::are_modifiers;
use wperf_profile::counts::{CountedEvent, CounterKind};

/// What an event counts, whatever it is called.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CanonicalEvent {
    /// An event of Arm's, or a generic one that stands for it.
    Code(u16),
    /// An event of the kind of x86 core that has this PMU.
    X86(&'static str, Encoding),
    /// Any other.
    Name(String),
}

impl CanonicalEvent {
    /// The event that a formula for the cores of `pmu` means by `text`.
    pub fn in_formula(text: &str, pmu: Option<&str>, catalog: &Catalog) -> Self {
        Self::of(if catalog.x86.is_some() { Name::split(text).event } else { text }, pmu, catalog)
    }

    /// The event for a name that has no PMU and no modifiers, and was counted on `pmu`.
    fn of(name: &str, pmu: Option<&str>, catalog: &Catalog) -> Self {
        let name = match find_encoding(catalog, pmu, name) {
            Some((core, encoding)) => match core.generic_name(encoding) {
                Some(generic) => generic.into(),
                None => return Self::X86(core.pmu, encoding),
            },
            None => name.to_ascii_lowercase(),
        };
        // simpleperf calls `l1d_cache` `raw-l1d-cache`.
        let simpleperf = name.strip_prefix("raw-").map(|rest| rest.replace('-', "_"));
        let name = simpleperf.as_deref().or(name.strip_prefix("event=")).unwrap_or(&name);
        let name = if name == "cycle" { "cpu_cycles" } else { name };
        match find_event(catalog, name) {
            Some(event) => event.arm_code().map_or(Self::Name(event.name), Self::Code),
            None => Self::Name(name.into()),
        }
    }
}

/// A counted event, as formulas see it.
pub struct Operand {
    /// Its index among the counted events.
    pub index: usize,
    pub canonical: CanonicalEvent,
    /// What sets it apart from events that it must not be mixed with, such as `:u` or `:cpu_atom`.
    pub domain: String,
    /// The part of that which an event's name takes, such as `:u`.
    pub modifiers: String,
    /// The PMU of the kind of x86 core that counted it, where the name or the event tells.
    pub core: Option<&'static str>,
}

/// The events of the cores, which are what formulas use, but for any that missed what the rest saw.
pub fn operands(events: &[CountedEvent], catalog: &Catalog) -> Vec<Operand> {
    let is_of_core = |source: &CounterKind| {
        matches!(source, CounterKind::Core | CounterKind::CycleCounter | CounterKind::Kernel)
    };
    let named: Vec<_> = (events.iter().enumerate())
        .filter(|(_, event)| is_of_core(&event.source) && !event.misses_kernel)
        .map(|(index, event)| (index, Name::split(&event.name)))
        .filter(|(_, name)| name.pmu.is_none_or(is_core_pmu))
        .collect();
    let mut pmus = named.iter().filter_map(|(_, name)| name.pmu);
    let is_hybrid =
        pmus.next().is_some_and(|first| first.starts_with("cpu_") || pmus.any(|pmu| pmu != first));
    // Counts from one kind of core may be read with the table of a CPU that has only that kind.
    let mut pmus = named.iter().filter_map(|(_, name)| name.pmu);
    let ignores_pmu = catalog.x86_cores().len() == 1
        && pmus.next().is_none_or(|first| pmus.all(|pmu| pmu == first));
    let operand = |(index, name): &(usize, Name)| {
        // `G` without `H` counts only a virtual machine's guests.
        let levels = if name.modifiers.contains('H') { "ukh" } else { "ukhG" };
        let levels: String =
            levels.chars().filter(|&level| name.modifiers.contains(level)).collect();
        let parts = [name.pmu.filter(|_| is_hybrid).unwrap_or_default(), &levels];
        let parts = parts.iter().filter(|part| !part.is_empty());
        let domain = parts.flat_map(|part| [":", part]).collect();
        let modifiers = if levels.is_empty() { levels } else { format!(":{levels}") };
        let canonical = CanonicalEvent::of(name.event, name.pmu.filter(|_| !ignores_pmu), catalog);
        let core = match canonical {
            CanonicalEvent::X86(pmu, _) => Some(pmu),
            _ => catalog.x86_cores().iter().map(|core| core.pmu).find(|&it| name.pmu == Some(it)),
        };
        Operand { index: *index, canonical, domain, modifiers, core }
    };
    named.iter().map(operand).collect()
}

/// The PMUs of the kinds of x86 core that `operands` come from, or else that of the first kind.
pub fn x86_cores(operands: &[Operand], catalog: &Catalog) -> Vec<&'static str> {
    let all = catalog.x86_cores().iter().map(|core| core.pmu);
    let has = |pmu: &&str| operands.iter().any(|operand| operand.core == Some(pmu));
    let counted: Vec<_> = all.clone().filter(has).collect();
    if counted.is_empty() { all.take(1).collect() } else { counted }
}

/// The PMU in an event's name, if it is named after a core and so may not be the machine's only one.
pub fn kind_of_core(event: &CountedEvent) -> Option<&str> {
    let is_of_a_kind = |pmu: &&str| pmu.contains("_cortex_") || pmu.starts_with("apple_");
    Name::split(&event.name).pmu.filter(is_of_a_kind)
}

fn is_core_pmu(pmu: &str) -> bool {
    ["armv8", "armv9", "apple_", "cpu"].iter().any(|prefix| pmu.starts_with(prefix))
}

/// `pmu/event/modifiers` or `event:modifiers`.
#[derive(Debug, PartialEq, Eq)]
struct Name<'a> {
    pmu: Option<&'a str>,
    event: &'a str,
    modifiers: &'a str,
}

impl<'a> Name<'a> {
    fn split(text: &'a str) -> Self {
        let (pmu, rest) =
            text.split_once('/').map_or((None, text), |(pmu, rest)| (Some(pmu), rest));
        let (event, modifiers) = rest.split_once([':', '/']).unwrap_or((rest, ""));
        // The second half of a tracepoint's name is no modifier.
        if modifiers.split([':', '/']).all(are_modifiers) {
            Self { pmu, event, modifiers }
        } else {
            Self { pmu, event: rest, modifiers: "" }
        }
    }
}
