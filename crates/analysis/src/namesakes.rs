//! Tells apart functions that share a name: overloads by their signatures, `static` functions by
//! their files, closures by their lines, and the rest by their addresses. The copies of one source
//! function, such as a header's, stay together.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use wperf_profile::symbols::Function;
use wperf_profile::text::file_name;
use wperf_profile::{Identity, IndexSort, ModuleId, ModuleKind, ModuleSymbols, Profile, TableId};

/// What is known of a function besides its name.
#[derive(Clone, Copy, Debug, Default)]
pub struct Definition<'p> {
    /// Its signature, without the mark of a compiler's clone.
    pub signature: Option<&'p str>,
    /// Its source file, from the debug information or else from the symbol table.
    pub file: Option<&'p str>,
    /// The line that declares it, if the debug information gives one.
    pub line: Option<u32>,
    /// Where its code begins.
    pub address: Option<u64>,
    /// What tells it from others on its line, in a script.
    pub discriminator: Option<&'p str>,
}

/// What a function shows to tell it from its namesakes.
#[derive(Clone, Debug, Default)]
pub struct Distinction<'p> {
    pub definition: Definition<'p>,
    pub shows_signature: bool,
    /// `a.c`, `net/util.c`, `main.rs:12` or `0x1140`.
    pub qualifier: Option<String>,
}

/// One function of one module, among those of its name.
struct Namesake<'p> {
    module: ModuleId,
    index: usize,
    /// The first module of the same build. Only within one do addresses compare.
    build: ModuleId,
    is_clone: bool,
    distinction: Distinction<'p>,
}

/// The distinction of each function that has namesakes, by module and index. `labels` has each
/// module's, and `name_of` gives what a function is called. Inlined functions count with `inlines`.
pub fn distinguish<'p>(
    profile: &'p Profile,
    labels: &[String],
    inlines: bool,
    name_of: impl Fn(&'p Function) -> &'p str,
) -> FxHashMap<(ModuleId, usize), Distinction<'p>> {
    let mut builds = FxHashMap::default();
    let mut groups = FxHashMap::<_, Vec<_>>::default();
    for (&module, symbols) in &profile.symbols {
        let (label, info) = (&labels[module.index()], &profile.modules[module]);
        // The kernel lies elsewhere in each boot.
        let build = match info.identity != Identity::Unknown && info.kind != ModuleKind::Kernel {
            true => *builds.entry(&info.identity).or_insert(module),
            false => module,
        };
        let mut is_shown = vec![inlines; symbols.functions.len()];
        symbols.spans.iter().for_each(|span| is_shown[span.chain[0].function as usize] = true);
        for (index, function) in symbols.functions.iter().enumerate().filter(|it| is_shown[it.0]) {
            let definition = Definition::of(symbols, function);
            let is_clone = definition.signature != function.signature.as_deref();
            let distinction = Distinction { definition, ..Distinction::default() };
            let namesake = Namesake { module, index, build, is_clone, distinction };
            groups.entry((label, name_of(function))).or_default().push(namesake);
        }
    }
    let groups = groups.into_values().filter(|group| group.len() > 1).flat_map(|mut group| {
        complete(&mut group);
        by_signature(&mut group);
        group
    });
    groups.map(|it| ((it.module, it.index), it.distinction)).collect()
}

impl<'p> Definition<'p> {
    pub(crate) fn of(symbols: &'p ModuleSymbols, function: &'p Function) -> Self {
        let declared = function.declared.map(|at| &symbols.files[at.file as usize].path);
        Self {
            signature: function.signature.as_deref().and_then(|it| it.split(" [clone ").next()),
            file: declared.or(function.unit.as_ref()).map(String::as_str),
            line: function.declared.map(|at| at.line),
            address: function.address.map(|address| address.0),
            discriminator: function.discriminator.as_deref(),
        }
    }

    /// Its file, unless that is only its rank among the rows of a saved report, such as `#2`.
    /// A rank says nothing of another report's rows.
    pub(crate) fn true_file(self) -> Option<&'p str> {
        self.file.filter(|file| file.strip_prefix('#').is_none_or(|it| it.parse::<u32>().is_err()))
    }
}

