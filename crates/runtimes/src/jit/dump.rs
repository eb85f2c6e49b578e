//! The jitdump format, as `tools/perf/Documentation/jitdump-specification.txt` in Linux has it.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use wperf_profile::IndexSort;
use wperf_profile::path;

use super::names;
use super::timeline::{Code, File, Line, Timeline};
use crate::Runtime;

const MAGIC: u32 = 0x4a69_5444;
const HEADER_LEN: usize = 40;
const RECORD_HEADER_LEN: usize = 16;
/// The times are those of a processor's counter.
const ARCH_TIMESTAMP: u64 = 1;
/// What V8 puts in the header's padding.
const V8_PADDING: u32 = 0xdead_beef;
/// V8 adds this to the address of each line, to suit the files that `perf inject` once made.
const V8_LINE_SHIFT: u64 = 0x40;
/// The file of a line that is in the same file as the line before it.
const SAME_FILE: &[u8] = b"\xff";
const MAX_RECORD_LEN: usize = 256 << 20;

const LOAD: u32 = 0;
const MOVE: u32 = 1;
const DEBUG_INFO: u32 = 2;

/// The rest of the file cannot be read.
#[derive(Debug, PartialEq, Eq)]
pub struct Damaged;

/// Reads a file that may still be growing.
#[derive(Default)]
pub struct DumpReader {
    header: Option<Header>,
    /// The record with the lines of the code that is about to be loaded.
    debug_info: Vec<u8>,
    /// The scripts whose functions V8 may have inlined so far, by the length of their paths.
    /// `None` stands for several.
    scripts: FxHashMap<usize, Option<String>>,
    /// The records up to this time list code that was there before.
    pub listed_until: u64,
}

#[derive(Clone, Copy)]
struct Header {
    has_arch_times: bool,
    is_v8: bool,
}

impl DumpReader {
    /// Whether its times are those of the monotonic clock.
    pub fn has_monotonic_times(&self) -> bool {
        self.header.is_none_or(|header| !header.has_arch_times)
    }

    /// Reads the whole records of `bytes`, which lie at `position` in the file, and returns their
    /// length.
    pub fn read(
        &mut self,
        bytes: &[u8],
        position: u64,
        timeline: &mut Timeline,
    ) -> Result<usize, Damaged> {
        let mut used = 0;
        if self.header.is_none() {
            let Some((header, len)) = header(bytes)? else { return Ok(0) };
            (self.header, used) = (Some(header), len);
        }
        loop {
            let mut fields = Fields(&bytes[used..]);
            let (Some(kind), Some(len), Some(time)) = (fields.u32(), fields.u32(), fields.u64())
            else {
                return Ok(used);
            };
            let len = len as usize;
            if !(RECORD_HEADER_LEN..=MAX_RECORD_LEN).contains(&len) {
                return Err(Damaged);
            }
            let Some(payload) = fields.take(len - RECORD_HEADER_LEN).map(Fields) else {
                return Ok(used);
            };
            used += len;
            let time = if time <= self.listed_until { 0 } else { time };
            match kind {
                LOAD => {
                    self.load(payload, time, position + used as u64, timeline).ok_or(Damaged)?
                }
                MOVE => relocate(payload, time, timeline).ok_or(Damaged)?,
                DEBUG_INFO => self.debug_info = payload.0.into(),
                _ => {}
            }
        }
    }

    /// `end` is where the record ends in the file.
    fn load(&mut self, mut fields: Fields, time: u64, end: u64, to: &mut Timeline) -> Option<()> {
        let (_task, _vma, start, len) =
            (fields.u64()?, fields.u64()?, fields.u64()?, fields.u64()?);
        let (_index, name) = (fields.u64()?, String::from_utf8_lossy(fields.text()?).into_owned());
        let rest = fields.0.len() as u64;
        let lines = self.lines(start, len, &name);
        let bytes_at = (rest >= len).then_some(end - rest);
        let code = Code { name, lines: lines.unwrap_or_default(), bytes_at };
        to.add(extent(start, len)?, time, Some(Arc::new(code)));
        Some(())
    }

