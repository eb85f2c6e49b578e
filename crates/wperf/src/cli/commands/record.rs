//! The `record` command.

use std::process::ExitCode;

use crate::cli::context::Context;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, _: &Context) -> anyhow::Result<ExitCode> {
    anyhow::bail!("`record` is not built yet")
}

#[derive(clap::Args)]
pub struct SampleArgs {}

pub fn run_sample(_: SampleArgs, _: &Context) -> anyhow::Result<ExitCode> {
    anyhow::bail!("`sample` is not built yet")
}
