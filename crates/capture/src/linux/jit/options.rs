//! The options that make each runtime log its code.

use std::env;
use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStringExt;

use wperf_runtimes::Runtime;

use crate::linux::sys;
use crate::sampling::Request;

pub const NODE_JITDUMP: &str = "--perf-prof";
pub const NODE_PERF_MAP: &str = "--perf-basic-prof";
/// Gives each interpreted function a copy of the interpreter's entry, which the logs then name.
pub const NODE_INTERPRETED: &str = "--interpreted-frames-native-stack";
pub const JAVA_FRAME_POINTER: &str = "-XX:+PreserveFramePointer";
pub const JAVA_PERF_MAP: &str = "-XX:+DumpPerfMapAtExit";
pub const DOTNET_LOGS: &str = "DOTNET_PerfMapEnabled";
const DOTNET_LOGS_OLD_NAME: &str = "COMPlus_PerfMapEnabled";

const NODE: &[&str] = &[NODE_JITDUMP, NODE_PERF_MAP, NODE_INTERPRETED];
const JAVA_UNLOCK: &str = "-XX:+UnlockDiagnosticVMOptions";
const JAVA_LOGGED: &[&str] =
    &[JAVA_FRAME_POINTER, JAVA_UNLOCK, JAVA_PERF_MAP, "-XX:+StartAttachListener"];
/// Has the compilers note the line of each instruction, and not only of calls and safepoints.
const JAVA_ALL_LINES: &str = "-XX:+DebugNonSafepoints";
const JAVA_READ: &[&str] = &[JAVA_UNLOCK, JAVA_ALL_LINES];

/// Whether the JVM in process `pid` knows the line of each compiled instruction.
pub fn has_all_lines(pid: u32) -> bool {
    let given = Options::of(pid);
    given.has(JAVA_ALL_LINES) && !given.has(&JAVA_ALL_LINES.replace('+', "-"))
}

/// Where a JVM in process `pid` is told to find classes. One that compiles a source file has none.
pub fn class_path(pid: u32) -> Vec<String> {
    let words = crate::linux::procfs::command(pid);
    let is_flag = |word: &str| matches!(word, "-cp" | "-classpath" | "--class-path" | "-jar");
    let given = words.windows(2).rfind(|pair| is_flag(&pair[0])).map(|pair| pair[1].clone());
    match given.or_else(|| Options::variable(pid, "CLASSPATH")) {
        _ if words.iter().any(|word| word.ends_with(".java")) => Vec::new(),
        list => list.as_deref().unwrap_or(".").split(':').flat_map(|it| expand(pid, it)).collect(),
    }
}

/// An entry of a class path, or the files that its `*` stands for.
fn expand(pid: u32, entry: &str) -> Vec<String> {
    let Some(folder) = entry.strip_suffix('*') else { return vec![entry.into()] };
    let base = if folder.starts_with('/') { "root" } else { "cwd" };
    let files = std::fs::read_dir(format!("/proc/{pid}/{base}/{folder}")).into_iter().flatten();
    files.flatten().map(|file| format!("{folder}{}", file.file_name().display())).collect()
}

/// Whether the timer reads the frames of a JIT in process `pid` from its memory. If not, its names
/// come from its logs. Node's have lines, so they are preferred.
pub fn is_read(request: &Request, runtime: Runtime, pid: u32) -> bool {
    // A script may have replaced our options. A process that has ended shows none.
    let has_logs = || {
        let given = Options::of(pid);
        given.has_node_logs()
            || request.target.launch().is_some() && given.0.iter().all(String::is_empty)
    };
    reads_jits(request) && (runtime == Runtime::Java || runtime == Runtime::Node && !has_logs())
}

fn reads_jits(request: &Request) -> bool {
    request.reads_runtimes() && cfg!(target_arch = "x86_64")
}

/// Our environment, with the options added. The user's own come last, and so win.
pub fn environment(request: &Request) -> Vec<CString> {
    let java = if reads_jits(request) { JAVA_READ } else { JAVA_LOGGED };
    let mut variables: Vec<(OsString, OsString)> = env::vars_os().collect();
    // V8 prints its log among the program's output if it cannot create a file.
    let node = sys::may_write(c".").then_some(("NODE_OPTIONS", NODE));
    for (name, options) in node.into_iter().chain([("JAVA_TOOL_OPTIONS", java)]) {
        let mut value = OsString::from(options.join(" "));
        if let Some(users) = env::var_os(name) {
            value.extend([" ".into(), users]);
        }
        variables.retain(|(other, _)| other != name);
        variables.push((name.into(), value));
    }
    if !user_set_dotnet_logs() {
        // A jitdump alone, since the perf map leaves out precompiled methods.
        variables.push((DOTNET_LOGS.into(), "2".into()));
    }
    let entry = |(name, value)| OsString::from_iter([name, "=".into(), value]).into_vec();
    variables.into_iter().filter_map(|variable| CString::new(entry(variable)).ok()).collect()
}

pub fn user_set_dotnet_logs() -> bool {
    [DOTNET_LOGS, DOTNET_LOGS_OLD_NAME].into_iter().any(|name| env::var_os(name).is_some())
}

/// Which logs a running .NET writes, if any.
pub fn dotnet_logs_of(pid: u32) -> Option<String> {
    let names = [DOTNET_LOGS, DOTNET_LOGS_OLD_NAME];
    names.into_iter().find_map(|name| Options::variable(pid, name)).filter(|value| value != "0")
}

/// The words of a process's command line, and of its runtime's options in the environment.
pub struct Options(Vec<String>);

impl Options {
    /// Those of a running process.
    pub fn of(pid: u32) -> Self {
        let read = |name| std::fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default();
        Self::split(&String::from_utf8_lossy(&[read("cmdline"), read("environ")].concat()))
    }

    /// Those that the user gave to a process that we launched with `command`, or to its child.
    pub fn given(pid: u32, command: &[String]) -> Self {
        let variables = ["NODE_OPTIONS", "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS"];
        let mut words = Vec::from_iter(variables.into_iter().flat_map(env::var));
        words.extend(crate::linux::procfs::command(pid).into_iter().chain(command.to_vec()));
        Self::split(&words.join(" "))
    }

    fn split(text: &str) -> Self {
        Self(text.split(['\0', ' ', '=']).map(|word| word.replace('_', "-")).collect())
    }

    pub fn has(&self, option: &str) -> bool {
        self.0.contains(&option.replace('_', "-"))
    }

    /// Whether Node names all of its functions in a log.
    fn has_node_logs(&self) -> bool {
        self.has(NODE_INTERPRETED) && (self.has(NODE_PERF_MAP) || self.has(NODE_JITDUMP))
    }

    /// The value of a variable in the environment of a running process.
    pub fn variable(pid: u32, name: &str) -> Option<String> {
        let all = std::fs::read(format!("/proc/{pid}/environ")).ok()?;
        let value = |entry: &[u8]| {
            let value = entry.strip_prefix(name.as_bytes())?.strip_prefix(b"=")?;
            Some(wperf_profile::path::from_bytes(value).into())
        };
        all.split(|&byte| byte == 0).find_map(value)
    }

    /// Whether V8 was asked for a log of any kind.
    pub fn has_v8_log(&self) -> bool {
        self.0.iter().any(|word| word == "--prof" || word == "--log" || word.starts_with("--log-"))
    }
}
