//! Choosing which samples a report is about.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;

use wperf_profile::symbols::NOT_SAMPLED;
use wperf_profile::text::printable;
use wperf_profile::{
    Branch, Code, Diagnostic, Event, EventKind, Module, Profile, Sample, SampleSink, StackSum,
    TableId, Thread, Wanted, operation,
};

/// How many of the possible names a message lists.
const MAX_LISTED: usize = 12;

/// Which samples to keep. An empty list allows all; a sample must pass every list that is not.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    /// Names of events.
    pub events: Vec<String>,
    /// Keep the SPE records that pass this, whatever `events` says.
    pub spe: Option<operation::Filter>,
    /// IDs or names of threads.
    pub threads: Vec<String>,
    /// IDs or names of processes.
    pub processes: Vec<String>,
    /// File names or paths of the modules in which samples were taken.
    pub modules: Vec<String>,
    /// Cores.
    pub cores: Vec<u32>,
    /// Nanoseconds since the run began.
    pub time: Option<Range<u64>>,
}

/// A filter names something that the recording does not have.
#[derive(Debug, thiserror::Error)]
pub enum FilterError {
    /// Nothing has that name.
    #[error("the recording has no {kind} '{name}'; it has: {known}")]
    NoSuch {
        /// What was looked for, such as `thread`.
        kind: &'static str,
        /// The name that was given.
        name: String,
        /// Some names that would do.
        known: String,
    },
    /// There is nothing to filter.
    #[error("filters choose samples, and this file holds only counts; leave them out")]
    OnlyCounts,
    /// The source does not record that at all.
    #[error("the samples in this recording have no {0}, so they cannot be filtered by it")]
    NotRecorded(&'static str),
}

impl Filter {
    /// How the filter skews shares, if it does.
    pub fn warning(&self) -> Option<Diagnostic> {
        Some(Code::Biased.with(self.spe?.bias()?))
    }

    /// The part of an interval of time that the filter keeps.
    pub(crate) fn clip(&self, interval: Range<u64>) -> Range<u64> {
        let Some(time) = &self.time else { return interval };
        interval.start.max(time.start)..interval.end.min(time.end)
    }

    /// Whether a thread that it keeps has all its waits.
    pub fn keeps_all_waits(&self, profile: &Profile) -> bool {
        let mut of_waits = profile.events.since(0).filter(|it| it.kind == EventKind::OffCpu);
        self.modules.is_empty()
            && self.cores.is_empty()
            && of_waits.all(|it| self.keeps_event(profile, it))
            && !profile.warnings.iter().any(|it| it.code == Code::FilteredWaits)
    }

    /// A copy of `sample`. Of a wait, only the part in the filter's time.
    fn clipped(&self, sample: &Sample) -> Sample {
        let Some(start) = sample.time.filter(|_| sample.wait.is_some()) else {
            return sample.clone();
        };
        let Range { start, end } = self.clip(start..start.saturating_add(sample.weight));
        Sample { time: Some(start), weight: end.saturating_sub(start), ..sample.clone() }
    }

    /// Whether it keeps every sample of any profile.
    pub fn is_empty(&self) -> bool {
        [&self.events, &self.threads, &self.processes, &self.modules]
            .iter()
            .all(|list| list.is_empty())
            && self.cores.is_empty()
            && self.spe.is_none()
            && self.time.is_none()
    }

    fn keeps_event(&self, profile: &Profile, event: &Event) -> bool {
        let is_named = |name: &String| match profile.events.since(0).any(|it| it.name == *name) {
            true => event.name == *name,
            false => is_event(event, name),
        };
        match self.spe {
            Some(_) if event.kind == EventKind::Spe => true,
            None if self.events.is_empty() => true,
            _ => self.events.iter().any(is_named),
        }
    }

