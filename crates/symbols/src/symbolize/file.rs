//! Modules that are ELF or PE files.

use object::Object;
use rayon::prelude::*;
use wperf_profile::symbols::{Detail, Problem};
use wperf_profile::{Identity, ModuleKind, ModuleSymbols, StatedAddress};

use super::describe::{Layout, Sources};
use super::{Found, Request};
use crate::binary::{Binary, same_build};
use crate::dwarf::{Dwarf, Sections, SplitFiles};
use crate::lines::Lines;
use crate::names::exports::Exports;
use crate::names::stubs::Stubs;
use crate::names::table::SymbolTable;
use crate::names::{Names, vdso};
use crate::pdb::{self, Pdb};
use crate::{problem, source};

pub fn look_up(request: &Request<'_>) -> Result<Found, Problem> {
    let Request { subject, locator, .. } = *request;
    let binary = match locator.binary(subject) {
        Ok(binary) => binary,
        // A PDB has all but the code.
        Err(_) if matches!(subject.module.identity, Identity::Pdb { .. }) => {
            let symbols = from_pdb(request, None, &locator.pdb(subject, None)?)?;
            return Ok(Found { symbols, unchecked: false });
        }
        Err(problem) => return Err(problem),
    };
    // GNU linkers name a PDB that does not exist, as a way to give a build an ID.
    let has_pdb = matches!(binary.identity, Identity::Pdb { .. }) && !binary.has_dwarf();
    let from_pdb = has_pdb.then(|| {
        locator.pdb(subject, Some(&binary)).and_then(|pdb| from_pdb(request, Some(&binary), &pdb))
    });
    let symbols = match from_pdb.transpose() {
        Ok(Some(symbols)) => symbols,
        other => from_binary(request, &binary, Layout::Of(&binary), other.err()),
    };
    let is_checked = same_build(&subject.module.identity, &binary.identity);
    Ok(Found { symbols, unchecked: !is_checked && subject.module.kind != ModuleKind::Vdso })
}

/// Whether all that can be found of an ELF module is its dynamic symbols.
pub fn is_stripped_with_no_debug_file(&Request { subject, locator, .. }: &Request<'_>) -> bool {
    subject.module.kind == ModuleKind::File
        && locator.binary(subject).is_ok_and(|binary| {
            binary.image_base.is_none()
                && !(binary.has_symbol_table() || binary.has_dwarf())
                && locator.debug_file(subject, &binary).is_err()
        })
}

fn from_pdb(
    request: &Request<'_>,
    binary: Option<&Binary>,
    pdb: &Pdb,
) -> Result<ModuleSymbols, Problem> {
    let damaged = |error| {
        problem(format!("{} {error}", pdb.path.display()), "give an intact copy with --pdb_file")
    };
    let image_base = binary.and_then(|binary| binary.image_base).unwrap_or(0);
    let streams = pdb::Streams::read(pdb, image_base).map_err(damaged)?;
    let reader = pdb::Reader::new(&streams).map_err(damaged)?;
    let stubs = binary.map(|binary| Stubs::new(binary, &reader));
    let sources = Sources {
        layout: binary.map_or(Layout::Shifted(0), Layout::Of),
        names: &vec![&reader as &dyn Names, &stubs],
        no_name: problem(
            format!("{} does not cover that code", pdb.path.display()),
            "if it has only public symbols, give the full PDB with --pdb_file",
        ),
        lines: Ok(&reader),
        code: binary.zip(stubs.as_ref()),
    };
    let mut symbols = ModuleSymbols {
        debug_file: Some(pdb.path.display().to_string()),
        arch: pdb.arch,
        sections: streams.sections(),
        ..sources.describe(request)
    };
    symbols.missing_names = symbols.missing_names.map(|usual| reader.problem().unwrap_or(usual));
    binary.inspect(|binary| add_facts(&mut symbols, binary));
    Ok(symbols)
}

