//! Sampling a target into a recording.

mod moved;
mod runtime_shares;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;
use wperf_capture::Stop;
use wperf_capture::machine::Inspector;
use wperf_capture::sampling::{BranchFilter, CallGraph, Coverage, Request};
use wperf_capture::target::Target;
use wperf_profile::symbols::Detail;
use wperf_profile::{Diagnostic, ModuleId, ModuleKind, Profile, Run, Sample, SampleSink};
use wperf_runtimes::Runtime;

use self::runtime_shares::RuntimeShares;
use crate::cpu::CpuOptions;
use crate::error::{Error, Result};
use crate::input::{DEFAULT_FILE, Input};
use crate::machine::Machine;
use crate::recording_file::RecordingFile;
use crate::symbols::Symbols;

/// What to sample, and how.
#[derive(Clone)]
pub struct RecordOptions {
    /// Which program or process.
    pub target: Target,
    /// Lists of `EVENT[:PERIOD]`. With none, the machine's best measure of time.
    pub events: Vec<String>,
    /// Samples a second, for the events that have no period.
    pub frequency: Option<u64>,
    /// The cores to measure, and to pin a launched program to. Empty means all.
    pub cores: Vec<u32>,
    /// Whether to measure the kernel too.
    pub kernel_mode: bool,
    /// How to find callers, if at all.
    pub call_graph: Option<CallGraph>,
    /// Whether to record the frames of interpreters and JIT compilers. It needs stacks by unwind
    /// tables.
    pub managed: bool,
    /// Whether to record each wait too, as the event `off-cpu`. It implies call stacks.
    pub off_cpu: bool,
    /// Which taken branches to record with each sample, if any. It needs LBR, BRS or BRBE.
    pub branches: Option<BranchFilter>,
    /// Whether to sample loads and stores, with their addresses, sources and latencies. With no
    /// `events`, it chooses those of PEBS, IBS or SPE.
    pub memory: bool,
    /// Whether to sample through Event Tracing for Windows, which needs an administrator.
    pub etw: bool,
    /// When to stop.
    pub timeout: Option<Duration>,
    /// Where the recording goes. A file that is there becomes `FILE.old`. With none, it lasts only
    /// as long as the [`Recording`].
    pub path: Option<PathBuf>,
    /// Whether the recording carries its own names, lines and code.
    pub embed_symbols: bool,
    /// The file name of the program of interest, if the target may start it as a child.
    pub program_name: Option<String>,
    /// Where binaries and debug files are.
    pub symbols: Symbols,
    /// Whose names of events to use.
    pub cpu: CpuOptions,
    /// The machine.
    pub machine: Machine,
}

/// How a recording is going.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// The target is being sampled. This comes about ten times a second.
    #[non_exhaustive]
    Sampling {
        /// The number of samples so far.
        samples: u64,
        /// The number that were dropped.
        dropped: u64,
        /// The samples since the last report, and the tables that they refer to.
        #[doc(hidden)]
        batch: (&'a Profile, &'a [Sample]),
    },
    /// The run has ended, and names are being looked up.
    Symbolizing,
}

/// A finished recording.
pub struct Recording {
    /// What ran, and how it ended.
    pub run: Run,
    /// What a reader of the recording should know. Every query on it gives these too.
    pub warnings: Vec<Diagnostic>,
    /// If the file was renamed or deleted during the run: where it is now, or why it could not be
    /// saved again.
    pub moved_to: Option<io::Result<PathBuf>>,
    /// The runtime that most samples are in, if its frames were not asked for.
    pub unrecorded_runtime: Option<Runtime>,
    input: Input,
    _file: File,
    _temporary: Option<TempDir>,
}

impl RecordOptions {
    /// Samples `target` in the default way, into a temporary file.
    pub fn new(target: Target) -> Self {
        Self {
            target,
            events: Vec::new(),
            frequency: None,
            cores: Vec::new(),
            kernel_mode: false,
            call_graph: None,
            managed: false,
            off_cpu: false,
            branches: None,
            memory: false,
            etw: false,
            timeout: None,
            path: None,
            embed_symbols: true,
            program_name: None,
            symbols: Symbols::default(),
            cpu: CpuOptions::default(),
            machine: Machine::default(),
        }
    }

