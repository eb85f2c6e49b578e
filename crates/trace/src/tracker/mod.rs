//! Turns trace events into the model.

mod branches;
mod flat;
mod scheduling;
mod sums;

use std::io;

use rustc_hash::FxHashMap;
use wperf_profile::unwind::Unwinder;
use wperf_profile::{
    AddressSpace, EventId, Module, ModuleId, ModuleOffset, Placement, Profile, RuntimeAddress,
    Sample, SampleSink, ThreadId, Wanted,
};

use self::flat::FlatRun;
use crate::batch::SampleBatch;
use crate::call_sums::CallSums;
use crate::event::{Loss, Mapping, RawSample, Space, Task, TraceEvent};
use crate::generated::CodeNamer;
use crate::placeholders::{Placeholder, Placeholders};
use crate::stacks::{SampleSpaces, SampledStack, StackBuilder};
use crate::tasks::Tasks;
use crate::waits::Waits;

/// Samples for each call of an importer's sink: few enough to stay in the cache.
const IMPORT_BATCH: usize = 1024;
/// The most samples that a live run holds. Each batch is a write to the recording.
const LIVE_BATCH: usize = 16_384;

/// What is mapped where and who is running, as of the last event. It fills a profile's tables, and
/// passes the samples to a sink.
pub struct Tracker<'a> {
    /// The profile. A source adds its sampled events, the facts of the run and its warnings here.
    pub profile: &'a mut Profile,
    tasks: Tasks,
    kernel: AddressSpace,
    unattributed: AddressSpace,
    running: FxHashMap<u32, Task>,
    stacks: StackBuilder,
    placeholders: Placeholders,
    waits: Waits,
    off_cpu: Option<EventId>,
    batch: SampleBatch<'a>,
    flat_run: FlatRun,
    /// Whether samples go into `sums`.
    is_summing: bool,
    sums: CallSums,
    /// The time that samples count from, and that of the latest.
    span: Option<(u64, u64)>,
    ended_threads: u64,
}

impl<'a> Tracker<'a> {
    /// A tracker for an importer.
    pub fn for_import(profile: &'a mut Profile, sink: &'a mut dyn SampleSink) -> Self {
        Self::new(profile, SampleBatch::new(sink, IMPORT_BATCH))
    }

    /// A tracker for a back end, which calls [`Self::flush`] at intervals.
    pub fn for_capture(profile: &'a mut Profile, sink: &'a mut dyn SampleSink) -> Self {
        Self::new(profile, SampleBatch::new(sink, LIVE_BATCH))
    }

    fn new(profile: &'a mut Profile, batch: SampleBatch<'a>) -> Self {
        let (tasks, kernel, unattributed, running, stacks, span) = Default::default();
        let (placeholders, waits, off_cpu, flat_run, is_summing, sums) = Default::default();
        Self {
            profile,
            tasks,
            kernel,
            unattributed,
            running,
            stacks,
            placeholders,
            waits,
            off_cpu,
            batch,
            flat_run,
            is_summing,
            sums,
            span,
            ended_threads: 0,
        }
    }

    /// Has `unwinder` walk the copies of stacks. Without one, such stacks are cut.
    pub fn set_unwinder(&mut self, unwinder: Box<dyn Unwinder>) {
        self.stacks.unwinder = Some(unwinder);
    }

    /// Has `namer` name generated code. The source then calls [`Self::finish_names`] at its end.
    pub fn set_code_namer(&mut self, namer: Box<dyn CodeNamer>) {
        self.stacks.namer = Some(namer);
    }

    /// Gives generated code its final symbols. No sample may follow.
    pub fn finish_names(&mut self) {
        self.pass_sums();
        if let Some(mut namer) = self.stacks.namer.take() {
            namer.finish(self.profile);
        }
    }

