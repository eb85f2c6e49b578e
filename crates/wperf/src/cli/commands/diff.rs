//! The `diff` command.

use std::process::ExitCode;

use crate::cli::context::Context;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, _: &Context) -> anyhow::Result<ExitCode> {
    anyhow::bail!("`diff` is not built yet")
}
