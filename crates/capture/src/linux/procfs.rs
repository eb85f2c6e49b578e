//! What /proc says about processes. One may vanish at any moment, so absence is no error.

use std::ffi::OsStr;
use std::fs;
use std::ops::Add;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use wperf_profile::IndexSort;

use super::sys;

/// Time spent on a CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuTimes {
    /// In a program's own code.
    pub user: Duration,
    /// In the kernel.
    pub system: Duration,
    /// The page faults, whose handling is part of the kernel's time.
    pub page_faults: u64,
}

impl CpuTimes {
    /// The time spent after `earlier` was read.
    pub fn since(self, earlier: Self) -> Self {
        let user = self.user.saturating_sub(earlier.user);
        let page_faults = self.page_faults.saturating_sub(earlier.page_faults);
        Self { user, system: self.system.saturating_sub(earlier.system), page_faults }
    }
}

impl Add for CpuTimes {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let page_faults = self.page_faults + other.page_faults;
        Self { user: self.user + other.user, system: self.system + other.system, page_faults }
    }
}

/// The facts in a `stat` file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stat {
    /// The name of the thread.
    pub name: String,
    /// `R` for running, `Z` for exited, and so on.
    pub state: char,
    /// The parent's ID.
    pub parent: u32,
    /// Whether it has not called `exec` since it was forked.
    pub is_only_forked: bool,
    /// How many page faults it has had.
    pub faults: u64,
    /// The number of threads.
    pub threads: u64,
    /// When it began. With the ID, this tells one process from any other.
    pub started: u64,
    /// The time that it has used.
    pub own: CpuTimes,
    /// The time used by the children that it has waited for.
    pub children: CpuTimes,
    /// The core that it last ran on.
    pub core: u32,
    /// The signal that its parent gets when it exits, or 0. Only a first thread has this.
    pub exit_signal: Option<u64>,
    /// What `wait` will give its parent, once it has exited.
    pub wait_status: Option<i32>,
}

impl Stat {
    /// Reads the text of a `stat` file.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let text = String::from_utf8_lossy(bytes);
        // The name may hold spaces and parentheses itself.
        let (name, rest) = text.split_once('(')?.1.rsplit_once(')')?;
        let fields: Vec<&str> = rest.split_ascii_whitespace().collect();
        // Fields are numbered as in proc(5).
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        let time = |number| Some(sys::clock_tick().mul_f64(field(number)? as f64));
        Some(Self {
            name: name.into(),
            state: fields.first()?.chars().next()?,
            parent: field(4)? as u32,
            is_only_forked: field(9)? & libc::PF_FORKNOEXEC as u64 != 0,
            faults: field(10)?.saturating_add(field(12)?),
            threads: field(20)?,
            started: field(22)?,
            own: CpuTimes {
                user: time(14)?,
                system: time(15)?,
                page_faults: field(10)? + field(12)?,
            },
            children: CpuTimes {
                user: time(16)?,
                system: time(17)?,
                page_faults: field(11)? + field(13)?,
            },
            core: field(39)? as u32,
            exit_signal: field(38),
            // A reader that may not see it gets 0 there, and for `wchan` too.
            wait_status: field(52).filter(|&it| it != 0 || field(35) > Some(0)).map(|it| it as i32),
        })
    }

    /// Whether every thread of the process has exited.
    pub fn has_exited(&self) -> bool {
        matches!(self.state, 'Z' | 'X') && self.threads <= 1
    }
}

/// The facts of a process.
pub fn stat(pid: u32) -> Option<Stat> {
    Stat::parse(&fs::read(format!("/proc/{pid}/stat")).ok()?)
}

/// The time that `processes`, and the children that they have waited for, have used.
pub fn cpu_times(processes: &[u32]) -> CpuTimes {
    let stats = processes.iter().filter_map(|&pid| stat(pid));
    stats.fold(CpuTimes::default(), |sum, stat| sum + stat.own + stat.children)
}

fn numbered_entries(folder: &str) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut ids: Vec<u32> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    ids.index_sort();
    ids
}

/// Every process.
pub fn processes() -> Vec<u32> {
    numbered_entries("/proc")
}

/// The threads of a process.
pub fn threads(pid: u32) -> Vec<u32> {
    numbered_entries(&format!("/proc/{pid}/task"))
}

/// The children of a process, their children, and so on.
pub fn descendants(pid: u32) -> Vec<u32> {
    // Not every kernel is built to list children.
    let parents: Option<Vec<(u32, u32)>> = (!Path::new("/proc/thread-self/children").exists())
        .then(|| processes().into_iter().filter_map(|id| Some((id, stat(id)?.parent))).collect());
    let children = |pid: u32| -> Vec<u32> {
        let Some(parents) = &parents else { return listed_children(pid) };
        parents.iter().filter(|&&(_, parent)| parent == pid).map(|&(id, _)| id).collect()
    };
    let mut found = children(pid);
    let mut next = 0;
    while let Some(&pid) = found.get(next) {
        found.extend(children(pid));
        next += 1;
    }
    found
}

fn listed_children(pid: u32) -> Vec<u32> {
    let list = |tid| fs::read_to_string(format!("/proc/{pid}/task/{tid}/children")).ok();
    let lists: String = threads(pid).into_iter().filter_map(list).collect();
    lists.split_ascii_whitespace().filter_map(|id| id.parse().ok()).collect()
}

