//! The jitdump and the perf map of one process, read as they grow.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use wperf_symbols::perf_map;

use super::dump::{Damaged, DumpReader};
use super::timeline::{Code, Found, Piece, Timeline};
use crate::Runtime;

/// How much is read at a time, and the most that a line of a perf map may take.
const BLOCK_LEN: u64 = 4 << 20;

/// What a process has logged about its code.
#[derive(Default)]
pub struct Logs {
    /// The runtime, which decides how its names are read.
    pub runtime: Option<Runtime>,
    /// By when its sources must have been written, in nanoseconds since 1970.
    pub started: Option<u64>,
    dump_file: Option<Tail>,
    reader: DumpReader,
    dump: Timeline,
    map_file: Option<Tail>,
    map: Timeline,
    /// When the files were last read to their ends.
    read_at: u64,
    /// What the perf map has gained since it was last read is later than this.
    map_known_until: u64,
    /// If the map is written on request, when that was last asked for.
    map_requested_at: Option<u64>,
    pub(super) first_sampled: Option<u64>,
    pub(super) is_damaged: bool,
    pub(super) is_followed: bool,
}

impl Logs {
    /// Takes the process's jitdump.
    pub fn set_jitdump(&mut self, file: File) {
        self.dump_file.get_or_insert(Tail::new(file));
        self.read_at = 0;
        self.follow();
    }

    /// Takes a jitdump that the process has begun on request, with the code that it had by `time`.
    pub fn set_late_jitdump(&mut self, file: File, time: u64) {
        self.reader.listed_until = time;
        self.set_jitdump(file);
    }

    /// Takes the perf map that the process adds a line to for each piece of code.
    pub fn set_perf_map(&mut self, file: File) {
        (self.map_file, self.read_at) = (Some(Tail::new(file)), 0);
        self.follow();
    }

    /// Takes a list of all the code that the process had at some moment in `times`.
    pub fn add_perf_map(&mut self, file: File, times: Range<u64>) {
        self.set_perf_map(file);
        self.map_known_until = self.map_requested_at.replace(times.start).unwrap_or(0);
        self.read_up_to(0, || times.end);
    }

    /// Has the process's frames wait for names from a file that is yet to come.
    pub fn follow(&mut self) {
        self.is_followed = true;
    }

    /// Reads what is new, unless that was done after `time`.
    pub(super) fn read_up_to(&mut self, time: u64, now: impl Fn() -> u64) {
        if time < self.read_at || self.read_at == u64::MAX {
            return;
        }
        self.read_at = now();
        let Self { dump_file, reader, dump, map_file, map, .. } = self;
        if let Some(tail) = dump_file.as_mut().filter(|_| !self.is_damaged) {
            self.is_damaged = tail.read(|bytes, at| reader.read(bytes, at, dump)).is_err();
        }
        if let Some(tail) = map_file {
            let (since, known) = (self.map_known_until, map.piece_count());
            let first_seen = if self.map_requested_at.is_some() { since } else { 0 };
            // What could not be read has no names, and is reported as such.
            _ = tail.read(|bytes, _| {
                Addition { times: since..now(), known, first_seen }.read(bytes, map)
            });
            self.map_known_until = self.read_at;
        }
    }

    /// Tells apart the pieces of code that have lain at `address`.
    pub(super) fn generation(&self, address: u64, time: u64) -> u32 {
        match self.map_file {
            Some(_) => self.map.generation(address, time),
            None if self.reader.has_monotonic_times() => match self.dump.at(address, time) {
                Some(piece) => piece.generation,
                None if self.runtime.is_none() => self.period_of(time),
                None => 0,
            },
            None => 0,
        }
    }

    /// A JIT that buffers its jitdump may replace code before the file has it. So samples in such
    /// code are kept apart by time, in periods that grow with the length of the run.
    fn period_of(&self, time: u64) -> u32 {
        const SHORTEST: f64 = 4e6;
        const GROWTH: f64 = 0.01;
        let elapsed = time.saturating_sub(self.first_sampled.unwrap_or(time)) as f64;
        u32::MAX - ((elapsed * GROWTH / SHORTEST).ln_1p() / GROWTH) as u32
    }

    /// What was at `address` during `times`.
    pub(super) fn find(&self, address: u64, times: RangeInclusive<u64>) -> Option<Found<'_>> {
        let dump_times =
            if self.reader.has_monotonic_times() { times.clone() } else { 0..=u64::MAX };
        let dumped = self.dump.find(address, dump_times);
        let Some(mapped) = self.map.find(address, times.clone()) else { return dumped };
        // V8 buffers its jitdump, which may therefore lag behind its perf map.
        let is_current = |dumped: &Found| {
            self.dump.end() >= *times.end()
                || dumped.code().map(|code| &code.name) == mapped.code().map(|code| &code.name)
        };
        dumped.filter(is_current).or(Some(mapped))
    }

    /// The piece of the jitdump that lay at `address`.
    pub(super) fn dumped(&self, address: u64, times: RangeInclusive<u64>) -> Option<&Piece> {
        let Found::Piece(piece, code) = self.find(address, times)? else { return None };
        code.bytes_at.map(|_| piece)
    }

    /// The instructions of `piece`.
    pub(super) fn bytes(&self, piece: &Piece) -> Option<Vec<u8>> {
        let (file, at) = (&self.dump_file.as_ref()?.file, piece.code.as_ref()?.bytes_at?);
        let (len, mut bytes) = (piece.addresses.end - piece.addresses.start, Vec::new());
        (read_at(file, at, len, &mut bytes).ok()? as u64 == len).then_some(bytes)
    }
}

