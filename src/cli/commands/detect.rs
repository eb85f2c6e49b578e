//! The `detect` command: the devices of WindowsPerf's driver.

use std::process::ExitCode;

use anyhow::{Result, anyhow};

use super::list::Sheet;
use crate::cli::context::Context;

const EXAMPLES: &str = "\
Examples:
  wperf detect    An empty table means that the driver is not installed; see `wperf doctor`";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {}

pub fn run(_: Args, context: &Context) -> Result<ExitCode> {
    let devices = context.backends().inspector.devices().map_err(|error| anyhow!(error))?;
    let rows = devices.into_iter().map(|device| [device.instance_id, device.hardware_ids]);
    Sheet::new(&["Device Instance ID", "Hardware IDs"], rows).show("Devices", &context.output)?;
    Ok(ExitCode::SUCCESS)
}
