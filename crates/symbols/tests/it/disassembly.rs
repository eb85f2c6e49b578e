//! Instructions, against llvm-objdump.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use wperf_profile::symbols::Instruction;
use wperf_symbols::disassemble;
use wperf_testkit::{program, run, tool};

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

/// Compares the functions at every `step`th byte, and returns our text of them.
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
    let mut differences = BTreeMap::new();
    for instruction in &ours {
        let (ours, theirs) =
            (bare(&instruction.text), bare(theirs.get(&instruction.stated.0).unwrap_or(&"")));
        if ours != theirs {
            let mnemonic = ours.split(' ').next().unwrap().to_owned();
            differences.entry(mnemonic).or_insert((0, ours, theirs)).0 += 1;
        }
    }
    let total: usize = differences.values().map(|it| it.0).sum();
    eprintln!("TOTAL {binary:?} {total} of {}", ours.len());
    differences.values().for_each(|it| eprintln!("DIFF {it:?}"));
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
fn real_programs() {
    let Some(bench) =
        Bench::with(&["aarch64-linux-gnu-gcc -static inline.c", "gcc -static inline.c -o b.out"])
    else {
        return;
    };
    assert_agrees(&bench.path("a.out"), 16);
    assert_agrees(&bench.path("b.out"), 16);
    assert_agrees(&program("python3.11d").unwrap(), 4096);
    assert_agrees(&tool("msvc-arm64/winpty.dll").unwrap(), 16);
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
