//! What every command is given to work with.

use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Context as _;
use wperf_capture::target::Target;
use wperf_capture::{BackendOptions, Backends, Stop};
use wperf_engine::{Machine, RunFolder, files};

use super::common::Common;
use super::output::Output;

/// A second Ctrl-C this long after the first gives up on the report. An earlier one is ignored.
const GIVE_UP_AFTER: Duration = Duration::from_secs(3);
/// What shells report for a program that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

/// What every command is given to work with.
pub struct Context {
    /// The flags that every command takes.
    pub common: Common,
    /// Where results and warnings go.
    pub output: Output,
    backends: fn(&BackendOptions) -> Backends,
}

impl Context {
    pub fn new(common: Common, backends: fn(&BackendOptions) -> Backends) -> Self {
        Self { output: Output::new(&common), common, backends }
    }

    /// The machine to measure.
    pub fn machine(&self) -> Machine {
        let Common { force_lock, allow_unknown_driver, count_period, .. } = self.common;
        let driver = BackendOptions { force_lock, allow_unknown_driver, count_period };
        Machine { driver, make_backends: self.backends }
    }

    /// The ways to measure it.
    pub fn backends(&self) -> Backends {
        self.machine().backends()
    }

    /// Fails if the report would take the place of the program that is to be run.
    pub fn check_program_path(&self, target: &Target) -> anyhow::Result<()> {
        if let Some((program, report)) = target.program_path().zip(self.common.output_path()) {
            files::refuse_to_replace(&[program.into()], &report)?;
        }
        Ok(())
    }

    /// Fails if the report would take the place of the recording.
    pub fn check_data_path(&self, data: &Path) -> anyhow::Result<()> {
        anyhow::ensure!(
            !self.common.output_path().is_some_and(|report| files::is_same_place(data, &report)),
            "-o and --data both name '{}'; give the report another file",
            data.display()
        );
        Ok(())
    }

    /// Makes the folder of `-r N --data FOLDER`.
    pub fn run_folder(&self, data: &Path) -> anyhow::Result<RunFolder> {
        let folder = RunFolder::create(data)?;
        self.check_data_path(data)?;
        let is_inside = |report: PathBuf| {
            report.file_name().is_some_and(|name| files::is_same_place(&data.join(name), &report))
        };
        anyhow::ensure!(
            !self.common.output_path().is_some_and(is_inside),
            "a report in '{}' would be taken for a run; give -o a file outside it",
            data.display()
        );
        Ok(folder)
    }

    /// From now on, Ctrl-C, SIGTERM and SIGHUP ask for a stop instead of ending this program.
    /// A command may call this once.
    pub fn stop_on_interrupt(&self) -> anyhow::Result<Stop> {
        let stop = Stop::default();
        let requested = stop.clone();
        let mut first_signal = None;
        let on_signal = move || {
            requested.request();
            if first_signal.get_or_insert_with(Instant::now).elapsed() > GIVE_UP_AFTER {
                // What has been written is a valid recording, and a launched target ends with us.
                #[allow(clippy::exit, reason = "the main thread may be stuck, as in a download")]
                std::process::exit(INTERRUPTED);
            }
        };
        Stop::sparing_nohup(|| ctrlc::set_handler(on_signal))
            .context("cannot listen for Ctrl-C")?;
        if let Some(file) = std::env::var_os("WPERF_STOP_FILE") {
            stop_when_there_is(file.into(), stop.clone());
        }
        Ok(stop)
    }
}

/// For editors on Windows, which cannot send Ctrl-C to a program that has no console.
fn stop_when_there_is(file: PathBuf, stop: Stop) {
    thread::spawn(move || {
        while !file.exists() {
            thread::sleep(Duration::from_millis(50));
        }
        stop.request();
    });
}
