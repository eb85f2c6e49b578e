//! The samples as the HTML report holds them, so that it can sum any selection by itself.

use indexmap::IndexSet;
use rayon::slice::ParallelSliceMut;
use rustc_hash::{FxBuildHasher, FxHashMap};
use wperf_profile::{Caller, EventId, FrameId, Sample, TableId, ThreadState};

use super::index::Index;
use super::model::Line;
use crate::cost::Cost;
use crate::names::Names;

/// For each event, how many of the hottest functions get their instructions and source text.
pub(super) const LISTED_FUNCTIONS: usize = 200;
/// More rows than this would make the page slow to open.
const MAX_ROWS: usize = 2_000_000;
/// One microsecond.
const FINEST_TIME_STEP: u64 = 1000;
/// Times are never made so coarse that the run has fewer steps.
const MIN_TIME_STEPS: u64 = 100;

/// Every sample, with its stack as functions and lines.
#[derive(Debug)]
pub struct SampleTable {
    /// The unit of times, in nanoseconds. A range of whole steps has just the samples of `--time`.
    pub time_step: u64,
    /// For each event, how many of the hottest functions have their instructions listed.
    pub listed_functions: usize,
    /// The addresses of sampled instructions, as the document writes them.
    pub addresses: Vec<String>,
    /// What nodes refer to.
    pub locations: Vec<CodeLocation>,
    /// The tree of stacks. Node 0 is the root, and each node is followed by all that it called.
    pub nodes: Vec<StackNode>,
    /// The samples in order of time, those with none first.
    pub rows: Vec<SampleRow>,
}

/// A line of a function, by the document's indexes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct CodeLocation {
    /// `None` for the root, and for the lost part of cut stacks.
    pub function: Option<u32>,
    /// The line, where it is known.
    pub at: Option<Line>,
}

/// One location, reached by one path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct StackNode {
    /// The caller's index. The root is its own parent.
    pub parent: u32,
    /// An index into [`SampleTable::locations`].
    pub location: u32,
}

/// The samples that the page cannot tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SampleRow {
    /// Whole steps since the run began.
    pub time: Option<u64>,
    /// An index into the document's threads.
    pub thread: Option<u32>,
    /// An index into the document's events.
    pub event: u32,
    /// The innermost node of their stack.
    pub node: u32,
    /// An index into [`SampleTable::addresses`], if their instruction is listed.
    pub address: Option<u32>,
    /// What their thread was doing. A wait lasts for its weight.
    pub state: ThreadState,
    /// For a wait, the nanosecond at which it began, so that a range can take just its part of it.
    pub wait_start: Option<u64>,
    /// What they add up to.
    pub cost: Cost,
}

impl SampleRow {
    fn key(&self) -> impl Ord + use<> {
        (self.time, self.thread, self.event, self.node, self.address, self.state as u8)
    }

    fn can_join(&self, other: &Self) -> bool {
        self.key() == other.key() && self.wait_start.or(other.wait_start).is_none()
    }
}

impl SampleTable {
    /// `events` are the document's, and `addresses` has the frames whose instructions it lists.
    pub(super) fn new<'a>(
        names: &'a Names<'a>,
        index: &mut Index<'a>,
        samples: &[Sample],
        events: &[EventId],
        addresses: &FxHashMap<FrameId, u64>,
    ) -> Self {
        let profile = names.profile();
        let (locations, nodes, node_of) = stack_tree(names, index, samples);
        let (nodes, renumbered) = in_preorder(&nodes);
        let mut event_of = vec![0; profile.events.len()];
        (0..).zip(events).for_each(|(position, event)| event_of[event.index()] = position);
        let mut used = IndexSet::<u64, FxBuildHasher>::default();
        let each = samples.iter().map(|sample| SampleRow {
            time: sample.time.map(|time| time / FINEST_TIME_STEP),
            thread: index.thread(sample.thread),
            event: event_of[sample.event.index()],
            node: renumbered[node_of[sample.stack.index()] as usize],
            address: (addresses.get(&profile.stacks[sample.stack].frame))
                .map(|&address| used.insert_full(address).0 as u32),
            state: sample
                .wait
                .map_or(ThreadState::Running, |wait| profile.waits[wait].kind.state()),
            wait_start: sample.wait.and(sample.time),
            cost: Cost::of(sample),
        });
        // An imported report may be millions of equal samples, which must not each take a row.
        let mut rows = Vec::<SampleRow>::new();
        for row in each {
            match rows.last_mut().filter(|last| last.can_join(&row)) {
                Some(last) => last.cost += row.cost,
                None => rows.push(row),
            }
        }
        Self {
            time_step: FINEST_TIME_STEP * merge_rows(&mut rows, MAX_ROWS),
            listed_functions: LISTED_FUNCTIONS,
            addresses: used.iter().map(|address| format!("{address:x}")).collect(),
            locations,
            nodes,
            rows,
        }
    }
}

