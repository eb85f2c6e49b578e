//! Arm's top-down method: a tree of metrics that narrows down a bottleneck.

use crate::Error;
use crate::table::Table;

/// Far more than the largest published tree has. They stop a tree that loops.
const MAX_DEPTH: usize = 16;
const MAX_NODES: usize = 1024;

/// One question of the method's first stage, and what to do if the answer is large.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopdownNode {
    /// The metric that answers it.
    pub metric: String,
    /// The questions that split it further.
    pub children: Vec<TopdownNode>,
    /// The groups of metrics to count next.
    pub next_groups: Vec<String>,
    /// The events whose samples show the code behind it.
    pub sample_events: Vec<String>,
}

impl TopdownNode {
    /// This node and all those under it, parents first.
    pub fn descendants(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.children.iter().flat_map(Self::descendants)).collect()
    }
}

/// The tree of `table`, less the nodes and groups that it has no metrics for.
pub(crate) fn build(table: &Table) -> Result<Vec<TopdownNode>, Error> {
    let mut budget = MAX_NODES;
    nodes(table, &table.roots, 0, &mut budget)
        .ok_or_else(|| Error::BadDefinitions("its top-down tree loops, or is too large".into()))
}

fn nodes(
    table: &Table,
    names: &[String],
    depth: usize,
    budget: &mut usize,
) -> Option<Vec<TopdownNode>> {
    let is_group = |name: &&String| table.groups.iter().any(|group| group.name == **name);
    let metrics = names.iter().filter_map(|name| table.metrics.iter().find(|m| m.name == *name));
    metrics
        .map(|metric| {
            *budget = budget.checked_sub(1).filter(|_| depth < MAX_DEPTH)?;
            let next = table.next_steps.get(&metric.name).map_or(&[][..], Vec::as_slice);
            Some(TopdownNode {
                metric: metric.name.clone(),
                children: nodes(table, next, depth + 1, budget)?,
                next_groups: next.iter().filter(is_group).cloned().collect(),
                sample_events: metric.sample_events.clone(),
            })
        })
        .collect()
}
