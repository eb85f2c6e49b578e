//! Launching jobs on the target, waiting for them and ending them.

use std::fmt::{self, Display};
use std::thread;
use std::time::{Duration, Instant};

use wperf_profile::IndexSort;

use super::Remote;
use super::prepare::find_program;
use super::shell::TICK;
use crate::invocation::{Invocation, Readiness};
use crate::words::{self, quote};
use crate::{Error, Stop, names};

/// Begins every job's script, which is given the folder of the state and the job's name.
const PROLOGUE: &str = r#"echo $$ >"$1/$2.pid"; [ ! -e "$1/closed" ] || exit 130"#;
/// How long the workload has to end after SIGTERM.
const WORKLOAD_GRACE: Duration = Duration::from_secs(5);
/// Jobs report their own end. Polling is only for a lost report, and disturbs the measurement.
const POLL_INTERVAL: Duration = Duration::from_secs(5);

/// A process on the target, with all that it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Job {
    /// The command with this index in its plan.
    Command(usize),
    Workload,
}

impl Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Command(index) => write!(f, "{index}"),
            Self::Workload => f.write_str("workload"),
        }
    }
}

impl Job {
    fn named(name: &str) -> Option<Self> {
        if name == "workload" { Some(Self::Workload) } else { name.parse().ok().map(Self::Command) }
    }
}

/// What the target has stored about a job.
pub struct JobRecord {
    pub job: Job,
    pub interrupted: bool,
    pub status: Option<i32>,
    pub seconds: Option<f64>,
    /// When it ended, in seconds on the target's clock.
    pub end: Option<f64>,
    /// A command's [`Invocation`], or the workload's line, in JSON.
    pub description: String,
}

#[derive(PartialEq)]
enum Probe {
    Ended,
    Ready,
    Running { pid: String, state: String, events: u32 },
    Unknown,
}

