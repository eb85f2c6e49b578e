//! Symbols that state no size, before functions that have lost their names.

use wperf_profile::symbols::Detail;

use crate::support::{Bench, Sampled};

/// Checks that `partial` has the function `kept`, and no name that `full` disputes.
#[track_caller]
fn assert_no_wrong_name(partial: &Sampled, full: &Sampled, kept: &str) {
    assert!(partial.has_function(kept) && full.has_function("private"));
    for (name, truth) in partial.names().into_iter().zip(full.names()) {
        assert!(name.is_none() || truth.is_none() || name == truth, "{name:?} for {truth:?}");
    }
}

const PRIVATE: &str =
    "__attribute__((noinline)) static int private(volatile int *x) { return *x * 3; }";

#[test]
fn elf_with_and_without_unwind_tables() {
    let label = r#"__asm__(".text\n.globl label\n.type label,%function\nlabel: nop\nret\n");"#;
    let entry = "int entry(int x) { return private(&x) + 1; }";
    let no_tables = "-fno-asynchronous-unwind-tables -fno-unwind-tables";
    for (prefix, flags, strip) in [
        ("", "", "-x"),
        ("", "", "-N private"),
        ("", "", "-s"),
        ("", no_tables, "-x"),
        ("", &format!("-g {no_tables}"), "-N private"),
        ("aarch64-linux-gnu-", "", "-x"),
    ] {
        let bench = Bench::new();
        bench.write("q.c", [label, PRIVATE, entry].join("\n"));
        let build =
            format!("{prefix}gcc -O1 {flags} -fno-toplevel-reorder -shared -fPIC q.c -o full");
        let Some(_) = bench.run(&build) else { return };
        bench.run(&format!("{prefix}strip {strip} full -o partial"));
        let [full, partial] =
            ["full", "partial"].map(|it| Sampled::text(&bench.path(it)).resolved());
        assert_no_wrong_name(&partial, &full, "label");
    }
}

#[test]
fn an_export_with_no_type_names_assembly_but_no_compiled_function() {
    let bench = Bench::new();
    let labels = r#"__asm__(".text\n.globl label, mark\nlabel: nop\nret\nmark:\n");"#;
    bench
        .write("q.c", [labels, PRIVATE, "int entry(int x) { return private(&x) + 1; }"].join("\n"));
    for (flags, can_tell) in
        [("", true), ("-fno-asynchronous-unwind-tables -fno-unwind-tables", false)]
    {
        let build = format!("gcc -O1 {flags} -fno-toplevel-reorder -shared -fPIC -s q.c");
        let Some(_) = bench.run(&build) else { return };
        let stripped = Sampled::text(&bench.path("a.out")).resolved();
        assert_eq!(["label", "mark"].map(|it| stripped.has_function(it)), [can_tell, false]);
    }
}

#[test]
fn public_symbols_of_a_pdb() {
    for arch in ["aarch64", "x86_64"] {
        let bench = Bench::new();
        let functions =
            "int entry(int x) { return private(&x) + 1; } int leaf(int x) { return x * 9; }";
        let second = PRIVATE.replace("private", "second").replace('3', "5");
        let last = "int last(volatile int *x) { return second(x); }";
        bench.write("q.c", format!("{PRIVATE}{second}{functions}{last}"));
        let sampled = |flags| {
            bench.run(&format!("clang --target={arch}-pc-windows-msvc -O1 {flags} -c q.c"))?;
            bench.run("lld-link /debug /dll /noentry /nodefaultlib q.o")?;
            Some(Sampled::text(&bench.path("q.dll")).resolved())
        };
        let Some((full, publics)) = sampled("-g").zip(sampled("")) else { return };
        assert_no_wrong_name(&publics, &full, "leaf");

        let gone = publics.changed(|module| module.path = r"C:\App\q.dll".into());
        let alone = gone.symbolized(&bench.under(""), Detail::Names);
        for (name, truth) in alone.names().into_iter().zip(full.names()) {
            let (Some(name), Some(truth)) = (name, truth) else { continue };
            assert!(name == truth || name.ends_with(" (or code after it)"), "{name} for {truth}");
        }
    }
}
