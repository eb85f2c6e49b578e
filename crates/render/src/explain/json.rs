//! The findings as JSON. The comments here are the text of its schema.

use serde::Serialize;
use wperf_analysis::explain::{Evidence, Explanation, FindingCode};
use wperf_profile::Diagnostic;

use super::commands::Commands;
use crate::number::six_digits;

/// What `explain --json` prints. Later releases may add keys and codes.
#[derive(Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ExplanationDocument {
    /// Always `wperf-findings`.
    format: &'static str,
    /// Raised when a key is removed or changes its meaning.
    version: u32,
    /// The largest share first. There are none if nothing stands out.
    findings: Vec<FindingJson>,
    /// The functions with the most samples in their own code.
    hottest: Vec<EvidenceJson>,
    /// What to know before trusting the figures.
    warnings: Vec<String>,
}

/// One reason why the run was slow.
#[derive(Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "Finding"))]
pub struct FindingJson {
    /// Its kind. A code keeps its meaning, while the texts may be reworded.
    code: FindingCode,
    /// What was found, in a few words.
    title: String,
    /// Its share. Findings may overlap, as a hot line does with unoptimised code.
    percent: f64,
    /// What that is a share of, such as `CPU time`.
    of: String,
    /// What shows it, the most telling first.
    evidence: Vec<EvidenceJson>,
    /// What to try.
    advice: &'static str,
    /// The wperf command to run next, quoted for a shell.
    command: String,
}

/// A place, a figure, or both.
#[derive(Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename = "Evidence"))]
struct EvidenceJson {
    /// The function, as reports name it with `--inlines`.
    #[serde(skip_serializing_if = "Option::is_none")]
    function: Option<String>,
    /// The source file's path on the machine that compiled it.
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<String>,
    /// The number of the line, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    /// Its share, of the same whole as the finding's.
    #[serde(skip_serializing_if = "Option::is_none")]
    percent: Option<f64>,
    /// What happens there.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    detail: String,
}

impl ExplanationDocument {
    /// The document of `explanation`.
    pub fn new(explanation: &Explanation, commands: &Commands) -> Self {
        Self {
            format: "wperf-findings",
            version: 1,
            findings: findings_json(explanation, commands),
            hottest: explanation.hottest.iter().map(Into::into).collect(),
            warnings: Diagnostic::messages(&explanation.warnings),
        }
    }
}

/// The findings alone, which a profile's document has too.
pub fn findings_json(explanation: &Explanation, commands: &Commands) -> Vec<FindingJson> {
    let findings = explanation.findings.iter().map(|finding| FindingJson {
        code: finding.code,
        title: finding.title.clone(),
        percent: six_digits(finding.percent),
        of: finding.basis.clone(),
        evidence: finding.evidence.iter().map(Into::into).collect(),
        advice: finding.advice,
        command: commands.line(&finding.next),
    });
    findings.collect()
}

impl From<&Evidence> for EvidenceJson {
    fn from(evidence: &Evidence) -> Self {
        Self {
            function: evidence.function.clone(),
            file: evidence.location.as_ref().map(|at| at.file.path.clone()),
            line: evidence.location.as_ref().map(|at| at.number),
            percent: evidence.percent.map(six_digits),
            detail: evidence.detail.clone(),
        }
    }
}