impl Remote {
    pub fn launch_command(&mut self, index: usize, command: &Invocation) -> Result<(), Error> {
        let folder = format!("\"$wperf_run\"/out/{}", quote(&command.label));
        let subfolders = command.files.iter().filter_map(|file| file.rsplit_once('/'));
        let mut script = format!("mkdir -p {folder}");
        script.extend(subfolders.map(|(parent, _)| format!(" {folder}/{}", quote(parent))));
        if command.readiness == Readiness::Control {
            script +=
                &format!(r#" && mkfifo "$wperf_state/{index}.control" "$wperf_state/{index}.ack""#);
        }
        self.shell.require(&format!("make the folder '{}'", command.label), &script)?;
        let description = serde_json::json!(command).to_string();
        self.launch(Job::Command(index), &description, &format!("exec {}", command.line), &folder)
    }

    /// Starts the workload and holds it just before its exec. Gives its process id.
    pub fn hold_workload(&mut self, workload: &[String]) -> Result<String, Error> {
        let mut workload = workload.to_vec();
        if let Some(name) = workload.first_mut().filter(|program| !program.contains('/'))
            && let Some(program) = find_program(&mut self.shell, name)?
        {
            *name = program;
        }
        let (line, [stdout, stderr]) = (words::join(&workload), names::WORKLOAD_OUTPUT);
        let redirect = format!(r#"exec >"$1/../out/{stdout}" 2>"$1/../out/{stderr}""#);
        let script = format!("{redirect}\nkill -STOP $$\nexec {line}");
        self.launch(Job::Workload, &serde_json::json!(line).to_string(), &script, "\"$PWD\"")?;
        let began = Instant::now();
        while began.elapsed() < self.longest_wait() {
            match self.probe(&format!("wperf_probe {}", Job::Workload))? {
                Probe::Running { pid, state, .. } if state.eq_ignore_ascii_case("T") => {
                    return Ok(pid);
                }
                Probe::Ended => break,
                _ => thread::sleep(TICK / 4),
            }
        }
        Err(Error::Target("cannot start the workload".into()))
    }

    pub fn release_workload(&mut self) -> Result<(), Error> {
        self.shell.call("wperf_release").map(drop)
    }

    /// `folder` is a word for the shell.
    fn launch(
        &mut self,
        job: Job,
        description: &str,
        script: &str,
        folder: &str,
    ) -> Result<(), Error> {
        self.append_state(&format!("{job}.json"), description)?;
        self.append_state(&format!("{job}.sh"), &format!("{PROLOGUE}\n{script}"))?;
        match self.shell.call(format!("wperf_launch {job} {folder}"))?.0 {
            0 => Ok(()),
            _ => Err(Error::Target("cannot start a process on the target".into())),
        }
    }

    /// Waits until a command is measuring or has ended. False if that could not be seen in time.
    pub fn await_ready(
        &mut self,
        job: Job,
        command: &Invocation,
        stop: &Stop,
    ) -> Result<bool, Error> {
        /// A tool also sleeps for moments while it is still opening its events.
        const STEADY_PROBES: u32 = 4;
        let (probe, limit, interval) = match &command.readiness {
            Readiness::AtOnce => return Ok(true),
            Readiness::Control => (format!("wperf_probe {job}"), self.longest_wait(), TICK / 4),
            Readiness::OpenEvents => (format!("wperf_probe {job} events"), self.patience / 2, TICK),
            Readiness::SignalHandler => {
                (format!("wperf_probe {job} handler"), self.longest_wait(), TICK)
            }
            Readiness::App(package) => {
                (format!("wperf_probe_app {job} {}", quote(package)), self.longest_wait(), TICK)
            }
        };
        let (began, mut previous, mut steady) = (Instant::now(), Probe::Unknown, 0);
        while began.elapsed() < limit && !stop.is_requested() {
            let probe = self.probe(&probe)?;
            steady = match &probe {
                Probe::Ended | Probe::Ready => STEADY_PROBES,
                Probe::Running { state, events: 1.., .. } if state == "S" && probe == previous => {
                    steady + 1
                }
                _ => 0,
            };
            if steady == STEADY_PROBES {
                return Ok(true);
            }
            previous = probe;
            thread::sleep(interval);
        }
        Ok(stop.is_requested())
    }

    fn probe(&mut self, script: &str) -> Result<Probe, Error> {
        let (_, reply) = self.shell.call(script)?;
        Ok(match String::from_utf8_lossy(&reply).split_whitespace().collect::<Vec<_>>()[..] {
            ["ended"] => Probe::Ended,
            ["ready"] => Probe::Ready,
            [pid, state, events] => Probe::Running {
                pid: pid.into(),
                state: state.into(),
                events: events.parse().unwrap_or(0),
            },
            _ => Probe::Unknown,
        })
    }

    fn running(&mut self) -> Result<Vec<Job>, Error> {
        let (_, jobs) = self.shell.call("wperf_find_running; echo $wperf_jobs")?;
        Ok(String::from_utf8_lossy(&jobs).split_whitespace().filter_map(Job::named).collect())
    }

    /// Waits for `job` to end, or with none for every job. False if `give_up` came true first.
    pub fn await_end(
        &mut self,
        job: Option<Job>,
        give_up: impl Fn() -> bool,
    ) -> Result<bool, Error> {
        while self.running()?.into_iter().any(|running| job.is_none_or(|job| job == running)) {
            let asked = Instant::now();
            loop {
                if give_up() {
                    return Ok(false);
                }
                let is_due = asked.elapsed() > POLL_INTERVAL || self.shell.is_abandoned();
                if is_due || self.shell.job_exits_within(TICK) {
                    break;
                }
            }
        }
        Ok(true)
    }

    /// Interrupts every job of this run and waits for them. Those that neither end nor work are killed.
    pub fn end_jobs(&mut self) -> Result<(), Error> {
        self.shell.call("wperf_interrupt_all")?;
        let (mut began, limit) = (Instant::now(), self.longest_wait());
        if !self.await_end(Some(Job::Workload), || began.elapsed() > WORKLOAD_GRACE)? {
            self.shell.call("wperf_kill workload")?;
        }
        loop {
            if self.await_end(None, || began.elapsed() > limit)? {
                return Ok(());
            }
            if !self.shell.succeeds(&format!("wperf_is_busy {}", limit.as_secs()))? {
                break;
            }
            began = Instant::now();
        }
        self.shell.call("for wperf_job in $wperf_jobs; do wperf_kill $wperf_job; done")?;
        match self.await_end(None, || began.elapsed() > limit.saturating_add(WORKLOAD_GRACE))? {
            true => Ok(()),
            false => Err(Error::Target("a process of this run cannot be killed".into())),
        }
    }

    /// Every job that was launched, in the order of the plan.
    pub fn history(&mut self) -> Result<Vec<JobRecord>, Error> {
        let text = self.shell.require("read the state of the run", "wperf_history")?;
        let damaged = || Error::Target(format!("the state in '{}' is damaged", self.folder));
        let jobs: Option<Vec<JobRecord>> = text.lines().map(parse_record).collect();
        let mut jobs = jobs.ok_or_else(damaged)?;
        jobs.index_sort_by_key(|record| record.job);
        Ok(jobs)
    }

    /// For a command to start measuring, or to finish its file.
    fn longest_wait(&self) -> Duration {
        self.patience.saturating_mul(4)
    }
}

fn parse_record(line: &str) -> Option<JobRecord> {
    let [job, interrupted, status, start, end, description] =
        line.splitn(6, ' ').collect::<Vec<_>>().try_into().ok()?;
    let times = start.parse::<f64>().ok().zip(end.parse::<f64>().ok());
    Some(JobRecord {
        job: Job::named(job)?,
        interrupted: interrupted == "yes",
        status: status.parse().ok(),
        // The target's clock has hundredths.
        seconds: times.map(|(start, end)| ((end - start) * 100.0).round() / 100.0),
        end: end.parse().ok(),
        description: description.into(),
    })
}
