//! What a sampled instruction did, as Arm SPE and `perf mem` report it.

/// The details of one sampled operation. Absent is not the same as zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Operation {
    /// The virtual address of the data.
    pub data_address: Option<u64>,
    /// Cycles from dispatch to completion.
    pub total_latency: Option<u64>,
}

impl Operation {
    /// The number of fields that a recording stores. New fields go at the end.
    pub(crate) const FIELDS: usize = 2;

    /// The fields in the order that a recording stores them.
    pub(crate) fn to_fields(&self) -> [Option<u64>; Self::FIELDS] {
        [self.data_address, self.total_latency]
    }

    /// The inverse of [`Self::to_fields`].
    pub(crate) fn from_fields(fields: [Option<u64>; Self::FIELDS]) -> Self {
        let [data_address, total_latency] = fields;
        Self { data_address, total_latency }
    }
}
