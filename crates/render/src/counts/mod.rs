//! Counts as text, as WindowsPerf's JSON and timeline CSV, and as part of our own document.

mod cells;
mod document;
mod json;
mod text;
mod timeline_csv;
mod topdown;

use wperf_analysis::counts::{Analysis, Summary};
use wperf_profile::Profile;

pub use self::document::CountsDocument;
pub use self::json::{StatJson, TimelineHeader, TimelineJson};
pub use self::text::{event_list, report};
pub use self::timeline_csv::TimelineCsv;
pub use self::topdown::{Rerun, topdown};

/// The tables of counts that another report shows within its own. Empty if there are none.
pub fn embedded_text(profile: &Profile) -> String {
    let (analysis, summary) = without_metrics(profile);
    text::core_tables(&profile.run, &analysis, &summary)
}

/// The `counting` part of WindowsPerf's SPE document.
pub fn embedded_json(profile: &Profile) -> serde_json::Value {
    let (analysis, summary) = without_metrics(profile);
    let json = StatJson::new(&profile.run, &analysis, &summary, &[]);
    serde_json::to_value(json).unwrap_or_default()
}

fn without_metrics(profile: &Profile) -> (Analysis, Summary) {
    let Some(counts) = &profile.counts else { return (Analysis::plain(&[]), Summary::default()) };
    let analysis = Analysis::plain(&counts.events);
    let summary = analysis.run(counts);
    (analysis, summary)
}
