//! Passes samples on in batches, and reuses their allocations.

use std::io;

use wperf_profile::{Operation, Profile, Sample, SampleSink, StackSum, Wanted};

pub(crate) struct SampleBatch<'s> {
    sink: &'s mut dyn SampleSink,
    samples: Vec<Sample>,
    max_len: usize,
    #[expect(clippy::vec_box, reason = "the allocations are what is kept")]
    spare_boxes: Vec<Box<Operation>>,
}

impl<'s> SampleBatch<'s> {
    pub fn new(sink: &'s mut dyn SampleSink, max_len: usize) -> Self {
        Self { sink, samples: Vec::new(), max_len, spare_boxes: Vec::new() }
    }

    /// A boxed copy of `operation`. Allocating for each of millions of SPE records is slow.
    #[inline(always)]
    pub fn boxed(&mut self, operation: &Operation) -> Box<Operation> {
        let mut boxed = self.spare_boxes.pop().unwrap_or_default();
        *boxed = operation.clone();
        boxed
    }

    #[inline(always)]
    pub fn push(&mut self, profile: &Profile, sample: Sample) -> io::Result<()> {
        if self.samples.len() >= self.max_len {
            self.flush(profile)?;
        }
        self.samples.push(sample);
        Ok(())
    }

    pub fn wants(&self, profile: &Profile) -> Wanted {
        self.sink.wants(profile)
    }

    pub fn pass_sums(&mut self, profile: &Profile, sums: &[StackSum]) {
        self.sink.accept_sums(profile, sums);
    }

    /// The sample that was just pushed.
    pub fn last_mut(&mut self) -> Option<&mut Sample> {
        self.samples.last_mut()
    }

    pub fn flush(&mut self, profile: &Profile) -> io::Result<()> {
        self.sink.accept(profile, &self.samples)?;
        let boxes = self.samples.iter_mut().filter_map(|sample| sample.operation.take());
        self.spare_boxes.extend(boxes);
        self.samples.clear();
        Ok(())
    }
}
