//! A function's lines in one run, and whether they can be paired with another run's.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use wperf_profile::Identity;
use wperf_profile::symbols::{Code, CodeBlock, SourceHash};
use wperf_profile::text::file_name;

use super::result::LineDiff;
use super::totals::PerRun;
use crate::{Cost, FunctionCost, FunctionId, Line, Names};

/// A file's name without its folder, and a line's distance from the start of its function. Neither
/// changes when the tree is built elsewhere, or when code above the function is edited.
pub type LineKey = (String, i64);

/// The lines that have code, sampled or not, of each function whose code is known.
pub type CodeLines = FxHashMap<FunctionId, BTreeSet<LineKey>>;

#[derive(Debug, Default)]
pub struct FunctionLines {
    pub sampled: FxHashMap<LineKey, SampledLine>,
    /// The key of each line by its file and number.
    numbered: OnceCell<FxHashMap<LineKey, LineKey>>,
    /// Whether there is no declaration to count them from, as in an imported report.
    pub lacks_start: bool,
    /// The lines that have code, or none if they are not known.
    with_code: BTreeSet<LineKey>,
    build: Identity,
}

#[derive(Debug)]
pub struct SampledLine {
    pub path: String,
    pub number: u32,
    pub cost: Cost,
    file_hash: Option<SourceHash>,
}

impl FunctionLines {
    pub fn new(names: &Names, row: &FunctionCost, code_lines: &CodeLines, per_run: PerRun) -> Self {
        let function = names.function(row.function);
        let mut lines = Self {
            with_code: code_lines.get(&row.function).cloned().unwrap_or_default(),
            build: names.profile().modules[function.module].identity.clone(),
            ..Self::default()
        };
        for each in row.lines(names, None) {
            let Some(line) = each.line else { continue };
            let sampled = SampledLine {
                path: line.file.path.clone(),
                number: line.number,
                cost: per_run.cost(each.cost),
                file_hash: line.file.hash.clone().filter(|hash| *hash != SourceHash::Outdated),
            };
            lines.lacks_start = function.declared.is_none();
            lines.add(line_key(line, function.declared), sampled);
        }
        lines
    }

    /// The line that has this file and number. All must have been added.
    pub fn by_number(&self, key: &LineKey) -> Option<&SampledLine> {
        let keys = self.numbered.get_or_init(|| {
            let lines = self.sampled.iter();
            lines.map(|(key, line)| ((key.0.clone(), line.number.into()), key.clone())).collect()
        });
        self.sampled.get(keys.get(key)?)
    }

    pub fn absorb(&mut self, other: Self) {
        self.lacks_start |= other.lacks_start;
        self.with_code.extend(other.with_code);
        other.sampled.into_iter().for_each(|(key, line)| self.add(key, line));
    }

    fn add(&mut self, key: LineKey, line: SampledLine) {
        self.sampled.entry(key).and_modify(|first| first.cost += line.cost).or_insert(line);
    }
}

/// Whether an edit inside a function may have shifted its lines between these runs. `paired` is what
/// pairing them regardless gives.
pub fn have_shifted(runs: &[&FunctionLines], paired: &[LineDiff]) -> bool {
    let Some((first, rest)) = runs.split_first() else { return false };
    let is_one_build =
        first.build != Identity::Unknown && rest.iter().all(|run| run.build == first.build);
    if paired.is_empty() || rest.is_empty() || is_one_build {
        return false;
    }
    let knows_code = runs.iter().all(|run| !run.with_code.is_empty());
    let mut one_sided =
        paired.iter().filter(|line| line.before_line.and(line.after_line).is_none());
    match (is_one_text(runs), knows_code) {
        // Other flags give other lines code. But a hash that was taken when recording can be of a
        // later text than the binary's, and then the function ends elsewhere.
        (Some(true), true) => rest.iter().any(|run| run.with_code.last() != first.with_code.last()),
        (Some(true), false) => false,
        (_, true) => rest.iter().any(|run| run.with_code != first.with_code),
        (Some(false), false) => one_sided.next().is_some(),
        (None, false) => one_sided.any(|line| line.change.verdict.is_real()),
    }
}

/// Whether the sampled files have the same hashes in all the runs. `None` if some have none.
fn is_one_text(runs: &[&FunctionLines]) -> Option<bool> {
    let mut hashes = FxHashMap::default();
    runs.iter().flat_map(|run| &run.sampled).try_fold(true, |is_same, ((file, _), line)| {
        let hash = line.file_hash.as_ref()?;
        Some(is_same && *hashes.entry(file).or_insert(hash) == hash)
    })
}

pub fn code_lines(names: &Names) -> CodeLines {
    let mut lines = CodeLines::default();
    for (&module, symbols) in &names.profile().symbols {
        // Another tool's listing has only the lines that were sampled.
        let is_whole = |block: &CodeBlock| matches!(block.code, Code::Bytes { .. });
        for span in
            symbols.spans.iter().filter(|it| symbols.code_block(it.start).is_some_and(is_whole))
        {
            let location = names.location_at(module, span.start);
            let declared = names.function(location.function).declared;
            let key = location.line.map(|line| line_key(line, declared));
            lines.entry(location.function).or_default().extend(key);
        }
    }
    lines
}

fn line_key(line: Line, declared: Option<Line>) -> LineKey {
    let start = declared.filter(|start| start.file.path == line.file.path);
    let name = file_name(&line.file.path);
    (name.into(), i64::from(line.number) - start.map_or(0, |start| start.number.into()))
}
