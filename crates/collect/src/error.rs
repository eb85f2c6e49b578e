//! What can go wrong. A command that fails is not an error here: it is part of the results.

use std::io;
use std::path::{Path, PathBuf};

/// Why a step of a collection could not be done.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The plan cannot be run as it is.
    #[error(transparent)]
    Plan(#[from] PlanError),
    /// A target, an option or the order of a session's steps makes no sense.
    #[error("{0}")]
    Usage(String),
    /// The target cannot be reached, or no longer answers.
    #[error("{0}")]
    Connection(String),
    /// The target lacks something, or refused to do something.
    #[error("{0}")]
    Target(String),
    /// The run was stopped before it had begun, or abandoned.
    #[error("interrupted")]
    Interrupted,
    /// The output folder is not empty.
    #[error("'{}' is not empty, and results are never overwritten; name a new folder", .0.display())]
    Occupied(PathBuf),
    /// A file on this machine cannot be read or written.
    #[error("cannot {action} '{}': {cause}", path.display())]
    #[non_exhaustive]
    File {
        /// What was tried.
        action: &'static str,
        /// The file.
        path: PathBuf,
        /// The system's reason.
        cause: io::Error,
    },
}

impl Error {
    pub(crate) fn file(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::File { action, path: path.into(), cause }
    }
}

/// A mistake in a plan or a command.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{message}", line.map(|line| format!("line {line}: ")).unwrap_or_default())]
#[non_exhaustive]
pub struct PlanError {
    /// The line of the plan's text, counting from 1, if it was read from text.
    pub line: Option<usize>,
    /// What is wrong, and what to do.
    pub message: String,
}

impl PlanError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { line: None, message: message.into() }
    }

    /// Blames `line`, unless a line is blamed already.
    pub(crate) fn at(self, line: usize) -> Self {
        Self { line: self.line.or(Some(line)), ..self }
    }
}
