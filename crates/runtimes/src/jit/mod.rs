//! Names the code of JIT compilers from their jitdumps and perf maps.
//!
//! A log may mention code long after it was sampled: V8 buffers its jitdump, and the JVM writes its
//! map on request. So a frame gets its offset at once, from its process, its address and how often
//! that address is known to have been reused. Its name follows when a log has it, and is checked at
//! the end against the times of its first and last samples.

mod builtins;
mod callers;
mod dump;
mod logs;
pub(crate) mod names;
mod symbols;
mod timeline;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;
use wperf_profile::symbols::SourceHash;
use wperf_profile::unwind::{FrameRegisters, Registers, StackCopy};
use wperf_profile::{
    AddressSpace, Code, Frame, ModuleId, ModuleKind, ModuleOffset, Profile, Role, RuntimeAddress,
};
use wperf_trace::{CodeNamer, Mapping, RawSample, Space, UserState};

pub use self::logs::Logs;
use self::symbols::CodeModule;
use self::timeline::{Found, MAX_PIECE_LEN};
use crate::Runtime;

/// Hashes the source file at a path, unless it was edited after the given time of day.
pub type HashSource = fn(&str, Option<u64>) -> Option<SourceHash>;

/// Finds the logs of processes, in a live run or for an importer.
pub trait LogFinder: Send {
    /// What it keeps about a process.
    type Process: Default + Send;

    /// The process has code that is in no file.
    fn generated_code(&mut self, _pid: u32, _: &mut Self::Process, _logs: &mut Logs) {}

    /// The process has loaded `logs.runtime`.
    fn runtime(&mut self, _pid: u32, _: &mut Self::Process, _logs: &mut Logs, _: &mut Profile) {}

    /// The process has mapped the jitdump at `path`. It is told again if its runtime follows.
    fn jitdump(
        &mut self,
        pid: u32,
        path: &str,
        _: &mut Self::Process,
        _: &mut Logs,
        _: &mut Profile,
    );

    /// Looks for logs that have appeared since. The last look comes after the run.
    fn update(&mut self, _: &mut Self::Process, _: &mut Logs, _is_last: bool) {}

    /// A sample's time on the monotonic clock, if that can be known.
    fn monotonic(&mut self, time: u64) -> Option<u64>;

    /// The time on that clock, or `u64::MAX` if the logs no longer grow.
    fn now(&self) -> u64;
}

/// The generated code of a run.
pub struct GeneratedCode<F: LogFinder> {
    finder: F,
    hash: HashSource,
    processes: Vec<Process<F::Process>>,
    /// An index into `processes`.
    by_pid: FxHashMap<u32, usize>,
    modules: BTreeMap<Option<Runtime>, CodeModule>,
    /// Whether the logs may still grow.
    is_live: bool,
    /// How many windows have been given offsets.
    window_count: u64,
}

#[derive(Default)]
struct Process<T> {
    pid: u32,
    found: T,
    logs: Logs,
    jitdump: Option<String>,
    /// Its module, and the runtime that the module is for.
    module: Option<(ModuleId, Option<Runtime>)>,
    /// The first offset for each generation of each 4 GiB of addresses.
    windows: FxHashMap<(u32, u32), u64>,
    sites: FxHashMap<u64, Site>,
    /// The offsets of the sites that have no name yet.
    unnamed: Vec<u64>,
    /// What to add to an offset in each of .NET's precompiled images to get its address.
    images: FxHashMap<ModuleId, u64>,
    /// The instructions of the pieces that were sampled, by their indexes.
    instructions: FxHashMap<usize, Vec<u8>>,
}

/// An address that frames were at.
struct Site {
    address: u64,
    times: RangeInclusive<u64>,
    /// Whether it was ever more than a caller.
    is_sampled: bool,
}

impl<F: LogFinder> GeneratedCode<F> {
    /// Names code from the logs that `finder` finds.
    pub fn new(finder: F, hash: HashSource) -> Self {
        let (processes, by_pid, modules, window_count) = Default::default();
        Self {
            is_live: finder.now() != u64::MAX,
            finder,
            hash,
            processes,
            by_pid,
            modules,
            window_count,
        }
    }

    /// The index of a sample's process if that has logs, which are read up to the sample's times.
    #[inline]
    fn followed(
        &mut self,
        sample: &RawSample,
        needs_names: impl FnOnce() -> bool,
    ) -> Option<(usize, RangeInclusive<u64>)> {
        let index = *self.by_pid.get(&sample.task?.pid)?;
        let Process { found, logs, .. } = &mut self.processes[index];
        let time = sample.time.and_then(|time| self.finder.monotonic(time));
        if !logs.is_followed && self.is_live && needs_names() {
            self.finder.update(found, logs, false);
        }
        logs.is_followed.then(|| {
            logs.first_sampled = logs.first_sampled.or(time);
            logs.read_up_to(time.unwrap_or(0), || self.finder.now());
            (index, time.map_or(0..=u64::MAX, |time| time..=time))
        })
    }