    /// Takes the next event. It fails only if the sink does.
    #[inline(always)]
    pub fn apply(&mut self, event: TraceEvent) -> io::Result<()> {
        match event {
            TraceEvent::Sample(sample) if self.is_summing => self.sum(sample),
            TraceEvent::Sample(sample) => return self.sample(sample),
            TraceEvent::SampleWithBranches(sample, branches) => {
                return self.sample_with_branches(sample, branches);
            }
            TraceEvent::FlatSamples(samples) => return self.flat_samples(samples, &mut Vec::new()),
            TraceEvent::RepeatedSample(sample) => return self.repeat(sample),
            TraceEvent::SampleWithStack(sample, stack) => return self.with_stack(sample, stack),
            TraceEvent::KernelSample(sample) => {
                return self.with_placeholder(sample, Placeholder::InKernel);
            }
            TraceEvent::UnreadSample(sample) => {
                return self.with_placeholder(sample, Placeholder::NotSampled);
            }
            TraceEvent::Scheduling(event) => return self.schedule(event),
            TraceEvent::Begin(time) => self.span = Some((time, time)),
            TraceEvent::Map(mapping) => self.map(mapping),
            TraceEvent::MapAnonymous(mapping) => self.map_anonymous(mapping),
            TraceEvent::PinModules(pid) => self.tasks.pin_modules(pid),
            TraceEvent::MapKernel(module) => self.map_kernel(module),
            TraceEvent::Unmap { space, start, len } => self.space_mut(space).unmap(start, len),
            TraceEvent::Fork { child, parent } => {
                if child.pid != parent.pid {
                    self.restart_names(child.pid);
                }
                self.tasks.fork(child, parent);
            }
            TraceEvent::Exec(pid) => {
                self.restart_names(pid);
                self.tasks.exec(pid);
            }
            TraceEvent::ProcessName(pid, name) => self.tasks.name_process(pid, name),
            TraceEvent::CommandLine(pid, words) => self.tasks.set_command(pid, words),
            TraceEvent::ThreadName(task, name) => self.tasks.name_thread(task, name),
            TraceEvent::ThreadExit(tid) => {
                self.ended_threads += 1;
                self.tasks.exit(tid);
            }
            TraceEvent::Switch { core, next } => _ = self.running.insert(core, next),
            TraceEvent::Lost(loss) => self.count(loss),
        }
        Ok(())
    }

    /// How many threads have ended.
    pub fn ended_threads(&self) -> u64 {
        self.ended_threads
    }

    /// Passes on the samples that are held. With none, the sink still sees the profile.
    pub fn flush(&mut self) -> io::Result<()> {
        self.pass_sums();
        if let Some(namer) = &mut self.stacks.namer {
            namer.flush(self.profile);
        }
        self.batch.flush(self.profile)
    }

    /// How much the sink looks at of the samples.
    pub fn wanted(&self) -> Wanted {
        self.batch.wants(self.profile)
    }

    /// The module at `address`, and the place in it.
    pub fn resolve(
        &self,
        space: Space,
        address: RuntimeAddress,
    ) -> Option<(ModuleId, ModuleOffset)> {
        match space {
            Space::Process(pid) => self.tasks.space(pid)?.resolve(address),
            Space::Kernel => self.kernel.resolve(address),
            Space::Unattributed => self.unattributed.resolve(address),
        }
    }

    /// The thread that last began to run on `core`.
    pub fn running_on(&self, core: u32) -> Option<Task> {
        self.running.get(&core).copied()
    }

    /// The stack of the last sample of `task`.
    pub fn last_stack(&mut self, task: Task) -> Option<SampledStack> {
        self.tasks.with_thread(self.profile, task, |_, thread, _| thread.last_stack).1
    }

    /// The process that a thread belongs to.
    pub fn pid_of(&self, tid: u32) -> Option<u32> {
        self.tasks.pid_of(tid)
    }

    /// The time that samples count from, and that of the latest, on the source's clock.
    pub fn time_span(&self) -> Option<(u64, u64)> {
        self.span
    }

    fn space_mut(&mut self, space: Space) -> &mut AddressSpace {
        match space {
            Space::Process(pid) => self.tasks.space_mut(pid),
            Space::Kernel => &mut self.kernel,
            Space::Unattributed => &mut self.unattributed,
        }
    }