/// The text of a thread's `status` file. It is empty if the thread is gone.
pub struct Status(String);

impl Status {
    /// Reads that of the thread `tid`.
    pub fn of(tid: u32) -> Self {
        let bytes = fs::read(format!("/proc/{tid}/status")).unwrap_or_default();
        Self(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The last word on the line `key`.
    fn word(&self, key: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(key))?.split_ascii_whitespace().next_back()
    }

    /// A set of signals, such as `SigBlk:`.
    pub fn mask(&self, key: &str) -> Option<u64> {
        u64::from_str_radix(self.word(key)?, 16).ok()
    }

    /// A count, such as `voluntary_ctxt_switches:`.
    pub fn number(&self, key: &str) -> Option<u64> {
        self.word(key)?.parse().ok()
    }

    /// Whether it has a core, or waits for one.
    pub fn is_runnable(&self) -> bool {
        self.word("State:") == Some("(running)")
    }

    /// The thread that traces it.
    pub fn tracer(&self) -> Option<u32> {
        self.word("TracerPid:")?.parse().ok().filter(|&tid| tid != 0)
    }
}

/// The latest that a process can have started, in nanoseconds since 1970.
pub fn start_time(pid: u32) -> Option<u64> {
    let uptime = fs::read_to_string("/proc/uptime").ok()?;
    let now = SystemTime::UNIX_EPOCH.elapsed().ok()?;
    let uptime = Duration::try_from_secs_f64(uptime.split(' ').next()?.parse().ok()?).ok()?;
    let since_boot = (stat(pid)?.started + 1) * sys::clock_tick().as_nanos() as u64;
    Some(now.checked_sub(uptime)?.as_nanos() as u64 + since_boot)
}

/// The start of the process that loaded the program of `pid`: a forked child runs what its parent read.
pub fn exec_time(pid: u32) -> Option<u64> {
    let program = |pid: u32| fs::read_link(format!("/proc/{pid}/exe")).ok();
    let forked_from = |&child: &u32| {
        let parent = stat(child).filter(|it| it.is_only_forked)?.parent;
        (program(parent)? == program(child)?).then_some(parent)
    };
    std::iter::successors(Some(pid), forked_from).last().and_then(start_time)
}

/// The process that a thread belongs to.
pub fn process_of(tid: u32) -> Option<u32> {
    Status::of(tid).word("Tgid:")?.parse().ok()
}

/// The ID that a process has inside its container.
pub fn inner_pid(pid: u32) -> Option<u32> {
    Status::of(pid).word("NSpid:")?.parse().ok()
}

/// The name of a thread.
pub fn thread_name(pid: u32, tid: u32) -> Option<String> {
    let name = fs::read(format!("/proc/{pid}/task/{tid}/comm")).ok()?;
    Some(String::from_utf8_lossy(name.strip_suffix(b"\n")?).into_owned())
}

/// The program and arguments of a process.
pub fn command(pid: u32) -> Vec<String> {
    let words = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&words).split_terminator('\0').map(String::from).collect()
}

/// The first process, other than this one, whose executable or `argv[0]` has the file name `name`.
pub fn find_by_name(name: &str) -> Option<u32> {
    let wanted = Path::new(name).file_name()?;
    let is_named = |path: &OsStr| {
        let path = path.as_bytes();
        let path = path.strip_suffix(b" (deleted)").unwrap_or(path);
        Path::new(OsStr::from_bytes(path)).file_name() == Some(wanted)
    };
    processes().into_iter().filter(|&pid| pid != std::process::id()).find(|&pid| {
        fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|path| is_named(path.as_os_str()))
            || command(pid).first().is_some_and(|word| is_named(word.as_ref()))
    })
}

/// A number under /proc/sys/kernel, such as `perf_event_paranoid`.
pub fn kernel_setting(name: &str) -> Option<i64> {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_look_like_the_fields_after_it() {
        let text = b"7 (a) Z 1 (b) S 5 7 7 0 -1 0 0 0 0 0 30 20 10 0 20 0 3 0 999 \
            0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 17 6 0 0 0\n";
        let stat = Stat::parse(text).unwrap();
        assert_eq!((stat.name.as_str(), stat.state, stat.parent), ("a) Z 1 (b", 'S', 5));
        assert_eq!((stat.threads, stat.started, stat.core), (3, 999, 6));
        assert_eq!(stat.own.user, sys::clock_tick() * 30);
    }

    proptest::proptest! {
        #![proptest_config(wperf_testkit::seeded(300))]

        #[test]
        fn any_name_is_read_and_a_cut_line_is_refused(name in r"[() 0-9Zé\n]{0,15}", kept in 0..60usize) {
            let fields = format!(" S 5{}", " 7".repeat(48));
            let stat = Stat::parse(format!("7 ({name}){fields}\n").as_bytes()).unwrap();
            assert_eq!((&stat.name, stat.state, stat.parent), (&name, 'S', 5));
            assert_eq!(Stat::parse(format!("7 ({name}){}", &fields[..kept]).as_bytes()), None);
        }
    }
}