/// Reads symbol tables and DWARF. `no_pdb` says why the PDB that `binary` names was not used.
pub fn from_binary(
    request: &Request<'_>,
    binary: &Binary,
    layout: Layout<'_>,
    no_pdb: Option<Problem>,
) -> ModuleSymbols {
    let find_debug_file = || {
        let found = request.locator.debug_file(request.subject, binary);
        found.map_err(|problem| no_pdb.clone().unwrap_or(problem))
    };
    let debug_file = std::cell::LazyCell::new(find_debug_file);
    let listing = if binary.has_symbol_table() { Ok(binary) } else { debug_file.as_ref() };
    let table = SymbolTable::new(binary, listing.unwrap_or(binary));
    let exports = binary.image_base.map(|_| Exports::new(binary));
    let is_vdso = request.subject.module.kind == ModuleKind::Vdso;
    let bodies = is_vdso.then(|| vdso::bodies(binary, &table));
    let functions = vec![&table as &dyn Names, &exports, &bodies];
    let stubs = Stubs::new(binary, &functions);
    let names = vec![&functions as &dyn Names, &stubs];

    let addresses = request.frames.iter().filter_map(|&(offset, _)| layout.stated(offset));
    let unnamed = unnamed(addresses, &names);
    let no_name = listing.err().cloned().unwrap_or_else(|| {
        problem("no symbol covers that code", "build it with -g, and do not strip it")
    });
    let describe = |dwarf: Result<&Dwarf<'_>, Problem>| {
        let from_dwarf = dwarf.as_ref().ok().map(|dwarf| dwarf.functions(&unnamed));
        let names = &vec![&names as &dyn Names, &from_dwarf];
        let lines = dwarf.map(|dwarf| dwarf as &dyn Lines);
        Sources { layout, names, no_name, lines, code: Some((binary, &stubs)) }.describe(request)
    };
    let mut symbols = if request.detail == Detail::Names && unnamed.is_empty() {
        describe(Err(problem("they were not asked for", "use --annotate")))
    } else {
        let file = if binary.has_dwarf() { Ok(binary) } else { debug_file.as_ref() };
        with_dwarf(request, binary, file, describe)
    };

    let debug_file = std::cell::LazyCell::get(&debug_file).and_then(|file| file.as_ref().ok());
    symbols.debug_file = debug_file.map(|file| file.path.display().to_string());
    symbols.sections = binary.sections();
    add_facts(&mut symbols, binary);
    symbols.files.par_iter_mut().filter(|file| file.hash.is_none()).for_each(|file| {
        file.hash = source::hash_as_it_is(&file.path, binary.modified);
    });
    symbols
}

/// The `addresses` that `names` does not know, sorted.
fn unnamed(addresses: impl Iterator<Item = u64>, names: &dyn Names) -> Vec<u64> {
    let mut known = 0..0;
    let mut is_named = |address: &u64| {
        known.contains(address) || names.symbol(*address).map(|it| known = it.range).is_some()
    };
    let mut unnamed: Vec<_> = addresses.filter(|address| !is_named(address)).collect();
    unnamed.sort_unstable();
    unnamed.dedup();
    unnamed
}

/// Calls `read` with the DWARF in `file`, or with the reason why there is none.
fn with_dwarf<T>(
    request: &Request<'_>,
    binary: &Binary,
    file: Result<&Binary, &Problem>,
    read: impl FnOnce(Result<&Dwarf<'_>, Problem>) -> T,
) -> T {
    let locator = request.locator;
    let file = match file {
        Ok(file) if file.has_dwarf() => file,
        Ok(_) => return read(Err(problem("it has no debug information", "build it with -g"))),
        Err(problem) => return read(Err(problem.clone())),
    };
    let supplement = match locator.supplement(file) {
        Ok(supplement) => supplement,
        Err(problem) => return read(Err(problem)),
    };
    let (main, shared) =
        rayon::join(|| Sections::of(file), || supplement.as_ref().map(Sections::of).transpose());
    let (main, shared) = match (main, shared) {
        (Ok(main), Ok(shared)) => (main, shared),
        (Err(problem), _) | (_, Err(problem)) => return read(Err(problem)),
    };
    let packages = locator.packages(request.subject, binary);
    let dwo_places = |path: &str| locator.dwo_places(binary, path);
    let split = SplitFiles::new(&packages, &dwo_places);
    let floor = binary.code_ranges().iter().map(|code| code.start).min().unwrap_or(1);
    read(Ok(&Dwarf::new(&main, shared.as_ref(), &split, floor)))
}

fn add_facts(symbols: &mut ModuleSymbols, binary: &Binary) {
    let entry = binary.object().entry();
    symbols.binary = Some(binary.path.display().to_string());
    symbols.arch = binary.arch;
    symbols.image_base = StatedAddress(binary.image_base.unwrap_or(0));
    symbols.entry = Some(StatedAddress(entry)).filter(|&entry| entry != symbols.image_base);
}
