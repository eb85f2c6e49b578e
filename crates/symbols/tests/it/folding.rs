//! Functions that the linker folded into one, and aliases, which only look the same.

use std::collections::BTreeSet;

use wperf_profile::symbols::Detail;
use wperf_symbols::Locator;

use crate::support::{Bench, Sampled};

/// Two files whose functions have the same code.
fn twins() -> Bench {
    let bench = Bench::new();
    let body =
        "(int n) { unsigned x = 1; for (int i = 0; i < n; i++) x = (x ^ i) * 31; return x; }";
    let alias = "int nickname(int) __attribute__((alias(\"single\")));";
    bench.write(
        "a.c",
        format!("int archive{body}\nint single(int n) {{ return n * 77; }}\n{alias}\n"),
    );
    bench.write("b.c", format!("int request{body}\n"));
    bench
}

fn names(bench: &Bench, file: &str, detail: Detail) -> BTreeSet<String> {
    let sampled = Sampled::text(&bench.path(file)).symbolized(&Locator::default(), detail);
    sampled.names().into_iter().flatten().map(String::from).collect()
}

const SHARED: &str = "archive (shared with request)";

#[test]
fn elf() {
    for (compiler, has_evidence) in [
        ("clang -g -fuse-ld=lld", true),
        ("clang -g -gsplit-dwarf -fuse-ld=lld", true),
        ("gcc -g -fno-asynchronous-unwind-tables -fuse-ld=gold", true),
        ("clang -fuse-ld=lld", false),
        ("clang -s -fuse-ld=lld", false),
    ] {
        let bench = twins();
        let flags = "-O1 -shared -fPIC -ffunction-sections -fvisibility=protected -Wl,--icf=all";
        let Some(_) = bench.run(&format!("{compiler} {flags} a.c b.c")) else { return };
        for detail in [Detail::Names, Detail::Code] {
            let names = names(&bench, "a.out", detail);
            assert!(names.contains(SHARED), "{compiler}: {names:?}");
            assert_eq!(names.contains("nickname"), has_evidence, "{compiler}: {names:?}");
        }
    }
}

#[test]
fn gnu_ld_folds_nothing_so_its_aliases_keep_one_name() {
    let bench = twins();
    for visibility in ["default", "hidden"] {
        let build = format!("gcc -O1 -shared -fPIC -fvisibility={visibility} a.c b.c");
        let Some(_) = bench.run(&build) else { return };
        let names = names(&bench, "a.out", Detail::Names);
        let has = |name: &&str| names.contains(*name);
        assert!(["archive", "request", "nickname"].iter().all(has), "{visibility}: {names:?}");
    }
}

#[test]
fn gcc_folds_static_functions_by_default() {
    let bench = twins();
    let both = ["a.c", "b.c"].map(|name| std::fs::read_to_string(bench.path(name)).unwrap());
    let both = both.map(|text| format!("__attribute__((noinline)) static {text}")).concat();
    bench.write(
        "c.c",
        both + "int main(int n, char **v) { return n > 5 ? archive(n) : request(n + 1); }",
    );
    for compiler in ["gcc -g", "gcc"] {
        let Some(_) = bench.run(&format!("{compiler} -O2 c.c")) else { return };
        let names = names(&bench, "a.out", Detail::Names);
        assert!(names.contains(SHARED) && names.contains("nickname"), "{compiler}: {names:?}");
    }
    for (flags, expected) in [
        ("-flto", SHARED),
        ("-g -flto", SHARED),
        ("-g -Darchive=_archive -Drequest=_request", "_archive (shared with _request)"),
    ] {
        let Some(_) = bench.run(&format!("gcc -O2 {flags} c.c")) else { return };
        let names = names(&bench, "a.out", Detail::Names);
        assert!(names.contains(expected), "{flags}: {names:?}");
    }
}

const LLD: &str = "clang -fuse-ld=lld";

/// A library in which the linker folds the `static` function `work` of a.c with `name` of b.c.
fn folded_statics(compiler: &str, name: &str, linkage: &str) -> Option<Bench> {
    let bench = Bench::new();
    let work = |linkage, name| {
        format!("__attribute__((noinline)) {linkage} int {name}(int n) {{ return n * 77; }}")
    };
    bench.write("a.c", work("static", "work") + "int a(int n) { return work(n) + 1; }");
    bench.write("b.c", work(linkage, name) + &format!("int b(int n) {{ return {name}(n) + 2; }}"));
    let flags = "-O1 -g -shared -fPIC -ffunction-sections -fvisibility=protected -Wl,--icf=all";
    bench.run(&format!("{compiler} {flags} a.c b.c"))?;
    Some(bench)
}

