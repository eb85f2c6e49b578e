//! Whether a C or C++ file fits the functions and columns of its debug information.

use rustc_hash::FxHashSet;

use super::{KnownLines, called, is_in_name};

/// GCC gives no columns in a longer one.
const LONGEST_LINE: usize = 4096;

impl KnownLines {
    /// Whether a function is plainly defined elsewhere than on its line.
    pub(super) fn has_moved_function(&self, lines: &[&str]) -> bool {
        let defined = || {
            let heads = lines.iter().filter(|line| line.starts_with(char::is_alphabetic));
            let heads = heads.filter_map(|line| line.split('{').next());
            let heads = heads.filter(|head| !head.contains(';') && !head.trim_end().ends_with(','));
            FxHashSet::from_iter(heads.flat_map(called))
        };
        self.has_moved(lines, defined, |line| !declares_nothing_unseen(line.trim()))
    }

    /// Whether a token begins at each column. Compilers count bytes, which the text keeps only as far
    /// as a line is ASCII.
    pub(super) fn have_tokens(&self, lines: &[&str]) -> bool {
        let is_misplaced = |&(number, column): &(u32, u32)| {
            let Some(line) = lines.get(number as usize - 1) else { return false };
            let index = column as usize - 1;
            let is_in_name_at =
                |index: usize| line.as_bytes().get(index).is_some_and(|&it| is_in_name(it.into()));
            let begins_token = line.as_bytes().get(index).is_some_and(u8::is_ascii_graphic)
                && !(index > 0 && is_in_name_at(index - 1) && is_in_name_at(index));
            // A byte-order mark counts in the first line's columns.
            !begins_token
                && number > 1
                && line.len() <= LONGEST_LINE
                && line.is_ascii()
                && !may_shift(line, index)
        };
        !self.columns.iter().any(is_misplaced)
    }
}

/// Whether `line` is whole, and has neither a macro nor a `using` that could make a function.
fn declares_nothing_unseen(line: &str) -> bool {
    let is_macro = |name: &str| !name.is_empty() && !name.contains(char::is_lowercase);
    let first = line.split(|it| !is_in_name(it)).next().unwrap_or_default();
    line.ends_with([';', '{', '}'])
        && first != "using"
        && !called(line).chain([first]).any(is_macro)
}

/// Whether preprocessing may move a token of the ASCII `line` to `index`. `-save-temps` and distcc
/// compile that output.
fn may_shift(line: &str, index: usize) -> bool {
    let is_keyword =
        |name: &str| ["for", "if", "while", "switch", "return", "sizeof"].contains(&name);
    let follows_call =
        called(line).any(|name| !is_keyword(name) && line.find(name) <= Some(index + 1));
    let code = line.split("//").next().unwrap_or(line).trim();
    let code = code.strip_suffix("*/").and_then(|it| it.rsplit_once("/*")).map_or(code, |it| it.0);
    let is_macro = |name: &str| {
        ["assert", "errno", "bool", "true", "false"].contains(&name)
            || name.contains(char::is_uppercase) && !name.contains(char::is_lowercase)
    };
    follows_call
        || ["  ", "\t", "/*", "\\"].iter().any(|gap| code.trim_end().contains(gap))
        || code.split(|it| !is_in_name(it)).any(is_macro)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_must_begin_a_token_unless_preprocessing_may_have_moved_it() {
        let fits = |line: &str, column: u32| {
            let known =
                KnownLines { columns: [(2, column)].into_iter().collect(), ..<_>::default() };
            known.fit("a.c".as_ref(), &format!("{{\n{line}\n}}\n"))
        };
        let fitting = Vec::from_iter((1..=14).filter(|&it| fits("\tsum += i*12;", it)));
        assert_eq!(fitting, [2, 6, 7, 9, 10, 11, 13]);
        assert!(!fits("sum += i; /* NEW */", 2) && !fits("sum += i;  // NEW", 2));
        for line in
            ["sum += N;", "sum  += i;", "sum /* a */ += i;", "assert(i);", "sq(i);", "été += i;"]
        {
            assert!(fits(line, 2), "{line}");
        }
    }

    #[test]
    fn a_function_has_moved_only_from_a_line_that_cannot_declare_it() {
        let fits = |line: &str, elsewhere: &str| {
            let known = KnownLines { declarations: vec![(1, "work".into())], ..<_>::default() };
            known.fit("a.cc".as_ref(), &format!("{line}\n{elsewhere}\n"))
        };
        let definition = "int V::work (int n) { return n; }";
        for line in ["int V::", "static DEFINE(x);", "MEMBERS;", "using A::A;", "define(x)"] {
            assert!(fits(line, definition), "{line}");
        }
        for line in ["}", "int other() {", "sum += next(i);"] {
            assert!(!fits(line, definition) && fits(line, "int work(int); // made"), "{line}");
        }
    }
}
