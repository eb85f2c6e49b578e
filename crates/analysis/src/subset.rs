//! A profile with only what some samples refer to, so that an export holds nothing that its filter
//! left out.

use std::io;

use rustc_hash::{FxHashMap, FxHashSet};
use wperf_profile::{
    Caller, Code, Frame, FrameId, ModuleId, Outcome, Profile, Sample, SampleSink, Stack, StackId,
    TableId, Thread, ThreadId, ThreadSpan, Wait, WaitId, Waker,
};

use crate::filter::Filter;

/// Passes on samples that have passed a filter, with tables of their own.
pub struct Subset<'a> {
    filter: &'a Filter,
    next: &'a mut dyn SampleSink,
    kept: Profile,
    /// What each ID of the input has become.
    modules: FxHashMap<ModuleId, ModuleId>,
    threads: FxHashMap<ThreadId, ThreadId>,
    stacks: FxHashMap<StackId, StackId>,
    waits: FxHashMap<WaitId, WaitId>,
    /// The input's threads that have samples, rather than only having woken one.
    sampled: FxHashSet<ThreadId>,
    sample_count: u64,
}

impl<'a> Subset<'a> {
    /// Takes what `filter` has kept, for `next`.
    pub fn new(filter: &'a Filter, next: &'a mut dyn SampleSink) -> Self {
        let (kept, threads, stacks, waits, sampled) = Default::default();
        let modules = FxHashMap::from_iter([(ModuleId::UNKNOWN, ModuleId::UNKNOWN)]);
        Self { filter, next, kept, modules, threads, stacks, waits, sampled, sample_count: 0 }
    }

    /// The profile of the samples that were passed on, of `unfiltered_samples` in `input`.
    pub fn finish(mut self, input: &Profile, unfiltered_samples: u64) -> Profile {
        let mut offsets = vec![Vec::new(); self.kept.modules.len()];
        for frame in self.kept.frames.since(0) {
            offsets[frame.module.index()].push(frame.offset);
        }
        for (module, symbols) in &input.symbols {
            let Some(&module) = self.modules.get(module) else { continue };
            let mut symbols = symbols.clone();
            symbols.keep_only(&mut offsets[module.index()]);
            self.kept.symbols.insert(module, symbols);
        }
        let thread_spans = self.thread_spans(input);
        let is_whole = self.sample_count == unfiltered_samples;
        let mut runs = input.runs().cloned().map(|mut run| {
            run.main_module = run.main_module.map(|module| self.module(input, module));
            if !is_whole {
                // The rest of the run's CPU time would be taken for time that the samples missed.
                let Outcome { ending, wall_time, .. } = run.outcome;
                run.outcome = Outcome { ending, wall_time, ..Outcome::default() };
            }
            run
        });
        let (run, other_runs) = (runs.next().unwrap_or_default(), runs.collect());
        let (events, counts) = (input.events.clone(), input.counts.clone());
        let mut warnings = input.warnings.clone();
        let had_all_waits = !thread_spans.is_empty() && Filter::default().keeps_all_waits(input);
        if had_all_waits && !self.filter.keeps_all_waits(input) {
            let message = "a filter left some waits out, so the time spent computing is not known";
            warnings.push(Code::FilteredWaits.with(message));
        }
        Profile { run, other_runs, events, thread_spans, counts, warnings, ..self.kept }
    }

    fn thread_spans(&self, input: &Profile) -> Vec<ThreadSpan> {
        let spans = input.thread_spans.iter().filter(|span| self.sampled.contains(&span.thread));
        let clipped = spans.filter_map(|span| {
            let (thread, time) =
                (*self.threads.get(&span.thread)?, self.filter.clip(span.start..span.end));
            (!time.is_empty()).then_some(ThreadSpan {
                thread,
                start: time.start,
                end: time.end,
                ..*span
            })
        });
        clipped.collect()
    }

    fn module(&mut self, input: &Profile, id: ModuleId) -> ModuleId {
        *self.modules.entry(id).or_insert_with(|| {
            let kept = self.kept.modules.intern(input.modules[id].clone());
            self.kept.placements.extend(input.placements.get(&id).map(|&at| (kept, at)));
            kept
        })
    }

    fn frame(&mut self, input: &Profile, id: FrameId) -> FrameId {
        let module = self.module(input, input.frames[id].module);
        self.kept.frames.intern(Frame { module, ..input.frames[id] })
    }

    /// A loop, as a stack may be too deep for recursion.
    fn stack(&mut self, input: &Profile, id: StackId) -> StackId {
        let (mut new, mut next) = (Vec::new(), Caller::Stack(id));
        let mut caller = loop {
            let Caller::Stack(stack) = next else { break next };
            if let Some(&known) = self.stacks.get(&stack) {
                break Caller::Stack(known);
            }
            new.push(stack);
            next = input.stacks[stack].caller;
        };
        for stack in new.into_iter().rev() {
            let frame = self.frame(input, input.stacks[stack].frame);
            let kept = self.kept.stacks.intern(Stack { frame, caller });
            self.stacks.insert(stack, kept);
            caller = Caller::Stack(kept);
        }
        self.stacks[&id]
    }

    /// Reports name a waker that the filter leaves out, but do not show its command line.
    fn thread(&mut self, input: &Profile, id: ThreadId) -> ThreadId {
        *self.threads.entry(id).or_insert_with(|| {
            let thread = &input.threads[id];
            let process = thread.process.filter(|_| self.filter.keeps_thread(thread));
            let process = process.map(|it| self.kept.processes.intern(input.processes[it].clone()));
            self.kept.threads.intern(Thread { process, ..thread.clone() })
        })
    }

    fn wait(&mut self, input: &Profile, id: WaitId) -> WaitId {
        if let Some(&known) = self.waits.get(&id) {
            return known;
        }
        let waker = input.waits[id].waker.map(|Waker { thread, stack }| Waker {
            thread: self.thread(input, thread),
            stack: self.stack(input, stack),
        });
        let kept = self.kept.waits.intern(Wait { waker, ..input.waits[id].clone() });
        self.waits.insert(id, kept);
        kept
    }
}

impl SampleSink for Subset<'_> {
    fn accept(&mut self, input: &Profile, samples: &[Sample]) -> io::Result<()> {
        for event in input.events.since(self.kept.events.len()) {
            self.kept.events.intern(event.clone());
        }
        self.sampled.extend(samples.iter().filter_map(|sample| sample.thread));
        self.sample_count += samples.len() as u64;
        let batch = Vec::from_iter(samples.iter().map(|sample| Sample {
            stack: self.stack(input, sample.stack),
            thread: sample.thread.map(|thread| self.thread(input, thread)),
            wait: sample.wait.map(|wait| self.wait(input, wait)),
            branches: sample.branches.as_ref().map(|stack| {
                stack.0.iter().map(|it| it.map(|frame| self.frame(input, frame))).collect()
            }),
            operation: sample.operation.clone(),
            ..*sample
        }));
        self.next.accept(&self.kept, &batch)
    }
}
