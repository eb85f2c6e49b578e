//! Counting a target's events.

mod report;

use std::io;
use std::path::PathBuf;

use wperf_analysis::counts::Analysis;
use wperf_capture::Stop;
use wperf_capture::counting::{self, MeasureError, Request, Schedule, Session};
use wperf_capture::target::Target;
use wperf_pmu::{Catalog, Plan};
use wperf_profile::counts::Counts;
use wperf_profile::{Code, Diagnostic, Profile, Run, Sample, SampleSink};

pub(crate) use self::report::analysis_of;
pub use self::report::{CountReport, Total};
use crate::cpu::CpuOptions;
use crate::error::{Error, Result};
use crate::machine::Machine;
use crate::recording_file::RecordingFile;

/// What to count, and for how long.
#[derive(Clone, Debug)]
pub struct CountOptions {
    /// Which program or process.
    pub target: Target,
    /// Lists of events and groups. With neither these nor metrics, the machine's usual events.
    pub events: Vec<String>,
    /// Lists of metrics, groups of metrics, or `topdown`.
    pub metrics: Vec<String>,
    /// The cores to count on, and to pin a launched program to. Empty means all.
    pub cores: Vec<u32>,
    /// Whether to count in the kernel too.
    pub kernel_mode: bool,
    /// The one memory controller to count on, if not all.
    pub memory_controller: Option<u32>,
    /// How many runs or rounds.
    pub schedule: Schedule,
    /// Where to save the counts, round by round. A file that is there becomes `FILE.old`.
    pub path: Option<PathBuf>,
    /// Whose events and metrics to use.
    pub cpu: CpuOptions,
    /// The machine.
    pub machine: Machine,
}

impl CountOptions {
    /// Counts the usual events of one run of `target`.
    pub fn new(target: Target) -> Self {
        Self {
            target,
            events: Vec::new(),
            metrics: Vec::new(),
            cores: Vec::new(),
            kernel_mode: false,
            memory_controller: None,
            schedule: Schedule::Runs { count: 1, timeout: None },
            path: None,
            cpu: CpuOptions::default(),
            machine: Machine::default(),
        }
    }
}

/// Counts until the runs or rounds are over, or `stop` is requested. `on_round` is told how many
/// are done after each.
pub fn count(
    options: &CountOptions,
    stop: &Stop,
    mut on_round: impl FnMut(usize) + Send,
) -> Result<CountReport> {
    let mut told = 0;
    PreparedCount::new(options)?.run(stop, &mut |profile| {
        let done = profile.counts.as_ref().map_or(0, |counts| counts.rounds.len());
        if std::mem::replace(&mut told, done) < done {
            on_round(done);
        }
    })
}

/// The two steps of [`count`], for a client that has something to say or set up between them.
#[doc(hidden)]
pub struct PreparedCount {
    /// The events, and what will be computed from them.
    pub analysis: Analysis,
    session: Box<dyn Session>,
    profile: Profile,
    schedule: Schedule,
    file: Option<RecordingFile>,
}

impl PreparedCount {
    /// Makes every check that it can, and launches nothing.
    pub fn new(options: &CountOptions) -> Result<Self> {
        let CountOptions { target, cores, kernel_mode, memory_controller, schedule, .. } =
            options.clone();
        let backends = options.machine.backends();
        let catalog = options.cpu.for_machine(&*backends.inspector, &cores)?;
        let host = backends.inspector.host(&cores).map_err(Error::Backend)?;
        let hardware = backends.inspector.hardware(&cores).map_err(Error::Backend)?;
        let uses_defaults = options.events.is_empty() && options.metrics.is_empty();
        let defaults = [backends.counter.default_events().join(",")];
        let events = if uses_defaults { &defaults[..] } else { &options.events };
        let plan = Plan::new(&catalog, events, &options.metrics, hardware.plan_counters())?;
        if plan.events.is_empty() {
            return Err(Error::NoEvents);
        }
        let file =
            options.path.as_deref().map(|path| RecordingFile::new(path, &target)).transpose()?;

        let run = Run {
            recorder: concat!("wperf ", env!("CARGO_PKG_VERSION")).into(),
            host,
            command: target.launch().map(|launch| launch.words()).unwrap_or_default(),
            attached_to: target.attached_to(),
            cores: cores.clone(),
            kernel_mode,
            ..Run::default()
        };
        let mut profile = Profile { run, ..Profile::default() };
        profile.add_warnings(plan.warnings.iter().map(|it| Code::RequestAdjusted.with(it)));
        let request = Request { target, cores, plan, kernel_mode, memory_controller };
        let session = backends.counter.prepare(request).map_err(Error::Backend)?;
        profile.add_warnings(session.warnings());

        let events = session.events();
        let metrics = match uses_defaults {
            true => Analysis::computable(&events, &catalog),
            false => with_values(&options.metrics, &catalog),
        };
        let (analysis, _) = Analysis::new(&events, &catalog, &metrics);
        profile.counts =
            Some(Counts { metrics, cpu_model: Some(catalog.name), ..Counts::default() });
        Ok(Self { analysis, session, profile, schedule, file })
    }

    /// What is already known to be wrong with the run.
    pub fn warnings(&mut self) -> &mut Vec<Diagnostic> {
        &mut self.profile.warnings
    }

    /// Counts, and shows the profile to `on_change` after each round and each pause.
    pub fn run(
        self,
        stop: &Stop,
        on_change: &mut (dyn FnMut(&Profile) + Send),
    ) -> Result<CountReport> {
        let Self { analysis, mut session, mut profile, schedule, file } = self;
        let mut sink = Sink { file, on_change };
        let measured = counting::measure(&mut *session, schedule, &mut profile, &mut sink, stop);
        drop(session);
        let mut failure = measured.err().map(|error| match error {
            MeasureError::Backend(cause) => Error::Backend(cause),
            MeasureError::Sink(cause) => Error::Backend(cause.into()),
        });
        if let Some(file) = &mut sink.file {
            failure = failure.map(|error| file.explain(error));
            let saved = file.is_begun().then(|| file.finish(&profile));
            failure = failure.or(saved.and_then(Result::err));
        }
        match CountReport::new(profile, analysis, Vec::new()) {
            Ok(report) => Ok(CountReport { failure, ..report }),
            Err(no_rounds) => Err(failure.unwrap_or(no_rounds)),
        }
    }
}

/// The names in `lists` of metrics, less those that are only lists of events.
fn with_values(lists: &[String], catalog: &Catalog) -> Vec<String> {
    let names = lists.iter().flat_map(|list| list.split(',')).map(str::trim);
    let has_value = |name: &&str| {
        let metric = catalog.metric(name);
        metric.is_none_or(|metric| metric.formula.is_some())
            || Analysis::UNCORE_METRICS.contains(name)
    };
    names.filter(|name| !name.is_empty()).filter(has_value).map(str::to_owned).collect()
}

struct Sink<'a> {
    file: Option<RecordingFile>,
    on_change: &'a mut (dyn FnMut(&Profile) + Send),
}

impl SampleSink for Sink<'_> {
    fn accept(&mut self, profile: &Profile, _: &[Sample]) -> io::Result<()> {
        if profile.counts.as_ref().is_none_or(|counts| counts.rounds.is_empty()) {
            self.file.iter_mut().for_each(|file| file.reserve(profile));
            return Ok(());
        }
        self.file.iter_mut().try_for_each(|file| file.accept(profile, &[]))?;
        (self.on_change)(profile);
        Ok(())
    }
}
