//! Why a file of WindowsPerf's JSON cannot be read, and its limits.

use std::io;

use crate::counts;
use crate::encoding::MixedEncodings;

/// The most samples that a file's rows may add up to. Each is passed on by itself.
pub const MAX_SAMPLES: u64 = 20_000_000;
/// The most events that a file may have samples of.
pub const MAX_EVENTS: usize = 4096;
/// The most bytes in the names of functions, which reports repeat for each of their lines.
pub const MAX_NAME_BYTES: usize = 256 << 20;
/// The most values in a file, where an object or an array counts as four. Each takes up to 150
/// bytes once parsed, however short it is.
pub const MAX_VALUES: usize = 16_000_000;

/// Why a file of WindowsPerf's JSON cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Not one document is whole.
    #[error("its JSON is cut short; run the command again, and let it finish")]
    Cut,
    /// A document is not JSON, even after repair.
    #[error(
        "the JSON that begins at line {line} is malformed ({cause}); save it again with -o FILE"
    )]
    Syntax {
        /// The line of the file on which the document begins.
        line: usize,
        /// What the parser said.
        cause: serde_json::Error,
    },
    /// A sampling document lacks something, or has it in another form.
    #[error("it is not as WindowsPerf writes samples ({0}); save it again with -o FILE")]
    Shape(serde_json::Error),
    /// The documents cannot be added up.
    #[error("it holds both {0} and {1}; put each kind in a file of its own")]
    Mixed(&'static str, &'static str),
    /// It is past a limit.
    #[error(
        "it claims over {MAX_SAMPLES} samples, the most that wperf reads from a report; split it"
    )]
    TooManySamples,
    /// It is past a limit.
    #[error("it has samples of over {MAX_EVENTS} events, the most that wperf reads; split it")]
    TooManyEvents,
    /// It is past a limit.
    #[error(
        "the names of its functions take over {} MB, counted once for each of their lines; split it",
        MAX_NAME_BYTES >> 20
    )]
    NamesTooLong,
    /// It is past a limit.
    #[error("its JSON has over {MAX_VALUES} values, the most that wperf reads; split it")]
    TooManyValues,
    /// Part of it cannot be read as text.
    #[error(transparent)]
    Encoding(#[from] MixedEncodings),
    /// A document of counts is wrong.
    #[error(transparent)]
    Counts(#[from] counts::Error),
    /// The receiver of the samples failed.
    #[error(transparent)]
    Sink(#[from] io::Error),
}
