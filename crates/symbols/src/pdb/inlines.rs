//! The lines of an inlined call, which a PDB encodes as a small program.

use pdb_addr2line::pdb::{BinaryAnnotation, BinaryAnnotations, FallibleIterator};

use super::c13::Line;
use crate::ranges::{Extent, extent};

/// Runs `annotations` from the inlined function's `first` line. `chunks` holds the code of the
/// real function: its body, then the parts that the compiler moved away.
pub fn lines(
    annotations: BinaryAnnotations<'_>,
    first: Line,
    chunks: &[Extent],
) -> Vec<(Extent, Line)> {
    let mut rows: Vec<(Extent, Line)> = Vec::new();
    let (mut chunk, mut offset, mut line) = (chunks.first(), 0u32, first);
    // Whether the last row runs on until something ends it.
    let mut open = false;
    let mut annotations = annotations.iter();
    while let Ok(Some(annotation)) = annotations.next() {
        let mut length = None;
        match annotation {
            BinaryAnnotation::CodeOffset(to) => offset = to,
            BinaryAnnotation::ChangeCodeOffsetBase(index) => {
                (chunk, offset, open) = (chunks.get(index as usize), 0, false);
            }
            BinaryAnnotation::ChangeCodeOffset(by) => offset = offset.wrapping_add(by),
            BinaryAnnotation::ChangeCodeLength(len) => {
                if let Some((range, _)) = rows.last_mut().filter(|_| open) {
                    *range = extent(range.start, len.into());
                }
                (offset, open) = (offset.wrapping_add(len), false);
            }
            BinaryAnnotation::ChangeFile(file) => line.file = file.0,
            BinaryAnnotation::ChangeLineOffset(by) => {
                line.number = line.number.wrapping_add_signed(by);
            }
            BinaryAnnotation::ChangeCodeOffsetAndLineOffset(code, lines) => {
                offset = offset.wrapping_add(code);
                line.number = line.number.wrapping_add_signed(lines);
            }
            BinaryAnnotation::ChangeCodeLengthAndCodeOffset(len, by) => {
                (length, offset) = (Some(len), offset.wrapping_add(by));
            }
            _ => {}
        }
        let Some(chunk) = chunk.filter(|_| annotation.emits_line_info()) else { continue };
        let start = chunk.start.saturating_add(offset.into());
        if let Some((range, _)) = rows.last_mut().filter(|_| open) {
            range.end = start;
        }
        rows.push((extent(start, length.unwrap_or(0).into()), line));
        open = length.is_none();
    }
    rows
}
