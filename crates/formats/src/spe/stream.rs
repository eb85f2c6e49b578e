//! The records of one core or thread, given out only when their time has come.

use std::cell::OnceCell;

use wperf_profile::Operation;

use super::prefetch::Prefetcher;
use super::records::{Records, Summary};
use super::{Chunk, Clock};

#[derive(Debug)]
pub(super) struct Stream<'a> {
    pub core: Option<u32>,
    pub tid: Option<u32>,
    /// The offset up to which the kernel has announced the data.
    pub announced: u64,
    pub prefetcher: Prefetcher<'a>,
    /// The `MIDR_EL1` of its core or cores, once that has been looked up.
    pub midr: OnceCell<Option<u64>>,
    records: Records,
    /// How many of those have been given out, and how many of their operations.
    used: usize,
    used_operations: usize,
}

/// What a stream has to offer.
pub(super) enum Next<'r> {
    /// A record, its operation if that is kept, and its time if that can be trusted.
    Due(&'r Summary, Option<&'r Operation>, Option<u64>),
    /// Nothing until after this time, or until there is more data.
    After(u64),
}

impl Stream<'_> {
    pub fn new(chunk: &Chunk) -> Self {
        let (announced, prefetcher, midr, records, used, used_operations) = Default::default();
        let &Chunk { core, tid, .. } = chunk;
        Self { core, tid, announced, prefetcher, midr, records, used, used_operations }
    }

    /// The next record from before `until`. One with no time is due once it has been announced.
    #[inline(always)]
    pub fn next(&mut self, clock: Option<&Clock>, until: u64) -> Next<'_> {
        let time_of = |record: &Summary| Some(clock?.nanoseconds(record.timestamp()?));
        if self.used == self.records.summaries.len() {
            self.refill();
        }
        let Some(record) = self.records.summaries.get(self.used) else {
            return Next::After(u64::MAX);
        };
        let time = time_of(record);
        if time.map_or(record.end <= self.announced, |time| time < until) {
            return self.give(time);
        }
        // A timestamp that damage has made huge must not hold up the records behind it.
        let following = self.following().and_then(time_of);
        let latest = time.into_iter().chain(following).min().unwrap_or(u64::MAX);
        if latest < until || until == u64::MAX { self.give(None) } else { Next::After(latest) }
    }

    #[inline(always)]
    fn give(&mut self, time: Option<u64>) -> Next<'_> {
        let summary = &self.records.summaries[self.used];
        let operation = self.records.operations.get(self.used_operations);
        self.used += 1;
        self.used_operations += usize::from(summary.has_operation);
        Next::Due(summary, operation.filter(|_| summary.has_operation), time)
    }

    /// The record after the next.
    fn following(&mut self) -> Option<&Summary> {
        if self.used + 1 == self.records.summaries.len() {
            self.records.keep_last(|records| self.prefetcher.refill(records));
            (self.used, self.used_operations) = (0, 0);
        }
        self.records.summaries.get(self.used + 1)
    }

    #[cold]
    fn refill(&mut self) {
        self.prefetcher.refill(&mut self.records);
        (self.used, self.used_operations) = (0, 0);
    }
}
