//! Instructions, against llvm-objdump.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use wperf_profile::symbols::{Code, CodeBlock, Instruction};
use wperf_profile::{Arch, ModuleOffset, StatedAddress};
use wperf_symbols::disassemble;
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
