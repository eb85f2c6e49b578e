//! Whether a text could have given some code. Copying or linking a binary makes it newer than an edit
//! that it lacks, and its lines then miss their statements.

use std::cell::LazyCell;
use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};
use wperf_profile::ModuleSymbols;

use crate::lines::Tables;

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
        let fits_language = match path.extension().and_then(|it| it.to_str()).unwrap_or_default() {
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
            _ => true,
        };
        fits_language && self.have_statements(lines)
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
            || path.components().any(|part| part.as_os_str() == "include")
            || self.declarations.iter().take(16).any(declares)
    }

    /// Whether a token begins at each column. Compilers count bytes, which the text keeps only as far
    /// as a line is ASCII.
    fn have_tokens(&self, lines: &[&str]) -> bool {
        let is_misplaced = |&(number, column): &(u32, u32)| {
            let Some(line) = lines.get(number as usize - 1) else { return false };
            let index = column as usize - 1;
            let is_in_name_at =
                |index: usize| line.as_bytes().get(index).is_some_and(|&it| is_in_name(it.into()));
            let begins_token = line.as_bytes().get(index).is_some_and(u8::is_ascii_graphic)
                && !(index > 0 && is_in_name_at(index - 1) && is_in_name_at(index));
            // A byte-order mark counts in the first line's columns.
            !begins_token && number > 1 && line.is_ascii() && !may_shift(line)
        };
        !self.columns.iter().any(is_misplaced)
    }

    /// Whether nearly all are among `lines`, and are neither blank nor comments.
    fn have_statements(&self, lines: &[&str]) -> bool {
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

    /// Whether nearly each line of a Go function comes after that function's head, and before the next.
    fn are_under_their_heads(&self, lines: &[&str]) -> bool {
        let heads = (1..).zip(lines).filter(|(_, line)| line.starts_with("func "));
        let heads = Vec::from_iter(heads.map(|(number, &line)| (number, line)));
        let defined = FxHashSet::from_iter(
            heads.iter().flat_map(|(_, head)| called(head).find(|&it| it != "func")),
        );
        // The compiler makes an `init` of its own.
        let members =
            self.members.iter().filter(|(_, name)| name != "init" && defined.contains(&**name));
        let is_misplaced = |(number, name): &&(u32, String)| {
            let head = heads[..heads.partition_point(|(head, _)| head <= number)].last();
            head.is_none_or(|(_, head)| !head.contains(name))
        };
        members.clone().filter(is_misplaced).count() as f64
            <= MAX_MISPLACED * members.count() as f64
    }

    /// Whether a function's line lacks its name, which a line that begins with `keyword` defines.
    fn has_moved_definition(&self, lines: &[&str], keyword: &str) -> bool {
        let defined = LazyCell::new(|| {
            let heads = lines.iter().filter_map(|line| {
                let line =
                    line.trim_start().trim_start_matches("export ").trim_start_matches("async ");
                line.strip_prefix(keyword)
            });
            FxHashSet::from_iter(heads.filter_map(|head| called(head).next()))
        });
        // Python begins a function at its decorator.
        self.declarations.iter().any(|(number, name)| {
            let line = (*number as usize).checked_sub(1).and_then(|index| lines.get(index));
            line.is_some_and(|line| !line.contains(name) && !line.trim_start().starts_with('@'))
                && defined.contains(&**name)
        })
    }

    /// Whether each Java method's name comes shortly before its first statement, which is all that
    /// its class says of it. What the compiler adds is on the line of its class.
    fn follow_their_names(&self, lines: &[&str]) -> bool {
        const LONGEST_HEAD: usize = 100;
        const OF_CLASS: [&str; 6] = ["class", "record", "enum", "interface", "new", "@"];
        self.declarations.iter().all(|&(number, ref name)| {
            let Some(before @ [.., line]) = lines.get(..number as usize) else { return true };
            number == 1
                || OF_CLASS.iter().any(|word| line.contains(word))
                || before.iter().rev().take(LONGEST_HEAD).any(|line| line.contains(name))
        })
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

/// Whether preprocessing may move the tokens of `line`. `-save-temps` and distcc compile that output.
fn may_shift(line: &str) -> bool {
    let code = line.split("//").next().unwrap_or(line).trim();
    let code = code.strip_suffix("*/").and_then(|it| it.rsplit_once("/*")).map_or(code, |it| it.0);
    let is_macro = |name: &str| {
        ["assert", "errno", "bool", "true", "false"].contains(&name)
            || name.contains(char::is_uppercase) && !name.contains(char::is_lowercase)
    };
    ["  ", "\t", "/*", "\\"].iter().any(|gap| code.trim_end().contains(gap))
        || code.split(|it| !is_in_name(it)).any(is_macro)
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
    fn a_column_must_begin_a_token_unless_preprocessing_may_have_moved_it() {
        let fits = |line: &str, column: u32| {
            let known =
                KnownLines { columns: [(2, column)].into_iter().collect(), ..<_>::default() };
            known.fit("a.c".as_ref(), &format!("{{\n{line}\n}}\n"))
        };
        let fitting = Vec::from_iter((1..=14).filter(|&it| fits("\tsum += i*12;", it)));
        assert_eq!(fitting, [2, 6, 7, 9, 10, 11, 13]);
        assert!(!fits("sum += i; /* NEW */", 2) && !fits("sum += i;  // NEW", 2));
        for line in ["sum += N;", "sum  += i;", "sum /* a */ += i;", "assert(i);", "été += i;"] {
            assert!(fits(line, 2), "{line}");
        }
    }

    #[test]
    fn a_function_of_a_script_is_where_its_runtime_says() {
        for (file, head, body) in [
            ("a.go", "func (t *T) work() {", "n++"),
            ("a.py", "async def work():", "  n += 1"),
            ("a.ts", "export function work() {", "n++;"),
            ("A.java", "void work() {", "n++;"),
        ] {
            let declarations = vec![(2, "work".into())];
            let known =
                KnownLines { members: declarations.clone(), declarations, ..<_>::default() };
            assert!(known.fit(file.as_ref(), &format!("x\n{head}\n{body}\n")), "{file}");
            assert!(!known.fit(file.as_ref(), &format!("x\ny\n{head}\n{body}\n")), "{file}");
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
