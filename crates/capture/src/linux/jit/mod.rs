//! Finds the logs in which the JIT compilers of a live run name their code, and removes those that
//! only we asked for.

mod dotnet;
mod hotspot;
mod options;
mod process;
mod socket;

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use wperf_profile::{Code, Profile, path};
use wperf_runtimes::Runtime;
use wperf_runtimes::jit::{GeneratedCode, LogFinder, Logs};
use wperf_trace::CodeNamer;

use self::hotspot::MapRequest;
use self::options::Options;
pub use self::options::{class_path, environment, has_all_lines, is_read};
use self::process::Process;
use super::module_files::open_regular;
use super::{procfs, sys};
use crate::sampling::Request;

/// The least nanoseconds between two requests for a JVM's map.
const MAP_INTERVAL: u64 = 1_000_000_000;

/// What the times of samples count from.
#[derive(Clone, Copy)]
pub enum SampleClock {
    Monotonic,
    /// The start of measuring, which was no later than this monotonic time.
    Since(u64),
    Unknown,
}

/// Names the generated code of the run that `request` describes.
pub fn namer(request: &Request, clock: SampleClock) -> Box<dyn CodeNamer> {
    let finder = LiveLogs {
        clock,
        request: request.clone(),
        launched: request.target.launch().filter(|_| request.managed).map(|it| it.words()),
        started: SystemTime::now(),
    };
    Box::new(GeneratedCode::new(finder, wperf_symbols::hash_unless_edited))
}

struct LiveLogs {
    clock: SampleClock,
    request: Request,
    /// The command that was launched with our options.
    launched: Option<Vec<String>>,
    started: SystemTime,
}

impl LiveLogs {
    /// Follows a process that was started without us as far as its own options allow, and says what
    /// they lack.
    fn attach(&self, process: &mut Process, logs: &mut Logs) -> Option<String> {
        use options::*;
        let (pid, given) = (process.pid, Options::of(process.pid));
        let (lack, remedy) = match logs.runtime? {
            Runtime::Node if given.has(NODE_PERF_MAP) || given.has(NODE_JITDUMP) => {
                process.awaits_map = given.has(NODE_PERF_MAP);
                if given.has(NODE_INTERPRETED) {
                    return None;
                }
                ("does not name its interpreted functions".into(), NODE_INTERPRETED.to_owned())
            }
            Runtime::Node => {
                ("keeps no map of its code".into(), format!("{NODE_PERF_MAP} {NODE_INTERPRETED}"))
            }
            Runtime::Java if process.java_socket().exists() || hotspot::start_listener(pid) => {
                process.owns_map = !Path::new(&process.map_path()).exists();
                logs.follow();
                if given.has(JAVA_FRAME_POINTER) {
                    return None;
                }
                let lack = "keeps no frame pointers, so its stacks lack callers";
                (lack.into(), JAVA_FRAME_POINTER.into())
            }
            Runtime::Java => (
                "could not be asked for its map, which takes `jcmd` on PATH".into(),
                format!("{JAVA_FRAME_POINTER} -XX:+StartAttachListener"),
            ),
            Runtime::DotNet => {
                let error = attach_to_dotnet(process, logs).err()?;
                (
                    format!("could not be asked for its methods ({error})"),
                    format!("{DOTNET_LOGS}=2"),
                )
            }
            _ => return None,
        };
        Some(format!(
            "{} process {pid} {lack}; start it with `{remedy}`, or with `wperf record --managed`",
            logs.runtime?
        ))
    }

    /// The JVM frees code and uses its place again, so it is asked for its map all through the run.
    fn update_java(&self, process: &mut Process, logs: &mut Logs, is_last: bool) {
        let take_map = |process: &mut Process, logs: &mut Logs| {
            let Some(file) = process.open_map(self.started) else { return };
            logs.add_perf_map(file, process.requested_at..sys::monotonic_now());
        };
        let now = sys::monotonic_now();
        if process.request.take_if(|request| request.is_done()).is_some() {
            take_map(process, logs);
            // It compiles nothing while it writes the map.
            process.next_request = now + MAP_INTERVAL.max(8 * (now - process.requested_at));
        }
        if process.request.is_none() && (process.next_request <= now || is_last) {
            process.request = MapRequest::send(process.pid, &process.java_socket()).ok();
            process.requested_at =
                if process.request.is_some() { now } else { process.requested_at };
        }
        if is_last {
            process.request.take().into_iter().for_each(MapRequest::wait);
            take_map(process, logs);
            // A JVM that was killed leaves its socket.
            if self.launched.is_some() && procfs::stat(process.pid).is_none() {
                _ = fs::remove_file(process.java_socket());
            }
        }
    }
}

