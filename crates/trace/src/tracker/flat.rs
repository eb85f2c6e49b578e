//! Runs of samples that have no callers, which are most of what a function table reads.
//!
//! Looking up a sampled address mostly waits for memory. Done for many samples in a loop of its
//! own, those waits overlap.

use std::io;

use wperf_profile::{
    AddressSpace, Caller, Frame, Operation, Role, RuntimeAddress, Sample, StackId, ThreadId,
};

use super::Tracker;
use crate::event::{FlatSample, RawSample};
use crate::stacks::SampleSpaces;

/// What is known of each sample of a run between its steps. It is kept for its allocations.
#[derive(Default)]
pub(super) struct FlatRun {
    targets: Vec<FlatSample>,
    places: Vec<(Frame, Option<ThreadId>)>,
    stacks: Vec<StackId>,
}

impl Tracker<'_> {
    /// A copy of `operation` for [`Self::flat_samples`], in an allocation that is used again.
    #[inline(always)]
    pub fn boxed(&mut self, operation: &Operation) -> Box<Operation> {
        self.batch.boxed(operation)
    }

    /// The same as [`TraceEvent::FlatSamples`](crate::TraceEvent), but it takes `operations`, which
    /// are those of the first samples.
    #[inline(never)]
    pub fn flat_samples(
        &mut self,
        samples: &[FlatSample],
        operations: &mut Vec<Option<Box<Operation>>>,
    ) -> io::Result<()> {
        if self.stacks.namer.as_ref().is_some_and(|namer| !namer.is_idle()) {
            let mut operations = operations.drain(..);
            return samples.iter().try_for_each(|sample| {
                self.sample(&RawSample {
                    operation: operations.next().flatten().as_deref(),
                    ..sample.to_raw()
                })
            });
        }
        let mut run = std::mem::take(&mut self.flat_run);
        // Only frames get names, and the view of branches needs those of the targets.
        run.targets.clear();
        run.targets.extend(samples.iter().zip(&*operations).filter_map(|(sample, operation)| {
            Some(FlatSample {
                address: RuntimeAddress(operation.as_ref()?.branch_target?),
                ..*sample
            })
        }));
        run.places.clear();
        for samples in [samples, &run.targets] {
            for of_thread in samples.chunk_by(|one, next| one.task == next.task) {
                self.place(of_thread, &mut run.places);
            }
        }
        if self.is_summing {
            self.sum_flat(samples, &run.places);
            self.flat_run = run;
            return Ok(());
        }
        run.stacks.clear();
        let Self { profile, stacks, .. } = self;
        let intern = |&(leaf, _): &_| stacks.interner.intern_leaf(profile, Caller::Root, leaf);
        run.stacks.extend(run.places.iter().map(intern));

        let mut operations = operations.drain(..);
        for ((flat, &(leaf, thread)), &stack) in samples.iter().zip(&run.places).zip(&run.stacks) {
            let sample = Sample {
                load_bias: flat.address.0.wrapping_sub(leaf.offset.0),
                thread,
                core: flat.core,
                time: flat.time.map(|time| self.since_origin(time)),
                weight: flat.weight,
                operation: operations.next().flatten(),
                ..Sample::new(flat.event, stack)
            };
            self.batch.push(self.profile, sample)?;
        }
        self.flat_run = run;
        Ok(())
    }

    /// Adds the frame and the thread of each of `samples`, which are all of one task.
    #[inline(always)]
    fn place(&mut self, samples: &[FlatSample], places: &mut Vec<(Frame, Option<ThreadId>)>) {
        let Self { profile, tasks, kernel, unattributed, .. } = self;
        let first = places.len();
        let mut add = |user: &AddressSpace| {
            let spaces = SampleSpaces { user, kernel };
            for sample in samples {
                places.push((spaces.frame(sample.mode, sample.address, Role::Sampled), None));
            }
        };
        let Some(task) = samples[0].task else { return add(unattributed) };
        let (thread, ()) = tasks.with_thread(profile, task, |_, _, process| add(&process.space));
        places[first..].iter_mut().for_each(|place| place.1 = Some(thread));
    }
}
