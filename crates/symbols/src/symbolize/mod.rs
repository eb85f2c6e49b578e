//! Gives the frames of a profile their names, lines and code.

mod describe;
mod file;
mod jit;
mod kernel;
mod spans;
mod vdso;

use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};

use rayon::prelude::*;
use wperf_profile::symbols::{Detail, Problem};
use wperf_profile::{
    Arch, Code, Identity, IndexSort, ModuleId, ModuleKind, ModuleOffset, ModuleSymbols, Profile,
    Role,
};

use crate::binary::{Binary, same_build};
use crate::locate::{Locator, RecordedModule};
use crate::pdb::Pdb;
use crate::problem;

/// What to look up in one module.
struct Request<'a> {
    recorded: RecordedModule<'a>,
    locator: &'a Locator,
    detail: Detail,
    /// Sorted and distinct, each with whether it was sampled rather than only seen as a caller.
    frames: Vec<(ModuleOffset, bool)>,
    /// The run-time address at which the module was first seen.
    loaded_at: Option<u64>,
    /// Likewise for the kernel of its run, which shows whether a list of symbols is of that boot.
    kernel_at: Option<u64>,
    /// What is known already, which names whatever is not found now.
    saved: Option<&'a ModuleSymbols>,
}

/// What was found for one module.
struct Found {
    symbols: ModuleSymbols,
    /// Whether they come from a file whose identity could not be checked.
    unchecked: bool,
}

/// Has other threads do what looking up code for `arch` must begin with.
pub fn prepare_for_code(arch: Arch) {
    rayon::spawn(move || crate::disassemble::prepare(arch));
}

/// Fills `profile.symbols` for every module that has frames. What it holds already is kept,
/// unless that falls short of `detail` and more is found.
pub fn symbolize(profile: &mut Profile, locator: &Locator, detail: Detail) {
    if detail >= Detail::Code && !profile.frames.is_empty() {
        prepare_for_code(profile.run.host.arch);
    }
    let requests = requests(profile, locator, detail);
    let found: Vec<(ModuleId, Found)> = (requests.into_par_iter().with_max_len(1))
        .filter_map(|(id, request)| Some((id, request.improve()?)))
        .collect();
    let mut unchecked = Vec::new();
    for (id, found) in found {
        if found.unchecked && !found.symbols.spans.is_empty() {
            unchecked.push(profile.modules[id].name().to_owned());
        }
        profile.symbols.insert(id, found.symbols);
    }
    profile.add_warnings(unchecked_warning(unchecked).map(|it| Code::UncheckedIdentity.with(it)));
    profile
        .add_warnings(locator.server_warnings().into_iter().map(|it| Code::SymbolServer.with(it)));
    for unused in unused_file_warnings(profile, locator) {
        profile.warn(Code::RequestAdjusted, unused);
    }
}

fn requests<'a>(
    profile: &'a Profile,
    locator: &'a Locator,
    detail: Detail,
) -> Vec<(ModuleId, Request<'a>)> {
    let mut by_module = BTreeMap::<ModuleId, Vec<_>>::new();
    // Reports give the program's entry point and PDB, even if all its time was in libraries.
    let programs = profile.runs().filter_map(|run| run.main_module);
    by_module.extend(programs.map(|program| (program, Vec::new())));
    for (_, frame) in profile.frames.iter() {
        by_module
            .entry(frame.module)
            .or_default()
            .push((frame.offset, frame.role == Role::Sampled));
    }
    let kernels: BTreeMap<u16, u64> = (profile.placements.iter())
        .map(|(&id, placement)| (&profile.modules[id], placement.start.0))
        .filter(|&(module, start)| kernel::is_image(module) && start != 0)
        .map(|(module, start)| (module.run, start))
        .collect();
    let request = |(id, mut frames): (ModuleId, Vec<(ModuleOffset, bool)>)| {
        frames.sort_unstable_by_key(|&(offset, sampled)| (offset, !sampled));
        frames.dedup_by_key(|(offset, _)| *offset);
        let detail = if frames.is_empty() { Detail::Names } else { detail };
        let loaded_at = profile.placements.get(&id).map(|placement| placement.start.0);
        let (recorded, saved) = (RecordedModule::of(profile, id), profile.symbols.get(&id));
        let kernel_at = kernels.get(&recorded.module.run).copied();
        (id, Request { recorded, locator, detail, frames, loaded_at, kernel_at, saved })
    };
    by_module.into_iter().map(request).collect()
}

