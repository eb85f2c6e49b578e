//! From the flags to a request, refusing what cannot be meant.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use wperf_capture::machine::Inspector;
use wperf_capture::sampling::{CallGraph, Request};
use wperf_capture::target::{Launch, Target};
use wperf_pmu::{EventSpec, Selector, parse_sampling};

use super::args::{Flags, StackMethod};
use crate::cli::context::Context;
use crate::cli::report::View;
use crate::cli::values;

/// What `flags` ask for. `command` is empty unless a program is to be launched.
pub fn build(
    flags: &Flags,
    command: Vec<OsString>,
    context: &Context,
    inspector: &dyn Inspector,
) -> Result<Request> {
    refuse_perf_habits(flags, context)?;
    let target = target(flags, command, context)?;
    check_named_files(flags, &target)?;
    let cores = flags.cores.clone().unwrap_or_default().0;
    let events = events(flags, inspector, &cores)?;
    Ok(Request {
        target,
        events,
        frequency: flags.frequency,
        cores,
        kernel_mode: flags.kernel,
        call_graph: call_graph(flags),
        timeout: flags.timeout.filter(|timeout| !timeout.is_zero()),
    })
}

fn refuse_perf_habits(flags: &Flags, context: &Context) -> Result<()> {
    let is_recording = |path: &&Path| {
        path.extension().is_some_and(|end| end == "data") || flags.data.as_deref() == Some(path)
    };
    if let Some(path) = context.common.output.as_deref().filter(is_recording) {
        let path = path.display();
        bail!("-o names the JSON report, not the recording; use --data {path}");
    }
    let names = flags.cpu.custom_metrics.iter().filter(|path| !path.exists());
    if let Some(list) = names.filter_map(|path| path.to_str()).find(|it| values::cores(it).is_ok())
    {
        bail!("-C names a file of metrics, not cores; use -c {list}");
    }
    Ok(())
}

fn target(flags: &Flags, command: Vec<OsString>, context: &Context) -> Result<Target> {
    let launch = (!command.is_empty()).then(|| Launch {
        command,
        delay: Duration::from_millis(flags.spawn_delay.into()),
        divert_output: context.output.json_owns_stdout(),
    });
    Ok(match (launch, flags.pid, flags.program_name()) {
        (launch, ..) if flags.all => Target::System(launch),
        (Some(_), Some(_), _) => bail!(
            "give a process or a program to launch, not both; to sample a process for a while, \
             use --timeout"
        ),
        (Some(launch), None, _) => Target::Launch(launch),
        (None, Some(pid), _) => Target::Process(pid),
        (None, None, Some(name)) => Target::Image(name),
        (None, None, None) if flags.timeout.is_some() => bail!(
            "no pid or process name specified; use `-- PROGRAM`, --pid, --image_name or -a (before \
             `--`, `sleep` means --timeout)"
        ),
        (None, None, None) => bail!(
            "no pid or process name specified; use `wperf record -- PROGRAM` to launch one, or \
             `wperf sample` with --pid, --image_name or -a"
        ),
    })
}

fn check_named_files(flags: &Flags, target: &Target) -> Result<()> {
    let symbols = &flags.report.symbols;
    // A bare name may serve only to choose the process.
    let is_only_a_name =
        |path: &Path| matches!(target, Target::Image(_)) && path.components().count() == 1;
    let pe_file = symbols.pe_file.as_deref().filter(|path| !is_only_a_name(path));
    for (kind, path) in [("PE", pe_file), ("PDB", symbols.pdb_file.as_deref())] {
        if let Some(path) = path.filter(|path| !path.exists()) {
            bail!("{kind} file '{}' doesn't exist; check its path", path.display());
        }
    }
    Ok(())
}

fn events(flags: &Flags, inspector: &dyn Inspector, cores: &[u32]) -> Result<Vec<EventSpec>> {
    let events = parse_sampling(&flags.cpu.for_machine(inspector, cores)?, &flags.events)?;
    ensure!(
        flags.frequency.is_none()
            || events.is_empty()
            || events.iter().any(|it| it.period.is_none()),
        "-F would have no effect, as every event has a period; leave out one or the other"
    );
    let has_spe = events.iter().any(|event| matches!(event.selector, Selector::Spe { .. }));
    ensure!(
        has_spe || !matches!(flags.report.view, View::Memory | View::Branches | View::Sharing),
        "that view needs Arm SPE records; add `-e arm_spe_0//`"
    );
    Ok(events)
}

fn call_graph(flags: &Flags) -> Option<CallGraph> {
    let is_wanted = flags.stacks || matches!(flags.report.view, View::Tree | View::Callers);
    Some(match flags.call_graph.or(is_wanted.then_some(StackMethod::Unwind))? {
        StackMethod::Unwind => CallGraph::Unwind { stack_size: flags.stack_size },
        StackMethod::Fp => CallGraph::FramePointers,
    })
}
