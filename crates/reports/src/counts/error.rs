//! Why a file gave no counts.

use wperf_profile::counts::TooLarge;

use crate::encoding::MixedEncodings;

/// The most lines that are read. A parsed row takes some hundreds of bytes, however short it is.
pub const MAX_LINES: usize = 4_000_000;

/// Why a file gave no counts.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is not one row of counts.
    #[error(
        "it holds no counts; perf stat prints them on standard error, so save them with \
         `perf stat -o FILE`, and without --metric-only or --null"
    )]
    NoCounts,
    /// Appended runs cannot be compared or added.
    #[error(
        "it holds several runs that differ in their command or events (the second kind begins \
         at line {line}); put each kind in a file of its own"
    )]
    UnlikeRuns {
        /// Where the first run of another kind begins.
        line: usize,
    },
    /// Appended documents cannot be compared or added.
    #[error(
        "document {number} counts other events or cores than the first, or in another way; put \
         each kind in a file of its own"
    )]
    UnlikeDocuments {
        /// The first document of another kind, counting from 1.
        number: usize,
    },
    /// A JSON document is not as WindowsPerf writes it.
    #[error("it is not WindowsPerf's stat or timeline JSON: {0}")]
    Document(String),
    /// A JSON document has no table at all.
    #[error("it is WindowsPerf's JSON of a run that counted on no core or device; count again")]
    EmptyDocument,
    /// It is past a limit.
    #[error("it has over {MAX_LINES} lines, the limit for counts; split it")]
    TooManyLines,
    /// A report on it would be too large.
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    /// Part of it cannot be read as text.
    #[error(transparent)]
    Encoding(#[from] MixedEncodings),
}
