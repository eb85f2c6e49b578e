//! The events that a machine's PMUs offer, as `list` shows them.

use wperf_pmu::{Catalog, Unit, parse_event};
use wperf_profile::IndexSort;

use super::resolve::uncore_family;
use super::{Pmu, PmuKind, Sysfs};
use crate::machine::{EventSource, Listed};

impl Sysfs {
    /// The kernel's names for the events of the cores.
    pub fn aliases(&self) -> Vec<String> {
        let mut names: Vec<String> = self.core_pmus().flat_map(Pmu::event_names).collect();
        names.index_sort();
        names.dedup();
        names
    }

    /// The cores' events: those of `catalog` that they implement, then the kernel's own names.
    pub fn core_events(&self, catalog: &Catalog) -> Vec<Listed> {
        let resolves =
            |name: &str| parse_event(catalog, name).is_ok_and(|e| self.resolve(&e).is_ok());
        let aliases = self.aliases();
        let mut events = Vec::new();
        if self.core_pmus().any(Pmu::is_arm) {
            // Of an unknown core's events, only those that it reports itself are certain.
            let is_certain = |name: &String| catalog.is_one_core() || aliases.contains(name);
            let usable = |event: &Listed| is_certain(&event.name) && resolves(&event.name);
            events.extend(Listed::core_events(catalog).filter(usable));
        }
        if catalog.x86.is_some() && self.has_core_pmu() {
            // Reading sysfs for each of thousands would be slow, and it seldom lacks any but these.
            let is_optional = |name: &str| name.ends_with("slots") || name.starts_with("topdown-");
            let usable = |event: &Listed| !is_optional(&event.name) || resolves(&event.name);
            events.extend(Listed::core_events(catalog).filter(usable));
        }
        let is_new = |name: &&String| {
            catalog.event(name).is_none()
                && wperf_pmu::generic::find(name).is_none()
                && catalog.x86_cores().iter().all(|core| core.event(name).is_none())
        };
        events.extend(aliases.iter().filter(is_new).map(|name| Listed {
            code: self.core_pmus().filter(|pmu| pmu.is_arm()).find_map(|pmu| pmu.event_code(name)),
            ..Listed::named(name, EventSource::Unit(Unit::Core))
        }));
        if catalog.x86.is_none() {
            events.index_sort_by_key(|event| (event.code.is_none(), event.code));
        }
        events
    }

    /// The first PMU that counts the events of a DSU or a DMC.
    pub fn uncore_pmu(&self, unit: Unit) -> Option<&Pmu> {
        self.pmus().iter().find(|pmu| unit != Unit::Core && pmu.family() == uncore_family(unit))
    }

    /// The events of DSUs and DMCs, then those of every other PMU, once for all its instances.
    pub fn device_events(&self) -> Vec<Listed> {
        let mut events = Vec::new();
        for unit in Unit::ALL {
            let Some(pmu) = self.uncore_pmu(unit) else { continue };
            let mut codes = unit.usual_codes();
            if unit == Unit::Dsu {
                let listed = pmu.event_names().into_iter().filter_map(|name| pmu.event_code(&name));
                codes = listed.filter_map(|code| code.try_into().ok()).collect();
                codes.index_sort();
            }
            events.extend(codes.into_iter().map(|code| Listed::uncore(unit, code)));
        }
        let is_other = |pmu: &&Pmu| {
            matches!(pmu.kind, PmuKind::Uncore | PmuKind::Other)
                && Unit::ALL.iter().all(|&unit| pmu.family() != uncore_family(unit))
        };
        let mut others: Vec<&Pmu> = self.pmus().iter().filter(is_other).collect();
        others.dedup_by(|a, b| a.family() == b.family());
        for pmu in others {
            let listed =
                |name| Listed::named(format!("{}/{name}/", pmu.family()), EventSource::KernelPmu);
            events.extend(pmu.event_names().into_iter().map(listed));
        }
        events
    }
}
