//! One run, with its code named in terms that survive a rebuild.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use wperf_profile::text::file_name;
use wperf_profile::{EventKind, WeightUnit};

use super::counts::{self, Counted};
use crate::{CallTree, Cost, EventTally, FunctionId, FunctionTable, Line, Names, Tally};

/// One run, with its code named in terms that survive a rebuild.
#[derive(Debug)]
pub struct Snapshot {
    pub(super) name: String,
    pub(super) events: IndexMap<String, Sampled>,
    pub(super) counts: IndexMap<String, Counted>,
    pub(super) kernel_mode: bool,
    pub(super) warnings: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Sampled {
    pub unit: WeightUnit,
    pub total: Cost,
    pub functions: IndexMap<String, SampledFunction, FxBuildHasher>,
    /// The call tree's nodes after its root: parent, index into `symbols`, and total weight.
    pub nodes: Vec<(u32, u32, u64)>,
    pub symbols: Vec<String>,
}

#[derive(Debug, Default)]
pub struct SampledFunction {
    /// What its symbol has after the name: `:` and its module, or nothing for the program's own.
    pub suffix: String,
    /// Whether it stands for all of a module's code that has no name.
    pub is_unknown: bool,
    pub cost: Cost,
    pub lines: FxHashMap<LineKey, SampledLine>,
}

/// A file's name without its folder, and a line's distance from the start of its function. Neither
/// changes when the tree is built elsewhere, or when code above the function is edited.
pub type LineKey = (String, i64);

#[derive(Debug)]
pub struct SampledLine {
    pub path: String,
    pub number: u32,
    pub cost: Cost,
}

impl Snapshot {
    /// The run that `tally` holds. `name` is what messages call it.
    pub fn new(name: String, names: &Names, tally: &Tally, warnings: Vec<String>) -> Self {
        let profile = names.profile();
        let mut events: IndexMap<_, _> = (tally.whole_events(profile).iter())
            .map(|event| (profile.pairing_name(event.name), sampled(names, &event.tally)))
            .collect();
        // An event that never fired was still measured.
        for event in profile.events.since(0).filter(|event| event.kind != EventKind::Spe) {
            let silent = || Sampled { unit: event.unit, ..Sampled::default() };
            events.entry(profile.pairing_name(&event.name)).or_insert_with(silent);
        }
        // The counts beside SPE samples describe only the sampling.
        let counts = profile.counts.as_ref().filter(|_| events.is_empty()).map(counts::totals);
        let kernel_mode = profile.run.kernel_mode;
        Self { name, events, counts: counts.unwrap_or_default(), kernel_mode, warnings }
    }
}

fn sampled(names: &Names, tally: &EventTally) -> Sampled {
    let mut functions = IndexMap::<_, SampledFunction, _>::default();
    for row in FunctionTable::new(names, tally).rows {
        let function = functions.entry(stable_symbol(names, row.function)).or_default();
        function.suffix = suffix(names, row.function);
        function.is_unknown = names.function(row.function).is_unknown;
        function.cost += row.cost;
        for each in row.lines(names, None) {
            let Some(line) = each.line else { continue };
            let (path, cost) = (line.file.path.clone(), Cost::default());
            let key = line_key(line, names.function(row.function).declared);
            let blank = SampledLine { path, number: line.number, cost };
            function.lines.entry(key).or_insert(blank).cost += each.cost;
        }
    }
    let mut symbols = IndexMap::<_, _, FxBuildHasher>::default();
    let nodes = CallTree::new(names, tally).nodes.into_iter().skip(1).map(|node| {
        let entry = symbols.entry(node.function);
        let index = entry.index() as u32;
        entry.or_insert_with(|| match node.function {
            Some(function) => stable_symbol(names, function),
            None => names.symbol(None).into(),
        });
        (node.parent, index, node.total.weight)
    });
    let nodes = nodes.collect();
    let unit = names.profile().events[tally.event].unit;
    Sampled { unit, total: tally.total, functions, nodes, symbols: symbols.into_values().collect() }
}

fn line_key(line: Line, declared: Option<Line>) -> LineKey {
    let start = declared.filter(|start| start.file.path == line.file.path);
    let name = file_name(&line.file.path);
    (name.into(), i64::from(line.number) - start.map_or(0, |start| start.number.into()))
}

/// The function's symbol, less what a rebuild may change: the program's file name, a library's
/// version, and the compiler's marks on specialised copies.
fn stable_symbol(names: &Names, function: FunctionId) -> String {
    without_copy_marks(names.function(function).name).to_owned() + &suffix(names, function)
}

fn suffix(names: &Names, function: FunctionId) -> String {
    let (profile, function) = (names.profile(), names.function(function));
    let module = profile.modules[function.module].name();
    if module.is_empty() || profile.runs().any(|run| run.main_module == Some(function.module)) {
        return String::new();
    }
    let module = module.find(".so.").map_or(module, |at| &module[..at + ".so".len()]);
    format!(":{module}")
}

/// `solve` for `solve.isra.0.cold`. Go and Java have dots in their names, so marks must be whole.
fn without_copy_marks(mut name: &str) -> &str {
    const NUMBERED: [&str; 6] = ["llvm", "constprop", "isra", "part", "lto_priv", "cold"];
    fn numbered(name: &str) -> Option<&str> {
        let (rest, number) = name.rsplit_once('.')?;
        let (rest, mark) = rest.rsplit_once('.')?;
        (number.bytes().all(|byte| byte.is_ascii_digit()) && NUMBERED.contains(&mark))
            .then_some(rest)
    }
    while let Some(rest) = name.strip_suffix(".cold").or_else(|| numbered(name)) {
        name = rest;
    }
    name
}

#[test]
fn only_whole_marks_are_removed() {
    let names = ["f.isra.0.cold", "f.part.1.constprop.2", "main.coldStart", "a.part.b"];
    assert_eq!(names.map(without_copy_marks), ["f", "f", "main.coldStart", "a.part.b"]);
}
