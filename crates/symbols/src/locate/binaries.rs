//! Finds the binary of a module.

use std::path::{Path, PathBuf};

use wperf_profile::path::{DELETED, from_os, to_os};
use wperf_profile::symbols::Problem;
use wperf_profile::{Arch, Identity, ModuleKind};

use super::{FirstRejection, Locator, RecordedModule, by_build_id};
use crate::binary::{Binary, same_build};
use crate::paths;
use crate::{host, problem};

/// What suggests that a file is the module's, besides its identity.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Evidence {
    /// It has the module's name, where the user said to look.
    User,
    /// It is at the recorded path.
    Recording,
    None,
}

impl Locator {
    /// The binary of a module. Where the module has an identity, the binary has the same.
    pub(crate) fn binary(&self, recorded: RecordedModule<'_>) -> Result<Binary, Problem> {
        let RecordedModule { module, run } = recorded;
        let mut rejection = FirstRejection::default();
        let mut check = |path: &Path, opened: Result<Binary, _>, evidence| match opened {
            Ok(binary) if binary.is_debug_only() => None,
            Ok(binary) => match mismatch(recorded, &binary, evidence) {
                None => Some(binary),
                Some(_) if evidence == Evidence::None => None,
                Some(mismatch) => rejection.note(path, mismatch),
            },
            Err(_) if evidence == Evidence::None || !path.is_file() => None,
            Err(error) => rejection.note(path, error),
        };
        let path = &to_os(&module.path);
        let found = (self.provided(module))
            .and_then(|file| check(path, Binary::from_file(path, &file), Evidence::Recording))
            .or_else(|| running_vdso(recorded))
            .or_else(|| {
                let mut candidates = self.binary_candidates(recorded).into_iter();
                candidates.find_map(|(path, evidence)| check(&path, Binary::open(&path), evidence))
            })
            .or_else(|| {
                self.download_elf(&module.identity, "executable", |it| !it.is_debug_only())
            });
        found.ok_or_else(|| match (rejection.0, &module.identity) {
            (Some(reason), _) => problem(reason, "give the build that was recorded with --symbol-path"),
            (None, Identity::Unknown) if let Some(path) = module.path.strip_suffix(DELETED) => {
                let reason = format!("{path} has changed since it was recorded");
                problem(reason, "give the build that was recorded with --symbol-path or --pe_file")
            }
            (None, Identity::Unknown) if !host::is_this_machine(run) => problem(
                "the recording has no build ID for it, and is not known to come from this machine",
                "give that machine's files with --symbol-path, or `--symbol-path /` if it is this one",
            ),
            (None, Identity::BuildId(_)) => problem(
                format!("no file with build ID {} was found", module.identity),
                "give its folder with --symbol-path, or set DEBUGINFOD_URLS",
            ),
            (None, _) => {
                problem(format!("{} was not found", module.path), "give its folder with --symbol-path")
            }
        })
    }

    /// Whether this user ran `binary` here, so that the paths in it are paths of this machine. Any
    /// other may have come with someone else's recording, and can name whichever file it likes.
    pub(crate) fn ran_here(&self, recorded: RecordedModule<'_>, binary: &Binary) -> bool {
        let RecordedModule { module, run } = recorded;
        // A file that was unpacked at the recorded path is younger than the run.
        let existed = || {
            let metadata = binary.path.metadata().ok()?;
            let created = crate::time::nanoseconds(metadata.created()).or(binary.modified)?;
            Some(run.started.is_some() && !host::is_after(run, created))
        };
        // A bare SPE buffer names no machine, and its binary is only one that the user was given.
        let was_mapped = self.provided(module).is_some() && !run.host.name.is_empty();
        binary.path == to_os(&module.path)
            && (was_mapped || (host::is_this_machine(run) && existed() == Some(true)))
    }

    /// The kernel's image, which is used only if it has the recorded build ID.
    pub(crate) fn vmlinux(
        &self,
        recorded: RecordedModule<'_>,
        look_everywhere: bool,
    ) -> Option<Binary> {
        let (identity, release) = (&recorded.module.identity, &recorded.run.host.os_release);
        let installed = [
            "vmlinux".to_owned(),
            format!("boot/vmlinux-{release}"),
            format!("usr/lib/debug/boot/vmlinux-{release}"),
            format!("usr/lib/debug/lib/modules/{release}/vmlinux"),
            format!("lib/modules/{release}/build/vmlinux"),
        ];
        let system = look_everywhere.then(|| Path::new("/"));
        let roots = self.search().folders.iter().map(PathBuf::as_path).chain(system);
        let candidates =
            roots.flat_map(|root| installed.iter().map(|path| paths::under(root, path)));
        let cached = look_everywhere.then(|| self.in_build_id_caches(identity, "elf"));
        (self.search().files.iter().cloned().chain(candidates).chain(cached.unwrap_or_default()))
            .filter_map(|path| Binary::open(&path).ok())
            .find(|binary| same_build(identity, &binary.identity))
            .or_else(|| {
                look_everywhere.then(|| self.download_elf(identity, "debuginfo", |_| true))?
            })
    }

