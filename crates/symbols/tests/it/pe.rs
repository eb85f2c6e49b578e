//! PE files and PDBs, on any host.

use std::fs;

use wperf_profile::symbols::{Detail, SourceHash};
use wperf_profile::{Identity, ModuleOffset};
use wperf_symbols::{Locator, Search, disassemble};
use wperf_testkit::tool;

use crate::llvm;
use crate::support::{Bench, Sampled, reason};

#[test]
fn llvms_pdbs() {
    for arch in ["aarch64", "x86_64"] {
        let Some(bench) = Bench::with_dll(arch, "") else { return };
        let sampled = Sampled::text(&bench.path("inline.dll")).resolved();
        assert!(sampled.has_inline_chain() && sampled.has_function("hidden"));
        assert!(matches!(sampled.symbols().files[0].hash, Some(SourceHash::Md5(_))));
        let hot = sampled.symbols().functions.iter().find(|it| it.name == "hot").unwrap();
        assert_eq!(hot.signature.as_deref(), Some("hot(unsigned int)"));
        llvm::assert_agrees(&bench.path("inline.dll"), &sampled);
    }
}

#[test]
fn microsofts_lines() {
    let Some(folder) = tool("msvc-arm64") else { return };
    for name in ["winpty.dll", "conpty.node"] {
        let binary = folder.join(name);
        let sampled = Sampled::section(&binary, ".text", 28).resolved();
        // LLVM drops some of this compiler's inlined calls, and crashes on others.
        let Some(chains) = llvm::chains(&binary, &sampled, &["--no-inlines"]) else { return };
        let Some(records) = llvm::line_records(&binary.with_extension("pdb")) else { return };
        let mut equal = 0;
        for (offset, theirs) in &chains {
            let ((_, file, line), (_, their_file, their_line)) =
                (sampled.chain(*offset)[0], &theirs[0]);
            let is_equal = (file, line) == (their_file, *their_line);
            // The symbolizer also shows hidden lines, errs in functions that span several files,
            // and takes the empty one of two lines at an address. There the records decide.
            let record = records.range(..=offset.0 - sampled.offsets[0].0).next_back();
            let is_recorded = record.is_some_and(|(_, lines)| lines.contains(&line));
            assert!(is_equal || is_recorded, "{name} {offset:x}: {line}, {theirs:?}");
            equal += usize::from(is_equal);
        }
        assert!(equal * 100 > sampled.offsets.len() * 97, "{name}: {equal}");
    }
}

#[test]
fn microsofts_inlined_calls() {
    let Some(dll) = tool("msvc-arm64/winpty.dll") else { return };
    let sampled = Sampled::section(&dll, ".text", 4).resolved();
    let chain = sampled.chain(ModuleOffset(0x3000));
    assert_eq!(chain[..2], [("readData", "winpty.cc", 337), ("handlePendingIo", "winpty.cc", 255)]);

    let Some(depths) = llvm::inline_depths(&dll.with_extension("pdb")) else { return };
    assert!(depths.values().filter(|&&depth| depth > 2).count() > 1000);
    for &offset in &sampled.offsets {
        let ours = sampled.chain(offset).len().saturating_sub(1);
        let within_text = offset.0 - sampled.offsets[0].0;
        assert_eq!(ours, depths.get(&within_text).copied().unwrap_or(0), "{offset:x}");
    }
}

#[test]
fn hidden_lines_are_no_lines() {
    let Some(bench) = Bench::with_dll("x86_64", "-DHIDDEN_LINE") else { return };
    // clang refuses to write the marker, so it goes into the PDB in place of a line that it takes.
    let mut pdb = fs::read(bench.path("inline.pdb")).unwrap();
    let stand_in = memchr::memmem::find(&pdb, &0x00f0_0f01u32.to_le_bytes()[..3]).unwrap();
    pdb[stand_in] = 0;
    fs::write(bench.path("inline.pdb"), pdb).unwrap();
    let sampled = Sampled::text(&bench.path("inline.dll")).resolved();
    let code = sampled.symbols().code.iter().flat_map(|it| disassemble(sampled.symbols().arch, it));
    let store = code.into_iter().find(|instruction| instruction.text.contains("$0x4d")).unwrap();
    assert_eq!(sampled.chain(store.offset), [("hot", "", 0)]);
}

#[test]
fn without_a_pdb_exports_name_only_themselves() {
    for arch in ["aarch64", "x86_64"] {
        let Some(bench) = Bench::with_dll(arch, "") else { return };
        let sampled = Sampled::text(&bench.path("inline.dll"));
        let truth = sampled.resolved();
        fs::remove_file(bench.path("inline.pdb")).unwrap();
        let exported =
            truth.names().into_iter().map(|it| it.filter(|it| ["hot", "tiny"].contains(it)));
        let bare = sampled.resolved();
        assert_eq!(bare.names(), exported.collect::<Vec<_>>(), "{arch}");
        assert!(reason(&bare.symbols().missing_names).starts_with("inline.pdb ("));
    }
}

