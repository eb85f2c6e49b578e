//! Finds the binary of a module.

use std::path::{Path, PathBuf};

use wperf_profile::symbols::Problem;
use wperf_profile::{Arch, Identity, ModuleKind};

use super::{Locator, Refusal, Subject, by_build_id, paths};
use crate::binary::{Binary, same_build};
use crate::{host, problem};

/// Who says that a file is the module's.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Claim {
    /// The user, by its name and where they put it.
    User,
    /// The recording, by its path.
    Recording,
    /// Nobody: only its identity can tell.
    None,
}

impl Locator {
    /// The binary of a module. Where the module has an identity, the binary has the same.
    pub(crate) fn binary(&self, subject: Subject<'_>) -> Result<Binary, Problem> {
        let Subject { module, run } = subject;
        let mut refusal = Refusal::default();
        let mut check = |path: &Path, opened: Result<Binary, _>, claim| match opened {
            // Its headers have lost the file offsets, which is how samples name their places.
            Ok(binary) if binary.is_debug_only() => same_build(&module.identity, &binary.identity)
                .then(|| {
                    refusal.note(path, "is only its debug file, and the binary is needed too")
                })?,
            Ok(binary) => match objection(subject, &binary, claim) {
                None => Some(binary),
                Some(_) if claim == Claim::None => None,
                Some(objection) => refusal.note(path, objection),
            },
            Err(_) if claim == Claim::None || !path.is_file() => None,
            Err(error) => refusal.note(path, error),
        };
        let path = Path::new(&module.path);
        let found = (self.provided(module))
            .and_then(|file| check(path, Binary::from_file(path, &file), Claim::Recording))
            .or_else(|| running_vdso(subject))
            .or_else(|| {
                let mut places = self.binary_places(subject).into_iter();
                places.find_map(|(path, claim)| check(&path, Binary::open(&path), claim))
            })
            .or_else(|| {
                self.download_elf(&module.identity, "executable", |it| !it.is_debug_only())
            });
        found.ok_or_else(|| match (refusal.0, &module.identity) {
            (Some(reason), _) => problem(reason, "give the build that was recorded with --symbol-path"),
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

    /// The kernel's image, which only its build ID can vouch for.
    pub(crate) fn vmlinux(&self, subject: Subject<'_>, look_everywhere: bool) -> Option<Binary> {
        let (identity, release) = (&subject.module.identity, &subject.run.host.os_release);
        let installed = [
            "vmlinux".to_owned(),
            format!("boot/vmlinux-{release}"),
            format!("usr/lib/debug/boot/vmlinux-{release}"),
            format!("usr/lib/debug/lib/modules/{release}/vmlinux"),
            format!("lib/modules/{release}/build/vmlinux"),
        ];
        let system = look_everywhere.then(|| Path::new("/"));
        let roots = self.search().folders.iter().map(PathBuf::as_path).chain(system);
        let places = roots.flat_map(|root| installed.iter().map(|path| paths::under(root, path)));
        let cached = look_everywhere.then(|| self.in_build_id_caches(identity, "elf"));
        (self.search().files.iter().cloned().chain(places).chain(cached.unwrap_or_default()))
            .filter_map(|path| Binary::open(&path).ok())
            .find(|binary| same_build(identity, &binary.identity))
            .or_else(|| {
                look_everywhere.then(|| self.download_elf(identity, "debuginfo", |_| true))?
            })
    }

    fn binary_places(&self, subject: Subject<'_>) -> Vec<(PathBuf, Claim)> {
        let Subject { module, run } = subject;
        let mut places = Vec::new();
        for file in &self.search().files {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            let is_named = paths::same_but_for_case(&name, module.name());
            places.push((file.clone(), if is_named { Claim::User } else { Claim::None }));
        }
        for folder in &self.search().folders {
            places.push((paths::under(folder, &module.path), Claim::User));
            places.push((paths::named_in(folder, &module.path), Claim::User));
            let linked = by_build_id(&folder.join("usr/lib"), &module.identity, "");
            places.extend(linked.into_iter().map(|path| (path, Claim::None)));
        }
        let is_here = host::is_this_machine(run);
        let may_be_here = module.identity != Identity::Unknown
            || (run.host.name.is_empty() && is_users_own(&module.path));
        if is_here || (may_be_here && !paths::is_remote(&module.path)) {
            places.extend(paths::local(&module.path).map(|path| (path.into(), Claim::Recording)));
        }
        let kind = if module.kind == ModuleKind::Vdso { "vdso" } else { "elf" };
        let cached = self.in_build_id_caches(&module.identity, kind);
        places.extend(cached.into_iter().map(|path| (path, Claim::None)));
        places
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

fn running_vdso(Subject { module, run }: Subject<'_>) -> Option<Binary> {
    let vdso = (module.kind == ModuleKind::Vdso).then(host::vdso)??;
    let is_same = match module.identity {
        Identity::Unknown => host::is_this_machine(run),
        _ => same_build(&module.identity, &vdso.identity),
    };
    is_same.then_some(vdso)
}

/// Why `binary` is not the module's.
fn objection(subject: Subject<'_>, binary: &Binary, claim: Claim) -> Option<String> {
    let (recorded, found) = (&subject.module.identity, &binary.identity);
    let is_newer = binary.modified.is_some_and(|time| host::is_after(subject.run, time));
    // A copy can keep an old time of modification, but not an old time of change.
    #[cfg(unix)]
    let is_newer = is_newer
        || binary.path.metadata().is_ok_and(|found| {
            u64::try_from(std::os::unix::fs::MetadataExt::ctime(&found))
                .is_ok_and(|at| host::is_after(subject.run, at.saturating_mul(1_000_000_000)))
        });
    let could_run = !matches!(
        (subject.run.host.arch, binary.arch),
        (Arch::Aarch64 | Arch::Arm, Arch::X86_64 | Arch::X86)
            | (Arch::X86_64 | Arch::X86, Arch::Aarch64 | Arch::Arm)
    );
    let objection = match (recorded, found, claim) {
        _ if same_build(recorded, found) => return None,
        (Identity::Unknown, _, Claim::User) => return None,
        (Identity::Unknown, ..) if !could_run => "is for another kind of processor",
        (Identity::Unknown, _, Claim::Recording) if !is_newer => return None,
        // Copying a file changes its time.
        (Identity::File { size, .. }, Identity::File { size: same, .. }, Claim::User)
            if size == same =>
        {
            return None;
        }
        (Identity::Unknown | Identity::File { .. }, ..) => "has changed since it was recorded",
        (_, Identity::File { .. }, _) => "is another build, which has no ID",
        _ => return Some(format!("is another build ({found}, not {recorded})")),
    };
    Some(objection.to_owned())
}
