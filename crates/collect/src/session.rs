//! One run of a plan on one target, step by step.

use std::path::Path;
use std::time::Instant;

use crate::invocation::{self, Invocation, LaunchContext, invocations};
use crate::remote::{Job, Remote};
use crate::results::{self, FINISHED, LATE, WARNINGS};
use crate::{Error, Options, Phase, Plan, Target, TargetResults, names};

/// One run of a plan on one target: [`set_up`](Self::set_up), [`start`](Self::start),
/// [`wait`](Self::wait) or work of your own, [`stop`](Self::stop), [`pull`](Self::pull) and
/// [`tear_down`](Self::tear_down).
///
/// If it is dropped before that, or the connection is lost, the target ends what is running and
/// keeps the data in [`remote_dir`](Self::remote_dir), for [`reopen`](Self::reopen).
pub struct Session {
    remote: Remote,
    target: Target,
    options: Options,
    stage: Stage,
}

enum Stage {
    SetUp(Plan, LaunchContext),
    Measuring { since: Instant, commands: Vec<Invocation> },
    Stopped,
    Pulled,
}

impl Session {
    /// Connects, makes a folder on the target and finds or pushes the tool. No command runs yet.
    pub fn set_up(plan: &Plan, target: &Target, options: &Options) -> Result<Self, Error> {
        invocation::check(plan, options)?;
        let mut remote = Remote::create(target, options)?;
        let context = match remote.provide_tool(plan, options.push.as_deref()) {
            Ok(context) => context,
            Err(error) => {
                // The first error is the one to tell.
                let _ = remote.remove();
                return Err(error);
            }
        };
        remote.start_watchdog()?;
        for warning in warnings(plan, options) {
            remote.append_state(WARNINGS, &warning)?;
        }
        let stage = Stage::SetUp(plan.clone(), context);
        Ok(Self { remote, target: target.clone(), options: options.clone(), stage })
    }

    /// Connects to a run that is still on its target, and ends whatever it has running.
    /// The next step is [`pull`](Self::pull).
    pub fn reopen(target: &Target, remote_dir: &str, options: &Options) -> Result<Self, Error> {
        let mut remote = Remote::reopen(target, remote_dir, options)?;
        remote.close()?;
        remote.end_jobs()?;
        Ok(Self { remote, target: target.clone(), options: options.clone(), stage: Stage::Stopped })
    }

    /// The run's folder on the target.
    pub fn remote_dir(&self) -> &str {
        &self.remote.folder
    }

    /// Runs the pre commands and starts the main ones. Once those are measuring, it lets the
    /// workload go and returns.
    pub fn start(&mut self) -> Result<(), Error> {
        let (plan, mut context) = match std::mem::replace(&mut self.stage, Stage::Stopped) {
            Stage::SetUp(plan, context) => (plan, context),
            later => {
                self.stage = later;
                return Err(Error::Usage("a session starts once; set up another".into()));
            }
        };
        self.run_in_turn(&invocations(&plan, &context), Phase::Pre)?;
        if self.options.stop.is_requested() {
            return self.remote.end_jobs();
        }
        if !self.options.workload.is_empty() {
            context.workload_pid = Some(self.remote.hold_workload(&self.options.workload)?);
        }
        let commands = invocations(&plan, &context);
        // perf stat's elapsed time runs from its launch, so it must not wait for a slow recorder.
        // So does a command's own timer, which must not wait for anything.
        self.launch_together(&commands, |command| !command.has_timer && !command.counts)?;
        self.launch_together(&commands, |command| !command.has_timer && command.counts)?;
        self.launch_together(&commands, |command| command.has_timer)?;
        if !self.options.stop.is_requested() {
            self.remote.release_workload()?;
        }
        self.stage = Stage::Measuring { since: Instant::now(), commands };
        Ok(())
    }

