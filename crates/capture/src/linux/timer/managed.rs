//! Finds the runtimes of each process, and reads their frames while a thread is held.

use std::cmp::Reverse;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use wperf_formats::perf::is_anonymous;
use wperf_profile::unwind::{Registers, StackCopy};
use wperf_profile::{Arch, IndexSort, path, text};
use wperf_runtimes::python::{self, Binary, Interpreter, Stack};
use wperf_runtimes::{Exports, Runtime, WalkedFrame, hotspot, v8};

use super::process::Memory;
use crate::linux::mappings::{self, Mapping};
use crate::linux::{jit, procfs};
use crate::sampling::Request;
use crate::sampling::managed::{ManagedState, SourceOrigin, refusal};

/// The runtimes in the sampled processes.
#[derive(Default)]
pub struct ManagedReader {
    /// What was found in each file, by its inode and path.
    pythons: FxHashMap<(u64, PathBuf), Option<Arc<Binary>>>,
    exports: FxHashMap<(u64, PathBuf), Arc<Exports>>,
    processes: FxHashMap<u32, Process>,
}

struct Process {
    python: Option<Interpreter>,
    /// With the file that it is in.
    jit: Option<(Jit, PathBuf)>,
    refusals: Vec<Arc<str>>,
    origin: Arc<SourceOrigin>,
    /// Each thread, with the whole mapping of its stack.
    threads: FxHashMap<u32, python::Thread>,
}

enum Jit {
    Java(Box<hotspot::Jvm>),
    Node(Box<v8::Engine>),
}

/// The code of a file that may hold a runtime.
struct Candidate<'a> {
    mapping: &'a Mapping,
    key: (u64, PathBuf),
    offset: u64,
    runtime: Option<Runtime>,
}

impl ManagedReader {
    /// Looks for runtimes in a process whose mappings have changed, perhaps by an exec.
    pub fn remap(&mut self, request: &Request, (pid, tid): (u32, u32), mappings: &[Mapping]) {
        let mut files = Vec::from_iter(mappings.iter().filter_map(|it| Candidate::of(it, pid)));
        // V8 maps a part of its file again, near the code that it generates.
        let len = |it: &Mapping| it.addresses.end - it.addresses.start;
        files.index_sort_by_key(|file| (!file.mapping.is_program, Reverse(len(file.mapping))));
        let (before, mut refusals) = (self.processes.remove(&pid), Vec::new());
        let python = self.find_python(tid, &files).unwrap_or_else(|why| {
            refusals.push(why);
            None
        });
        let (mut known, mut jit) = (before.and_then(|it| it.jit).map(|(jit, _)| jit), None);
        for file in &files {
            if jit.is_none() && file.runtime.is_some_and(|it| jit::is_read(request, it, pid)) {
                let found = self.find_jit(tid, file, &mut known).map_err(|why| refusals.push(why));
                jit = found.ok().flatten().map(|jit| (jit, file.key.1.clone()));
            }
        }
        if let Some((Jit::Node(engine), _)) = &mut jit {
            let generated = mappings.iter().filter(|it| is_anonymous(it.as_record(pid).path));
            engine.set_generated(generated.map(|it| it.addresses.clone()).collect());
        }
        if python.is_some() || jit.is_some() || !refusals.is_empty() {
            let is_java = matches!(jit, Some((Jit::Java(_), _)));
            let (origin, threads) = (Arc::new(origin_of(pid, is_java)), FxHashMap::default());
            self.processes.insert(pid, Process { python, jit, refusals, origin, threads });
        }
    }

    /// Whether the frames of this process are read.
    pub fn reads(&self, pid: u32) -> bool {
        self.processes.get(&pid).is_some_and(|it| it.python.is_some() || it.jit.is_some())
    }

    /// Forgets a thread that has exited. The first thread of a process is the last to go.
    pub fn forget(&mut self, pid: u32, tid: u32) {
        self.processes.remove(&tid);
        if let Some(process) = self.processes.get_mut(&pid)
            && let Some((thread, python)) =
                process.threads.remove(&tid).zip(process.python.as_mut())
        {
            python.forget(thread.id);
        }
    }

    /// The managed frames of a thread, whose copied `stack` may be made longer. `has_moved` is
    /// asked afterwards, and discards what may have changed since that copy.
    pub fn read(
        &mut self,
        (pid, tid): (u32, u32),
        registers: &Registers,
        stack: &mut Vec<u8>,
        memory: &Memory,
        has_moved: impl FnOnce() -> bool,
    ) -> Option<ManagedState> {
        let process = self.processes.get_mut(&pid)?;
        let copied = stack.len();
        let mut python = process.python_stack(tid, registers.sp, memory);
        let mut walked = process.walk(registers, stack, memory);
        if has_moved() {
            python = python.map(|_| Stack::missed());
            stack.truncate(copied);
            walked.iter_mut().flat_map(|(_, frames)| frames).for_each(WalkedFrame::miss);
        }
        let (refusals, origin) = (process.refusals.clone(), process.origin.clone());
        let state = ManagedState { python: python.unwrap_or_default(), walked, refusals, origin };
        Some(state).filter(|state| !state.is_empty())
    }

    fn find_python(
        &mut self,
        tid: u32,
        files: &[Candidate],
    ) -> Result<Option<Interpreter>, Arc<str>> {
        let (mut found, mut holder) = (Vec::new(), Path::new(""));
        let may_hold = |it: &&Candidate| it.runtime.is_none_or(|it| it == Runtime::Python);
        for file in files.iter().filter(may_hold) {
            if !self.pythons.contains_key(&file.key) {
                let binary = match file.open(tid) {
                    Err(_) if file.mapping.is_program => continue,
                    opened => Binary::read(opened?),
                };
                self.pythons.insert(file.key.clone(), binary.map(Arc::new));
            }
            let Some(binary) = self.pythons[&file.key].clone() else { continue };
            if let Some(bias) = file.bias(&binary.exports) {
                found.push((binary, bias));
                holder = &file.key.1;
            }
        }
        let found: Vec<_> = found.iter().map(|(binary, bias)| (&**binary, *bias)).collect();
        Interpreter::find(&found).transpose().map_err(|why| refusal(holder, why))
    }

