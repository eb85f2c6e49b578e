//! Parquet, with a row for each sample.

use std::io::{self, Write};
use std::sync::Arc;

use parquet::basic::Compression;
use parquet::data_type::{ByteArray, ByteArrayType, DataType, Int64Type};
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::parser::parse_message_type;
use wperf_analysis::Names;
use wperf_profile::Sample;

use super::rows::{self, Row};

const ROWS_PER_GROUP: usize = 1 << 18;
/// Each row of a batch holds a copy of its text, which may be long.
const ROWS_PER_BATCH: usize = 1 << 10;

/// Writes the same columns as the CSV has.
pub fn parquet(names: &Names, samples: &[Sample], out: &mut (dyn Write + Send)) -> io::Result<()> {
    write(names, samples, out).map_err(io::Error::other)
}

fn write(names: &Names, samples: &[Sample], out: &mut (dyn Write + Send)) -> Result<()> {
    let columns = rows::columns(samples);
    let fields = columns.iter().map(|(name, cell)| match cell.is_number() {
        true => format!("optional int64 {name};"),
        false => format!("optional binary {name} (STRING);"),
    });
    let schema =
        parse_message_type(&format!("message sample {{ {} }}", String::from_iter(fields)))?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut file = SerializedFileWriter::new(out, Arc::new(schema), Arc::new(properties))?;
    for samples in samples.chunks(ROWS_PER_GROUP) {
        let rows: Vec<_> = samples.iter().map(|sample| Row::new(names, sample)).collect();
        let mut group = file.next_row_group()?;
        for (_, cell) in &columns {
            let Some(column) = group.next_column()? else { break };
            if cell.is_number() {
                let number = |row| Some(cell.number(row)?.try_into().unwrap_or(i64::MAX));
                put::<Int64Type>(column, rows.iter().map(number))?;
            } else {
                let text = |row| Some(ByteArray::from(&*cell.text(row)?));
                put::<ByteArrayType>(column, rows.iter().map(text))?;
            }
        }
        group.close()?;
    }
    file.close().map(drop)
}

fn put<T: DataType>(
    mut column: SerializedColumnWriter,
    mut cells: impl ExactSizeIterator<Item = Option<T::T>>,
) -> Result<()> {
    while cells.len() > 0 {
        let (batch, mut is_present) = (cells.by_ref().take(ROWS_PER_BATCH), Vec::new());
        let values: Vec<_> =
            batch.inspect(|cell| is_present.push(i16::from(cell.is_some()))).flatten().collect();
        column.typed::<T>().write_batch(&values, Some(&is_present), None)?;
    }
    column.close()
}
