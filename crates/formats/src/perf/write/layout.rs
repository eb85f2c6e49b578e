//! Gives every frame an address again.
//!
//! A profile keeps offsets in modules, so one layout serves all processes. A module goes where it
//! was first seen, unless another process had something else there.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use wperf_profile::{Frame, IndexSort, ModuleId, ModuleKind, Profile, Role, TableId};

const PAGE: u64 = 4096;
/// Where modules go that cannot have their own place: a part of memory that systems leave empty.
const SPARE_ADDRESSES: u64 = 0x1000_0000_0000;
const FIRST_KERNEL_ADDRESS: u64 = 1 << 63;

pub(super) struct Layout<'p> {
    profile: &'p Profile,
    /// What to add to each module's offsets.
    biases: Vec<u64>,
    ranges: Vec<Vec<Range<u64>>>,
    /// The spare addresses below this have been tried.
    next_spare: u64,
}

impl<'p> Layout<'p> {
    pub fn new(profile: &'p Profile) -> Self {
        let count = profile.modules.len();
        let mut pages = vec![BTreeSet::new(); count];
        for (_, frame) in profile.frames.iter() {
            pages[frame.module.index()].insert(offset_of(profile, frame) / PAGE * PAGE);
        }
        let mut layout = Self {
            profile,
            biases: vec![0; count],
            ranges: vec![Vec::new(); count],
            next_spare: SPARE_ADDRESSES,
        };
        let mut taken = BTreeMap::new();
        let mut movable = Vec::new();
        for ((id, module), pages) in profile.modules.iter().zip(&pages) {
            let end = pages.last().map_or(PAGE, |last| last.saturating_add(PAGE));
            let ranges = &mut layout.ranges[id.index()];
            let each_page = pages.iter().map(|&page| page..page.saturating_add(PAGE));
            match module.kind {
                ModuleKind::Jit { .. } | ModuleKind::Unknown => ranges.extend(each_page),
                ModuleKind::Kernel => {
                    let start = profile.placements.get(&id).map_or(0, |at| at.start.0);
                    ranges.extend(pages.first().map(|_| start..end.max(start)));
                }
                _ if pages.is_empty() && profile.run.main_module != Some(id) => {}
                _ => movable.push((id, end)),
            }
            if module.kind != ModuleKind::Kernel {
                taken.extend(ranges.iter().map(|range| (range.start, range.end)));
            }
        }
        movable.index_sort_by_key(|&(id, _)| profile.run.main_module != Some(id));
        movable.into_iter().for_each(|(id, len)| layout.place(id, len, &mut taken));
        layout
    }

    /// Maps a file from its first byte, which for a PE file is its image base.
    fn place(&mut self, module: ModuleId, len: u64, taken: &mut BTreeMap<u64, u64>) {
        let obstacle = |start: u64| {
            let before_end = taken.range(..start.saturating_add(len)).next_back();
            before_end.map(|(_, &end)| end).filter(|&end| end > start)
        };
        let own = self.profile.placements.get(&module).map(|placement| placement.bias());
        let is_free = |&start: &u64| {
            start > 0
                && start.saturating_add(len) < FIRST_KERNEL_ADDRESS
                && obstacle(start).is_none()
        };
        let is_real = self.profile.modules[module].kind.has_addresses();
        let start = own.filter(|start| is_real && is_free(start)).unwrap_or_else(|| {
            let tries = std::iter::successors(Some(self.next_spare), |&start| obstacle(start));
            self.next_spare = tries.last().unwrap_or(self.next_spare);
            self.next_spare
        });
        let end = start.saturating_add(len);
        taken.insert(start, end);
        self.biases[module.index()] = start;
        self.ranges[module.index()].push(start..end);
    }

    /// Where a module is mapped.
    pub fn ranges(&self, module: ModuleId) -> &[Range<u64>] {
        &self.ranges[module.index()]
    }

    /// The sampled address, or a caller's return address.
    pub fn address(&self, frame: &Frame) -> u64 {
        offset_of(self.profile, frame).wrapping_add(self.biases[frame.module.index()])
    }

    pub fn is_kernel(&self, frame: &Frame) -> bool {
        match self.profile.modules[frame.module].kind {
            ModuleKind::Unknown => frame.offset.0 >= FIRST_KERNEL_ADDRESS,
            kind => kind == ModuleKind::Kernel,
        }
    }
}

fn offset_of(profile: &Profile, frame: &Frame) -> u64 {
    match (profile.modules[frame.module].kind, frame.role) {
        // An invented offset could lie in a real function, and take its name.
        (ModuleKind::Summary, _) => 0,
        (_, Role::Sampled) => frame.offset.0,
        (_, Role::Caller) => frame.offset.0.saturating_add(1),
    }
}
