//! A flame graph as SVG. It has no script, so it is safe wherever an image is.

use std::io::{self, Write};

use wperf_analysis::{CallTree, Node};
use wperf_profile::IndexSort;
use wperf_profile::text::printable;

use super::OneEvent;
use crate::number::with_commas;

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const ROW_HEIGHT: usize = 17;
const TITLE_HEIGHT: usize = 40;
/// That of a 12-pixel monospace font.
const CHARACTER_WIDTH: f64 = 7.3;
const MIN_BOX_WIDTH: f64 = 0.1;
/// A viewer can open no more. The narrowest are left out, and the longest tooltips are cut.
const MAX_BOXES: usize = 100_000;
const MAX_TOOLTIP_WIDTH: f64 = 1000.0 * CHARACTER_WIDTH;

struct Placed<'a> {
    node: &'a Node,
    depth: usize,
    x: f64,
    width: f64,
}

/// Writes the graph. Widths are by weight, as the percentages of reports are.
pub fn flame_graph(input: OneEvent, tree: &CallTree, out: &mut dyn Write) -> io::Result<()> {
    let boxes = lay_out(input, tree);
    let rows = boxes.iter().map(|placed| placed.depth + 1).max().unwrap_or(0);
    let height = TITLE_HEIGHT + rows * ROW_HEIGHT + MARGIN as usize;
    writeln!(
        out,
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="monospace" font-size="12">
<style>g:hover rect {{ stroke: #000 }}</style>
<rect width="100%" height="100%" fill="#fdfcfa"/>
<text x="{MARGIN}" y="24" font-weight="bold">{}</text>"##,
        escape(&fit(&input.title(), WIDTH - 2.0 * MARGIN))
    )?;
    for Placed { node, depth, x, width } in boxes {
        let symbol = if depth == 0 { "all" } else { input.names.symbol(node.function) };
        let y = TITLE_HEIGHT + (rows - 1 - depth) * ROW_HEIGHT;
        let (samples, percent) = (node.total.samples, node.total.percent_of(tree.nodes[0].total));
        writeln!(
            out,
            r#"<g><title>{} ({} samples, {percent:.2}%)</title><rect x="{x:.2}" y="{y}" width="{width:.2}" height="{}" rx="2" fill="{}"/><text x="{:.2}" y="{}">{}</text></g>"#,
            escape(&fit(symbol, MAX_TOOLTIP_WIDTH)),
            with_commas(samples),
            ROW_HEIGHT - 1,
            colour(input, node),
            x + 3.0,
            y + 12,
            escape(&fit(symbol, width - 6.0)),
        )?;
    }
    writeln!(out, "</svg>")
}

/// Siblings go in order of name, so that two graphs of one program look alike.
fn lay_out<'a>(input: OneEvent, tree: &'a CallTree) -> Vec<Placed<'a>> {
    let mut children = tree.children();
    let width_of =
        |node: &Node| node.total.percent_of(tree.nodes[0].total) / 100.0 * (WIDTH - 2.0 * MARGIN);
    let mut widths = Vec::from_iter(tree.nodes.iter().map(width_of));
    let least_width = match widths.len() > MAX_BOXES {
        true => *widths.select_nth_unstable_by(MAX_BOXES, |a, b| b.total_cmp(a)).1,
        false => 0.0,
    };
    // Many have just that width, such as all those of one sample.
    let mut room = 0..MAX_BOXES - widths.iter().filter(|&&width| width > least_width).count();
    let (mut boxes, mut to_place) = (Vec::new(), vec![(0, 0, MARGIN)]);
    while let Some((index, depth, mut x)) = to_place.pop() {
        let node = &tree.nodes[index];
        boxes.push(Placed { node, depth, x, width: width_of(node) });
        children[index]
            .index_sort_by_key(|&child| input.names.symbol(tree.nodes[child as usize].function));
        for &child in &children[index] {
            let width = width_of(&tree.nodes[child as usize]);
            if width >= MIN_BOX_WIDTH
                && (width > least_width || width == least_width && room.next().is_some())
            {
                to_place.push((child as usize, depth + 1, x));
            }
            x += width;
        }
    }
    boxes
}

/// A warm colour that depends only on the name, or grey for what has none.
fn colour(input: OneEvent, node: &Node) -> String {
    let function = node.function.map(|function| input.names.function(function));
    let Some(function) = function.filter(|function| !function.is_unknown) else {
        return "#d4d2cd".into();
    };
    let hash =
        function.name.bytes().fold(7u32, |hash, byte| hash.wrapping_mul(31) ^ u32::from(byte));
    format!("#f6{:02x}{:02x}", 135 + hash % 85, 70 + hash / 85 % 50)
}

fn fit(text: &str, width: f64) -> String {
    let (text, room) = (printable(text), (width / CHARACTER_WIDTH) as usize);
    match room {
        _ if text.chars().count() <= room => text.into(),
        0..3 => String::new(),
        _ => text.chars().take(room - 1).chain(['…']).collect(),
    }
}

fn escape(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    // XML has no way to write these two.
    text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