#[test]
fn public_symbols_name_code_that_has_no_debug_information() {
    let bench = Bench::new();
    let source = "namespace geo { int area(int x) { return x * x; } } int other() { return 1; }";
    fs::write(bench.path("public.cpp"), source).unwrap();
    let Some(_) = bench.run("clang --target=aarch64-pc-windows-msvc -c public.cpp") else { return };
    let Some(_) = bench.run("lld-link /debug /dll /noentry /nodefaultlib public.o") else { return };
    let sampled = Sampled::text(&bench.path("public.dll")).resolved();
    let mut names = sampled.names();
    names.dedup();
    assert_eq!(names, [Some("geo::area"), Some("other")]);
}

#[test]
fn the_thunks_of_incremental_links_are_named_after_their_targets() {
    for (arch, jump) in [("aarch64", "b"), ("x86_64", "jmp")] {
        let Some(bench) = Bench::with_dll(arch, "") else { return };
        // Only Microsoft's linker links incrementally. This is the table that it makes.
        fs::write(bench.path("table.s"), format!("{jump} hot\n{jump} tiny\n")).unwrap();
        bench.run(&format!("clang --target={arch}-pc-windows-msvc -c table.s"));
        bench.run("lld-link /debug /dll /noentry /nodefaultlib /out:inline.dll table.o inline.obj");
        let step = if arch == "aarch64" { 4 } else { 5 };
        let sampled = Sampled::section(&bench.path("inline.dll"), ".text", step).resolved();
        assert_eq!(sampled.names()[..2], [Some("hot@thunk"), Some("tiny@thunk")]);
    }
}

#[test]
fn dwarf_from_mingw() {
    for flags in ["", "-Wl,--build-id"] {
        let build = format!("x86_64-w64-mingw32-gcc -O2 -g {flags} inline.c -o a.exe");
        let Some(bench) = Bench::with(&[&build]) else { return };
        let sampled = Sampled::section(&bench.path("a.exe"), ".text", 3).resolved();
        assert!(sampled.has_inline_chain() && sampled.has_function("hidden"));
    }
}

#[test]
fn a_pdb_is_used_only_if_it_matches() {
    let Some(bench) = Bench::with_dll("aarch64", "") else { return };
    let Some(other) = Bench::with_dll("aarch64", "-DVERSION=2") else { return };
    let sampled = Sampled::text(&bench.path("inline.dll"));
    bench.rename("inline.pdb", "kept/renamed.pdb");
    fs::copy(other.path("inline.pdb"), bench.path("inline.pdb")).unwrap();
    let stale = sampled.resolved();
    assert!(!stale.has_function("hidden"));
    assert!(reason(&stale.symbols().missing_names).contains("inline.pdb is of another build"));

    let named = |path| Locator::new(Search { files: vec![path], ..Search::default() });
    let right = sampled.symbolized(&named(bench.path("kept/renamed.pdb")), Detail::Lines);
    assert!(right.has_inline_chain() && right.profile.warnings.is_empty());
    let wrong = sampled.symbolized(&named(other.path("inline.pdb")), Detail::Lines);
    assert!(wrong.profile.warnings[0].contains("inline.pdb was not used"));

    let older = sampled.changed(|module| {
        let Identity::Pdb { age, .. } = &mut module.identity else { panic!() };
        *age += 1;
    });
    older.symbolized(&named(bench.path("kept/renamed.pdb")), Detail::Names).refusal();
}

#[test]
fn a_pdb_alone_is_enough_for_lines() {
    let Some(bench) = Bench::with_dll("aarch64", "") else { return };
    let sampled = Sampled::text(&bench.path("inline.dll"));
    let moved = sampled.changed(|module| module.path = r"C:\App\INLINE.DLL".into());
    bench.rename("inline.pdb", &format!("store/inline.pdb/{}/inline.pdb", moved.module().identity));
    let found = moved.symbolized(&bench.under("store"), Detail::Code);
    assert!(found.has_inline_chain() && found.symbols().code.is_empty());
}

#[test]
fn mappings_with_no_identity_resolve_under_a_symbol_path() {
    let Some(bench) = Bench::with_dll("aarch64", "") else { return };
    let imported = Sampled::text(&bench.path("inline.dll")).changed(|module| {
        (module.path, module.identity) = (r"C:\App\Bin\Inline.dll".into(), Identity::Unknown);
    });
    bench.rename("inline.dll", "root/app/bin/inline.dll");
    bench.rename("inline.pdb", "root/app/bin/inline.pdb");
    assert!(imported.symbolized(&bench.under("root"), Detail::Lines).has_inline_chain());
}
