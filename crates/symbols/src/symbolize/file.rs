//! Modules that are ELF or PE files.

use object::Object;
use rayon::prelude::*;
use wperf_profile::symbols::{Detail, Problem};
use wperf_profile::{Identity, IndexSort, ModuleKind, ModuleSymbols, StatedAddress};

use super::describe::{Layout, Lookup};
use super::vdso;
use super::{Found, Request};
use crate::binary::{Binary, Segments, linked_segments, mini_debug_info, same_build};
use crate::dwarf::{Dwarf, Sections, SplitFiles};
use crate::go::GoSymbols;
use crate::lines::{Lines, Tables};
use crate::names::Names;
use crate::names::bounds::FunctionBounds;
use crate::names::exports::Exports;
use crate::names::folding;
use crate::names::stubs::Stubs;
use crate::names::table::SymbolTable;
use crate::pdb::{self, Pdb};
use crate::ranges::extent;
use crate::source_check::KnownLines;
use crate::{host, problem, source, time};

pub fn look_up(request: &Request<'_>) -> Result<Found, Problem> {
    let Request { recorded, locator, .. } = *request;
    let binary = match locator.binary(recorded) {
        Ok(binary) => binary,
        // A PDB has all but the code.
        Err(_) if matches!(recorded.module.identity, Identity::Pdb { .. }) => {
            let symbols = from_pdb(request, None, &locator.pdb(recorded, None)?)?;
            return Ok(Found { symbols, unchecked: false });
        }
        Err(no_binary) => {
            let debug_file = locator.debug_file_alone(recorded).ok_or(no_binary)?;
            stand_in(request, debug_file)?
        }
    };
    // GNU linkers name a PDB that does not exist, as a way to give a build an ID.
    let has_pdb = matches!(binary.identity, Identity::Pdb { .. }) && !binary.has_dwarf();
    let from_pdb = has_pdb.then(|| {
        locator.pdb(recorded, Some(&binary)).and_then(|pdb| from_pdb(request, Some(&binary), &pdb))
    });
    let symbols = match from_pdb.transpose() {
        Ok(Some(symbols)) => symbols,
        other => from_binary(request, &binary, Layout::Of(&binary), other.err()),
    };
    let is_checked = same_build(&recorded.module.identity, &binary.identity);
    Ok(Found { symbols, unchecked: !is_checked && recorded.module.kind != ModuleKind::Vdso })
}

/// Makes `debug_file` do for the binary. It has all but the code and the offsets of the segments.
fn stand_in(request: &Request<'_>, debug_file: Binary) -> Result<Binary, Problem> {
    if !debug_file.is_debug_only() {
        return Ok(debug_file);
    }
    let saved = request.saved.iter().flat_map(|saved| &saved.sections);
    let saved: Segments = saved.map(|it| (extent(it.stated.0, it.size), it.offset.0)).collect();
    if saved.ranges().next().is_some() {
        return Ok(debug_file.standing_in(saved));
    }
    let segments = linked_segments(&debug_file);
    if request.frames.iter().all(|&(offset, _)| segments.stated(offset).is_some()) {
        return Ok(debug_file.standing_in(segments));
    }
    Err(problem(
        format!("{} does not show where the binary had its code", debug_file.path.display()),
        "give the binary too, stripped or not, with --symbol-path",
    ))
}

