//! What an event's name says about it.

use wperf_profile::are_modifiers;
use wperf_profile::counts::{CountedEvent, CounterKind, Unit};

const CLOCKS: [&str; 5] = ["task-clock", "cpu-clock", "duration_time", "user_time", "system_time"];
const SOFTWARE: [&str; 12] = [
    "alignment-faults",
    "bpf-output",
    "cgroup-switches",
    "context-switches",
    "cpu-migrations",
    "cs",
    "emulation-faults",
    "faults",
    "major-faults",
    "migrations",
    "minor-faults",
    "page-faults",
];

/// An event with the source and, for a clock, the unit that its name implies.
pub fn named(name: &str) -> CountedEvent {
    let (bare, _) = split_modifiers(name);
    let is_clock = CLOCKS.contains(&bare);
    let is_tracepoint = bare.contains(':') && !bare.contains('/');
    let is_kernels = is_clock || is_tracepoint || SOFTWARE.contains(&bare);
    CountedEvent {
        source: if is_kernels { CounterKind::Kernel } else { CounterKind::Core },
        unit: is_clock.then(Unit::clock),
        ..CountedEvent::named(name)
    }
}

/// Whether the event's modifiers, as in `cycles:u` or `cpu/event=8/u`, leave out the kernel.
pub fn is_user_only(name: &str) -> bool {
    let (_, modifiers) = split_modifiers(name);
    modifiers.contains('u') && !modifiers.contains('k')
}

fn split_modifiers(name: &str) -> (&str, &str) {
    (name.rsplit_once([':', '/']))
        .filter(|(_, letters)| are_modifiers(letters))
        .unwrap_or((name, ""))
}
