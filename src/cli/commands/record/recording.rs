//! The file that a run's samples go to.

use std::fs::File;
use std::io;
use std::path::Path;

use anyhow::{Error, Result, anyhow};
use wperf_capture::BackendError;
use wperf_capture::sampling::Coverage;
use wperf_profile::format::Writer;
use wperf_profile::{Profile, Sample, SampleSink};

use super::progress::Progress;
use crate::cli::files;

/// A recording that is created only once the target has started, so that a run that cannot start
/// leaves the last recording in its place.
pub struct Recording<'a> {
    path: &'a Path,
    writer: Option<Writer<File>>,
    /// Why writing stopped. It says more than the back end's account of it.
    failure: Option<Error>,
    pub coverage: Coverage,
    pub progress: Option<Progress>,
}

impl<'a> Recording<'a> {
    pub fn new(path: &'a Path, progress: Option<Progress>) -> Self {
        Self { path, writer: None, failure: None, coverage: Coverage::default(), progress }
    }

    /// The error to show for a run that failed.
    pub fn explain(self, error: BackendError) -> Error {
        match self.failure {
            Some(failure) => failure,
            None if self.coverage.samples() > 0 => anyhow!("{error}\n{}", what_is_kept(self.path)),
            None => anyhow!(error),
        }
    }

    /// Adds the symbols and the outcome, and gives back the file.
    pub fn finish(mut self, profile: &Profile) -> Result<File> {
        self.take_writer()?.finish(profile).map_err(|cause| cut_short(self.path, &cause))
    }

    fn take_writer(&mut self) -> Result<Writer<File>> {
        match self.writer.take() {
            Some(writer) => Ok(writer),
            None => Writer::new(files::create_recording(self.path)?)
                .map_err(|cause| cannot_write(self.path, &cause)),
        }
    }

    fn write(&mut self, profile: &Profile, samples: &[Sample]) -> Result<()> {
        let writer = self.take_writer()?;
        let written = self.writer.insert(writer).accept(profile, samples);
        written.map_err(|cause| cut_short(self.path, &cause))
    }
}

impl SampleSink for Recording<'_> {
    fn accept(&mut self, profile: &Profile, samples: &[Sample]) -> io::Result<()> {
        if let Err(failure) = self.write(profile, samples) {
            let summary = io::Error::other(failure.to_string());
            self.failure = Some(failure);
            return Err(summary);
        }
        self.coverage.add(samples);
        if let Some(progress) = &mut self.progress {
            progress.sampling(self.coverage.samples(), profile.run.losses.dropped_samples);
        }
        Ok(())
    }
}

fn cannot_write(path: &Path, cause: &io::Error) -> Error {
    anyhow!(
        "cannot write '{}': {cause}; make room, or name another place with --data",
        path.display()
    )
}

fn cut_short(path: &Path, cause: &io::Error) -> Error {
    anyhow!("{}\n{}", cannot_write(path, cause), what_is_kept(path))
}

fn what_is_kept(path: &Path) -> String {
    format!("The samples so far are in '{}', for `wperf analyze`.", path.display())
}
