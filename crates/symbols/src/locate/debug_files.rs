//! Finds the files that hold a binary's DWARF.

use std::path::{Path, PathBuf};

use object::Object;
use wperf_profile::Identity;
use wperf_profile::symbols::Problem;

use super::{Locator, Refusal, Subject, by_build_id, paths};
use crate::binary::{Binary, same_build};
use crate::problem;

const DEBUG_FOLDER: &str = "usr/lib/debug";

impl Locator {
    /// A file of the same build as `binary` that has DWARF, or else a symbol table. It is checked
    /// by its build ID, or by the checksum in the binary's debug link.
    pub(crate) fn debug_file(
        &self,
        subject: Subject<'_>,
        binary: &Binary,
    ) -> Result<Binary, Problem> {
        let link = binary.object().gnu_debuglink().ok().flatten();
        let link_name = link.map(|(name, _)| String::from_utf8_lossy(name));
        let is_same = |file: &Binary| match binary.identity {
            Identity::BuildId(_) => file.identity == binary.identity,
            _ => link.is_some_and(|(_, checksum)| crc32fast::hash(file.bytes()) == checksum),
        };
        let is_of_use = |file: &Binary| file.has_dwarf() || file.has_symbol_table();
        let mut refusal = Refusal::default();
        let mut names_only = None;
        for path in self.debug_places(subject, binary, link_name.as_deref()) {
            let is_linked = path.file_name().and_then(|name| name.to_str()) == link_name.as_deref();
            match Binary::open(&path) {
                Ok(file) if !is_of_use(&file) => {}
                Ok(file) if is_same(&file) && file.has_dwarf() => return Ok(file),
                Ok(file) if is_same(&file) => names_only = names_only.or(Some(file)),
                Ok(_) if is_linked && path != binary.path => {
                    refusal.note::<()>(&path, "is of another build");
                }
                Err(error) if is_linked && path.is_file() => drop(refusal.note::<()>(&path, error)),
                _ => {}
            }
        }
        let downloaded = self.download_elf(&binary.identity, "debuginfo", is_of_use);
        downloaded.or(names_only).ok_or_else(|| match refusal.0 {
            Some(reason) => problem(reason, "give the debug file of this build with --symbol-path"),
            None if binary.has_symbol_table() => problem(
                "it has no debug information",
                "build it with -g, install its debug package, or set DEBUGINFOD_URLS",
            ),
            None => problem(
                "it is stripped",
                "install its debug package, give its debug file with --symbol-path, or set \
                 DEBUGINFOD_URLS",
            ),
        })
    }

    fn debug_places(
        &self,
        subject: Subject<'_>,
        binary: &Binary,
        link: Option<&str>,
    ) -> Vec<PathBuf> {
        let (search, path) = (self.search(), &subject.module.path);
        let suffixed = format!("{}.debug", subject.module.name());
        let names = || link.into_iter().chain([&*suffixed]).filter(|it| paths::is_plain_name(it));
        let mut places = search.files.clone();
        let mut folders = Vec::new();
        for root in &search.folders {
            places.extend(by_build_id(root, &binary.identity, ".debug"));
            // A copy that is not stripped.
            places.extend([paths::under(root, path), paths::named_in(root, path)]);
            folders.push(root.clone());
        }
        for root in self.roots() {
            let debug = root.join(DEBUG_FOLDER);
            places.extend(by_build_id(&debug, &binary.identity, ".debug"));
            folders.extend(paths::under(&debug, path).parent().map(Path::to_owned));
        }
        folders
            .extend(binary.path.parent().into_iter().flat_map(|it| [it.into(), it.join(".debug")]));
        places.extend(folders.iter().flat_map(|folder| names().map(|name| folder.join(name))));
        for kind in ["debug", "elf"] {
            places.extend(self.in_build_id_caches(&binary.identity, kind));
        }
        places
    }

    /// The file that `dwz` moved the shared part of `file`'s DWARF to, if it did.
    pub(crate) fn supplement(&self, file: &Binary) -> Result<Option<Binary>, Problem> {
        let Some((name, id)) = supplement_link(file) else { return Ok(None) };
        let identity = Identity::BuildId(id.clone());
        // A relative name starts from the file itself, not from a link to it.
        let real = file.path.canonicalize().unwrap_or_else(|_| file.path.clone());
        let beside = real.parent().filter(|_| !paths::is_remote(&name));
        let mut places: Vec<_> = beside.map(|folder| folder.join(&name)).into_iter().collect();
        places.extend(beside.map(|folder| paths::named_in(folder, &name)));
        for folder in &self.search().folders {
            places.extend([paths::under(folder, &name), paths::named_in(folder, &name)]);
        }
        places.extend(
            self.roots().flat_map(|it| by_build_id(&it.join(DEBUG_FOLDER), &identity, ".debug")),
        );
        let is_same = |file: &Binary| {
            same_build(&identity, &file.identity) || debug_sup(file).is_some_and(|own| own.1 == id)
        };
        let mut local = places.iter().filter_map(|path| Binary::open(path).ok());
        let found =
            local.find(is_same).or_else(|| self.download_elf(&identity, "debuginfo", |_| true));
        found.map(Some).ok_or_else(|| {
            let reason =
                format!("a part of its debug information is in {name}, which was not found");
            problem(reason, "give that file's folder with --symbol-path")
        })
    }

    /// The `.dwp` packages that may hold the split DWARF of a module. Units carry their own IDs.
    pub(crate) fn packages(&self, subject: Subject<'_>, binary: &Binary) -> Vec<Binary> {
        let name = format!("{}.dwp", subject.module.path);
        let mut places = vec![binary.path.with_added_extension("dwp")];
        for folder in &self.search().folders {
            places.extend([paths::under(folder, &name), paths::named_in(folder, &name)]);
        }
        places.iter().filter_map(|path| Binary::open(path).ok()).collect()
    }

    /// Where the `.dwo` file that was compiled to `path` may be.
    pub(crate) fn dwo_places(&self, binary: &Binary, path: &str) -> Vec<PathBuf> {
        let mut places: Vec<PathBuf> = Vec::new();
        places.extend((!paths::is_remote(path)).then(|| path.into()));
        let folders = self.search().folders.iter().map(PathBuf::as_path);
        for folder in binary.path.parent().into_iter().chain(folders) {
            places.extend([paths::under(folder, path), paths::named_in(folder, path)]);
        }
        places
    }

    /// The user's folders as sysroots, then this machine's own root.
    fn roots(&self) -> impl Iterator<Item = &Path> {
        self.search().folders.iter().map(PathBuf::as_path).chain([Path::new("/")])
    }
}

/// The name and the ID of the supplement of `file`, in GNU's form or in DWARF 5's.
fn supplement_link(file: &Binary) -> Option<(String, Vec<u8>)> {
    match file.object().gnu_debugaltlink() {
        Ok(Some((name, id))) => Some((String::from_utf8_lossy(name).into_owned(), id.to_vec())),
        _ => debug_sup(file).filter(|(name, _)| !name.is_empty()),
    }
}

/// `.debug_sup` holds a version, a flag, a name, and a checksum with its length.
fn debug_sup(file: &Binary) -> Option<(String, Vec<u8>)> {
    let section = file.section_data(".debug_sup").ok()?;
    let fields = section.get(3..)?;
    let (name, rest) = fields.split_at(memchr::memchr(0, fields)?);
    Some((String::from_utf8_lossy(name).into_owned(), rest.get(2..)?.to_vec()))
}
