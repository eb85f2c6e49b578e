//! `cargo xtask bench`: wperf beside perf 6.12, on the same inputs, in one run.
//!
//! Each job checks that the two tools agree before it reports how long they took.

mod answers;
mod browser;
mod crowd;
mod etl;
mod measure;
mod pdb;
mod python;
mod reading;
mod recording;
mod rig;
mod shared_folder;
mod waits;

use anyhow::Result;
use clap::ValueEnum;

use self::rig::Rig;

#[derive(clap::Args)]
pub struct Args {
    /// The jobs to run [default: all]
    jobs: Vec<Job>,
    /// Record the inputs again, rather than use those of an earlier run
    #[arg(long)]
    fresh: bool,
}

#[derive(ValueEnum, Clone, Copy)]
enum Job {
    /// `record -- true`
    Startup,
    /// Source lines of CPython
    Cpython,
    /// Source lines and the inlined call tree of a large Rust program
    Rust,
    /// Over two million samples with stacks, from many processes
    Million,
    /// Five million SPE records
    Spe,
    /// Source lines from a PDB of over 200 MB, beside llvm-symbolizer
    Pdb,
    /// An assembled ETL trace, and one of ten times the size
    Etl,
    /// The slowdown of the target, and the recorder's memory
    Overhead,
    /// The same with `--off-cpu`
    Waits,
    /// The samples and stacks that are kept of 64 busy threads on 2 cores
    Crowd,
    /// Python's frames, and the slowdown, beside py-spy
    Python,
    /// The share of samples that the driver client keeps, on the simulator
    Driver,
}

pub fn run(args: Args) -> Result<()> {
    let rig = Rig::new(args.fresh)?;
    println!("\n{}", measure::HEADER);
    for job in if args.jobs.is_empty() { Job::value_variants() } else { &args.jobs } {
        match job {
            Job::Startup => recording::startup(&rig),
            Job::Cpython => reading::cpython(&rig),
            Job::Rust => reading::rust(&rig),
            Job::Million => reading::million(&rig),
            Job::Spe => reading::spe(&rig),
            Job::Pdb => pdb::run(&rig),
            Job::Etl => etl::run(&rig),
            Job::Overhead => recording::overhead(&rig),
            Job::Waits => waits::overhead(&rig),
            Job::Crowd => crowd::run(&rig),
            Job::Python => python::python(&rig),
            Job::Driver => recording::driver(),
        }?;
    }
    Ok(())
}
