//! Passes the records of a file to the tracker, with what its header says about them.

use std::io;

use wperf_profile::{
    Code, Event, EventId, Identity, Module, ModuleKind, ModuleOffset, Placement, Profile, Run,
    RuntimeAddress, SampleSink, path,
};
use wperf_trace::{CpuMode, FlatSample, Mapping, Space, TraceEvent, Tracker};

use super::flat::Flattener;
use super::metadata::Metadata;
use super::names::{self, Symbol};
use super::replaced::ReplacedFiles;
use super::target::Target;
use super::trace;
use super::{LocalFile, Options};
use crate::perf::branches::BranchSource;
use crate::perf::dispatch::{Dispatcher, OpenedEvent, Session};
use crate::perf::modules::{KERNEL_PATH, mapping_of};
use crate::perf::moved_code::ListedMappings;
use crate::perf::record::{Mmap, Record};

pub(super) struct Replay<'m, 'o, 's> {
    pub dispatcher: Dispatcher<'m>,
    session: FileSession<'m, 'o>,
    tracker: Tracker<'s>,
}

struct FileSession<'m, 'o> {
    metadata: &'m Metadata<'m>,
    options: Options<'o>,
    target: Target,
    is_simpleperf: bool,
    /// The present record's time. `None` if the recorder made it up, to describe what was there already.
    time: Option<u64>,
    listed: ListedMappings,
    replaced: ReplacedFiles<'m>,
    /// Parallel to the file's events. One that is not expected to have samples gets its ID late.
    events: Vec<(Event, Option<EventId>)>,
}

impl<'m, 'o, 's> Replay<'m, 'o, 's> {
    pub fn new(
        metadata: &'m Metadata,
        replaced: ReplacedFiles<'m>,
        mut options: Options<'o>,
        profile: &'s mut Profile,
        sink: &'s mut dyn SampleSink,
    ) -> Self {
        profile.run = metadata.run();
        let listed = &metadata.events;
        let events = (listed.list.iter().zip(listed.for_model()))
            .map(|(opened, event)| {
                let may_be_trace = metadata.aux.info.is_some() && opened.has_own_pmu();
                let has_samples = !opened.is_dummy() && !may_be_trace;
                let id = has_samples.then(|| profile.events.intern(event.clone()));
                (event, id)
            })
            .collect();
        let is_simpleperf = metadata.is_simpleperf();
        let was_unwound = listed.list.iter().any(|opened| opened.attr.exclude_callchain_user);
        let arch = profile.run.host.arch;
        let spe = trace::spe(&metadata.aux, listed, options.midr, profile);
        let mut dispatcher = Dispatcher::new(arch, spe);
        dispatcher.skip_callers = options.skip_callers;
        dispatcher.user_callers_are_calls = is_simpleperf && was_unwound;
        let mut flags = metadata.features.command_line.iter().take_while(|word| *word != "--");
        dispatcher.is_part_of_run = flags.any(|flag| flag.starts_with("--switch-output"));
        let mut names = listed.list.iter().filter_map(|opened| opened.name.as_deref());
        dispatcher.branch_source = BranchSource {
            depth: metadata.features.branch_depth,
            invents_predictions: names.any(|name| name.starts_with("cs_etm/")),
        };
        let mut tracker = Tracker::for_import(profile, sink);
        tracker.enable_sums();
        if let Some(spe) = dispatcher.spe.as_mut() {
            spe.keep_only(tracker.wanted());
        }
        if let Some(unwinder) = options.unwinder.take() {
            tracker.set_unwinder(unwinder);
        }
        if let Some(make) = options.namer {
            tracker.set_code_namer(make(listed.list.iter().any(|opened| opened.attr.is_monotonic)));
        }
        let (target, time, listed) = Default::default();
        let session = FileSession {
            metadata,
            options,
            target,
            is_simpleperf,
            time,
            listed,
            replaced,
            events,
        };
        Self { dispatcher, session, tracker }
    }

    /// What picks out the samples for [`Self::apply_flat`]. SPE's are merged with each by time.
    pub fn flattener(&self) -> Flattener<'m> {
        let ids =
            self.session.events.iter().map(|it| it.1.filter(|_| self.dispatcher.spe.is_none()));
        Flattener::new(&self.session.metadata.events, ids, self.dispatcher.skip_callers)
    }

    #[inline]
    pub fn apply_flat(&mut self, samples: &[FlatSample]) -> io::Result<()> {
        if samples.is_empty() {
            return Ok(());
        }
        self.session.target.begin();
        self.tracker.apply(TraceEvent::FlatSamples(samples))
    }

    /// Takes a whole record, and its time if it was ordered by that.
    #[inline]
    pub fn apply(&mut self, time: Option<u64>, bytes: &[u8]) -> io::Result<()> {
        self.session.time = time;
        if time.is_some() {
            self.session.target.begin();
        }
        let layout = self.session.metadata.events.layout_of(bytes);
        self.dispatcher.dispatch(time, bytes, layout, &mut self.session, &mut self.tracker)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.dispatcher.finish(&mut self.tracker)?;
        self.tracker.finish_names();
        let FileSession { metadata, options, target, replaced, .. } = self.session;
        let (features, span) = (&metadata.features, self.tracker.time_span());
        let profile = &mut *self.tracker.profile;
        target.describe(&features.command_line, &mut profile.run);
        profile.run.outcome.wall_time = target.elapsed(span);
        if let Some((first, _)) = span {
            profile.run.started = features.clock_offset.map(|offset| first.wrapping_add(offset));
        }
        profile.add_warnings(replaced.warning());
        features.simpleperf.add_symbols(profile, options.demangle);
        if features.is_in_directory && profile.stacks.is_empty() {
            profile.warn(
                Code::SkippedInput,
                "the samples of `perf record --threads` are in the other files of its folder; join \
                 them with `perf inject -i FOLDER -o - > FILE`",
            );
        }
        self.tracker.flush()
    }
}

