//! A run's folder on its target, and the jobs and files in it.

mod jobs;
mod prepare;
mod shell;
mod text_mode;

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use wperf_profile::IndexSort;

pub use self::jobs::{Job, JobRecord};
use self::shell::Shell;
use crate::words::{quote, quote_bytes};
use crate::{Error, Options, Target};

const AGENT: &str = include_str!("agent.sh");
/// Begins the name of every run's folder.
const FOLDER_PREFIX: &str = "wperf-collect-";

/// A connection to a target, with the agent loaded for one run's folder.
pub struct Remote {
    shell: Shell,
    pub folder: String,
    patience: Duration,
}

/// What a run has left in its folder.
pub struct Listing {
    /// The paths of the regular files.
    pub files: Vec<Vec<u8>>,
    /// The paths of links, pipes and devices.
    pub others: Vec<Vec<u8>>,
}

impl Remote {
    /// Connects to the folder of an earlier run.
    pub fn reopen(target: &Target, folder: &str, options: &Options) -> Result<Self, Error> {
        let mut shell = prepare::connect(target, options)?;
        let folder = folder.trim_end_matches('/');
        // It will be removed after the pull, so it must be one of ours beyond doubt.
        let is_named_so =
            folder.rsplit('/').next().is_some_and(|name| name.starts_with(FOLDER_PREFIX));
        let test = format!("[ -f {0}/state/agent.sh ] && [ -O {0} ]", quote(folder));
        if !(is_named_so
            && folder.starts_with('/')
            && !folder.contains('\0')
            && shell.succeeds(&test)?)
        {
            return Err(Error::Target(format!(
                "'{folder}' is not the folder of a run by this user; if the run had --root, so \
                 must the pull"
            )));
        }
        Self::load_agent(shell, folder.into(), options)
    }

    fn load_agent(mut shell: Shell, folder: String, options: &Options) -> Result<Self, Error> {
        // A checkout on Windows may have changed the line ends.
        let script = format!("wperf_run={}\n{}", quote(&folder), AGENT.replace('\r', ""));
        shell.require("load the agent", &script)?;
        Ok(Self { shell, folder, patience: options.patience })
    }

    /// Makes the target end the run by itself if it loses touch with us.
    pub fn start_watchdog(&mut self) -> Result<(), Error> {
        let seconds = self.patience.as_secs().clamp(1, 86_400);
        self.shell.call(format!("wperf_start_watchdog {seconds}"))?;
        self.shell.keep_alive("wperf_heartbeat", Duration::from_secs(seconds) / 6);
        Ok(())
    }

    /// Adds the line `text` to the file `name` of the run's state.
    pub fn append_state(&mut self, name: &str, text: &str) -> Result<(), Error> {
        let script = format!("wperf_append {name} {}", quote(text));
        self.shell.require(&format!("write in '{}'", self.folder), &script).map(drop)
    }

    /// Keeps any job that is only just starting from running. It needs no room on the disk.
    pub fn close(&mut self) -> Result<(), Error> {
        self.shell.call(r#"true >"$wperf_state/closed""#).map(drop)
    }

    /// The lines of the file `name` of the run's state.
    pub fn read_state(&mut self, name: &str) -> Result<Vec<String>, Error> {
        let (_, text) = self.shell.call(format!("cat \"$wperf_state/{name}\" 2>/dev/null"))?;
        Ok(String::from_utf8_lossy(&text).lines().map(String::from).collect())
    }

    /// What there is to pull. Paths are relative to [`Self::output_path`].
    pub fn list(&mut self) -> Result<Listing, Error> {
        let mut find = |test: &str| {
            let script = format!("(cd \"$wperf_run/out\" && find . {test} -print0)");
            let (status, paths) = self.shell.call(script)?;
            if status != 0 {
                return Err(Error::Target(format!("cannot list '{}/out'", self.folder)));
            }
            let paths = paths.split(|&byte| byte == 0).filter(|path| !path.is_empty());
            let mut paths: Vec<Vec<u8>> = paths.map(Vec::from).collect();
            paths.index_sort();
            Ok(paths)
        };
        Ok(Listing { files: find("-type f")?, others: find("! -type f ! -type d")? })
    }

    /// The full path of a file that [`Self::list`] gave.
    pub fn output_path(&self, listed: &[u8]) -> Vec<u8> {
        [self.folder.as_bytes(), b"/out/", listed].concat()
    }

    pub fn can_read(&mut self, path: &str) -> Result<bool, Error> {
        Ok(!path.contains('\0')
            && self.shell.succeeds(&format!("[ -f {0} ] && [ -r {0} ]", quote(path)))?)
    }

    /// Copies the target's file `from` to the new file `to`, and gives its size.
    pub fn fetch(&mut self, from: &[u8], to: &Path, is_private: bool) -> Result<u64, Error> {
        let cannot_write = Error::file("write", to);
        to.parent().map_or(Ok(()), fs::create_dir_all).map_err(&cannot_write)?;
        let mut file = create(to, is_private).map_err(&cannot_write)?;
        let mut size = 0;
        let status =
            self.shell.stream(&[b"cat ", &quote_bytes(from)[..]].concat(), &mut |bytes| {
                size += bytes.len() as u64;
                file.write_all(bytes).map_err(&cannot_write)
            })?;
        if status != 0 {
            return Err(Error::Target(format!("cannot read '{}'", String::from_utf8_lossy(from))));
        }
        // The target's copy is about to be removed.
        file.sync_all().map_err(&cannot_write)?;
        Ok(size)
    }

    /// Removes the run's folder.
    pub fn remove(&mut self) -> Result<(), Error> {
        let action = format!("remove '{}'", self.folder);
        self.shell.require(&action, "wperf_stop_watchdog; rm -rf \"$wperf_run\"").map(drop)
    }
}

#[cfg_attr(not(unix), allow(unused_variables))]
fn create(path: &Path, is_private: bool) -> std::io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, if is_private { 0o600 } else { 0o666 });
    options.write(true).create_new(true).open(path)
}
