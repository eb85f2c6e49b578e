//! What to measure.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// What to measure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// A new process and its children.
    Launch(Launch),
    /// A running process and its children. It is left alone afterwards.
    Process(u32),
    /// The first running process whose executable has this name.
    Image(String),
    /// Everything that runs on the chosen cores, for as long as the launched program, if any.
    System(Option<Launch>),
}

/// A program to start. It is pinned to the chosen cores, and ended if the run ends first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    /// The program, which is looked up on `PATH`, and then its arguments.
    pub command: Vec<OsString>,
    /// How long it runs before measuring begins.
    pub delay: Duration,
    /// Whether to keep its output off our standard output, which then holds JSON.
    pub divert_output: bool,
    /// A file that takes its output and errors instead. It then gets no input from a terminal.
    pub log: Option<PathBuf>,
}

impl Target {
    /// Launches a program, which is looked up on `PATH`, with its arguments.
    pub fn command(words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self::Launch(Launch {
            command: words.into_iter().map(Into::into).collect(),
            ..Launch::default()
        })
    }

    /// The program to start, if there is one.
    pub fn launch(&self) -> Option<&Launch> {
        match self {
            Self::Launch(launch) | Self::System(Some(launch)) => Some(launch),
            Self::Process(_) | Self::Image(_) | Self::System(None) => None,
        }
    }

    /// The file that it launches, if its command names one. Linux seeks a bare name in `PATH` alone.
    pub fn program_path(&self) -> Option<&Path> {
        let program = Path::new(self.launch()?.command.first()?);
        (cfg!(windows) || program.iter().count() > 1).then_some(program)
    }

    /// The ID or the name of the running process, if it is one.
    pub fn attached_to(&self) -> Option<String> {
        match self {
            Self::Process(pid) => Some(pid.to_string()),
            Self::Image(name) => Some(name.clone()),
            Self::Launch(_) | Self::System(_) => None,
        }
    }
}

impl Launch {
    /// The files that take the place of its standard input, output and error, for [`Self::log`].
    pub(crate) fn redirections(&self) -> io::Result<[Option<File>; 3]> {
        let Some(path) = &self.log else { return Ok([None, None, None]) };
        let log = File::options().create(true).append(true).open(path)?;
        let empty = if cfg!(windows) { "NUL" } else { "/dev/null" };
        let input = io::stdin().is_terminal().then(|| File::open(empty)).transpose()?;
        Ok([input, Some(log.try_clone()?), Some(log)])
    }

    /// The command as a recording shows it.
    pub fn words(&self) -> Vec<String> {
        self.command.iter().map(|word| word.to_string_lossy().into_owned()).collect()
    }
}

/// Why a target cannot be had.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum TargetError {
    #[error("cannot find the program '{}'; check its name, or give its full path", .0.display())]
    NoSuchProgram(PathBuf),
    #[error("'{name}' is not on PATH; to run the one in this folder, write ./{name}", name = .0.display())]
    NotOnPath(PathBuf),
    #[error("cannot start '{}': {cause}; {remedy}", program.display())]
    CannotStart { program: PathBuf, cause: io::Error, remedy: &'static str },
    #[error("core index {core} not allowed. Use {allowed}, see option -c <n>")]
    NoSuchCore { core: u32, allowed: String },
    #[error("cannot pin the program: {cause}; give -c cores that this process is allowed to use")]
    CannotPin { cause: io::Error },
    #[error("no process has the ID {0}; check that it is still running")]
    NoSuchProcess(u32),
    #[error("no running process is named '{0}'; start it first, or choose one with --pid")]
    NoSuchImage(String),
    #[error(
        "the program ended during --record_spawn_delay, so nothing was counted; shorten the delay"
    )]
    EndedInDelay,
}

/// Fails if one of `cores` is not among the `online` ones, which are sorted.
pub fn check_cores(cores: &[u32], online: &[u32]) -> Result<(), TargetError> {
    let Some(&core) = cores.iter().find(|core| !online.contains(core)) else { return Ok(()) };
    let ranges: Vec<String> = (online.chunk_by(|&a, &b| a + 1 == b))
        .map(|run| format!("{}-{}", run[0], run[run.len() - 1]))
        .collect();
    Err(TargetError::NoSuchCore { core, allowed: ranges.join(",") })
}

#[test]
fn a_missing_core_is_named_with_those_that_exist() {
    assert!(check_cores(&[0, 5], &[0, 1, 2, 4, 5]).is_ok());
    let error = check_cores(&[0, 3], &[0, 1, 2, 4, 5]).unwrap_err();
    assert_eq!(error.to_string(), "core index 3 not allowed. Use 0-2,4-5, see option -c <n>");
}