impl Request<'_> {
    /// What should replace the saved symbols, if anything.
    fn improve(&self) -> Option<Found> {
        let Some(saved) = self.saved else { return Some(self.look_up()) };
        let search = self.locator.search();
        let has_new_paths = !(search.files.is_empty() && search.folders.is_empty());
        let coverage = self.coverage(saved);
        if coverage == self.full_coverage() || (!has_new_paths && self.is_final(saved)) {
            return None;
        }
        let mut found = self.look_up();
        // A debug file or a PDB alone has no code.
        if found.symbols.code.is_empty() && !found.symbols.spans.is_empty() {
            found.symbols.code.clone_from(&saved.code);
            found.symbols.unnamed_code.clone_from(&saved.unnamed_code);
        }
        if self.coverage(&found.symbols) > coverage {
            return Some(found);
        }
        // The saved reasons were true when they were saved. They give way to today's if the user
        // has said where to look, or if the module's files have just been read or sought again.
        let ModuleSymbols { binary, missing_names, missing_lines, .. } = found.symbols;
        let is_file = self.recorded.module.kind == ModuleKind::File;
        let is_current = match (&binary, saved.spans.is_empty()) {
            (Some(_), _) => true,
            (None, true) => has_new_paths || (is_file && saved.binary.is_none()),
            (None, false) => has_new_paths && is_file,
        };
        is_current.then(|| {
            let mut symbols = saved.clone();
            let missing_lines =
                missing_lines.or(missing_names.clone().filter(|_| binary.is_none()));
            let update = |saved: Option<Problem>, now: Option<_>| saved.map(|it| now.unwrap_or(it));
            symbols.missing_names = update(symbols.missing_names, missing_names);
            symbols.missing_lines = update(symbols.missing_lines, missing_lines);
            Found { symbols, unchecked: false }
        })
    }

    /// Whether the gaps in `saved` are those of the module's own files, so that reading them again
    /// would only take time.
    fn is_final(&self, saved: &ModuleSymbols) -> bool {
        let mut reasons = saved.missing_names.iter().chain(&saved.missing_lines);
        saved.detail >= self.detail
            && saved.binary.is_some()
            && match saved.files.is_empty() {
                true => {
                    file::why_only_exports(self).is_some_and(|now| reasons.all(|it| *it == now))
                }
                false => saved.missing_lines.is_none(),
            }
    }

    /// How many of the frames have a name, a line and code, as far as those are wanted.
    fn coverage(&self, symbols: &ModuleSymbols) -> [usize; 3] {
        let mut span_at = symbols.span_cursor();
        self.count(|offset| {
            let span = span_at(offset);
            let has_line = self.detail >= Detail::Lines
                && span.is_some_and(|span| span.chain.iter().any(|it| it.line.is_some()));
            let has_code = self.detail >= Detail::Code && symbols.code_block(offset).is_some();
            [span.is_some(), has_line, has_code]
        })
    }

    fn full_coverage(&self) -> [usize; 3] {
        self.count(|_| [true; 3])
    }

    fn count(&self, mut has: impl FnMut(ModuleOffset) -> [bool; 3]) -> [usize; 3] {
        self.frames.iter().fold([0; 3], |[names, lines, code], &(offset, sampled)| {
            let [has_name, has_line, has_code] = has(offset);
            [
                names + usize::from(has_name),
                lines + usize::from(has_line && self.detail >= Detail::Lines),
                code + usize::from(has_code && sampled && self.detail >= Detail::Code),
            ]
        })
    }

    fn look_up(&self) -> Found {
        let look_up = || match self.recorded.module.kind {
            ModuleKind::File | ModuleKind::Vdso => file::look_up(self),
            ModuleKind::Kernel => kernel::look_up(self),
            ModuleKind::Jit { pid } => jit::look_up(self, pid),
            ModuleKind::Managed => {
                Err(problem("the recording's names for it are damaged", "record again"))
            }
            ModuleKind::Unknown if self.recorded.run.recorder == "WindowsPerf" => Err(problem(
                "the report that it comes from does not name it",
                "record again with wperf",
            )),
            ModuleKind::Summary => Err(problem(
                "the report that it comes from has no addresses",
                "record again with wperf",
            )),
            ModuleKind::Unknown => Err(problem(
                "the addresses lie in no mapping that was recorded",
                "if records were lost, record again at a lower rate",
            )),
        };
        // This runs before a recording is finished, which a fault in a parser must not prevent.
        let result = panic::catch_unwind(AssertUnwindSafe(look_up)).unwrap_or_else(|_| {
            Err(problem(
                "its files are too damaged to read",
                "give intact copies with --symbol-path",
            ))
        });
        result.unwrap_or_else(|problem| self.nothing(problem))
    }

    fn nothing(&self, problem: Problem) -> Found {
        let symbols = ModuleSymbols {
            detail: self.detail,
            arch: self.recorded.run.host.arch,
            missing_names: Some(problem),
            ..ModuleSymbols::default()
        };
        Found { symbols, unchecked: false }
    }
}

fn unchecked_warning(mut names: Vec<String>) -> Option<String> {
    const SHOWN: usize = 3;
    names.index_sort();
    names.dedup();
    let others = match names.len().checked_sub(SHOWN) {
        Some(count @ 1..) => format!(" and {count} more"),
        _ => String::new(),
    };
    names.truncate(SHOWN);
    (!names.is_empty()).then(|| {
        format!(
            "The recording has no build ID for {}{others}, so the files that were read could not \
             be checked. If they were rebuilt, the names are wrong.",
            names.join(", ")
        )
    })
}

/// A file that the user named and that fits no module is most likely a mistake.
fn unused_file_warnings(profile: &Profile, locator: &Locator) -> Vec<String> {
    let is_used = |path: &std::path::Path| {
        let shown = Some(path.display().to_string());
        let identity = Pdb::open(path).map(|pdb| pdb.identity).unwrap_or_else(|_| {
            Binary::open(path).map_or(Identity::Unknown, |binary| binary.identity)
        });
        profile.modules.iter().any(|(_, module)| same_build(&identity, &module.identity))
            || profile.symbols.values().any(|it| it.binary == shown || it.debug_file == shown)
    };
    let unused = locator.search().files.iter().filter(|path| path.is_file() && !is_used(path));
    let warning = |path: &std::path::PathBuf| {
        format!(
            "{} was not used: it is damaged, or not of any build that was recorded.",
            path.display()
        )
    };
    unused.filter(|_| !profile.frames.is_empty()).map(warning).collect()
}
