//! Why a run was slow: small rules, each over the same view of the samples, waits and counts.
//!
//! `known` and `code` say what sort of work a function or an instruction does, `stacks` labels each
//! stack with that and with the program's own line behind it, and `time` weighs the samples against
//! what they leave out. A rule reads those through a `Subject`, and keeps silent when in doubt.

mod code;
mod finding;
mod frames;
mod known;
mod rules;
mod stacks;
mod subject;
mod time;

use wperf_profile::symbols::Detail;
use wperf_profile::{Code, IndexSort};

pub use self::finding::{Evidence, Explanation, Finding, FindingCode, NextStep};
use self::stacks::Stack;
pub use self::subject::Counted;
use self::subject::Subject;
use crate::aggregates::{Aggregates, Needs};
use crate::caveats::{Caveats, caveats};
use crate::cost::Cost;
use crate::filter::Filter;
use crate::listings::Listings;
use crate::names::{Names, Naming};
use crate::operations::view::load_threshold;

const MAX_FINDINGS: usize = 5;
/// From this share, code that has no line is worth a word.
const MIN_LINELESS_PERCENT: f64 = 15.0;

impl Explanation {
    /// What must be read and kept for an explanation.
    pub const NEEDS: Needs = Needs {
        detail: Detail::Code,
        callers: true,
        activity: true,
        threads: true,
        memory: true,
        branches: true,
        sharing: true,
        waits: true,
        addresses: false,
        samples: false,
    };

    /// How frames must be named: the program's own line may lie anywhere in a chain of inlined calls.
    #[doc(hidden)]
    pub const NAMING: Naming = Naming { inlines: true, signatures: false };

    /// Applies every rule. `aggregates` must be of the samples that `filter` keeps.
    #[doc(hidden)]
    pub fn new<'a>(
        names: &'a Names<'a>,
        code: &'a Listings<'a>,
        aggregates: &'a Aggregates,
        filter: &Filter,
        counted: &'a Counted,
    ) -> Self {
        let subject = Subject::new(names, code, aggregates, filter, counted);
        let mut findings = rules::findings(&subject);
        findings.index_sort_by(|a, b| b.percent.total_cmp(&a.percent));
        findings.truncate(MAX_FINDINGS);

        // The lines of libraries are no part of any finding.
        let lineless =
            subject.stacks.iter().filter(|it| it.own.is_some_and(|at| at.line.is_none()));
        let lineless: Cost = lineless.map(|it| it.cost).sum();
        let lines = lineless.percent_of(subject.total) >= MIN_LINELESS_PERCENT;
        let options = Caveats { lines, all_modules: false };
        let mut warnings = caveats(names, &aggregates.tally, options);
        warnings.extend(filter.warning());
        warnings.extend(load_threshold(names.profile()));
        warnings.extend(subject.time.doubt().map(|message| Code::Idle.with(message)));
        let hottest = subject.functions(subject.stacks.iter());
        let is_nameless_jit = |it: &&Stack| {
            let function = names.function(names.owner(it.leaf));
            function.is_unknown && names.profile().modules[function.module].kind.is_managed()
        };
        let in_jit: Cost = subject.stacks.iter().filter(is_nameless_jit).map(|it| it.cost).sum();
        let next = if names.profile().holds_only_counts() {
            NextStep::RecordStacks
        } else if in_jit.percent_of(subject.total) >= MIN_LINELESS_PERCENT {
            NextStep::RecordManaged
        } else {
            NextStep::Annotate(None)
        };
        Self { findings, hottest, next, warnings }
    }
}
