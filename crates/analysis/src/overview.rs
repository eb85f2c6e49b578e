//! Every aggregation at once, for the reports that show them all.

use std::io;

use wperf_profile::{Profile, Sample, SampleSink};

use crate::operations::{Branches, Memory, Sharing};
use crate::{Activity, Tally};

/// Every aggregation at once.
#[derive(Default)]
pub struct Overview {
    /// The samples by stack.
    pub tally: Tally,
    /// The samples over time.
    pub activity: Activity,
    /// The loads and stores.
    pub memory: Memory,
    /// The branches.
    pub branches: Branches,
    /// The cache lines that were touched.
    pub sharing: Sharing,
}

impl SampleSink for Overview {
    fn accept(&mut self, profile: &Profile, samples: &[Sample]) -> io::Result<()> {
        self.tally.accept(profile, samples)?;
        self.activity.accept(profile, samples)?;
        self.memory.accept(profile, samples)?;
        self.branches.accept(profile, samples)?;
        self.sharing.accept(profile, samples)
    }
}
