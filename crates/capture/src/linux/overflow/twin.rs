//! Samples with no stack, which stand in for those that found their ring full.
//!
//! A ring of stack copies holds some tens of milliseconds, and a busy machine may keep its reader
//! waiting for longer. Losing those samples would understate whatever ran at the busiest times. So
//! a twin of each event takes small samples at the same rate, into a ring that holds a second. They
//! are thrown away, but for those from the times when the other ring was full.

use std::ops::Range;

use wperf_formats::perf::{Layout, kind, sample_type};
use wperf_profile::{Arch, IndexSort};

use super::compact;
use crate::linux::perf_event::Attr;

/// The stack and instruction pointers. With only these, the stack counts as cut after one frame.
const REGISTERS: u64 = if matches!(Arch::NATIVE, Arch::Aarch64) { 3 << 31 } else { 3 << 7 };

/// The twin of an event that copies stacks.
pub fn of(mut attr: Attr) -> Attr {
    attr.sample_type &= !sample_type::STACK_USER;
    (attr.sample_regs_user, attr.sample_stack_user) = (REGISTERS, 0);
    attr.set_exclude_callchain_user(1);
    attr
}

/// In nanoseconds: half the period at 10,000 samples a second.
const LEAST_MARGIN: u64 = 50_000;

/// The time and the place of each sample.
fn samples(records: &[u8], layout: &Layout) -> impl Iterator<Item = (u64, Range<usize>)> {
    let samples = compact::records(records).filter(|(header, _)| header.kind == kind::SAMPLE);
    samples.filter_map(|(_, range)| Some((layout.time_of(&records[range.clone()])?, range)))
}

/// The times in which samples were lost. Each begins after one in `kept`, and lasts until one of
/// `ends`, at which the ring got room again.
pub fn gaps(kept: &[u8], ends: &[u64], layout: &Layout) -> Vec<Range<u64>> {
    let times = Vec::from_iter(samples(kept, layout).map(|(time, _)| time));
    let mut intervals = Vec::from_iter(times.windows(2).map(|it| it[1].saturating_sub(it[0])));
    intervals.index_sort();
    // The twin of the last sample that was kept comes just before it, or just after.
    let margin = intervals.get(intervals.len() / 2).map_or(LEAST_MARGIN, |usual| usual / 2);
    let gap = |&end: &u64| Some(times.iter().rfind(|&&time| time < end)? + margin..end);
    ends.iter().filter_map(gap).collect()
}

/// Appends the `twins` that lie in `gaps` to `out`, and returns their number. Only later ones stay.
pub fn fill(gaps: &[Range<u64>], twins: &mut Vec<u8>, layout: &Layout, out: &mut Vec<u8>) -> u64 {
    let last = gaps.last().map_or(0, |gap| gap.end);
    let (mut count, mut used) = (0, 0);
    for (time, range) in samples(twins, layout).take_while(|&(time, _)| time < last) {
        used = range.end;
        if gaps.iter().any(|gap| gap.contains(&time)) {
            out.extend_from_slice(&twins[range]);
            count += 1;
        }
    }
    twins.drain(..used);
    count
}

#[test]
fn each_lost_sample_gets_one_twin_whichever_of_a_pair_comes_first() {
    let layout = &Layout { sample_type: sample_type::TIME, ..Layout::default() };
    let at = |times: &[u64]| {
        let words = times.iter().flat_map(|&time| [u64::from(kind::SAMPLE) | 16 << 48, time]);
        Vec::from_iter(words.flat_map(u64::to_ne_bytes))
    };
    let gaps = gaps(&at(&[100, 200, 300, 600, 700, 800]), &[550, 950], layout);
    for first in [99, 101] {
        let mut twins = at(&Vec::from_iter((first..1100).step_by(100).take(10)));
        let mut out = Vec::new();
        assert_eq!(fill(&gaps, &mut twins, layout, &mut out), 3);
        assert_eq!(
            (out, twins),
            (at(&[first + 300, first + 400, first + 800]), at(&[first + 900]))
        );
    }
}
