//! An arm64 Linux guest under qemu, which runs a list of commands and powers off.

use std::fmt::Write as _;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use crate::toolchain::{self, Suite};

/// What Debian's qemu links to. qemu itself is only unpacked, since installing it can remove
/// another version.
const QEMU_LIBRARIES: &str = "libaio1 libbpf1 libcapstone4 libfdt1 libfuse3-3 libglib2.0-0 \
    libibverbs1 libjpeg62-turbo libnuma1 libpixman-1-0 libpmem1 libpng16-16 librdmacm1 libsasl2-2 \
    libslirp0 liburing2 libvdeplug2";
/// Where `libc6-arm64-cross` puts the guest's libraries.
const CROSS_LIBRARIES: &str = "/usr/aarch64-linux-gnu/lib";
/// Sets the parts of the console's text apart.
const MARK: &str = "@@wperf@@";
/// Ends a guest that hangs.
const TIME_LIMIT: &str = "20m";

/// What one command did in the guest.
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// A guest that is being put together.
pub struct Guest {
    qemu: PathBuf,
    kernel: PathBuf,
    folder: PathBuf,
}

impl Guest {
    /// Gets qemu, a kernel and a shell, and begins a root file system in `folder`.
    pub fn new(folder: PathBuf) -> Result<Self> {
        toolchain::apt_install(&QEMU_LIBRARIES.split_whitespace().collect::<Vec<_>>())?;
        toolchain::apt_install(&["cpio", "libc6-arm64-cross", "libgcc-s1-arm64-cross"])?;
        let tools = toolchain::tool_folder("arm-guest", |tools| {
            let kernel = toolchain::debian_dependency("linux-image-cloud-arm64:arm64")?;
            let packages = ["qemu-system-arm", "busybox-static:arm64", &format!("{kernel}:arm64")];
            toolchain::debian_unpack(Suite::Stable, &packages, tools)?;
            let image = kernel.replace("linux-image", "boot/vmlinuz");
            Ok(fs::rename(tools.join(image), tools.join("kernel"))?)
        })?;
        let qemu = tools.join("usr/bin/qemu-system-aarch64");
        let guest = Self { qemu, kernel: tools.join("kernel"), folder };
        toolchain::empty_folder(&guest.folder)?;
        for folder in ["bin", "dev", "lib", "proc", "sys", "tmp"] {
            fs::create_dir_all(guest.path(folder))?;
        }
        fs::copy(tools.join("bin/busybox"), guest.path("bin/busybox"))?;
        for library in ["ld-linux-aarch64.so.1", "libc.so.6", "libm.so.6", "libgcc_s.so.1"] {
            fs::copy(Path::new(CROSS_LIBRARIES).join(library), guest.path("lib").join(library))?;
        }
        Ok(guest)
    }

    /// Where to put a file that the guest is to find at `/relative`.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.join("root").join(relative)
    }

    /// Boots once, and runs each of `commands` in a shell of its own, as root, in `/tmp`.
    /// `machine` holds qemu's options for the memory, cores and clock.
    pub fn run(&self, machine: &[&str], commands: &[&str]) -> Result<Vec<Ran>> {
        fs::write(self.path("init"), init_script(commands))?;
        let pack = "chmod +x init && find . | cpio -o -H newc --quiet >../initrd";
        toolchain::run(Command::new("sh").args(["-c", pack]).current_dir(self.path("")))?;
        let mut qemu = Command::new("timeout");
        qemu.args(["--foreground", TIME_LIMIT]).arg(&self.qemu).stdin(Stdio::null());
        qemu.args(["-M", "virt", "-cpu", "neoverse-n1,pmu=on", "-no-reboot"]);
        qemu.args(["-nographic", "-nic", "none"]).args(machine);
        qemu.arg("-kernel").arg(&self.kernel).arg("-initrd").arg(self.folder.join("initrd"));
        qemu.args(["-append", "console=ttyAMA0 quiet panic=-1"]);
        let console = toolchain::output(&mut qemu)?.replace('\r', "");
        let ran = read_console(&console).with_context(|| format!("the guest said:\n{console}"))?;
        ensure!(ran.len() == commands.len(), "the guest stopped early:\n{console}");
        Ok(ran)
    }
}

fn init_script(commands: &[&str]) -> String {
    let mut script = String::from(
        "#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
export PATH=/bin HOME=/tmp
cd /tmp
",
    );
    for command in commands {
        let _ = writeln!(script, "(\n{command}\n) </dev/null >/stdout 2>/stderr");
        let _ = writeln!(script, "printf {MARK}$?{MARK}; cat /stdout; printf {MARK}; cat /stderr");
    }
    script + &format!("echo {MARK}; poweroff -f\n")
}

fn read_console(console: &str) -> Result<Vec<Ran>> {
    let parts: Vec<&str> = console.split(MARK).collect();
    let [_boot, parts @ .., _shutdown] = &parts[..] else { bail!("it ran nothing") };
    let ran = parts.as_chunks().0.iter().map(|&[status, stdout, stderr]| {
        Ok(Ran { status: status.parse()?, stdout: stdout.into(), stderr: stderr.into() })
    });
    ran.collect()
}
