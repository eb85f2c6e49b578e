//! Runs perf commands on local and remote targets, for harnesses that drive the workload themselves.
//!
//! A [`Plan`] holds labelled [`Command`]s, and a [`Session`] runs it on one [`Target`]. For several
//! targets, give each session a thread.
//!
//! ```no_run
//! use wperf::collect::{Command, Error, Options, Phase, Plan, Session, Target, Tool};
//!
//! # fn run_benchmark() {}
//! let mut plan = Plan::new(Tool::Perf);
//! let count = Command::new(["stat"]).flag("a").kwflag("e", ["cycles", "instructions"]);
//! plan.add(Phase::Main, "counts", count)?;
//!
//! let board: Target = "ssh://board".parse()?;
//! let mut session = Session::set_up(&plan, &board.as_root(true), &Options::default())?;
//! session.start()?;
//! run_benchmark();
//! session.stop()?;
//! let results = session.pull("results")?;
//! session.tear_down()?;
//!
//! for metric in &results.labels[0].commands[0].metrics {
//!     println!("{}: {:?}", metric.event, metric.value);
//! }
//! # Ok::<(), Error>(())
//! ```

pub use wperf_collect::{
    Command, CommandResult, Error, LabelResult, Metric, Options, Phase, Plan, PlanError, Session,
    Stop, Target, TargetResults, Tool,
};
