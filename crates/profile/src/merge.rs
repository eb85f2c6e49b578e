//! Merges profiles, such as those of many machines, into one.

use std::cell::LazyCell;
use std::io;

use crate::{
    Caller, Code, Event, EventId, Frame, FrameId, Module, ModuleId, ProcessId, Profile, Rate, Run,
    Sample, SampleSink, Stack, StackId, TableId, Thread, ThreadId, ThreadSpan, Wait, WaitId, Waker,
};

/// Why profiles cannot be merged.
#[derive(Debug, thiserror::Error)]
pub enum MergeError {
    /// Only samples can be summed.
    #[error("counts cannot be merged; analyze the files one by one, or compare them with `diff`")]
    Counts,
    /// There are more runs than a sample can name.
    #[error("at most 65,535 runs can be merged; export each to Parquet and query them together")]
    TooManyRuns,
}

/// Joins profiles one after another: pass an input's samples to this sink, then its profile to
/// [`Self::finish_input`].
///
/// Events are joined by name. Modules stay apart, because each input brings symbols for its own
/// frames only, and a kernel's offsets differ from boot to boot. Reports join them by build.
pub struct Merger<'a> {
    merged: Profile,
    runs: Vec<Run>,
    next: &'a mut dyn SampleSink,
    ids: Ids,
    batch: Vec<Sample>,
}

/// What each ID of the present input has become.
#[derive(Default)]
struct Ids {
    events: Vec<EventId>,
    modules: Vec<ModuleId>,
    processes: Vec<ProcessId>,
    threads: Vec<ThreadId>,
    frames: Vec<FrameId>,
    stacks: Vec<StackId>,
    waits: Vec<WaitId>,
}

impl<'a> Merger<'a> {
    /// A merger that passes the samples on to `next`.
    pub fn new(next: &'a mut dyn SampleSink) -> Self {
        let (merged, runs, ids, batch) = Default::default();
        Self { merged, runs, next, ids, batch }
    }

    /// Ends one input. Its warnings are kept, after `name`.
    pub fn finish_input(&mut self, name: &str, input: Profile) -> Result<(), MergeError> {
        if input.holds_only_counts() {
            return Err(MergeError::Counts);
        }
        if self.runs.len() + input.runs().count() > usize::from(u16::MAX) {
            return Err(MergeError::TooManyRuns);
        }
        self.add_new_entries(&input);
        for span in &input.thread_spans {
            let (thread, run) =
                (self.ids.threads[span.thread.index()], self.renumber_run(span.run));
            self.merged.thread_spans.push(ThreadSpan { thread, run, ..*span });
        }
        let modules = std::mem::take(&mut self.ids).modules;
        let module = |id: ModuleId| modules[id.index()];
        let runs =
            input.runs().map(|run| Run { main_module: run.main_module.map(module), ..run.clone() });
        self.runs.extend(runs);
        self.merged
            .placements
            .extend(input.placements.into_iter().map(|(id, at)| (module(id), at)));
        self.merged.symbols.extend(input.symbols.into_iter().map(|(id, all)| (module(id), all)));
        let named = input.warnings.iter().map(|it| it.code.with(format!("{name}: {it}")));
        let skipped = input.counts.map(|_| {
            Code::SkippedInput.with(format!("{name}: its counts are not merged; analyze it alone"))
        });
        self.merged.add_warnings(named.chain(skipped));
        Ok(())
    }

    /// The profile of all the inputs.
    pub fn finish(self) -> Profile {
        let mut runs = self.runs.into_iter();
        Profile { run: runs.next().unwrap_or_default(), other_runs: runs.collect(), ..self.merged }
    }

    fn renumber_run(&self, run: u16) -> u16 {
        run.saturating_add(self.runs.len() as u16)
    }

    fn add_new_entries(&mut self, input: &Profile) {
        for module in input.modules.since(self.ids.modules.len()) {
            let module = Module { run: self.renumber_run(module.run), ..module.clone() };
            let is_first = self.ids.modules.is_empty();
            let id = if is_first { ModuleId::UNKNOWN } else { self.merged.modules.intern(module) };
            self.ids.modules.push(id);
        }
        let (merged, ids) = (&mut self.merged, &mut self.ids);
        let pairing_name = LazyCell::new(|| input.pairing_names());
        for event in input.events.since(ids.events.len()) {
            // Rates may differ, so reports give the mean period; and so may the PMUs' numbers.
            let name = pairing_name(&event.name);
            let event = Event { name, rate: Rate::Unknown, code: None, ..event.clone() };
            ids.events.push(merged.events.intern(event));
        }
        for process in input.processes.since(ids.processes.len()) {
            ids.processes.push(merged.processes.intern(process.clone()));
        }
        for thread in input.threads.since(ids.threads.len()) {
            let process = thread.process.map(|process| ids.processes[process.index()]);
            ids.threads.push(merged.threads.intern(Thread { process, ..thread.clone() }));
        }
        for frame in input.frames.since(ids.frames.len()) {
            let module = ids.modules[frame.module.index()];
            ids.frames.push(merged.frames.intern(Frame { module, ..*frame }));
        }
        for stack in input.stacks.since(ids.stacks.len()) {
            let caller = match stack.caller {
                Caller::Stack(caller) => Caller::Stack(ids.stacks[caller.index()]),
                end => end,
            };
            let frame = ids.frames[stack.frame.index()];
            ids.stacks.push(merged.stacks.intern(Stack { frame, caller }));
        }
        for wait in input.waits.since(ids.waits.len()) {
            let waker = wait.waker.map(|Waker { thread, stack }| Waker {
                thread: ids.threads[thread.index()],
                stack: ids.stacks[stack.index()],
            });
            ids.waits.push(merged.waits.intern(Wait { waker, ..wait.clone() }));
        }
    }
}

impl SampleSink for Merger<'_> {
    fn accept(&mut self, input: &Profile, samples: &[Sample]) -> io::Result<()> {
        self.add_new_entries(input);
        let mut batch = std::mem::take(&mut self.batch);
        batch.clear();
        batch.extend(samples.iter().map(|sample| Sample {
            event: self.ids.events[sample.event.index()],
            stack: self.ids.stacks[sample.stack.index()],
            thread: sample.thread.map(|thread| self.ids.threads[thread.index()]),
            run: self.renumber_run(sample.run),
            wait: sample.wait.map(|wait| self.ids.waits[wait.index()]),
            branches: sample.branches.as_ref().map(|stack| {
                stack.0.iter().map(|it| it.map(|frame| self.ids.frames[frame.index()])).collect()
            }),
            operation: sample.operation.clone(),
            ..*sample
        }));
        self.batch = batch;
        self.next.accept(&self.merged, &self.batch)
    }
}
