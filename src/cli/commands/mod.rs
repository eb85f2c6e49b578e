//! One module for each command, each with its `Args` and its `run`.

mod analyze;
mod browse;
mod collect;
mod completions;
mod demo;
mod detect;
mod diff;
mod doctor;
mod explain;
mod export;
mod list;
mod man;
mod record;
mod stat;
mod test;
mod top;
mod version;

use std::process::ExitCode;

use super::context::Context;

#[derive(clap::Subcommand)]
// Building every command's flags would take a tenth of a short run. The doc comment of a struct of
// flags would then replace a command's own, so those have plain comments.
#[command(defer = true)]
pub enum Command {
    /// Launch a program, sample it, save the recording and report
    Record(record::Args),
    /// Sample a running process, save the recording and report
    Sample(record::SampleArgs),
    /// Report on a saved recording, perf.data, or other tool's output
    #[command(visible_alias = "report")]
    Analyze(analyze::Args),
    /// Say why a recorded run was slow, and what to try
    Explain(explain::Args),
    /// Explore a recording in the terminal
    Browse(browse::Args),
    /// Watch a program's hot functions as it runs, and save the recording
    Top(top::Args),
    /// Count events, and compute metrics and timelines
    Stat(stat::Args),
    /// Convert a recording to HTML, a flame graph or another tool's format
    Export(export::Args),
    /// Show what got hotter or colder between two runs
    Diff(diff::Args),
    /// Run a plan of perf commands on local or remote targets
    Collect(collect::Args),
    /// List the events and metrics
    List(list::Args),
    /// Describe an event, a metric or a group of metrics
    Man(man::Args),
    /// Show what this machine can measure, and how to enable the rest
    Doctor(doctor::Args),
    /// Profile a small built-in workload
    Demo(demo::Args),
    /// Show the configuration, and how events would be given to counters
    Test(test::Args),
    /// List the devices of WindowsPerf's driver
    Detect(detect::Args),
    /// Print completions for a shell
    Completions(completions::Args),
    /// Show the versions of this program and its back end (also --version)
    Version(version::Args),
}

impl Command {
    pub fn run(self, context: &Context) -> anyhow::Result<ExitCode> {
        match self {
            Self::Record(args) => record::run(args, context),
            Self::Sample(args) => record::run_sample(args, context),
            Self::Analyze(args) => analyze::run(args, context),
            Self::Explain(args) => explain::run(args, context),
            Self::Browse(args) => browse::run(args, context),
            Self::Top(args) => top::run(args, context),
            Self::Stat(args) => stat::run(args, context),
            Self::Export(args) => export::run(args, context),
            Self::Diff(args) => diff::run(args, context),
            Self::Collect(args) => collect::run(args, context),
            Self::List(args) => list::run(args, context),
            Self::Man(args) => man::run(args, context),
            Self::Doctor(args) => doctor::run(args, context),
            Self::Demo(args) => demo::run(args, context),
            Self::Test(args) => test::run(args, context),
            Self::Detect(args) => detect::run(args, context),
            Self::Completions(args) => completions::run(args, context),
            Self::Version(args) => version::run(args, context),
        }
    }
}
