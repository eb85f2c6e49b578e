//! SPE's filters, applied after the fact.

use super::{Class, Events, Operation};

/// Which operations to keep, by the rules of SPE's hardware filters. The default keeps all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    /// Keep loads. With none of the three types chosen, every type is kept.
    pub loads: bool,
    /// Keep stores and atomics.
    pub stores: bool,
    /// Keep branches.
    pub branches: bool,
    /// Keep only operations that took at least this many cycles.
    pub min_latency: u32,
    /// Keep only operations that had all of these.
    pub required: Events,
    /// Drop operations that had any of these.
    pub forbidden: Events,
    /// Drop operations of applications.
    pub exclude_user: bool,
    /// Drop operations of the kernel.
    pub exclude_kernel: bool,
}

impl Filter {
    /// Whether `operation` passes. One that lacks what a filter asks about does not.
    #[inline]
    pub fn keeps(&self, operation: &Operation) -> bool {
        let events = operation.events.unwrap_or_default();
        self.keeps_type(operation)
            && operation.total_latency.unwrap_or(0) >= self.min_latency
            && events.contains(self.required)
            && !events.intersects(self.forbidden)
            && !if operation.in_kernel() { self.exclude_kernel } else { self.exclude_user }
    }

    /// A warning if it chooses operations by how they fared, which skews every rate.
    pub fn bias(&self) -> Option<String> {
        let terms = [
            (self.min_latency > 0).then(|| format!("min_latency={}", self.min_latency)),
            (self.required.0 != 0).then(|| format!("event_filter={:#x}", self.required.0)),
            (self.forbidden.0 != 0).then(|| format!("inv_event_filter={:#x}", self.forbidden.0)),
        ];
        let terms = terms.into_iter().flatten().collect::<Vec<_>>().join(",");
        (!terms.is_empty()).then(|| {
            format!(
                "rates and latencies are those of the operations that passed {terms}, and not of \
                 the whole program"
            )
        })
    }

    fn keeps_type(&self, operation: &Operation) -> bool {
        !(self.loads || self.stores || self.branches)
            || operation.kind.is_some_and(|kind| {
                self.loads && kind.reads()
                    || self.stores && kind.writes()
                    || self.branches && kind.class == Class::Branch
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::operation::{Kind, Privilege};

    #[test]
    fn types_are_alternatives_and_the_rest_must_all_hold() {
        let operation = |class, subclass, latency, events, privilege| Operation {
            kind: Some(Kind { class, subclass }),
            total_latency: Some(latency),
            events: Some(events),
            privilege: Some(Privilege(privilege)),
            ..Operation::default()
        };
        let operations = [
            operation(Class::Memory, 0, 50, Events::RETIRED | Events::L1_MISS, 0x80),
            operation(Class::Memory, 0, 49, Events::RETIRED, 0xA0),
            operation(Class::Memory, 1, 90, Events::L1_MISS, 0x80),
            operation(Class::Branch, 0, 90, Events::RETIRED, 0x80),
            Operation::default(),
        ];
        let kept = |filter: Filter| operations.each_ref().map(|one| u8::from(filter.keeps(one)));
        let all = Filter::default();
        assert_eq!(kept(all), [1, 1, 1, 1, 1]);
        assert_eq!(kept(Filter { loads: true, min_latency: 50, ..all }), [1, 0, 0, 0, 0]);
        assert_eq!(kept(Filter { stores: true, branches: true, ..all }), [0, 0, 1, 1, 0]);
        assert_eq!(kept(Filter { required: Events(0b1010), ..all }), [1, 0, 0, 0, 0]);
        assert_eq!(kept(Filter { forbidden: Events::L1_MISS, ..all }), [0, 1, 0, 1, 1]);
        assert_eq!(kept(Filter { exclude_user: true, ..all }), [0, 1, 0, 0, 0]);
        assert_eq!(kept(Filter { exclude_kernel: true, ..all }), [1, 0, 1, 1, 1]);
    }
}
