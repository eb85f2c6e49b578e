//! Building for other targets, with or without rustup.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::{cargo, conda_create, output, run, symlink, target_folder, tool_folder, write_script};

/// The one foreign standard library that conda-forge has ready built for our targets.
const PREBUILT: &str = "x86_64-pc-windows-msvc";

/// How to build for one target.
pub struct Cross {
    triple: &'static str,
    /// Cargo's settings for the target. They go in the environment, so that they hold in any folder.
    linker: PathBuf,
    flags: Vec<String>,
}

impl Cross {
    /// Gets the standard library for `triple`, unless the toolchain has it.
    pub fn new(triple: &'static str, linker: impl Into<PathBuf>) -> Result<Self> {
        let mut flags = Vec::new();
        if !library_folder(&sysroot()?, triple).exists() {
            flags.push(format!("--sysroot={}", private_sysroot(triple)?.display()));
        }
        Ok(Self { triple, linker: linker.into(), flags })
    }

    /// Adds a flag for rustc.
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// `cargo SUBCOMMAND` for the target.
    pub fn cargo(&self, subcommand: &str) -> Command {
        let mut command = cargo();
        command.args([subcommand, "--target", self.triple]);
        command.env(self.variable("LINKER"), &self.linker);
        command.env("CARGO_ENCODED_RUSTFLAGS", self.flags.join("\x1f"));
        command
    }

    /// `cargo test` for the target, which starts each test program with `runner`.
    pub fn test(&self, runner: impl AsRef<OsStr>) -> Command {
        let mut command = self.cargo("test");
        command.env(self.variable("RUNNER"), runner);
        command
    }

    /// Where cargo puts the programs of a profile: `debug` or `release`.
    pub fn output_folder(&self, profile: &str) -> PathBuf {
        target_folder().join(self.triple).join(profile)
    }

    fn variable(&self, setting: &str) -> String {
        format!("CARGO_TARGET_{}_{setting}", self.triple.to_uppercase().replace('-', "_"))
    }
}

fn sysroot() -> Result<PathBuf> {
    Ok(output(Command::new("rustc").args(["--print", "sysroot"]))?.trim_end().into())
}

fn rustc_version() -> Result<String> {
    let banner = output(Command::new("rustc").arg("--version"))?;
    Ok(banner.split(' ').nth(1).context("rustc gives no version")?.to_owned())
}

fn library_folder(sysroot: &Path, triple: &str) -> PathBuf {
    sysroot.join("lib/rustlib").join(triple).join("lib")
}

/// A folder with the standard library for `triple`. Made once, it serves every profile, and
/// clippy too, where `-Zbuild-std` would compile it for each.
fn private_sysroot(triple: &str) -> Result<PathBuf> {
    let version = rustc_version()?;
    tool_folder(&format!("std-{version}-{triple}"), |folder| {
        if triple == PREBUILT {
            fs::remove_dir(folder)?;
            return run(
                conda_create(folder).args(["--no-deps", &format!("rust-std-{triple}={version}")])
            );
        }
        build_library(triple, &library_source(&version)?, &library_folder(folder, triple))
    })
}

/// The `src` folder of rustup's `rust-src` component, or of conda-forge's.
fn library_source(version: &str) -> Result<PathBuf> {
    let installed = sysroot()?.join("lib/rustlib/src");
    if installed.exists() {
        return Ok(installed);
    }
    let folder = tool_folder(&format!("rust-src-{version}"), |folder| {
        fs::remove_dir(folder)?;
        run(conda_create(folder).args(["--no-deps", &format!("rust-src={version}")]))
    })?;
    Ok(folder.join("lib/rustlib/src"))
}

/// Builds an empty crate with `-Zbuild-std`, and keeps the libraries that it needed.
fn build_library(triple: &str, source: &Path, destination: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    let manifest =
        "[package]\nname = 'empty'\nedition = '2024'\n[lib]\npath = 'lib.rs'\n[workspace]\n";
    fs::write(folder.join("Cargo.toml"), manifest)?;
    fs::write(folder.join("lib.rs"), "")?;
    run(cargo()
        .args([
            "build",
            "--quiet",
            "--release",
            "-Zbuild-std=std,panic_abort,test",
            "--target",
            triple,
        ])
        .current_dir(folder)
        .env("CARGO_TARGET_DIR", folder.join("target"))
        .env("RUSTC", rustc_with_source(&folder.join("toolchain"), source)?)
        .env("RUSTC_BOOTSTRAP", "1"))?;
    fs::create_dir_all(destination)?;
    for entry in fs::read_dir(folder.join("target").join(triple).join("release/deps"))? {
        let name = entry.as_ref().map(fs::DirEntry::file_name).unwrap_or_default();
        let is_library =
            Path::new(&name).extension().is_some_and(|kind| kind == "rlib" || kind == "rmeta");
        if is_library && !name.to_string_lossy().starts_with("libempty") {
            fs::copy(entry?.path(), destination.join(name))?;
        }
    }
    Ok(())
}

/// Cargo looks for the source only in rustc's own sysroot. This makes a script that runs rustc
/// with a sysroot of links, which has the source too.
fn rustc_with_source(folder: &Path, source: &Path) -> Result<PathBuf> {
    let (real, rustlib) = (sysroot()?, folder.join("lib/rustlib"));
    fs::create_dir_all(&rustlib)?;
    for entry in fs::read_dir(real.join("lib/rustlib"))? {
        let entry = entry?;
        symlink(entry.path(), rustlib.join(entry.file_name()))?;
    }
    symlink(source, rustlib.join("src"))?;
    symlink(real.join("bin/rustc"), folder.join("real-rustc"))?;
    let rustc = folder.join("rustc");
    write_script(&rustc, r#"exec "${0%/*}/real-rustc" --sysroot "${0%/*}" "$@""#)?;
    Ok(rustc)
}
