//! The `collect` command.

mod summary;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow, bail};
use wperf_collect::{Error, Options, Plan, Preview, Results, Stop, Target};

use crate::cli::context::Context;
use crate::cli::output::Output;
use crate::cli::values::duration_for;

const EXAMPLES: &str = "\
A plan has pre_commands, commands and post_commands, each a map of labels:
  commands:
    counts: {command: stat, kwflags: {e: [task-clock, page-faults]}}
    hot:    {command: record, flags: [g], kwflags: {F: 999}}
  post_commands:
    hot:    {command: report, flags: [stdio], stdout: report.txt}

Examples:
  wperf collect plan.yaml --dry-run -- ./app
  wperf collect plan.yaml --target ssh://board --output-dir results -- ./app
  wperf collect agenda.yaml --target adb://SERIAL --root --timeout 10s";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The plan, in YAML or JSON, or a Workload Automation agenda
    #[arg(required_unless_present = "pull")]
    plan: Option<PathBuf>,
    /// local, ssh://[USER@]HOST[:PORT] or adb://SERIAL; repeat it for several
    #[arg(long = "target", value_name = "TARGET", default_value = "local")]
    targets: Vec<Target>,
    /// A new or empty folder for the results [default: results, results-2, ...]
    #[arg(long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
    /// Stop measuring after this long, such as 10s or 2m
    #[arg(long, value_name = "TIME", value_parser = duration_for("--timeout"))]
    timeout: Option<Duration>,
    /// Run everything as root, through sudo or su
    #[arg(long)]
    root: bool,
    /// Push this build of the tool to a target that lacks one
    #[arg(long, value_name = "FILE")]
    push: Option<PathBuf>,
    /// Pull the binaries that the samples need too, for `analyze --symbol-path`
    #[arg(long)]
    binaries: bool,
    /// Print the commands, and run nothing
    #[arg(long)]
    dry_run: bool,
    /// Pull a run that a lost connection left in this folder of the target
    #[arg(long, value_name = "FOLDER")]
    #[arg(conflicts_with_all = ["plan", "workload", "dry_run", "push", "timeout", "remote_dir"])]
    pull: Option<String>,
    /// The configuration file for ssh
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    ssh_config: Option<PathBuf>,
    /// Where the run gets its folder on the target [default: $TMPDIR, /data/local/tmp, /var/tmp]
    #[arg(long, value_name = "DIR", hide_short_help = true)]
    remote_dir: Option<String>,
    /// A target that hears nothing for this long ends the run; raise it for slow ones [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = duration_for("--patience"), hide_short_help = true)]
    patience: Option<Duration>,
    /// If no command fails, exit with the workload's status
    #[arg(long, hide_short_help = true)]
    exit_code: bool,
    /// The workload: a program on the target, and its arguments
    #[arg(last = true, value_name = "CMD")]
    workload: Vec<String>,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let output = &context.output;
    let (targets, options) = (args.targets()?, args.options()?);
    let folder = args.folder(context);
    output.check()?;
    let results = match (&args.plan, &args.pull, &targets[..]) {
        (Some(path), ..) => {
            let blame_plan = |error| match error {
                Error::Plan(mistake) => anyhow!("'{}': {mistake}", path.display()),
                other => other.into(),
            };
            let plan = Plan::from_file(path).map_err(blame_plan)?;
            if args.dry_run {
                let lines =
                    Preview::of(&plan, &options).map_err(|error| blame_plan(error.into()))?;
                output.text(&summary::preview(&lines))?;
                output.json(&serde_json::json!({"version": 1, "commands": lines}))?;
                return Ok(ExitCode::SUCCESS);
            }
            stop_on_interrupt(options.stop.clone(), output.clone())?;
            let announce = |target: &Target| {
                if output.wants_text() {
                    output.note(&format!("{target}: measuring; Ctrl-C stops"));
                }
            };
            wperf_collect::run(&plan, &targets, &folder, &options, &announce).map_err(blame_plan)?
        }
        (None, Some(remote_dir), [target]) => {
            wperf_collect::recover(target, remote_dir, &folder, &options)
                .with_context(|| target.to_string())?
        }
        (None, ..) => bail!("--pull takes one --target"),
    };
    if targets.len() == 1 && output.wants_text() {
        replay_workload(&results, &folder);
    }
    summary::show(&results, &folder, output)?;
    let status = |target: &wperf_collect::TargetResults| {
        target.workload.as_ref().filter(|workload| args.exit_code && !workload.ok)?.status
    };
    Ok(match results.targets.iter().find_map(status) {
        _ if !results.ok => ExitCode::FAILURE,
        Some(status) => u8::try_from(status).map_or(ExitCode::FAILURE, ExitCode::from),
        None => ExitCode::SUCCESS,
    })
}

impl Args {
    fn targets(&self) -> Result<Vec<Target>> {
        check_is_file("--ssh-config", self.ssh_config.as_deref())?;
        let configured = |target: &Target| {
            self.ssh_config.iter().fold(target.clone().as_root(self.root), Target::ssh_config)
        };
        Ok(self.targets.iter().map(configured).collect())
    }

    fn options(&self) -> Result<Options> {
        check_is_file("--push", self.push.as_deref())?;
        let mut options = Options::default();
        options.workload = self.workload.clone();
        options.timeout = self.timeout.filter(|limit| !limit.is_zero());
        options.push = self.push.clone();
        options.remote_dir = self.remote_dir.clone();
        options.binaries = self.binaries;
        options.patience = self.patience.unwrap_or(options.patience);
        if options.patience < Duration::from_secs(1) {
            bail!("--patience must be at least 1s");
        }
        Ok(options)
    }

    fn folder(&self, context: &Context) -> PathBuf {
        if let Some(folder) = &self.output_dir {
            return context.common.prefixed(folder);
        }
        let mut folder = context.common.prefixed("results".as_ref());
        let mut number = 1;
        while !wperf_collect::is_vacant(&folder) {
            number += 1;
            folder.set_file_name(format!("results-{number}"));
        }
        folder
    }
}

fn check_is_file(flag: &str, path: Option<&Path>) -> Result<()> {
    match path {
        Some(path) if !path.exists() || path.is_dir() => {
            bail!("{flag} needs a file on this machine, and '{}' is none", path.display())
        }
        _ => Ok(()),
    }
}

/// The first Ctrl-C ends the measuring, and a second gives up waiting for the results.
fn stop_on_interrupt(stop: Stop, output: Output) -> Result<()> {
    /// Programs such as `timeout` send one signal both to their child and to its group.
    const ECHO: Duration = Duration::from_millis(500);
    let mut first: Option<Instant> = None;
    let handler = move || match first {
        Some(first) if first.elapsed() > ECHO => stop.abandon(),
        Some(_) => {}
        None => {
            first = Some(Instant::now());
            stop.request();
            if output.wants_text() {
                output.note("stopping; another Ctrl-C leaves the data on the target");
            }
        }
    };
    ctrlc::set_handler(handler).context("cannot listen for Ctrl-C")
}

/// Shows what the workload printed. It went to files, so as not to disturb the measurement.
fn replay_workload(results: &Results, folder: &Path) {
    let workloads = results.targets.iter().flat_map(|target| &target.workload);
    for name in workloads.flat_map(|workload| &workload.files) {
        // It is in the folder whether or not anyone reads it here.
        let _ = File::open(folder.join(name)).and_then(|mut file| match name.ends_with("stderr") {
            true => io::copy(&mut file, &mut io::stderr()),
            false => io::copy(&mut file, &mut io::stdout()),
        });
    }
}