impl Session for FileSession<'_, '_> {
    #[inline]
    fn event(&mut self, id: Option<u64>, profile: &mut Profile) -> Option<OpenedEvent> {
        let index = self.metadata.events.index_of(id)?;
        self.target.begin();
        let (opened, (event, id)) = (&self.metadata.events.list[index], &mut self.events[index]);
        Some(OpenedEvent {
            event: *id.get_or_insert_with(|| profile.events.intern(event.clone())),
            period: opened.fixed_period(),
            is_inherited: opened.attr.inherit,
        })
    }

    fn map(&mut self, mmap: &Mmap, record: &[u8], tracker: &mut Tracker) -> io::Result<()> {
        // simpleperf also samples bytecode, which the processor does not execute.
        if !mmap.executable && !self.is_simpleperf && mmap.mode == CpuMode::User {
            let (space, start) = (Space::Process(mmap.pid), mmap.placement.start);
            return tracker.apply(TraceEvent::Unmap { space, start, len: mmap.len });
        }
        if let Some(symbol @ [_, ..]) = mmap.path.strip_prefix(KERNEL_PATH.as_bytes()) {
            tracker.profile.run.kernel_symbol = Some(String::from_utf8_lossy(symbol).into());
        }
        let mut mapping = mapping_of(mmap);
        let Mapping { module, placement, .. } = &mut mapping;
        if self.is_simpleperf {
            self.metadata.features.simpleperf.adjust(mmap, record, module, placement);
        }
        if module.identity == Identity::Unknown {
            self.identify(module, mmap, &tracker.profile.run);
        }
        let is_code_file = module.kind == ModuleKind::File && mmap.executable;
        mapping.is_main = is_code_file && self.target.maps_program(mmap.pid);
        let moved = self.time.is_none().then(|| self.listed.moved_part(&mapping)).flatten();
        tracker.apply(match mapping.module.kind {
            ModuleKind::Jit { .. } => TraceEvent::MapAnonymous(mapping),
            _ => TraceEvent::Map(mapping),
        })?;
        moved.map_or(Ok(()), |moved| tracker.apply(TraceEvent::Map(moved)))
    }

    fn observe(&mut self, record: &Record, tracker: &mut Tracker) -> io::Result<()> {
        match *record {
            Record::Comm(ref comm) => self.target.comm(comm, self.time),
            Record::Exit(task) => self.target.exit(task.pid, self.time),
            Record::KernelSymbol { start, len, ref name } => {
                map_kernel_code(start, len.into(), name, tracker)?;
            }
            _ => {}
        }
        Ok(())
    }
}

impl FileSession<'_, '_> {
    fn identify(&mut self, module: &mut Module, mmap: &Mmap, run: &Run) {
        let is_file = module.kind == ModuleKind::File;
        let age = || self.options.file_age?(run, mmap);
        let found = match self.metadata.features.build_ids.get(&module.path) {
            Some(_) if is_file && self.replaced.check(mmap, self.time, age()) => {
                Some(LocalFile::Later)
            }
            Some(id) => Some(LocalFile::Mapped(Identity::BuildId(id.clone()))),
            None => self.options.identify.as_mut().filter(|_| is_file).and_then(|it| it(run, mmap)),
        };
        match found {
            Some(LocalFile::Mapped(identity)) => module.identity = identity,
            Some(LocalFile::Later) => module.path += path::DELETED,
            None => {}
        }
    }
}

fn map_kernel_code(
    start: RuntimeAddress,
    len: u64,
    name: &str,
    tracker: &mut Tracker,
) -> io::Result<()> {
    let module = Module { path: name.into(), kind: ModuleKind::Kernel, ..Module::default() };
    let placement = Placement { start, offset: ModuleOffset(start.0) };
    let id = tracker.profile.load_module(module.clone(), placement);
    let symbol = Symbol { start: start.0, len, name: name.into() };
    tracker.profile.symbols.insert(id, names::symbols_of([(start.0, &symbol)], None));
    let space = Space::Kernel;
    tracker.apply(TraceEvent::Map(Mapping { space, module, placement, len, is_main: false }))
}
