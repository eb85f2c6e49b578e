//! Whether the functions of a Go, Java, JavaScript or Python file are where their code says.

use rustc_hash::FxHashSet;

use super::{KnownLines, MAX_MISPLACED, called};

impl KnownLines {
    /// Whether nearly each line of a Go function comes after that function's head, and before the next.
    pub(super) fn are_under_their_heads(&self, lines: &[&str]) -> bool {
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
    pub(super) fn has_moved_definition(&self, lines: &[&str], keyword: &str) -> bool {
        let defined = || {
            let heads = lines.iter().filter_map(|line| {
                let line =
                    line.trim_start().trim_start_matches("export ").trim_start_matches("async ");
                line.strip_prefix(keyword)
            });
            FxHashSet::from_iter(heads.filter_map(|head| called(head).next()))
        };
        // Python begins a function at its decorator, and a constructor has the name of its class.
        let may_begin =
            |line: &str| line.trim_start().starts_with('@') || line.contains("constructor");
        self.has_moved(lines, defined, may_begin)
    }

    /// Whether each Java method's name comes shortly before its first statement, which is all that
    /// its class says of it. What the compiler adds is on the line of its class.
    pub(super) fn follow_their_names(&self, lines: &[&str]) -> bool {
        const LONGEST_HEAD: usize = 100;
        const OF_CLASS: [&str; 6] = ["class", "record", "enum", "interface", "new", "@"];
        self.declarations.iter().all(|&(number, ref name)| {
            let Some(before @ [.., line]) = lines.get(..number as usize) else { return true };
            number == 1
                || !line.trim_end().ends_with([';', '}'])
                || OF_CLASS.iter().any(|word| line.contains(word))
                || before.iter().rev().take(LONGEST_HEAD).any(|line| line.contains(name))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
            assert!(!known.fit(file.as_ref(), &format!("x\ny;\n{head}\n{body}\n")), "{file}");
        }
    }
}
