//! Whether a text could have given some code. Copying or linking a binary makes it newer than an edit
//! that it lacks, and its lines then miss their statements.

use std::cell::LazyCell;
use std::path::Path;

use rustc_hash::FxHashSet;
use wperf_profile::ModuleSymbols;

/// What the debug information says of one source file.
#[derive(Clone, Default)]
pub struct KnownLines {
    /// The lines that have code, or that declare a function.
    with_code: FxHashSet<u32>,
    /// Lines that declare a function, and its name without scope.
    declarations: Vec<(u32, String)>,
}

impl KnownLines {
    /// Those of each file of `symbols`.
    pub fn of_files(symbols: &ModuleSymbols) -> Vec<Self> {
        let mut files = vec![Self::default(); symbols.files.len()];
        for at in symbols.spans.iter().flat_map(|span| &span.chain).filter_map(|it| it.line) {
            files[at.file as usize].with_code.insert(at.line);
        }
        for function in &symbols.functions {
            let Some(at) = function.declared else { continue };
            let file = &mut files[at.file as usize];
            file.with_code.insert(at.line);
            file.declarations.extend(identifier(&function.name).map(|it| (at.line, it.into())));
        }
        files
    }

    /// Whether they fit `text`, which is that of the file at `path`.
    pub fn fit(&self, path: &Path, text: &str) -> bool {
        const C_FAMILY: [&str; 7] = ["c", "cc", "cpp", "cxx", "h", "hh", "hpp"];
        let lines: Vec<_> = text.split('\n').collect();
        let is_c = path.extension().is_some_and(|it| C_FAMILY.iter().any(|known| it == *known));
        // GCC ends a line at a lone carriage return too.
        lines.len() == 1
            || self.have_statements(&lines) && !(is_c && self.has_moved_function(&lines))
    }

    /// Whether nearly all are among `lines`, and are neither blank nor comments.
    fn have_statements(&self, lines: &[&str]) -> bool {
        /// Compilers misplace a few lines.
        const MAX_MISPLACED: f64 = 0.05;
        let is_code = |line: &str| {
            let ends_at = line.find("*/").map(|at| at + 2);
            let is_comment =
                line.starts_with("//") || line.starts_with("/*") && ends_at == Some(line.len());
            !line.is_empty() && !is_comment
        };
        // Code that is of no line is often put on the first.
        let is_misplaced = |&&number: &&u32| {
            number > 1 && !lines.get(number as usize - 1).is_some_and(|it| is_code(it.trim()))
        };
        let misplaced = self.with_code.iter().filter(is_misplaced).count();
        misplaced as f64 <= MAX_MISPLACED * self.with_code.len() as f64
    }

    /// Whether a function is plainly defined elsewhere than on its line.
    fn has_moved_function(&self, lines: &[&str]) -> bool {
        let defined = LazyCell::new(|| {
            let heads = lines.iter().filter(|line| line.starts_with(char::is_alphabetic));
            let heads = heads.filter_map(|line| line.split('{').next());
            let heads = heads.filter(|head| !head.contains(';') && !head.trim_end().ends_with(','));
            FxHashSet::from_iter(heads.flat_map(called))
        });
        self.declarations.iter().any(|(number, name)| {
            let line = (*number as usize).checked_sub(1).and_then(|index| lines.get(index));
            line.is_some_and(|line| !line.contains(name) && declares_nothing_unseen(line.trim()))
                && defined.contains(&**name)
        })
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

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// The last part of a function's name, if its source has that as it is.
fn identifier(name: &str) -> Option<&str> {
    name.rsplit("::").next().filter(|last| last.chars().all(is_in_name) && !last.starts_with('_'))
}

/// The names in `line` that an opening parenthesis follows.
fn called(line: &str) -> impl Iterator<Item = &str> {
    let before = line.split_inclusive('(').filter_map(|part| part.strip_suffix('('));
    before
        .filter_map(|it| it.trim_end().rsplit(|it| !is_in_name(it)).next())
        .filter(|it| !it.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_blank_lines_and_whole_comments_have_no_code() {
        let text =
            "int f() {\r\n/* 1 */ s += i; /* add */\r\n*p = 0; // c\r\n \r\n/* c */\r\n// c\r\n}";
        let fits = |&line: &u32| {
            let known = KnownLines { with_code: [line].into_iter().collect(), ..<_>::default() };
            known.fit("a.c".as_ref(), text)
        };
        assert_eq!(Vec::from_iter((1..=8).filter(fits)), [1, 2, 3, 7]);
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
