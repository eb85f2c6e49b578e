//! One PMU's folder in sysfs: its fields and its named events.

use std::path::{Path, PathBuf};

use wperf_pmu::parse_integer;

use super::{ResolveError, file_names, parse_ranges, read_trimmed};

/// The words of `perf_event_attr` that a PMU's fields are packed into.
const WORDS: [&str; 4] = ["config", "config1", "config2", "config3"];

/// A source of events that the kernel drives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pmu {
    /// The name of its folder.
    pub name: String,
    /// What it watches.
    pub kind: PmuKind,
    /// The `type` of its events.
    pub perf_type: u32,
    /// The cores to open its events on, if not all.
    pub cpus: Option<Vec<u32>>,
    folder: PathBuf,
}

/// What a PMU watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PmuKind {
    /// The counters of one kind of core.
    Core,
    /// A device beside the cores. It cannot tell one process from another.
    Uncore,
    /// Arm's Statistical Profiling Extension.
    Spe,
    /// Anything else that follows a process, such as the kernel's own events.
    Other,
}

impl Pmu {
    pub(super) fn load(devices: &Path, name: String) -> Option<Self> {
        let folder = devices.join(&name);
        let cores = |file| read_trimmed(&folder.join(file)).and_then(|text| parse_ranges(&text));
        let perf_type = read_trimmed(&folder.join("type"))?.parse().ok()?;
        let (kind, cpus) = match (cores("cpus"), cores("cpumask")) {
            (_, mask) if name.starts_with("arm_spe") => (PmuKind::Spe, mask),
            (cpus, _) if cpus.is_some() || name == "cpu" => (PmuKind::Core, cpus),
            (_, Some(mask)) => (PmuKind::Uncore, Some(mask)),
            _ => (PmuKind::Other, None),
        };
        Some(Self { name, kind, perf_type, cpus, folder })
    }

    /// Its name without the number or address of the instance: `arm_dsu` for `arm_dsu_3`.
    pub fn family(&self) -> &str {
        let is_instance = |suffix: &str| {
            suffix.chars().all(|c| c.is_ascii_digit())
                || suffix.len() > 4 && suffix.chars().all(|c| c.is_ascii_hexdigit())
        };
        self.name.rsplit_once('_').filter(|(_, end)| is_instance(end)).map_or(&self.name, |p| p.0)
    }

    /// Whether it is a core PMU that takes Arm's event codes. Apple's, for one, does not.
    pub fn is_arm(&self) -> bool {
        self.name.starts_with("armv")
    }

    /// Whether it can count on any of `cores`. An empty list means all.
    pub fn covers(&self, cores: &[u32]) -> bool {
        let covers = |cpus: &Vec<u32>| cores.iter().any(|core| cpus.contains(core));
        cores.is_empty() || self.cpus.as_ref().is_none_or(covers)
    }

    /// The cores that a DSU serves.
    pub fn associated_cores(&self) -> Vec<u32> {
        self.read("associated_cpus").and_then(|text| parse_ranges(&text)).unwrap_or_default()
    }

    /// The text of one of its files, such as `caps/min_interval`.
    pub fn read(&self, file: &str) -> Option<String> {
        read_trimmed(&self.folder.join(file))
    }

    /// The names of its events.
    pub fn event_names(&self) -> Vec<String> {
        const NOTES: [&str; 4] = [".scale", ".unit", ".per-pkg", ".snapshot"];
        let mut names = file_names(&self.folder.join("events"));
        names.retain(|name| !NOTES.iter().any(|note| name.ends_with(note)));
        names
    }

    /// The terms of one of its named events. A value of `?`, which the user must give, is `None`.
    pub fn event_terms(&self, name: &str) -> Option<Vec<(String, Option<u64>)>> {
        let text = self.read(&format!("events/{name}"))?;
        let term = |term: &str| match term.trim().split_once('=') {
            Some((key, value)) => (key.into(), parse_integer(value)),
            None => (term.trim().into(), Some(1)),
        };
        Some(text.split_terminator(',').map(term).collect())
    }

    /// The `event` field of one of its named events.
    pub fn event_code(&self, name: &str) -> Option<u64> {
        self.event_terms(name)?.into_iter().find(|(key, _)| key == "event")?.1
    }

    /// Whether it has this field.
    pub fn has_term(&self, term: &str) -> bool {
        self.field(term).is_some()
    }

    /// The largest value of a field.
    pub fn term_max(&self, term: &str) -> Option<u64> {
        let (_, bits) = self.field(term)?;
        Some(u64::MAX.unbounded_shr(64_u32.saturating_sub(bits.len() as u32)))
    }

    /// Puts `value` in a field of `config`.
    pub fn set_term(
        &self,
        config: &mut [u64; 4],
        term: &str,
        value: u64,
    ) -> Result<(), ResolveError> {
        let (Some((word, bits)), Some(max)) = (self.field(term), self.term_max(term)) else {
            let known = file_names(&self.folder.join("format"));
            return Err(ResolveError::UnknownTerm {
                pmu: self.name.clone(),
                term: term.into(),
                known,
            });
        };
        if value > max {
            return Err(ResolveError::TermOutOfRange {
                pmu: self.name.clone(),
                term: term.into(),
                max,
            });
        }
        for (from, to) in (0..u64::BITS).zip(bits) {
            config[word] = config[word] & !(1 << to) | (value >> from & 1) << to;
        }
        Ok(())
    }

    /// Which word a field is in, and its bits from the lowest. A file says `config:0-7,32-35`.
    fn field(&self, term: &str) -> Option<(usize, Vec<u32>)> {
        let word = |name| WORDS.iter().position(|&word| word == name);
        let Some(format) = self.read(&format!("format/{term}")) else {
            return Some((word(term)?, (0..u64::BITS).collect()));
        };
        let (name, ranges) = format.split_once(':')?;
        let bits = parse_ranges(ranges).filter(|bits| bits.iter().all(|&bit| bit < u64::BITS))?;
        Some((word(name)?, bits))
    }
}
