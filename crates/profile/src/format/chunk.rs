//! The file header, and the framing that lets a reader find and check each chunk on its own.

use std::cell::RefCell;
use std::io;

use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress, Status};

/// The version of the format that this release writes, and the newest that it reads.
pub const VERSION: u32 = 1;

/// The high bit and the line ending show up a transfer in text mode.
const MAGIC: [u8; 8] = *b"\x89WPERF\r\n";
const SYNC: [u8; 8] = *b"\xf7WPCHNK\x9d";
const FILE_HEADER_LEN: usize = 16;
const CHUNK_HEADER_LEN: usize = 40;
/// The most that one chunk may hold once inflated.
const MAX_PAYLOAD: usize = 1 << 30;
const FLAG_REQUIRED: u16 = 1;

/// What a chunk holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind(pub u16);

impl Kind {
    pub const RUN_INFO: Self = Self(1);
    pub const EVENTS: Self = Self(2);
    pub const MODULES: Self = Self(3);
    pub const THREADS: Self = Self(4);
    pub const FRAMES: Self = Self(5);
    pub const STACKS: Self = Self(6);
    pub const SAMPLES: Self = Self(7);
    pub const COUNTS: Self = Self(8);
    pub const ROUNDS: Self = Self(9);
    pub const SYMBOLS: Self = Self(10);
    pub const END: Self = Self(11);
    pub const MORE_SYMBOLS: Self = Self(12);
    pub const PROCESSES: Self = Self(13);
    pub const WAITS: Self = Self(14);
    pub const THREAD_SPANS: Self = Self(15);
    pub const CHECKPOINT: Self = Self(16);
    pub const SUMS: Self = Self(17);
    pub const CODE: Self = Self(18);

    pub fn is_known(self) -> bool {
        (Self::RUN_INFO.0..=Self::CODE.0).contains(&self.0)
    }

    /// Whether a reader that passed over this kind would give wrong figures.
    fn is_required(self) -> bool {
        self.0 < Self::SYMBOLS.0
    }
}

/// Whether `bytes` begin a recording, even one whose first bytes are damaged or cut short.
pub fn is_recording(bytes: &[u8]) -> bool {
    bytes.starts_with(&MAGIC)
        || (!bytes.is_empty() && MAGIC.starts_with(bytes))
        || bytes.get(FILE_HEADER_LEN..).is_some_and(|rest| rest.starts_with(&SYNC))
}

pub fn put_file_header(out: &mut Vec<u8>) {
    let start = out.len();
    out.extend(MAGIC);
    out.extend(VERSION.to_le_bytes());
    out.extend(crc32fast::hash(&out[start..]).to_le_bytes());
}

/// The version in the file's header, if that is intact.
pub fn file_version(bytes: &[u8]) -> Option<u32> {
    let mut fields = checked(bytes.get(..FILE_HEADER_LEN)?)?.strip_prefix(&MAGIC)?;
    Some(u32::from_le_bytes(take(&mut fields)?))
}

/// Appends a chunk that holds the `count` entries numbered from `first`.
pub fn put(out: &mut Vec<u8>, kind: Kind, first: u64, count: usize, raw: &[u8]) -> io::Result<()> {
    if raw.len() > MAX_PAYLOAD {
        return Err(io::Error::other("one part of the recording would be larger than 1 GiB"));
    }
    let stored = deflate(raw)?;

    let start = out.len();
    out.extend(SYNC);
    out.extend(kind.0.to_le_bytes());
    out.extend(if kind.is_required() { FLAG_REQUIRED } else { 0 }.to_le_bytes());
    out.extend((count as u32).to_le_bytes());
    out.extend(first.to_le_bytes());
    out.extend((stored.len() as u32).to_le_bytes());
    out.extend((raw.len() as u32).to_le_bytes());
    out.extend(crc32fast::hash(&stored).to_le_bytes());
    out.extend(crc32fast::hash(&out[start..]).to_le_bytes());
    out.extend(stored);
    Ok(())
}

fn deflate(raw: &[u8]) -> io::Result<Vec<u8>> {
    thread_local! {
        /// Making one takes longer than most chunks do. Level 3 is within a few percent of the best
        /// size, in a fraction of the time.
        static STATE: RefCell<Compress> = RefCell::new(Compress::new(Compression::new(3), false));
    }
    STATE.with_borrow_mut(|state| {
        state.reset();
        let mut stored = Vec::new();
        loop {
            let rest = &raw[state.total_in() as usize..];
            stored.reserve(rest.len() / 2 + 64);
            if state.compress_vec(rest, &mut stored, FlushCompress::Finish)? == Status::StreamEnd {
                return Ok(stored);
            }
        }
    })
}

