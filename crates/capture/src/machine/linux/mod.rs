//! What a Linux machine can measure.

use wperf_pmu::{Catalog, Counters};
use wperf_profile::Host;

use super::sysfs::Sysfs;
use super::{Check, Component, CorePmu, Hardware, Inspector, Listed};
use crate::BackendError;

/// This machine, with the identity of `cores`, or of all its cores if that is empty.
pub fn host(cores: &[u32]) -> Host {
    Sysfs::system().host(cores)
}

/// Inspects Linux.
pub struct LinuxInspector;

impl Inspector for LinuxInspector {
    fn host(&self, cores: &[u32]) -> Result<Host, BackendError> {
        Ok(host(cores))
    }

    fn hardware(&self, _: &[u32]) -> Result<Hardware, BackendError> {
        let pmu = CorePmu { counters: Counters::USUAL, ..CorePmu::default() };
        Ok(Hardware { pmu: Sysfs::system().has_core_pmu().then_some(pmu), ..Hardware::default() })
    }

    fn events(&self, catalog: &Catalog) -> Result<Vec<Listed>, BackendError> {
        let sysfs = Sysfs::system();
        Ok([sysfs.core_events(catalog), sysfs.device_events()].concat())
    }

    fn component(&self) -> Result<Component, BackendError> {
        let version = host(&[]).os_release;
        Ok(Component { name: "perf_event".into(), version, ..Component::default() })
    }

    fn checks(&self) -> Vec<Check> {
        Vec::new()
    }

    fn aliases(&self) -> Vec<String> {
        Sysfs::system().aliases()
    }
}
