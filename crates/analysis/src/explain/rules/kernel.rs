//! Time in the kernel: `page-faults`, `small-system-calls`, or else `kernel-time`.
//!
//! An ordinary user's samples leave the kernel out, but the system still charges its time, counts
//! the page faults, and lets samples fall on the way back from each system call.

use crate::explain::finding::{Evidence, Finding, FindingCode, NextStep};
use crate::explain::known::Work;
use crate::explain::subject::Subject;
use crate::explain::time::MIN_TIME;
use crate::number::with_commas;
use crate::query::View;

const MIN_FAULT_PERCENT: f64 = 20.0;
const MIN_CALL_PERCENT: f64 = 25.0;
/// Without a cause to name, it takes more to be worth saying.
const MIN_KERNEL_PERCENT: f64 = 40.0;
/// A fault takes 0.2 to 5 µs. Where the kernel spent longer for each, it was doing something else.
const MAX_NANOSECONDS_PER_FAULT: f64 = 5000.0;
/// Entering and leaving the kernel takes under a microsecond, so it has this share of the time of
/// only those calls that do next to nothing.
const MIN_CROSSING: f64 = 0.06;
const MIN_CROSSING_SAMPLES: u64 = 20;

pub fn find(subject: &Subject) -> Option<Finding> {
    let unsampled = subject.time.unsampled_kernel - subject.kernel_time_in_locks();
    let unsampled = if subject.time.on_cpu() < MIN_TIME { 0.0 } else { unsampled };
    let inside = subject.time.percent(unsampled) + subject.percent(subject.cost_of(Work::Kernel));
    page_faults(subject, unsampled)
        .or_else(|| small_calls(subject, inside))
        .or_else(|| any_other(subject, inside))
}

fn page_faults(subject: &Subject, unsampled: f64) -> Option<Finding> {
    let count = subject.time.page_faults.or(subject.counted.total("page-faults faults"));
    let sampled = subject.percent(subject.cost_of(Work::PageFault));
    // Without a stack, few of the functions that handle a fault can be told from the kernel's rest.
    let unplaced =
        subject.doing(Work::Kernel).filter(|it| it.own.is_none() && it.entry == Some(it.leaf));
    let unplaced = subject.percent(unplaced.map(|it| it.cost).sum()) * subject.time.total() / 100.0;
    let unplaced = unsampled + if subject.time.on_cpu() < MIN_TIME { 0.0 } else { unplaced };
    let explains = |&count: &u64| count as f64 * MAX_NANOSECONDS_PER_FAULT >= unplaced;
    let percent = sampled + count.filter(explains).map_or(0.0, |_| subject.time.percent(unplaced));
    if percent < MIN_FAULT_PERCENT {
        return None;
    }
    let mut evidence = if sampled > 0.0 { subject.callers(Work::PageFault) } else { Vec::new() };
    evidence.extend(count.map(|count| {
        let each = percent / 100.0 * subject.time.total() / count as f64 / 1e3;
        let count = with_commas(count);
        Evidence::fact(format!("{count} page faults, one for each {each:.1} µs of that time"))
    }));
    let title = match percent > 2.0 * sampled {
        true => "Time in the kernel that page faults can explain",
        false => "Page faults",
    };
    Some(Finding {
        evidence,
        advice: "Each page costs a fault when it is first touched. Reuse large buffers rather than \
                 free or unmap them, touch less memory, or use huge pages.",
        next: NextStep::RecordEvents(vec!["page-faults".into()]),
        ..subject.finding(FindingCode::PageFaults, percent, title)
    })
}

fn small_calls(subject: &Subject, inside: f64) -> Option<Finding> {
    let cost = subject.cost_of(Work::SystemCall);
    let crossing = subject.percent(cost);
    let percent = crossing + inside;
    // Windows' timer shows the whole of a call at its crossing.
    let is_small = crossing >= percent * MIN_CROSSING && subject.profile.run.host.os != "windows";
    (percent >= MIN_CALL_PERCENT && is_small && cost.samples >= MIN_CROSSING_SAMPLES).then(|| {
        let mut evidence = subject.callers(Work::SystemCall);
        let share = 100.0 * crossing / percent;
        evidence.push(Evidence::fact(format!(
            "{share:.0}% of the calls' time goes on entering and leaving the kernel"
        )));
        // The other calls' time cannot be told from theirs.
        let title = "Time in system calls, many of them small";
        Finding {
            evidence,
            advice: "Make fewer, larger calls: buffer reads and writes, batch requests, and keep \
                     what does not change.",
            next: subject.next_for_callers(),
            ..subject.finding(FindingCode::SmallSystemCalls, percent, title)
        }
    })
}

fn any_other(subject: &Subject, inside: f64) -> Option<Finding> {
    let percent = inside + subject.percent(subject.cost_of(Work::SystemCall));
    // A whole system's kernel time is in part its idle cores', which only symbols tell apart.
    (percent >= MIN_KERNEL_PERCENT && !subject.may_hold_idle_cores()).then(|| {
        let seconds = subject.time.unsampled_kernel / 1e9;
        let (evidence, next) = if seconds > 0.0 {
            let fact = format!("{seconds:.2} s of system time, which the samples leave out");
            (vec![Evidence::fact(fact)], NextStep::RecordKernel)
        } else {
            let is_inside = subject.doing(Work::Kernel).next().is_some();
            let work = if is_inside { Work::Kernel } else { Work::SystemCall };
            (subject.callers(work), NextStep::View(View::Callers))
        };
        Finding {
            evidence,
            advice: "Find which system calls cost the most, and ask less of them. Sampling the \
                     kernel needs rights that `wperf doctor` explains.",
            next,
            ..subject.finding(FindingCode::KernelTime, percent, "Time in the kernel")
        }
    })
}