#[test]
fn static_namesakes_are_two_functions() {
    for compiler in [LLD, "gcc -fuse-ld=gold", "clang -fuse-ld=gold -gsplit-dwarf"] {
        for (name, expected) in
            [("work", "work (shared with work in b.c)"), ("other", "other (shared with work)")]
        {
            let Some(bench) = folded_statics(compiler, name, "static") else { return };
            for detail in [Detail::Names, Detail::Code] {
                let names = names(&bench, "a.out", detail);
                assert!(names.contains(expected), "{compiler}: {names:?}");
            }
        }
    }
}

#[test]
fn a_function_of_which_only_lines_are_left_still_shares_its_code() {
    for (compiler, flags) in [("clang -fuse-ld=gold", "-gline-tables-only"), (LLD, "-g -Wl,-x")] {
        let Some(bench) = folded_statics(compiler, "other", "static") else { return };
        let link = "-O1 -shared -fPIC -ffunction-sections -Wl,--icf=all a.c b.c";
        let Some(_) = bench.run(&format!("{compiler} {flags} {link}")) else { return };
        let names = names(&bench, "a.out", Detail::Names);
        let shared = Vec::from_iter(names.iter().filter(|name| name.contains("shared")));
        assert_eq!(shared, ["work (shared with a function with no symbol)"], "{flags}");
    }
}

#[test]
fn gold_shares_the_code_of_one_files_functions_but_not_of_an_inline_functions_copies() {
    let bench = Bench::new();
    let header = "template <class T> [[gnu::noinline]] T copied(T n) { return n * 99; }\n";
    let twin = |name| format!("[[gnu::noinline]] static int {name}(int n) {{ return n * 77; }}\n");
    let a = "int a(int n) { return copied(n) + one(n) + two(n + 1); }";
    bench.write("a.cpp", [header, &twin("one"), &twin("two"), a].concat());
    bench.write("b.cpp", [header, "int b(int n) { return copied(n) + 2; }"].concat());
    let build = "g++ -O1 -g -shared -fPIC -ffunction-sections -fuse-ld=gold -Wl,--icf=all";
    let Some(_) = bench.run(&format!("{build} a.cpp b.cpp")) else { return };
    let found = names(&bench, "a.out", Detail::Names);
    assert!(found.contains("one (shared with two)") && found.contains("copied<int>"), "{found:?}");
    let build = "clang -O1 -gline-tables-only -shared -fPIC -fuse-ld=gold a.cpp b.cpp";
    let Some(_) = bench.run(build) else { return };
    let found = names(&bench, "a.out", Detail::Names);
    assert!(found.contains("copied<int>"), "{found:?}");
}

#[test]
fn a_function_with_no_debug_information_is_no_alias_of_one_that_has_it() {
    let bench = twins();
    let flags = "-O1 -fPIC -ffunction-sections -fvisibility=protected";
    let Some(_) = bench.run(&format!("clang {flags} -c b.c")) else { return };
    let Some(_) = bench.run(&format!("{LLD} {flags} -g -shared -Wl,--icf=all a.c b.o")) else {
        return;
    };
    let names = names(&bench, "a.out", Detail::Names);
    assert!(names.contains(SHARED), "{names:?}");
}

#[test]
fn an_export_shares_its_code_with_a_function_of_mini_debug_info() {
    let Some(bench) = folded_statics(LLD, "exported", "") else { return };
    for step in [
        "objcopy --only-keep-debug a.out full",
        "objcopy -S -K work full mini",
        "xz mini",
        "objcopy -S --add-section .gnu_debugdata=mini.xz a.out small",
    ] {
        let Some(_) = bench.run(step) else { return };
    }
    let names = names(&bench, "small", Detail::Names);
    assert!(names.contains("exported (shared with work)"), "{names:?}");
}

