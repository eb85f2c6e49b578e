//! Tells a client how the reading of its files is going.

use std::io;
use std::sync::Arc;

use wperf_profile::{Branch, Profile, Sample, SampleSink, StackSum, Wanted};

/// How often the number of samples is told.
const STEP: u64 = 1 << 14;

/// How the reading of saved files is going.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Reading {
    /// This many samples of the present file have been read.
    Samples(u64),
    /// Its names are being looked up.
    Symbolizing,
    /// The reading has ended, well or not.
    Done,
}

/// Is told how reading is going.
pub type OnReading = Arc<dyn Fn(Reading) + Send + Sync>;

/// Counts the samples on their way to a sink.
pub(super) struct Counted<'a> {
    pub sink: &'a mut dyn SampleSink,
    pub tell: &'a (dyn Fn(Reading) + Sync),
    pub count: u64,
}

impl Counted<'_> {
    fn add(&mut self, samples: u64) {
        let before = self.count;
        self.count += samples;
        if before / STEP != self.count / STEP {
            (self.tell)(Reading::Samples(self.count));
        }
    }
}

impl SampleSink for Counted<'_> {
    fn accept(&mut self, profile: &Profile, samples: &[Sample]) -> io::Result<()> {
        self.add(samples.len() as u64);
        self.sink.accept(profile, samples)
    }

    fn accept_sums(&mut self, profile: &Profile, sums: &[StackSum]) {
        self.add(sums.iter().map(|sum| sum.samples).sum());
        self.sink.accept_sums(profile, sums);
    }

    fn accept_branches(&mut self, profile: &Profile, branches: &[Branch]) {
        self.sink.accept_branches(profile, branches);
    }

    fn wants(&self, profile: &Profile) -> Wanted {
        self.sink.wants(profile)
    }
}