    /// `known` is what the process had before, which is kept if its file is where it was.
    fn find_jit(
        &mut self,
        tid: u32,
        file: &Candidate,
        known: &mut Option<Jit>,
    ) -> Result<Option<Jit>, Arc<str>> {
        let is_java = file.runtime == Some(Runtime::Java);
        if !self.exports.contains_key(&file.key) {
            let prefix = if is_java { hotspot::EXPORTS } else { v8::EXPORTS };
            self.exports.insert(file.key.clone(), Arc::new(Exports::read(file.open(tid)?, prefix)));
        }
        // Node's program may only load the library that holds V8.
        let exports = Some(self.exports[&file.key].clone()).filter(|it| is_java || !it.is_empty());
        Ok(exports.and_then(|exports| {
            let bias = file.bias(&exports)?;
            Some(match known.take() {
                Some(Jit::Java(jvm)) if jvm.is_at(bias) => Jit::Java(jvm),
                Some(Jit::Node(engine)) if engine.is_at(bias) => Jit::Node(engine),
                _ if is_java => {
                    Jit::Java(hotspot::Jvm::new(exports, bias, jit::has_all_lines(tid)).into())
                }
                _ => Jit::Node(v8::Engine::new(exports, bias).into()),
            })
        }))
    }
}

impl<'a> Candidate<'a> {
    fn of(mapping: &'a Mapping, pid: u32) -> Option<Self> {
        let record = mapping.as_record(pid);
        let path = Path::new(OsStr::from_bytes(record.path));
        let name = path.to_string_lossy();
        let runtime = Runtime::of_module(text::file_name(name.trim_end_matches(path::DELETED)));
        (mapping.is_program || runtime.is_some()).then(|| Self {
            mapping,
            key: (record.inode.map_or(0, |(.., inode)| inode), path.to_owned()),
            offset: record.placement.offset.0,
            runtime,
        })
    }

    fn bias(&self, exports: &Exports) -> Option<u64> {
        exports.bias(self.mapping.addresses.clone(), self.offset)
    }

    fn open(&self, tid: u32) -> Result<File, Arc<str>> {
        let (Range { start, end }, path) = (&self.mapping.addresses, &self.key.1);
        let by_path = || {
            let relative = path.strip_prefix("/").unwrap_or(path);
            File::open(Path::new(&format!("/proc/{tid}/root")).join(relative))
        };
        let file = match self.mapping.is_program {
            true => File::open(format!("/proc/{tid}/exe")),
            // The first works for a file that has been replaced, and needs privileges.
            false => File::open(format!("/proc/{tid}/map_files/{start:x}-{end:x}"))
                .or_else(|_| by_path()),
        };
        file.map_err(|why| refusal(path, format!("it cannot be read ({why}); restart the program")))
    }
}

impl Process {
    fn python_stack(&mut self, tid: u32, sp: u64, memory: &Memory) -> Option<Stack> {
        let python = self.python.as_mut()?;
        if !self.threads.get(&tid).is_some_and(|thread| thread.stack.contains(&sp)) {
            let Some(stack) = mapping_at(tid, sp) else { return Some(Stack::missed()) };
            let id = procfs::inner_pid(tid).unwrap_or(tid);
            self.threads.insert(tid, python::Thread { id, stack });
        }
        let python::Thread { id, stack } = &self.threads[&tid];
        Some(python.stack(memory, &python::Thread { id: *id, stack: sp..stack.end }))
    }

    fn walk(
        &mut self,
        registers: &Registers,
        stack: &mut Vec<u8>,
        memory: &Memory,
    ) -> Option<(Runtime, Vec<WalkedFrame>)> {
        let (jit, path) = self.jit.as_mut()?;
        let (runtime, frames) = match jit {
            Jit::Java(jvm) => (
                Runtime::Java,
                jvm.frames(memory, registers, stack).map_err(|why| refusal(path, why)),
            ),
            Jit::Node(engine) => {
                let copy = StackCopy { arch: Arch::NATIVE, registers: *registers, bytes: stack };
                (Runtime::Node, engine.frames(memory, copy).map_err(|why| refusal(path, why)))
            }
        };
        let frames = frames.map_err(|why| self.refusals = vec![why]).ok()?;
        (!frames.is_empty()).then_some((runtime, frames))
    }
}

fn mapping_at(tid: u32, address: u64) -> Option<Range<u64>> {
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let maps = String::from_utf8_lossy(&mappings::read(tid)).into_owned();
    maps.lines().find_map(|line| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        Some(hex(start)?..hex(end)?).filter(|range| range.contains(&address))
    })
}

fn origin_of(pid: u32, is_java: bool) -> SourceOrigin {
    let link = |name: &str| fs::read_link(format!("/proc/{name}")).ok();
    let is_ours = link(&format!("{pid}/ns/mnt")) == link("self/ns/mnt");
    let folder = link(&format!("{pid}/cwd"));
    SourceOrigin {
        root: if is_ours { String::new() } else { format!("/proc/{pid}/root") },
        folder: folder.map(|it| path::from_bytes(it.as_os_str().as_bytes()).into()),
        started: procfs::exec_time(pid),
        class_path: if is_java { jit::class_path(pid) } else { Vec::new() },
    }
}
