//! LLVM's tools as the oracle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use wperf_profile::ModuleOffset;
use wperf_symbols::demangle;
use wperf_testkit::{program, run, scratch};

use crate::support::{Sampled, file_name};

/// Function, file and line, outermost first.
pub type Chain = Vec<(String, String, u32)>;

/// What LLVM finds in `binary` at each frame that has a name in `sampled`.
pub fn chains(
    binary: &Path,
    sampled: &Sampled,
    flags: &[&str],
) -> Option<Vec<(ModuleOffset, Chain)>> {
    let symbols = sampled.symbols();
    let named: Vec<_> = sampled.offsets.iter().filter(|&&it| symbols.span(it).is_some()).collect();
    let lines = named.iter().map(|&&offset| format!("{:#x}\n", symbols.stated(offset).unwrap()));
    let folder = scratch();
    let input = folder.path().join("addresses");
    fs::write(&input, lines.collect::<String>()).unwrap();
    let mut command = Command::new(program("llvm-symbolizer")?);
    command.args(["--no-demangle", "--no-debuginfod", "--obj"]).arg(binary).args(flags);
    let output = run(command.stdin(File::open(input).unwrap()));
    let chains: Vec<_> = output.split_terminator("\n\n").map(parse).collect();
    assert_eq!(chains.len(), named.len());
    Some(named.into_iter().copied().zip(chains).collect())
}

fn parse(answer: &str) -> Chain {
    let lines: Vec<_> = answer.split('\n').collect();
    let frames = lines.chunks(2).rev().map(|frame| {
        let mut place = frame[1].rsplitn(3, ':').skip(1);
        let line = place.next().unwrap().parse().unwrap();
        let file = if line == 0 { "" } else { file_name(place.next().unwrap()) };
        (demangle(frame[0]).name, file.to_owned(), line)
    });
    frames.collect()
}

/// Checks every line and inlined function against LLVM, and returns how many frames are inlined.
/// The real function may have several names, so tests check those themselves.
#[track_caller]
pub fn assert_agrees(binary: &Path, sampled: &Sampled) -> Option<usize> {
    let mut inlined = 0;
    for (offset, theirs) in chains(binary, sampled, &[])? {
        let mut ours = sampled.chain(offset);
        ours[0].0 = &theirs[0].0;
        // LLVM leaves out the scope of a function that has no mangled name.
        for ((name, ..), (bare, ..)) in ours.iter_mut().zip(&theirs) {
            if name.strip_suffix(bare).is_some_and(|scope| scope.ends_with("::")) {
                *name = bare;
            }
        }
        let theirs: Vec<_> =
            theirs.iter().map(|(name, file, line)| (&**name, &**file, *line)).collect();
        assert_eq!(ours, theirs, "{} at {offset:x}", binary.display());
        inlined += usize::from(ours.len() > 1);
    }
    Some(inlined)
}

/// How deeply each ARM64 instruction is inlined, by its offset in `.text`, from llvm-pdbutil's
/// listing of the records. Of functions that were folded into one, the first counts.
pub fn inline_depths(pdb: &Path) -> Option<BTreeMap<u64, usize>> {
    let listing = run(Command::new(program("llvm-pdbutil")?).args(["dump", "-symbols"]).arg(pdb));
    let number = |line: &str, label: &str, radix| {
        let digits = line.split_once(label)?.1.split([' ', ',']).next()?;
        u64::from_str_radix(digits, radix).ok()
    };
    let (mut depths, mut seen) = (BTreeMap::new(), BTreeSet::new());
    let (mut function, mut depth, mut open) = (None, 0, None);
    for line in listing.lines() {
        if line.contains("| S_INLINESITE") {
            (depth, open) = (if line.contains("_END") { depth - 1 } else { depth + 1 }, None);
        } else if line.contains("parent = 0, end") {
            function = number(line, "addr = 0001:", 10).filter(|&start| seen.insert(start));
        } else if let Some(function) = function.filter(|_| depth > 0) {
            open = open.or(number(line, " code 0x", 16));
            let Some(end) = number(line, "code end 0x", 16) else { continue };
            for offset in (function + open.take().unwrap_or(end)..function + end).step_by(4) {
                depths.entry(offset).and_modify(|it| *it = depth.max(*it)).or_insert(depth);
            }
        }
    }
    Some(depths)
}

/// The lines that begin at each offset in `.text`, from llvm-pdbutil's listing of the records.
/// Hidden lines are 0.
pub fn line_records(pdb: &Path) -> Option<BTreeMap<u64, Vec<u32>>> {
    let listing = run(Command::new(program("llvm-pdbutil")?).args(["dump", "-l"]).arg(pdb));
    let mut records = BTreeMap::<u64, Vec<u32>>::new();
    for line in listing.lines().filter(|line| !line.contains([':', '|'])) {
        let words: Vec<_> = line.split_whitespace().filter(|word| *word != "!").collect();
        for [number, offset] in words.as_chunks().0 {
            if let Ok(offset) = u64::from_str_radix(offset, 16) {
                records.entry(offset).or_default().push(number.parse().unwrap_or(0));
            }
        }
    }
    Some(records)
}
