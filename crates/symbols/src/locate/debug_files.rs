//! Finds the files that hold a binary's DWARF.

use std::path::{Path, PathBuf};

use object::Object;
use wperf_profile::path::{from_bytes, from_os, to_os};
use wperf_profile::symbols::Problem;
use wperf_profile::{Identity, IndexSort};

use super::{FirstRejection, Locator, RecordedModule, by_build_id};
use crate::binary::{Binary, same_build};
use crate::paths;
use crate::problem;

const DEBUG_FOLDER: &str = "usr/lib/debug";

impl Locator {
    /// A file of the same build as `binary` that has DWARF, or else a symbol table. It is checked
    /// by its build ID, or by the checksum in the binary's debug link.
    pub(crate) fn debug_file(
        &self,
        recorded: RecordedModule<'_>,
        binary: &Binary,
    ) -> Result<Binary, Problem> {
        let link = binary.object().gnu_debuglink().ok().flatten();
        let link_name = link.map(|(name, _)| from_bytes(name));
        let is_same = |file: &Binary| match binary.identity {
            Identity::BuildId(_) => file.identity == binary.identity,
            _ => link.is_some_and(|(_, checksum)| crc32fast::hash(file.bytes()) == checksum),
        };
        let is_of_use = |file: &Binary| file.has_dwarf() || file.has_symbol_table();
        let mut rejection = FirstRejection::default();
        let mut names_only = None;
        for path in
            self.debug_candidates(recorded, &binary.identity, &binary.path, link_name.as_deref())
        {
            let is_linked = path.file_name().map(|name| from_os(name.as_ref())) == link_name;
            match Binary::open(&path) {
                Ok(file) if !is_of_use(&file) => {}
                Ok(file) if is_same(&file) && file.has_dwarf() => return Ok(file),
                Ok(file) if is_same(&file) => names_only = names_only.or(Some(file)),
                Ok(_) if is_linked && path != binary.path => {
                    rejection.note::<()>(&path, "is of another build");
                }
                Err(error) if is_linked && path.is_file() => {
                    rejection.note::<()>(&path, error);
                }
                _ => {}
            }
        }
        let downloaded = self.download_elf(&binary.identity, "debuginfo", is_of_use);
        downloaded.or(names_only).ok_or_else(|| match rejection.0 {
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

    /// The debug file of a module whose binary was not found.
    pub(crate) fn debug_file_alone(&self, recorded: RecordedModule<'_>) -> Option<Binary> {
        let RecordedModule { module, .. } = recorded;
        let is_of_use = |file: &Binary| file.has_dwarf() || file.has_symbol_table();
        let path = paths::local(&module.path).filter(|_| !paths::is_remote(&module.path));
        let candidates =
            self.debug_candidates(recorded, &module.identity, &path.unwrap_or_default(), None);
        let mut local = candidates.iter().filter_map(|path| Binary::open(path).ok());
        let found = local.find(|it| same_build(&module.identity, &it.identity) && is_of_use(it));
        found.or_else(|| self.download_elf(&module.identity, "debuginfo", is_of_use))
    }

    fn debug_candidates(
        &self,
        recorded: RecordedModule<'_>,
        identity: &Identity,
        binary: &Path,
        link: Option<&str>,
    ) -> Vec<PathBuf> {
        let (search, path) = (self.search(), &recorded.module.path);
        let suffixed = ["debug", "dbg"].map(|it| format!("{}.{it}", recorded.module.name()));
        let names = || {
            link.into_iter()
                .chain(suffixed.iter().map(String::as_str))
                .filter(|it| paths::is_plain_name(it))
        };
        let mut candidates = search.files.clone();
        let mut folders = Vec::new();
        for root in &search.folders {
            candidates.extend(by_build_id(root, identity, ".debug"));
            // A copy that is not stripped.
            candidates.extend([paths::under(root, path), paths::named_in(root, path)]);
            folders.push(root.clone());
        }
        for root in self.roots() {
            let debug = root.join(DEBUG_FOLDER);
            candidates.extend(by_build_id(&debug, identity, ".debug"));
            folders.extend(paths::under(&debug, path).parent().map(Path::to_owned));
        }
        folders.extend(binary.parent().into_iter().flat_map(|it| [it.into(), it.join(".debug")]));
        candidates
            .extend(folders.iter().flat_map(|folder| names().map(|name| folder.join(to_os(name)))));
        for kind in ["debug", "elf"] {
            candidates.extend(self.in_build_id_caches(identity, kind));
        }
        candidates
    }

    /// The file that `dwz` moved the shared part of `file`'s DWARF to, if it did.
    pub(crate) fn supplement(&self, file: &Binary) -> Result<Option<Binary>, Problem> {
        let Some((name, id)) = supplement_link(file) else { return Ok(None) };
        let identity = Identity::BuildId(id.clone());
        // A relative name starts from the file itself, not from a link to it.
        let real = file.path.canonicalize().unwrap_or_else(|_| file.path.clone());
        let beside = real.parent().filter(|_| !paths::is_remote(&name));
        let mut candidates: Vec<_> =
            beside.map(|folder| folder.join(to_os(&name))).into_iter().collect();
        candidates.extend(beside.map(|folder| paths::named_in(folder, &name)));
        for folder in &self.search().folders {
            candidates.extend([paths::under(folder, &name), paths::named_in(folder, &name)]);
        }
        candidates.extend(
            self.roots().flat_map(|it| by_build_id(&it.join(DEBUG_FOLDER), &identity, ".debug")),
        );
        let is_same = |file: &Binary| {
            same_build(&identity, &file.identity) || debug_sup(file).is_some_and(|own| own.1 == id)
        };
        let mut local = candidates.iter().filter_map(|path| Binary::open(path).ok());
        let found =
            local.find(is_same).or_else(|| self.download_elf(&identity, "debuginfo", |_| true));
        found.map(Some).ok_or_else(|| {
            let reason =
                format!("a part of its debug information is in {name}, which was not found");
            problem(reason, "give that file's folder with --symbol-path")
        })
    }

    /// The `.dwp` packages that may hold the split DWARF of a module. Units carry their own IDs.
    /// `files` are the binary, and the file that has the skeleton units.
    pub(crate) fn packages(
        &self,
        recorded: RecordedModule<'_>,
        files: [&Binary; 2],
    ) -> Vec<Binary> {
        let name = format!("{}.dwp", recorded.module.path);
        let mut candidates = self.search().files.clone();
        for file in with_link_targets(files) {
            candidates.extend([file.with_added_extension("dwp"), file.with_extension("dwp")]);
            candidates.extend(file.parent().map(|folder| paths::named_exactly_in(folder, &name)));
        }
        for folder in &self.search().folders {
            candidates.extend([paths::under(folder, &name), paths::named_in(folder, &name)]);
        }
        candidates.extend(self.roots().map(|root| paths::under(&root.join(DEBUG_FOLDER), &name)));
        candidates.index_sort();
        candidates.dedup();
        let opened = candidates.iter().filter_map(|path| Binary::open(path).ok());
        opened.filter(|file| file.object().section_by_name(".debug_cu_index").is_some()).collect()
    }

    /// Where the `.dwo` file that was compiled to `path` may be.
    pub(crate) fn dwo_candidates(&self, files: [&Binary; 2], path: &str) -> Vec<PathBuf> {
        let mut candidates = Vec::from_iter((!paths::is_remote(path)).then(|| to_os(path).into()));
        let files = with_link_targets(files);
        let folders = self.search().folders.iter().map(PathBuf::as_path);
        for folder in files.iter().filter_map(|file| file.parent()).chain(folders) {
            candidates.extend([paths::under(folder, path), paths::named_in(folder, path)]);
        }
        candidates
    }

    /// The user's folders as sysroots, then this machine's own root.
    fn roots(&self) -> impl Iterator<Item = &Path> {
        self.search().folders.iter().map(PathBuf::as_path).chain([Path::new("/")])
    }
}

/// The paths of `files`, and what they lead to: the entries of a `.build-id` tree are links.
fn with_link_targets(files: [&Binary; 2]) -> Vec<PathBuf> {
    let paths = files.into_iter().flat_map(|it| [Ok(it.path.clone()), it.path.canonicalize()]);
    paths.flatten().collect()
}

/// The name and the ID of the supplement of `file`, in GNU's form or in DWARF 5's.
fn supplement_link(file: &Binary) -> Option<(String, Vec<u8>)> {
    match file.object().gnu_debugaltlink() {
        Ok(Some((name, id))) => Some((from_bytes(name).into_owned(), id.to_vec())),
        _ => debug_sup(file).filter(|(name, _)| !name.is_empty()),
    }
}

/// `.debug_sup` holds a version, a flag, a name, and a checksum with its length.
fn debug_sup(file: &Binary) -> Option<(String, Vec<u8>)> {
    let section = file.section_data(".debug_sup").ok()?;
    let fields = section.get(3..)?;
    let (name, rest) = fields.split_at(memchr::memchr(0, fields)?);
    Some((from_bytes(name).into_owned(), rest.get(2..)?.to_vec()))
}
