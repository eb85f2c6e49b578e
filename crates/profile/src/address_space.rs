//! Which module lies at each address of a process.

use std::ops::Range;
use std::sync::Arc;

use crate::{Frame, ModuleId, ModuleOffset, Placement, Role, RuntimeAddress};

/// The most mappings in one block. Most processes have a single block.
const MAX_BLOCK_LEN: usize = if cfg!(test) { 2 } else { 128 };

/// The executable mappings of one process at one moment. A fork clones it; an exec starts anew.
#[derive(Clone, Debug, Default)]
pub struct AddressSpace {
    /// Sorted and disjoint, in blocks of which none is empty. Look-ups far outnumber changes, so
    /// vectors beat a tree. A change, or the first one after a fork, moves only one block.
    blocks: Vec<Arc<Vec<Mapping>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Mapping {
    start: u64,
    end: u64,
    module: ModuleId,
    bias: u64,
}

impl AddressSpace {
    /// Maps `len` bytes of `module`, in place of whatever was there.
    pub fn map(&mut self, module: ModuleId, placement: Placement, len: u64) {
        let start = placement.start.0;
        let end = start.saturating_add(len);
        self.replace(start, end, Some(Mapping { start, end, module, bias: placement.bias() }));
    }

    /// Forgets whatever lies in `len` bytes from `start`.
    pub fn unmap(&mut self, start: RuntimeAddress, len: u64) {
        self.replace(start.0, start.0.saturating_add(len), None);
    }

    fn replace(&mut self, start: u64, end: u64, new: Option<Mapping>) {
        if start == end {
            return;
        }
        // The blocks between the first and the last are covered whole.
        let at = self.block_at(start);
        let past = self.blocks.partition_point(|block| block[0].start < end).max(at + 1);
        let mut touched = self.blocks.drain(at..past.min(self.blocks.len()));
        let mut mappings = touched.next().map(Arc::unwrap_or_clone).unwrap_or_default();
        mappings.extend(touched.next_back().iter().flat_map(|block| block.iter()));
        drop(touched);

        let first = mappings.partition_point(|mapping| mapping.end <= start);
        let last = mappings.partition_point(|mapping| mapping.start < end);
        let overlapped = &mappings[first..last];
        let before = overlapped.first().filter(|old| old.start < start);
        let before = before.map(|&old| Mapping { end: start, ..old });
        let after = overlapped.last().filter(|old| old.end > end);
        let after = after.map(|&old| Mapping { start: end, ..old });
        mappings.splice(first..last, [before, new, after].into_iter().flatten());

        let upper =
            (mappings.len() > MAX_BLOCK_LEN).then(|| mappings.split_off(mappings.len() / 2));
        let blocks = [mappings].into_iter().chain(upper).filter(|block| !block.is_empty());
        self.blocks.splice(at..at, blocks.map(Arc::new));
    }

    /// The last block that begins at `address` or before it, or else the first.
    #[inline]
    fn block_at(&self, address: u64) -> usize {
        let later = self.blocks.get(1..).unwrap_or_default();
        later.partition_point(|block| block[0].start <= address)
    }

    /// The module at `address`, and the place in it.
    #[inline]
    pub fn resolve(&self, address: RuntimeAddress) -> Option<(ModuleId, ModuleOffset)> {
        let block = self.blocks.get(self.block_at(address.0))?;
        let index = block.partition_point(|mapping| mapping.end <= address.0);
        let mapping = block.get(index).filter(|mapping| mapping.start <= address.0)?;
        Some((mapping.module, ModuleOffset(address.0.wrapping_sub(mapping.bias))))
    }

    /// The frame for a sampled address, or for a caller's return address.
    #[inline]
    pub fn frame(&self, address: RuntimeAddress, role: Role) -> Frame {
        let address = match role {
            Role::Sampled => address,
            Role::Caller => RuntimeAddress(address.0.saturating_sub(1)),
        };
        let (module, offset) =
            self.resolve(address).unwrap_or((ModuleId::UNKNOWN, ModuleOffset(address.0)));
        Frame { module, offset, role }
    }

    /// Each mapping's module, place and length, in order of address.
    pub fn mappings(&self) -> impl Iterator<Item = (ModuleId, Placement, u64)> {
        self.mappings_in(0..u64::MAX)
    }

    /// The same for the parts of the mappings that lie in `range`.
    pub fn mappings_in(
        &self,
        range: Range<u64>,
    ) -> impl Iterator<Item = (ModuleId, Placement, u64)> {
        let mappings =
            self.blocks[self.block_at(range.start)..].iter().flat_map(|block| block.iter());
        mappings.skip_while(move |mapping| mapping.end <= range.start).map_while(move |mapping| {
            let (start, end) = (mapping.start.max(range.start), mapping.end.min(range.end));
            let offset = ModuleOffset(start.wrapping_sub(mapping.bias));
            let placement = Placement { start: RuntimeAddress(start), offset };
            (start < end).then(|| (mapping.module, placement, end - start))
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::TableId;

    proptest! {
        #![proptest_config(wperf_testkit::seeded(256))]

        #[test]
        fn agrees_with_a_table_of_every_address(
            changes in prop::collection::vec((0..48u64, 0..16u64, prop::option::of(0..99u64)), 0..24)
        ) {
            let mut space = AddressSpace::default();
            let mut expected = [None; 64];
            for (index, (start, len, offset)) in changes.into_iter().enumerate() {
                let (module, start) = (ModuleId::from_index(index), RuntimeAddress(start));
                match offset.map(ModuleOffset) {
                    Some(offset) => space.map(module, Placement { start, offset }, len),
                    None => space.unmap(start, len),
                }
                for step in 0..len {
                    expected[(start.0 + step) as usize] =
                        offset.map(|offset| (module, ModuleOffset(offset + step)));
                }
            }
            let listed: u64 = space.mappings_in(20..40).map(|(.., len)| len).sum();
            prop_assert_eq!(listed as usize, expected[20..40].iter().flatten().count());
            for (address, expected) in expected.into_iter().enumerate() {
                prop_assert_eq!(space.resolve(RuntimeAddress(address as u64)), expected);
            }
        }
    }
}