impl<'p> Namesake<'p> {
    fn known(&self) -> Definition<'p> {
        self.distinction.definition
    }
}

/// Lets each function take what it lacks from another description of itself.
fn complete(group: &mut [Namesake<'_>]) {
    // One recording of a build has lines, and another has none.
    let declared = group.iter().filter(|it| it.known().line.is_some());
    let by_address: FxHashMap<_, _> =
        declared.filter_map(|it| Some(((it.build, it.known().address?), it.known()))).collect();
    // GCC gives no signature to a `static` function that it has inlined.
    // A template's instances share a line, which then has `None`.
    let mut by_line = FxHashMap::default();
    for Definition { file, line, signature, .. } in group.iter().map(Namesake::known) {
        if let (Some(line), Some(_)) = (line, signature) {
            let known = by_line.entry((file, line)).or_insert(signature);
            known.take_if(|&mut known| Some(known) != signature);
        }
    }
    // A clone is `static` even when its original is not.
    let originals = group.iter().filter(|it| !it.is_clone).map(Namesake::known);
    let originals: FxHashSet<_> = originals.map(|it| (it.signature, it.file)).collect();
    for Namesake { build, is_clone, distinction: Distinction { definition, .. }, .. } in group {
        if let Some(other) = definition.address.and_then(|at| by_address.get(&(*build, at))) {
            (definition.file, definition.line) = (other.file, other.line);
        }
        let at_line = definition.line.and_then(|line| by_line.get(&(definition.file, line)));
        definition.signature = definition.signature.or(at_line.copied().flatten());
        let has_original = |file| originals.contains(&(definition.signature, file));
        if *is_clone
            && definition.line.is_none()
            && !has_original(definition.file)
            && has_original(None)
        {
            definition.file = None;
        }
    }
}

/// Sorts `group` by `key`, and returns its parts. It stays whole unless two keys differ.
fn split<'g, 'p, K: Ord>(
    group: &'g mut [Namesake<'p>],
    key: impl Fn(&Namesake<'p>) -> Option<K>,
) -> Vec<&'g mut [Namesake<'p>]> {
    let differ = {
        let mut keys = group.iter().filter_map(&key);
        keys.next().is_some_and(|first| keys.any(|other| other != first))
    };
    if !differ {
        return vec![group];
    }
    group.index_sort_by_key(&key);
    group.chunk_by_mut(|a, b| key(a) == key(b)).collect()
}

/// Whether one of the merged recordings knows `key` for none of these, and so has only their sum.
fn is_summed<K>(group: &[Namesake<'_>], key: impl Fn(Definition<'_>) -> Option<K>) -> bool {
    let knowing = group.iter().filter(|it| key(it.known()).is_some());
    let knowing: FxHashSet<_> = knowing.map(|it| it.module).collect();
    group.iter().any(|it| !knowing.contains(&it.module))
}

