//! When each thread was sampled.

use std::collections::BTreeMap;
use std::io;

use wperf_profile::{EventId, Profile, Sample, SampleSink, ThreadId};

const MAX_BUCKETS: u64 = 256;
/// One millisecond.
const FIRST_BUCKET_WIDTH: u64 = 1_000_000;

/// Samples over time, for each event and thread. Buckets widen as the run grows longer.
#[derive(Debug)]
pub struct Activity {
    /// The time that each bucket covers, in nanoseconds.
    pub bucket_width: u64,
    /// For each event and thread, the samples in each bucket that has any.
    pub rows: BTreeMap<(EventId, Option<ThreadId>), BTreeMap<u32, u64>>,
}

impl Default for Activity {
    fn default() -> Self {
        Self { bucket_width: FIRST_BUCKET_WIDTH, rows: BTreeMap::new() }
    }
}

impl Activity {
    fn widen(&mut self) {
        self.bucket_width *= 2;
        for row in self.rows.values_mut() {
            for (bucket, samples) in std::mem::take(row) {
                *row.entry(bucket / 2).or_default() += samples;
            }
        }
    }
}

impl SampleSink for Activity {
    fn accept(&mut self, _: &Profile, samples: &[Sample]) -> io::Result<()> {
        for (sample, time) in samples.iter().filter_map(|sample| Some((sample, sample.time?))) {
            while time / self.bucket_width >= MAX_BUCKETS {
                self.widen();
            }
            let row = self.rows.entry((sample.event, sample.thread)).or_default();
            *row.entry((time / self.bucket_width) as u32).or_default() += 1;
        }
        Ok(())
    }
}
