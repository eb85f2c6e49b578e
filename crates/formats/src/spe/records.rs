//! Decoded records that wait for their time.

use wperf_profile::{Operation, RuntimeAddress, Wanted};

use super::Record;
use super::groups::GroupKey;

/// What puts a record in its place, thread and group. Passing it between cores takes much of the
/// time of an import, so it is kept small.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Summary {
    pub address: RuntimeAddress,
    pub group: GroupKey,
    /// The offset of its end in the stream.
    pub end: u64,
    pub in_kernel: bool,
    /// Whether its operation is kept.
    pub has_operation: bool,
    timestamp: u64,
    has_timestamp: bool,
    context: u32,
    has_context: bool,
}

impl Summary {
    /// One that is yet to be given its place in the stream.
    #[inline(always)]
    pub fn new(
        address: RuntimeAddress,
        in_kernel: bool,
        group: GroupKey,
        timestamp: Option<u64>,
        context: Option<u32>,
    ) -> Self {
        Self {
            address,
            group,
            end: 0,
            in_kernel,
            has_operation: false,
            timestamp: timestamp.unwrap_or(0),
            has_timestamp: timestamp.is_some(),
            context: context.unwrap_or(0),
            has_context: context.is_some(),
        }
    }

    #[inline(always)]
    pub fn timestamp(&self) -> Option<u64> {
        self.has_timestamp.then_some(self.timestamp)
    }

    /// The thread's ID, if a context register holds it.
    #[inline(always)]
    pub fn context(&self) -> Option<u32> {
        self.has_context.then_some(self.context)
    }
}

/// Records in order.
#[derive(Debug, Default)]
pub(super) struct Records {
    pub summaries: Vec<Summary>,
    /// Those of the summaries that have one.
    pub operations: Vec<Operation>,
}

impl Records {
    pub fn clear(&mut self) {
        self.summaries.clear();
        self.operations.clear();
    }

    #[inline(always)]
    pub fn push(&mut self, record: &Record, end: u64, wanted: Wanted) {
        let Record { address, operation } = record;
        // Under a virtual machine, EL1's register holds the guest's thread.
        let context = operation.context_el2.or(operation.context_el1);
        let (group, has_operation) = (GroupKey::of(operation), wanted.includes(operation.kind));
        let summary =
            Summary::new(*address, operation.in_kernel(), group, operation.timestamp, context);
        self.summaries.push(Summary { end, has_operation, ..summary });
        if has_operation {
            self.operations.extend_from_slice(std::slice::from_ref(operation));
        }
    }

    /// Has `refill` replace all the records but the last, which comes first afterwards.
    pub fn keep_last(&mut self, refill: impl FnOnce(&mut Self)) {
        let summary = self.summaries.pop();
        let operation = self.operations.pop_if(|_| summary.is_some_and(|it| it.has_operation));
        refill(self);
        self.summaries.splice(..0, summary);
        self.operations.splice(..0, operation);
    }
}
