//! The marks that compilers add to the names of their copies of a function.

/// `solve` for `solve.isra.0.cold`. Go and Java have dots in their names, so marks must be whole.
pub fn without_copy_marks(mut name: &str) -> &str {
    const NUMBERED: [&str; 6] = ["llvm", "constprop", "isra", "part", "lto_priv", "cold"];
    fn numbered(name: &str) -> Option<&str> {
        let (rest, number) = name.rsplit_once('.')?;
        let (rest, mark) = rest.rsplit_once('.')?;
        (number.bytes().all(|byte| byte.is_ascii_digit()) && NUMBERED.contains(&mark))
            .then_some(rest)
    }
    while let Some(rest) = name.strip_suffix(".cold").or_else(|| numbered(name)) {
        name = rest;
    }
    // LLVM numbers the `static` functions whose names clash when it joins files.
    let renumbered = name.split_once('.').filter(|(_, number)| number.parse::<u32>().is_ok());
    renumbered.map_or(name, |(plain, _)| plain)
}

#[test]
fn only_whole_marks_are_removed() {
    let names = ["f.isra.0.cold", "f.part.1.constprop.2", "main.coldStart", "a.part.b"];
    assert_eq!(names.map(without_copy_marks), ["f", "f", "main.coldStart", "a.part.b"]);
    assert_eq!(["f.12", "pkg.init.1"].map(without_copy_marks), ["f", "pkg.init.1"]);
}
