//! Our own JSON document, with the counts beside the samples.

use serde::Serialize;

use crate::counts::CountsDocument;
use crate::explain::FindingJson;
use crate::html::PackedSamples;

/// A whole profile. Numbers named `module`, `file`, `function` and `thread` are indexes into the
/// lists of those names. Later releases may add keys.
#[derive(Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(title = "wperf profile"))]
pub struct Document {
    /// The samples.
    #[serde(flatten)]
    pub samples: wperf_analysis::document::Document,
    /// Why the run was slow, as `explain` finds it. The largest share comes first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<FindingJson>,
    /// What was counted rather than sampled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counts: Option<CountsDocument>,
    /// Each sample. Only the HTML report has this, and its form may change in any release.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(skip))]
    pub sample_table: Option<PackedSamples>,
}
