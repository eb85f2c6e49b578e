//! Saying so when the samples tell little of a run, and why.

use wperf_formats::spe::Terms;
use wperf_pmu::Selector;
use wperf_profile::symbols::NOT_SAMPLED;
use wperf_profile::{
    Code, Diagnostic, Event, EventId, EventKind, Profile, Rate, Run, Sample, TableId, WeightUnit,
};

use super::Request;
use crate::target::Target;

/// Shares of less time than this, in seconds, are mostly start-up and rounding.
const SHORT_RUN: f64 = 0.2;

/// Adds up the samples of a run, to compare them with the time that the target used.
#[derive(Debug, Default)]
pub struct Coverage {
    events: Vec<Total>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Total {
    samples: u64,
    weight: u64,
}

/// A target's times, in seconds.
#[derive(Clone, Copy)]
struct Times {
    wall: f64,
    user: f64,
    system: f64,
}

impl Coverage {
    /// Counts `samples`.
    pub fn add(&mut self, samples: &[Sample]) {
        for sample in samples {
            let index = sample.event.index();
            if index >= self.events.len() {
                self.events.resize(index + 1, Total::default());
            }
            let total = &mut self.events[index];
            total.samples += 1;
            total.weight = total.weight.saturating_add(sample.weight);
        }
    }

    /// The number of samples so far.
    pub fn samples(&self) -> u64 {
        self.events.iter().map(|total| total.samples).sum()
    }

    /// What a reader should know of the finished run in `profile`.
    pub fn warnings(&self, request: &Request, profile: &Profile) -> Vec<Diagnostic> {
        let run = &profile.run;
        let times = Times::of_target(request, run);
        let reasons = |(id, event): (EventId, &Event)| -> Vec<String> {
            let Some(total) = self.events.get(id.index()).filter(|total| total.samples > 0) else {
                let why = why_none(event, request, run, times);
                return vec![format!("no samples of '{}' were taken: {why}", event.name)];
            };
            let known = seconds_sampled(event, *total, profile).zip(times);
            known.map_or(Vec::new(), |(sampled, times)| {
                why_few(sampled, *total, request, run, times)
            })
        };
        // With --off-cpu, a program that hardly runs, or never waits, is what is being looked for.
        let is_expected = |event: &Event| match event.kind {
            EventKind::Spe | EventKind::OffCpu => false,
            _ => {
                !(request.off_cpu && measures_cpu_time(event) && times.is_some_and(Times::is_idle))
            }
        };
        let events = profile.events.iter().filter(|(_, event)| is_expected(event));
        let warnings = events.flat_map(reasons).map(|reason| Code::FewSamples.with(reason));
        warnings.chain(self.of_operations(request)).collect()
    }

    /// For each measure of CPU time that missed much of it, a sample that weighs what was missed.
    /// Without that, the long-lived threads would seem to have had all the time.
    pub fn missed_time(&self, request: &Request, profile: &mut Profile) -> Vec<Sample> {
        let run = &profile.run;
        let times = Times::of_target(request, run).filter(|_| other_loss(request, run).is_none());
        let missed = |(id, event): (EventId, &Event)| {
            let total = *self.events.get(id.index()).filter(|total| total.samples > 0)?;
            let sampled = seconds_sampled(event, total, profile)?;
            Some((id, (total.weight as f64 * times?.missed(sampled, total, run)? / sampled) as u64))
        };
        let missed = Vec::from_iter(profile.events.iter().filter_map(missed));
        let sample = |(event, weight)| Sample {
            weight,
            ..Sample::new(event, wperf_trace::not_sampled(profile))
        };
        missed.into_iter().map(sample).collect()
    }

    /// SPE's events are the groups that its records fall in, so with no records it has none.
    fn of_operations(&self, request: &Request) -> Option<Diagnostic> {
        let spe =
            request.events.iter().find(|event| matches!(event.selector, Selector::Spe { .. }));
        let name = &spe?.name;
        if self.samples() > 0 {
            return name.parse::<Terms>().ok()?.filter().bias().map(|it| Code::Biased.with(it));
        }
        Some(Code::FewSamples.with(format!(
            "no samples of '{name}' were taken: too few operations ran or passed its filters; use \
             fewer filters, or measure for longer"
        )))
    }
}

impl Times {
    fn of_target(request: &Request, run: &Run) -> Option<Self> {
        let times = Self::of(run).filter(|_| !matches!(request.target, Target::System(_)))?;
        // Linux's timer then charges time in the kernel to the code that caused it.
        Some(match request.reads_runtimes() && run.host.os == "linux" {
            true => Self { user: times.user + times.system, system: 0.0, ..times },
            false => times,
        })
    }