/// Lines of a perf map that are read together, and so cannot be told apart in time.
struct Addition {
    /// They were written in this time.
    times: Range<u64>,
    /// How many pieces the timeline had before them.
    known: usize,
    /// Since when code may have been there that overlaps no other.
    first_seen: u64,
}

impl Addition {
    /// Reads the whole lines of `bytes`, and returns their length.
    fn read(&self, bytes: &[u8], timeline: &mut Timeline) -> Result<usize, Damaged> {
        let Some(end) = bytes.iter().rposition(|&byte| byte == b'\n') else {
            return if bytes.len() as u64 > BLOCK_LEN { Err(Damaged) } else { Ok(0) };
        };
        let text = String::from_utf8_lossy(&bytes[..end]);
        for (addresses, name) in text.lines().filter_map(perf_map::entry) {
            self.add(addresses, name, timeline);
        }
        Ok(end + 1)
    }

    fn add(&self, addresses: Range<u64>, name: &str, timeline: &mut Timeline) {
        let is_named = |piece: &Piece| piece.code.as_ref().is_some_and(|it| it.name == name);
        // The JVM lists all of its code each time.
        let last = timeline.at(addresses.start, u64::MAX);
        if last.is_some_and(|piece| piece.addresses == addresses && is_named(piece)) {
            return;
        }
        let code = |name: &str| Some(Arc::new(Code { name: name.into(), ..Code::default() }));
        let is_first = timeline.overlapping(addresses.clone()).next().is_none();
        if is_first {
            return timeline.add(addresses, self.first_seen, code(name));
        }
        // Until the line was read, either function may have been where the two overlap.
        let (mut doubtful, mut since): (Option<Range<u64>>, _) = (None, self.times.start);
        for other in timeline.overlapping(addresses.clone()).filter(|piece| !is_named(piece)) {
            let Range { start, end } = doubtful.unwrap_or(other.addresses.clone());
            doubtful = Some(start.min(other.addresses.start)..end.max(other.addresses.end));
            since = if other.index >= self.known { since.min(other.time) } else { since };
        }
        timeline.add(addresses.clone(), self.times.start, code(name));
        if let Some(Range { start, end }) = doubtful {
            let overlap = start.max(addresses.start)..end.min(addresses.end);
            timeline.add(overlap, since, code(perf_map::AMBIGUOUS));
            timeline.add(addresses, self.times.end, code(name));
        }
    }
}

/// A file that another process appends to.
struct Tail {
    file: File,
    /// The bytes that have been read and not yet used, and where they begin.
    pending: Vec<u8>,
    position: u64,
}

impl Tail {
    fn new(file: File) -> Self {
        Self { file, pending: Vec::new(), position: 0 }
    }

    /// Gives `parse` the unused bytes and their position. It says how many it has used.
    fn read(
        &mut self,
        mut parse: impl FnMut(&[u8], u64) -> Result<usize, Damaged>,
    ) -> Result<(), Damaged> {
        loop {
            let end = self.position + self.pending.len() as u64;
            if read_at(&self.file, end, BLOCK_LEN, &mut self.pending).map_err(|_| Damaged)? == 0 {
                self.pending.shrink_to_fit();
                return Ok(());
            }
            let used = parse(&self.pending, self.position)?;
            self.pending.drain(..used);
            self.position += used as u64;
        }
    }
}

fn read_at(mut file: &File, position: u64, len: u64, bytes: &mut Vec<u8>) -> io::Result<usize> {
    file.seek(SeekFrom::Start(position))?;
    file.take(len).read_to_end(bytes)
}

#[test]
fn a_line_of_a_perf_map_holds_from_when_it_was_read() {
    use std::io::Write;

    let folder = wperf_testkit::scratch();
    let (path, mut logs) = (folder.path().join("map"), Logs::default());
    let mut file = File::create(&path).unwrap();
    logs.set_perf_map(File::open(&path).unwrap());
    for (time, lines) in [(10, "10 10 f\n40 4 a\n40 4 b\n"), (20, ""), (30, "18 10 g\n")] {
        file.write_all(lines.as_bytes()).unwrap();
        logs.read_up_to(time, || time);
    }
    let name = |(address, time)| {
        let found = logs.find(address, time..=time).unwrap();
        found.code().map_or("?", |code| &code.name)
    };
    assert_eq!([5, 19, 25, 30].map(|time| name((0x18, time))), ["f", "f", "?", "g"]);
    assert_eq!([(0x17, 25), (0x20, 25), (0x40, 5), (0x40, 10)].map(name), ["f", "g", "?", "b"]);
}
