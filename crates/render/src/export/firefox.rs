//! The Firefox Profiler's processed format.

use std::io::{self, Write};
use std::time::Duration;

use fxprof_processed_profile::{
    CategoryColor, CategoryHandle, CpuDelta, Frame, FrameFlags, FrameInfo, Profile,
    ReferenceTimestamp, SamplingInterval, Timestamp, WeightType,
};
use rustc_hash::FxHashMap;
use wperf_analysis::FunctionId;
use wperf_profile::{ModuleKind, Rate, WeightUnit};

use super::OneEvent;

/// The spacing given to samples whose rate in time is not known.
const NOMINAL_INTERVAL: u64 = MILLISECOND;
const MILLISECOND: u64 = 1_000_000;
/// A thread with more samples has equal ones with no time joined, as an imported report's are.
const MOST_SAMPLES: usize = 2_000_000;

/// Writes the profile. A sample counts once, or in mean periods where that would skew the shares.
/// Time that includes waiting goes by its milliseconds, and shows no use of a CPU.
pub fn firefox(input: OneEvent, out: &mut dyn Write) -> io::Result<()> {
    let started = Duration::from_nanos(input.names.profile().run.started.unwrap_or(0));
    let interval = interval(input);
    let mut profile = Profile::new(
        &input.title(),
        ReferenceTimestamp::from_duration_since_unix_epoch(started),
        SamplingInterval::from_nanos(interval),
    );
    // Otherwise the viewer asks a server for symbols.
    profile.set_symbolicated(true);
    let user = profile.add_category("User", CategoryColor::Yellow);
    let kernel = profile.add_category("Kernel", CategoryColor::Orange);

    let tally = &input.event.tally;
    let (unit, cpu_time) = match input.includes_waiting() {
        true => (Some(MILLISECOND), 0),
        false => {
            (tally.has_uneven_weights().then(|| tally.total.weight / tally.total.samples), interval)
        }
    };
    let start = Timestamp::from_nanos_since_reference(0);
    let mut processes = FxHashMap::default();
    for ((run, thread), samples) in input.by_thread() {
        let facts = input.thread(thread);
        let process = *(processes.entry((run, facts.pid, facts.process_name.clone())))
            .or_insert_with(|| profile.add_process(&facts.process_name, facts.pid, start));
        let thread = profile.add_thread(process, facts.tid, start, facts.tid == facts.pid);
        profile.set_thread_name(thread, &facts.name);
        if input.includes_waiting() {
            profile.set_thread_samples_weight_type(thread, WeightType::TracingMs);
        }
        let (mut stacks, mut remainders) = (FxHashMap::default(), FxHashMap::default());
        let equal = samples.chunk_by(|a, b| a.stack == b.stack && a.time.or(b.time).is_none());
        let mut index = 0u64;
        for joined in equal.flat_map(|run| run.chunks(samples.len().div_ceil(MOST_SAMPLES))) {
            let (sample, count) = (joined[0], joined.len() as u64);
            let stack = *stacks.entry(sample.stack).or_insert_with(|| {
                let path = input.names.path(sample.stack).into_iter();
                let frames: Vec<_> =
                    path.map(|step| frame(input, &mut profile, step, [user, kernel])).collect();
                profile.intern_stack_frames(thread, frames.into_iter())
            });
            let time = sample.time.unwrap_or(index.saturating_mul(interval));
            let time = Timestamp::from_nanos_since_reference(time);
            index += count;
            let weight = unit.filter(|&unit| unit > 0).map_or(count, |unit| {
                // Weights are whole numbers, so what is left over goes to the stack's next sample.
                let remainder = remainders.entry(sample.stack).or_insert(unit / 2);
                let weight =
                    joined.iter().map(|it| it.weight).fold(*remainder, u64::saturating_add);
                *remainder = weight % unit;
                weight / unit
            });
            // The viewer's activity graph is drawn from the CPU time, and is flat without it.
            let cpu_time = CpuDelta::from_nanos(cpu_time.saturating_mul(count));
            profile.add_sample(
                thread,
                time,
                stack,
                cpu_time,
                weight.try_into().unwrap_or(i32::MAX),
            );
        }
    }
    Ok(serde_json::to_writer(out, &profile)?)
}

fn interval(input: OneEvent) -> u64 {
    let profile = input.names.profile();
    let interval = match profile.events[input.event.tally.event].rate {
        Rate::Unknown if input.includes_waiting() => NOMINAL_INTERVAL,
        _ if input.unit() == WeightUnit::Nanoseconds => input.event.tally.period(profile),
        Rate::Frequency(hertz) => 1_000_000_000 / hertz.max(1),
        _ => NOMINAL_INTERVAL,
    };
    interval.max(1)
}

fn frame(
    input: OneEvent,
    profile: &mut Profile,
    step: Option<FunctionId>,
    [user, kernel]: [CategoryHandle; 2],
) -> FrameInfo {
    let module = step.map(|function| input.names.function(function).module);
    let category = match module.map(|module| input.names.profile().modules[module].kind) {
        None | Some(ModuleKind::Unknown) => CategoryHandle::OTHER,
        Some(ModuleKind::Kernel) => kernel,
        Some(_) => user,
    };
    let frame = Frame::Label(profile.intern_string(input.names.symbol(step)));
    FrameInfo { frame, category_pair: category.into(), flags: FrameFlags::empty() }
}
