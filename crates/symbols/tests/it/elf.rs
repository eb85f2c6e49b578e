//! Names, lines and inline chains from ELF and DWARF.

use std::collections::BTreeSet;
use std::fs;

use wperf_profile::symbols::Detail;
use wperf_profile::{Caller, Frame, Role};
use wperf_symbols::Locator;
use wperf_testkit::program;

use crate::llvm::assert_agrees;
use crate::support::{Bench, Sampled, reason};

/// Builds `a.out` from `inline.c`, and compares every byte of it.
#[track_caller]
fn check(commands: &[&str]) -> Option<()> {
    let bench = Bench::with(commands)?;
    let sampled = Sampled::text(&bench.path("a.out")).resolved();
    assert!(sampled.has_inline_chain() && sampled.has_function("hidden"), "{commands:?}");
    assert_agrees(&bench.path("a.out"), &sampled).map(drop)
}

#[test]
fn every_version_of_dwarf_from_both_compilers() {
    for flags in
        ["gcc -gdwarf-3", "gcc -gdwarf-5 -flto", "clang -gdwarf-4", "clang -gdwarf-5 -gdwarf64"]
    {
        check(&[&format!("{flags} -O2 -g inline.c")]);
    }
}

#[test]
fn programs_at_fixed_addresses_from_both_linkers() {
    check(&["gcc -O2 -g -no-pie inline.c"]);
    check(&["clang -O2 -g -no-pie -fuse-ld=lld inline.c"]);
}

#[test]
fn arm64_on_any_host() {
    check(&["aarch64-linux-gnu-gcc -O2 -g inline.c"]);
}

#[test]
fn compressed_sections() {
    for format in ["zlib", "zlib-gnu", "zstd"] {
        let compress = format!("objcopy --compress-debug-sections={format} plain a.out");
        let Some(bench) = Bench::with(&["gcc -O2 -g inline.c -o plain", &compress]) else { return };
        let sampled = Sampled::text(&bench.path("a.out")).resolved();
        assert!(assert_agrees(&bench.path("plain"), &sampled).is_none_or(|inlined| inlined > 0));
    }
}

#[test]
fn discarded_functions_lend_their_lines_to_nothing() {
    let build = "gcc -O2 -g -DUNUSED -ffunction-sections -Wl,--gc-sections inline.c";
    let Some(bench) = Bench::with(&[build]) else { return };
    let sampled = Sampled::text(&bench.path("a.out")).resolved();
    assert!(sampled.has_inline_chain());
    let places = sampled.offsets.iter().flat_map(|&offset| sampled.chain(offset));
    let in_unused: Vec<_> = places.filter(|(_, _, line)| (46..=51).contains(line)).collect();
    assert_eq!(in_unused, []);
}

#[test]
fn split_dwarf() {
    for compiler in ["gcc -gdwarf-4", "gcc -gdwarf-5", "clang -gdwarf-5"] {
        let build = format!("{compiler} -O2 -g -gsplit-dwarf -c inline.c");
        let Some(bench) = Bench::with(&[&build, "gcc inline.o"]) else { return };
        let sampled = Sampled::text(&bench.path("a.out"));
        assert!(sampled.resolved().has_inline_chain(), "{compiler}");

        // llvm-dwp 19 never finishes on gcc's DWARF 5.
        if compiler != "gcc -gdwarf-5" {
            let Some(_) = bench.run("llvm-dwp inline.dwo -o a.out.dwp") else { return };
            fs::remove_file(bench.path("inline.dwo")).unwrap();
            assert!(sampled.resolved().has_inline_chain(), "{compiler}, packaged");
            fs::remove_file(bench.path("a.out.dwp")).unwrap();
        }

        bench.run(&format!("{build} -Dhot=other"));
        let stale = sampled.resolved();
        assert!(stale.has_function("hot") && stale.symbols().files.is_empty());
        assert!(reason(&stale.symbols().missing_lines).contains("inline.dwo is missing"));
    }
}

#[test]
fn entries_that_dwz_moved_to_a_shared_file() {
    for flags in ["", "--dwarf-5"] {
        let Some(bench) = Bench::with(&[
            "g++ -O2 -g shapes.cpp -o plain",
            "cp plain a.out",
            "cp plain twin",
            &format!("dwz {flags} -m shared.debug a.out twin"),
        ]) else {
            return;
        };
        let sampled = Sampled::text(&bench.path("a.out"));
        assert!(assert_agrees(&bench.path("plain"), &sampled.resolved()).is_none_or(|it| it > 100));

        bench.rename("shared.debug", "symbols/shared.debug");
        assert!(reason(&sampled.resolved().symbols().missing_lines).contains("shared.debug"));
        assert!(
            !sampled.symbolized(&bench.under("symbols"), Detail::Lines).symbols().files.is_empty()
        );
    }
}

#[test]
fn cpp_has_names_signatures_and_declarations() {
    let Some(bench) = Bench::with(&["clang++ -O2 -g shapes.cpp"]) else { return };
    let sampled = Sampled::text(&bench.path("a.out")).resolved();
    assert!(assert_agrees(&bench.path("a.out"), &sampled).is_none_or(|inlined| inlined > 100));
    let functions = &sampled.symbols().functions;
    let area = functions.iter().find(|function| function.name == "geo::Shape::area").unwrap();
    assert_eq!(area.signature.as_deref(), Some("geo::Shape::area(int)"));
    assert_eq!(area.declared.unwrap().line, 13);
}

