//! Code that a program has copied into anonymous memory at the same address, to get huge pages.
//!
//! The file's other segments are still mapped beside it, which they are not where a JIT has reused
//! the addresses of an unloaded library. They say where the file's code belongs, and the memory
//! itself, where it may be read, says whether that is what it holds.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use object::elf::{FileHeader32, FileHeader64, PF_X, PT_LOAD};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, ReadCache};
use wperf_profile::IndexSort;

use super::line::Mapping;
use crate::linux::module_files::open_mapped;
use crate::linux::sys::page_size;

/// The lines on each side of a gap that are searched for the same file's mappings.
const NEARBY_LINES: usize = 8;
/// How many places of a copy are compared with the file, and how many bytes at each.
const PROBES: u64 = 16;
const PROBE_LEN: usize = 1024;

/// A loadable segment, in whole pages.
struct Segment {
    stated: Range<u64>,
    offset: u64,
    is_code: bool,
}

/// Appends a mapping of the file for each part of `all` that holds moved code.
pub(super) fn add(tid: u32, all: &mut Vec<Mapping>) {
    let (mut moved, mut start) = (Vec::new(), 0);
    while start < all.len() {
        let is_next =
            |end: usize| end == start || all[end - 1].addresses.end == all[end].addresses.start;
        let end = (start..all.len()).find(|&end| all[end].has_file() || !is_next(end));
        let gap = start..end.unwrap_or(all.len());
        start = gap.end.max(start + 1);
        if all[gap.clone()].iter().any(|mapping| mapping.is_executable) {
            moved.extend(find_in_gap(tid, all, gap));
        }
    }
    all.append(&mut moved);
}

/// `gap` is a run of adjoining lines that have no file.
fn find_in_gap(tid: u32, all: &mut [Mapping], gap: Range<usize>) -> Vec<Mapping> {
    let mut moved = Vec::new();
    let neighbours = gap.start.checked_sub(1).into_iter().chain(Some(gap.end));
    let mut neighbours: Vec<_> = neighbours.filter_map(|at| all.get(at).cloned()).collect();
    neighbours.retain(Mapping::has_file);
    neighbours.dedup_by_key(|neighbour| neighbour.inode);
    for neighbour in neighbours {
        let Some(file) = open_mapped(&neighbour.as_record(tid)) else { continue };
        let nearby = gap.start.saturating_sub(NEARBY_LINES)..all.len().min(gap.end + NEARBY_LINES);
        let segments = segments(&file).unwrap_or_default();
        let biases = load_biases(&segments, &neighbour, &all[nearby]);
        for anonymous in all[gap.clone()].iter_mut().filter(|mapping| mapping.is_executable) {
            for segment in segments.iter().filter(|segment| segment.is_code) {
                let parts = biases.iter().filter_map(|&bias| part_of(segment, bias, anonymous));
                let parts = parts.map(|(addresses, offset)| Mapping {
                    addresses,
                    offset,
                    is_executable: true,
                    is_moved: true,
                    ..neighbour.clone()
                });
                let mut parts: Vec<_> = parts.collect();
                let had_any = !parts.is_empty();
                parts.retain(|part| differs(tid, part, &file) != Some(true));
                anonymous.replaces_file |= had_any && parts.is_empty();
                if parts.len() == 1 {
                    moved.append(&mut parts);
                }
            }
        }
    }
    moved
}

/// The addresses that `anonymous` shares with `segment`, and the file offset of the first.
fn part_of(segment: &Segment, bias: u64, anonymous: &Mapping) -> Option<(Range<u64>, u64)> {
    let start = segment.stated.start.wrapping_add(bias);
    let end = segment.stated.end.wrapping_add(bias).min(anonymous.addresses.end);
    let first = start.max(anonymous.addresses.start);
    (first < end).then(|| (first..end, segment.offset.wrapping_add(first - start)))
}

/// What may have been added to the file's stated addresses. Segments can share a page of the file,
/// so one mapping alone leaves a choice.
fn load_biases(segments: &[Segment], neighbour: &Mapping, nearby: &[Mapping]) -> Vec<u64> {
    let bias_in = |segment: &Segment, mapping: &Mapping| {
        let stated =
            segment.stated.start.checked_add(mapping.offset.checked_sub(segment.offset)?)?;
        let fits = segment.stated.contains(&stated) && segment.is_code == mapping.is_executable;
        fits.then(|| mapping.addresses.start.wrapping_sub(stated))
    };
    let agrees = |bias: u64, mapping: &Mapping| {
        let stated = mapping.addresses.start.wrapping_sub(bias);
        let mut there = segments.iter().filter(|it| it.stated.contains(&stated)).peekable();
        there.peek().is_none() || there.any(|segment| bias_in(segment, mapping) == Some(bias))
    };
    // The loader leaves the room between segments mapped, with no permissions.
    let own = || nearby.iter().filter(|it| it.inode == neighbour.inode && it.is_readable);
    let mut biases: Vec<_> = own()
        .flat_map(|mapping| segments.iter().filter_map(move |segment| bias_in(segment, mapping)))
        .filter(|&bias| own().all(|mapping| agrees(bias, mapping)))
        .collect();
    biases.index_sort();
    biases.dedup();
    biases
}

/// Whether the memory of `part` holds other code than the file. Breakpoints change a few bytes,
/// and what is still zero has yet to be copied.
fn differs(tid: u32, part: &Mapping, file: &File) -> Option<bool> {
    let memory = File::open(format!("/proc/{tid}/mem")).ok()?;
    let len = part.addresses.end - part.addresses.start;
    let (mut written, mut different) = (0, 0);
    for at in (0..len).step_by(PROBE_LEN.max((len / PROBES) as usize)) {
        let (mut held, mut stored) = ([0; PROBE_LEN], [0; PROBE_LEN]);
        memory.read_at(&mut held, part.addresses.start + at).ok()?;
        file.read_at(&mut stored, part.offset.checked_add(at)?).ok()?;
        for (held, stored) in held.into_iter().zip(stored).filter(|&(held, _)| held != 0) {
            written += 1;
            different += usize::from(held != stored);
        }
    }
    Some(different * 4 > written)
}

fn segments(file: &File) -> Option<Vec<Segment>> {
    let bytes = ReadCache::new(file);
    segments_of::<FileHeader64<_>>(&bytes).or_else(|| segments_of::<FileHeader32<_>>(&bytes))
}

fn segments_of<Elf: FileHeader<Endian = Endianness>>(
    bytes: &ReadCache<&File>,
) -> Option<Vec<Segment>> {
    let header = Elf::parse(bytes).ok()?;
    let (endian, page) = (header.endian().ok()?, page_size() as u64);
    let segment = |it: &Elf::ProgramHeader| {
        let (start, (offset, len)) = (it.p_vaddr(endian).into(), it.file_range(endian));
        let end = u64::checked_add(start, len)?.checked_next_multiple_of(page)?;
        let is_code = it.p_flags(endian).contains(PF_X);
        Some(Segment { stated: start / page * page..end, offset: offset / page * page, is_code })
    };
    let all = header.program_headers(endian, bytes).ok()?.iter();
    all.filter(|it| it.p_type(endian) == PT_LOAD).map(segment).collect()
}
