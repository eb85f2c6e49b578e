//! Folded stacks: a line for each path, such as `main;solve;copy 14`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use wperf_analysis::CallTree;
use wperf_profile::text::printable;

use super::{Measure, OneEvent};

/// Writes the lines in order. The format has no escapes, so `;` in a name becomes `,`.
pub fn folded(input: OneEvent, measure: Measure, out: &mut dyn Write) -> io::Result<()> {
    let tree = CallTree::new(input.names, &input.event.tally);
    let mut lines = BTreeMap::<String, u64>::new();
    for leaf in tree.nodes.iter().filter(|node| node.own.samples > 0) {
        let callers = std::iter::successors(Some(leaf), |node| {
            (node.parent != 0).then(|| &tree.nodes[node.parent as usize])
        });
        let mut path: Vec<_> = callers
            .map(|node| printable(input.names.symbol(node.function)).replace(';', ","))
            .collect();
        path.reverse();
        let sum = lines.entry(path.join(";")).or_default();
        *sum = sum.saturating_add(measure.of(leaf.own));
    }
    lines.iter().try_for_each(|(path, value)| writeln!(out, "{path} {value}"))
}
