//! A Wine prefix of our own.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;

use super::link::X64;
use crate::toolchain;

/// Wine, with its server running. Dropping it ends every process in the prefix.
pub struct Wine {
    prefix: PathBuf,
}

impl Wine {
    pub fn start() -> Result<Self> {
        let prefix = toolchain::tool_folder("wine", |prefix| {
            let wine = Self { prefix: prefix.into() };
            toolchain::run(wine.quiet("wineboot").arg("--init"))?;
            X64.copy_shim_to(&prefix.join("drive_c/windows/system32"))
        })?;
        // Started by a test, Wine's services would inherit its pipes and hold them open.
        let wine = Self { prefix };
        toolchain::run(wine.quiet("wineserver").arg("--persistent")).ok();
        toolchain::run(wine.quiet("wine").args(["cmd", "/c", "exit"]))?;
        Ok(wine)
    }

    /// Makes `command`, and whatever it starts, use this prefix.
    pub fn prepare<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("WINEPREFIX", &self.prefix).env("WINEDEBUG", "-all").env("LC_ALL", "C.UTF-8");
        // With Wine's debugger, a program that crashes exits with 0.
        command.env("WINEDLLOVERRIDES", "mscoree,mshtml,winedbg.exe=")
    }

    /// A command that runs a Windows program.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new("wine");
        self.prepare(&mut command).arg(program).stdin(Stdio::null());
        command
    }

    fn quiet(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        self.prepare(&mut command).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }
}

impl Drop for Wine {
    fn drop(&mut self) {
        for flag in ["--kill", "--wait"] {
            let _ = self.quiet("wineserver").arg(flag).status();
        }
    }
}