#[test]
fn the_variants_of_a_constructor_are_one_function() {
    let bench = Bench::new();
    let source = "struct A { A(); int a(), b(), x; }; A::A() : x(7) {} int A::a() { return x * 5; } \
                  int A::b() { return x * 5; }";
    bench.write("a.cpp", source);
    let build =
        "clang++ -O1 -shared -fPIC -ffunction-sections -fuse-ld=lld -Wl,--icf=all,-Bsymbolic a.cpp";
    let Some(_) = bench.run(build) else { return };
    let names = names(&bench, "a.out", Detail::Names);
    assert!(names.contains("A::A") && names.contains("A::a (shared with A::b)"), "{names:?}");
}

#[test]
fn pdbs_and_exports() {
    for (flags, expected) in [("-ffunction-sections", SHARED), ("", "archive")] {
        let bench = twins();
        let compile = format!("clang --target=aarch64-pc-windows-msvc -O1 -g {flags} -c a.c b.c");
        let link = "lld-link /debug /opt:icf /dll /noentry /nodefaultlib /export:archive \
                    /export:request /export:single a.o b.o";
        let Some(_) = bench.run(&compile).and_then(|_| bench.run(link)) else { return };
        let from_pdb = names(&bench, "a.dll", Detail::Lines);
        assert!(from_pdb.contains(expected), "{from_pdb:?}");
        assert!(expected == SHARED || from_pdb.contains("single"), "{from_pdb:?}");
        bench.rename("a.pdb", "gone");
        assert!(names(&bench, "a.dll", Detail::Names).contains(expected));
    }
}

#[test]
fn a_pdb_has_the_statics_and_overloads_that_were_folded_across_object_files() {
    let bench = Bench::new();
    let parse = |kind| format!("int parse({kind} x) {{ return x * 3 + 1; }}");
    bench.write("a.cpp", parse("int") + "int archive(int x) { return x * 5; }");
    let request = "__attribute__((noinline)) static int request(int x) { return x * 5; }";
    bench.write("b.cpp", parse("long") + request + "int b(int x) { return request(x) + 1; }");
    let compile =
        "clang --target=aarch64-pc-windows-msvc -O1 -g -ffunction-sections -c a.cpp b.cpp";
    let link = "lld-link /debug /opt:icf,noref /dll /noentry /nodefaultlib a.o b.o";
    let Some(_) = bench.run(compile).and_then(|_| bench.run(link)) else { return };
    let sampled = Sampled::text(&bench.path("a.dll")).resolved();
    let signatures = sampled.symbols().functions.iter().filter_map(|it| it.signature.as_deref());
    let signatures = Vec::from_iter(signatures);
    for shared in
        ["archive(int) (shared with request(int))", "parse(int) (shared with parse(long))"]
    {
        assert!(signatures.contains(&shared), "{signatures:?}");
    }
}

#[test]
fn microsofts_names_in_a_coff_table() {
    let bench = Bench::new();
    let source =
        "struct A { int a(), b(), x; }; int A::a() { return x * 5; } int A::b() { return x * 5; }";
    bench.write("a.cpp", source);
    let compile = "clang --target=aarch64-pc-windows-msvc -O1 -ffunction-sections -c a.cpp";
    let link = "lld-link /debug:symtab /opt:icf,noref /dll /noentry /nodefaultlib a.o";
    let Some(_) = bench.run(compile).and_then(|_| bench.run(link)) else { return };
    let names = names(&bench, "a.dll", Detail::Names);
    assert!(names.contains("A::a (shared with A::b)"), "{names:?}");
}

#[test]
fn a_c_librarys_hidden_aliases_are_not_shared_code() {
    let bench = Bench::new();
    let alias = r#"(int) __attribute__((alias("clone9"), used));"#;
    let source = format!(
        "static int clone9(int n) {{ return n * 77; }}\nstatic int __clone9{alias}\nstatic int __GI___clone9{alias}\nstatic int spawn{alias}\n"
    );
    let resolver = r#"static void *now_ifunc(void) { return clone9; } int now(int) __attribute__((ifunc("now_ifunc")));"#;
    bench.write("a.c", source + resolver);
    let Some(_) = bench.run("gcc -O1 -shared -fPIC a.c") else { return };
    let names = names(&bench, "a.out", Detail::Names);
    assert!(names.contains("clone9") && !names.iter().any(|it| it.contains("shared")), "{names:?}");
}
