//! A folder for jobs that run as root and as an ordinary user, who may not reach the benchmark's own.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use super::rig::Rig;
use crate::toolchain;

const USUAL_LIMIT: [&str; 2] = ["prlimit", "--memlock=8388608"];
const AS_NOBODY: [&str; 4] = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];

pub struct SharedFolder(TempDir);

impl SharedFolder {
    /// One that holds `./wperf`, and a program that is built from C.
    pub fn with_program(rig: &Rig, name: &str, source: &str) -> Result<Self> {
        let folder = Self(tempfile::tempdir()?);
        fs::write(folder.path().join("main.c"), source)?;
        fs::copy(&rig.wperf, folder.path().join("wperf"))?;
        toolchain::run(&mut folder.command(&["gcc", "-O1", "-pthread", "main.c", "-o", name]))?;
        toolchain::run(&mut folder.command(&["chmod", "777", "."]))?;
        Ok(folder)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(self.path());
        command.env("HOME", self.path()).env("DEBUGINFOD_URLS", "");
        command
    }

    /// Reads a file and removes it, so that another user can write the next.
    pub fn take(&self, name: &str) -> Result<String> {
        let text = fs::read_to_string(self.path().join(name))?;
        fs::remove_file(self.path().join(name))?;
        Ok(text)
    }

    /// Whom we can run as, each with the words that start a program so.
    pub fn users(&self) -> Result<Vec<(&'static str, Vec<&'static str>)>> {
        let is_root = toolchain::output(&mut self.command(&["id", "-u"]))?.trim() == "0";
        let ordinary = [&USUAL_LIMIT[..], if is_root { &AS_NOBODY } else { &[] }].concat();
        let users = [("root", vec!["env"]), ("a user with 8 MB of locked memory", ordinary)];
        Ok(users.into_iter().skip(usize::from(!is_root)).collect())
    }
}
