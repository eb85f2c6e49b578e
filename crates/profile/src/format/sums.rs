//! The chunk that says what a long recording's samples add up to, so that most reports need not
//! decode them.

use rustc_hash::FxHashMap;

use super::samples::Ids;
use super::tables::entries;
use super::varint;
use crate::{EventId, Sample, StackId, StackSum, TableId};

/// Fewer samples than this are read in a few milliseconds.
pub const LEAST_SAMPLES: u64 = 1 << 16;

/// The number and weight of the samples so far, for each event and stack.
#[derive(Default)]
pub struct Sums(FxHashMap<(EventId, StackId), (u64, u64)>);

impl Sums {
    pub fn add(&mut self, samples: &[Sample]) {
        for sample in samples {
            let (count, weight) = self.0.entry((sample.event, sample.stack)).or_default();
            (*count, *weight) = (*count + 1, weight.saturating_add(sample.weight));
        }
    }

    /// The number of entries, and the payload.
    pub fn encode(&self) -> (usize, Vec<u8>) {
        let mut sorted = Vec::from_iter(self.0.iter().map(|(&key, &sum)| (key, sum)));
        sorted.sort_unstable();
        let (mut out, mut last_stack) = (Vec::new(), 0);
        for ((event, stack), (samples, weight)) in sorted {
            varint::put(&mut out, event.index() as u64);
            varint::put_step(&mut out, &mut last_stack, stack.index() as u64);
            varint::put(&mut out, samples);
            varint::put(&mut out, weight);
        }
        (self.0.len(), out)
    }
}

/// `None` unless every event and stack is known, and there are `stored` samples in all.
pub fn decode(payload: &[u8], most: usize, ids: &Ids, stored: u64) -> Option<Vec<StackSum>> {
    let mut last_stack = 0;
    let sums = entries(payload, most, |cursor| {
        Some(StackSum {
            event: ids.events.get(cursor.number()?)?,
            stack: ids.stacks.get(cursor.step(&mut last_stack)?)?,
            samples: cursor.number()?,
            weight: cursor.number()?,
        })
    })?;
    let total = sums.iter().try_fold(0u64, |total, sum| total.checked_add(sum.samples))?;
    (total == stored).then_some(sums)
}
