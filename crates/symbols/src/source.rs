//! Finds source files, and checks that they are the ones that were compiled.

use std::borrow::Cow;
use std::io::Read;
use std::path::{Path, PathBuf};

use md5::{Digest, Md5};
use sha1::Sha1;
use sha2::Sha256;
use wperf_profile::symbols::{Problem, SourceFile, SourceHash};
use wperf_profile::text;

use crate::binary::open_regular;
use crate::locate::paths;
use crate::{host, problem};

/// Six times SQLite's amalgamation.
const MAX_SIZE: u64 = 64 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Finds source files.
#[derive(Clone, Debug, Default)]
pub struct SourceFinder {
    maps: Vec<(String, PathBuf)>,
}

/// The text of a source file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    /// Where it was found.
    pub path: PathBuf,
    /// Its text, in which every line ends in `\n`.
    pub text: String,
}

impl Source {
    /// The line with this number, from 1, without its ending.
    pub fn line(&self, number: u32) -> Option<&str> {
        self.text.lines().nth((number as usize).checked_sub(1)?)
    }
}

impl SourceFinder {
    /// A finder that also looks under the second of each pair for what was compiled under the
    /// first. `.` stands for every relative path.
    pub fn new(maps: Vec<(String, PathBuf)>) -> Self {
        Self { maps }
    }

    /// Where `--source-map` puts the file that was compiled at `path`.
    pub fn mapped(&self, path: &str) -> impl Iterator<Item = PathBuf> {
        self.maps.iter().filter_map(move |(from, to)| {
            let any_case = paths::is_windows(path);
            let same = |a: &str, b: &str| a == b || (any_case && paths::same_but_for_case(a, b));
            let (prefix, parts) = (paths::components(from), paths::components(path));
            let (start, rest) = parts.split_at_checked(prefix.len())?;
            let matches = paths::is_absolute(from) == paths::is_absolute(path)
                && prefix.iter().zip(start).all(|(a, b)| same(a, b));
            matches.then(|| paths::descend(to, rest.iter().copied(), any_case))
        })
    }

    /// The text of `file`, if it is here and is the text that was compiled.
    pub fn find(&self, file: &SourceFile) -> Result<Source, Problem> {
        // With no hash to check, a relative path may well name a file of another project.
        let may_be_here = paths::local(&file.path).is_some()
            || (!paths::is_absolute(&file.path) && file.hash.is_some());
        let own = (may_be_here && !paths::is_remote(&file.path)).then(|| file.path.clone().into());
        let mapped = self.mapped(&file.path).map(|path| (path, true));
        let mut refused = None;
        for (path, by_user) in mapped.chain(own.map(|path| (path, false))) {
            let Some(bytes) = read(&path) else { continue };
            let objection = match &file.hash {
                Some(SourceHash::Outdated) if !by_user => "is newer than the binary",
                Some(SourceHash::Outdated) | None => "",
                Some(hash) if has_hash(&bytes, hash) => "",
                Some(_) => "is not the text that was compiled",
            };
            if objection.is_empty() {
                let text = text::decode(&bytes).replace("\r\n", "\n").replace('\r', "\n");
                return Ok(Source { path, text });
            }
            refused.get_or_insert_with(|| format!("{} {objection}", path.display()));
        }
        Err(match refused {
            Some(reason) => {
                problem(reason, "give the version that was built with --source-map FROM=TO")
            }
            None if paths::is_absolute(&file.path) => problem(
                format!("{} was not found", file.path),
                "say where it is with --source-map FROM=TO",
            ),
            None => problem(
                format!("{} was not found", file.path),
                "say where it is with --source-map .=FOLDER",
            ),
        })
    }
}

/// Pins down the text of a file that the compiler gave no hash for, so that an edit is noticed.
pub fn hash_as_it_is(path: &str, built: Option<u64>) -> Option<SourceHash> {
    let path = paths::local(path).filter(|_| !paths::is_remote(path))?;
    if host::nanoseconds(path.metadata().ok()?.modified())? > built? {
        return Some(SourceHash::Outdated);
    }
    Some(SourceHash::Md5(Md5::digest(read(path)?).into()))
}

fn read(path: &Path) -> Option<Vec<u8>> {
    let file = open_regular(path).ok()?;
    let size = file.metadata().ok().map(|metadata| metadata.len()).filter(|&it| it <= MAX_SIZE)?;
    let mut bytes = Vec::new();
    file.take(size).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// Whether `bytes` have `hash`, as they are or as another checkout would have saved them.
fn has_hash(bytes: &[u8], hash: &SourceHash) -> bool {
    let matches = |bytes: &[u8]| match hash {
        SourceHash::Md5(hash) => Md5::digest(bytes)[..] == *hash,
        SourceHash::Sha1(hash) => Sha1::digest(bytes)[..] == *hash,
        SourceHash::Sha256(hash) => Sha256::digest(bytes)[..] == *hash,
        SourceHash::Outdated => false,
    };
    if matches(bytes) {
        return true;
    }
    let is_utf16 = matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
    let plain: Cow<'_, [u8]> = match is_utf16 {
        true => text::decode(bytes).into_owned().into_bytes().into(),
        false => bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes).into(),
    };
    let lines = plain.split(|&byte| byte == b'\n');
    let lines: Vec<_> = lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line)).collect();
    [&b"\n"[..], b"\r\n"]
        .iter()
        .map(|ending| lines.join(*ending))
        .any(|saved| matches(&saved) || matches(&[BYTE_ORDER_MARK, &saved].concat()))
}
