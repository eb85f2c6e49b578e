//! Lists the modules of the target's processes, and tells the tracker what has changed.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};
use wperf_profile::{Module, ModuleKind, ModuleOffset, Placement, RuntimeAddress};
use wperf_symbols::Locator;
use wperf_trace::{CpuMode, Mapping, Space, TraceEvent, Tracker};

use super::platform::{Image, Process};

/// How often to list the modules when no sample suggests a new one.
pub const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A program that has unloaded a DLL may load another in its place, so for this long after that,
/// each batch of samples gets a listing.
const WATCH_AFTER_UNLOAD: Duration = Duration::from_secs(10);

/// Windows loads images at multiples of 64 KiB.
const GRANULE_BITS: u32 = 16;

/// The lowest address of the kernel's half of memory.
const KERNEL_START: u64 = 1 << 63;

/// Whose code is at `address`.
pub fn mode_of(address: RuntimeAddress) -> CpuMode {
    if address.0 >= KERNEL_START { CpuMode::Kernel } else { CpuMode::User }
}

/// Windows announces no load or unload to anyone but a debugger, so this compares lists.
///
/// Each module is mapped twice: in its process, and in [`Space::Unattributed`] for the driver's
/// samples, which name no process. Where two modules overlap there, the target's wins.
pub struct ModulePoller<'a> {
    locator: &'a Locator,
    processes: FxHashMap<u32, ProcessModules>,
    /// Granules in no module that have caused a listing already, such as those of JIT code.
    unmapped: FxHashSet<(Option<u32>, u64)>,
    last_poll: Option<Instant>,
    last_unload: Option<Instant>,
}

struct ProcessModules {
    /// Keeps the ID from going to another process.
    _process: Arc<dyn Process>,
    loaded: Vec<(Image, Module)>,
    /// Those that the last listing lacked. Samples that are on their way may still lie in them.
    unloaded: Vec<Image>,
}

impl<'a> ModulePoller<'a> {
    pub fn new(locator: &'a Locator) -> Self {
        let (processes, unmapped) = Default::default();
        Self { locator, processes, unmapped, last_poll: None, last_unload: None }
    }

    /// Whether a process's modules have been listed. That fails until its loader has run.
    pub fn has_listed(&self, pid: u32) -> bool {
        self.processes.get(&pid).is_some_and(|known| !known.loaded.is_empty())
    }

    /// Lists the modules again if that is due, or if one of the `sampled` addresses, each with its
    /// process where that is known, may lie in a new one. The first of `processes` is the target.
    pub fn poll(
        &mut self,
        tracker: &mut Tracker<'_>,
        processes: &[Arc<dyn Process>],
        sampled: impl Iterator<Item = (Option<u32>, RuntimeAddress)>,
    ) -> io::Result<()> {
        let mut is_due = self.last_poll.is_none_or(|last| last.elapsed() >= POLL_INTERVAL)
            || self.last_unload.is_some_and(|last| last.elapsed() < WATCH_AFTER_UNLOAD)
            || processes.iter().any(|process| !self.has_listed(process.id()));
        for (pid, address) in sampled {
            let space = match mode_of(address) {
                CpuMode::User => pid.map_or(Space::Unattributed, Space::Process),
                _ => Space::Kernel,
            };
            match tracker.resolve(space, address) {
                Some(_) => {}
                None if space == Space::Kernel => tracker.apply(TraceEvent::MapKernel(kernel()))?,
                None => is_due |= self.unmapped.insert((pid, address.0 >> GRANULE_BITS)),
            }
        }
        if !is_due {
            return Ok(());
        }
        self.last_poll = Some(Instant::now());
        self.processes.retain(|&pid, _| processes.iter().any(|process| process.id() == pid));
        let mut has_changed = false;
        for (index, process) in processes.iter().enumerate() {
            has_changed |= self.poll_process(tracker, process, index == 0)?;
        }
        if has_changed {
            self.unmapped.clear();
            let known = processes.iter().rev().filter_map(|it| self.processes.get(&it.id()));
            for (image, module) in known.flat_map(|known| &known.loaded) {
                tracker.apply(TraceEvent::Map(mapping(Space::Unattributed, image, module)))?;
            }
        }
        Ok(())
    }

