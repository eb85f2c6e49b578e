//! Passes samples on in batches, with times that count from the first.

use std::io;

use wperf_profile::{Profile, Sample, SampleSink};

/// Samples for each call of the sink: few enough to stay in the cache.
const BATCH: usize = 1024;

pub(super) struct Output<'s> {
    sink: &'s mut dyn SampleSink,
    batch: Vec<Sample>,
    /// The times of the first sample and of the latest, by the recording's clock.
    pub span: Option<(u64, u64)>,
    pub is_empty: bool,
}

impl<'s> Output<'s> {
    pub fn new(sink: &'s mut dyn SampleSink) -> Self {
        Self { sink, batch: Vec::with_capacity(BATCH), span: None, is_empty: true }
    }

    /// Takes a sample whose time is by the recording's clock.
    #[inline]
    pub fn push(&mut self, profile: &Profile, mut sample: Sample) -> io::Result<()> {
        if let Some(time) = &mut sample.time {
            let (first, latest) = self.span.get_or_insert((*time, *time));
            *latest = (*latest).max(*time);
            *time = time.saturating_sub(*first);
        }
        self.is_empty = false;
        self.batch.push(sample);
        if self.batch.len() == BATCH { self.flush(profile) } else { Ok(()) }
    }

    pub fn flush(&mut self, profile: &Profile) -> io::Result<()> {
        self.sink.accept(profile, &self.batch)?;
        self.batch.clear();
        Ok(())
    }
}
