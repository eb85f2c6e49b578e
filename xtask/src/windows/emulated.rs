//! The ARM64 build, under an arm64 Wine inside an emulated Linux machine.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::link::ARM64;
use crate::arm::guest::Guest;
use crate::toolchain::{self, Suite, program, run};

/// A prefix of links stands in for `wineboot`, which takes minutes under emulation.
const START_WINE: &str = r#"
prefix=/tmp/.wine system=/tmp/.wine/drive_c/windows/system32
mkdir -p $system $prefix/dosdevices /run
echo disable >$prefix/.update-timestamp
ln -s ../drive_c $prefix/dosdevices/c:
ln -s / $prefix/dosdevices/z:
ln -s /usr/lib/aarch64-linux-gnu/wine/aarch64-windows/* $system/
USER=root /usr/lib/wine/wineserver64 -p"#;

const WPERF: &str = "USER=root WINEDEBUG=-all WINEDLLOVERRIDES=winedbg.exe= timeout 300 /usr/lib/wine/wine64 /wperf.exe";

pub fn check(wperf: &Path) -> Result<()> {
    let guest = Guest::new(toolchain::target_folder().join("windows-guest"))?;
    let wine = toolchain::tool_folder("wine-arm64", |folder| {
        let packages = ["wine64:arm64", "libwine:arm64", "libunwind8:arm64", "liblzma5:arm64"];
        toolchain::debian_unpack(Suite::Stable, &packages, folder)
    })?;
    run(Command::new("cp").arg("-aT").arg(wine).arg(guest.path("")))?;
    run(Command::new("cp").args(["-a", "/usr/share/wine"]).arg(guest.path("usr/share")))?;
    fs::copy(wperf, guest.path("wperf.exe"))?;
    ARM64.copy_shim_to(&guest.path(""))?;
    let mut link = Command::new(program("lld-link")?);
    link.args(["/debug", "/nodefaultlib", "/entry:start", "/subsystem:console"]);
    run(link.arg(ARM64.compile("spin.c", &guest.path(""))?).current_dir(guest.path("")))?;

    let record = format!("{WPERF} record -g -c 1 --timeout 15 --annotate -q -- 'Z:\\spin.exe'");
    let analyze = format!("{WPERF} analyze --annotate --json");
    let export = format!("{WPERF} export --format folded -o -");
    let ran = guest.run(&["-smp", "2", "-m", "3072"], &[START_WINE, &record, &analyze, &export])?;
    for step in &ran {
        ensure!(step.status == 0, "exit {}:\n{}{}", step.status, step.stdout, step.stderr);
    }
    let (document, stacks): (Value, _) = (serde_json::from_str(&ran[2].stdout)?, &ran[3].stdout);
    let event = &document["sampling"]["events"][0];
    let (top, line) = (&event["samples"][0], &event["annotate"][0]["source_code"][0]);
    println!("{top}\n{line}\n{stacks}");
    ensure!(top["symbol"] == "hot" && line["line_number"] == 6, "the loop in `hot` is not on top");
    ensure!(stacks.contains("outer;hot "), "`hot` has lost its caller");
    Ok(())
}
