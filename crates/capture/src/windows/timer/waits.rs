//! Waits from the timer's samples. A thread that is in a system call with no core is taken to be
//! waiting.

use std::io;

use rustc_hash::FxHashMap;
use wperf_profile::{IndexSort, WaitKind};
use wperf_trace::{RawSample, Scheduling, Space, TraceEvent, Tracker};

use crate::sampling::Tick;
use crate::windows::Probe;

/// The state of each thread at its last sample.
pub struct ThreadWaits {
    /// Whether the system says which threads are in a call. Wine does not.
    knows_calls: bool,
    /// By thread: when it was last seen, and its registers and stack if it was waiting.
    last: FxHashMap<u32, (u64, Option<Place>)>,
}

type Place = (u64, u64, Vec<u8>);

impl ThreadWaits {
    pub fn new(knows_calls: bool) -> Self {
        Self { knows_calls, last: FxHashMap::default() }
    }

    /// Takes a sample whose weight is its thread's share of the cores since the last tick.
    pub fn take(
        &mut self,
        sample: &RawSample,
        probe: &Probe,
        tracker: &mut Tracker,
    ) -> io::Result<()> {
        let (Some(task), Some(time)) = (sample.task, sample.time) else { return Ok(()) };
        tracker.reach(time)?;
        let is_in_call_stub = || {
            let found = tracker.resolve(Space::Process(task.pid), sample.address);
            let name = found.map_or("", |(module, _)| tracker.profile.modules[module].name());
            ["ntdll.dll", "win32u.dll"].iter().any(|stubs| name.eq_ignore_ascii_case(stubs))
        };
        let is_waiting = probe.is_waiting() || !self.knows_calls && is_in_call_stub();
        let first = (time.saturating_sub(sample.weight), None);
        let (seen, place) = self.last.entry(task.tid).or_insert(first);
        let interval = time.saturating_sub(std::mem::replace(seen, time));
        let now = is_waiting.then(|| (probe.registers.pc, probe.registers.sp, probe.stack.clone()));
        if is_waiting && *place == now {
            return Ok(());
        }
        let on_cpu = if is_waiting { 0 } else { sample.weight.min(interval) };
        let was_waiting = std::mem::replace(place, now).is_some();
        // Reports tell the kind from the names on the stack.
        let wait = is_waiting.then_some((WaitKind::Unknown, ""));
        let tick = Tick { on_cpu, runnable: interval - on_cpu, was_waiting, wait };
        tick.emit(&RawSample { weight: interval, ..*sample }, tracker)?;
        // The samples leave out time in the kernel.
        let is_in_own_code = !is_waiting && !probe.in_system_call;
        if is_in_own_code { tracker.apply(TraceEvent::Sample(sample)) } else { Ok(()) }
    }

    /// Ends a thread as of its last sample.
    pub fn end(&mut self, tid: u32, tracker: &mut Tracker) -> io::Result<()> {
        let Some((time, _)) = self.last.remove(&tid) else { return Ok(()) };
        tracker.apply(TraceEvent::Scheduling(Scheduling::End { tid, time }))
    }

    pub fn finish(&mut self, tracker: &mut Tracker) -> io::Result<()> {
        let mut tids = Vec::from_iter(self.last.keys().copied());
        tids.index_sort();
        tids.into_iter().try_for_each(|tid| self.end(tid, tracker))
    }
}
