//! The call trees of both sides, laid over each other.

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;

use super::snapshot::Sampled;

/// Paths with a smaller share on both sides are left out. Their callers keep their cost.
const LEAST_SHARE: f64 = 0.0001;

/// Two call trees in one, as lists with an entry for each node. Node 0 is the root, and a parent
/// comes before its children.
#[derive(Debug, Default, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct TreeDiff {
    /// The symbols that the nodes name.
    pub symbols: Vec<String>,
    /// The index of each node's caller.
    pub parent: Vec<u32>,
    /// Each node's index into `symbols`. It is null for the root.
    pub symbol: Vec<Option<u32>>,
    /// The cost in and beneath each node, on the first side.
    pub before: Vec<f64>,
    /// The same on the second side.
    pub after: Vec<f64>,
}

impl TreeDiff {
    pub(super) fn new(sides: &[Vec<&Sampled>; 2]) -> Self {
        let mut nodes = vec![(0, "", [0.0; 2])];
        let mut children = FxHashMap::default();
        for (side, runs) in sides.iter().enumerate() {
            for run in runs {
                let mean = |weight: u64| weight as f64 / runs.len() as f64;
                nodes[0].2[side] += mean(run.total.weight);
                let mut joined = vec![0];
                for &(parent, symbol, weight) in &run.nodes {
                    let key = (joined[parent as usize], run.symbols[symbol as usize].as_str());
                    let node = *children.entry(key).or_insert_with(|| {
                        nodes.push((key.0, key.1, [0.0; 2]));
                        nodes.len() - 1
                    });
                    nodes[node].2[side] += mean(weight);
                    joined.push(node);
                }
            }
        }

        let (mut tree, whole) = (Self::default(), nodes[0].2);
        let mut symbols = IndexSet::<_, FxBuildHasher>::default();
        let mut kept_index = Vec::with_capacity(nodes.len());
        for (index, (parent, symbol, costs)) in nodes.into_iter().enumerate() {
            kept_index.push(tree.parent.len() as u32);
            if index == 0 || (0..2).any(|side| costs[side] > LEAST_SHARE * whole[side]) {
                tree.parent.push(kept_index[parent]);
                tree.symbol.push((index > 0).then(|| symbols.insert_full(symbol).0 as u32));
                tree.before.push(costs[0]);
                tree.after.push(costs[1]);
            }
        }
        Self { symbols: symbols.into_iter().map(Into::into).collect(), ..tree }
    }
}
