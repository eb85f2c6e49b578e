//! Every aggregation at once, for the reports that show them all.

use std::io;

use wperf_profile::{Profile, Sample, SampleSink};

use crate::{Activity, Tally};

/// Every aggregation at once.
#[derive(Default)]
pub struct Overview {
    /// The samples by stack.
    pub tally: Tally,
    /// The samples over time.
    pub activity: Activity,
}

impl SampleSink for Overview {
    fn accept(&mut self, profile: &Profile, samples: &[Sample]) -> io::Result<()> {
        self.tally.accept(profile, samples)?;
        self.activity.accept(profile, samples)
    }
}