    pub(crate) fn keeps_thread(&self, thread: &Thread) -> bool {
        allows(&self.threads, thread, is_thread) && allows(&self.processes, thread, is_process)
    }
}

fn allows<T>(names: &[String], value: &T, is: fn(&T, &str) -> bool) -> bool {
    names.is_empty() || names.iter().any(|name| is(value, name))
}

/// Unless an event has just that name, `cycles` also finds `cycles:u`,
/// and each tool's name for cycles finds the others'.
fn is_event(event: &Event, name: &str) -> bool {
    let is_cycles = |name: &str| ["cycle", "cycles", "cpu_cycles", "cpu-cycles"].contains(&name);
    let (full, name) = (event.name.to_lowercase(), name.to_lowercase());
    let plain = full.rsplit_once(':').map_or(full.as_str(), |(plain, _)| plain);
    name == full || name == plain || (is_cycles(plain) && is_cycles(&name))
}

fn is_not_sampled(profile: &Profile, sample: &Sample) -> bool {
    let leaf = profile.leaf(sample.stack);
    profile.symbols.get(&leaf.module).is_some_and(|symbols| {
        let function = symbols.span(leaf.offset).map(|span| span.chain[0].function as usize);
        function.is_some_and(|function| symbols.functions[function].name == NOT_SAMPLED)
    })
}

fn is_thread(thread: &Thread, name: &str) -> bool {
    thread.name == name || name.parse() == Ok(thread.tid)
}

fn is_process(thread: &Thread, name: &str) -> bool {
    thread.process_name == name || name.parse() == Ok(thread.pid)
}

fn is_module(module: &Module, name: &str) -> bool {
    module.name().eq_ignore_ascii_case(name) || module.path == name
}

/// Passes on the samples that a filter keeps.
pub struct Filtered<'a> {
    filter: &'a Filter,
    next: &'a mut dyn SampleSink,
    /// The verdict on each entry of the profile's tables.
    events: Vec<bool>,
    threads: Vec<bool>,
    modules: Vec<bool>,
    batch: Vec<Sample>,
    seen: u64,
    seen_time: bool,
    seen_core: bool,
    seen_operation: bool,
}

impl<'a> Filtered<'a> {
    /// Puts `filter` in front of `next`.
    pub fn new(filter: &'a Filter, next: &'a mut dyn SampleSink) -> Self {
        let (events, threads, modules, batch) = Default::default();
        let (seen, seen_time, seen_core, seen_operation) = Default::default();
        Self {
            filter,
            next,
            events,
            threads,
            modules,
            batch,
            seen,
            seen_time,
            seen_core,
            seen_operation,
        }
    }

    /// The number of samples before filtering, unless the filter could not have matched any.
    pub fn finish(self, profile: &Profile) -> Result<u64, FilterError> {
        let filter = self.filter;
        if profile.holds_only_counts() && !filter.is_empty() {
            return Err(FilterError::OnlyCounts);
        }
        if self.seen == 0 {
            return Ok(0);
        }
        if filter.time.is_some() && !self.seen_time {
            return Err(FilterError::NotRecorded("time"));
        }
        if !filter.cores.is_empty() && !self.seen_core {
            return Err(FilterError::NotRecorded("core"));
        }
        let events = || profile.events.since(0);
        if filter.spe.is_some() && !events().any(|event| event.kind == EventKind::Spe) {
            return Err(FilterError::NotRecorded("SPE record"));
        }
        if filter.spe.is_some() && !self.seen_operation {
            return Err(FilterError::NotRecorded("record of the operation"));
        }
        let threads = || profile.threads.since(0);
        let modules = profile.modules.since(1);
        check("event", &filter.events, events(), is_event, |event| event.name.clone())?;
        check("module", &filter.modules, modules, is_module, |module| module.name().into())?;
        check("thread", &filter.threads, threads(), is_thread, |thread| {
            format!("{} ({})", thread.name, thread.tid)
        })?;
        check("process", &filter.processes, threads(), is_process, |thread| {
            format!("{} ({})", thread.process_name, thread.pid)
        })?;
        Ok(self.seen)
    }

    fn keeps(&self, profile: &Profile, sample: &Sample) -> bool {
        (self.filter.modules.is_empty() || self.modules[profile.leaf(sample.stack).module.index()])
            && self.keeps_in_any_module(profile, sample)
    }

    /// A branch record is in the module of its branch, wherever its sample was taken.
    fn filter_branches(&mut self, profile: &Profile, samples: &[Sample], kept: &mut [Sample]) {
        let modules = &self.modules;
        let is_wanted = |it: &Branch| modules[profile.frames[it.from].module.index()];
        for stack in kept.iter_mut().filter_map(|sample| sample.branches.as_mut()) {
            stack.0.retain(is_wanted);
        }
        let elsewhere = samples.iter().filter(|it| {
            it.branches.is_some()
                && self.keeps_in_any_module(profile, it)
                && !self.keeps(profile, it)
        });
        let branches = elsewhere.flat_map(Sample::branches).copied().filter(is_wanted);
        let branches = Vec::from_iter(branches);
        self.next.accept_branches(profile, &branches);
    }

