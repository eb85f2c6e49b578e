//! What a command's words say that it does. Whole words decide, never a part of one.

use super::Tool;
use crate::Command;

/// perf's subcommands whose `record` may follow flags of their own.
const RECORDERS: [&str; 9] =
    ["c2c", "kmem", "kvm", "kwork", "lock", "mem", "sched", "script", "timechart"];

/// Those of them that add `-a` to their `record` themselves.
const SYSTEM_RECORDERS: [&str; 4] = ["kmem", "kwork", "sched", "timechart"];

/// What a command's words tell it to measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// It does not measure.
    None,
    /// CPUs, tasks or a cgroup, named by a flag.
    Named,
    /// Only the program that it runs.
    Program,
    /// They do not say, so unless it is attached it measures the whole system.
    Unnamed,
    /// The whole system, though they do not say so.
    AlwaysSystem,
}

/// What a command's words say that it does.
#[derive(Clone, Debug)]
pub struct Subcommand {
    /// Its first word.
    pub name: String,
    /// Its words before the end of options.
    pub words: Vec<String>,
    /// The index in `words` at which more flags can go.
    pub flags_at: usize,
    /// Whether it opens events.
    pub measures: bool,
    pub scope: Scope,
    /// The Android package that it measures.
    pub app: Option<String>,
    /// Whether it is attached to the workload, unless its plan says otherwise.
    pub wants_attaching: bool,
    /// Whether it measures chosen CPUs, or all.
    pub names_cpus: bool,
    /// Whether it has no delay or control of its own, which ours would upset.
    pub takes_control: bool,
    /// Whether it has a delay or a time limit, which runs from its own launch.
    pub has_timer: bool,
    /// Whether `output` is a recording.
    pub records: bool,
    /// The file that it writes.
    pub output: Option<String>,
    /// Whether it adds to that file.
    pub appends: bool,
}

impl Subcommand {
    pub fn of(tool: Tool, command: &Command) -> Self {
        let mut words = command.head(if tool == Tool::Perf { "=" } else { " " });
        let name = words.first().cloned().unwrap_or_default();
        let record_at = record_at(tool, &words);
        // In `script record NAME`, flags follow the script's name.
        let has_script = |at: &usize| {
            name == "script" && words.get(at + 1).is_some_and(|word| !is_flag(tool, word))
        };
        let last_word = record_at.map(|at| at + usize::from(has_script(&at)));
        let flags_at = (last_word.unwrap_or(0) + 1).min(words.len());
        let records = record_at.is_some();
        // Such as `stat report`, or `stat sleep 1`.
        let has_operand =
            flags_at == 1 && command.second_word().is_some_and(|word| !is_flag(tool, word));
        let measures = records
            || ["stat", "trace", "top"].contains(&&*name)
                && command.second_word() != Some("report");
        let has_args =
            !command.args.is_empty() || has_operand || words.iter().any(|word| word == "--");

        let flags = Flags::of(&words);
        // With no `--` before them, the args may be only more flags.
        let args_are_flags = command.end_of_options.as_deref() == Some("")
            && !has_program(tool, &name, &command.args);
        let options = [&words[..], if args_are_flags { &command.args[..] } else { &[] }].concat();
        let (names_cpus, names_tasks) = Flags::of(&options).scope(tool, &name);
        let attaches = ["stat", "record", "sample", "trace", "mem", "c2c"].contains(&&*name);
        let takes_control = tool == Tool::Perf
            && ["stat", "record", "mem", "c2c"].contains(&&*name)
            && measures
            && !flags.has(&["-D", "--delay", "--control", "-r", "--repeat"], &name)
            && !has_args;
        let only_prints = flags.has(&["-h", "--help", "--dry-run", "--print-hw-counter"], &name);
        let live_options = live_options(&words).filter(|_| tool == Tool::Perf && !measures);
        let is_always_system = SYSTEM_RECORDERS.contains(&&*name)
            || ["top", "iostat"].contains(&&*name) && !names_tasks;
        let scope = if !(measures || live_options.is_some()) || only_prints {
            Scope::None
        } else if tool == Tool::Perf && is_always_system && !names_cpus {
            Scope::AlwaysSystem
        } else if names_cpus || names_tasks {
            Scope::Named
        } else if !(command.args.is_empty() || args_are_flags)
            || has_program(tool, &name, live_options.unwrap_or(&words[flags_at..]))
        {
            Scope::Program
        } else {
            Scope::Unnamed
        };
        let app = flags.value(&["--app"]).map(String::from);
        let timers: &[&str] = match tool {
            Tool::Simpleperf => &["--delay", "--duration"],
            _ => &["-D", "--delay", "--timeout"],
        };
        let has_timer = measures && flags.has(timers, &name) && !flags.has(&["--control"], &name);
        let appends = flags.has(&["--append"], &name);
        let (output_flags, default_output): (&[&str], _) = match tool {
            Tool::Wperf if records => (&["--data"], "wperf.data"),
            _ => (&["-o", "--output"], "perf.data"),
        };
        let mut output = flags.value(output_flags).map(String::from);
        // perf would write to its standard output otherwise, if that were a pipe.
        if records && output.is_none() {
            words.splice(flags_at..flags_at, [output_flags[0].into(), default_output.into()]);
            output = Some(default_output.into());
        }
        Self {
            wants_attaching: attaches && measures && !(has_args || names_cpus || names_tasks),
            output: output.filter(|file| !["-", "/dev/null"].contains(&&**file)),
            name,
            words,
            flags_at,
            measures,
            scope,
            app,
            names_cpus,
            takes_control,
            has_timer,
            records,
            appends,
        }
    }
}

