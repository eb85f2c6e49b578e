//! The one pass over the samples: all that queries need of them, for one filter.

use std::io;
use std::ops::BitOr;

use rustc_hash::FxHashMap;
use wperf_profile::symbols::Detail;
use wperf_profile::{Branch, EventId, Profile, Sample, SampleSink, StackSum, ThreadId, Wanted};

use crate::activity::Activity;
use crate::cost::Cost;
use crate::operations::{Branches, Memory, Sharing};
use crate::tally::Tally;
use crate::waits::WaitSums;

/// What must be read and kept to answer some queries. The cost of each stack always is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Needs {
    /// How much to look up about each address. Names alone come much faster than lines.
    pub detail: Detail,
    /// Callers. Without them an importer need not unwind.
    pub callers: bool,
    /// The samples at each run-time address.
    pub addresses: bool,
    /// The cost of each thread.
    pub threads: bool,
    /// The samples of each thread over time.
    pub activity: bool,
    /// The figures of loads and stores.
    pub memory: bool,
    /// The figures of branches.
    pub branches: bool,
    /// The cache lines that were touched.
    pub sharing: bool,
    /// The waits of each thread and stack.
    pub waits: bool,
    /// Each sample.
    pub samples: bool,
}

impl Needs {
    /// Whether aggregates that were made for these needs also serve `other`.
    pub fn covers(self, other: Self) -> bool {
        self | other == self
    }
}

impl BitOr for Needs {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            detail: self.detail.max(other.detail),
            callers: self.callers | other.callers,
            addresses: self.addresses | other.addresses,
            threads: self.threads | other.threads,
            activity: self.activity | other.activity,
            memory: self.memory | other.memory,
            branches: self.branches | other.branches,
            sharing: self.sharing | other.sharing,
            waits: self.waits | other.waits,
            samples: self.samples | other.samples,
        }
    }
}

/// A sink that sums samples. Whatever its [`Needs`] leave out stays empty.
pub struct Aggregates {
    /// What is kept.
    pub needs: Needs,
    /// The number of samples before any were filtered out.
    pub unfiltered_samples: u64,
    /// Whether samples have been moved from hidden frames to their callers.
    pub has_hidden_frames: bool,
    /// The samples by stack.
    pub tally: Tally,
    /// The samples by event, run and thread. A system-wide run always has them.
    pub threads: FxHashMap<(EventId, u16, Option<ThreadId>), Cost>,
    /// The samples over time.
    pub activity: Activity,
    /// The loads and stores.
    pub memory: Memory,
    /// The branches.
    pub branches: Branches,
    /// The cache lines that were touched.
    pub sharing: Sharing,
    /// The waits.
    pub waits: WaitSums,
    /// Each sample.
    pub samples: Vec<Sample>,
}

impl Aggregates {
    /// No samples yet.
    pub fn new(needs: Needs) -> Self {
        let (threads, activity, memory, branches, sharing, samples) = Default::default();
        let tally = if needs.addresses { Tally::keeping_addresses() } else { Tally::default() };
        let unfiltered_samples = 0;
        Self {
            needs,
            unfiltered_samples,
            has_hidden_frames: false,
            tally,
            threads,
            activity,
            memory,
            branches,
            sharing,
            waits: WaitSums::default(),
            samples,
        }
    }

    /// Ends the pass.
    pub fn finish(mut self, unfiltered_samples: u64) -> Self {
        self.sharing.merge();
        Self { unfiltered_samples, ..self }
    }
}

impl SampleSink for Aggregates {
    fn accept(&mut self, profile: &Profile, samples: &[Sample]) -> io::Result<()> {
        let needs = self.needs;
        if needs.threads || profile.run.system_wide {
            for sample in samples {
                let key = (sample.event, sample.run, sample.thread);
                *self.threads.entry(key).or_default() += Cost::of(sample);
            }
        }
        let sinks: [(bool, &mut dyn SampleSink); _] = [
            (true, &mut self.tally),
            (needs.activity, &mut self.activity),
            (needs.memory, &mut self.memory),
            (needs.branches, &mut self.branches),
            (needs.sharing, &mut self.sharing),
            (needs.waits, &mut self.waits),
            (needs.samples, &mut self.samples),
        ];
        let mut needed = sinks.into_iter().filter(|(is_needed, _)| *is_needed);
        needed.try_for_each(|(_, sink)| sink.accept(profile, samples))
    }

    fn wants(&self, profile: &Profile) -> Wanted {
        let Needs { detail, callers, memory, branches, sharing, samples, .. } = self.needs;
        let is_only_tally = self.needs == Needs { detail, callers, ..Needs::default() };
        if branches || samples {
            Wanted::Operations
        } else if memory || sharing {
            Wanted::MemoryOperations
        } else if is_only_tally && !profile.run.system_wide {
            Wanted::Sums
        } else {
            Wanted::Samples
        }
    }

    fn accept_sums(&mut self, profile: &Profile, sums: &[StackSum]) {
        self.tally.accept_sums(profile, sums);
    }

    fn accept_branches(&mut self, profile: &Profile, branches: &[Branch]) {
        if self.needs.branches {
            self.branches.accept_branches(profile, branches);
        }
    }
}
