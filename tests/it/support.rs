//! Running the program under test.

use std::path::Path;
use std::process::Command;

/// The program, to be run in `folder`, deaf to the symbol servers of whoever runs the tests.
pub fn wperf(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_wperf"));
    command.current_dir(folder).env_remove("DEBUGINFOD_URLS").env_remove("_NT_SYMBOL_PATH");
    command
}

/// Runs a command that must succeed and print one JSON document.
#[track_caller]
pub fn json(command: &mut Command) -> serde_json::Value {
    let text = wperf_testkit::run(command);
    serde_json::from_str(&text).unwrap_or_else(|error| panic!("{command:?}: {error}\n{text}"))
}

/// Runs a command that must fail cleanly, and returns its standard error.
#[track_caller]
pub fn failure(command: &mut Command) -> String {
    let output = command.output().expect("the program runs");
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(output.status.code(), Some(1), "{command:?}: {stderr}");
    stderr
}
