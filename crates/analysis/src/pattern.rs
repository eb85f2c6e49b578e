//! The patterns of `--symbol`.

/// `name` and `^name$` match a whole name, `^pre` its start and `suf$` its end, in any case.
#[derive(Clone, Debug)]
pub struct SymbolPattern {
    text: String,
    at_start: bool,
    at_end: bool,
}

impl SymbolPattern {
    /// Any text is a pattern.
    pub fn new(pattern: &str) -> Self {
        let (text, at_start) =
            pattern.strip_prefix('^').map_or((pattern, false), |rest| (rest, true));
        let (text, at_end) = text.strip_suffix('$').map_or((text, false), |rest| (rest, true));
        Self { text: text.to_lowercase(), at_start, at_end }
    }

    /// Whether it matches the function's name, with or without its file and its module.
    pub fn matches(&self, function: &crate::Function) -> bool {
        let name = function.name.to_lowercase();
        match (self.at_start, self.at_end) {
            (true, false) => name.starts_with(&self.text),
            (false, true) => name.ends_with(&self.text),
            _ => {
                let (symbol, distinct) = (&function.symbol, function.distinct_name());
                let in_any_file = symbol.replacen(distinct, function.name, 1);
                name == self.text
                    || [symbol, distinct, &in_any_file]
                        .iter()
                        .any(|it| it.to_lowercase() == self.text)
            }
        }
    }
}