    /// The lines of the code at `start`, if the last record of lines was about it.
    fn lines(&mut self, start: u64, len: u64, name: &str) -> Option<Vec<Line>> {
        let is_v8 = self.header?.is_v8;
        let script = is_v8.then(|| names::parse(Some(Runtime::Node), name).declared).flatten();
        let script = script.map(|(path, _)| path);
        let tier = name.split_once(':').and_then(|(_, rest)| rest.chars().next());
        // Node's own scripts have paths of nearly every length, and few of them get hot.
        if let Some(path) =
            script.as_ref().filter(|it| tier != Some('~') || !it.starts_with("node:"))
        {
            let only = self.scripts.entry(path.len()).or_insert_with(|| Some(path.clone()));
            only.take_if(|only| only != path);
        }
        Fields(&self.debug_info).u64().filter(|&address| address == start)?;
        let record = std::mem::take(&mut self.debug_info);
        // For baseline code V8 gives offsets in the bytecode.
        if is_v8 && tier == Some('^') {
            return None;
        }
        let mut fields = Fields(&record[8..]);
        let count = fields.u64()?;
        let start = start.checked_add(if is_v8 { V8_LINE_SHIFT } else { 0 })?;
        let entries = Entries { fields, count, addresses: start..=start.checked_add(len)? };
        let mut lines = match script {
            Some(path) => entries.of_v8(&path, self.scripts.get(&path.len()) == Some(&None)),
            None => entries.with_names(),
        }?;
        lines.index_sort_by_key(|line| line.offset);
        Some(lines)
    }
}

/// The entries of a record of lines. Each has an address, a line, a column and a file's name.
#[derive(Clone)]
struct Entries<'a> {
    fields: Fields<'a>,
    count: u64,
    addresses: RangeInclusive<u64>,
}

impl<'a> Entries<'a> {
    fn with_names(self) -> Option<Vec<Line>> {
        self.read(|fields, last, _| {
            Some(match (fields.text()?, last) {
                (SAME_FILE, Some(last)) => last.clone(),
                (text, Some(File::Named(last))) if text == last.as_bytes() => {
                    File::Named(last.clone())
                }
                (text, _) => File::Named(names::script_path(&path::from_bytes(text)).into()),
            })
        })
    }

    /// Node 20 writes each name from memory that it has freed, so only its length is right. `own`
    /// is the file of the function, and any other is that of a function which was inlined. If
    /// another script's path `is_as_long`, the file of a line cannot be told.
    fn of_v8(self, own: &str, is_as_long: bool) -> Option<Vec<Line>> {
        let is_own = |line: &Line| matches!(&line.file, File::Named(path) if **path == *own);
        let named = self.clone().with_names().filter(|lines| lines.first().is_some_and(is_own));
        let (addresses, mut own_len) = (self.addresses.clone(), None);
        named.or_else(|| {
            let lines = self.read(|fields, _, is_last| {
                let ends_at = |&len: &usize| {
                    let mut rest = Fields(&fields.0[len + 1..]);
                    fields.0[len] == 0
                        && match is_last {
                            true => rest.0.len() < 8,
                            false => rest.u64().is_some_and(|it| addresses.contains(&it)),
                        }
                };
                let likely = own_len.filter(|&len| len < fields.0.len());
                let len = likely.into_iter().chain(0..fields.0.len()).find(ends_at)?;
                fields.take(len + 1)?;
                // The first entry is that of the function's own start.
                let is_own = *own_len.get_or_insert(len) == len && !is_as_long;
                Some(if is_own { File::Own } else { File::Unknown })
            });
            lines.map(doubt_last_file)
        })
    }

