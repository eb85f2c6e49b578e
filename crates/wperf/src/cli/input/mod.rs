//! Reading saved files of every supported kind, which are told apart by their content.

mod bytes;

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use wperf_profile::{Profile, SampleSink, format};
use wperf_symbols::Locator;

use self::bytes::Bytes;

/// The recording that is written, and read, when no file is named.
pub const DEFAULT_FILE: &str = "wperf.data";

/// What importers need besides the file.
#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// Finds the unwind tables for copies of stacks.
    pub locator: &'a Locator,
    /// The program that a bare SPE buffer was recorded from: `--pe_file`.
    pub pe_file: Option<&'a Path>,
    /// How far from its stated address that program was loaded: `--runtime-delta`.
    pub runtime_delta: Option<u64>,
    /// Whether callers are wanted. Without them an importer need not unwind.
    pub callers: bool,
}

/// Reads `paths` into one profile, passing its samples to `sink`. `-` is standard input, and no
/// path at all is [`DEFAULT_FILE`]. The profile may still grow while samples are passed.
pub fn load(paths: &[PathBuf], options: Options, sink: &mut dyn SampleSink) -> Result<Profile> {
    match paths {
        [] => load_one(Path::new(DEFAULT_FILE), options, sink),
        [path] => load_one(path, options, sink),
        _ => bail!("name one file"),
    }
}

fn load_one(path: &Path, _: Options, sink: &mut dyn SampleSink) -> Result<Profile> {
    let bytes = Bytes::open(path)?;
    format::read(&bytes, sink).with_context(|| format!("cannot read {}", bytes::describe(path)))
}
