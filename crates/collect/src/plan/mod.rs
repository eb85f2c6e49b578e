//! Plans: labelled commands in three phases.

mod read;
mod subcommand;
mod workload_automation;
mod yaml;

use std::fmt::{self, Display};
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub use self::subcommand::{Scope, Subcommand};
use crate::{Command, Error, PlanError, names};

const MOST_BYTES: usize = 1 << 20;
const MOST_COMMANDS: usize = 1000;

/// The program whose subcommands a plan runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tool {
    /// Linux perf.
    #[default]
    Perf,
    /// Android's simpleperf.
    Simpleperf,
    /// wperf itself.
    Wperf,
}

impl Tool {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Perf => "perf",
            Self::Simpleperf => "simpleperf",
            Self::Wperf => "wperf",
        }
    }
}

/// When a command runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Phase {
    /// One by one, before the measuring: a plan's `pre_commands`.
    Pre,
    /// Together, around the workload: a plan's `commands`.
    Main,
    /// One by one, once the main commands have exited: a plan's `post_commands`.
    Post,
}

impl Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pre => "pre",
            Self::Main => "main",
            Self::Post => "post",
        })
    }
}

/// Commands of one tool, each with a phase and a label. A label is a folder in which its
/// commands run, in every phase.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub(crate) tool: Tool,
    pub(crate) tool_path: Option<String>,
    pub(crate) force_install: bool,
    /// In the order in which they run.
    pub(crate) steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub phase: Phase,
    pub label: String,
    pub command: Command,
    pub subcommand: Subcommand,
    pub line: Option<usize>,
    /// Whether its `-a` is only the default of a Workload Automation agenda.
    pub has_default_scope: bool,
}

impl Plan {
    /// A plan with no commands yet.
    pub fn new(tool: Tool) -> Self {
        Self { tool, ..Self::default() }
    }

    /// Reads a plan in YAML or JSON, or the `perf` section of a Workload Automation agenda.
    /// [`str::parse`] does the same for text.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let mut bytes = Vec::new();
        (File::open(path))
            .and_then(|file| file.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(Error::file("read the plan", path))?;
        check_size(bytes.len())?;
        Ok(wperf_profile::text::decode(&bytes).parse()?)
    }

    /// Names the tool's program on the target, for when it is not on the `PATH` there.
    pub fn set_tool_path(&mut self, path: impl Into<String>) {
        self.tool_path = Some(path.into());
    }

    /// Adds a command after the others of its phase.
    pub fn add(&mut self, phase: Phase, label: &str, command: Command) -> Result<(), PlanError> {
        self.add_from_line(phase, label, command, None).map(drop)
    }

    fn add_from_line(
        &mut self,
        phase: Phase,
        label: &str,
        command: Command,
        line: Option<usize>,
    ) -> Result<&mut Step, PlanError> {
        let subcommand = Subcommand::of(self.tool, &command);
        let step = Step {
            phase,
            label: label.into(),
            command,
            subcommand,
            line,
            has_default_scope: false,
        };
        self.check(&step).map_err(|error| PlanError { line, ..error })?;
        let index = self.steps.partition_point(|earlier| earlier.phase <= phase);
        Ok(self.steps.insert_mut(index, step))
    }

    fn check(&self, step: &Step) -> Result<(), PlanError> {
        let Step { label, command, phase, .. } = step;
        names::check_label(label)?;
        command.check()?;
        let folded = label.to_lowercase();
        let differs_only_in_case =
            |other: &&Step| other.label != *label && other.label.to_lowercase() == folded;
        let fault = if self.steps.len() == MOST_COMMANDS {
            format!("a plan may hold at most {MOST_COMMANDS} commands")
        } else if step.subcommand.name == self.tool.name() {
            format!("`command` is the subcommand alone; leave out '{}'", self.tool.name())
        } else if let Some(Step { label: other, .. }) = self.steps.iter().find(differs_only_in_case)
        {
            format!("the labels '{other}' and '{label}' would share a folder on some systems")
        } else if let Some(file) = step.redirected().find(|file| !names::stays_inside(file)) {
            format!("'{file}' is not in the label's folder; name a file with no leading / or ..")
        } else if let Some(file) = (step.subcommand.output.as_deref())
            .filter(|file| !file.starts_with('/') && !names::stays_inside(file))
        {
            format!("'{file}' is not in the label's folder; name it with no .., or in full")
        } else if *phase == Phase::Main
            && step.subcommand.name == "stat"
            && command.attach.unwrap_or(step.subcommand.wants_attaching)
            && step.subcommand.words.iter().any(|word| word == "-r" || word.starts_with("--repeat"))
        {
            "the workload runs once, so `stat -r` needs a program of its own in `args`".into()
        } else if let Some(file) = self.overwritten_by(step) {
            format!("'{file}' of '{label}' would be written twice; choose another name")
        } else if command.attach == Some(true) && *phase != Phase::Main {
            "only the main `commands` can attach, since the workload runs only then".into()
        } else {
            return Ok(());
        };
        Err(PlanError::new(fault))
    }

    /// A file that `step` writes, and that it or another command writes too.
    fn overwritten_by<'a>(&self, step: &'a Step) -> Option<&'a str> {
        fn parts(file: &str) -> impl Iterator<Item = &str> {
            file.split('/').filter(|part| !["", "."].contains(part))
        }
        let is_same =
            |a: &str, b: &str| a.starts_with('/') == b.starts_with('/') && parts(a).eq(parts(b));
        let own = step.subcommand.output.as_deref();
        let is_taken = |file: &&str| {
            let is_shared = file.starts_with('/') && !file.starts_with("/dev/");
            let others = self.steps.iter().filter(|other| is_shared || other.label == step.label);
            others.flat_map(Step::written).any(|other| is_same(file, other))
        };
        own.filter(|own| step.redirected().any(|file| is_same(file, own)))
            .or_else(|| step.written().find(is_taken))
    }
}

impl Step {
    /// The files that its standard streams are sent to.
    pub fn redirected(&self) -> impl Iterator<Item = &str> {
        let streams = self.command.stdout.iter().chain(&self.command.stderr);
        streams.map(String::as_str).filter(|to| !to.starts_with('&') && *to != "/dev/null")
    }

    /// The files that it is known to write afresh.
    pub fn written(&self) -> impl Iterator<Item = &str> {
        let output = self.subcommand.output.as_deref().filter(|_| !self.subcommand.appends);
        output.into_iter().chain(self.redirected())
    }
}

impl FromStr for Plan {
    type Err = PlanError;

    fn from_str(text: &str) -> Result<Self, PlanError> {
        check_size(text.len())?;
        read::plan(&yaml::parse(text)?)
    }
}

fn check_size(bytes: usize) -> Result<(), PlanError> {
    let too_big = || PlanError::new("this is not a plan: it is larger than 1 MiB");
    if bytes > MOST_BYTES { Err(too_big()) } else { Ok(()) }
}
