//! The modules of the target's processes, kept up to date as DLLs come and go.

use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};
use wperf_profile::{
    AddressSpace, Module, ModuleId, ModuleKind, ModuleOffset, Placement, Profile, RuntimeAddress,
};
use wperf_symbols::Locator;

use super::{Image, Process};

/// How often to list the modules of a process that shows no sign of a new one.
const REVIEW: Duration = Duration::from_millis(100);

/// Windows loads images at multiples of 64 KiB.
const GRANULE_BITS: u32 = 16;

/// The lowest address of the kernel's half of memory.
const KERNEL_START: u64 = 1 << 63;

/// Whether `address` belongs to the kernel.
pub fn is_kernel(address: RuntimeAddress) -> bool {
    address.0 >= KERNEL_START
}

/// The address space of each process, and of all of them laid over one another.
pub struct Spaces<'a> {
    locator: &'a Locator,
    processes: FxHashMap<u32, Loaded>,
    merged: AddressSpace,
    /// Places outside every module that have been looked into, such as those of JIT code.
    strays: FxHashSet<u64>,
    reviewed: Option<Instant>,
}

#[derive(Default)]
struct Loaded {
    images: Vec<(Image, ModuleId)>,
    space: AddressSpace,
}

impl<'a> Spaces<'a> {
    pub fn new(locator: &'a Locator) -> Self {
        let (processes, merged, strays) = Default::default();
        Self { locator, processes, merged, strays, reviewed: None }
    }

    /// The space of one process, once its modules have been listed.
    pub fn of(&self, pid: u32) -> Option<&AddressSpace> {
        self.processes.get(&pid).map(|loaded| &loaded.space)
    }

    /// The space for samples that name no process. Where two modules overlap, the target's wins.
    pub fn merged(&self) -> &AddressSpace {
        &self.merged
    }

    /// Lists the modules again if that is due, or if one of the `sampled` addresses, each with its
    /// process where that is known, may lie in a new one.
    pub fn update(
        &mut self,
        profile: &mut Profile,
        processes: &[Arc<dyn Process>],
        sampled: impl Iterator<Item = (Option<u32>, RuntimeAddress)>,
    ) {
        let mut is_due = self.reviewed.is_none_or(|reviewed| reviewed.elapsed() >= REVIEW)
            || processes.iter().any(|process| self.of(process.id()).is_none());
        for (pid, address) in sampled {
            let space = pid.map_or(Some(&self.merged), |pid| self.of(pid));
            if space.is_some_and(|space| space.resolve(address).is_some()) {
                continue;
            }
            if is_kernel(address) {
                self.map_kernel(profile);
            } else {
                is_due |= self.strays.insert(address.0 >> GRANULE_BITS);
            }
        }
        if is_due {
            self.reviewed = Some(Instant::now());
            self.review(profile, processes);
        }
    }

    /// Forgets the processes that `is_wanted` refuses, as their IDs may be used again.
    pub fn retain(&mut self, is_wanted: impl Fn(u32) -> bool) {
        self.processes.retain(|&pid, _| is_wanted(pid));
    }

    fn review(&mut self, profile: &mut Profile, processes: &[Arc<dyn Process>]) {
        for (index, process) in processes.iter().enumerate().rev() {
            // An image that has gone stays until another takes its place, for the samples that are
            // still on their way.
            for image in process.images() {
                let loaded = self.processes.entry(process.id()).or_default();
                if !loaded.images.iter().any(|(known, _)| *known == image) {
                    let module = load(profile, self.locator, &image);
                    loaded.space.map(module, placement(&image), image.size);
                    loaded.images.retain(|(known, _)| !overlap(known, &image));
                    loaded.images.push((image, module));
                }
            }
            let images = self.processes.get(&process.id()).map_or(&[][..], |loaded| &loaded.images);
            for (image, module) in images {
                self.merged.map(*module, placement(image), image.size);
            }
            if index == 0 && profile.run.main_module.is_none() {
                profile.run.main_module = images.first().map(|(_, module)| *module);
            }
        }
    }

    fn map_kernel(&mut self, profile: &mut Profile) {
        let kernel =
            Module { path: "[kernel]".into(), kind: ModuleKind::Kernel, ..Module::default() };
        let start = RuntimeAddress(KERNEL_START);
        let placement = Placement { start, offset: ModuleOffset(KERNEL_START) };
        self.merged.map(profile.load_module(kernel, placement), placement, u64::MAX);
    }
}

fn placement(image: &Image) -> Placement {
    Placement { start: image.base, offset: ModuleOffset(0) }
}

fn overlap(a: &Image, b: &Image) -> bool {
    a.base.0 < b.base.0.saturating_add(b.size) && b.base.0 < a.base.0.saturating_add(a.size)
}

/// Opens the file now, as it may be rebuilt or removed once the process has ended.
fn load(profile: &mut Profile, locator: &Locator, image: &Image) -> ModuleId {
    let mut module =
        Module { path: image.path.to_string_lossy().into_owned(), ..Module::default() };
    if let Ok(file) = File::open(&image.path) {
        module.identity = wperf_symbols::identify(&file).unwrap_or_default();
        if profile.modules.find(&module).is_none() {
            locator.provide(&module, file);
        }
    }
    profile.load_module(module, placement(image))
}
