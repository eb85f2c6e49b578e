//! Python's frames, beside py-spy's.

use std::panic::resume_unwind;
use std::path::PathBuf;
use std::process::Command;
use std::{fs, thread};

use anyhow::{Result, ensure};

use super::measure::{once, state};
use super::recording::slowdowns;
use super::rig::Rig;
use crate::toolchain;

/// Many short rounds, as a machine's speed may change from one second to the next.
const ROUNDS: usize = 41;
/// py-spy falls behind at higher rates when it unwinds native frames.
const HERTZ: u32 = 100;
/// py-spy stops deep native stacks for longest, which at higher rates changes the shares that there
/// are to find. The repeats give about 4,000 samples.
const SHARES_HERTZ: u32 = 40;
const SHARES_REPEATS: &str = "1600";
const FUNCTIONS: [&str; 3] = ["load_tree", "compare_texts", "render_tree"];

/// Repeats some work in the standard library, and writes the seconds that each function took.
const WORK: &str = "
import argparse, ast, difflib, sys, time
text = open(argparse.__file__).read()
def load_tree(_): return ast.parse(text)
def render_tree(tree): return ast.unparse(tree)
def compare_texts(other): return list(difflib.unified_diff(text.split(), other.split()))
seconds, result = dict.fromkeys([load_tree, render_tree, compare_texts], 0), None
for function in [*seconds] * int(sys.argv[1]):
    start = time.perf_counter()
    result = function(result)
    seconds[function] += time.perf_counter() - start
open(sys.argv[2], 'w').writelines(f'{it.__name__} {seconds[it]}\\n' for it in seconds)
";

pub fn python(rig: &Rig) -> Result<()> {
    let folder = toolchain::tool_folder("py-spy", |folder| {
        let install = ["-m", "pip", "install", "-q", "py-spy", "--target"];
        toolchain::run(Command::new("python3").args(install).arg(folder))
    })?;
    fs::write(rig.folder.join("work.py"), WORK)?;
    let tools = Tools { rig, py_spy: folder.join("bin/py-spy") };
    slowdown(&tools).and(shares(&tools))
}

struct Tools<'a> {
    rig: &'a Rig,
    py_spy: PathBuf,
}

impl Tools<'_> {
    /// The work alone, under wperf and under py-spy. Each writes its times to the named file.
    fn ways(&self, hertz: u32, repeats: &str) -> [(&'static str, Command); 3] {
        let ours = self.rig.wperf(&format!("record -q --managed -F {hertz} --data work.data --"));
        let mut peer = self.rig.program(&[&self.py_spy.to_string_lossy()]);
        peer.args(format!("record --native -r {hertz} -f raw -o work.folded --").split(' '));
        let ways = [("alone", self.rig.program(&["env"])), ("ours", ours), ("peer", peer)];
        ways.map(|(name, mut command)| {
            command.args(["/usr/bin/python3", "work.py", repeats, name]);
            (name, command)
        })
    }

    /// Runs one of those, and returns the times that it wrote.
    fn run(&self, (name, command): &mut (&str, Command)) -> Result<String> {
        let times = self.rig.folder.join(*name);
        fs::write(&times, "")?;
        // py-spy may report a failure when its child exits first, so the times are the proof.
        command.output()?;
        let written = fs::read_to_string(times)?;
        ensure!(!written.is_empty(), "{command:?} did not run the program");
        Ok(written)
    }
}

fn slowdown(tools: &Tools) -> Result<()> {
    let (mut ways, mut times) = (tools.ways(HERTZ, "8"), [const { Vec::new() }; 3]);
    for _ in 0..ROUNDS {
        for (way, times) in ways.iter_mut().zip(&mut times) {
            let written = tools.run(way)?;
            times.push(FUNCTIONS.iter().map(|it| cost(&written, it)).sum::<f64>());
        }
    }
    let [ours, peer] = [1, 2].map(|way| slowdowns(&times[way], &times[0])[ROUNDS / 2]);
    let job = format!("Slowdown of Python at {HERTZ} Hz, against `py-spy record --native`");
    state(&job, format!("{ours:+.1}%"), format!("{peer:+.1}%"));
    ensure!(ours <= peer / 2.0, "that is over half of py-spy's slowdown");
    Ok(())
}

/// The tools run side by side, since the machine's load changes the shares too.
fn shares(tools: &Tools) -> Result<()> {
    let [_, mut ours, mut peer] = tools.ways(SHARES_HERTZ, SHARES_REPEATS);
    let clocks = thread::scope(|scope| {
        let peer = scope.spawn(|| tools.run(&mut peer));
        [tools.run(&mut ours), peer.join().unwrap_or_else(|panic| resume_unwind(panic))]
    });
    let [our_clock, peer_clock] = clocks;
    let export = once(&mut tools.rig.wperf("export work.data --format folded --by weight -o -"))?;
    let ours = (export.stdout, our_clock?);
    let peer = (fs::read_to_string(tools.rig.folder.join("work.folded"))?, peer_clock?);
    for function in FUNCTIONS {
        let [ours, peer] = [&ours, &peer].map(|(folded, clock)| {
            let [sampled, timed] = [folded, clock].map(|it| share(it, function));
            format!("{sampled:.1}% ({timed:.1}% by the program's clock)")
        });
        state(&format!("Share of `{function}` at {SHARES_HERTZ} Hz, against py-spy's"), ours, peer);
    }
    let agrees = |function| (share(&ours.0, function) - share(&peer.0, function)).abs() <= 3.0;
    ensure!(FUNCTIONS.into_iter().all(agrees), "a share is over 3 points from py-spy's");
    Ok(())
}

/// The part of `function` in the cost of all three, in percent.
fn share(folded: &str, function: &str) -> f64 {
    100.0 * cost(folded, function) / FUNCTIONS.iter().map(|it| cost(folded, it)).sum::<f64>()
}

/// The cost of the folded stacks that are in `function` or its callees.
fn cost(folded: &str, function: &str) -> f64 {
    let rows = folded.lines().filter_map(|line| line.rsplit_once(' '));
    let inside = rows.filter(|(stack, _)| stack.split(';').any(|it| it.starts_with(function)));
    inside.filter_map(|(_, cost)| cost.parse::<f64>().ok()).sum()
}