fn by_signature(group: &mut [Namesake<'_>]) {
    let is_summed = is_summed(group, |it| it.signature.map(drop));
    let overloads = split(group, |it| it.known().signature.filter(|_| !is_summed));
    let are_several = overloads.len() > 1;
    for overload in overloads {
        overload.iter_mut().for_each(|it| it.distinction.shows_signature = are_several);
        by_file(overload);
    }
}

fn by_file(group: &mut [Namesake<'_>]) {
    let is_merged = group.iter().any(|it| it.module != group[0].module);
    let has_ranks = group.iter().any(|it| it.known().file != it.known().true_file());
    if is_merged && has_ranks || is_summed(group, |it| it.file.map(drop).or(it.address.map(drop))) {
        return group.iter_mut().for_each(|it| it.distinction.definition.file = None);
    }
    // Beside one that has a file, a function that has only an address is another function.
    let with_files = group.iter().filter(|it| it.known().file.is_some());
    let with_files: FxHashSet<_> = with_files.map(|it| it.build).collect();
    let files = split(group, |it| {
        let is_other = it.known().address.is_some() && with_files.contains(&it.build);
        it.known().file.map(|path| comparable(file_name(path), path)).or(is_other.then(String::new))
    });
    let are_several = files.len() > 1;
    for file in files {
        let name = file.iter().find_map(|it| it.known().file).map(file_name);
        qualify(file, name.filter(|_| are_several).map(String::from));
        by_folder(file);
    }
}

fn by_folder(group: &mut [Namesake<'_>]) {
    // A symbol table's file names do not compare with the paths of debug information.
    let has_lines = group.iter().any(|it| it.known().line.is_some());
    let path = |it: &Namesake<'_>| {
        let path = it.known().file.filter(|_| it.known().line.is_some() == has_lines)?;
        Some(comparable(&ending(path, usize::MAX), path))
    };
    // Two builds may come from two checkouts, so only the paths of one show that files differ.
    let can_differ = differ_in_one_build(group, path);
    let files = split(group, |it| path(it).filter(|_| can_differ));
    let paths: Vec<_> = files.iter().map(|file| file[0].known().file.unwrap_or_default()).collect();
    let is_enough = |parts: &usize| {
        paths.iter().map(|path| ending(path, *parts)).collect::<FxHashSet<_>>().len() == paths.len()
    };
    let parts = (2..16).find(is_enough).unwrap_or(usize::MAX);
    for (file, path) in files.into_iter().zip(&paths) {
        qualify(file, (paths.len() > 1 && !path.is_empty()).then(|| ending(path, parts)));
        by_line_or_address(file);
    }
}

fn by_line_or_address(group: &mut [Namesake<'_>]) {
    let line = |it: &Namesake<'_>| it.known().line;
    // A PDB puts a function at its brace, and its inlined copies at its name.
    let is_copy = |it: Definition<'_>| it.signature.is_some() && it.address.is_none();
    let by_line = [false, true].into_iter().any(|copies| {
        differ_in_one_build(group, |it| line(it).filter(|_| is_copy(it.known()) == copies))
    });
    let address = |it: &Namesake<'_>| it.known().address.filter(|_| it.known().line.is_none());
    let by_address = differ_in_one_build(group, address);
    for Namesake { distinction: Distinction { definition, qualifier, .. }, .. } in &mut *group {
        match *definition {
            Definition { file: Some(file), line: Some(line), .. } if by_line => {
                let file = qualifier.as_deref().unwrap_or(file_name(file));
                *qualifier = Some(format!("{file}:{line}"));
            }
            Definition { line: None, address: Some(address), .. } if by_address => {
                *qualifier = Some(format!("{address:#x}"));
            }
            _ => {}
        }
    }
    for on_line in split(group, line) {
        instances_by_address(on_line);
        by_discriminator(on_line);
    }
}

fn by_discriminator(on_line: &mut [Namesake<'_>]) {
    if !differ_in_one_build(on_line, |it| it.known().discriminator.map(String::from)) {
        return;
    }
    for Namesake { distinction: Distinction { definition, qualifier, .. }, .. } in on_line {
        if let Definition {
            file: Some(file), line: Some(line), discriminator: Some(which), ..
        } = *definition
        {
            *qualifier = Some(format!("{}:{line}, {which}", file_name(file)));
        }
    }
}

/// In Rust, one line can have several closures, and a generic function's instances have one name.
/// A C or C++ file that is compiled twice, unlike a header, is compiled to differ.
fn instances_by_address(on_line: &mut [Namesake<'_>]) {
    const ENDINGS: [&str; 5] = [".rs", ".c", ".cc", ".cpp", ".cxx"];
    let has_instances = |it: Definition<'_>| {
        !it.signature.is_some_and(has_variants)
            && it.line.and(it.file).is_some_and(|file| ENDINGS.iter().any(|it| file.ends_with(it)))
    };
    let address = |it: &Namesake<'_>| it.known().address.filter(|_| has_instances(it.known()));
    if !differ_in_one_build(on_line, address) {
        return;
    }
    for Namesake { distinction: Distinction { definition, qualifier, .. }, .. } in on_line {
        if let Definition { file: Some(file), line: Some(line), address: Some(address), .. } =
            *definition
        {
            *qualifier = Some(format!("{}:{line}, {address:#x}", file_name(file)));
        }
    }
}

/// Whether it is a constructor or destructor, of which a compiler makes several functions.
fn has_variants(signature: &str) -> bool {
    let mut depth = 0_u32;
    let mut bare = signature.replace("(anonymous namespace)", "");
    // Template arguments and ABI tags are not repeated in a constructor's name.
    bare.retain(|letter| {
        depth += u32::from(matches!(letter, '<' | '['));
        let is_outside = depth == 0;
        depth = depth.saturating_sub(matches!(letter, '>' | ']').into());
        is_outside
    });
    let mut parts = bare.split('(').next().unwrap_or_default().rsplit("::");
    parts.next().map(|member| member.trim_start_matches('~')) == parts.next()
}

fn differ_in_one_build<K: PartialEq>(
    group: &[Namesake<'_>],
    key: impl Fn(&Namesake<'_>) -> Option<K>,
) -> bool {
    let mut first = BTreeMap::new();
    let mut keys = group.iter().filter_map(|it| Some((it.build, key(it)?)));
    keys.any(|(build, key)| match first.get(&build) {
        Some(other) => *other != key,
        None => first.insert(build, key).is_some(),
    })
}

fn qualify(group: &mut [Namesake<'_>], qualifier: Option<String>) {
    for namesake in group.iter_mut().filter(|_| qualifier.is_some()) {
        namesake.distinction.qualifier.clone_from(&qualifier);
    }
}

/// `text`, which is part of `path`, in one case if that is a path of Windows.
fn comparable(text: &str, path: &str) -> String {
    if path.contains('\\') { text.to_lowercase() } else { text.to_owned() }
}

/// The last `count` parts of `path`. Units reach one header by many paths, so `..` is worked out.
pub fn ending(path: &str, count: usize) -> String {
    let mut parts = Vec::new();
    for part in path.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts[parts.len().saturating_sub(count)..].join("/")
}

/// `init (a.c)`, or `init`.
pub fn qualified(name: &str, qualifier: Option<&str>) -> String {
    qualifier.map_or_else(|| name.to_owned(), |qualifier| format!("{name} ({qualifier})"))
}

#[test]
fn an_inlined_copy_that_a_pdb_puts_on_another_line_is_the_same_function() {
    let qualifiers = |first_address, second_address| {
        let mut group = [(8, first_address), (7, second_address)].map(|(line, address)| {
            let (signature, file) = (Some("work(int)"), Some("w.cpp"));
            let definition =
                Definition { signature, file, line: Some(line), address, discriminator: None };
            let distinction = Distinction { definition, ..Distinction::default() };
            let module = ModuleId::UNKNOWN;
            Namesake { module, index: 0, build: module, is_clone: false, distinction }
        });
        by_line_or_address(&mut group);
        group.map(|it| it.distinction.qualifier.unwrap_or_default())
    };
    assert_eq!(qualifiers(Some(0x1000), None), ["", ""]);
    assert_eq!(qualifiers(Some(0x1000), Some(0x2000)), ["w.cpp:7", "w.cpp:8"]);
    assert_eq!(qualifiers(None, None), ["w.cpp:7", "w.cpp:8"]);
}

#[test]
fn constructors_and_destructors_are_known_by_their_signatures() {
    for signature in [
        "(anonymous namespace)::B::~B()",
        "Box<int>::In::In(a::b)",
        "Fn<void (int)>::Fn()",
        "Tm::Tm<std::string>(std::string)",
        "Ab[abi:x]::Ab()",
    ] {
        assert!(has_variants(signature), "{signature}");
    }
    assert!(!["work(B::B)", "Parser::Parse()", "B::operator<(B)"].into_iter().any(has_variants));
}
