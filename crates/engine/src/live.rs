//! Profiles of a run that is still being recorded.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use wperf_analysis::{Aggregates, Filter, Filtered, Needs};
use wperf_profile::{Profile as Model, Sample, SampleSink};

use crate::error::{Error, Result};
use crate::input::Input;
use crate::profile::Profile;
use crate::record::Progress;
use crate::symbols::Symbols;

const REFRESH: Duration = Duration::from_secs(1);
/// A sample loses half of its weight in this many nanoseconds.
const HALF_LIFE: u64 = 2_000_000_000;
/// An older sample would have under a thousandth of its weight, and is forgotten.
const MAX_AGE: u64 = 10 * HALF_LIFE;

/// The recent samples of a running [`record`](crate::record()).
pub struct RecentSamples {
    samples: VecDeque<Sample>,
    next_refresh: Instant,
    last_arrival: Instant,
}

/// The recent samples at one moment, the newest weighing most.
pub struct LiveSnapshot {
    model: Model,
    samples: Vec<Sample>,
}

impl Default for RecentSamples {
    fn default() -> Self {
        Self {
            samples: VecDeque::new(),
            next_refresh: Instant::now(),
            last_arrival: Instant::now(),
        }
    }
}

impl RecentSamples {
    /// Takes the samples of `progress`, and gives a snapshot about once a second. This is quick, so
    /// that it can be called while recording. [`LiveSnapshot::open`] is for another thread.
    pub fn add(&mut self, progress: Progress) -> Option<LiveSnapshot> {
        let Progress::Sampling { batch: (model, samples), .. } = progress else { return None };
        self.samples.extend(samples.iter().cloned());
        if !samples.is_empty() {
            self.last_arrival = Instant::now();
        }
        if Instant::now() < self.next_refresh {
            return None;
        }
        // The first samples are shown as soon as there are any.
        self.next_refresh =
            Instant::now() + if self.samples.is_empty() { REFRESH / 10 } else { REFRESH };
        // Ages count from the newest sample, so a program that pauses keeps its picture a while.
        let newest = self.samples.iter().filter_map(|sample| sample.time).max().unwrap_or(0);
        let age = |sample: &Sample| newest - sample.time.unwrap_or(newest);
        let pause = self.last_arrival.elapsed().as_nanos() as u64;
        self.samples.retain(|sample| age(sample).saturating_add(pause) < MAX_AGE);
        let samples = self
            .samples
            .iter()
            .map(|it| Sample { weight: decayed(it.weight, age(it)), ..it.clone() });
        Some(LiveSnapshot { model: model.clone(), samples: samples.collect() })
    }
}

/// Weights are scaled up, so that even one of 1 can decay. Only their shares mean anything.
fn decayed(weight: u64, age: u64) -> u64 {
    (weight as f64 * ((MAX_AGE - age) as f64 / HALF_LIFE as f64).exp2()) as u64
}

impl LiveSnapshot {
    /// Like [`open_for`](crate::open_for). `symbols` should be those that the run was given.
    pub fn open(self, symbols: &Symbols, filter: &Filter, needs: Needs) -> Result<Profile> {
        let Self { mut model, samples } = self;
        // The weights of waits are no longer times, so they say nothing of a thread's states.
        model.thread_spans.clear();
        wperf_symbols::symbolize(&mut model, &symbols.locator, needs.detail);
        let mut aggregates = Aggregates::new(needs);
        let mut filtered = Filtered::new(filter, &mut aggregates);
        filtered.accept(&model, &samples).map_err(|cause| Error::Backend(cause.into()))?;
        let input = Input { symbols: symbols.clone(), ..Input::default() };
        Profile::new(model, input, filter.clone(), aggregates.finish(samples.len() as u64))
    }
}

#[test]
fn a_sample_loses_half_its_weight_in_each_half_life() {
    assert_eq!([0, HALF_LIFE, 2 * HALF_LIFE].map(|age| decayed(1, age)), [1024, 512, 256]);
}

#[test]
fn samples_are_forgotten_though_no_more_come() {
    let mut model = Model::default();
    let event = model.events.intern(wperf_profile::Event::named("cycle"));
    let sample = model.sample_at(event, &Default::default(), wperf_profile::RuntimeAddress(1));
    let kept = |seconds| {
        let last_arrival = Instant::now().checked_sub(Duration::from_secs(seconds)).unwrap();
        let samples = [sample.clone()].into();
        let mut recent = RecentSamples { samples, last_arrival, ..RecentSamples::default() };
        let progress = Progress::Sampling { samples: 1, dropped: 0, batch: (&model, &[]) };
        recent.add(progress).unwrap().samples.len()
    };
    assert_eq!([kept(1), kept(21)], [1, 0]);
}