    fn keeps_in_any_module(&self, profile: &Profile, sample: &Sample) -> bool {
        let filter = self.filter;
        // Time that was not sampled is that of all the threads together.
        let any_thread = || {
            filter.threads.is_empty() && filter.processes.is_empty()
                || is_not_sampled(profile, sample) && !self.threads.contains(&false)
        };
        let spe =
            filter.spe.as_ref().filter(|_| profile.events[sample.event].kind == EventKind::Spe);
        self.events[sample.event.index()]
            && sample.thread.map_or_else(any_thread, |thread| self.threads[thread.index()])
            && (filter.cores.is_empty() || sample.core.is_some_and(|at| filter.cores.contains(&at)))
            && filter.time.as_ref().is_none_or(|time| {
                sample.time.is_some_and(|at| {
                    time.contains(&at) || sample.wait.is_some() && filter.clipped(sample).weight > 0
                })
            })
            && spe
                .is_none_or(|test| sample.operation.as_deref().is_some_and(|what| test.keeps(what)))
    }
}

fn check<'p, T: 'p>(
    kind: &'static str,
    names: &[String],
    values: impl Iterator<Item = &'p T> + Clone,
    is: fn(&T, &str) -> bool,
    describe: fn(&T) -> String,
) -> Result<(), FilterError> {
    let is_missing = |name: &&String| !values.clone().any(|value| is(value, name));
    let Some(name) = names.iter().find(is_missing) else { return Ok(()) };
    let known: BTreeSet<_> = values.map(|it| printable(&describe(it)).into_owned()).collect();
    if known.is_empty() {
        return Err(FilterError::NotRecorded(kind));
    }
    let more = (known.len() > MAX_LISTED).then(|| format!("and {} more", known.len() - MAX_LISTED));
    let known = known.into_iter().take(MAX_LISTED).chain(more).collect::<Vec<_>>().join(", ");
    Err(FilterError::NoSuch { kind, name: name.clone(), known })
}

impl SampleSink for Filtered<'_> {
    fn accept(&mut self, profile: &Profile, samples: &[Sample]) -> io::Result<()> {
        let filter = self.filter;
        self.seen += samples.len() as u64;
        if filter.is_empty() {
            return self.next.accept(profile, samples);
        }
        self.seen_time |= samples.iter().any(|sample| sample.time.is_some());
        self.seen_core |= samples.iter().any(|sample| sample.core.is_some());
        self.seen_operation |= samples.iter().any(|sample| sample.operation.is_some());
        let events = profile.events.since(self.events.len());
        self.events.extend(events.map(|event| filter.keeps_event(profile, event)));
        let threads = profile.threads.since(self.threads.len());
        self.threads.extend(threads.map(|thread| filter.keeps_thread(thread)));
        let modules = profile.modules.since(self.modules.len());
        self.modules.extend(modules.map(|module| allows(&filter.modules, module, is_module)));

        let mut batch = std::mem::take(&mut self.batch);
        batch.clear();
        batch.extend(
            samples
                .iter()
                .filter(|sample| self.keeps(profile, sample))
                .map(|it| filter.clipped(it)),
        );
        if !filter.modules.is_empty() {
            self.filter_branches(profile, samples, &mut batch);
        }
        self.batch = batch;
        self.next.accept(profile, &self.batch)
    }

    fn wants(&self, profile: &Profile) -> Wanted {
        let own = match self.filter {
            filter if filter.is_empty() => Wanted::Sums,
            Filter { spe: None, .. } => Wanted::Samples,
            Filter { spe: Some(_), .. } => Wanted::Operations,
        };
        own.max(self.next.wants(profile))
    }

    fn accept_sums(&mut self, profile: &Profile, sums: &[StackSum]) {
        self.seen += sums.iter().map(|sum| sum.samples).sum::<u64>();
        self.next.accept_sums(profile, sums);
    }
}