/// The locations, the nodes with parents first, and the node of each of the profile's stacks.
fn stack_tree<'a>(
    names: &'a Names<'a>,
    index: &mut Index<'a>,
    samples: &[Sample],
) -> (Vec<CodeLocation>, Vec<StackNode>, Vec<u32>) {
    let stacks = &names.profile().stacks;
    let mut is_needed = vec![false; stacks.len()];
    samples.iter().for_each(|sample| is_needed[sample.stack.index()] = true);
    for (id, stack) in stacks.iter().rev() {
        if let (true, Caller::Stack(caller)) = (is_needed[id.index()], stack.caller) {
            is_needed[caller.index()] = true;
        }
    }

    let mut locations = IndexSet::<_, FxBuildHasher>::from_iter([CodeLocation::default()]);
    let mut chains = FxHashMap::<FrameId, Vec<u32>>::default();
    let (mut nodes, mut children) = (vec![StackNode::default()], FxHashMap::default());
    let mut child = |parent, location| {
        let node = StackNode { parent, location };
        *children.entry(node).or_insert_with(|| {
            nodes.push(node);
            nodes.len() as u32 - 1
        })
    };
    let mut node_of = vec![0; stacks.len()];
    for (id, stack) in stacks.iter().filter(|(id, _)| is_needed[id.index()]) {
        let chain = chains.entry(stack.frame).or_insert_with(|| {
            let chain = names.chain(stack.frame).map(|location| CodeLocation {
                function: Some(index.function(location.function)),
                at: location.line.map(|line| index.line(line)),
            });
            chain.map(|location| locations.insert_full(location).0 as u32).collect()
        });
        let caller = match stack.caller {
            Caller::Root => 0,
            Caller::Cut => child(0, 0),
            Caller::Stack(caller) => node_of[caller.index()],
        };
        node_of[id.index()] = chain.iter().fold(caller, |at, &location| child(at, location));
    }
    (locations.into_iter().collect(), nodes, node_of)
}

/// The same tree with each subtree in one piece, and the new index of each node.
fn in_preorder(nodes: &[StackNode]) -> (Vec<StackNode>, Vec<u32>) {
    let mut sizes = vec![1; nodes.len()];
    for (index, node) in nodes.iter().enumerate().skip(1).rev() {
        sizes[node.parent as usize] += sizes[index];
    }
    let (mut ordered, mut renumbered) = (nodes.to_vec(), vec![0; nodes.len()]);
    let mut next_child = vec![1; nodes.len()];
    for (index, node) in nodes.iter().enumerate().skip(1) {
        let parent = node.parent as usize;
        let position = next_child[parent];
        next_child[parent] += sizes[index];
        (renumbered[index], next_child[index]) = (position, position + 1);
        ordered[position as usize] = StackNode { parent: renumbered[parent], ..*node };
    }
    (ordered, renumbered)
}

/// Sorts the rows and merges equal ones but for waits, making times coarser until `max_rows` are
/// left or the run would have too few steps. Returns by how much the times were divided.
fn merge_rows(rows: &mut Vec<SampleRow>, max_rows: usize) -> u64 {
    let mut divisor = 1;
    loop {
        rows.par_sort_unstable_by_key(SampleRow::key);
        rows.dedup_by(|row, kept| {
            let is_same = kept.can_join(row);
            if is_same {
                kept.cost += row.cost;
            }
            is_same
        });
        let steps = rows.last().and_then(|row| row.time).unwrap_or(0);
        if rows.len() <= max_rows || steps < 10 * MIN_TIME_STEPS {
            return divisor;
        }
        rows.iter_mut().for_each(|row| row.time = row.time.map(|time| time / 10));
        divisor *= 10;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn too_many_rows_get_coarser_times_and_lose_no_cost() {
        let row = |time: u64| SampleRow {
            time: Some(time),
            thread: Some(time as u32 % 2),
            event: 0,
            node: 1,
            address: None,
            state: ThreadState::Running,
            wait_start: None,
            cost: Cost { weight: time, samples: 1 },
        };
        let mut rows: Vec<_> = (0..20_000).rev().map(row).collect();
        assert_eq!(merge_rows(&mut rows, 20_000), 1);
        assert_eq!(merge_rows(&mut rows, 5000), 10);
        assert_eq!(rows[3].cost, Cost { weight: 11 + 13 + 15 + 17 + 19, samples: 5 });
        assert_eq!(merge_rows(&mut rows, 1), 10);
        assert_eq!(rows.len(), 400);
        assert_eq!(rows.iter().map(|row| row.cost.samples).sum::<u64>(), 20_000);
    }
}
