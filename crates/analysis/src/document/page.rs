//! The document as the HTML report carries it: the samples in place of their sums, and source text.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};
use wperf_profile::{FrameId, IndexSort};

use super::build::summary;
use super::index::{Index, SourceReader};
use super::model::{Document, File};
use super::samples::{LISTED_FUNCTIONS, SampleTable};
use crate::aggregates::{Aggregates, Needs};
use crate::functions::FunctionTable;
use crate::listings::Listings;
use crate::names::Names;

/// Bounds on the source text of all other functions.
const MAX_OTHER_FILES: usize = 500;
const MAX_OTHER_BYTES: usize = 4 << 20;

impl Document {
    /// What must be read and kept for [`Self::for_page`].
    pub const PAGE_NEEDS: Needs = Needs { samples: true, ..Self::NEEDS };

    /// Like [`Self::new`], but its events have only their totals: the page sums the rest.
    pub fn for_page<'a>(
        names: &'a Names<'a>,
        code: &'a Listings<'a>,
        aggregates: &Aggregates,
        sources: SourceReader,
    ) -> (Self, SampleTable) {
        let mut index = Index::new(names, aggregates);
        let tallies = aggregates.tally.events(names.profile());
        let tables: Vec<_> = tallies.iter().map(|it| FunctionTable::new(names, it)).collect();
        let addresses = list_hottest(names, code, &mut index, &tables);
        let hot_files = index.file_count();
        let events: Vec<_> = tallies.iter().map(|tally| tally.event).collect();
        let table = SampleTable::new(names, &mut index, &aggregates.samples, &events, &addresses);
        let (mut document, files) =
            Self::assemble(names, code, aggregates, index, LISTED_FUNCTIONS, |_, event| {
                summary(names.profile(), event)
            });

        let embed = |file: &mut File, source| match sources(source) {
            Ok(text) => file.text.insert(text).len(),
            Err(reason) => file.missing.insert(reason).len(),
        };
        for (file, source) in document.files.iter_mut().zip(&files).take(hot_files) {
            embed(file, source);
        }
        let others = files_by_samples(&table, files.len()).filter(|&file| file >= hot_files);
        let mut bytes = 0;
        for file in others.take(MAX_OTHER_FILES) {
            bytes += embed(&mut document.files[file], files[file]);
            if bytes > MAX_OTHER_BYTES {
                break;
            }
        }
        (document, table)
    }
}

/// Indexes the instructions and sampled lines of the hottest functions, and returns the address of
/// each of their frames. A function that is hot in one event is listed for all.
fn list_hottest<'a>(
    names: &'a Names<'a>,
    code: &'a Listings<'a>,
    index: &mut Index<'a>,
    tables: &[FunctionTable],
) -> FxHashMap<FrameId, u64> {
    let profile = names.profile();
    let hottest = tables.iter().flat_map(|table| table.rows.iter().take(LISTED_FUNCTIONS));
    let hottest: FxHashSet<_> = hottest.map(|row| row.function).collect();
    let rows = || {
        let all = tables.iter().flat_map(|table| &table.rows);
        all.filter(|row| hottest.contains(&row.function))
    };
    let mut addresses = FxHashMap::default();
    for row in rows() {
        index.function(row.function);
        index.list(row.function, &row.instructions(names, code));
        for &(id, _) in &row.frames {
            names.location(id).line.map(|line| index.line(line));
            let frame = profile.frames[id];
            if row.has_instruction_hits(names)
                && let Some(instruction) = code.instruction(frame.module, frame.offset)
            {
                let image_base = profile.symbols[&frame.module].image_base;
                addresses.insert(id, instruction.stated.0.wrapping_sub(image_base.0));
            }
        }
    }
    addresses
}

/// The files that are on any stack, by how many samples their busiest node has beneath it.
fn files_by_samples(table: &SampleTable, file_count: usize) -> impl Iterator<Item = usize> {
    let mut totals = vec![0; table.nodes.len()];
    table.rows.iter().for_each(|row| totals[row.node as usize] += row.cost.samples);
    let mut samples = vec![0; file_count];
    for (index, node) in table.nodes.iter().enumerate().skip(1).rev() {
        totals[node.parent as usize] += totals[index];
        if let Some(at) = table.locations[node.location as usize].at {
            samples[at.file as usize] = totals[index].max(samples[at.file as usize]);
        }
    }
    let mut files: Vec<_> = (0..file_count).filter(|&file| samples[file] > 0).collect();
    files.index_sort_by_key(|&file| Reverse(samples[file]));
    files.into_iter()
}
