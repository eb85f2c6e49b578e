//! What to measure.

use std::ffi::OsString;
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
}
