//! Whether a text could have given some code. Copying or linking a binary makes it newer than an edit
//! that it lacks, and its lines then miss their statements.

mod c;
mod definitions;

use std::cell::LazyCell;
use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};
use wperf_profile::ModuleSymbols;

use crate::lines::Tables;
use crate::paths;

/// Compilers misplace a few lines.
const MAX_MISPLACED: f64 = 0.05;

/// What the debug information says of one source file.
#[derive(Clone, Default)]
pub struct KnownLines {
    /// The lines that have code, or that declare a function.
    with_code: FxHashSet<u32>,
    /// Lines that declare a function, and its name without scope.
    declarations: Vec<(u32, String)>,
    /// In a Go file, whose functions may have no declared line, the function of each line with code.
    members: Vec<(u32, String)>,
    /// Lines and columns at which code begins.
    columns: FxHashSet<(u32, u32)>,
}

impl KnownLines {
    /// Those of each file of `symbols`, which were read into `tables`.
    pub fn of_files(symbols: &ModuleSymbols, tables: &Tables) -> Vec<Self> {
        let mut files = vec![Self::default(); symbols.files.len()];
        for frame in symbols.spans.iter().flat_map(|span| &span.chain) {
            let Some(at) = frame.line else { continue };
            let file = &mut files[at.file as usize];
            if file.with_code.insert(at.line)
                && symbols.files[at.file as usize].path.ends_with(".go")
                && let Some(name) = identifier(&symbols.functions[frame.function as usize].name)
            {
                file.members.push((at.line, name.into()));
            }
        }
        for function in &symbols.functions {
            let Some(at) = function.declared else { continue };
            let file = &mut files[at.file as usize];
            file.with_code.insert(at.line);
            file.declarations.extend(identifier(&function.name).map(|it| (at.line, it.into())));
        }
        let numbers = symbols.files.iter().map(|file| tables.files.intern(file.clone()));
        let indexes: FxHashMap<u32, usize> = numbers.zip(0..).collect();
        for (at, column) in tables.take_columns() {
            if let Some(&index) = indexes.get(&at.file) {
                files[index].columns.insert((at.line, column));
            }
        }
        files
    }

    /// Whether they fit `text`, which is that of the file at `path`.
    pub fn fit(&self, path: &Path, text: &str) -> bool {
        // GCC ends a line at a lone carriage return too.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let lines: &[_] = &Vec::from_iter(text.split('\n'));
        let extension = path.extension().and_then(|it| it.to_str()).unwrap_or_default();
        let fits_language = match extension {
            "c" | "cc" | "cpp" | "cxx" | "h" | "hh" | "hpp" => {
                !self.has_moved_function(lines) && self.have_tokens(lines)
            }
            "go" => self.are_under_their_heads(lines),
            "py" => !self.has_moved_definition(lines, "def "),
            // Node 20 gives a script some lines of what it has inlined from another.
            "js" | "cjs" | "mjs" | "jsx" | "ts" | "tsx" => {
                return !self.has_moved_definition(lines, "function ");
            }
            "java" => text.contains("lombok") || self.follow_their_names(lines),
            // Their compilers number inlined code past the end of the file.
            "kt" | "kts" | "scala" | "groovy" | "clj" => return true,
            _ => true,
        };
        fits_language && self.have_statements(lines, if extension == "py" { "#" } else { "//" })
    }

    /// Whether the file at `path` is a source by more than the word of the binary, which may be anyone's.
    /// One with no usual extension is known by its folder, as `<vector>` is, or by its functions.
    pub fn is_source(&self, path: &Path, text: &str) -> bool {
        const EXTENSIONS: &str = "c cc cp cpp cxx c++ cppm ixx h hh hp hpp hxx h++ inc inl ipp tcc tpp def \
            cu cuh m mm s sx asm rs go zig d nim odin swift adb ads f for f77 f90 f95 f03 f08 pas \
            y yy l ll re rl pyx pxd pxi vala ml hs ispc jl cr v sv";
        let extension = path.extension().map(|it| it.to_string_lossy().to_lowercase());
        let declares = |(number, name): &(u32, String)| {
            let line = (*number as usize).checked_sub(1).and_then(|index| text.lines().nth(index));
            line.is_some_and(|line| called(line).any(|it| it == name))
        };
        extension.is_some_and(|extension| EXTENSIONS.split(' ').any(|known| known == extension))
            || paths::components(&path.to_string_lossy()).contains(&"include")
            || self.declarations.iter().take(16).any(declares)
    }

    /// Whether a function that the text has `defined` is declared on a line that lacks its name, and
    /// that cannot begin a function without it.
    fn has_moved<'t>(
        &self,
        lines: &[&str],
        defined: impl FnOnce() -> FxHashSet<&'t str>,
        may_begin: impl Fn(&str) -> bool,
    ) -> bool {
        let defined = LazyCell::new(defined);
        self.declarations.iter().any(|(number, name)| {
            let line = (*number as usize).checked_sub(1).and_then(|index| lines.get(index));
            line.is_some_and(|line| !line.contains(name) && !may_begin(line))
                && defined.contains(&**name)
        })
    }

    /// Whether nearly all are among `lines`, and are neither blank nor comments.
    fn have_statements(&self, lines: &[&str], comment_mark: &str) -> bool {
        let is_code = |line: &str| {
            let ends_at = line.find("*/").map(|at| at + 2);
            let is_comment = line.starts_with(comment_mark)
                || line.starts_with("/*") && ends_at == Some(line.len());
            !line.is_empty() && !is_comment
        };
        // Code that is of no line is often put on the first.
        let is_misplaced = |&&number: &&u32| {
            number > 1 && !lines.get(number as usize - 1).is_some_and(|it| is_code(it.trim()))
        };
        let misplaced = self.with_code.iter().filter(is_misplaced).count();
        misplaced as f64 <= MAX_MISPLACED * self.with_code.len() as f64
    }
}

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// The last part of a function's name, if its source has that as it is.
fn identifier(name: &str) -> Option<&str> {
    name.rsplit([':', '.'])
        .next()
        .filter(|last| last.chars().all(is_in_name) && !last.starts_with('_'))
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
    fn a_path_that_leaves_a_folder_of_headers_names_no_header() {
        let is_source = |path: &str| KnownLines::default().is_source(path.as_ref(), "");
        assert!(is_source("/usr/lib/gcc/../../include/c++/12/vector"));
        assert!(!is_source("/usr/include/../../etc/passwd"));
    }
}
