//! What a wait's stack says: which of the program's calls waits, and in what sort of function.

use wperf_profile::{ModuleKind, StackId, WaitKind};

use crate::names::{FunctionId, Line, Location, Names};

/// How the names of the modules and functions begin that only carry out a wait.
const SYSTEM_MODULES: &[&str] = &[
    "libc.so",
    "libc-",
    "ld-",
    "libpthread",
    "libstdc++",
    "libc++",
    "[vdso",
    "[kernel",
    "ntdll",
    "ntoskrnl",
    "kernelbase",
    "kernel32",
    "win32u",
    "ucrtbase",
    "msvcp",
    "msvcrt",
    "ws2_32",
    "mswsock",
];
const SYSTEM_FUNCTIONS: &[&str] = &[
    "std::",
    "<std::",
    "core::",
    "__",
    "pthread_",
    "runtime.futex",
    "syscall",
    "parking_lot",
    "<parking_lot",
    "lock_api::",
];

/// The same under managed code: a runtime's own modules, and the packages of its standard library.
const RUNTIME_MODULES: &[&str] = &[
    "python",
    "libpython",
    "node",
    "libnode",
    "libjvm",
    "libjava",
    "libnio",
    "libnet.",
    "libcoreclr",
    "libsystem.",
];
const RUNTIME_PACKAGES: &[&str] = &["java.", "jdk.", "sun.", "System."];

/// Parts of those functions' names, in lower case. The first that is found holds.
const SYNCHRONIZERS: &[(WaitKind, &[&str])] = &[
    (
        WaitKind::Condition,
        &["cond", "sem_", "join", "barrier", "::park", "parker", "waitfor", "mpsc", "mpmc"],
    ),
    (WaitKind::Lock, &["mutex", "rwlock", "lll_lock", "criticalsection", "srwlock"]),
    // Runtimes build all of these from a condition or a semaphore.
    (WaitKind::Sleep, &["thread.sleep"]),
    (WaitKind::Condition, &["_worker", "simplequeue"]),
    (WaitKind::Lock, &["acquire_lock", "take_gil", "pyeval_restorethread"]),
    (WaitKind::Lock, &["reentrantlock", "objectmonitor::enter", "monitor.enter"]),
];
const OTHER_CALLS: &[(WaitKind, &[&str])] = &[
    (WaitKind::Sleep, &["sleep", "delayexecution"]),
    (WaitKind::Child, &["wait4", "waitpid", "waitid", "vfork", "posix_spawn"]),
    (WaitKind::PipeOrSocket, &["poll", "select", "accept", "recv", "send", "connect"]),
    (WaitKind::File, &["fsync", "fdatasync"]),
];
const WAITS_FOR_REQUESTS: &[&str] = &["poll", "select", "accept"];

/// Whether a module, by its file name in lower case, is the kernel or a library that leads to it.
pub fn is_system_module(name: &str) -> bool {
    begins(name, SYSTEM_MODULES)
}

fn begins(text: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| text.starts_with(start))
}

/// Whether a path is in Python's standard library.
fn is_in_python_library(path: &str) -> bool {
    let has = |test: fn(&str) -> bool| path.rsplit(['/', '\\']).skip(1).any(test);
    let is_installed = has(|it| it.starts_with("python3.") || it == "Lib");
    path.starts_with("<frozen ") || is_installed && !has(|it| it.ends_with("-packages"))
}

/// Whether `at` only carries out a wait, in a stack that `is_managed` in part or not at all.
fn is_system(names: &Names, at: &Location, is_managed: bool) -> bool {
    let function = names.function(at.function);
    let module = &names.profile().modules[function.module];
    if module.kind.is_managed() {
        return begins(function.name, RUNTIME_PACKAGES)
            || at.line.is_some_and(|line| is_in_python_library(&line.file.path));
    }
    let name = module.name().to_ascii_lowercase();
    is_system_module(&name)
        || begins(function.name, SYSTEM_FUNCTIONS)
        || is_managed && (begins(&name, RUNTIME_MODULES) || is_in_python_library(&module.path))
}

/// A stack, split where the program calls the system's libraries.
pub(super) struct Site<'p> {
    /// The program's functions, outermost first. `None` stands for callers that were lost.
    pub path: Vec<Option<FunctionId>>,
    /// The line in the last of them.
    pub line: Option<Line<'p>>,
    /// The functions below that, outermost first.
    pub system: Vec<FunctionId>,
    /// Whether it is a real stack, and not a frame that says why there is none.
    pub is_seen: bool,
    system_names: Vec<String>,
}

impl<'p> Site<'p> {
    pub fn of(names: &Names<'p>, stack: StackId) -> Self {
        let profile = names.profile();
        let steps: Vec<_> = profile.walk(stack).flat_map(|it| names.chain(it).rev()).collect();
        let mut modules = steps.iter().map(|step| names.function(step.function).module);
        let managed = modules.position(|module| profile.modules[module].kind.is_managed());
        let own = steps.iter().position(|step| !is_system(names, step, managed.is_some()));
        // A thread of a runtime's own has none of the program's functions.
        let place = own.or(managed).unwrap_or(0);
        let mut path = names.path(stack);
        path.truncate(path.len() - place);
        let system = steps[..own.unwrap_or(steps.len())].iter().rev().map(|step| step.function);
        let system: Vec<_> = system.collect();
        // The workers of Java's ForkJoinPool join nothing.
        let simplify = |&id: &_| names.function(id).name.to_lowercase().replace("forkjoin", "");
        let system_names = system.iter().map(simplify).collect();
        let is_seen = profile.modules[profile.leaf(stack).module].kind != ModuleKind::Summary;
        Self { path, line: steps[place].line, system, is_seen, system_names }
    }

    /// The kind of a wait here. A futex serves locks and conditions alike, so names say more of it
    /// than the recorder could.
    pub fn kind(&self, recorded: WaitKind) -> WaitKind {
        let find = |table: &[(WaitKind, &[&str])]| {
            self.system_names.iter().find_map(|name| {
                let found =
                    table.iter().find(|(_, parts)| parts.iter().any(|it| name.contains(it)));
                found.map(|&(kind, _)| kind)
            })
        };
        let named = match recorded {
            WaitKind::Lock | WaitKind::Condition => find(SYNCHRONIZERS),
            WaitKind::Unknown => find(SYNCHRONIZERS).or_else(|| find(OTHER_CALLS)),
            _ => None,
        };
        named.unwrap_or(recorded)
    }

    /// Whether this is how a thread with nothing to do waits.
    pub fn waits_for_work(&self, kind: WaitKind) -> bool {
        let has = |part: &&str| self.system_names.iter().any(|name| name.contains(part));
        match kind {
            WaitKind::Condition => !["join", "barrier"].iter().any(has),
            WaitKind::PipeOrSocket => WAITS_FOR_REQUESTS.iter().any(has),
            _ => false,
        }
    }
}
