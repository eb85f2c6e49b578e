//! The exact line that each command of a plan becomes on a target.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::command::redirections;
use crate::plan::{Scope, Step};
use crate::{Options, Phase, Plan, PlanError, Tool, names, words};

/// Stands for the workload's process id before there is one.
const SOME_PID: &str = "WORKLOAD_PID";

/// What a plan's lines depend on, which only the target can say.
pub struct LaunchContext {
    /// The tool's program.
    pub program: String,
    /// Whether perf takes `--control fifo:`, and the target can make one.
    pub has_control: bool,
    /// The workload's process, once it is being held.
    pub workload_pid: Option<String>,
}

/// A command as it is launched. The target keeps a copy, from which the results are made.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Invocation {
    pub label: String,
    pub phase: Phase,
    pub line: String,
    /// The files that it is known to write, under the label's folder. Its counts are those of the
    /// first that has any.
    pub files: Vec<String>,
    /// Those of them that catch streams which the plan sends nowhere. They are dropped if empty.
    pub captures: Vec<String>,
    /// The one that has its standard error.
    pub errors: Option<String>,
    /// The one that is a recording.
    pub recording: Option<String>,
    /// Whether it prints counts.
    pub counts: bool,
    pub readiness: Readiness,
    /// Whether it measures the workload's process.
    pub is_attached: bool,
    /// Whether it has a delay or a time limit of its own.
    pub has_timer: bool,
    /// Whether it measures only a program of its own, which it starts itself when it is ready.
    #[serde(default)]
    pub is_self_contained: bool,
    /// Whether it exits with 0 when interrupted, so that dying of the signal means lost output.
    #[serde(default)]
    pub handles_interrupt: bool,
    /// The program that it starts, if `--` marks one.
    #[serde(default)]
    pub program: Option<String>,
}

/// How to tell that a command is measuring.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Readiness {
    /// It measures nothing.
    AtOnce,
    /// It answers on its control pipe.
    Control,
    /// It has opened its events and gone to sleep.
    OpenEvents,
    /// As well as that, it catches SIGINT. simpleperf does so only after it has written the maps
    /// and the kernel's symbols, and until then the signal would kill it.
    SignalHandler,
    /// simpleperf measures this Android package, or waits for it to start.
    App(String),
}

/// A line that a run would execute.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Preview {
    /// When it runs.
    pub phase: Phase,
    /// The folder that it runs in, or none for the workload.
    pub label: Option<String>,
    /// The line, as the target's shell reads it.
    pub line: String,
}

impl Preview {
    /// The lines of `plan`, for a target that has the tool and, if that is perf, a recent one.
    pub fn of(plan: &Plan, options: &Options) -> Result<Vec<Self>, PlanError> {
        check(plan, options)?;
        let context = LaunchContext {
            program: plan.tool_path.clone().unwrap_or_else(|| plan.tool.name().into()),
            has_control: true,
            workload_pid: (!options.workload.is_empty()).then(|| SOME_PID.into()),
        };
        let mut lines: Vec<Self> = (invocations(plan, &context).into_iter())
            .map(|Invocation { phase, label, line, .. }| Self { phase, label: Some(label), line })
            .collect();
        if !options.workload.is_empty() {
            let line = words::join(&options.workload);
            let at = lines.partition_point(|line| line.phase <= Phase::Main);
            lines.insert(at, Self { phase: Phase::Main, label: None, line });
        }
        Ok(lines)
    }
}

/// Finds the mistakes that depend on the workload.
pub fn check(plan: &Plan, options: &Options) -> Result<(), PlanError> {
    let mut texts = options.workload.iter().chain(&options.remote_dir).chain(&plan.tool_path);
    if texts.any(|text| text.contains('\0')) {
        return Err(PlanError::new("no argument can hold a NUL character"));
    }
    let mistake = |step: &Step| {
        let message = scope_mistake(step, !options.workload.is_empty())?;
        Some(PlanError { line: step.line, message })
    };
    plan.steps.iter().find_map(mistake).map_or(Ok(()), Err)
}

/// Given nothing to measure, perf and wperf measure every process. That must be asked for.
fn scope_mistake(step: &Step, has_workload: bool) -> Option<String> {
    let Step { label, phase, .. } = step;
    if has_workload && *phase == Phase::Main {
        return None;
    }
    if step.command.attach == Some(true) {
        return Some("`attach` needs a workload; give one after `--`".into());
    }
    let advice = match (step.subcommand.scope, phase) {
        _ if step.has_default_scope => "give a workload after `--`, or write `optionstring: -a`",
        (Scope::Unnamed, Phase::Main) => {
            "give a workload after `--`, a program in `args` or a process with -p, or ask for that with -a"
        }
        (Scope::Unnamed, _) => {
            "give it a program in `args` or a process with -p, or ask for that with -a"
        }
        (Scope::AlwaysSystem, _) if !has_workload => "if that is what you want, add -a",
        _ => return None,
    };
    Some(format!("'{label}' would measure the whole system; {advice}"))
}

/// One for each step of `plan`, in order. A step's index names its job on the target.
pub fn invocations(plan: &Plan, context: &LaunchContext) -> Vec<Invocation> {
    let named = plan.steps.iter().flat_map(|step| step.written().map(move |file| (step, file)));
    let mut taken = named.map(|(step, file)| (&*step.label, file.to_owned())).collect();
    let steps = plan.steps.iter().enumerate();
    steps.map(|(id, step)| invocation(plan.tool, id, step, context, &mut taken)).collect()
}