    fn of(run: &Run) -> Option<Self> {
        let seconds = |nanoseconds: Option<u64>| Some(nanoseconds? as f64 / 1e9);
        Some(Self {
            wall: seconds(run.outcome.wall_time)?,
            user: seconds(run.outcome.user_time)?,
            system: seconds(run.outcome.system_time)?,
        })
    }

    /// The time in which a sample could have been taken.
    fn measured(self, run: &Run) -> f64 {
        self.user + if run.kernel_mode { self.system } else { 0.0 }
    }

    /// How much of that time the samples lack, if it is much, and more than chance explains. The
    /// system splits a thread's time between user and kernel by sampling it too, at its tick.
    fn missed(self, sampled: f64, total: Total, run: &Run) -> Option<f64> {
        const LONGEST_TICK: f64 = 0.016;
        /// What each thread that ended may explain. A timer does not see them all.
        const PERIODS_PER_THREAD: f64 = 4.0;
        let variance = LONGEST_TICK * self.user * self.system / (self.user + self.system);
        let (measured, period) = (self.measured(run), sampled / total.samples as f64);
        let (missed, ended) = (measured - sampled, run.outcome.ended_threads.unwrap_or(0) as f64);
        // Short threads skew the shares. A pause of the whole machine spares no code.
        let share = if missed <= ended * PERIODS_PER_THREAD * period { 0.03 } else { 0.2 };
        (measured > SHORT_RUN && missed > measured * share + 2.0 * variance.sqrt())
            .then_some(missed)
    }

    fn is_idle(self) -> bool {
        self.user + self.system < self.wall / 10.0
    }

    fn mostly_waiting(self, sampled: f64) -> Option<String> {
        let busy = (self.user + self.system).max(sampled);
        (self.wall > SHORT_RUN && busy < self.wall / 10.0).then(|| {
            format!(
                "the program was on a CPU for only {:.0}% of its {:.2} s; `-e wall-clock` shows \
                 where it waits, and --off-cpu for what",
                busy / self.wall * 100.0,
                self.wall
            )
        })
    }

    fn much_in_kernel(self, run: &Run) -> Option<String> {
        (!run.kernel_mode && self.system > SHORT_RUN.max(self.user / 4.0)).then(|| {
            format!(
                "the program spent {:.0}% of its CPU time in the kernel, which the samples leave \
                 out; add -k to see it",
                self.system / (self.user + self.system) * 100.0
            )
        })
    }
}

fn measures_cpu_time(event: &Event) -> bool {
    let is_cycles = event.name.split(':').next() == Some("cycle");
    event.kind == EventKind::Overflow && (event.unit == WeightUnit::Nanoseconds || is_cycles)
}

/// The CPU time that the samples stand for, where the event can tell.
fn seconds_sampled(event: &Event, total: Total, profile: &Profile) -> Option<f64> {
    // With a modifier, the user may have chosen a part of the time.
    if !measures_cpu_time(event) || event.name.contains(':') {
        return None;
    }
    // Only Linux holds a counter to its rate, and only while it need not take turns with others.
    let counters = profile.events.since(0).filter(|it| it.unit != WeightUnit::Nanoseconds).count();
    let keeps_rate = profile.run.host.os == "linux" && counters == 1;
    match (event.unit, event.rate) {
        (WeightUnit::Nanoseconds, _) => Some(total.weight as f64 / 1e9),
        (_, Rate::Frequency(frequency)) if keeps_rate => {
            Some(total.samples as f64 / frequency as f64)
        }
        _ => None,
    }
}

fn on_other_cores(request: &Request) -> Option<String> {
    (!request.cores.is_empty() && request.target.launch().is_none())
        .then(|| "the process may have run on other cores than those of -c; leave -c out".into())
}

fn why_none(event: &Event, request: &Request, run: &Run, times: Option<Times>) -> String {
    let idle = times.filter(|_| measures_cpu_time(event)).and_then(|times| {
        let is_brief = times.measured(run) < 0.01;
        let brief = match request.target.launch().is_some_and(|launch| !launch.delay.is_zero()) {
            true => "the program hardly ran after --record_spawn_delay; shorten the delay",
            false => "the program ran too briefly; give it more work, or sample faster with -F",
        };
        (times.mostly_waiting(0.0).or_else(|| times.much_in_kernel(run)))
            .or_else(|| is_brief.then(|| brief.into()))
    });
    idle.or_else(|| on_other_cores(request)).unwrap_or_else(|| match (event.rate, event.unit) {
        (_, WeightUnit::Nanoseconds) if request.etw => {
            "Windows sent none, as in some virtual machines; leave out --etw to use a timer".into()
        }
        (Rate::Period(period @ 2..), _) => {
            format!("it occurred fewer than {period} times; give a shorter period, as in EVENT:N")
        }
        (_, WeightUnit::Nanoseconds) if times.is_none() => {
            "nothing ran that this user may measure".into()
        }
        (_, WeightUnit::Nanoseconds) => {
            "the program's own code ran only between samples, or as another user; give it more work"
                .into()
        }
        _ => "it never occurred, or its counter does not work, as in many virtual machines; \
              `-e cpu-clock` needs no counter"
            .into(),
    })
}

/// A cause of missing samples that spares no code, or that the user asked for.
fn other_loss(request: &Request, run: &Run) -> Option<String> {
    let has_losses = run.losses.dropped_samples + run.losses.throttles > 0;
    on_other_cores(request).or_else(|| has_losses.then(|| "many were dropped or throttled".into()))
}

fn why_few(sampled: f64, total: Total, request: &Request, run: &Run, times: Times) -> Vec<String> {
    let missed = times.missed(sampled, total, run).map(|_| {
        let why = other_loss(request, run).unwrap_or_else(|| {
            format!(
                "the rest is {NOT_SAMPLED}. Threads that last about a millisecond, or that change \
                 user, are mostly missed; raise -F"
            )
        });
        let percent = sampled / times.measured(run) * 100.0;
        format!("the samples cover only {percent:.0}% of the program's CPU time: {why}")
    });
    let elsewhere = times.mostly_waiting(sampled).or_else(|| times.much_in_kernel(run));
    elsewhere.into_iter().chain(missed).collect()
}

#[cfg(test)]
mod tests {
    use wperf_profile::{AddressSpace, Outcome, RuntimeAddress};

