//! Works out which program a recording is of. perf does not say.

use wperf_profile::Run;

use crate::perf::record::Comm;

/// The recorder describes the processes that it is to follow before the kernel writes anything.
/// If that is one process, it is the target, and its first file after each exec is its program.
#[derive(Default)]
pub(super) struct Target {
    pid: Option<u32>,
    is_one_of_many: bool,
    has_begun: bool,
    name: String,
    has_program: bool,
    /// The times of its first exec, and of the last exit of one of its threads.
    launched: Option<u64>,
    exited: Option<u64>,
}

impl Target {
    /// Notes that the descriptions are over.
    #[inline]
    pub fn begin(&mut self) {
        self.has_begun = self.pid.is_some();
    }

    pub fn comm(&mut self, comm: &Comm, time: Option<u64>) {
        if *self.pid.get_or_insert(comm.pid) != comm.pid {
            self.is_one_of_many |= !self.has_begun;
            return;
        }
        self.launched = self.launched.or(time.filter(|_| comm.is_exec));
        // Kernels before 3.16 do not mark an exec.
        let was_recorder = matches!(&*self.name, "" | "perf" | "perf-exec" | "simpleperf");
        if comm.is_exec || was_recorder && comm.pid == comm.tid {
            (self.name, self.has_program) = (comm.name.to_string(), false);
        }
    }

    pub fn exit(&mut self, pid: u32, time: Option<u64>) {
        self.exited = self.exited.max(time.filter(|_| self.pid == Some(pid)));
    }

    /// How long the run took, given the times of its first and last samples. A program that waits
    /// at its start or end has no samples there.
    pub fn elapsed(&self, samples: Option<(u64, u64)>) -> Option<u64> {
        let (first, last) = samples.unzip();
        let first = first.into_iter().chain(self.launched).min()?;
        last.max(self.exited)?.checked_sub(first)
    }

    /// Notes that `pid` maps a file of code, and says whether that is the target's program.
    pub fn maps_program(&mut self, pid: u32) -> bool {
        self.pid == Some(pid) && !std::mem::replace(&mut self.has_program, true)
    }

    pub fn describe(&self, command_line: &[String], run: &mut Run) {
        let is_known = !self.is_one_of_many && !self.name.is_empty();
        run.main_module = run.main_module.filter(|_| is_known && self.has_program);
        if !is_known {
            return;
        }
        run.command = self.command_in(command_line).map_or(vec![self.name.clone()], Vec::from);
    }

    /// The end of the recorder's command line, if the target was launched and not attached to.
    fn command_in<'c>(&self, line: &'c [String]) -> Option<&'c [String]> {
        let start = line.windows(2).position(|pair| {
            let name = pair[1].rsplit('/').next().unwrap_or_default();
            // The kernel keeps the first 15 bytes of a name.
            let is_target =
                name == self.name || self.name.len() == 15 && name.starts_with(&self.name);
            pair[0] == "--" || is_target && pair[0] != "-o"
        })?;
        let (options, command) = line.split_at(start + 1);
        let attaches = |option: &String| {
            ["-p", "-t", "--pid", "--tid", "--app"].iter().any(|flag| option.starts_with(flag))
        };
        (!options.iter().any(attaches)).then_some(command)
    }
}
