//! The patterns of `--symbol`.

use crate::Function;
use crate::copy_marks::without_copy_marks;

/// `name` and `^name$` match a whole name, `^pre` its start and `suf$` its end, in any case.
#[derive(Clone, Debug)]
pub struct SymbolPattern(Vec<Alternative>);

#[derive(Clone, Debug)]
struct Alternative {
    text: String,
    at_start: bool,
    at_end: bool,
}

impl SymbolPattern {
    /// Any text is a pattern.
    pub fn new(pattern: &str) -> Self {
        Self(vec![Alternative::new(pattern)])
    }

    /// Matches what any of `patterns` does.
    pub fn any_of(patterns: &[String]) -> Self {
        Self(patterns.iter().map(|pattern| Alternative::new(pattern)).collect())
    }

    /// Whether it matches the function's name, with or without its file, its module and the marks
    /// of a compiler's copy.
    pub fn matches(&self, function: &Function) -> bool {
        self.0.iter().any(|alternative| alternative.matches(function))
    }
}

impl Alternative {
    fn new(pattern: &str) -> Self {
        let (text, at_start) =
            pattern.strip_prefix('^').map_or((pattern, false), |rest| (rest, true));
        let (text, at_end) = text.strip_suffix('$').map_or((text, false), |rest| (rest, true));
        Self { text: text.to_lowercase(), at_start, at_end }
    }

    fn matches(&self, function: &Function) -> bool {
        let name = function.name.to_lowercase();
        let names = [&name, without_copy_marks(&name)];
        match (self.at_start, self.at_end) {
            (true, false) => name.starts_with(&self.text),
            (false, true) => names.iter().any(|name| name.ends_with(&self.text)),
            _ => {
                let (symbol, distinct) = (&function.symbol, function.distinct_name());
                let in_any_file = symbol.replacen(distinct, function.name, 1);
                names.contains(&&*self.text)
                    || [symbol, distinct, &in_any_file]
                        .iter()
                        .any(|it| it.to_lowercase() == self.text)
            }
        }
    }
}