    /// Says whether anything changed.
    fn poll_process(
        &mut self,
        tracker: &mut Tracker<'_>,
        process: &Arc<dyn Process>,
        is_target: bool,
    ) -> io::Result<bool> {
        let (pid, images) = (process.id(), process.images());
        let space = Space::Process(pid);
        if !self.processes.contains_key(&pid) {
            tracker.apply(TraceEvent::Exec(pid))?;
            tracker.apply(TraceEvent::ProcessName(pid, process.name()))?;
        }
        let known = self.processes.entry(pid).or_insert_with(|| ProcessModules {
            _process: process.clone(),
            loaded: Vec::new(),
            unloaded: Vec::new(),
        });
        // An empty list is a listing that failed.
        if images.is_empty() {
            return Ok(false);
        }
        let mut has_changed = !known.unloaded.is_empty();
        for Image { base: start, size: len, .. } in known.unloaded.drain(..) {
            tracker.apply(TraceEvent::Unmap { space, start, len })?;
            tracker.apply(TraceEvent::Unmap { space: Space::Unattributed, start, len })?;
        }
        let gone = known.loaded.extract_if(.., |(image, _)| !images.contains(image));
        known.unloaded.extend(gone.map(|(image, _)| image));
        if !known.unloaded.is_empty() {
            self.last_unload = Some(Instant::now());
        }
        for image in images {
            if known.loaded.iter().all(|(loaded, _)| *loaded != image) {
                let module = open(tracker, self.locator, &image);
                let is_main = is_target && tracker.profile.run.main_module.is_none();
                tracker.apply(TraceEvent::Map(Mapping {
                    is_main,
                    ..mapping(space, &image, &module)
                }))?;
                known.unloaded.retain(|old| !overlap(old, &image));
                known.loaded.push((image, module));
                has_changed = true;
            }
        }
        Ok(has_changed)
    }
}

fn mapping(space: Space, image: &Image, module: &Module) -> Mapping {
    let placement = Placement { start: image.base, offset: ModuleOffset(0) };
    Mapping { space, module: module.clone(), placement, len: image.size, is_main: false }
}

fn kernel() -> Module {
    Module { path: "[kernel]".into(), kind: ModuleKind::Kernel, ..Module::default() }
}

fn overlap(a: &Image, b: &Image) -> bool {
    a.base.0 < b.base.0.saturating_add(b.size) && b.base.0 < a.base.0.saturating_add(a.size)
}

/// Opens the file now, as it may be rebuilt or removed once the process has ended.
fn open(tracker: &Tracker<'_>, locator: &Locator, image: &Image) -> Module {
    let mut module =
        Module { path: image.path.to_string_lossy().into_owned(), ..Module::default() };
    if let Ok(file) = File::open(&image.path) {
        module.identity = wperf_symbols::identify(&file).unwrap_or_default();
        if tracker.profile.modules.find(&module).is_none() {
            locator.provide(&module, file);
        }
    }
    module
}

#[cfg(test)]
mod tests {
    use wperf_profile::{Profile, Sample};

    use super::*;
    use crate::windows::fake::FakeProcess;

    fn image(name: &str, granule: u64) -> Image {
        Image { path: name.into(), base: RuntimeAddress(granule << 16), size: 0x1000 }
    }

    #[test]
    fn once_a_dll_has_been_replaced_the_next_is_noticed_at_once() {
        let (mut profile, mut sink) = (Profile::default(), Vec::<Sample>::new());
        let (mut tracker, locator) =
            (Tracker::for_capture(&mut profile, &mut sink), Locator::default());
        let (mut poller, target) = (ModulePoller::new(&locator), Arc::new(FakeProcess::default()));
        for (name, is_due) in [("a.dll", true), ("b.dll", true), ("c.dll", false)] {
            *target.images.lock().unwrap() = vec![image(name, 2)];
            poller.last_poll = (!is_due).then(Instant::now);
            poller.poll(&mut tracker, &[target.clone() as _], std::iter::empty()).unwrap();
            let (module, _) =
                tracker.resolve(Space::Unattributed, RuntimeAddress(2 << 16)).unwrap();
            assert_eq!(tracker.profile.modules[module].path, name);
        }
    }

    #[test]
    fn an_unloaded_dll_names_its_last_samples_and_no_later_ones() {
        let (mut profile, mut sink) = (Profile::default(), Vec::<Sample>::new());
        let (mut tracker, locator) =
            (Tracker::for_capture(&mut profile, &mut sink), Locator::default());
        let mut poller = ModulePoller::new(&locator);
        let target = Arc::new(FakeProcess { id: 4, ..FakeProcess::default() });
        let child = Arc::new(FakeProcess {
            id: 8,
            images: vec![image("child.exe", 1)].into(),
            ..FakeProcess::default()
        });
        let processes: [Arc<dyn Process>; 2] = [target.clone(), child];
        let mut names_after = |images: &[Image]| {
            *target.images.lock().unwrap() = images.into();
            poller.last_poll = None;
            poller.poll(&mut tracker, &processes, std::iter::empty()).unwrap();
            let places = [(Space::Unattributed, 1), (Space::Process(8), 1), (Space::Process(4), 2)];
            places.map(|(space, granule)| {
                match tracker.resolve(space, RuntimeAddress(granule << 16)) {
                    Some((module, _)) => tracker.profile.modules[module].path.clone(),
                    None => String::new(),
                }
            })
        };
        let [app, a, b] = [image("app.exe", 1), image("a.dll", 2), image("b.dll", 2)];
        assert_eq!(names_after(&[app.clone(), a]), ["app.exe", "child.exe", "a.dll"]);
        for _ in 0..2 {
            assert_eq!(names_after(&[app.clone(), b.clone()])[2], "b.dll");
        }
        assert_eq!(names_after(&[])[2], "b.dll", "a failed listing changes nothing");
        assert_eq!(names_after(std::slice::from_ref(&app))[2], "b.dll");
        assert_eq!(names_after(&[app]), ["app.exe", "child.exe", ""]);
    }
}
