//! The `man` command.

use std::process::ExitCode;

use crate::cli::context::Context;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, _: &Context) -> anyhow::Result<ExitCode> {
    anyhow::bail!("`man` is not built yet")
}
