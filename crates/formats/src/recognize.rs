//! Tells a file's kind from its content.

use wperf_profile::{format, text};
use wperf_reports::{counts, encoding, windowsperf};

use crate::{etl, perf, spe};

/// The most text that is read. Unlike a recording, it is all held in memory.
pub const MAX_TEXT_LEN: usize = 256 << 20;

/// How much of each end of a file is looked at.
const PROBE_LEN: usize = 64 << 10;

/// What a file is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// One of wperf's own recordings.
    Recording,
    /// A recording by perf or simpleperf.
    PerfData,
    /// A trace by Windows' event tracing.
    Etl,
    /// An archive of those: PerfView's `.etl.zip`, or Visual Studio's `.diagsession`.
    EtlArchive,
    /// WindowsPerf's JSON, of samples or of counts.
    WindowsPerf,
    /// The output of `perf stat` or `simpleperf stat`.
    StatText,
    /// Arm SPE packets with no header: WindowsPerf's `spe.data`.
    BareSpe,
    /// Nothing that wperf reads.
    Other(Guess),
}

/// What an unsupported file seems to be, and what to do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("it seems to be {what}; {next_step}")]
pub struct Guess {
    what: &'static str,
    next_step: &'static str,
}

const SUPPORTED: &str = "wperf reads its own recordings, perf.data, ETL, spe.data, WindowsPerf's JSON \
                         and perf stat's output";
const UNPACK: &str = "unpack it first";
const RECORD: &str = "to profile a program, use `wperf record -- PROGRAM`";
const USE_THE_RECORDING: &str = "name the recording that it was made from";

const fn guess(what: &'static str, next_step: &'static str) -> Guess {
    Guess { what, next_step }
}

/// The bytes at an offset that give a kind of file away.
const MAGIC_NUMBERS: [(usize, &[u8], Guess); 15] = [
    (0, b"\x7fELF", guess("an ELF program or library", RECORD)),
    (0, b"MZ", guess("a Windows program or library", RECORD)),
    (0, b"Microsoft C/C++ MSF", guess("a PDB file", "pass it with --pdb_file")),
    (
        0,
        b"\x1f\x8b",
        guess("gzip data, such as an archive or a pprof profile", "unpack an archive first"),
    ),
    (0, b"\x28\xb5\x2f\xfd", guess("compressed with zstd", UNPACK)),
    (0, b"\xfd7zXZ", guess("compressed with xz", UNPACK)),
    (0, b"BZh", guess("compressed with bzip2", UNPACK)),
    (0, b"PK\x03\x04", guess("a zip archive", UNPACK)),
    (257, b"ustar", guess("a tar archive", UNPACK)),
    (0, b"PAR1", guess("a Parquet export", USE_THE_RECORDING)),
    (0, b"SIMPLEPERF", guess("the output of `simpleperf report-sample`", USE_THE_RECORDING)),
    (0, b"PERFFILE", guess("a perf.data from before perf 3.3", "record again with a newer perf")),
    (0, b"\x89PNG", guess("a picture", SUPPORTED)),
    (0, b"%PDF", guess("a PDF document", SUPPORTED)),
    (
        0,
        b"\xff\xfeP\0E\0R\0F\0I\0L\0E\x002\0",
        guess("a perf.data that PowerShell's `>` saved as text", "copy the file itself again"),
    ),
];

/// Phrases that give a kind of text away.
const PHRASES: [(&str, Guess); 11] = [
    ("sample source:", guess("a sampling report as text", "save it with --json")),
    (
        "Performance counter stats for core",
        guess("WindowsPerf's counts as text", "save them with --json"),
    ),
    ("Count interval,", guess("a timeline as CSV", "save it with --json")),
    ("# Overhead", guess("the output of `perf report`", USE_THE_RECORDING)),
    ("\"Predefined_Events\"", guess("the output of `wperf list`", SUPPORTED)),
    ("\"Test_Results\"", guess("the output of `wperf test`", SUPPORTED)),
    ("\"FeatureString\"", guess("the output of `wperf --version`", SUPPORTED)),
    ("\"wperf-", guess("one of wperf's JSON exports", USE_THE_RECORDING)),
    ("https://git-lfs.", guess("a Git LFS pointer", "fetch the file with `git lfs pull`")),
    ("<svg", guess("an SVG picture or a web page", USE_THE_RECORDING)),
    ("<html", guess("a web page", USE_THE_RECORDING)),
];

/// What `bytes` are. It takes the same short time for a file of any size.
pub fn recognize(bytes: &[u8]) -> Kind {
    if format::is_recording(bytes) {
        return Kind::Recording;
    }
    if perf::file::is_perf_data(bytes) {
        return Kind::PerfData;
    }
    if etl::archive::may_hold_traces(bytes) {
        return Kind::EtlArchive;
    }
    if etl::file::is_etl(bytes) {
        return Kind::Etl;
    }
    let has = |at: usize, magic| bytes.get(at..).is_some_and(|rest| rest.starts_with(magic));
    if let Some(&(.., guess)) = MAGIC_NUMBERS.iter().find(|&&(at, magic, _)| has(at, magic)) {
        return Kind::Other(guess);
    }
    let head = text::decode(&bytes[..bytes.len().min(PROBE_LEN)]);
    // A workload's own output may come first. The first bytes bring any byte-order mark, and an
    // even offset keeps UTF-16 aligned.
    let (front, back) = bytes.split_at(bytes.len().saturating_sub(PROBE_LEN) & !1);
    let tail = [&front[..front.len().min(4)], back].concat();
    let tail = text::decode(&tail);
    let start = head.trim_start();
    // perf's CSV may begin with `<not counted>`.
    if start.starts_with('<') && !start.starts_with("<not ") {
        return Kind::Other(guess_text(start));
    }
    match [&head, &tail] {
        ends if ends.iter().any(|end| windowsperf::is_windowsperf(end)) => Kind::WindowsPerf,
        ends if ends.iter().any(|end| counts::is_stat_text(end)) => Kind::StatText,
        _ if is_text(&head) => Kind::Other(guess_text(start)),
        _ if spe::bare::recognize(bytes) => Kind::BareSpe,
        _ if encoding::check(&head).is_err() && is_text(&head.replace('\0', "")) => {
            Kind::Other(guess("UTF-16 text with no byte-order mark", "save it as UTF-8"))
        }
        _ => Kind::Other(guess("binary data of an unknown kind", SUPPORTED)),
    }
}

fn is_text(text: &str) -> bool {
    !text.contains(|c: char| {
        c.is_ascii_control() && !c.is_ascii_whitespace() && !"\x08\x1b".contains(c)
    })
}

fn guess_text(text: &str) -> Guess {
    let known = PHRASES.iter().find(|(phrase, _)| text.contains(phrase));
    known.map(|&(_, guess)| guess).unwrap_or(match text.chars().next() {
        None => guess("empty", "check that the command that wrote it succeeded"),
        Some('{' | '[') => guess("JSON of another kind", SUPPORTED),
        Some(_) => guess("text of an unknown kind", SUPPORTED),
    })
}