    fn update(&mut self, is_last: bool) {
        for Process { found, logs, unnamed, sites, .. } in &mut self.processes {
            self.finder.update(found, logs, is_last);
            if !unnamed.is_empty() || (is_last && !sites.is_empty()) {
                logs.read_up_to(u64::MAX, || self.finder.now());
            }
        }
    }
}

fn is_generated(profile: &Profile, frame: Frame) -> bool {
    matches!(profile.modules[frame.module].kind, ModuleKind::Jit { .. })
}

/// Whether a file's name is `jit-PID.dump`, or has more after the ID.
fn is_jitdump(name: &str) -> bool {
    let rest = name.strip_prefix("jit-").filter(|rest| rest.ends_with(".dump"));
    rest.is_some_and(|rest| rest.starts_with(|it: char| it.is_ascii_digit()))
}

impl<F: LogFinder> CodeNamer for GeneratedCode<F> {
    fn map(&mut self, mapping: &Mapping, profile: &mut Profile) {
        let Space::Process(pid) = mapping.space else { return };
        let (path, name) = (&mapping.module.path, mapping.module.name());
        let runtime = Runtime::of_module(name).filter(|runtime| runtime.has_jit());
        let is_anonymous = matches!(mapping.module.kind, ModuleKind::Jit { .. });
        if runtime.is_none() && !is_jitdump(name) && !is_anonymous {
            return;
        }
        let index = *self.by_pid.entry(pid).or_insert_with(|| {
            self.processes.push(Process { pid, ..Process::default() });
            self.processes.len() - 1
        });
        let Process { found, logs, jitdump, .. } = &mut self.processes[index];
        if is_anonymous {
            return self.finder.generated_code(pid, found, logs);
        } else if runtime.is_some() && logs.runtime.is_none() {
            logs.runtime = runtime;
            self.finder.runtime(pid, found, logs, profile);
        } else if runtime.is_none() && jitdump.as_ref() != Some(path) {
            *jitdump = Some(path.clone());
        } else {
            return;
        }
        // A list of mappings may have the jitdump before the runtime.
        if let Some(path) = jitdump {
            self.finder.jitdump(pid, path, found, logs, profile);
        }
    }

    fn restart(&mut self, pid: u32) {
        self.by_pid.remove(&pid);
    }

    fn caller(
        &mut self,
        profile: &Profile,
        space: &AddressSpace,
        sample: &RawSample,
        frame: Frame,
        registers: &Registers,
    ) -> Option<FrameRegisters> {
        let UserState::Stack(stack) = sample.user_state else { return None };
        let (index, times) = self.followed(sample, || false)?;
        let caller =
            self.processes[index].caller(profile, space, stack, times, frame, registers)?;
        space.resolve(RuntimeAddress(caller.pc)).map(|_| caller)
    }

    fn is_idle(&self) -> bool {
        self.by_pid.is_empty()
    }

    fn rewrite(
        &mut self,
        profile: &mut Profile,
        space: &AddressSpace,
        sample: &RawSample,
        leaf: &mut Frame,
        callers: &mut Vec<Frame>,
    ) {
        let needs_names = || callers.iter().chain([&*leaf]).any(|&it| is_generated(profile, it));
        let Some((index, times)) = self.followed(sample, needs_names) else { return };
        let process = &mut self.processes[index];
        for frame in [leaf].into_iter().chain(callers) {
            let Some(address) = process.address_of(*frame, profile, space, &times) else {
                continue;
            };
            let runtime = process.logs.runtime;
            let (module, _) = *process.module.get_or_insert_with(|| {
                let new = || CodeModule::new(profile, &process.logs, self.hash);
                (self.modules.entry(runtime).or_insert_with(new).id(), runtime)
            });
            let offset = process.visit(address, frame.role, &times, &mut self.window_count);
            *frame = Frame { module, offset: ModuleOffset(offset), role: frame.role };
        }
    }

    fn flush(&mut self, profile: &mut Profile) {
        self.update(false);
        for Process { logs, module, sites, unnamed, .. } in &mut self.processes {
            let mut named = Vec::new();
            unnamed.retain(|offset| {
                let site = &sites[offset];
                let found = logs.find(site.address, site.times.clone());
                named.extend(found.map(|found| (*offset, site.address, found)));
                found.is_none()
            });
            let module = module.filter(|_| !named.is_empty());
            if let Some(module) = module.and_then(|(_, runtime)| self.modules.get_mut(&runtime)) {
                module.add(profile, &named);
            }
        }
    }

