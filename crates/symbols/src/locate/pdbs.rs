//! Finds the PDB of a module.

use std::path::{Path, PathBuf};

use object::Object;
use wperf_profile::symbols::Problem;

use super::{Locator, Refusal, Subject, paths};
use crate::binary::Binary;
use crate::pdb::Pdb;
use crate::{host, problem};

impl Locator {
    /// The PDB whose GUID and age are those of `binary`, or of the module if that was not found.
    pub(crate) fn pdb(
        &self,
        subject: Subject<'_>,
        binary: Option<&Binary>,
    ) -> Result<Pdb, Problem> {
        let identity = binary.map_or(&subject.module.identity, |binary| &binary.identity);
        let linked = binary.and_then(|binary| {
            Some(String::from_utf8_lossy(binary.object().pdb_info().ok()??.path()).into_owned())
        });
        let module_name = subject.module.name();
        let stem = module_name.rsplit_once('.').map_or(module_name, |(stem, _)| stem);
        let usual_name = format!("{stem}.pdb");
        let name = linked.as_deref().map_or(&*usual_name, paths::name);

        let mut refusal = Refusal::default();
        let mut check = |path: &Path| match Pdb::open(path) {
            Ok(pdb) if pdb.identity == *identity => Some(pdb),
            _ if !path.is_file() || !is_named(path, [name, &usual_name]) => None,
            Ok(pdb) => refusal
                .note(path, format!("is of another build ({}, not {identity})", pdb.identity)),
            Err(error) => refusal.note(path, error),
        };
        let mut places = self.search().files.clone();
        let own =
            binary.map(|binary| &*binary.path).or_else(|| reachable(subject, &subject.module.path));
        let folders = self.search().folders.iter().chain(&self.search().servers.stores);
        for folder in own.and_then(Path::parent).into_iter().chain(folders.map(PathBuf::as_path)) {
            places.extend([name, &usual_name].map(|name| paths::named_in(folder, name)));
            places.extend(
                paths::under(folder, &subject.module.path)
                    .parent()
                    .map(|it| paths::named_in(it, name)),
            );
            places.extend(linked.as_deref().map(|path| paths::under(folder, path)));
            if paths::is_plain_name(name) {
                places.push(paths::descend(
                    folder,
                    [name, &identity.to_string(), name].into_iter(),
                    true,
                ));
            }
        }
        places.extend(
            linked.as_deref().and_then(|path| reachable(subject, path)).map(Path::to_owned),
        );
        let found = places.iter().find_map(|path| check(path));
        found.or_else(|| self.download_pdb(name, identity)).ok_or_else(|| match refusal.0 {
            Some(reason) => problem(reason, "give the PDB of this build with --pdb_file"),
            None => problem(
                format!("{name} ({identity}) was not found"),
                "give it with --pdb_file or --symbol-path, or set _NT_SYMBOL_PATH",
            ),
        })
    }
}

fn is_named(path: &Path, names: [&str; 2]) -> bool {
    let own = path.file_name().unwrap_or_default().to_string_lossy();
    names.iter().any(|name| paths::same_but_for_case(&own, name))
}

/// Another machine's recording does not get to choose which servers this one signs in to.
fn reachable<'a>(subject: Subject<'_>, path: &'a str) -> Option<&'a Path> {
    paths::local(path).filter(|_| !paths::is_remote(path) || host::is_this_machine(subject.run))
}
