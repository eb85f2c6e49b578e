//! `cargo xtask gate`: how often `diff --fail-above` raises a false alarm, and how often it catches
//! a planted slowdown.
//!
//! Each round records two unchanged sides and a slower one, as the manual says to. Either unchanged
//! side is then the base for the other two.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail};

use crate::toolchain;

const RUNS_A_SIDE: u32 = 5;
/// The sides of a round, and how many percent more work each does.
const SIDES: [(&str, u32); 3] = [("first", 0), ("second", 0), ("slower", 15)];
const UNCHANGED: [[&str; 2]; 2] = [["first", "second"], ["second", "first"]];
const SLOWER: [[&str; 2]; 2] = [["first", "slower"], ["second", "slower"]];
/// The calls of each of the workload's functions. Other processes disturb caches and branch
/// predictors far more than they do arithmetic.
const PROGRAMS: [(&str, [u32; 3]); 2] =
    [("Arithmetic", [140, 0, 0]), ("Cache-bound", [60, 60, 60])];

#[derive(clap::Args)]
pub struct Args {
    /// The rounds to record for each row. Each gives two comparisons for each rate
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// The gate's limit, in percent
    #[arg(long, default_value_t = 10.0)]
    limit: f64,
    /// Judge the runs that were last recorded
    #[arg(long)]
    reuse: bool,
    /// Measure this program, rather than a release build
    #[arg(long, value_name = "FILE")]
    wperf: Option<PathBuf>,
}

/// How the runs of a round's sides lie in time.
#[derive(Clone, Copy, Debug)]
enum Order {
    /// The sides take turns, run by run.
    Alternating,
    /// Each side is one command with `-r`.
    Consecutive,
}

/// A row of the table.
struct Case<'a> {
    wperf: &'a Path,
    folder: PathBuf,
    command: &'static str,
    calls: [u32; 3],
    order: Order,
}

pub fn run(args: Args) -> Result<()> {
    let wperf = &match &args.wperf {
        Some(path) => path.canonicalize()?,
        None => {
            toolchain::run(toolchain::cargo().args(["build", "--release"]))?;
            toolchain::target_folder().join("release/wperf")
        }
    };
    let folder = toolchain::target_folder().join("gate");
    let workload = folder.join("workload");
    if !args.reuse {
        toolchain::empty_folder(&folder)?;
        let source = toolchain::workspace().join("xtask/src/gate/workload.c");
        let mut gcc = Command::new(toolchain::program("gcc")?);
        toolchain::run(gcc.args(["-O1", "-g", "-o"]).arg(&workload).arg(source))?;
    }
    println!("| Program | Command | Runs | Unchanged: exit 0, 3, 4 | Slower: exit 0, 3, 4 |");
    println!("|---|---|---|---|---|");
    for (program, calls) in PROGRAMS {
        for command in ["record", "stat"] {
            for order in [Order::Alternating, Order::Consecutive] {
                let folder = folder.join(format!("{program}-{command}-{order:?}"));
                let case = Case { wperf, folder, command, calls, order };
                if !args.reuse {
                    (0..args.rounds).try_for_each(|round| case.record(round, &workload))?;
                }
                let [unchanged, slower] = [UNCHANGED, SLOWER].map(|it| case.rates(it, &args));
                println!("| {program} | `{command}` | {order:?} | {} | {} |", unchanged?, slower?);
            }
        }
    }
    Ok(())
}

impl Case<'_> {
    fn wperf(&self) -> Command {
        let mut command = Command::new(self.wperf);
        command.env("DEBUGINFOD_URLS", "");
        command
    }

    fn side(&self, round: u32, name: &str) -> PathBuf {
        self.folder.join(format!("{round}-{name}"))
    }

    fn record(&self, round: u32, workload: &Path) -> Result<()> {
        let turns = match self.order {
            Order::Alternating => RUNS_A_SIDE,
            Order::Consecutive => 1,
        };
        for turn in 0..turns {
            for (name, slowdown) in SIDES {
                let (mut wperf, side) = (self.wperf(), self.side(round, name));
                fs::create_dir_all(&side)?;
                wperf.args([self.command, "-q", "--data"]);
                match self.order {
                    Order::Alternating => wperf.arg(side.join(format!("{turn}.data"))),
                    Order::Consecutive => wperf.arg(side).args(["-r", &RUNS_A_SIDE.to_string()]),
                };
                let calls = self.calls.map(|calls| (calls * (100 + slowdown) / 100).to_string());
                toolchain::run(wperf.arg("--").arg(workload).args(calls))?;
            }
        }
        Ok(())
    }

    /// How often these pairs of sides pass, fail and cannot be judged.
    fn rates(&self, pairs: [[&str; 2]; 2], args: &Args) -> Result<String> {
        let sides = (0..args.rounds)
            .flat_map(|round| pairs.map(|pair| pair.map(|name| self.side(round, name))));
        let statuses: Vec<_> = sides.map(|it| self.gate(it, args.limit)).collect::<Result<_>>()?;
        let rate = |status| {
            let count = statuses.iter().filter(|&&it| it == status).count();
            format!("{:.0}%", 100.0 * count as f64 / statuses.len() as f64)
        };
        Ok([0, 3, 4].map(rate).join(", "))
    }

    fn gate(&self, sides: [PathBuf; 2], limit: f64) -> Result<i32> {
        let mut diff = self.wperf();
        let output =
            diff.args(["diff", "-q", &format!("--fail-above={limit}")]).args(sides).output()?;
        match output.status.code() {
            Some(status @ (0 | 3 | 4)) => Ok(status),
            _ => bail!("diff failed: {}", String::from_utf8_lossy(&output.stderr)),
        }
    }
}
