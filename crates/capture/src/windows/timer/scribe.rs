//! Samples from the timer's sightings.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use wperf_profile::unwind::{StackCopy, Unwinder};
use wperf_profile::{AddressSpace, EventId, Role, RuntimeAddress, Sample, Thread, ThreadId};

use super::ticker::{Roster, Sighting, Tracked};
use crate::windows::watch::{Scene, Scribe};

/// The most sightings to hold back for a process whose modules cannot be listed yet.
const PATIENCE: usize = 256;

/// Keeps the roster up to date, and gives each sighting its modules, thread and callers.
pub struct TimerScribe<'a> {
    pub roster: &'a Roster,
    pub event: EventId,
    /// The one core that the target is pinned to.
    pub core: Option<u32>,
    pub unwinder: Option<Box<dyn Unwinder>>,
    pub waiting: VecDeque<Sighting>,
}

impl Scribe for TimerScribe<'_> {
    type Message = Sighting;

    fn take(&mut self, scene: &mut Scene<'_>, sightings: Vec<Sighting>) {
        let place =
            |seen: &Sighting| (Some(seen.of.process.id()), RuntimeAddress(seen.probe.registers.pc));
        scene.look_up(sightings.iter().map(place));
        self.waiting.extend(sightings);
        self.call_roll(scene);
        let is_starting = |seen: &Sighting| {
            let pid = seen.of.process.id();
            scene.spaces.of(pid).is_none() && scene.processes.iter().any(|alive| alive.id() == pid)
        };
        let ready = self.waiting.iter().position(is_starting).unwrap_or(self.waiting.len());
        self.write(scene, ready.max(self.waiting.len().saturating_sub(PATIENCE)));
    }

    fn finish(&mut self, scene: &mut Scene<'_>) {
        self.write(scene, self.waiting.len());
    }
}

impl TimerScribe<'_> {
    fn call_roll(&self, scene: &mut Scene<'_>) {
        let before = self.roster.get();
        let known: FxHashMap<u32, &Arc<Tracked>> =
            before.iter().map(|tracked| (tracked.thread.id(), tracked)).collect();
        let threads = scene.processes.iter().flat_map(|process| {
            process.threads().into_iter().map(|thread| match known.get(&thread.id()) {
                Some(&tracked) => tracked.clone(),
                None => Arc::new(Tracked::new(process.clone(), thread)),
            })
        });
        self.roster.set(threads.collect());
        // The sightings of a process that has just ended still need its modules.
        let processes = &scene.processes;
        scene.spaces.retain(|pid| {
            processes.iter().any(|process| process.id() == pid)
                || before.iter().any(|tracked| tracked.process.id() == pid)
                || self.waiting.iter().any(|seen| seen.of.process.id() == pid)
        });
    }

    fn write(&mut self, scene: &mut Scene<'_>, count: usize) {
        let Scene { profile, spaces, samples, .. } = scene;
        let (nowhere, mut callers) = (AddressSpace::default(), Vec::new());
        let mut threads = FxHashMap::<u32, ThreadId>::default();
        for Sighting { of, probe, time, weight } in self.waiting.drain(..count) {
            let space = spaces.of(of.process.id()).unwrap_or(&nowhere);
            let address = RuntimeAddress(probe.registers.pc);
            let leaf = space.frame(address, Role::Sampled);
            callers.clear();
            let (arch, registers) = (profile.run.host.arch, probe.registers);
            let copy = StackCopy { arch, registers, bytes: &probe.stack };
            let end = (self.unwinder.as_mut()).map_or(wperf_profile::StackEnd::Root, |unwinder| {
                unwinder.unwind(profile, space, copy, &mut callers)
            });
            let thread = threads
                .entry(of.thread.id())
                .or_insert_with(|| profile.threads.intern(describe(&of)));
            samples.push(Sample {
                load_bias: address.0.wrapping_sub(leaf.offset.0),
                thread: Some(*thread),
                core: self.core,
                time: Some(time.as_nanos() as u64),
                weight: weight.as_nanos() as u64,
                ..Sample::new(self.event, profile.intern_stack(leaf, &callers, end))
            });
        }
    }
}

fn describe(Tracked { process, thread, .. }: &Tracked) -> Thread {
    Thread {
        pid: process.id(),
        tid: thread.id(),
        name: thread.name(),
        process_name: process.name().into(),
    }
}
