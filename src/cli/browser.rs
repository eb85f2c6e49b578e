//! Opening a page in the user's browser.

use std::path::Path;
use std::process::{Command, Stdio};

use super::output::Output;

/// The system's program for opening a file with whatever the user has chosen for its kind.
const OPENER: &str = if cfg!(windows) { "explorer.exe" } else { "xdg-open" };

/// Opens `page` with `$BROWSER`, or the default browser. Failing that, it only says where it is.
pub fn open(page: &Path, output: &Output) {
    // An absolute path cannot be mistaken for a flag.
    let page = std::path::absolute(page).unwrap_or_else(|_| page.into());
    let browser = std::env::var_os("BROWSER").filter(|browser| !browser.is_empty());
    let started = browser.into_iter().chain([OPENER.into()]).any(|program| {
        let mut command = Command::new(program);
        command.arg(&page).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command.spawn().is_ok()
    });
    let advice = if started { "" } else { "; no browser was found, so open it yourself" };
    output.note(&format!("wrote {}{advice}", page.display()));
}
