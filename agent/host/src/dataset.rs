//! A trace as a folder of Parquet files, one for each table, with the trace's id in every row.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use parquet::basic::{Compression, Encoding};
use parquet::data_type::{ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use tracewell::Error;
use tracewell::export::relational::{Datum, Relation, TABLES, Type};
use tracewell::model::Trace;

use crate::output::{Audience, Draft, HeldSignals};

const ROWS_PER_GROUP: usize = 1 << 17;

/// The files that [`write_folder`] writes, in the order of the tables.
pub fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    TABLES
        .iter()
        .map(|relation| folder.join(relation.name).with_extension("parquet"))
}

/// Writes one file for each table. Neither the folder nor any file appears before all are written.
pub fn write_folder(
    trace: &Trace,
    trace_id: &str,
    folder: &Path,
    audience: Audience,
) -> Result<()> {
    let mut drafts = Vec::new();
    for (relation, path) in TABLES.iter().zip(files_in(folder)) {
        let draft = Draft::ahead_of_folder(&path, audience)?;
        write_table(relation, trace, trace_id, draft.file())?;
        drafts.push(draft);
    }
    // Signals are held back while the files are published, so that the folder never mixes two traces.
    let _held = HeldSignals::hold();
    audience.create_folder(folder)?;
    for draft in &drafts {
        draft.publish()?;
    }
    Ok(())
}

fn write_table(relation: &Relation, trace: &Trace, trace_id: &str, file: &File) -> Result<()> {
    let columns = || {
        [("trace_id", Type::Text)]
            .into_iter()
            .chain(relation.columns.iter().copied())
    };
    let field = |(name, kind)| match kind {
        Type::Key | Type::Integer => format!("OPTIONAL INT64 {name};"),
        Type::Real | Type::Number => format!("OPTIONAL DOUBLE {name};"),
        Type::Text | Type::Json => format!("OPTIONAL BYTE_ARRAY {name} (STRING);"),
    };
    let schema = parse_message_type(&format!(
        "message {} {{{}}}",
        relation.name,
        columns().map(field).collect::<String>()
    ))?;
    let mut properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
    // The values of these columns mostly rise, so differences pack better than a dictionary.
    for name in ["id", "ts_ns"] {
        properties = properties
            .set_column_dictionary_enabled(name.into(), false)
            .set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED);
    }
    let mut writer =
        SerializedFileWriter::new(file, Arc::new(schema), Arc::new(properties.build()))?;
    let mut group: Vec<Column> = columns().map(|(_, kind)| Column::new(kind)).collect();
    (relation.rows)(trace, &mut |row| {
        for (column, &datum) in group
            .iter_mut()
            .zip([Datum::Text(trace_id)].iter().chain(row))
        {
            column.push(datum);
        }
        if group[0].is_present.len() == ROWS_PER_GROUP {
            flush(&mut group, &mut writer).map_err(|cause| Error::Write(cause.into()))?;
        }
        Ok(())
    })?;
    if !group[0].is_present.is_empty() {
        flush(&mut group, &mut writer)?;
    }
    writer.close()?;
    Ok(())
}

fn flush(
    group: &mut [Column],
    writer: &mut SerializedFileWriter<&File>,
) -> parquet::errors::Result<()> {
    let mut rows = writer.next_row_group()?;
    let mut columns = group.iter_mut();
    while let Some((mut out, column)) = rows.next_column()?.zip(columns.next()) {
        let levels = Some(column.is_present.as_slice());
        match column.kind {
            Type::Key | Type::Integer => {
                out.typed::<Int64Type>()
                    .write_batch(&column.integers, levels, None)
            }
            Type::Real | Type::Number => {
                out.typed::<DoubleType>()
                    .write_batch(&column.reals, levels, None)
            }
            Type::Text | Type::Json => {
                out.typed::<ByteArrayType>()
                    .write_batch(&column.texts, levels, None)
            }
        }?;
        out.close()?;
        *column = Column::new(column.kind);
    }
    rows.close()?;
    Ok(())
}

/// One column of a row group. Only the list of its type is used.
struct Column {
    kind: Type,
    is_present: Vec<i16>,
    integers: Vec<i64>,
    reals: Vec<f64>,
    texts: Vec<ByteArray>,
    /// Lets equal texts share one allocation.
    known_texts: HashMap<Box<str>, ByteArray>,
}

impl Column {
    fn new(kind: Type) -> Self {
        Self {
            kind,
            is_present: Vec::new(),
            integers: Vec::new(),
            reals: Vec::new(),
            texts: Vec::new(),
            known_texts: HashMap::new(),
        }
    }

    fn push(&mut self, datum: Datum<'_>) {
        self.is_present.push((datum != Datum::Null).into());
        match datum {
            Datum::Null => {}
            Datum::Integer(value) => self.integers.push(value),
            Datum::Real(value) => self.reals.push(value),
            Datum::Text(text) => {
                let known = self.known_texts.get(text).cloned();
                self.texts.push(known.unwrap_or_else(|| {
                    self.known_texts
                        .entry(text.into())
                        .or_insert(text.into())
                        .clone()
                }));
            }
        }
    }
}