/// The index of the word that makes this a recording command.
fn record_at(tool: Tool, words: &[String]) -> Option<usize> {
    let mut options = words.iter().take_while(|word| *word != "--");
    let at =
        options.position(|word| word == "record" || tool == Tool::Wperf && word == "sample")?;
    let name = words.first()?.as_str();
    (at == 0 || RECORDERS.contains(&name) || at == 1 && ["stat", "trace"].contains(&name))
        .then_some(at)
}

/// The words after the subcommand, if perf measures in a way that cannot be attached or timed.
fn live_options(words: &[String]) -> Option<&[String]> {
    let all = Vec::from_iter(words.iter().map(String::as_str).take_while(|&word| word != "--"));
    let own_options = all.iter().take_while(|word| word.starts_with('-')).count();
    let has = |any: &[&str]| all.iter().any(|word| any.contains(word));
    let len = match all[own_options..] {
        _ if has(&["-h", "--help"]) => return None,
        ["stat", "report", ..] | ["ftrace" | "iostat", "list" | "-F" | "--funcs", ..] => {
            return None;
        }
        ["record" | "stat" | "top" | "trace" | "iostat", ..] => 1,
        ["ftrace", "trace" | "latency" | "profile", ..] | ["kvm", "top", ..] => 2,
        ["ftrace", ..] => 1,
        ["kvm", "stat", "live", ..] => 3,
        ["lock" | "kwork", _, ..] if has(&["-b", "--use-bpf"]) => 2,
        ["script", script, ..] if !script.starts_with('-') && !"report".starts_with(script) => 2,
        _ => return None,
    };
    Some(&words[own_options + len..])
}

/// Whether a word among `options` is surely neither a flag nor a flag's value.
fn has_program(tool: Tool, subcommand: &str, options: &[String]) -> bool {
    let takes_no_value = |word: &str| match word.strip_prefix('-') {
        None => !is_flag(tool, word),
        Some(long) if long.starts_with('-') => long.contains('='),
        Some(letters) if tool == Tool::Perf && ["stat", "record"].contains(&subcommand) => {
            letters.chars().all(|letter| switches(subcommand).contains(letter))
        }
        Some(letters) => letters == "g" && subcommand == "record",
    };
    options.first().is_some_and(|word| !is_flag(tool, word))
        || options
            .array_windows()
            .any(|[flag, word]| flag == "--" || !is_flag(tool, word) && takes_no_value(flag))
}

/// To wperf, `sleep` means `--timeout`.
fn is_flag(tool: Tool, word: &str) -> bool {
    word.starts_with('-') || tool == Tool::Wperf && word == "sleep"
}

/// perf's letters that take no value, so that another flag can follow in the same word.
fn switches(subcommand: &str) -> &'static str {
    if subcommand == "stat" { "AaBdgijnSTv" } else { "abdgiNnPqRsTvW" }
}

/// The words between a subcommand and any `--`.
struct Flags<'a>(&'a [String]);

impl<'a> Flags<'a> {
    fn of(words: &'a [String]) -> Self {
        let words = words.get(1..).unwrap_or_default();
        Self(words.split(|word| word == "--").next().unwrap_or_default())
    }

    /// Whether it names CPUs, and whether it names tasks.
    fn scope(&self, tool: Tool, subcommand: &str) -> (bool, bool) {
        let (cpus, tasks): (&[&str], &[&str]) = match (tool, subcommand) {
            (Tool::Wperf, _) => (&["-a", "-c", "--cpu"], &["-p", "--pe_file", "--image_name"]),
            // simpleperf's --cpu only narrows another scope.
            (Tool::Simpleperf, _) => (&["-a"], &["-p", "-t", "--app"]),
            // Here -p, -t and -u mean physical addresses, type and user mode.
            (_, "mem") => (&["-a", "-C", "--cpu"], &["--tid", "--uid"]),
            (_, "c2c") => (&["-a", "-C", "--cpu"], &["-p", "-t", "--tid", "--uid"]),
            _ => (
                &["-a", "-C", "--cpu", "-G", "--cgroup", "--for-each-cgroup"],
                &["-p", "-t", "--tid", "-u", "--uid", "--bpf-prog"],
            ),
        };
        let has = |names| self.has(names, subcommand);
        (has(cpus) || has(&["--all-cpus"]), has(tasks) || has(&["--pid"]))
    }

