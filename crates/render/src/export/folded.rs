//! Folded stacks: a line for each path, such as `main;solve;copy 14`.

use std::io::{self, Write};

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};
use wperf_analysis::{CallPath, Cost, Location, Names};
use wperf_profile::IndexSort;
use wperf_profile::text::printable;

use super::Measure;

/// Writes the lines in order. With `lines`, a frame that has one ends in ` (file:line)`. The format
/// has no escapes, so `;` in a name becomes `,`.
pub fn folded<'a>(
    names: &Names,
    paths: impl Iterator<Item = (CallPath<'a>, Cost)>,
    measure: Measure,
    lines: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    let label = |step: Option<Location>| {
        let line = step.and_then(|at| at.line);
        let line = line.map(|line| format!(" ({}:{})", line.file.path, line.number));
        let symbol = names.symbol(step.map(|at| at.function));
        printable(&format!("{symbol}{}", line.unwrap_or_default())).replace(';', ",")
    };
    let (mut tree, mut numbers) = (PathTree::default(), FxHashMap::default());
    for (path, cost) in paths {
        let node = path.into_iter().fold(ROOT, |parent, step| {
            let step = step.map(|at| Location { line: at.line.filter(|_| lines), ..at });
            let label =
                *numbers.entry(step).or_insert_with(|| tree.labels.insert_full(label(step)).0);
            tree.child(parent, label)
        });
        let sum = tree.nodes[node - 1].get_or_insert(0);
        *sum = sum.saturating_add(measure.of(cost));
    }
    tree.write(out)
}

const ROOT: usize = 0;

/// The paths, with their beginnings shared: their text can be far larger than memory.
#[derive(Default)]
struct PathTree {
    labels: IndexSet<String, FxBuildHasher>,
    /// By parent and label, the sum of the paths that end there. Nodes count from 1.
    nodes: IndexMap<(usize, usize), Option<u64>, FxBuildHasher>,
}

impl PathTree {
    fn child(&mut self, parent: usize, label: usize) -> usize {
        let entry = self.nodes.entry((parent, label));
        let node = entry.index() + 1;
        entry.or_default();
        node
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        // A node has one place in its parent's order for its own line, and one for those below it.
        let mut below = vec![Vec::new(); self.nodes.len() + 1];
        for (node, (&(parent, label), &sum)) in (1..).zip(&self.nodes) {
            below[parent].extend(sum.map(|_| (node, label, sum)));
            below[parent].push((node, label, None));
        }
        let text = |&(_, label, sum): &(usize, usize, Option<u64>)| {
            self.labels[label].bytes().chain(sum.is_none().then_some(b';'))
        };
        below.iter_mut().for_each(|parts| parts.index_sort_by(|a, b| text(a).cmp(text(b))));
        let (mut path, mut open) = (String::new(), vec![(0, below[ROOT].iter())]);
        while let Some((len, parts)) = open.last_mut() {
            path.truncate(*len);
            match parts.next() {
                Some(&(_, label, Some(sum))) => {
                    writeln!(out, "{path}{} {sum}", self.labels[label])?
                }
                Some(&(node, label, None)) => {
                    path.extend([&self.labels[label], ";"]);
                    open.push((path.len(), below[node].iter()));
                }
                None => _ = open.pop(),
            }
        }
        Ok(())
    }
}
