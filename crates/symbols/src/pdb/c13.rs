//! The line tables of one object file in a PDB.
//!
//! The `pdb2` crate reads these too, but gives compiler-made code the line of whatever precedes it.

use rustc_hash::FxHashMap;
use wperf_profile::IndexSort;
use wperf_profile::symbols::SourceHash;

use crate::ranges::{Extent, RangeMap, extent};

const LINES: u32 = 0xf2;
const FILE_CHECKSUMS: u32 = 0xf4;
const INLINEE_LINES: u32 = 0xf6;

/// A line of a file, which is named by the offset of its checksum.
#[derive(Clone, Copy)]
pub struct Line {
    pub file: u32,
    pub number: u32,
}

impl Line {
    /// Whether it is a real line, rather than a mark that tells debuggers not to stop.
    pub fn is_real(self) -> bool {
        !matches!(self.number, 0 | 0x00fe_efee | 0x00f0_0f00)
    }
}

/// The subsections of a module's C13 debug information.
#[derive(Default)]
pub struct LineTables<'a> {
    /// The line of the real function at each address. Inlined code has the line of its call.
    pub lines: RangeMap<Line>,
    /// Where each inlined function begins, by its ID.
    pub inlinees: FxHashMap<u32, Line>,
    checksums: &'a [u8],
}

impl<'a> LineTables<'a> {
    /// Reads what is intact. `address` turns a section and an offset into an address.
    pub fn parse(data: &'a [u8], address: impl Fn(u16, u32) -> Option<u64>) -> Self {
        let (mut tables, mut lines, mut data) = (Self::default(), Vec::new(), Reader(data));
        while let Some((kind, body)) = data.subsection() {
            match kind {
                LINES => _ = read_lines(body, &address, &mut lines),
                INLINEE_LINES => _ = read_inlinees(body, &mut tables.inlinees),
                FILE_CHECKSUMS => tables.checksums = body.0,
                _ => {}
            }
        }
        Self { lines: RangeMap::new(lines), ..tables }
    }

    /// Where the name of `file` is in the PDB's string table, and the hash of its text.
    pub fn file(&self, file: u32) -> Option<(u32, Option<SourceHash>)> {
        let mut entry = Reader(self.checksums.get(file as usize..)?);
        let name = entry.word()?;
        let [_size, kind] = entry.array()?;
        let hash = match kind {
            1 => entry.array().map(SourceHash::Md5),
            2 => entry.array().map(SourceHash::Sha1),
            3 => entry.array().map(SourceHash::Sha256),
            _ => None,
        };
        Some((name, hash))
    }
}

fn read_lines(
    mut body: Reader<'_>,
    address: impl Fn(u16, u32) -> Option<u64>,
    lines: &mut Vec<(Extent, Line)>,
) -> Option<()> {
    let (offset, section_and_flags, size) = (body.word()?, body.word()?, body.word()?);
    let code = extent(address(section_and_flags as u16, offset)?, size.into());
    let mut starts = Vec::new();
    while let Some(file) = body.word() {
        let (count, block_size) = (body.word()?, body.word()?);
        let mut block = Reader(body.take((block_size as usize).checked_sub(12)?)?);
        for _ in 0..count {
            let start = code.start.saturating_add(block.word()?.into());
            starts.push((start, Line { file, number: block.word()? & 0x00ff_ffff }));
        }
    }
    // Each file has a block of its own, and their code may interleave.
    starts.index_sort_by_key(|&(start, _)| start);
    let ends = starts.iter().skip(1).map(|&(start, _)| start).chain([code.end]);
    lines.extend(starts.iter().zip(ends).map(|(&(start, line), end)| (start..end, line)));
    Some(())
}

fn read_inlinees(mut body: Reader<'_>, inlinees: &mut FxHashMap<u32, Line>) -> Option<()> {
    let lists_more_files = body.word()? == 1;
    while let Some(id) = body.word() {
        inlinees.insert(id, Line { file: body.word()?, number: body.word()? });
        if lists_more_files {
            let count = body.word()? as usize;
            body.take(count.checked_mul(4)?)?;
        }
    }
    Some(())
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    fn array<const LEN: usize>(&mut self) -> Option<[u8; LEN]> {
        self.take(LEN)?.try_into().ok()
    }

    fn word(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    fn subsection(&mut self) -> Option<(u32, Self)> {
        let (kind, len) = (self.word()?, self.word()? as usize);
        let body = self.take(len)?;
        self.take(len.wrapping_neg() % 4);
        Some((kind, Self(body)))
    }
}
