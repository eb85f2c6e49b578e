//! The file that a run's samples or counts go to.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempPath;
use wperf_capture::target::Target;
use wperf_profile::format::Writer;
use wperf_profile::{Profile, Sample, SampleSink};

use crate::backup;
use crate::error::{Error, Result};
use crate::files;

/// A recording that is created only once the target has started, so that a run that cannot start
/// leaves the last recording in its place. Only its owner can read it.
pub struct RecordingFile {
    path: PathBuf,
    writer: Option<Writer<File>>,
    /// See [`Self::reserve`]. Dropping it removes it.
    placeholder: Option<TempPath>,
    has_samples: bool,
    /// Why writing stopped. It says more than the back end's account of it.
    failure: Option<Error>,
}

impl RecordingFile {
    /// Checks that the file can be made, and changes nothing.
    pub fn new(path: &Path, target: &Target) -> Result<Self> {
        if files::is_standard_stream(path) {
            return Err(Error::RecordingNeedsFile);
        }
        if target.program_path().is_some_and(|program| files::is_same_file(program, path)) {
            return Err(Error::IsProgram(path.into()));
        }
        files::check_draft(path, true)?;
        Ok(Self {
            path: path.into(),
            writer: None,
            placeholder: None,
            has_samples: false,
            failure: None,
        })
    }

    /// If the path is free, leaves an unfinished recording there until the real one begins. A run that
    /// is killed before it has anything to save is then not missed.
    pub fn reserve(&mut self, profile: &Profile) {
        let Ok(file) = files::create_new(&self.path, true) else { return };
        self.placeholder = TempPath::try_from_path(&self.path).ok();
        // Whatever fails here fails again for the real one, and is reported then.
        let _ = Writer::new(file).and_then(|mut writer| writer.accept(profile, &[]));
    }

    /// Whether the file has been created.
    pub fn is_begun(&self) -> bool {
        self.writer.is_some()
    }

    /// The error to show for a run that ended with `error`.
    pub fn explain(&mut self, error: Error) -> Error {
        let cause = self.failure.take().unwrap_or(error);
        match self.has_samples {
            true => Error::Unfinished { path: self.path.clone(), cause: cause.into() },
            false => cause,
        }
    }

    /// Adds the symbols and the outcome, and gives back the file.
    pub fn finish(&mut self, profile: &Profile) -> Result<File> {
        let finished = self.take_writer()?.finish(profile);
        finished.map_err(|cause| self.explain(self.cannot_write(cause)))
    }

    fn take_writer(&mut self) -> Result<Writer<File>> {
        if let Some(writer) = self.writer.take() {
            return Ok(writer);
        }
        self.placeholder = None;
        let created = if files::is_device(&self.path) {
            OpenOptions::new().write(true).open(&self.path)
        } else {
            backup::before_run(&self.path)?;
            files::create_new(&self.path, true)
        };
        created.and_then(Writer::new).map_err(|cause| self.cannot_write(cause))
    }

    fn write(&mut self, profile: &Profile, samples: &[Sample]) -> Result<()> {
        let writer = self.take_writer()?;
        self.has_samples |= !samples.is_empty();
        let written = self.writer.insert(writer).accept(profile, samples);
        written.map_err(|cause| self.cannot_write(cause))
    }

    fn cannot_write(&self, cause: io::Error) -> Error {
        Error::WriteRecording { path: self.path.clone(), cause }
    }
}

impl SampleSink for RecordingFile {
    fn accept(&mut self, profile: &Profile, samples: &[Sample]) -> io::Result<()> {
        self.write(profile, samples).map_err(|failure| {
            let summary = io::Error::other(failure.to_string());
            self.failure = Some(failure);
            summary
        })
    }
}
