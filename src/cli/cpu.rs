//! The flags that choose whose events and metrics to use.

use std::path::PathBuf;

use anyhow::Result;
use wperf_capture::machine::Inspector;
use wperf_engine::CpuOptions;
use wperf_pmu::Catalog;

use super::values::{self, Cores};

// The flags that choose whose events and metrics to use.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct CpuArgs {
    /// Use this CPU's events and metrics: neoverse-n1, zen4, 0x410fd493
    #[arg(long, value_name = "NAME|MIDR")]
    pub cpu_model: Option<String>,
    /// Use the events and metrics in one of Arm's JSON files
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub definitions: Option<PathBuf>,
    /// More metrics: a file with NAME:{EVENT,...} on each line
    #[arg(short = 'C', value_name = "FILE", hide_short_help = true)]
    pub custom_metrics: Vec<PathBuf>,
    /// More event names: NAME:HEX,... or a file of such lines
    #[arg(short = 'E', value_name = "LIST|FILE", hide_short_help = true)]
    pub custom_events: Vec<PathBuf>,
}

// The flags of the commands that describe this machine.
#[derive(clap::Args)]
pub struct MachineArgs {
    /// The cores to ask about, where there are several kinds
    #[arg(short = 'c', long = "cpu", value_name = "CORES", value_parser = values::cores)]
    cores: Option<Cores>,
    #[command(flatten)]
    pub cpu: CpuArgs,
}

impl MachineArgs {
    /// The chosen cores. None means all.
    pub fn cores(&self) -> &[u32] {
        self.cores.as_ref().map_or(&[], |cores| &cores.0)
    }

    /// The catalog for those cores.
    pub fn catalog(&self, inspector: &dyn Inspector) -> Result<Catalog> {
        Ok(self.cpu.options().for_machine(inspector, self.cores())?)
    }
}

impl CpuArgs {
    pub fn options(&self) -> CpuOptions {
        let Self { cpu_model: model, definitions, custom_metrics, custom_events } = self.clone();
        CpuOptions { model, definitions, custom_metrics, custom_events }
    }
}