    fn restart_names(&mut self, pid: u32) {
        if let Some(namer) = &mut self.stacks.namer {
            namer.restart(pid);
        }
    }

    fn map(&mut self, mapping: Mapping) {
        if let Some(namer) = &mut self.stacks.namer {
            namer.map(&mapping, self.profile);
        }
        let Mapping { space, module, placement, len, is_main } = mapping;
        let module = self.profile.load_module(module, placement);
        self.space_mut(space).map(module, placement, len);
        if is_main {
            self.profile.run.main_module = Some(module);
        }
    }

    fn map_anonymous(&mut self, mapping: Mapping) {
        let (space, start, len) = (mapping.space, mapping.placement.start.0, mapping.len);
        self.map(mapping);
        if let Space::Process(pid) = space {
            self.tasks.restore_pinned(pid, start..start.saturating_add(len));
        }
    }

    fn map_kernel(&mut self, module: Module) {
        const START: u64 = 1 << 63;
        let placement = Placement { start: RuntimeAddress(START), offset: ModuleOffset(START) };
        self.kernel.map(self.profile.modules.intern(module), placement, u64::MAX);
    }

    fn count(&mut self, loss: Loss) {
        let losses = &mut self.profile.run.losses;
        let (total, more) = match loss {
            Loss::Dropped(count) => (&mut losses.dropped_samples, count),
            Loss::Damaged(count) => (&mut losses.damaged_samples, count),
            Loss::Throttle => (&mut losses.throttles, 1),
        };
        *total = total.saturating_add(more);
    }

    #[inline(always)]
    fn sample(&mut self, sample: &RawSample) -> io::Result<()> {
        let Self { profile, tasks, kernel, unattributed, stacks, .. } = self;
        let Some(task) = sample.task else {
            let stack = stacks.build(profile, SampleSpaces { user: unattributed, kernel }, sample);
            return self.emit(sample, None, stack);
        };
        let (thread, stack) = tasks.with_thread(profile, task, |profile, thread, process| {
            let spaces = SampleSpaces { user: &process.space, kernel };
            *thread.last_stack.insert(stacks.build(profile, spaces, sample))
        });
        self.emit(sample, Some(thread), stack)
    }

    fn repeat(&mut self, sample: &RawSample) -> io::Result<()> {
        debug_assert!(!self.is_summing, "a summed sample cannot be repeated");
        let Some(task) = sample.task else { return Ok(()) };
        match self.tasks.with_thread(self.profile, task, |_, thread, _| thread.last_stack) {
            (thread, Some(stack)) => self.emit(sample, Some(thread), stack),
            (_, None) => Ok(()),
        }
    }

    fn with_placeholder(&mut self, sample: &RawSample, which: Placeholder) -> io::Result<()> {
        let stack = self.placeholders.stack(self.profile, which);
        self.with_stack(sample, stack)
    }

    #[inline]
    fn with_stack(&mut self, sample: &RawSample, stack: SampledStack) -> io::Result<()> {
        let thread = sample.task.map(|task| {
            self.tasks.with_thread(self.profile, task, |_, it, _| it.last_stack = Some(stack)).0
        });
        self.emit(sample, thread, stack)
    }

    #[inline(always)]
    fn since_origin(&mut self, time: u64) -> u64 {
        let (origin, latest) = self.span.get_or_insert((time, time));
        *latest = time.max(*latest);
        time.saturating_sub(*origin)
    }

    #[inline(always)]
    fn emit(
        &mut self,
        raw: &RawSample,
        thread: Option<ThreadId>,
        stack: SampledStack,
    ) -> io::Result<()> {
        let time = raw.time.map(|time| self.since_origin(time));
        let sample = Sample {
            load_bias: stack.load_bias,
            thread,
            core: raw.core,
            time,
            weight: raw.weight,
            operation: raw.operation.map(|operation| self.batch.boxed(operation)),
            ..Sample::new(raw.event, stack.id)
        };
        self.batch.push(self.profile, sample)
    }
}