    use super::*;

    /// The warnings for `samples` of `event` at 1 kHz, in a run of wall, user and system seconds.
    fn warnings(event: &str, samples: usize, seconds: [f64; 3]) -> String {
        with_threads(1, event, samples, seconds)
    }

    fn with_threads(ended: u64, event: &str, samples: usize, seconds: [f64; 3]) -> String {
        let mut profile = Profile::default();
        profile.run.host.os = "linux".into();
        let [wall_time, user_time, system_time] = seconds.map(|time| Some((time * 1e9) as u64));
        profile.run.outcome = Outcome {
            wall_time,
            user_time,
            system_time,
            ended_threads: Some(ended),
            ..Outcome::default()
        };
        let event =
            Event { rate: Rate::Frequency(1000), unit: WeightUnit::Events, ..Event::named(event) };
        let event = profile.events.intern(event);
        let sample = profile.sample_at(event, &AddressSpace::default(), RuntimeAddress(1));
        let mut coverage = Coverage::default();
        coverage.add(&vec![Sample { weight: 1_000_000, ..sample }; samples]);
        Diagnostic::messages(&coverage.warnings(&Request::new(Target::Process(1)), &profile))
            .join("\n")
    }

    #[test]
    fn a_small_shortfall_counts_if_short_threads_explain_it() {
        assert_eq!(with_threads(8, "cycle", 900, [1.0, 1.0, 0.0]), "");
        assert!(with_threads(200, "cycle", 900, [1.0, 1.0, 0.0]).contains("cover only 90%"));
    }

    #[test]
    fn each_shortfall_gets_its_own_reason() {
        assert_eq!(warnings("cycle", 990, [1.0, 1.0, 0.0]), "");
        assert!(
            warnings("cycle", 700, [1.0, 0.7, 0.3]).contains("30% of its CPU time in the kernel")
        );
        assert_eq!(warnings("ld_spec", 3, [1.0, 1.0, 0.0]), "");
        for (samples, seconds, expected) in [
            (0, [1.0, 1.0, 0.0], "`-e cpu-clock` needs no counter"),
            (0, [0.001, 0.001, 0.0], "ran too briefly"),
            (0, [2.0, 0.0, 0.0], "only 0% of its 2.00 s; `-e wall-clock`"),
            (100, [2.0, 0.1, 0.0], "only 5% of its 2.00 s"),
            (100, [1.0, 0.1, 0.9], "90% of its CPU time in the kernel"),
            (700, [1.0, 1.0, 0.0], "cover only 70%"),
        ] {
            let warnings = warnings("cycle", samples, seconds);
            assert!(warnings.contains(expected), "{expected}: {warnings}");
        }
    }
}