    fn binary_candidates(&self, recorded: RecordedModule<'_>) -> Vec<(PathBuf, Evidence)> {
        let RecordedModule { module, run } = recorded;
        let (mut candidates, plain) = (Vec::new(), module.path.trim_end_matches(DELETED));
        for file in &self.search().files {
            let name = from_os(file.file_name().unwrap_or_default().as_ref());
            let is_named = paths::same_but_for_case(&name, paths::name(plain));
            candidates.push((file.clone(), if is_named { Evidence::User } else { Evidence::None }));
        }
        for folder in &self.search().folders {
            let copies = [paths::under(folder, plain), paths::named_in(folder, plain)];
            // The file that replaced it is no copy of it.
            let is_successor = |copy: &PathBuf| {
                plain != module.path && copy.canonicalize().is_ok_and(|it| it == to_os(plain))
            };
            let copies = copies.into_iter().filter(|copy| !is_successor(copy));
            candidates.extend(copies.map(|copy| (copy, Evidence::User)));
            let linked = by_build_id(&folder.join("usr/lib"), &module.identity, "");
            candidates.extend(linked.into_iter().map(|path| (path, Evidence::None)));
        }
        let is_here = host::is_this_machine(run);
        let may_be_here = module.identity != Identity::Unknown
            || (run.host.name.is_empty() && is_users_own(&module.path));
        if is_here || (may_be_here && !paths::is_remote(&module.path)) {
            candidates.extend(paths::local(&module.path).map(|path| (path, Evidence::Recording)));
        }
        let kind = if module.kind == ModuleKind::Vdso { "vdso" } else { "elf" };
        let cached = self.in_build_id_caches(&module.identity, kind);
        candidates.extend(cached.into_iter().map(|path| (path, Evidence::None)));
        candidates
    }
}

/// Whether a file at `path` is likely to be the same file on a machine that a recording does not
/// name. Every machine has other files under the same names in the system's folders.
fn is_users_own(path: &str) -> bool {
    const SYSTEM: [&str; 9] =
        ["bin", "lib", "lib32", "lib64", "opt", "sbin", "snap", "system", "usr"];
    path.starts_with('/')
        && paths::components(path).first().is_some_and(|top| !SYSTEM.contains(top))
}

fn running_vdso(RecordedModule { module, run }: RecordedModule<'_>) -> Option<Binary> {
    let vdso = (module.kind == ModuleKind::Vdso).then(host::vdso)??;
    let is_same = match module.identity {
        Identity::Unknown => host::is_this_machine(run),
        _ => same_build(&module.identity, &vdso.identity),
    };
    is_same.then_some(vdso)
}

/// Why `binary` is not the module's.
fn mismatch(recorded: RecordedModule<'_>, binary: &Binary, evidence: Evidence) -> Option<String> {
    let (wanted, found) = (&recorded.module.identity, &binary.identity);
    let is_newer = binary.modified.is_some_and(|time| host::is_after(recorded.run, time));
    // A copy can keep an old time of modification, but not an old time of change.
    #[cfg(unix)]
    let is_newer = is_newer
        || binary.path.metadata().is_ok_and(|found| {
            u64::try_from(std::os::unix::fs::MetadataExt::ctime(&found))
                .is_ok_and(|at| host::is_after(recorded.run, at.saturating_mul(1_000_000_000)))
        });
    let could_run = !matches!(
        (recorded.run.host.arch, binary.arch),
        (Arch::Aarch64 | Arch::Arm, Arch::X86_64 | Arch::X86)
            | (Arch::X86_64 | Arch::X86, Arch::Aarch64 | Arch::Arm)
    );
    let mismatch = match (wanted, found, evidence) {
        _ if same_build(wanted, found) => return None,
        (Identity::Unknown, _, Evidence::User) => return None,
        (Identity::Unknown, ..) if !could_run => "is for another kind of processor",
        (Identity::Unknown, _, Evidence::Recording) if !is_newer => return None,
        // Copying a file changes its time.
        (Identity::File { size, .. }, Identity::File { size: same, .. }, Evidence::User)
            if size == same =>
        {
            return None;
        }
        (Identity::Unknown | Identity::File { .. }, ..) => "has changed since it was recorded",
        (_, Identity::File { .. }, _) => "is another build, which has no ID",
        _ => return Some(format!("is another build ({found}, not {wanted})")),
    };
    Some(mismatch.to_owned())
}