fn invocation<'a>(
    tool: Tool,
    id: usize,
    step: &'a Step,
    context: &LaunchContext,
    taken: &mut HashSet<(&'a str, String)>,
) -> Invocation {
    let Step { phase, command, subcommand, .. } = step;
    let readiness = match *phase == Phase::Main && subcommand.measures {
        true if subcommand.takes_control && context.has_control => Readiness::Control,
        true if tool == Tool::Simpleperf => {
            subcommand.app.clone().map_or(Readiness::SignalHandler, Readiness::App)
        }
        true => Readiness::OpenEvents,
        false => Readiness::AtOnce,
    };
    let mut captures = Vec::new();
    let [stdout, stderr] =
        [(&command.stdout, "stdout"), (&command.stderr, "stderr")].map(|(given, stream)| {
            given.clone().unwrap_or_else(|| {
                captures.push(free_name(step, stream, taken));
                captures[captures.len() - 1].clone()
            })
        });
    let arguments = arguments(tool, id, step, context, &readiness);
    let line = words::join(&arguments) + &redirections(Some(&stdout), Some(&stderr));
    let output = subcommand.output.iter().filter(|file| names::stays_inside(file));
    let mut files: Vec<String> = output.clone().cloned().collect();
    files.extend(step.redirected().map(String::from).chain(captures.iter().cloned()));
    files.dedup();
    let counts = subcommand.name == "stat";
    if counts && tool == Tool::Perf {
        // Standard output is its program's, which may print anything.
        files.sort_by_key(|file| *file == stdout);
    }
    Invocation {
        label: step.label.clone(),
        phase: *phase,
        line,
        files,
        captures,
        errors: Some(if stderr == "&1" { stdout } else { stderr }).filter(|to| to != "/dev/null"),
        recording: output.into_iter().find(|_| subcommand.records).cloned(),
        counts,
        readiness,
        is_attached: attached_pid(step, context).is_some(),
        has_timer: subcommand.has_timer,
        is_self_contained: subcommand.scope == Scope::Program
            && attached_pid(step, context).is_none(),
        handles_interrupt: tool == Tool::Simpleperf,
        program: arguments.into_iter().skip_while(|word| word != "--").nth(1),
    }
}

fn attached_pid<'a>(step: &Step, context: &'a LaunchContext) -> Option<&'a String> {
    let attaches = step.command.attach.unwrap_or(step.subcommand.wants_attaching);
    context.workload_pid.as_ref().filter(|_| step.phase == Phase::Main && attaches)
}

fn arguments(
    tool: Tool,
    id: usize,
    step: &Step,
    context: &LaunchContext,
    ready: &Readiness,
) -> Vec<String> {
    let Step { command, subcommand, .. } = step;
    let pid = attached_pid(step, context);
    let mut added = match (pid, tool) {
        (None, _) => Vec::new(),
        // `perf mem` has another meaning for -p.
        (Some(pid), Tool::Perf) => vec![format!("--pid={pid}")],
        (Some(pid), _) => vec!["-p".into(), pid.clone()],
    };
    if *ready == Readiness::Control {
        let pipes = format!("--control=fifo:../../state/{id}.control,../../state/{id}.ack");
        added.extend(["--delay=-1".into(), pipes]);
    }
    let mut words = subcommand.words.clone();
    words.splice(subcommand.flags_at..subcommand.flags_at, added);
    // wperf has one word for a program that it launches, and another for one that runs already.
    if tool == Tool::Wperf && subcommand.name == "record" && pid.is_some() {
        words[0] = "sample".into();
    }
    let mut args = command.args.clone();
    // Old versions of perf refuse to measure CPUs unless they have a program to wait for.
    let is_old_perf = tool == Tool::Perf && !context.has_control && *ready == Readiness::OpenEvents;
    if is_old_perf && subcommand.names_cpus && subcommand.takes_control && pid.is_none() {
        args = vec!["sleep".into(), i32::MAX.to_string()];
    }
    // simpleperf takes these for its own even among the args. `--` stops that only from Android 12.
    let is_global = |word: &String| ["-h", "--help", "--log", "--version"].contains(&&**word);
    if tool == Tool::Simpleperf && subcommand.measures && args.iter().any(is_global) {
        args = vec!["sh".into(), "-c".into(), format!("exec {}", words::join(&args))];
    }
    let usual_marker = if args.is_empty() || tool == Tool::Simpleperf { "" } else { "--" };
    let marker = command.end_of_options.as_deref().unwrap_or(usual_marker);
    words.extend((!marker.is_empty()).then(|| marker.into()));
    [vec![context.program.clone()], words, args].concat()
}

/// `stat.stderr`, or `stat-2.stderr` if the label has that already.
fn free_name<'a>(step: &'a Step, stream: &str, taken: &mut HashSet<(&'a str, String)>) -> String {
    let letters = step.subcommand.name.chars().filter(char::is_ascii_alphanumeric);
    let stem: String = letters.take(32).collect();
    let (mut name, mut number) = (format!("{stem}.{stream}"), 1);
    while !taken.insert((&step.label, name.clone())) {
        number += 1;
        name = format!("{stem}-{number}.{stream}");
    }
    name
}
