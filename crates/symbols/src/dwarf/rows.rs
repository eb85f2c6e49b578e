//! A unit's line table.

use gimli::{ColumnType, LineRow};
use wperf_profile::symbols::SourceLine;

use super::UnitRef;
use super::files::Files;
use crate::lines::Tables;
use crate::ranges::{Extent, RangeMap, overlapping};

/// The rows of `unit` that overlap `wanted`, in the sequences that begin at `lowest_code` or above.
/// Their columns go to `tables`.
pub fn read(
    unit: UnitRef<'_, '_>,
    wanted: &[Extent],
    lowest_code: u64,
    files: &mut Files<'_>,
    tables: &Tables,
) -> gimli::Result<RangeMap<SourceLine>> {
    let Some(program) = unit.line_program.clone() else { return Ok(RangeMap::default()) };
    let mut rows = program.rows();
    let (mut kept, mut columns) = (Vec::new(), Vec::new());
    let mut previous: Option<LineRow> = None;
    let mut discarded = false;
    while let Some((_, row)) = rows.next_row()? {
        let address = row.address();
        match previous {
            None => discarded = address < lowest_code,
            Some(row) if row.address() < address && !discarded => {
                let (range, line) = (row.address()..address, row.line().map_or(0, u64::from));
                if !overlapping(wanted, &range).is_empty()
                    && let Some(line) = files.line(unit, row.file_index(), line)
                {
                    kept.push((range, line));
                    if let ColumnType::Column(column) = row.column() {
                        columns.extend(u32::try_from(column.get()).map(|column| (line, column)));
                    }
                }
            }
            Some(_) => {}
        }
        previous = (!row.end_sequence()).then_some(*row);
    }
    tables.add_columns(columns);
    Ok(RangeMap::new(kept))
}

/// The extent and the first line of each sequence of `unit` that overlaps `wanted`.
pub fn sequences(
    unit: UnitRef<'_, '_>,
    wanted: &[Extent],
    files: &mut Files<'_>,
) -> gimli::Result<Vec<(Extent, SourceLine)>> {
    let Some(program) = unit.line_program.clone() else { return Ok(Vec::new()) };
    let (mut rows, mut found, mut first) = (program.rows(), Vec::new(), None);
    while let Some((_, row)) = rows.next_row()? {
        let start: LineRow = *first.get_or_insert(*row);
        if row.end_sequence() {
            let (range, line) = (start.address()..row.address(), start.line().map_or(0, u64::from));
            if !overlapping(wanted, &range).is_empty() {
                found.extend(files.line(unit, start.file_index(), line).map(|it| (range, it)));
            }
            first = None;
        }
    }
    Ok(found)
}
