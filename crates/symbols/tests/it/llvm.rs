//! llvm-symbolizer as the oracle.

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
        let theirs: Vec<_> =
            theirs.iter().map(|(name, file, line)| (&**name, &**file, *line)).collect();
        assert_eq!(ours, theirs, "{} at {offset:x}", binary.display());
        inlined += usize::from(ours.len() > 1);
    }
    Some(inlined)
}
