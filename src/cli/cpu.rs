//! The flags that choose whose events and metrics to use.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use wperf_capture::machine::Inspector;
use wperf_pmu::{Catalog, Midr, Model};
use wperf_profile::{Arch, Host, text};

use super::values::{self, Cores};

/// The largest files that are read. Arm's largest is under half a megabyte.
const MAX_DEFINITIONS_MIB: u64 = 16;
const MAX_CUSTOM_MIB: u64 = 1;

/// The flags that choose whose events and metrics to use.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct CpuArgs {
    /// Use the events and metrics of this CPU, such as neoverse-n1 or 0x410fd493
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

/// The flags of the commands that describe this machine.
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
        self.cpu.for_machine(inspector, self.cores())
    }
}

impl CpuArgs {
    /// Whether the user has named a CPU, rather than left it to be detected.
    pub fn names_a_cpu(&self) -> bool {
        self.cpu_model.is_some() || self.definitions.is_some()
    }

    /// The identity of the core that `--cpu-model` names, if it names one.
    pub fn midr(&self) -> Result<Option<u64>> {
        let Some(name) = &self.cpu_model else { return Ok(None) };
        Catalog::named(name)?;
        let midr = Model::named(name).map_or_else(|| Midr::parse(name), Model::midr);
        Ok(midr.map(|midr| midr.0.into()))
    }

    /// The catalog for measuring `cores` of this machine, or all its cores if that is empty.
    pub fn for_machine(&self, inspector: &dyn Inspector, cores: &[u32]) -> Result<Catalog> {
        let own = inspector.host(cores).map(|host| detect(&host));
        let catalog = match self.named()? {
            Some(named) => {
                let other = own.ok().filter(|own| own.is_one_core() && own.title != named.title);
                Catalog {
                    replaces: other.map(|own| own.name).filter(|_| named.is_one_core()),
                    ..named
                }
            }
            None => own.map_err(|error| anyhow!(error))?,
        };
        self.extend(Catalog { aliases: inspector.aliases(), ..catalog })
    }

    /// The catalog for what was measured on `host`.
    pub fn for_host(&self, host: &Host) -> Result<Catalog> {
        self.extend(self.named()?.unwrap_or_else(|| detect(host)))
    }

    fn named(&self) -> Result<Option<Catalog>> {
        let model = self.cpu_model.as_deref().map(Catalog::named).transpose()?;
        let Some(path) = &self.definitions else { return Ok(model) };
        let defined = Catalog::from_arm_json(&read_text(path, MAX_DEFINITIONS_MIB)?)
            .with_context(|| format!("cannot use the definitions in '{}'", path.display()))?;
        if let Some(model) = model.filter(|model| model.title != defined.title) {
            bail!(
                "'{}' defines {}, but --cpu-model names {}; leave one of them out",
                path.display(),
                defined.name,
                model.name
            );
        }
        Ok(Some(defined))
    }

    /// Adds `-E` and then `-C`, whose metrics may use those events.
    fn extend(&self, mut catalog: Catalog) -> Result<Catalog> {
        for value in &self.custom_events {
            match value.to_str().filter(|text| is_event_list(text) && !value.exists()) {
                Some(list) => catalog.add_events(list).map_err(|error| match error {
                    wperf_pmu::Error::Line { reason, .. } => anyhow!("bad -E: {reason}"),
                    error => error.into(),
                })?,
                None => (catalog.add_events(&read_text(value, MAX_CUSTOM_MIB)?))
                    .with_context(|| format!("bad event in '{}'", value.display()))?,
            }
        }
        for path in &self.custom_metrics {
            (catalog.add_metrics(&read_text(path, MAX_CUSTOM_MIB)?))
                .with_context(|| format!("bad metric in '{}'", path.display()))?;
        }
        Ok(catalog)
    }
}

fn detect(host: &Host) -> Catalog {
    Catalog::for_cpu(host.cpu.midr, matches!(host.arch, Arch::Aarch64 | Arch::Arm))
}

/// Tells `name:1b` from the path of a missing file, such as `C:\events.txt`.
fn is_event_list(text: &str) -> bool {
    text.contains(':') && !text.contains(['/', '\\'])
}

fn read_text(path: &Path, max_mib: u64) -> Result<String> {
    let mut bytes = Vec::new();
    let limit = max_mib << 20;
    (File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes)))
        .with_context(|| format!("cannot read '{}'", path.display()))?;
    ensure!(
        bytes.len() as u64 <= limit,
        "'{}' is larger than the limit of {max_mib} MiB; check that it is the right file",
        path.display()
    );
    Ok(text::decode(&bytes).into())
}
