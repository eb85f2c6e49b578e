//! The patterns that choose functions by name.

use wperf_profile::{Code, Diagnostic, IndexSort, Role};

use crate::copy_marks::without_copy_marks;
use crate::names::{Function, FunctionId, Names};

/// How many names are offered for text that matches none.
const MAX_SUGGESTIONS: usize = 5;

/// `name` and `^name$` match a whole name, `^pre` its start and `suf$` its end, in any case.
#[derive(Clone, Debug)]
pub struct SymbolPattern(Vec<Alternative>);

#[derive(Clone, Debug)]
struct Alternative {
    text: String,
    part: Part,
}

/// The part of a name that text must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Part {
    Whole,
    Start,
    End,
    Any,
    /// All of its symbol, in the same case, which no other function has.
    Symbol,
}

impl SymbolPattern {
    /// The pattern that matches what any of `texts` does, among the sampled functions and, with
    /// `callers`, those on their stacks. Plain text that is no whole name may be any part of one.
    /// Each text that still matches nothing gets a warning.
    pub fn resolve(
        texts: &[String],
        names: &Names,
        callers: bool,
    ) -> (Option<Self>, Vec<Diagnostic>) {
        Self::resolve_with(texts, names, callers, &[])
    }

    /// Like [`Self::resolve`], for text that may also name a module. See [`Self::matches_module`].
    pub fn resolve_with_modules(
        texts: &[String],
        names: &Names,
    ) -> (Option<Self>, Vec<Diagnostic>) {
        let modules: Vec<_> =
            names.profile().modules.iter().map(|(id, _)| names.module_label(id)).collect();
        Self::resolve_with(texts, names, true, &modules)
    }

    /// The pattern that matches only the function that reports call `symbol`.
    pub fn exactly(symbol: &str) -> Self {
        Self(vec![Alternative { text: symbol.into(), part: Part::Symbol }])
    }

    fn resolve_with(
        texts: &[String],
        names: &Names,
        callers: bool,
        modules: &[&str],
    ) -> (Option<Self>, Vec<Diagnostic>) {
        if texts.is_empty() {
            return (None, Vec::new());
        }
        let frames = names.profile().frames.iter();
        let mut ids: Vec<FunctionId> = (frames
            .filter(|(_, it)| callers || it.role == Role::Sampled))
        .flat_map(|(frame, _)| names.chain(frame).map(|at| at.function))
        .collect();
        ids.index_sort();
        ids.dedup();
        let candidates: Vec<_> = ids.into_iter().map(|id| names.function(id)).collect();
        let matches_any = |it: &Alternative| {
            modules.iter().any(|label| it.matches_module(label))
                || candidates.iter().any(|function| it.matches(function))
        };

        let mut warnings = Vec::new();
        let resolve =
            |text: &String| {
                let mut alternative = Alternative::new(text);
                let is_plain = !text.starts_with('^') && !text.ends_with('$');
                if is_plain && !matches_any(&alternative) {
                    alternative.part = Part::Any;
                }
                if !matches_any(&alternative) {
                    let nearest = alternative
                        .nearest(candidates.iter().map(|it| it.name).chain(modules.iter().copied()))
                        .join(", ");
                    let kind =
                        if modules.is_empty() { "sampled function" } else { "module or function" };
                    warnings.push(Code::NoMatch.with(format!(
                        "no {kind} matches '{text}'; the nearest names are: {nearest}"
                    )));
                }
                alternative
            };
        (Some(Self(texts.iter().map(resolve).collect())), warnings)
    }

    /// Whether it matches the function's name, with or without its file, its module and the marks
    /// of a compiler's copy.
    pub fn matches(&self, function: &Function) -> bool {
        self.0.iter().any(|alternative| alternative.matches(function))
    }

    /// Whether it matches the module that reports call `label`.
    pub fn matches_module(&self, label: &str) -> bool {
        self.0.iter().any(|alternative| alternative.matches_module(label))
    }

    /// Whether it matches each function, by [`FunctionId::index`].
    pub fn matching(&self, names: &Names) -> Vec<bool> {
        names.functions().iter().map(|function| self.matches(function)).collect()
    }
}

impl Alternative {
    fn new(pattern: &str) -> Self {
        let (text, at_start) =
            pattern.strip_prefix('^').map_or((pattern, false), |rest| (rest, true));
        let (text, at_end) = text.strip_suffix('$').map_or((text, false), |rest| (rest, true));
        let part = match (at_start, at_end) {
            (true, false) => Part::Start,
            (false, true) => Part::End,
            _ => Part::Whole,
        };
        Self { text: text.to_lowercase(), part }
    }

    /// A module is named by its file, or by that without a version and an extension: `libc` is
    /// `libc.so.6` and `libc-2.31.so`, and not `libcrypto.so`.
    fn matches_module(&self, label: &str) -> bool {
        let label = label.trim_start_matches('[').to_lowercase();
        match self.part {
            Part::Start => label.starts_with(&self.text),
            Part::End => label.ends_with(&self.text),
            Part::Any => label.contains(&self.text),
            Part::Whole | Part::Symbol => (label.strip_prefix(self.text.trim_start_matches('[')))
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '-', '@', ']'])),
        }
    }

    fn matches(&self, function: &Function) -> bool {
        if self.part == Part::Symbol {
            return function.symbol == self.text;
        }
        let name = function.name.to_lowercase();
        let names = [&name, without_copy_marks(&name)];
        match self.part {
            Part::Start => name.starts_with(&self.text),
            Part::End => names.iter().any(|name| name.ends_with(&self.text)),
            Part::Any => name.contains(&self.text),
            Part::Whole | Part::Symbol => {
                let (symbol, distinct) = (&function.symbol, function.distinct_name());
                let in_any_file = symbol.replacen(distinct, function.name, 1);
                names.contains(&&*self.text)
                    || function.folded.iter().any(|it| it.to_lowercase() == self.text)
                    || [symbol, distinct, &in_any_file]
                        .iter()
                        .any(|it| it.to_lowercase() == self.text)
            }
        }
    }

    fn nearest<'a>(&self, names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
        let likeness = |name: &str| {
            // Users seldom type the scope of a C++ or Rust name.
            let name = name.to_lowercase();
            let unscoped = name.rsplit("::").next().unwrap_or(&name);
            strsim::jaro_winkler(&name, &self.text).max(strsim::jaro_winkler(unscoped, &self.text))
        };
        let mut scored: Vec<_> =
            names.filter(|name| !name.is_empty()).map(|name| (likeness(name), name)).collect();
        scored.index_sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
        scored.dedup();
        scored.into_iter().take(MAX_SUGGESTIONS).map(|(_, name)| name).collect()
    }
}