/// A chunk whose header is intact.
pub struct Chunk<'a> {
    pub kind: Kind,
    pub required: bool,
    pub first: u64,
    pub count: u32,
    /// The length of its payload once inflated.
    pub raw_len: usize,
    /// `None` if it is cut short or fails its checksum.
    stored: Option<&'a [u8]>,
}

impl Chunk<'_> {
    /// The number that follows its last entry's.
    pub fn end(&self) -> u64 {
        self.first.saturating_add(self.count.into())
    }

    pub fn is_intact(&self) -> bool {
        self.stored.is_some()
    }

    /// Its content, unless that is damaged.
    pub fn payload(&self) -> Option<Vec<u8>> {
        let stored = self.stored.filter(|_| self.raw_len <= MAX_PAYLOAD)?;
        // The stated length is only trusted as far as the stored bytes make it likely.
        let mut raw = Vec::with_capacity(self.raw_len.min(stored.len().saturating_mul(16)));
        let mut state = Decompress::new(false);
        loop {
            let rest = &stored[state.total_in() as usize..];
            state.decompress_vec(rest, &mut raw, FlushDecompress::None).ok()?;
            if raw.len() >= self.raw_len || raw.len() < raw.capacity() || raw.is_empty() {
                return (raw.len() == self.raw_len).then_some(raw);
            }
            raw.reserve_exact(raw.len().min(self.raw_len - raw.len()));
        }
    }
}

/// Every chunk of a file that can be found.
pub struct Scan<'a> {
    pub chunks: Vec<Chunk<'a>>,
    /// How many bytes before the last intact chunk belong to no intact chunk or header.
    pub damaged_bytes: usize,
    /// How many bytes follow the end chunk.
    pub trailing_bytes: usize,
}

pub fn scan(bytes: &[u8]) -> Scan<'_> {
    let sync = memchr::memmem::Finder::new(&SYNC);
    let mut scan = Scan { chunks: Vec::new(), damaged_bytes: 0, trailing_bytes: 0 };
    let mut intact_to = if file_version(bytes).is_some() { FILE_HEADER_LEN } else { 0 };
    let mut from = intact_to;
    // Checksumming the same bytes again and again would let a crafted file take quadratic time.
    let mut checksum_budget = bytes.len().saturating_mul(4);
    while let Some(at) = sync.find(&bytes[from..]).map(|found| from + found) {
        from = at + SYNC.len();
        let Some(chunk) = parse(&bytes[at..], &mut checksum_budget) else { continue };
        if let Some(stored) = chunk.stored {
            scan.damaged_bytes += at - intact_to;
            intact_to = at + CHUNK_HEADER_LEN + stored.len();
            from = intact_to;
            if chunk.kind == Kind::END {
                // What follows may be another recording, whose IDs mean other things.
                scan.trailing_bytes = bytes.len() - intact_to;
                from = bytes.len();
            }
        }
        scan.chunks.push(chunk);
    }
    scan
}

/// The chunks from the last to the first. Only those that are asked for are read.
pub fn from_end(bytes: &[u8]) -> impl Iterator<Item = Chunk<'_>> {
    let mut checksum_budget = bytes.len();
    let starts = memchr::memmem::rfind_iter(bytes, &SYNC);
    starts.filter_map(move |at| parse(&bytes[at..], &mut checksum_budget))
}

fn parse<'a>(bytes: &'a [u8], checksum_budget: &mut usize) -> Option<Chunk<'a>> {
    let (header, rest) = bytes.split_at_checked(CHUNK_HEADER_LEN)?;
    let fields = &mut checked(header)?.strip_prefix(&SYNC)?;
    let kind = Kind(u16::from_le_bytes(take(fields)?));
    let required = u16::from_le_bytes(take(fields)?) & FLAG_REQUIRED != 0;
    let count = u32::from_le_bytes(take(fields)?);
    let first = u64::from_le_bytes(take(fields)?);
    let stored_len = u32::from_le_bytes(take(fields)?) as usize;
    let raw_len = u32::from_le_bytes(take(fields)?) as usize;
    let checksum = u32::from_le_bytes(take(fields)?);
    let stored = rest.get(..stored_len).filter(|_| stored_len <= *checksum_budget);
    *checksum_budget -= stored.map_or(0, <[u8]>::len);
    let stored = stored.filter(|stored| crc32fast::hash(stored) == checksum);
    Some(Chunk { kind, required, first, count, raw_len, stored })
}

/// `bytes` less their last four, if those are the checksum of the rest.
fn checked(bytes: &[u8]) -> Option<&[u8]> {
    let (body, checksum) = bytes.split_last_chunk()?;
    (crc32fast::hash(body) == u32::from_le_bytes(*checksum)).then_some(body)
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}
