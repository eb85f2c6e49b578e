//! Numbers the functions, files, modules and threads that the document mentions, and lists only those.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;
use wperf_profile::symbols::{SourceFile, SourceHash};
use wperf_profile::{IndexSort, ModuleId, ThreadId};

use super::model::{File, Function, Hash, Instruction, Line, Module, Thread};
use crate::aggregates::Aggregates;
use crate::functions::InstructionCost;
use crate::names::{self, FunctionId, Names};

/// Gives a source file's text, or says why it cannot.
pub type SourceReader<'a> = &'a dyn Fn(&SourceFile) -> Result<String, String>;

/// A function's instructions, gathered from every event.
type Listing<'a> = BTreeMap<(u64, Option<Line>), &'a str>;

pub struct Index<'a> {
    names: &'a Names<'a>,
    functions: IndexMap<FunctionId, Listing<'a>, FxBuildHasher>,
    files: IndexSet<&'a SourceFile, FxBuildHasher>,
    /// Those that have samples, sorted.
    threads: Vec<ThreadId>,
}

impl<'a> Index<'a> {
    pub fn new(names: &'a Names<'a>, aggregates: &Aggregates) -> Self {
        let mut threads = Vec::from_iter(aggregates.threads.keys().filter_map(|key| key.2));
        threads.index_sort();
        threads.dedup();
        Self { names, functions: IndexMap::default(), files: IndexSet::default(), threads }
    }

    pub fn thread(&self, thread: Option<ThreadId>) -> Option<u32> {
        Some(self.threads.binary_search(&thread?).ok()? as u32)
    }

    /// The threads that have samples.
    pub fn threads(&self) -> Vec<Thread> {
        let threads = self.threads.iter().map(|&id| self.names.profile().threads[id].clone());
        let thread = |it: wperf_profile::Thread| Thread {
            pid: it.pid,
            tid: it.tid,
            name: it.name,
            process_name: it.process_name,
        };
        threads.map(thread).collect()
    }

    pub fn function(&mut self, function: FunctionId) -> u32 {
        let entry = self.functions.entry(function);
        let index = entry.index();
        entry.or_default();
        index as u32
    }

    pub fn line(&mut self, line: names::Line<'a>) -> Line {
        Line { file: self.files.insert_full(line.file).0 as u32, line: line.number }
    }

    pub fn file_count(&self) -> usize {
        self.files.len()
    }

    pub fn list(&mut self, function: FunctionId, instructions: &[InstructionCost<'a>]) {
        for instruction in instructions {
            let at = instruction.line.map(|line| self.line(line));
            let listing = self.functions.entry(function).or_default();
            listing.insert((instruction.address, at), instruction.text);
        }
    }

    pub fn finish(mut self) -> (Vec<Module>, Vec<&'a SourceFile>, Vec<Function>) {
        let names = self.names;
        let mut modules = IndexSet::<ModuleId, FxBuildHasher>::default();
        let functions = std::mem::take(&mut self.functions).into_iter().map(|(id, listing)| {
            let function = names.function(id);
            let instruction = |((address, at), text): ((u64, _), &str)| Instruction {
                address: format!("{address:x}"),
                text: text.into(),
                at,
            };
            Function {
                symbol: function.symbol.clone(),
                name: function.distinct_name().into(),
                module: modules.insert_full(function.module).0 as u32,
                unknown: function.is_unknown,
                declared: function.declared.map(|line| self.line(line)),
                instructions: listing.into_iter().map(instruction).collect(),
            }
        });
        let functions = functions.collect();
        let modules = modules.into_iter().map(|id| module(names, id)).collect();
        (modules, self.files.into_iter().collect(), functions)
    }
}

pub fn file(file: &SourceFile) -> File {
    File { path: file.path.clone(), hash: file.hash.as_ref().map(hash), text: None, missing: None }
}

fn module(names: &Names, id: ModuleId) -> Module {
    let module = &names.profile().modules[id];
    Module {
        name: names.module_label(id).into(),
        path: module.path.clone(),
        build: module.identity.build(),
    }
}

fn hash(hash: &SourceHash) -> Hash {
    let (algorithm, bytes): (_, &[u8]) = match hash {
        SourceHash::Md5(bytes) => ("md5", bytes),
        SourceHash::Sha1(bytes) => ("sha1", bytes),
        SourceHash::Sha256(bytes) => ("sha256", bytes),
        SourceHash::Outdated => ("outdated", &[]),
    };
    Hash { algorithm, value: bytes.iter().map(|byte| format!("{byte:02x}")).collect() }
}
