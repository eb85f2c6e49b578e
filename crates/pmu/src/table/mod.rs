//! One CPU's definitions as they are stored: in Arm's JSON files, and in our own compact text.

mod arm_json;
mod text;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use crate::{EventInfo, Metric, MetricGroup};

pub use arm_json::Product;

/// One CPU's definitions.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    /// Its events, sorted by code.
    pub events: Vec<EventInfo>,
    /// Its metrics.
    pub metrics: Vec<Metric>,
    /// Its groups of metrics.
    pub groups: Vec<MetricGroup>,
    /// The metrics at the top of its top-down tree.
    pub roots: Vec<String>,
    /// For each metric of the tree, the metrics under it and the groups to count next.
    pub next_steps: BTreeMap<String, Vec<String>>,
}

/// Every event that the architecture names, sorted by code.
pub fn common_events() -> &'static [EventInfo] {
    static EVENTS: LazyLock<Vec<EventInfo>> =
        LazyLock::new(|| Table::built_in(include_str!("../../tables/armv9-a.tsv"), &[]).events);
    &EVENTS
}

/// The event with this code in a sorted list.
pub(crate) fn find_code(events: &[EventInfo], code: u16) -> Option<&EventInfo> {
    events.get(events.binary_search_by_key(&code, |event| event.code).ok()?)
}

impl Table {
    /// Takes from `other` the metrics that `has_event` allows, the first of each name only, with
    /// their groups and their tree.
    pub(crate) fn adopt(&mut self, other: Self, has_event: impl Fn(&str) -> bool) {
        for metric in other.metrics {
            if !self.has_metric(&metric.name) && metric.events.iter().all(|name| has_event(name)) {
                self.metrics.push(metric);
            }
        }
        for mut group in other.groups {
            group.metrics.retain(|name| self.has_metric(name));
            if !group.metrics.is_empty() {
                self.groups.push(group);
            }
        }
        self.roots.extend(other.roots);
        self.next_steps.extend(other.next_steps);
    }

    fn has_metric(&self, name: &str) -> bool {
        self.metrics.iter().any(|metric| metric.name == name)
    }
}