fn attach_to_dotnet(process: &mut Process, logs: &mut Logs) -> std::io::Result<()> {
    let setting = options::dotnet_logs_of(process.pid);
    // With 3 it writes only a perf map. Asking for more would end that too, at the end of the run.
    process.awaits_map = setting.as_deref() == Some("3");
    if setting.is_some() {
        return Ok(());
    }
    let started = dotnet::Jitdump::start(process.pid, process.inner_pid, &process.root)?;
    let Some(jitdump) = started else { return Ok(()) };
    let file = open_regular(&jitdump.path, libc::O_NOFOLLOW);
    logs.set_late_jitdump(file.ok_or(std::io::ErrorKind::NotFound)?, sys::monotonic_now());
    _ = fs::remove_file(path::to_os(&jitdump.path));
    process.jitdump = Some(jitdump);
    Ok(())
}

impl LogFinder for LiveLogs {
    type Process = Process;

    fn generated_code(&mut self, pid: u32, process: &mut Process, logs: &mut Logs) {
        if self.request.managed && logs.runtime.is_none() && !process.has_map {
            process.identify(pid);
            process.awaits_map = true;
        }
    }

    fn runtime(&mut self, pid: u32, process: &mut Process, logs: &mut Logs, profile: &mut Profile) {
        process.identify(pid);
        (process.awaits_map, logs.started) = (false, procfs::exec_time(pid));
        process.is_read = logs.runtime.is_some_and(|it| is_read(&self.request, it, pid));
        if process.is_read || !self.request.managed {
            return;
        }
        let Some(command) = &self.launched else {
            if let Some(message) = self.attach(process, logs) {
                profile.warn(Code::MissingNames, message);
            }
            return self.update(process, logs, false);
        };
        let given = Options::given(pid, command);
        match logs.runtime {
            Some(Runtime::Node) => {
                (process.awaits_map, process.owns_map) = (true, !given.has(options::NODE_PERF_MAP));
            }
            Some(Runtime::Java) => process.owns_map = !given.has(options::JAVA_PERF_MAP),
            Some(Runtime::DotNet) if options::dotnet_logs_of(pid).as_deref() == Some("3") => {
                process.awaits_map = true;
            }
            _ => return,
        }
        logs.follow();
    }

    fn jitdump(
        &mut self,
        pid: u32,
        name: &str,
        process: &mut Process,
        logs: &mut Logs,
        profile: &mut Profile,
    ) {
        process.identify(pid);
        let name = format!("{}{name}", process.root);
        let Some(file) = open_regular(&name, libc::O_NOFOLLOW) else { return };
        logs.set_jitdump(file);
        let Some(command) = &self.launched else { return };
        let (given, path) = (Options::given(pid, command), path::to_os(&name));
        // V8 opens its perf map first. That also tells a Node whose file has another name.
        if logs.runtime.is_none() && Options::of(pid).has(options::NODE_JITDUMP) {
            let suffix = format!("-{}-v8.log", process.inner_pid);
            let mut beside = path.parent().into_iter().flat_map(fs::read_dir).flatten().flatten();
            if beside.any(|entry| entry.file_name().to_string_lossy().ends_with(&suffix)) {
                logs.runtime = Some(Runtime::Node);
                self.runtime(pid, process, logs, profile);
            }
        }
        // A single-file .NET program has the runtime linked in, and is known by its socket.
        if logs.runtime.is_none() && dotnet::socket(pid, process.inner_pid, &process.root).is_some()
        {
            logs.runtime = Some(Runtime::DotNet);
            self.runtime(pid, process, logs, profile);
        }
        let is_ours = match logs.runtime {
            Some(Runtime::Node) => !given.has(options::NODE_JITDUMP),
            Some(Runtime::DotNet) => !options::user_set_dotnet_logs(),
            _ => false,
        };
        if is_ours {
            _ = fs::remove_file(&path);
        }
        if logs.runtime == Some(Runtime::Node) {
            process.v8_log_folder = path.parent().filter(|_| !given.has_v8_log()).map(Into::into);
            process.remove_v8_logs();
            self.update(process, logs, false);
        }
    }

    fn update(&mut self, process: &mut Process, logs: &mut Logs, is_last: bool) {
        if process.awaits_map
            && let Some(file) = process.open_map(self.started)
        {
            logs.set_perf_map(file);
        }
        if self.request.managed && !process.is_read && logs.runtime == Some(Runtime::Java) {
            self.update_java(process, logs, is_last);
        }
        if is_last {
            process.jitdump = None;
            // Each worker thread has added one.
            process.remove_v8_logs();
        }
    }

    fn monotonic(&mut self, time: u64) -> Option<u64> {
        match &mut self.clock {
            SampleClock::Monotonic => Some(time),
            SampleClock::Since(origin) => {
                // The sample that reaches us soonest bounds the start most closely.
                *origin = sys::monotonic_now().saturating_sub(time).min(*origin);
                Some(*origin + time)
            }
            SampleClock::Unknown => None,
        }
    }

    fn now(&self) -> u64 {
        sys::monotonic_now()
    }
}
