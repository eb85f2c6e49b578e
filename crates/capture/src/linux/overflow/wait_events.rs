//! The events and the rings that follow waits.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::os::fd::AsRawFd;

use wperf_formats::perf::{Layout, sample_type};

use super::plan::{Template, layout_of};
use super::rings::map_largest;
use crate::linux::perf_event::{self, Attr, EventFd, Scope, bindings};
use crate::linux::ring::Ring;
use crate::linux::{SamplingError, sys};
use crate::machine::sysfs::Sysfs;

/// A core's ring of switch records has room for over a third of a second at 50,000 switches.
const SWITCH_RING_LEN: usize = 1 << 20;
const MIN_RING_LEN: usize = 16 << 10;
const STACK_RING_LEN: usize = 8 << 20;
const MAX_TOTAL_LEN: usize = 128 << 20;

/// The events that follow waits.
#[derive(Clone, Copy)]
pub struct WaitPlan {
    /// Reports switches, forks, execs and exits.
    pub switches: Attr,
    /// Samples a thread as it leaves its core.
    pub switch_stacks: Option<Attr>,
    /// Samples a thread as it wakes another, whose ID is at this offset in the tracepoint's data.
    pub wakeups: Option<(Attr, usize)>,
    /// The most bytes of each stack to read.
    pub stack_size: u32,
}

/// Where their records go, by core.
pub struct WaitRings {
    pub switches: BTreeMap<u32, Ring>,
    pub stacks: BTreeMap<u32, Ring>,
}

impl WaitPlan {
    /// `trials` gets the events that showed what this user may open. They should outlive the opening
    /// of the real ones, since closing a tracepoint's last event takes tens of milliseconds.
    pub fn new(
        template: Template,
        sysfs: &Sysfs,
        stack_size: u32,
        trials: &mut Vec<EventFd>,
    ) -> Self {
        let stack_size = stack_size.next_multiple_of(8);
        let mut switches = template.0;
        // The target pays for each field, twice at each switch. The ring tells the core.
        switches.sample_type = sample_type::TID | sample_type::TIME;
        switches.set_context_switch(1);
        switches.set_task(1);
        switches.set_comm(1);
        switches.set_comm_exec(1);
        let mut each_occurrence = |type_, config, fields| {
            let mut attr = Attr { type_, config, ..template.0 };
            (attr.sample_period, attr.sample_type) = (1, attr.sample_type | fields);
            attr.set_exclude_kernel(0);
            perf_event::copy_user_stack(&mut attr, stack_size);
            trials.push(EventFd::open(&attr, Scope::Thread(0), None).ok()?);
            Some(attr)
        };
        let [switch_format, waking_format] =
            scheduler_formats(sysfs, ["sched_switch", "sched_waking"]);
        let tracepoint = bindings::PERF_TYPE_TRACEPOINT;
        let software_switch = bindings::PERF_COUNT_SW_CONTEXT_SWITCHES.into();
        // The tracepoint shares the wake-ups' PMU, which makes each switch cheaper.
        let switch_stacks = switch_format
            .and_then(|format| each_occurrence(tracepoint, id_in(&format)?, 0))
            .or_else(|| each_occurrence(bindings::PERF_TYPE_SOFTWARE, software_switch, 0));
        let wakeups = waking_format.filter(|_| switch_stacks.is_some()).and_then(|format| {
            let attr = each_occurrence(tracepoint, id_in(&format)?, sample_type::RAW)?;
            Some((attr, offset_of_pid(&format)?))
        });
        Self { switches, switch_stacks, wakeups, stack_size }
    }

    /// Holds the least locked memory that switch records should have.
    pub fn reserve(
        template: Template,
        cores: &[u32],
    ) -> Result<BTreeMap<u32, Ring>, SamplingError> {
        map_largest(template, cores, MIN_RING_LEN..=4 * MIN_RING_LEN)
    }

    /// Maps the rings on `cores`. Without room for stacks, it does without them.
    pub fn map(&mut self, template: Template, cores: &[u32]) -> Result<WaitRings, SamplingError> {
        let share = 1 << (MAX_TOTAL_LEN / cores.len().max(1)).max(SWITCH_RING_LEN).ilog2();
        let switches = map_largest(template, cores, MIN_RING_LEN..=SWITCH_RING_LEN)?;
        let lens = SWITCH_RING_LEN..=STACK_RING_LEN.min(share);
        let stacks = self.switch_stacks.and_then(|_| map_largest(template, cores, lens).ok());
        if stacks.is_none() {
            (self.switch_stacks, self.wakeups) = (None, None);
        }
        Ok(WaitRings { switches, stacks: stacks.unwrap_or_default() })
    }

    pub fn layouts(&self) -> [Layout; 3] {
        let attrs = [Some(self.switches), self.switch_stacks, self.wakeups.map(|(attr, _)| attr)];
        attrs.map(|attr| attr.as_ref().map(layout_of).unwrap_or_default())
    }
}

/// What tracefs says of these tracepoints of the scheduler.
fn scheduler_formats<const N: usize>(sysfs: &Sysfs, names: [&str; N]) -> [Option<String>; N] {
    // Containers and small systems seldom have tracefs mounted.
    let private = LazyCell::new(sys::private_tracefs);
    names.map(|name| {
        let read = |folder: &str| sysfs.read(&format!("{folder}/events/sched/{name}/format"));
        (["sys/kernel/tracing", "sys/kernel/debug/tracing"].into_iter().find_map(read))
            .or_else(|| read(&format!("proc/self/fd/{}", private.as_ref().ok()?.as_raw_fd())))
    })
}

fn id_in(format: &str) -> Option<u64> {
    format.lines().find_map(|line| line.strip_prefix("ID:"))?.trim().parse().ok()
}

fn offset_of_pid(format: &str) -> Option<usize> {
    let (_, field) = format.split_once("pid_t pid;")?;
    field.split_once("offset:")?.1.split_once(';')?.0.parse().ok()
}