    /// Waits until the workload ends, or with no workload until every main command does.
    /// The timeout, or a request to stop, ends the wait sooner.
    pub fn wait(&mut self) -> Result<(), Error> {
        let Stage::Measuring { since, .. } = self.stage else { return Ok(()) };
        let Options { workload, timeout, stop, .. } = &self.options;
        let give_up =
            || stop.is_requested() || timeout.is_some_and(|limit| since.elapsed() >= limit);
        self.remote.await_end((!workload.is_empty()).then_some(Job::Workload), give_up).map(drop)
    }

    /// Interrupts the main commands and the workload, waits for them, and runs the post commands.
    pub fn stop(&mut self) -> Result<(), Error> {
        let Stage::Measuring { commands, .. } = &mut self.stage else { return Ok(()) };
        let commands = std::mem::take(commands);
        self.stage = Stage::Stopped;
        self.remote.end_jobs()?;
        self.run_in_turn(&commands, Phase::Post)?;
        self.remote.append_state(FINISHED, "yes")
    }

    /// Stops if need be, and copies every label's folder into `folder`, with a `results.json`.
    /// `folder` must be new or empty.
    pub fn pull(&mut self, folder: impl AsRef<Path>) -> Result<TargetResults, Error> {
        self.stop()?;
        // A step that failed halfway may have left something writing.
        self.remote.end_jobs()?;
        let results =
            results::pull(&mut self.remote, &self.target, folder.as_ref(), &self.options)?;
        self.stage = Stage::Pulled;
        Ok(results)
    }

    /// Removes the run's folder from the target. If it holds data that has not been pulled, it
    /// stays, and that is an error.
    pub fn tear_down(mut self) -> Result<(), Error> {
        if matches!(self.stage, Stage::SetUp(..) | Stage::Pulled) {
            return self.remote.remove();
        }
        self.remote.end_jobs()?;
        let folder = self.remote_dir();
        Err(Error::Usage(format!("the results have not been pulled, so they stay in '{folder}'")))
    }

    fn run_in_turn(&mut self, commands: &[Invocation], phase: Phase) -> Result<(), Error> {
        // A request to stop is what the post commands come after.
        let give_up = || phase == Phase::Pre && self.options.stop.is_requested();
        for (index, command) in commands.iter().enumerate() {
            if command.phase == phase && !give_up() {
                self.remote.launch_command(index, command)?;
                self.remote.await_end(Some(Job::Command(index)), give_up)?;
            }
        }
        Ok(())
    }

    /// Launches the chosen main commands, and waits until they are all measuring.
    fn launch_together(
        &mut self,
        commands: &[Invocation],
        choose: fn(&Invocation) -> bool,
    ) -> Result<(), Error> {
        let chosen = || {
            commands
                .iter()
                .enumerate()
                .filter(|(_, each)| each.phase == Phase::Main && choose(each))
        };
        chosen().try_for_each(|(index, command)| self.remote.launch_command(index, command))?;
        for (index, command) in chosen() {
            let is_ready =
                self.remote.await_ready(Job::Command(index), command, &self.options.stop)?;
            if !is_ready && !command.is_self_contained {
                self.remote.append_state(LATE, &Job::Command(index).to_string())?;
            }
        }
        Ok(())
    }
}

/// What the plan asks for and will not get.
fn warnings(plan: &Plan, options: &Options) -> Vec<String> {
    let outputs = plan.steps.iter().filter_map(|step| step.subcommand.output.as_ref());
    let mut warnings: Vec<String> = (outputs.filter(|file| !names::stays_inside(file)))
        .map(|file| format!("'{file}' is not in its label's folder, so it stays on the target."))
        .collect();
    let timed = plan.steps.iter().filter(|it| it.phase == Phase::Main && it.subcommand.has_timer);
    warnings.extend(timed.filter(|_| !options.workload.is_empty()).map(|step| {
        let label = &step.label;
        format!("The delay or time limit of '{label}' began a little before the workload did.")
    }));
    if plan.force_install && options.push.is_none() {
        warnings
            .push("`force_install` needs a program from --push; the target's own was used.".into());
    }
    warnings
}