    fn request(&self, inspector: &dyn Inspector) -> Result<Request> {
        if self.etw {
            inspector.check_etw().map_err(Error::Backend)?;
        }
        let has_spe = || inspector.hardware(&self.cores).is_ok_and(|it| it.spe.is_some());
        let by_spe = self.memory && self.events.is_empty() && has_spe();
        let lists =
            if by_spe { &[wperf_capture::spe::LOADS_AND_STORES.into()][..] } else { &self.events };
        let events =
            wperf_pmu::parse_sampling(&self.cpu.for_machine(inspector, &self.cores)?, lists)?;
        if self.frequency.is_some()
            && !events.is_empty()
            && events.iter().all(|it| it.period.is_some())
        {
            return Err(Error::FrequencyUnused);
        }
        if self.managed && !matches!(self.call_graph, Some(CallGraph::Unwind { .. })) {
            return Err(Error::ManagedNeedsUnwinding);
        }
        let unwind = CallGraph::Unwind { stack_size: CallGraph::DEFAULT_STACK_SIZE };
        Ok(Request {
            target: self.target.clone(),
            events,
            frequency: self.frequency,
            cores: self.cores.clone(),
            kernel_mode: self.kernel_mode,
            managed: self.managed,
            call_graph: self.call_graph.or(self.off_cpu.then_some(unwind)),
            off_cpu: self.off_cpu,
            branches: self.branches,
            memory: self.memory,
            etw: self.etw,
            timeout: self.timeout,
        })
    }
}

impl Recording {
    /// What to give [`open`](crate::open()) or [`query`](crate::query()), while this value lives.
    pub fn input(&self) -> Input {
        self.input.clone()
    }
}

/// Samples until the target exits, the time is up or `stop` is requested. In the last two cases a
/// launched program is then ended. However the run ends, the samples so far are in the file.
pub fn record(
    options: &RecordOptions,
    stop: &Stop,
    mut on_progress: impl FnMut(Progress) + Send,
) -> Result<Recording> {
    if options.embed_symbols {
        // It takes no longer than preparing the target does.
        wperf_symbols::prepare_for_code(wperf_profile::Arch::NATIVE);
    }
    let backends = options.machine.backends();
    let request = options.request(&*backends.inspector)?;
    let (path, temporary) = destination(options.path.as_deref())?;
    let file = RecordingFile::new(&path, &options.target)?;
    let prepared = backends.sampler.prepare(&request).map_err(Error::Backend)?;

    let (mut profile, locator) = (Profile::default(), &options.symbols.locator);
    let (coverage, runtimes) = Default::default();
    let mut sink = Sink { file, coverage, runtimes, on_progress: &mut on_progress };
    if let Err(cause) = prepared.run(&mut profile, &mut sink, stop, locator) {
        return Err(sink.file.explain(Error::Backend(cause)));
    }
    profile.add_warnings(sink.coverage.warnings(&request, &profile));
    let missed = sink.coverage.missed_time(&request, &mut profile);
    if let Err(cause) = sink.file.accept(&profile, &missed) {
        return Err(sink.file.explain(Error::Backend(cause.into())));
    }
    profile.add_warnings(runtime_shares::unread_python(&profile).filter(|_| options.managed));
    let is_managed = |module: &ModuleId| profile.modules[*module].kind == ModuleKind::Managed;
    for (_, symbols) in profile.symbols.iter_mut().filter(|(module, _)| is_managed(module)) {
        wperf_symbols::check_scripts(symbols);
    }
    let named = options.program_name.as_deref().and_then(|name| module_named(name, &profile));
    profile.run.main_module = named.or(profile.run.main_module);
    if options.embed_symbols {
        (sink.on_progress)(Progress::Symbolizing);
        wperf_symbols::symbolize(&mut profile, locator, Detail::Code);
    }
    let file = sink.file.finish(&profile)?;
    let (readable, moved_to) = moved::follow(&path, &file);
    Ok(Recording {
        unrecorded_runtime: sink.runtimes.majority(&profile).filter(|_| !options.managed),
        run: profile.run,
        warnings: profile.warnings,
        moved_to,
        input: Input { symbols: options.symbols.clone(), ..readable.into() },
        _file: file,
        _temporary: temporary,
    })
}

fn destination(path: Option<&Path>) -> Result<(PathBuf, Option<TempDir>)> {
    if let Some(path) = path {
        return Ok((path.into(), None));
    }
    let folder = tempfile::Builder::new().prefix("wperf-").tempdir();
    let folder =
        folder.map_err(|cause| Error::WriteRecording { path: std::env::temp_dir(), cause })?;
    Ok((folder.path().join(DEFAULT_FILE), Some(folder)))
}

fn module_named(name: &str, profile: &Profile) -> Option<ModuleId> {
    let candidates = profile.run.main_module.into_iter();
    let mut candidates = candidates.chain(profile.modules.iter().map(|(id, _)| id));
    candidates.find(|&id| profile.modules[id].name() == name)
}

struct Sink<'a> {
    file: RecordingFile,
    coverage: Coverage,
    runtimes: RuntimeShares,
    on_progress: &'a mut (dyn FnMut(Progress) + Send),
}

impl SampleSink for Sink<'_> {
    fn accept(&mut self, profile: &Profile, samples: &[Sample]) -> io::Result<()> {
        self.file.accept(profile, samples)?;
        self.coverage.add(samples);
        self.runtimes.add(profile, samples);
        (self.on_progress)(Progress::Sampling {
            samples: self.coverage.samples(),
            dropped: profile.run.losses.dropped_samples,
            batch: (profile, samples),
        });
        Ok(())
    }
}
