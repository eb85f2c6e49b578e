//! The cores, and what kind each is.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};

use wperf_pmu::{Midr, parse_integer};
use wperf_profile::{Arch, Cpu, Host, IndexSort};

use super::{Sysfs, parse_ranges};

impl Sysfs {
    /// The cores that are running. Where sysfs is not mounted, as many as this process may use.
    pub fn online_cores(&self) -> Vec<u32> {
        let listed =
            self.read("sys/devices/system/cpu/online").and_then(|text| parse_ranges(&text));
        listed.unwrap_or_else(|| {
            (0..).take(std::thread::available_parallelism().map_or(1, usize::from)).collect()
        })
    }

    /// The machine, with the identity of `cores`, or of all its cores if that is empty.
    pub fn host(&self, cores: &[u32]) -> Host {
        let kernel = |name| self.read(&format!("proc/sys/kernel/{name}")).unwrap_or_default();
        let is_android = self.root.join("system/build.prop").exists();
        Host {
            name: kernel("hostname"),
            os: if is_android { "android" } else { "linux" }.into(),
            os_release: kernel("osrelease"),
            arch: Arch::NATIVE,
            cpu: self.cpu(cores),
        }
    }

    /// The kinds of Arm core among `cores`, or among all if that is empty, with the cores of each.
    pub fn core_kinds(&self, cores: &[u32]) -> Vec<(Midr, Vec<u32>)> {
        let mut kinds: BTreeMap<Midr, Vec<u32>> = BTreeMap::new();
        for core in if cores.is_empty() { self.online_cores() } else { cores.into() } {
            let path = format!("sys/devices/system/cpu/cpu{core}/regs/identification/midr_el1");
            if let Some(midr) = self.read(&path).and_then(|text| parse_integer(&text)) {
                kinds.entry(Midr::from_register(midr)).or_default().push(core);
            }
        }
        let mut kinds: Vec<_> = kinds.into_iter().collect();
        kinds.index_sort_by_key(|(_, cores)| cores.first().copied());
        kinds
    }

    fn cpu(&self, cores: &[u32]) -> Cpu {
        let core_count = self.online_cores().len().try_into().ok();
        let midrs: Vec<Midr> = self.core_kinds(cores).into_iter().map(|(midr, _)| midr).collect();
        let Some(first) = midrs.first() else {
            let [description, id @ ..] =
                self.cpuinfo(["model name", "vendor_id", "cpu family", "model", "stepping"]);
            let cpuid = id.iter().all(|part| !part.is_empty()).then(|| id.join(","));
            let [vendor, ..] = id;
            return Cpu { description, vendor, midr: None, cpuid, core_count };
        };
        let descriptions: Vec<String> = midrs.iter().map(|midr| midr.description()).collect();
        Cpu {
            description: descriptions.join(" + "),
            vendor: first.vendor().into(),
            // One kind's formulas would give wrong answers for the other kinds.
            midr: (midrs.len() == 1).then_some(first.0.into()),
            cpuid: None,
            core_count,
        }
    }

    /// Fields of the first core in `/proc/cpuinfo`. The rest is not read, as it is slow to make.
    pub(crate) fn cpuinfo<const N: usize>(&self, keys: [&str; N]) -> [String; N] {
        let file = File::open(self.root.join("proc/cpuinfo")).map(BufReader::new);
        let lines = file.into_iter().flat_map(BufRead::lines).map_while(Result::ok);
        let lines: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        keys.map(|key| {
            let mut fields = lines.iter().filter_map(|line| line.split_once(':'));
            fields.find(|field| field.0.trim() == key).map_or("", |field| field.1.trim()).into()
        })
    }
}
