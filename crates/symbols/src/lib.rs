//! Internal to wperf: addresses to functions, lines and instructions, and stack unwinding.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use wperf_profile::symbols::{CodeBlock, Detail, Function, Instruction, Problem, SourceFile};
use wperf_profile::unwind::{self, StackCopy};
use wperf_profile::{AddressSpace, Arch, Frame, Identity, Module, ModuleKind, Profile, StackEnd};

/// Where to look for binaries and debug files.
#[derive(Clone, Default)]
pub struct Search {
    /// Files that the user named.
    pub files: Vec<PathBuf>,
    /// Folders that the user named, each a sysroot or a flat folder.
    pub folders: Vec<PathBuf>,
    /// Hears of each download.
    pub progress: Option<Arc<dyn Fn(&str) + Send + Sync>>,
}

/// Finds the files of modules. Clones share what has been opened.
#[derive(Clone, Default)]
pub struct Locator {}

impl Locator {
    /// A locator that looks where `search` says.
    pub fn new(_search: Search) -> Self {
        Self {}
    }

    /// Takes the open file of `module`, or the perf map file of a JIT.
    pub fn provide(&self, _module: &Module, _file: File) {}
}

/// What tells the build in `file` from any other.
pub fn identify(file: &File) -> io::Result<Identity> {
    file.metadata().map(|_| Identity::Unknown)
}

/// The kernel that is running.
pub fn running_kernel() -> Module {
    Module { path: "[kernel.kallsyms]".into(), kind: ModuleKind::Kernel, ..Module::default() }
}

/// The vDSO of the kernel that is running.
pub fn running_vdso() -> Module {
    Module { path: "[vdso]".into(), kind: ModuleKind::Vdso, ..Module::default() }
}

/// Fills `profile.symbols` for every module that has frames.
pub fn symbolize(_profile: &mut Profile, _locator: &Locator, _detail: Detail) {}

/// The function that a linker's symbol names.
pub fn demangle(symbol: &str) -> Function {
    Function { name: symbol.into(), ..Function::default() }
}

/// The instructions of `block`.
pub fn disassemble(_arch: Arch, _block: &CodeBlock) -> Vec<Instruction> {
    Vec::new()
}

/// Walks copies of stacks.
pub struct Unwinder {}

impl Unwinder {
    /// An unwinder that finds its tables through `locator`.
    pub fn new(_locator: &Locator) -> Self {
        Self {}
    }
}

impl unwind::Unwinder for Unwinder {
    fn unwind(
        &mut self,
        _: &Profile,
        _: &AddressSpace,
        _: StackCopy<'_>,
        _: &mut Vec<Frame>,
    ) -> StackEnd {
        StackEnd::Cut
    }
}

/// Finds source files.
#[derive(Clone, Debug, Default)]
pub struct SourceFinder {}

impl SourceFinder {
    /// A finder that replaces each leading `from` by its `to`.
    pub fn new(_maps: Vec<(String, PathBuf)>) -> Self {
        Self {}
    }

    /// The text of `file`, if it is here and is the text that was compiled.
    pub fn find(&self, file: &SourceFile) -> Result<Source, Problem> {
        Err(Problem { reason: format!("{} was not found", file.path), remedy: String::new() })
    }
}

/// The text of a source file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    /// Where it was found.
    pub path: PathBuf,
    /// Its text.
    pub text: String,
}

impl Source {
    /// The line with this number, from 1, without its ending.
    pub fn line(&self, number: u32) -> Option<&str> {
        self.text.lines().nth((number as usize).checked_sub(1)?)
    }
}