    /// `file` reads a name. It is given the file of the entry before, and whether this is the last.
    fn read(
        mut self,
        mut file: impl FnMut(&mut Fields<'a>, Option<&File>, bool) -> Option<File>,
    ) -> Option<Vec<Line>> {
        let (fields, mut lines) = (&mut self.fields, Vec::<Line>::new());
        for index in 1..=self.count {
            let address = fields.u64().filter(|it| self.addresses.contains(it))?;
            let (number, _column) = (fields.u32()?, fields.u32()?);
            let file = file(fields, lines.last().map(|last| &last.file), index == self.count)?;
            lines.push(Line { offset: address - self.addresses.start(), number, file });
        }
        // Only padding may follow.
        (fields.0.len() < 8).then_some(lines)
    }
}

/// Padding hides the length of the last name. So that line is taken for the function's own only if it
/// lies among those, or if nothing was seen to be inlined and it comes just after them.
fn doubt_last_file(mut lines: Vec<Line>) -> Vec<Line> {
    const LONGEST_GAP: u32 = 10;
    if let [before @ .., last] = &mut lines[..] {
        let own = before.iter().filter(|line| matches!(line.file, File::Own)).map(|it| it.number);
        let gap = if own.clone().count() == before.len() { LONGEST_GAP } else { 0 };
        let span = own.clone().min().zip(own.max());
        if span
            .is_some_and(|(first, end)| !(first..=end.saturating_add(gap)).contains(&last.number))
        {
            last.file = File::Unknown;
        }
    }
    lines
}

/// The header and its length, once all of it is there.
fn header(bytes: &[u8]) -> Result<Option<(Header, usize)>, Damaged> {
    let mut fields = Fields(bytes);
    let words = [(); 6].map(|()| fields.u32());
    let ([Some(magic), _version, Some(len), _machine, Some(padding), _pid], Some(_), Some(flags)) =
        (words, fields.u64(), fields.u64())
    else {
        return Ok(None);
    };
    let len = len as usize;
    if magic != MAGIC || !(HEADER_LEN..=MAX_RECORD_LEN).contains(&len) {
        return Err(Damaged);
    }
    let header =
        Header { has_arch_times: flags & ARCH_TIMESTAMP != 0, is_v8: padding == V8_PADDING };
    Ok((len <= bytes.len()).then_some((header, len)))
}

fn relocate(mut fields: Fields, time: u64, timeline: &mut Timeline) -> Option<()> {
    let (_task, _vma) = (fields.u64()?, fields.u64()?);
    let (old, new, len) = (fields.u64()?, fields.u64()?, fields.u64()?);
    let moved = timeline.at(old, time).filter(|piece| piece.addresses.start == old);
    let code = moved.and_then(|piece| piece.code.clone());
    timeline.add(extent(old, len)?, time, None);
    timeline.add(extent(new, len)?, time, code);
    Some(())
}

fn extent(start: u64, len: u64) -> Option<Range<u64>> {
    Some(start..start.checked_add(len)?)
}

#[derive(Clone, Copy)]
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    fn u32(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.take(4)?.try_into().ok()?))
    }

    fn u64(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.take(8)?.try_into().ok()?))
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        let len = self.0.iter().position(|&byte| byte == 0)?;
        Some(&self.take(len + 1)?[..len])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn record(kind: u32, time: u64, words: &[u64], rest: &[u8]) -> Vec<u8> {
        let len = (RECORD_HEADER_LEN + words.len() * 8 + rest.len()) as u64;
        let words = [&[len << 32 | u64::from(kind), time], words].concat();
        words.iter().flat_map(|word| word.to_le_bytes()).chain(rest.iter().copied()).collect()
    }

    /// `f` is loaded at 0x100 and moves to 0x200. Then `g` takes its first place.
    fn file() -> Vec<u8> {
        let header = [1 << 32 | u64::from(MAGIC), HEADER_LEN as u64, 0, 0, 0];
        [
            header.iter().flat_map(|word| word.to_le_bytes()).collect(),
            record(DEBUG_INFO, 10, &[0x100, 1, 0x102, 7], b"f.src\0"),
            record(LOAD, 10, &[0, 0x100, 0x100, 4, 0], b"f\0code"),
            record(MOVE, 20, &[0, 0x200, 0x100, 0x200, 4, 0], b""),
            record(LOAD, 30, &[0, 0x100, 0x100, 4, 1], b"g\0code"),
        ]
        .concat()
    }

    #[test]
    fn a_last_line_far_from_the_functions_own_has_no_file() {
        let is_own = |last: u32| {
            let lines = [12, 15, last].map(|number| Line { offset: 0, number, file: File::Own });
            matches!(doubt_last_file(lines.into())[2].file, File::Own)
        };
        assert_eq!([3, 13, 17, 146].map(is_own), [false, true, true, false]);
    }

    proptest! {
        #![proptest_config(wperf_testkit::seeded(1000))]

        #[test]
        fn a_file_reads_the_same_wherever_its_writer_pauses(pause in 0..file().len()) {
            let (file, mut reader, mut timeline) = (file(), DumpReader::default(), <_>::default());
            let used = reader.read(&file[..pause], 0, &mut timeline).unwrap();
            reader.read(&file[used..], used as u64, &mut timeline).unwrap();
            let code = |address, time| timeline.at(address, time)?.code.clone();
            let names = [(0x101, 5), (0x101, 15), (0x101, 25), (0x201, 25), (0x101, 35), (0x104, 35)]
                .map(|(address, time)| code(address, time).map_or("-".into(), |it| it.name.clone()));
            prop_assert_eq!(names.concat(), "-f-fg-");
            let moved = code(0x200, 25).unwrap();
            prop_assert_eq!((moved.lines[0].offset, moved.lines[0].number), (2, 7));
            prop_assert_eq!(&file[moved.bytes_at.unwrap() as usize..][..4], b"code");
        }

        #[test]
        fn damage_stays_within_the_file(
            changes in prop::collection::vec((0..file().len(), any::<u8>()), 1..6),
        ) {
            let (mut file, mut timeline) = (file(), Timeline::default());
            changes.into_iter().for_each(|(at, byte)| file[at] = byte);
            let used = DumpReader::default().read(&file, 0, &mut timeline);
            prop_assert!(used.unwrap_or(0) <= file.len());
            for piece in timeline.overlapping(0..u64::MAX) {
                let at = piece.code.as_ref().and_then(|code| code.bytes_at);
                prop_assert!(at.unwrap_or(0) <= file.len() as u64);
            }
        }
    }
}
