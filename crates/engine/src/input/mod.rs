//! Reading saved files of every supported kind, which are told apart by their content.

mod bare_spe;
mod bytes;
mod etl;
mod jitdumps;
mod perf_data;
mod progress;

use std::path::{Path, PathBuf};

use wperf_analysis::Needs;
use wperf_formats::recognize::{Kind, MAX_TEXT_LEN, recognize};
use wperf_profile::merge::Merger;
use wperf_profile::{Code, Diagnostic, Profile, SampleSink, format, text};
use wperf_reports::{counts, windowsperf};

pub(crate) use self::bytes::Bytes;
use self::progress::Counted;
pub use self::progress::{OnReading, Reading};
use crate::cpu::CpuOptions;
use crate::error::{Cause, Error, Result};
use crate::files::is_standard_stream;
use crate::run_folder::{RunFolder, add_repeat};
use crate::symbols::Symbols;

/// The recording that the `wperf` program writes, and reads, when no file is named.
pub const DEFAULT_FILE: &str = "wperf.data";

/// Saved files, and how to read them. A path converts to one.
#[derive(Clone, Default)]
pub struct Input {
    /// Several are merged, as are the runs in a folder that `-r` made. `-` is standard input.
    pub files: Vec<PathBuf>,
    /// Where binaries, debug files and sources are.
    pub symbols: Symbols,
    /// The processor, for files that do not name it.
    pub cpu: CpuOptions,
    /// For a bare SPE buffer: how far from its stated address the program of `symbols` was loaded.
    pub runtime_delta: Option<u64>,
    /// The client's own warnings, to give with those of the files.
    pub warnings: Vec<Diagnostic>,
    /// Is told how the reading is going.
    pub on_progress: Option<OnReading>,
}

impl<P: AsRef<Path>> From<P> for Input {
    fn from(path: P) -> Self {
        Self { files: vec![path.as_ref().into()], ..Self::default() }
    }
}

impl Input {
    /// Passes the samples to `sink`, and returns the rest with its symbols. The profile may still
    /// grow while samples are passed.
    pub(crate) fn read(&self, needs: Needs, sink: &mut dyn SampleSink) -> Result<Profile> {
        let runs = self.files.iter().map(|path| RunFolder::numbered_runs(path));
        let runs: Vec<_> = runs.collect();
        let is_one_folder = matches!(runs[..], [Some(_)]);
        let files = runs.into_iter().zip(&self.files);
        let files = files.flat_map(|(runs, path)| runs.unwrap_or_else(|| vec![path.clone()]));
        let profile = match &files.collect::<Vec<_>>()[..] {
            [path] => self.read_file(path, needs, sink),
            paths => self.merge(paths, is_one_folder, needs, sink),
        };
        self.tell(Reading::Done);
        let mut profile = profile?;
        profile.add_warnings(self.warnings.iter().cloned());
        Ok(profile)
    }

    fn tell(&self, reading: Reading) {
        self.on_progress.iter().for_each(|tell| tell(reading));
    }

    /// Samples are summed. Counts are joined only if the files `are_repeats` of one run.
    fn merge(
        &self,
        paths: &[PathBuf],
        are_repeats: bool,
        needs: Needs,
        sink: &mut dyn SampleSink,
    ) -> Result<Profile> {
        let (mut merger, mut repeats) = (Merger::new(sink), None);
        for (index, path) in paths.iter().enumerate() {
            let (one, name) =
                (self.read_file(path, needs, &mut merger)?, path.display().to_string());
            let added = match &mut repeats {
                Some(all) => add_repeat(all, one),
                None if index == 0 && are_repeats && one.holds_only_counts() => {
                    repeats = Some(one);
                    Ok(())
                }
                None => merger.finish_input(&name, one),
            };
            added.map_err(|cause| Error::Merge { name, cause })?;
        }
        Ok(repeats.unwrap_or_else(|| merger.finish()))
    }

    fn read_file(&self, path: &Path, needs: Needs, sink: &mut dyn SampleSink) -> Result<Profile> {
        let cannot_read = |cause: Cause| match is_standard_stream(path) {
            true => Error::Read { input: "standard input".into(), cause },
            false => Error::Read { input: format!("'{}'", path.display()), cause },
        };
        let midr = self.cpu.midr()?;
        if !is_standard_stream(path) && matches!(path.try_exists(), Ok(false)) {
            return Err(Error::NotFound(path.into()));
        }
        self.tell(Reading::Samples(0));
        let sink = &mut Counted { sink, tell: &|reading| self.tell(reading), count: 0 };
        let bytes = Bytes::open(path).map_err(cannot_read)?;
        let (kind, locator) = (recognize(&bytes), &self.symbols.locator);
        let mut unpacked = None;
        let is_bare_spe = kind == Kind::BareSpe;
        let decoded: std::result::Result<Profile, Cause> = match kind {
            Kind::Recording => format::read_for(needs.detail, &bytes, sink).map_err(Into::into),
            Kind::PerfData => perf_data::read(&bytes, path, locator, midr, needs.callers, sink),
            Kind::Etl => etl::read(&[&bytes], sink),
            Kind::EtlArchive => etl::read_archive(&bytes, sink).map(|(profile, folder)| {
                unpacked = Some(folder);
                profile
            }),
            Kind::BareSpe => {
                let (profile, space) = bare_spe::load(&self.symbols, self.runtime_delta, midr)?;
                bare_spe::read(&bytes, profile, &space, sink)
            }
            Kind::WindowsPerf | Kind::StatText if bytes.len() > MAX_TEXT_LEN => {
                Err(format!("it is over {} MB, the limit for text; split it", MAX_TEXT_LEN >> 20)
                    .into())
            }
            Kind::WindowsPerf => windowsperf::read(&text::decode(&bytes), sink).map_err(Into::into),
            Kind::StatText => counts::read_stat_text(&text::decode(&bytes)).map_err(Into::into),
            Kind::Other(guess) => Err(guess.to_string().into()),
        };
        drop(bytes);
        let mut profile = decoded.map_err(cannot_read)?;
        if self.runtime_delta.is_some() && !is_bare_spe {
            profile.warn(Code::RequestAdjusted, bare_spe::DELTA_UNUSED);
        }
        let wider = unpacked.as_ref().and_then(|folder| self.symbols.with_files_in(folder.path()));
        self.tell(Reading::Symbolizing);
        wperf_symbols::symbolize(&mut profile, wider.as_ref().unwrap_or(locator), needs.detail);
        Ok(profile)
    }
}
