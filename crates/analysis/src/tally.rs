//! The one pass over the samples that the views share.

use std::borrow::Cow;
use std::io;

use rustc_hash::FxHashMap;
use wperf_profile::{
    Caller, EventId, EventKind, FrameId, IndexSort, Profile, Rate, RuntimeAddress, Sample,
    SampleSink, StackId, StackSum, TableId, WeightUnit,
};

use crate::Cost;
use crate::stack_costs::{self, StackCosts};

/// How many events get [`StackCosts::Dense`].
const DENSE_EVENTS: usize = 4;
const SPE_EVENT: &str = "arm_spe";

/// The cost of each distinct stack, for each event.
#[derive(Debug, Default)]
pub struct Tally {
    events: Vec<EventTally>,
    keeps_addresses: bool,
}

/// The cost of each distinct stack of one event.
#[derive(Clone, Debug)]
pub struct EventTally {
    /// The event.
    pub event: EventId,
    /// All of its samples.
    pub total: Cost,
    /// Its samples by stack.
    pub stacks: StackCosts,
    /// How many samples each run-time address has, if [`Tally::keeping_addresses`] asked for it.
    pub addresses: FxHashMap<(RuntimeAddress, FrameId), u64>,
}

/// An event as the user asked for it: for SPE, all of its groups.
#[derive(Debug)]
pub struct WholeEvent<'p> {
    /// Its name.
    pub name: &'p str,
    /// The profile's events that make it up.
    pub parts: Vec<EventId>,
    /// Their samples, under the ID of the first.
    pub tally: Cow<'p, EventTally>,
}

impl Tally {
    /// A tally that also counts run-time addresses, which differ from process to process.
    pub fn keeping_addresses() -> Self {
        Self { keeps_addresses: true, ..Self::default() }
    }

    /// The events that have samples, in WindowsPerf's order: cycles, then by number.
    pub fn events(&self, profile: &Profile) -> Vec<&EventTally> {
        let mut events: Vec<_> = self.events.iter().filter(|each| each.total.samples > 0).collect();
        events.index_sort_by_key(|each| {
            let event = &profile.events[each.event];
            (event.name != "cycle", event.code.unwrap_or(u64::MAX))
        });
        events
    }

    /// The same as [`Self::events`], each as a whole of one part.
    pub fn split_events<'p>(&'p self, profile: &'p Profile) -> Vec<WholeEvent<'p>> {
        let alone = |part: &'p EventTally| WholeEvent {
            name: &profile.events[part.event].name,
            parts: vec![part.event],
            tally: Cow::Borrowed(part),
        };
        self.events(profile).into_iter().map(alone).collect()
    }

    /// The same as [`Self::events`], but with all of SPE's groups as one event.
    pub fn whole_events<'p>(&'p self, profile: &'p Profile) -> Vec<WholeEvent<'p>> {
        let mut whole: Vec<WholeEvent> = Vec::new();
        for part in self.split_events(profile) {
            if profile.events[part.tally.event].kind != EventKind::Spe {
                whole.push(part);
            } else if let Some(spe) = whole.iter_mut().find(|whole| whole.name == SPE_EVENT) {
                spe.parts.push(part.tally.event);
                spe.tally.to_mut().add(&part.tally);
            } else {
                whole.push(WholeEvent { name: SPE_EVENT, ..part });
            }
        }
        whole
    }

    /// Gives the cost of each stack to the one that stands at its index in `moved`.
    pub(crate) fn move_stacks(&mut self, moved: &[StackId]) {
        for event in &mut self.events {
            let old = event.stacks.take();
            old.iter().for_each(|(stack, cost)| event.stacks.add(moved[stack.index()], cost));
        }
    }

    /// The number of samples of all events.
    pub fn sample_count(&self) -> u64 {
        self.events.iter().map(|event| event.total.samples).sum()
    }

    fn add_new_events(&mut self, profile: &Profile) {
        let known = self.events.len();
        self.events.extend((known..profile.events.len()).map(|index| EventTally {
            event: EventId::from_index(index),
            total: Cost::default(),
            stacks: match index {
                0..DENSE_EVENTS => StackCosts::Dense(Vec::new()),
                _ => StackCosts::Sparse(FxHashMap::default()),
            },
            addresses: FxHashMap::default(),
        }));
    }
}

impl SampleSink for Tally {
    fn accept_sums(&mut self, profile: &Profile, sums: &[StackSum]) {
        self.add_new_events(profile);
        for &StackSum { event, stack, samples, weight } in sums {
            let event = &mut self.events[event.index()];
            event.total += Cost { weight, samples };
            event.stacks.add(stack, Cost { weight, samples });
        }
    }

    fn accept(&mut self, profile: &Profile, samples: &[Sample]) -> io::Result<()> {
        self.add_new_events(profile);
        for sample in samples {
            let event = &mut self.events[sample.event.index()];
            event.total += Cost::of(sample);
            event.stacks.add(sample.stack, Cost::of(sample));
            if self.keeps_addresses
                && let Some(address) = profile.address_of(sample)
            {
                let frame = profile.stacks[sample.stack].frame;
                *event.addresses.entry((address, frame)).or_default() += 1;
            }
        }
        Ok(())
    }
}

impl EventTally {
    fn add(&mut self, other: &Self) {
        self.total += other.total;
        other.stacks.iter().for_each(|(stack, cost)| self.stacks.add(stack, cost));
        for (&address, samples) in &other.addresses {
            *self.addresses.entry(address).or_default() += samples;
        }
    }

    /// The cost of each sampled frame, in the order of the profile's table.
    pub fn leaves(&self, profile: &Profile) -> Vec<(FrameId, Cost)> {
        let mut leaves = vec![Cost::default(); profile.frames.len()];
        for (stack, cost) in self.stacks.iter() {
            leaves[profile.stacks[stack].frame.index()] += cost;
        }
        stack_costs::sampled(&leaves).collect()
    }

    /// Whether some set of stacks has a share of the samples that is two points off its share by weight.
    pub fn has_uneven_weights(&self) -> bool {
        let excess = |cost: Cost| {
            100.0 * cost.samples as f64 / self.total.samples as f64 - cost.percent_of(self.total)
        };
        self.stacks.iter().map(|(_, cost)| excess(cost).max(0.0)).sum::<f64>() > 2.0
    }

    /// The period that was asked for, else the mean period, else 0.
    pub fn period(&self, profile: &Profile) -> u64 {
        let event = &profile.events[self.event];
        match event.rate {
            _ if event.kind == EventKind::Spe => 0,
            Rate::Period(period) => period,
            _ if event.unit == WeightUnit::Samples => 0,
            _ => (self.total.weight as f64 / self.total.samples.max(1) as f64).round() as u64,
        }
    }
}

/// For each stack of `profile`, whether its outermost callers are missing.
pub(crate) fn cut_stacks(profile: &Profile) -> Vec<bool> {
    let mut is_cut = Vec::with_capacity(profile.stacks.len());
    for (_, stack) in profile.stacks.iter() {
        is_cut.push(match stack.caller {
            Caller::Root => false,
            Caller::Cut => true,
            Caller::Stack(caller) => is_cut[caller.index()],
        });
    }
    is_cut
}