/// Why all that can be found of an ELF module is its dynamic symbols, if that is so.
pub fn why_only_exports(&Request { recorded, locator, .. }: &Request<'_>) -> Option<Problem> {
    let binary =
        (recorded.module.kind == ModuleKind::File).then(|| locator.binary(recorded))?.ok()?;
    let has_more = binary.image_base.is_some()
        || binary.has_symbol_table()
        || binary.has_dwarf()
        || binary.object().section_by_name(".gnu_debugdata").is_some()
        || GoSymbols::of(&binary).is_some();
    (!has_more).then(|| locator.debug_file(recorded, &binary).err())?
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
    let reader = pdb::Reader::new(&streams, binary.map(FunctionBounds::new)).map_err(damaged)?;
    let stubs = binary.map(|binary| Stubs::new(binary, &reader));
    let sources = Lookup {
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
    binary.inspect(|binary| add_header_fields(&mut symbols, binary));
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
        let found = request.locator.debug_file(request.recorded, binary);
        found.map_err(|problem| no_pdb.clone().unwrap_or(problem))
    };
    let debug_file = std::cell::LazyCell::new(find_debug_file);
    let listing = if binary.has_symbol_table() { Ok(binary) } else { debug_file.as_ref() };
    let mini = std::cell::LazyCell::new(|| mini_debug_info(binary));
    let mut table =
        SymbolTable::new(binary, listing.ok().or_else(|| mini.as_ref()).unwrap_or(binary));
    // `strip -x` leaves a table without the `static` functions.
    if binary.has_symbol_table()
        && !table.is_complete()
        && let Some(file) = (debug_file.as_ref().ok().filter(|file| file.has_symbol_table()))
            .or_else(|| mini.as_ref())
    {
        table = SymbolTable::new(binary, file);
    }
    let exports = binary.image_base.map(|_| Exports::new(binary));
    let is_vdso = request.recorded.module.kind == ModuleKind::Vdso;
    let bodies = is_vdso.then(|| vdso::bodies(binary, &table));
    let go = GoSymbols::of(binary);
    let functions = vec![&table as &dyn Names, &go, &exports, &bodies];
    let stubs = Stubs::new(binary, &functions);
    let names = vec![&functions as &dyn Names, &stubs];

    let addresses = request.frames.iter().filter_map(|&(offset, _)| layout.stated(offset));
    let may_be_folded = addresses.clone().any(|address| table.is_doubtful(address));
    let may_lack_symbols = folding::is_linked_by_gold(binary)
        || !table.has_statics() && folding::linker_can_fold(binary);
    let mut unnamed = unnamed(addresses.clone(), &names);
    // DWARF says nothing of the linker's stubs, and can take longer to read than all the rest.
    for plt in binary.sections().iter().filter(|section| section.name.starts_with(".plt")) {
        unnamed.retain(|address| !extent(plt.stated.0, plt.size).contains(address));
    }
    let no_name = listing.err().cloned().unwrap_or_else(|| {
        problem("no symbol covers that code", "build it with -g, and do not strip it")
    });
    let tables = Tables::default();
    let describe = |dwarf: Result<&Dwarf<'_>, Problem>| {
        if let (Ok(dwarf), true) = (&dwarf, may_be_folded) {
            table.set_defined(dwarf.defined(&table.doubtful_names()), &dwarf.sources());
        }
        let from_dwarf = dwarf.as_ref().ok().map(|dwarf| dwarf.functions(&unnamed));
        let folded = dwarf.as_ref().ok().filter(|_| may_lack_symbols);
        let kept = vec![&table as &dyn Names, &from_dwarf];
        let folded =
            folded.map(|dwarf| dwarf.folded(&sorted(addresses), &kept, table.has_statics()));
        let names = &vec![&folded as &dyn Names, &names, &from_dwarf];
        let lines = dwarf.map(|dwarf| dwarf as &dyn Lines);
        let lines =
            lines.or_else(|no_dwarf| go.as_ref().map(|go| go as &dyn Lines).ok_or(no_dwarf));
        let code = Some((binary, &stubs as _));
        Lookup { layout, names, no_name, lines, code }.describe_with(request, &tables)
    };
    let are_names_known = unnamed.is_empty() && !may_be_folded && !may_lack_symbols;
    let mut symbols = if request.detail == Detail::Names && are_names_known {
        describe(Err(problem("they were not asked for", "use --annotate")))
    } else {
        let file = if binary.has_dwarf() { Ok(binary) } else { debug_file.as_ref() };
        with_dwarf(request, binary, file, describe)
    };

    let debug_file = std::cell::LazyCell::get(&debug_file).and_then(|file| file.as_ref().ok());
    symbols.debug_file = debug_file.map(|file| file.path.display().to_string());
    symbols.sections = binary.sections();
    add_header_fields(&mut symbols, binary);
    if request.locator.ran_here(request.recorded, binary) {
        // Stripping or copying a binary makes it newer than its build.
        let ended = host::end_of(request.recorded.run).filter(|_| binary.modified.is_some());
        let times = [binary.modified, debug_file.and_then(|it| it.modified), ended];
        let built = times.into_iter().flatten().min();
        let known = KnownLines::of_files(&symbols, &tables);
        let is_in_place = (debug_file.into_iter().chain([binary]))
            .all(|file| file.path.metadata().is_ok_and(|file| time::is_in_place(&file)));
        let files = symbols.files.par_iter_mut().zip(known);
        files.filter(|(file, _)| file.hash.is_none()).for_each(|(file, lines)| {
            file.hash = source::hash_if_compiled(&file.path, built, is_in_place, &lines);
        });
    }
    symbols
}

/// The `addresses` that `names` does not know, sorted.
fn unnamed(addresses: impl Iterator<Item = u64>, names: &dyn Names) -> Vec<u64> {
    let mut known = 0..0;
    let mut is_named = |address: &u64| {
        known.contains(address) || names.symbol(*address).map(|it| known = it.range).is_some()
    };
    sorted(addresses.filter(|address| !is_named(address)))
}

fn sorted(addresses: impl Iterator<Item = u64>) -> Vec<u64> {
    let mut sorted = Vec::from_iter(addresses);
    sorted.index_sort();
    sorted.dedup();
    sorted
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
    let packages = locator.packages(request.recorded, [binary, file]);
    let dwo_candidates = |path: &str| locator.dwo_candidates([binary, file], path);
    let split = SplitFiles::new(&packages, &dwo_candidates);
    let lowest_code = binary.code_ranges().iter().map(|code| code.start).min().unwrap_or(1);
    read(Ok(&Dwarf::new(&main, shared.as_ref(), &split, lowest_code)))
}

fn add_header_fields(symbols: &mut ModuleSymbols, binary: &Binary) {
    let entry = binary.object().entry();
    symbols.binary = Some(binary.path.display().to_string());
    symbols.arch = binary.arch;
    symbols.image_base = StatedAddress(binary.image_base.unwrap_or(0));
    symbols.entry = Some(StatedAddress(entry)).filter(|&entry| entry != symbols.image_base);
}
