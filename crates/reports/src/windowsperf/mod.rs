//! WindowsPerf's JSON, as users really save it.
//!
//! `repair` makes strict JSON of each document in a file. Sampling documents (`document`) hold
//! totals and no samples, so `summary` makes up samples that give the same totals.

mod document;
mod error;
mod repair;
mod summary;

use serde::Deserialize;
use serde_json::Value;
use wperf_profile::{Code, Ending, Profile, Run, SampleSink};

use self::document::Sampling;
pub use self::error::{Error, MAX_SAMPLES, MAX_VALUES};
use self::repair::Split;
use crate::counts::{self, Appended};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Sampling,
    Spe,
    Counts,
    Other,
}

impl Kind {
    fn of(document: &Value) -> Self {
        match document.get("sampling") {
            Some(sampling) if sampling.get("sampling").is_some() => Self::Spe,
            Some(_) => Self::Sampling,
            None if counts::is_windowsperf(document) => Self::Counts,
            None => Self::Other,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Sampling => "samples",
            Self::Spe => "SPE samples",
            Self::Counts => "counts",
            Self::Other => "JSON of another kind",
        }
    }
}

/// Whether `text`, or a part of it, has the keys of WindowsPerf's samples or counts.
pub fn is_windowsperf(text: &str) -> bool {
    let has = |key: &str| {
        text.match_indices(key).any(|(at, _)| text[at + key.len()..].trim_start().starts_with(':'))
    };
    let keys = ["\"samples_generated\"", "\"pe_file\"", "\"Multiplexing\"", "\"count_timeline\""];
    keys.into_iter().any(has) || has("\"sampling\"") && has("\"events\"")
}

/// Reads one document, or several that were appended, passing their samples to `sink`.
pub fn read(text: &str, sink: &mut dyn SampleSink) -> Result<Profile, Error> {
    let Split { mut documents, warnings } = repair::split(text)?;
    let kind = Kind::of(documents.first().ok_or(Error::Cut)?);
    if let Some(other) = documents.iter().map(Kind::of).find(|&other| other != kind) {
        return Err(Error::Mixed(kind.name(), other.name()));
    }
    let mut profile = Profile { warnings, ..Profile::default() };
    if let Kind::Counts | Kind::Other = kind {
        counts::read_windowsperf(&documents, &mut profile)?;
        return Ok(with_ending(profile));
    }

    let places = ["/warnings", "/sampling/warnings"];
    let held = documents.iter().flat_map(|document| places.map(|at| document.pointer(at)));
    let held = held.flatten().filter_map(Value::as_array).flatten().filter_map(Value::as_str);
    profile.add_warnings(held.map(|warning| Code::FromOtherTool.with(warning)));
    let pointer = if kind == Kind::Spe { "/sampling/sampling" } else { "/sampling" };
    let samplings = documents.iter().filter_map(|document| document.pointer(pointer));
    let read = |json| Sampling::deserialize(json).map(Sampling::without_callees);
    let samplings: Result<Vec<_>, _> = samplings.map(read).collect();
    let samplings = samplings.map_err(Error::Shape)?;
    let counting = documents.iter_mut().filter_map(|document| document.get_mut("counting"));
    let counting: Vec<_> = counting.map(Value::take).filter(has_counts).collect();
    if !counting.is_empty()
        && let Err(error) = counts::read_appended(&counting, Appended::Parts, &mut profile)
    {
        profile.warn(
            Code::SkippedInput,
            format!("the counts beside the samples were skipped: {error}"),
        );
    }
    summary::rebuild(&samplings, kind == Kind::Spe, &mut profile, sink)?;
    // Nothing but their number is known of the runs that are summed here.
    let runs = documents.iter().map(|document| document["runs"].as_u64().unwrap_or(1));
    let runs = runs.fold(0, u64::saturating_add).clamp(1, u16::MAX.into());
    profile.other_runs.resize(runs as usize - 1, Run::default());
    Ok(with_ending(profile))
}

/// The documents that wperf writes say in a warning that their target failed.
fn with_ending(mut profile: Profile) -> Profile {
    let mut endings = profile.warnings.iter().map(|it| Ending::of_message(&it.message)).enumerate();
    if let Some((index, ending)) = endings.find(|(_, ending)| ending.is_some()) {
        profile.warnings.remove(index);
        profile.run.outcome.ending = ending;
    }
    profile
}

/// An SPE document from a run with no counters has an empty `counting` part.
fn has_counts(document: &Value) -> bool {
    document["core"]["cores"].as_array().is_some_and(|cores| !cores.is_empty())
}
