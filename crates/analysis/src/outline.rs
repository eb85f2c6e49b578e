//! The parts of a call tree that are worth reading, from the top down or from the bottom up.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use wperf_profile::IndexSort;

use crate::{CallTree, Cost, FunctionId, Names, SymbolPattern};

/// Which parts of a call tree to show.
#[derive(Clone, Copy, Debug)]
pub struct Outline<'a> {
    /// Start from the functions that match, with all that they called.
    pub focus: Option<&'a SymbolPattern>,
    /// The most rows of depth 0.
    pub max_roots: usize,
    /// The greatest depth of a row.
    pub max_depth: usize,
    /// Leave out deeper rows that have a smaller share of all samples.
    pub min_percent: f64,
}

/// A row of an outline. The rows that follow it and are deeper belong to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutlineRow {
    /// How many rows it lies under.
    pub depth: usize,
    /// `None` stands for the lost part of cut stacks.
    pub function: Option<FunctionId>,
    /// The samples on this path.
    pub total: Cost,
    /// Those of them that were taken in this function itself.
    pub own: Cost,
}

/// A node of the tree, and how much of the row's cost goes through it.
#[derive(Clone, Copy)]
struct Share {
    node: u32,
    total: Cost,
    own: Cost,
}

impl Outline<'_> {
    /// Each function, with what it called beneath it.
    pub fn callees(&self, names: &Names, tree: &CallTree) -> Vec<OutlineRow> {
        let children = tree.children();
        let roots = self.focused(names, tree).unwrap_or_else(|| children[0].clone());
        let roots = roots.into_iter().map(|node| whole(tree, node)).collect();
        self.unfold(names, tree, roots, |share, next| {
            next.extend(children[share.node as usize].iter().map(|&child| whole(tree, child)));
        })
    }

    /// Each sampled function, with what called it beneath it.
    pub fn callers(&self, names: &Names, tree: &CallTree) -> Vec<OutlineRow> {
        let roots = match self.focused(names, tree) {
            Some(nodes) => nodes.into_iter().map(|node| whole(tree, node)).collect(),
            None => ((0..).zip(&tree.nodes))
                .filter(|(_, node)| node.own.samples > 0)
                .map(|(index, node)| Share { node: index, total: node.own, own: node.own })
                .collect(),
        };
        self.unfold(names, tree, roots, |share, next| {
            let node = tree.nodes[share.node as usize].parent;
            next.extend((node != 0).then_some(Share { node, own: Cost::default(), ..share }));
        })
    }

    fn focused(&self, names: &Names, tree: &CallTree) -> Option<Vec<u32>> {
        self.focus.map(|focus| tree.outermost(|function| focus.matches(names.function(function))))
    }

    /// Works with a list and not by recursion, as stacks can be thousands of frames deep.
    fn unfold(
        &self,
        names: &Names,
        tree: &CallTree,
        roots: Vec<Share>,
        step: impl Fn(Share, &mut Vec<Share>),
    ) -> Vec<OutlineRow> {
        let mut rows = Vec::new();
        let mut to_show = group(names, tree, roots, 0);
        let is_large = |(row, _): &(OutlineRow, _)| {
            row.total.percent_of(tree.nodes[0].total) >= self.min_percent
        };
        // What the user asked for by name is shown, however small.
        to_show.retain(|root| self.focus.is_some() || is_large(root));
        to_show.truncate(self.max_roots);
        to_show.reverse();
        while let Some((row, shares)) = to_show.pop() {
            rows.push(row);
            if row.depth == self.max_depth {
                continue;
            }
            let mut next = Vec::new();
            shares.into_iter().for_each(|share| step(share, &mut next));
            let deeper = group(names, tree, next, row.depth + 1).into_iter().rev();
            to_show.extend(deeper.filter(is_large));
        }
        rows
    }
}

fn whole(tree: &CallTree, node: u32) -> Share {
    let crate::Node { total, own, .. } = tree.nodes[node as usize];
    Share { node, total, own }
}

/// One row for each function among `shares`, hottest first.
fn group(
    names: &Names,
    tree: &CallTree,
    shares: Vec<Share>,
    depth: usize,
) -> Vec<(OutlineRow, Vec<Share>)> {
    let mut groups = FxHashMap::<_, Vec<_>>::default();
    for share in shares {
        groups.entry(tree.nodes[share.node as usize].function).or_default().push(share);
    }
    let mut rows: Vec<_> = (groups.into_iter())
        .map(|(function, shares)| {
            let total = shares.iter().map(|share| share.total).sum();
            let own = shares.iter().map(|share| share.own).sum();
            (OutlineRow { depth, function, total, own }, shares)
        })
        .collect();
    rows.index_sort_by_key(|(row, _)| {
        (Reverse(row.total), row.function.map(|function| &names.function(function).symbol))
    });
    rows
}