#[test]
fn cpython() {
    let Some(python) = program("python3.11d") else { return };
    let sampled = Sampled::section(&python, ".text", 1999);
    let sampled = sampled.symbolized(&Locator::default(), Detail::Lines);
    assert!(assert_agrees(&python, &sampled).is_none_or(|inlined| inlined > 20));
}

#[test]
#[cfg(target_os = "linux")]
fn rust() {
    let Some(bench) = Bench::with(&[]) else { return };
    let source = "fn main() { let mut all: Vec<_> = std::env::args().collect(); all.sort(); }";
    fs::write(bench.path("sorter.rs"), source).unwrap();
    let Some(_) = bench.run("rustc -O -g sorter.rs") else { return };
    let sampled = Sampled::section(&bench.path("sorter"), ".text", 61);
    let sampled = sampled.symbolized(&Locator::default(), Detail::Lines);
    assert!(sampled.has_function("sorter::main"));
    assert!(assert_agrees(&bench.path("sorter"), &sampled).is_none_or(|inlined| inlined > 1000));
}

#[test]
fn names_do_not_depend_on_the_detail() {
    // With a function missing from the table, its name has to come from DWARF.
    let commands = ["g++ -O2 -g shapes.cpp", "objcopy --strip-symbol=_ZN3geo5Shape4areaEi a.out"];
    let Some(bench) = Bench::with(&commands) else { return };
    let sampled = Sampled::text(&bench.path("a.out"));
    let [names, lines, code] = [Detail::Names, Detail::Lines, Detail::Code]
        .map(|detail| sampled.symbolized(&Locator::default(), detail));
    assert!(names.has_function("geo::Shape::area") && names.symbols().files.is_empty());
    assert_eq!(names.names(), lines.names());
    assert_eq!(names.names(), code.names());
}

#[test]
fn only_sampled_functions_bring_their_code() {
    let Some(bench) = Bench::with(&["gcc -O2 -g inline.c"]) else { return };
    let all = Sampled::text(&bench.path("a.out")).resolved();
    let inside =
        |name| all.offsets[all.names().iter().position(|it| *it == Some(name)).unwrap() + 2];
    let mut one = Sampled::at(all.module().clone(), [inside("hot").0]);
    let caller = Frame { module: one.id(), offset: inside("main"), role: Role::Caller };
    one.profile.push_frame(Caller::Root, caller);
    let one = one.resolved();
    assert_eq!(one.symbols().code, [all.symbols().code_block(inside("hot")).unwrap().clone()]);
    assert_eq!(one.chain(caller.offset), all.chain(caller.offset));
    for &offset in all.offsets.iter().filter(|&&it| one.symbols().code_block(it).is_some()) {
        assert_eq!(one.chain(offset), all.chain(offset));
    }
}

#[test]
fn plt_stubs_are_named_after_their_callees() {
    let source = "int puts(char *), rand(void); int main(void) { return puts(\"\") + rand(); }";
    for (compiler, section) in [
        ("gcc", ".plt"),
        ("gcc -fcf-protection -Wl,-z,ibtplt", ".plt.sec"),
        ("clang -fuse-ld=lld", ".plt"),
        ("aarch64-linux-gnu-gcc", ".plt"),
        ("aarch64-linux-gnu-gcc -no-pie -Wl,-z,force-bti", ".plt"),
    ] {
        let bench = Bench::new();
        fs::write(bench.path("calls.c"), source).unwrap();
        let Some(_) = bench.run(&format!("{compiler} -w calls.c")) else { return };
        let sampled = Sampled::section(&bench.path("a.out"), section, 1).resolved();
        let ours: BTreeSet<_> = sampled.names().into_iter().map(Option::unwrap).collect();
        assert!(ours.contains("puts@plt") && ours.contains("rand@plt"), "{compiler}: {ours:?}");

        let objdump =
            if compiler.starts_with("aarch64") { "aarch64-linux-gnu-objdump" } else { "objdump" };
        let Some(listing) = bench.run(&format!("{objdump} -d -j {section} a.out")) else { return };
        let label = listing.lines().find_map(|line| line.strip_suffix(" <rand@plt>:")).unwrap();
        let first =
            sampled.offsets[sampled.names().iter().position(|it| *it == Some("rand@plt")).unwrap()];
        assert_eq!(
            format!("{:016x}", sampled.symbols().stated(first).unwrap()),
            label,
            "{compiler}"
        );
    }
}

#[test]
fn a_stripped_library_names_its_exports_and_nothing_else() {
    let commands = ["gcc -O2 -shared -fPIC inline.c -o full.so", "strip full.so -o stripped.so"];
    let Some(bench) = Bench::with(&commands) else { return };
    let [full, stripped] =
        ["full.so", "stripped.so"].map(|it| Sampled::text(&bench.path(it)).resolved());
    assert!(stripped.has_function("hot") && full.has_function("hidden"));
    for (name, truth) in stripped.names().into_iter().zip(full.names()) {
        assert!(name.is_none() || name == truth, "{name:?} for {truth:?}");
    }
    assert_eq!(reason(&stripped.symbols().missing_names), "it is stripped");
    assert_eq!(reason(&full.symbols().missing_lines), "it has no debug information");
}

#[test]
fn inlined_functions_with_no_mangled_name_keep_their_classes() {
    let Some(bench) = Bench::with(&["g++ -O2 -g private.cpp"]) else { return };
    let sampled = Sampled::text(&bench.path("a.out")).resolved();
    let names: Vec<_> = sampled.symbols().functions.iter().map(|it| it.name.as_str()).collect();
    for class in ["Parser", "Writer"] {
        assert!(names.contains(&&*format!("(anonymous namespace)::{class}::run")), "{names:?}");
    }
}
