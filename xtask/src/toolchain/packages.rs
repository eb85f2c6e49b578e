//! Packages from Debian and conda-forge.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::{output, run, tool_folder};

/// Installs those of `packages` that the system lacks.
pub fn apt_install(packages: &[&str]) -> Result<()> {
    let missing: Vec<_> = packages.iter().filter(|package| !is_installed(package)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let is_root = output(Command::new("id").arg("-u"))?.trim() == "0";
    let apt = || {
        let mut command = Command::new(if is_root { "env" } else { "sudo" });
        command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
        command.args(["-o", "DPkg::Lock::Timeout=600"]);
        command
    };
    run(apt().arg("update"))?;
    output(apt().args(["install", "-y", "--no-install-recommends"]).args(missing)).map(drop)
}

fn is_installed(package: &str) -> bool {
    let query = Command::new("dpkg-query").args(["-Wf", "${db:Status-Status}", package]).output();
    query.is_ok_and(|query| query.stdout == b"installed")
}

/// A command that makes the environment `prefix` from the conda-forge packages added to it.
pub fn conda_create(prefix: &Path) -> Command {
    let mut command = Command::new("micromamba");
    command.args(["create", "-y", "-q", "-c", "conda-forge", "-p"]).arg(prefix);
    command
}

/// A part of Debian 12's archive.
#[derive(Clone, Copy)]
pub enum Suite {
    Stable,
    Backports,
}

/// Unpacks `packages`, without their dependencies, into `folder`. `NAME:arm64` names an Arm build.
/// The system's own packages are left alone.
pub fn debian_unpack(suite: Suite, packages: &[&str], folder: &Path) -> Result<()> {
    let downloads = tempfile::tempdir()?;
    let mut download = private_apt("apt-get")?;
    if let Suite::Backports = suite {
        download.args(["-t", "bookworm-backports"]);
    }
    run(download.args(["-qq", "download"]).args(packages).current_dir(&downloads))?;
    for package in fs::read_dir(&downloads)? {
        run(Command::new("dpkg").arg("-x").arg(package?.path()).arg(folder))?;
    }
    Ok(())
}

/// The first dependency of `package`, which for a kernel's metapackage is today's kernel.
pub fn debian_dependency(package: &str) -> Result<String> {
    let description =
        output(private_apt("apt-cache")?.args(["show", "--no-all-versions", package]))?;
    (description.lines().find_map(|line| line.strip_prefix("Depends: ")))
        .and_then(|dependencies| dependencies.split([' ', ',']).next())
        .map(str::to_owned)
        .with_context(|| format!("{package} has no dependencies"))
}

/// One of apt's programs, with lists of its own that include arm64 and the backports.
fn private_apt(program: &str) -> Result<Command> {
    let command = |program: &str, folder: &Path| {
        let mut command = Command::new(program);
        command.arg("-c").arg(folder.join("apt.conf"));
        command
    };
    let folder = tool_folder("apt", |folder| {
        write_apt_settings(folder)?;
        run(command("apt-get", folder).args(["-qq", "update"]))
    })?;
    Ok(command(program, &folder))
}

fn write_apt_settings(folder: &Path) -> Result<()> {
    for part in ["lists/partial", "cache/archives/partial", "parts"] {
        fs::create_dir_all(folder.join(part))?;
    }
    fs::write(folder.join("status"), "")?;
    let system = fs::read_to_string("/etc/apt/sources.list.d/debian.sources").unwrap_or_default();
    let mirror = (system.lines().find_map(|line| line.strip_prefix("URIs:")))
        .map_or("http://deb.debian.org/debian", str::trim);
    let source = format!("deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] {mirror}");
    let sources = format!("{source} bookworm main\n{source} bookworm-backports main\n");
    fs::write(folder.join("sources.list"), sources)?;
    let here = folder.display();
    let settings = format!(
        r#"Dir::State::Lists "{here}/lists";
Dir::State::status "{here}/status";
Dir::Cache "{here}/cache";
Dir::Etc::SourceList "{here}/sources.list";
Dir::Etc::SourceParts "{here}/parts";
APT::Architectures {{ "amd64"; "arm64"; }};
APT::Sandbox::User "root";
"#
    );
    Ok(fs::write(folder.join("apt.conf"), settings)?)
}
