//! The `version` command: this program, and the back end that it would use.

use std::process::ExitCode;

use anyhow::Result;
use wperf_capture::machine::Component;

use super::list::Sheet;
use crate::cli::context::Context;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  wperf --version --json")]
pub struct Args {}

pub fn run(_: Args, context: &Context) -> Result<ExitCode> {
    let program = Component {
        name: "wperf".into(),
        version: env!("CARGO_PKG_VERSION").into(),
        revision: option_env!("WPERF_GIT_REVISION").unwrap_or_default().into(),
        features: "+spe".into(),
    };
    // Our own version is wanted most when the back end is in trouble.
    let backend = context.backends().inspector.component().unwrap_or_else(|error| {
        context.output.note(&format!("warning: {error}"));
        Component { name: "back end".into(), version: "unknown".into(), ..Component::default() }
    });
    let rows = [program, backend].map(|row| [row.name, row.version, row.revision, row.features]);
    Sheet::new(&["Component", "Version", "GitVer", "FeatureString"], rows)
        .show("Version", &context.output)?;
    Ok(ExitCode::SUCCESS)
}
