//! Finds source files, and checks that they are the ones that were compiled.

use std::io::Read;
use std::path::{Path, PathBuf};

use md5::{Digest, Md5};
use sha1::Sha1;
use sha2::Sha256;
use wperf_profile::path::to_os;
use wperf_profile::symbols::{Problem, SourceFile, SourceHash};
use wperf_profile::{ModuleSymbols, text};

use crate::binary::open_regular;
use crate::lines::Tables;
use crate::paths;
use crate::problem;
use crate::source_check::KnownLines;
use crate::time;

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
pub struct SourceText {
    /// Where it was found.
    pub path: PathBuf,
    /// Its text, in which every line ends in `\n`.
    pub text: String,
}

/// Why a source file is not shown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NoSourceText {
    /// The reason and the remedy.
    pub problem: Problem,
    /// Whether the file is known to differ from the one that was compiled.
    pub is_edited: bool,
}

impl SourceText {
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

    /// Where `--source-map` puts the file that was compiled at `path`, and whether that is inside
    /// the folder that the user gave.
    fn mapped(&self, path: &str) -> impl Iterator<Item = (PathBuf, bool)> {
        self.maps.iter().filter_map(move |(from, to)| {
            let any_case = paths::is_windows(path);
            let same = |a: &str, b: &str| a == b || (any_case && paths::same_but_for_case(a, b));
            let (prefix, parts) = (paths::components(from), paths::components(path));
            let (start, rest) = parts.split_at_checked(prefix.len())?;
            let matches = paths::is_absolute(from) == paths::is_absolute(path)
                && prefix.iter().zip(start).all(|(a, b)| same(a, b));
            let is_inside =
                !rest.iter().any(|part| *part == ".." || (cfg!(windows) && part.contains(':')));
            matches.then(|| (paths::descend(to, rest.iter().copied(), any_case), is_inside))
        })
    }

    /// The text of `file`, if it is here and is the text that was compiled. A profile can name any
    /// path, so a file is read only if there is a hash to check it by, or the user has mapped it.
    pub fn find(&self, file: &SourceFile) -> Result<SourceText, NoSourceText> {
        let SourceFile { path, hash } = file;
        let digest = hash.as_ref().filter(|hash| **hash != SourceHash::Outdated);
        let may_be_here = paths::local(path).is_some() || !paths::is_absolute(path);
        let own = (digest.is_some() && may_be_here && !paths::is_remote(path))
            .then(|| to_os(path).into());
        let mapped = self.mapped(path).filter(|(_, is_inside)| *is_inside || digest.is_some());
        let (mut edited, mut was_sought) = (None, false);
        for path in mapped.map(|(path, _)| path).chain(own) {
            was_sought = true;
            let Some(bytes) = read(&path) else { continue };
            if digest.is_none_or(|digest| has_hash(&bytes, digest)) {
                let text = text::decode(&bytes).replace("\r\n", "\n").replace('\r', "\n");
                return Ok(SourceText { path, text });
            }
            edited.get_or_insert(path);
        }
        let map = match paths::components(path).iter().take_while(|part| **part == "..").count() {
            _ if paths::is_absolute(path) => "--source-map FROM=TO".to_owned(),
            0 => "--source-map .=FOLDER".to_owned(),
            parents => format!("--source-map {}=FOLDER", vec![".."; parents].join("/")),
        };
        let give_it = format!("give the version that was built with {map}");
        let is_edited = edited.is_some() || (*hash == Some(SourceHash::Outdated) && !was_sought);
        let problem = match (edited, hash) {
            (Some(path), _) => {
                problem(format!("{} is not the text that was compiled", path.display()), give_it)
            }
            (None, Some(SourceHash::Outdated)) if !was_sought => problem(
                format!(
                    "{path} is newer than the binary, by its text, name or permissions, or does not \
                     fit its code"
                ),
                give_it,
            ),
            (None, None) if !was_sought && paths::local(path).is_some() => problem(
                format!("the profile has no hash to check {path} by, so it was not read"),
                give_it,
            ),
            _ => problem(format!("{path} was not found"), format!("say where it is with {map}")),
        };
        Err(NoSourceText { problem, is_edited })
    }
}

/// Takes the hash of a file that the compiler gave none for, unless it was edited after `built`.
pub fn hash_unless_edited(path: &str, built: Option<u64>) -> Option<SourceHash> {
    let bytes = read_unless_edited(path, built, true)?;
    Some(bytes.map_or(SourceHash::Outdated, |bytes| SourceHash::Md5(Md5::digest(bytes).into())))
}

/// Withdraws the hash of each of a runtime's files that does not fit the lines which it ran, as
/// when they are those of a transpiled copy.
pub fn check_scripts(symbols: &mut ModuleSymbols) {
    let known = KnownLines::of_files(symbols, &Tables::default());
    for (SourceFile { path, hash }, known) in symbols.files.iter_mut().zip(known) {
        let path = to_os(path);
        let is_hashed = hash.as_ref().filter(|hash| **hash != SourceHash::Outdated);
        let bytes = is_hashed.and_then(|hash| read(&path).filter(|bytes| has_hash(bytes, hash)));
        if bytes.is_some_and(|bytes| !known.fit(&path, &text::decode(&bytes))) {
            *hash = Some(SourceHash::Outdated);
        }
    }
}

/// Like [`hash_unless_edited`], for a source that fits what a binary makes `known` of its lines. If
/// the binary `is_in_place`, so were its sources, and an older file that has come since is another.
pub(crate) fn hash_if_compiled(
    path: &str,
    built: Option<u64>,
    is_in_place: bool,
    known: &KnownLines,
) -> Option<SourceHash> {
    // A relative path may be of any folder, so the file here can only raise a doubt.
    if !paths::is_absolute(path) {
        let written = time::nanoseconds(to_os(path).metadata().ok()?.modified());
        return (written? > built?).then_some(SourceHash::Outdated);
    }
    let Some(bytes) = read_unless_edited(path, built, is_in_place)? else {
        return Some(SourceHash::Outdated);
    };
    let (path, text) = (to_os(path), text::decode(&bytes));
    let fits = known.is_source(&path, &text).then(|| known.fit(&path, &text))?;
    Some(if fits { SourceHash::Md5(Md5::digest(&bytes).into()) } else { SourceHash::Outdated })
}

/// `None` if the file cannot be read, and `Some(None)` if it was edited after `built`.
fn read_unless_edited(
    path: &str,
    built: Option<u64>,
    is_in_place: bool,
) -> Option<Option<Vec<u8>>> {
    let path = paths::local(path).filter(|_| !paths::is_remote(path))?;
    let file = path.metadata().ok()?;
    let changed = time::changed(&file).filter(|_| is_in_place);
    if time::nanoseconds(file.modified()).max(changed)? > built? {
        return Some(None);
    }
    read(&path).map(Some)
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
    // Text with no mark is hashed as it is, whatever its encoding.
    let is_marked = matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0xef, 0xbb, 0xbf, ..]);
    let decoded = is_marked.then(|| text::decode(bytes));
    let plain = decoded.as_deref().map_or(bytes, str::as_bytes);
    let lines = plain.split(|&byte| byte == b'\n');
    let lines: Vec<_> = lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line)).collect();
    [&b"\n"[..], b"\r\n"]
        .iter()
        .map(|ending| lines.join(*ending))
        .any(|saved| matches(&saved) || matches(&[BYTE_ORDER_MARK, &saved].concat()))
}
