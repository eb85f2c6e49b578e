//! Arm's top-down tree, with its values and its dominant branch.

use wperf_pmu::TopdownNode;

use super::MetricValue;

/// The first stage of the top-down method: where the cycles went, and what to look at next.
#[derive(Clone, Debug, PartialEq)]
pub struct Topdown {
    /// The tree, with each branch before its children.
    pub branches: Vec<Branch>,
    /// The groups of metrics that explain the dominant branch.
    pub next_groups: Vec<String>,
    /// The events whose samples find the code behind it.
    pub sample_events: Vec<String>,
}

/// One branch of the tree.
#[derive(Clone, Debug, PartialEq)]
pub struct Branch {
    /// Its metric, which below the top is a percentage of its parent's stalls.
    pub metric: MetricValue,
    /// The number of branches above it.
    pub depth: usize,
    /// Whether it, and each branch above it, is the largest among its siblings.
    pub is_dominant: bool,
}

impl Topdown {
    pub(super) fn new(roots: &[TopdownNode], values: &[MetricValue]) -> Option<Self> {
        let mut tree = Self { branches: vec![], next_groups: vec![], sample_events: vec![] };
        tree.add(roots, values, 0, true);
        (!tree.branches.is_empty()).then_some(tree)
    }

    /// The deepest branch that is dominant.
    pub fn bottleneck(&self) -> Option<&Branch> {
        self.branches.iter().rfind(|branch| branch.is_dominant)
    }

    fn add(&mut self, nodes: &[TopdownNode], values: &[MetricValue], depth: usize, leads: bool) {
        let metric_of = |node: &TopdownNode| {
            values.iter().find(|metric| metric.name.split(':').next() == Some(&node.metric))
        };
        let siblings: Vec<_> =
            nodes.iter().filter_map(|node| Some((node, metric_of(node)?))).collect();
        let dominant = largest(siblings.iter().map(|(_, metric)| metric.value)).filter(|_| leads);
        for (index, (node, metric)) in siblings.into_iter().enumerate() {
            let is_dominant = dominant == Some(index);
            self.branches.push(Branch { metric: metric.clone(), depth, is_dominant });
            // A deeper branch has the more exact advice, if it has any.
            if is_dominant && !node.next_groups.is_empty() {
                self.next_groups.clone_from(&node.next_groups);
            }
            if is_dominant && !node.sample_events.is_empty() {
                self.sample_events.clone_from(&node.sample_events);
            }
            self.add(&node.children, values, depth + 1, is_dominant);
        }
    }
}

/// The index of the largest value. There is none if any is unknown, as that might be the one.
fn largest(values: impl Iterator<Item = Option<f64>>) -> Option<usize> {
    let values: Vec<f64> = values.collect::<Option<_>>()?;
    let positive = values.into_iter().enumerate().filter(|&(_, value)| value > 0.0);
    positive.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(index, _)| index)
}