    fn finish(&mut self, profile: &mut Profile) {
        self.update(true);
        for module in self.modules.values_mut() {
            let is_its = |it: &&Process<_>| it.module.is_some_and(|(id, _)| id == module.id());
            let sites = (self.processes.iter().filter(is_its))
                .flat_map(|it| it.sites.iter().map(|(&offset, site)| (offset, (site, &it.logs))))
                .collect();
            module.finish(profile, &sites);
        }
        if let Some(Process { pid, .. }) = self.processes.iter().find(|it| it.logs.is_damaged) {
            let message = format!(
                "the jitdump of process {pid} is damaged, so the code after that point has no names"
            );
            profile.warn(Code::Damaged, message);
        }
        if self.processes.iter().any(Process::has_ambiguous_sites) {
            profile.warn(
                Code::MissingNames,
                "the samples in [replaced code] are at addresses that several functions had, and \
                 their times do not say which; with perf, record with `-k mono`",
            );
        }
    }
}

impl<T> Process<T> {
    /// The address of a frame, if it is in code that the logs are about.
    fn address_of(
        &mut self,
        frame: Frame,
        profile: &Profile,
        space: &AddressSpace,
        times: &RangeInclusive<u64>,
    ) -> Option<u64> {
        let module = &profile.modules[frame.module];
        if matches!(module.kind, ModuleKind::Jit { .. }) {
            return Some(frame.offset.0);
        }
        if self.logs.runtime != Some(Runtime::DotNet) || !module.path.ends_with(".dll") {
            return None;
        }
        let address = |bias: &u64| frame.offset.0.wrapping_add(*bias);
        let fits = |bias: &u64| {
            space.resolve(RuntimeAddress(address(bias))) == Some((frame.module, frame.offset))
        };
        let bias = self.images.get(&frame.module).copied().filter(fits).or_else(|| {
            let mut biases = space.mappings().map(|(_, placement, _)| placement.bias());
            biases.find(fits).inspect(|&bias| _ = self.images.insert(frame.module, bias))
        })?;
        self.logs.find(address(&bias), times.clone()).map(|_| address(&bias))
    }

    /// Notes a frame at `address`, and returns its offset.
    fn visit(
        &mut self,
        address: u64,
        role: Role,
        times: &RangeInclusive<u64>,
        window_count: &mut u64,
    ) -> u64 {
        let key = (self.logs.generation(address, *times.start()), (address >> 32) as u32);
        let window = *self.windows.entry(key).or_insert_with(|| {
            *window_count += 1;
            // There is room for a piece that begins before the window, or ends after it.
            *window_count * ((1 << 32) + 2 * MAX_PIECE_LEN)
        });
        let offset = window + u64::from(address as u32);
        let site = self.sites.entry(offset).or_insert_with(|| {
            self.unnamed.push(offset);
            Site { address, times: times.clone(), is_sampled: false }
        });
        site.times = *site.times.start().min(times.start())..=*site.times.end().max(times.end());
        site.is_sampled |= role == Role::Sampled;
        offset
    }

    /// The caller of `frame`, if the frame pointer does not lead to it.
    fn caller(
        &mut self,
        profile: &Profile,
        space: &AddressSpace,
        stack: &StackCopy,
        times: RangeInclusive<u64>,
        frame: Frame,
        registers: &Registers,
    ) -> Option<FrameRegisters> {
        let (runtime, is_sampled) = (self.logs.runtime, frame.role == Role::Sampled);
        let is_dotnet = runtime == Some(Runtime::DotNet);
        let at = (is_sampled || is_dotnet).then_some(callers::Stopped {
            stack,
            registers,
            is_sampled,
        })?;
        if runtime == Some(Runtime::Node) && !is_generated(profile, frame) {
            let name = &self.logs.find(registers.pc, times)?.code()?.name;
            let caller =
                builtins::caller(&at, name, |pc| space.resolve(RuntimeAddress(pc)).is_some());
            let returns_to = |it: &FrameRegisters| space.frame(RuntimeAddress(it.pc), Role::Caller);
            return caller.filter(|it| is_generated(profile, returns_to(it)));
        }
        let address = self.address_of(frame, profile, space, &times)?;
        let Some(piece) = self.logs.dumped(address, times) else {
            // What .NET does not log are stubs that jump on.
            return at.of_leaf().filter(|_| is_dotnet && is_sampled);
        };
        let read = || self.logs.bytes(piece).unwrap_or_default();
        let code = self.instructions.entry(piece.index).or_insert_with(read);
        let (before, after) =
            code.split_at_checked((registers.pc - piece.addresses.start) as usize)?;
        match is_dotnet && piece.code.as_ref()?.name.ends_with("OSR]") {
            true => at.in_replacement(after),
            false => at.in_code(before, after, is_dotnet),
        }
    }

    fn has_ambiguous_sites(&self) -> bool {
        let find = |site: &Site| self.logs.find(site.address, site.times.clone());
        self.sites.values().any(|site| matches!(find(site), Some(Found::Ambiguous)))
    }
}
