//! Passing the sink sums in place of samples.

use wperf_profile::{Caller, Frame, Role, StackSum, ThreadId, Wanted};

use super::Tracker;
use crate::event::{FlatSample, RawSample};
use crate::stacks::SampleSpaces;

impl Tracker<'_> {
    /// Sums the samples if the sink wants only sums, which is much quicker. Threads then have no
    /// last stack, so the source must repeat no sample.
    pub fn enable_sums(&mut self) {
        self.is_summing = self.wanted() == Wanted::Sums;
    }

    #[inline(always)]
    pub(super) fn sum(&mut self, sample: &RawSample) {
        let Self { profile, tasks, kernel, unattributed, stacks, .. } = self;
        let mut split = |profile: &mut _, user: &_| {
            stacks.split(profile, SampleSpaces { user, kernel }, sample)
        };
        let (caller, leaf) = match sample.task {
            Some(task) => {
                tasks.with_thread(profile, task, |profile, _, it| split(profile, &it.space)).1
            }
            None => split(profile, unattributed),
        };
        let &RawSample { event, weight, .. } = sample;
        if leaf.role == Role::Sampled {
            self.sums.add(event, caller, leaf, weight);
        } else {
            let stack = self.profile.push_frame(caller, leaf);
            self.batch.pass_sums(self.profile, &[StackSum { event, stack, samples: 1, weight }]);
        }
        self.note_summed(sample.time);
    }

    /// `places` are parallel to `samples`.
    #[inline(always)]
    pub(super) fn sum_flat(
        &mut self,
        samples: &[FlatSample],
        places: &[(Frame, Option<ThreadId>)],
    ) {
        for (sample, &(leaf, _)) in samples.iter().zip(places) {
            self.sums.add(sample.event, Caller::Root, leaf, sample.weight);
            self.note_summed(sample.time);
        }
    }

    #[inline(always)]
    fn note_summed(&mut self, time: Option<u64>) {
        if let Some(time) = time {
            self.since_origin(time);
        }
        if self.sums.is_due() {
            self.pass_sums();
        }
    }

    #[cold]
    pub(super) fn pass_sums(&mut self) {
        if self.is_summing {
            let sums = self.sums.take(self.profile);
            self.batch.pass_sums(self.profile, &sums);
        }
    }
}
