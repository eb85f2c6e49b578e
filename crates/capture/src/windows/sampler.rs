//! Choosing between the timer, ETW and the driver.

use wperf_formats::spe::Terms;
use wperf_pmu::{EventSpec, Selector};
use wperf_profile::{Code, Diagnostic, Host, Profile, Run, SampleSink};
use wperf_symbols::Locator;

use super::etw::EtwSampler;
use super::overflow::OverflowSampler;
use super::session::{Method, SamplingSession};
use super::spe::SpeSampler;
use super::target::MeasuredTarget;
use super::timer::Timer;
use super::{Machine, driver_name, per_core_warning};
use crate::driver::{self, Client};
use crate::sampling::{Prepared, Request, Sampler};
use crate::target::Target;
use crate::{BackendError, Stop};

#[derive(Debug, thiserror::Error)]
enum RequestError {
    #[error(
        "the driver's samples have no call stacks; leave out -g, leave out -e to use the timer, or add --etw"
    )]
    StacksFromDriver,
    #[error(
        "'{0}' cannot be sampled beside another event on Windows; record it in a run of its own"
    )]
    NotAlone(String),
    #[error("'{0}' is one of Windows' profile sources; add --etw, as an administrator")]
    NeedsEtw(String),
}

struct ChosenMethod {
    method: Box<dyn Method>,
    backend: String,
    host: Host,
    warnings: Vec<Diagnostic>,
}

impl Sampler for Machine {
    fn prepare(&self, request: &Request) -> Result<Box<dyn Prepared>, BackendError> {
        if request.branches.is_some() {
            return Err("branch records are taken only on Linux; with Arm's SPE, use \
                        `-e arm_spe_0/b=1/` in place of -b"
                .into());
        }
        let is_spe = |event: &EventSpec| matches!(event.selector, Selector::Spe { .. });
        if request.memory && !request.events.iter().any(is_spe) {
            return Err("on Windows, sampling loads and stores takes Arm's SPE and WindowsPerf's \
                        driver, and no other event; `wperf doctor` shows what works here"
                .into());
        }
        let choice = self.choose(request)?;
        let target = MeasuredTarget::new(&*self.platform, &request.target, &request.cores)?;
        Ok(Box::new(PreparedRun {
            machine: self.clone(),
            request: request.clone(),
            choice,
            target,
        }))
    }
}

impl Machine {
    fn choose(&self, request: &Request) -> Result<ChosenMethod, BackendError> {
        if request.etw {
            let method = Box::new(EtwSampler::prepare(&*self.platform, request)?);
            let (backend, host) = ("ETW".into(), self.describe(None));
            return Ok(ChosenMethod { method, backend, host, warnings: Vec::new() });
        }
        let is_source = |event: &&EventSpec| matches!(event.selector, Selector::Alias(_));
        if let Some(event) = request.events.iter().find(is_source) {
            return Err(RequestError::NeedsEtw(event.name.clone()).into());
        }
        let is_exclusive = |event: &&EventSpec| {
            Timer::takes(event) || matches!(event.selector, Selector::Spe { .. })
        };
        let exclusive = request.events.iter().find(is_exclusive);
        if let Some(event) = exclusive.filter(|_| request.events.len() > 1) {
            return Err(RequestError::NotAlone(event.label()).into());
        }
        let is_default = request.events.is_empty();
        // The driver cannot tell a program that may run on any core from the others there.
        let shares_every_core = request.cores.is_empty()
            && !request.kernel_mode
            && !matches!(request.target, Target::System(_));
        if request.off_cpu
            || exclusive.is_some_and(Timer::takes)
            || is_default && (request.call_graph.is_some() || shares_every_core)
        {
            return self.use_timer(request, None);
        }
        let spe = exclusive
            .map(|event| event.label().parse::<Terms>().map(|terms| (event, terms)))
            .transpose()?;
        match (self.driver(), spe) {
            (Ok(client), spe) => self.use_driver(request, client, spe),
            (Err(driver::Error::NoDriver), None) if is_default => self.use_timer(request, None),
            (Err(driver::Error::NoDriver), Some((event, _))) => Err(no_spe_driver(event).into()),
            (Err(error), None) if is_default => {
                let why = format!(
                    "{}, so a timer took the samples; `wperf doctor` says what to do",
                    error.summary()
                );
                // What the timer cannot do needs the driver, so the driver's is the error to show.
                self.use_timer(request, Some(&why)).map_err(|_| error.into())
            }
            (Err(error), _) => Err(error.into()),
        }
    }

    fn use_timer(
        &self,
        request: &Request,
        why: Option<&str>,
    ) -> Result<ChosenMethod, BackendError> {
        Ok(ChosenMethod {
            method: Box::new(Timer::new(&*self.platform, request)?),
            backend: "Windows timer".into(),
            host: self.describe(None),
            warnings: why.map(|why| Code::Fallback.with(why)).into_iter().collect(),
        })
    }

    fn use_driver(
        &self,
        request: &Request,
        client: Client,
        spe: Option<(&EventSpec, Terms)>,
    ) -> Result<ChosenMethod, BackendError> {
        if request.call_graph.is_some() {
            return Err(RequestError::StacksFromDriver.into());
        }
        let (backend, host) = (driver_name(&client), self.describe(Some(&client)));
        let mut warnings = client.warnings(&request.cores);
        warnings.push(match request.target {
            Target::System(None) => Code::MissingNames.with("the driver's samples name no process, so they have no symbols; name a program or a --pid"),
            _ => per_core_warning("samples", &request.cores),
        });
        let method: Box<dyn Method> = match spe {
            Some((event, terms)) => Box::new(SpeSampler::prepare(client, &terms, event, request)?),
            None => Box::new(OverflowSampler::prepare(client, request)?),
        };
        Ok(ChosenMethod { method, backend, host, warnings })
    }
}

fn no_spe_driver(event: &EventSpec) -> driver::Error {
    let cause = "No active device interfaces found. On Windows, SPE needs an Arm processor that has it, and WindowsPerf's driver built with `+spe`";
    driver::Error::NoSpe { event: event.label(), cause }
}

struct PreparedRun {
    machine: Machine,
    request: Request,
    choice: ChosenMethod,
    target: MeasuredTarget,
}

impl Prepared for PreparedRun {
    fn run(
        self: Box<Self>,
        profile: &mut Profile,
        sink: &mut dyn SampleSink,
        stop: &Stop,
        locator: &Locator,
    ) -> Result<(), BackendError> {
        let Self { machine, request, choice, mut target } = *self;
        target.run_delay(stop)?;
        profile.run = Run { host: choice.host, ..request.describe(&choice.backend) };
        profile.add_warnings(choice.warnings);
        let (platform, request) = (&*machine.platform, &request);
        let session = SamplingSession { platform, request, profile, sink, stop, locator };
        let result = choice.method.run(session, target);
        // The method may have added warnings and counts since the last flush.
        let saved = sink.accept(profile, &[]);
        result.and(saved.map_err(Into::into))
    }
}
