//! What a sampled instruction did, as Arm SPE and `perf mem` report it.
//!
//! The terms are SPE's. What `perf mem` reports is translated into them, so one set of views and
//! filters serves both.

mod events;
mod filter;
mod kind;
mod perf_mem;
mod source;

pub use events::Events;
pub use filter::Filter;
pub use kind::{Class, Kind};
pub use source::DataSource;

/// The details of one sampled operation. Absent is not the same as zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Operation {
    /// What sort of instruction it was.
    pub kind: Option<Kind>,
    /// What happened to it.
    pub events: Option<Events>,
    /// The state that it ran in.
    pub privilege: Option<Privilege>,
    /// Cycles from dispatch to completion, or `perf mem`'s weight.
    pub total_latency: Option<u32>,
    /// Cycles from dispatch to issue.
    pub issue_latency: Option<u16>,
    /// Cycles spent translating the data's address.
    pub translation_latency: Option<u16>,
    /// The virtual address of the data, without its tag.
    pub data_address: Option<u64>,
    /// The top byte of the pointer to the data.
    pub data_tag: Option<u8>,
    /// The physical address of the data.
    pub physical_address: Option<u64>,
    /// The top byte of SPE's physical address: bit 7 non-secure, bit 6 tag-checked, 3:0 the tag.
    pub physical_flags: Option<u8>,
    /// Where the data came from, if the code's meaning on this CPU is known.
    pub source: Option<DataSource>,
    /// SPE's data source packet, whose meaning depends on the CPU.
    pub source_code: Option<u64>,
    /// The run-time address that a branch went to.
    pub branch_target: Option<u64>,
    /// The state at that address.
    pub target_privilege: Option<Privilege>,
    /// The run-time address that the last taken branch before this operation went to.
    pub previous_target: Option<u64>,
    /// The state at that address.
    pub previous_privilege: Option<Privilege>,
    /// `CONTEXTIDR_EL1`, in which Linux may keep the thread's ID.
    pub context_el1: Option<u32>,
    /// `CONTEXTIDR_EL2`, which serves the same end when Linux runs at EL2.
    pub context_el2: Option<u32>,
    /// The generic timer's count, which is not in nanoseconds.
    pub timestamp: Option<u64>,
    /// Cycles from dispatch to retirement, which `perf mem` gives on recent x86 cores.
    pub instruction_latency: Option<u16>,
    /// `perf mem`'s bit field, from which the kind, events and source were derived.
    pub perf_data_source: Option<u64>,
}

/// An exception level and security state: the top byte of SPE's instruction addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Privilege(pub u8);

impl Privilege {
    /// 0 for applications, 1 or 2 for the kernel.
    pub fn exception_level(self) -> u8 {
        self.0 >> 5 & 3
    }

    /// Whether this is the normal world, as opposed to the secure one.
    pub fn is_non_secure(self) -> bool {
        self.0 & 0x80 != 0
    }
}

impl Operation {
    /// Whether it is known that any of `events` happened.
    #[inline]
    pub fn had(&self, events: Events) -> bool {
        self.events.is_some_and(|all| all.intersects(events))
    }

    /// Whether it is known to be of `class`.
    #[inline]
    pub fn is(&self, class: Class) -> bool {
        self.kind.is_some_and(|kind| kind.class == class)
    }

    /// Whether it is known to have run in the kernel, or above it.
    #[inline]
    pub fn in_kernel(&self) -> bool {
        self.privilege.is_some_and(|privilege| privilege.exception_level() > 0)
    }
}

/// A value that a recording stores as a number.
trait Field: Sized {
    fn store(self) -> u64;
    fn load(stored: u64) -> Option<Self>;
}

macro_rules! integer_fields {
    ($($integer:ty),*) => {$(
        impl Field for $integer {
            fn store(self) -> u64 {
                self.into()
            }

            fn load(stored: u64) -> Option<Self> {
                stored.try_into().ok()
            }
        }
    )*};
}

integer_fields!(u8, u16, u32, u64);

impl Field for Privilege {
    fn store(self) -> u64 {
        self.0.into()
    }

    fn load(stored: u64) -> Option<Self> {
        u8::load(stored).map(Self)
    }
}

macro_rules! stored_in_order {
    ($($field:ident),* $(,)?) => {
        impl Operation {
            /// The number of fields that a recording stores.
            pub(crate) const FIELDS: usize = [$(stringify!($field)),*].len();

            /// The fields in the order that a recording stores them.
            #[inline]
            pub(crate) fn to_fields(&self) -> [Option<u64>; Self::FIELDS] {
                [$(self.$field.map(Field::store)),*]
            }

            /// The inverse of [`Self::to_fields`].
            #[inline]
            pub(crate) fn from_fields(fields: [Option<u64>; Self::FIELDS]) -> Self {
                let [$($field),*] = fields;
                Self { $($field: $field.and_then(Field::load)),* }
            }
        }
    };
}

// This order is part of the recording format: new fields go at the end.
stored_in_order!(
    data_address,
    total_latency,
    kind,
    events,
    privilege,
    issue_latency,
    translation_latency,
    timestamp,
    data_tag,
    source,
    source_code,
    branch_target,
    target_privilege,
    context_el1,
    context_el2,
    physical_address,
    physical_flags,
    previous_target,
    previous_privilege,
    instruction_latency,
    perf_data_source,
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_field_is_stored_apart_and_zero_is_not_absent() {
        for index in 0..Operation::FIELDS {
            for value in [0, 7] {
                let mut fields = [None; Operation::FIELDS];
                fields[index] = Some(value);
                assert_eq!(Operation::from_fields(fields).to_fields(), fields);
            }
        }
    }
}
