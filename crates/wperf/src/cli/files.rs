//! Writing output files so that they appear whole or not at all.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use tempfile::NamedTempFile;

/// The reader of standard output has gone away.
#[derive(Debug, thiserror::Error)]
#[error("standard output was closed")]
pub struct ClosedPipe;

/// Whether `path` is `-`, which stands for standard input or output.
pub fn is_standard_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Fails if [`write_whole`] would, and changes nothing.
pub fn check_writable(path: &Path) -> Result<()> {
    if is_standard_stream(path) || is_device(path) {
        return Ok(());
    }
    draft_for(&real_path(path)).map(drop)
}

/// Writes to `path`, or to standard output for `-`. After a failure the old file is as it was.
pub fn write_whole(
    path: &Path,
    write: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>,
) -> Result<()> {
    let fill = |out: &mut (dyn Write + Send)| -> Result<()> {
        let mut out = BufWriter::with_capacity(1 << 16, out);
        write(&mut out)?;
        Ok(out.flush()?)
    };
    let cannot_write = || format!("cannot write '{}'", path.display());
    if is_standard_stream(path) {
        let mut stdout = WatchedStdout { closed: false };
        let result = fill(&mut stdout);
        return if stdout.closed { Err(ClosedPipe.into()) } else { result };
    }
    if is_device(path) {
        let mut device = OpenOptions::new().append(true).open(path).with_context(cannot_write)?;
        return fill(&mut device).with_context(cannot_write);
    }
    let path = real_path(path);
    let mut draft = draft_for(&path)?;
    if let Ok(old) = fs::metadata(&path) {
        draft.as_file().set_permissions(old.permissions()).with_context(cannot_write)?;
    }
    fill(draft.as_file_mut()).with_context(cannot_write)?;
    draft.persist(&path).map_err(|failure| failure.error).with_context(cannot_write)?;
    Ok(())
}

/// Fails if [`create_recording`] would, and changes nothing.
pub fn check_recording_path(path: &Path) -> Result<()> {
    if is_standard_stream(path) {
        bail!("a recording needs a file; name one with --data, and `export -o -` can stream it");
    }
    check_writable(path)
}

/// Creates a recording that only its owner can read. An existing file is kept as `FILE.old`.
pub fn create_recording(path: &Path) -> Result<File> {
    let mut options = OpenOptions::new();
    options.write(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    if !is_device(path) {
        options.create_new(true);
        if path.symlink_metadata().is_ok() {
            let old = path.with_added_extension("old");
            fs::rename(path, &old).with_context(|| {
                format!("cannot keep '{}' as '{}'", path.display(), old.display())
            })?;
        }
    }
    options.open(path).with_context(|| {
        format!("cannot create '{}' (name another place with --data)", path.display())
    })
}

/// Pipes and devices are written in place, since renaming over one would destroy it.
fn is_device(path: &Path) -> bool {
    path.starts_with("/dev/fd")
        || ["/dev/stdout", "/dev/stderr"].map(Path::new).contains(&path)
        || fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// Follows links, so that a link to the output stays a link.
fn real_path(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.into())
}

/// A temporary file in the same folder, so that renaming it is atomic.
fn draft_for(path: &Path) -> Result<NamedTempFile> {
    if path.is_dir() {
        bail!("cannot write '{}': it is a folder; name a file", path.display());
    }
    let folder = path.parent().filter(|folder| folder != &Path::new("")).unwrap_or(Path::new("."));
    // `make_in` gives the file the usual permissions, and our error the plain cause.
    let create = |draft: &Path| File::create_new(draft);
    tempfile::Builder::new().prefix(".wperf-").make_in(folder, create).with_context(|| {
        format!("cannot write '{}' (choose a folder that exists and is writable)", path.display())
    })
}

/// Notes a closed pipe, however the error is wrapped on its way up.
struct WatchedStdout {
    closed: bool,
}

impl WatchedStdout {
    fn watch<T>(&mut self, result: io::Result<T>) -> io::Result<T> {
        result.inspect_err(|error| self.closed |= error.kind() == io::ErrorKind::BrokenPipe)
    }
}

impl Write for WatchedStdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.watch(io::stdout().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.watch(io::stdout().flush())
    }
}
