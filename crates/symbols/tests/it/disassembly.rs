//! Instructions, against llvm-objdump.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use wperf_profile::symbols::{Code, CodeBlock, Instruction};
use wperf_profile::{Arch, ModuleOffset, StatedAddress};
use wperf_symbols::{access_width, disassemble};
use wperf_testkit::{program, run};

use crate::support::{Bench, Sampled};

fn instructions(sampled: &Sampled) -> Vec<Instruction> {
    let symbols = sampled.symbols();
    symbols.code.iter().flat_map(|block| disassemble(symbols.arch, block)).collect()
}

/// The instruction alone, with single spaces.
fn bare(text: &str) -> String {
    let end = [" <", " # ", "//"].iter().filter_map(|mark| text.find(mark)).min();
    text[..end.unwrap_or(text.len())].split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Compares the functions at every `step`th byte, and returns our text of them. Every instruction
/// must begin where LLVM's does, and 99.5% must read the same. The rest are other spellings.
#[track_caller]
fn assert_agrees(binary: &Path, step: usize) -> Option<Vec<String>> {
    let mut objdump = Command::new(program("llvm-objdump")?);
    let listing =
        run(objdump.args(["-d", "-z", "--no-show-raw-insn", "--no-debuginfod"]).arg(binary));
    let theirs: BTreeMap<u64, &str> = (listing.lines())
        .filter_map(|line| line.split_once(':'))
        .filter_map(|(address, text)| Some((u64::from_str_radix(address.trim(), 16).ok()?, text)))
        .collect();
    let ours = instructions(&Sampled::section(binary, ".text", step).resolved());
    let pairs = ours.iter().map(|it| (bare(&it.text), bare(theirs[&it.stated.0])));
    // LLVM gives this prefix a line of its own.
    let different: Vec<_> =
        pairs.filter(|(ours, theirs)| ours != theirs && theirs != "lock").collect();

    assert!(different.len() * 200 <= ours.len(), "of {}: {different:#?}", ours.len());
    Some(ours.into_iter().map(|instruction| instruction.text).collect())
}

#[test]
fn sve_and_avx() {
    for (target, register) in [
        ("aarch64-linux-gnu -march=armv9-a", "z0.s"),
        ("x86_64-linux-gnu -march=skylake-avx512", "%ymm"),
    ] {
        let build = format!("clang --target={target} -O3 -shared -nostdlib -fuse-ld=lld vectors.c");
        let Some(bench) = Bench::with(&[&build]) else { return };
        let Some(text) = assert_agrees(&bench.path("a.out"), 1) else { return };
        assert!(text.iter().any(|instruction| instruction.contains(register)));
    }
}

#[test]
fn the_c_library() {
    for compiler in ["aarch64-linux-gnu-gcc", "gcc"] {
        let Some(bench) = Bench::with(&[&format!("{compiler} -static inline.c")]) else { return };
        assert_agrees(&bench.path("a.out"), 16);
    }
}

#[test]
fn sme_tiles_are_not_taken_for_vectors() {
    let bytes = [0x80c1_2004u32, 0xc000_2f06].iter().flat_map(|word| word.to_le_bytes()).collect();
    let code = Code::Bytes { bytes, targets: Vec::new() };
    let block = CodeBlock { start: ModuleOffset(0), stated: StatedAddress(0), code };
    let text: Vec<_> = disassemble(Arch::Aarch64, &block).iter().map(|it| bare(&it.text)).collect();
    assert_eq!(
        text,
        ["fmopa za4.d, p0/m, p1/m, z0.d, z1.d", "mova za0h.b[w13, #0x6], p3/m, z24.b"]
    );
}

#[test]
fn branch_targets_are_named() {
    for (compiler, expected) in [
        ("g++", ["<geo::Shape::area>", "<printf@plt>", "<main+0x"]),
        ("g++ -fno-plt", ["<geo::Shape::area>", "(%rip) <printf>", "<main+0x"]),
    ] {
        let Some(bench) = Bench::with(&[&format!("{compiler} -O2 shapes.cpp")]) else { return };
        let all = instructions(&Sampled::text(&bench.path("a.out")).resolved());
        for label in
            expected.into_iter().filter(|it| cfg!(target_arch = "x86_64") || !it.contains("rip"))
        {
            assert!(all.iter().any(|it| it.text.contains(label)), "{compiler}: {label}");
        }
    }
    let Some(bench) = Bench::with_dll("aarch64", "") else { return };
    let all = instructions(&Sampled::text(&bench.path("inline.dll")).resolved());
    assert!(
        all.iter()
            .any(|it| it.text.starts_with("bl      0x18000") && it.text.ends_with(" <hidden>"))
    );
}

#[test]
fn loads_and_stores_have_their_widths() {
    let arm = [
        ("ldrb w0, [x1]", 1),
        ("strh w0, [x1, #2]!", 2),
        ("ldrsw x0, [x1, x2]", 4),
        ("ldr d0, [x1]", 8),
        ("stur q0, [x1, #1]", 16),
        ("ldpsw x0, x1, [x2]", 8),
        ("stp x0, x1, [x2], #16", 16),
        ("ldp q0, q1, [x2]", 32),
        ("ldaddal w0, w1, [x2]", 4),
        ("ldaxr x0, [x1]", 8),
        ("cash w0, w1, [x2]", 2),
        ("ldxp w0, w1, [x2]", 8),
        ("casp x0, x1, x2, x3, [x4]", 16),
    ];
    let x86 = [("movb %al, (%rdi)", 1), ("lock incq (%rdi)", 8), ("vmovups (%rdi), %ymm0", 32)];
    for (compiler, cases) in [("aarch64-linux-gnu-gcc -march=armv8.1-a", &arm[..]), ("gcc", &x86)] {
        let bench = Bench::new();
        let lines: Vec<_> = cases.iter().map(|(text, _)| *text).collect();
        let source =
            format!(".globl f\n.type f, %function\nf:\n{}\n.size f, .-f\n", lines.join("\n"));
        bench.write("f.s", source);
        let Some(_) = bench.run(&format!("{compiler} -shared -nostdlib f.s")) else { return };
        let sampled = Sampled::text(&bench.path("a.out")).resolved();
        let width = |it: &Instruction| access_width(sampled.symbols(), it.offset);
        let widths: Vec<_> = instructions(&sampled).iter().filter_map(width).collect();
        assert_eq!(widths, Vec::from_iter(cases.iter().map(|(_, width)| *width)));
    }
}
