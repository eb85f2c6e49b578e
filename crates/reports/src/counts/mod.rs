//! Other tools' counts: the output of `perf stat` and `simpleperf stat`, and WindowsPerf's JSON.
//!
//! Text is first read as it was printed, into [`StatOutput`], and then fitted to the model. Time
//! and memory grow only in step with the size of the input.

mod error;
mod event;
mod fields;
mod model;
mod number;
mod perf_csv;
mod perf_json;
mod perf_text;
mod signal;
mod simpleperf;
mod table;
mod windowsperf;

use wperf_profile::Profile;

pub use self::error::{Error, MAX_LINES};
pub use self::event::{is_user_only, named as named_event};
pub use self::signal::ending as ending_by_signal;
pub use self::table::{Aggregate, Comment, Row, StatOutput, Table, Tool, Value};
pub(crate) use self::windowsperf::{Appended, read_appended};
pub use self::windowsperf::{is_windowsperf, read_windowsperf};
use crate::encoding;

/// Whether `text`, or the start of it, is the output of `perf stat` or `simpleperf stat`.
pub fn is_stat_text(text: &str) -> bool {
    !parse_stat_text(text).tables.is_empty()
}

/// The tables of `perf stat` (human, CSV or JSON) or `simpleperf stat`, as they were printed.
/// Whatever else the file holds, such as the workload's own output, is passed over.
pub fn parse_stat_text(text: &str) -> StatOutput {
    let parsers = [simpleperf::parse, perf_text::parse, perf_json::parse, perf_csv::parse];
    let mut outputs = parsers.into_iter().map(|parse| parse(text));
    outputs.find(|output| !output.tables.is_empty()).unwrap_or_default()
}

/// The output of `perf stat` or `simpleperf stat`, as a profile with counts.
pub fn read_stat_text(text: &str) -> Result<Profile, Error> {
    encoding::check(text)?;
    if memchr::memchr_iter(table::line_end(text) as u8, text.as_bytes()).count() > MAX_LINES {
        return Err(Error::TooManyLines);
    }
    let mut profile = model::profile(parse_stat_text(text))?;
    profile.run.outcome.ending = signal::ending(text, profile.run.command.first().map(|it| &**it));
    Ok(profile)
}
