//! What receives samples.

use std::io;

use crate::operation::{Class, Kind};
use crate::{Branch, EventId, Profile, Sample, StackId};

/// How much of the samples a sink looks at. A source may leave out the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wanted {
    /// Only what they add up to, for each event and stack.
    Sums,
    /// Each one, without its operation.
    Samples,
    /// Each one, with the operations of loads and stores.
    MemoryOperations,
    /// Each one, whole.
    #[default]
    Operations,
}

impl Wanted {
    /// Whether that includes an operation of this `kind`.
    #[inline]
    pub fn includes(self, kind: Option<Kind>) -> bool {
        self == Self::Operations
            || self == Self::MemoryOperations && kind.is_some_and(|it| it.class == Class::Memory)
    }
}

/// Some samples of one event and stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackSum {
    /// Their event.
    pub event: EventId,
    /// Their stack.
    pub stack: StackId,
    /// How many they are.
    pub samples: u64,
    /// The sum of their weights.
    pub weight: u64,
}

/// Receives samples in batches, so that no one need hold them all.
pub trait SampleSink: Send {
    /// Takes `samples`, whose IDs all name entries of `profile`. A source may pass an empty batch
    /// to say that the profile itself has changed.
    fn accept(&mut self, profile: &Profile, samples: &[Sample]) -> io::Result<()>;

    /// Takes branch records that a filter keeps, though it drops their sample.
    fn accept_branches(&mut self, _profile: &Profile, _branches: &[Branch]) {}

    /// How much it looks at of the samples of `profile`.
    fn wants(&self, _profile: &Profile) -> Wanted {
        Wanted::Operations
    }

    /// Takes sums in place of some samples. Only a sink that wants [`Wanted::Sums`] is given any.
    fn accept_sums(&mut self, _profile: &Profile, _sums: &[StackSum]) {}
}

impl SampleSink for Vec<Sample> {
    fn accept(&mut self, _: &Profile, samples: &[Sample]) -> io::Result<()> {
        self.extend_from_slice(samples);
        Ok(())
    }
}