    /// Whether any of `names` is there, also as in `--pid=1`, `-C0` or `-ga`.
    fn has(&self, names: &[&str], subcommand: &str) -> bool {
        let switches = switches(subcommand);
        self.0.iter().any(|word| match word.strip_prefix('-') {
            Some(long) if long.starts_with('-') => {
                names.contains(&word.split_once('=').map_or(&**word, |(name, _)| name))
            }
            Some(letters) => {
                let count = letters.chars().take_while(|&c| switches.contains(c)).count() + 1;
                letters.chars().take(count).any(|letter| names.contains(&&*format!("-{letter}")))
            }
            None => false,
        })
    }

    /// The value of the last of `names`.
    fn value(&self, names: &[&str]) -> Option<&'a str> {
        self.0.iter().enumerate().rev().find_map(|(index, word)| {
            names.iter().find_map(|name| match word.strip_prefix(name)? {
                "" => self.0.get(index + 1).map(String::as_str),
                joined if name.starts_with("--") => joined.strip_prefix('='),
                joined => Some(joined),
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn perf(line: &str) -> Subcommand {
        Subcommand::of(Tool::Perf, &line.parse().unwrap())
    }

    #[test]
    fn only_a_measuring_command_with_no_scope_is_attached() {
        let attached = ["stat", "stat -ecpu-clock", "record -g", "trace", "mem -t load record -p"];
        for line in attached.into_iter().chain(["c2c record -u", "stat record", "stat -d"]) {
            assert!(perf(line).wants_attaching, "{line}");
        }
        let scoped = ["stat -a", "record -ga", "stat -C0", "record --pid=1", "stat --all-cpus"];
        let others = ["stat -- sleep 1", "stat sleep 1", "stat report", "mem report", "statistics"];
        for line in scoped.into_iter().chain(others).chain(["list stat", "sched record"]) {
            assert!(!perf(line).wants_attaching, "{line}");
        }
    }

    #[test]
    fn live_reports_measure_the_whole_system_unless_told_otherwise() {
        let scope = |line| perf(line).scope;
        for line in [
            "--no-pager stat",
            "ftrace",
            "kvm top",
            "kvm stat live",
            "lock contention -b",
            "script syscall-counts",
            "script record syscall-counts",
        ] {
            assert_eq!(scope(line), Scope::Unnamed, "{line}");
        }
        assert_eq!(["iostat", "top -- sleep 1"].map(scope), [Scope::AlwaysSystem; 2]);
        assert_eq!(["lock contention -b -a", "top -p 1"].map(scope), [Scope::Named; 2]);
        for line in ["ftrace -- ls", "ftrace ls", "--no-pager stat -e cycles ls", "script a ls"] {
            assert_eq!(scope(line), Scope::Program, "{line}");
        }
        for line in ["--help record", "--no-pager diff stat record", "script rep flamegraph"] {
            assert_eq!(scope(line), Scope::None, "{line}");
        }
        for line in
            ["--version", "--no-pager report", "iostat list", "lock contention", "script -i a"]
        {
            assert_eq!(scope(line), Scope::None, "{line}");
        }
    }

    #[test]
    fn flags_that_look_like_a_program_name_nothing_to_measure() {
        let wperf = |line: &str| Subcommand::of(Tool::Wperf, &line.parse().unwrap());
        for line in ["stat sleep 1", "stat -e cycles sleep 1"] {
            assert!(wperf(line).scope == Scope::Unnamed && wperf(line).wants_attaching, "{line}");
        }
        assert_eq!(wperf("stat -- sleep 1").scope, Scope::Program);
        let unmarked = |args: &str| {
            let command = Command::new(["stat"]).end_of_options("").args(args.split(' '));
            let subcommand = Subcommand::of(Tool::Perf, &command);
            assert!(!subcommand.wants_attaching && !subcommand.takes_control, "{args}");
            subcommand.scope
        };
        let scopes = ["-e cycles", "-e cycles -a", "-e cycles ls", "ls -a"].map(unmarked);
        assert_eq!(scopes, [Scope::Unnamed, Scope::Named, Scope::Program, Scope::Program]);
    }

    #[test]
    fn every_recording_has_a_file() {
        assert_eq!(perf("sched record -a").words, ["sched", "record", "-o", "perf.data", "-a"]);
        assert_eq!(perf("record -- ls -o x").output.as_deref(), Some("perf.data"));
        for line in ["record -o a", "record -oa", "record --output=a --output-max-size=1G"] {
            assert_eq!(perf(line).output.as_deref(), Some("a"), "{line}");
        }
        assert_eq!(perf("report -i record").output, None);
    }
}
