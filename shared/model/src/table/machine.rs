//! Tables for programs: CSV and JSON, with exact integers.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serializer;

use super::{Cell, Table};

/// Puts `'` before text that a spreadsheet would run as a formula.
pub fn spreadsheet_safe(text: &str) -> Cow<'_, str> {
    if text.starts_with(['=', '+', '-', '@', '\t', '\r']) {
        format!("'{text}").into()
    } else {
        text.into()
    }
}

pub fn write_csv(table: &Table, has_header: bool, out: &mut dyn Write) -> io::Result<()> {
    let mut csv = csv::WriterBuilder::new().flexible(true).from_writer(out);
    if has_header {
        let names = table
            .columns
            .iter()
            .map(|column| spreadsheet_safe(&column.name).into_owned());
        csv.write_record(names).map_err(csv_error)?;
    }
    for row in &table.rows {
        let fields = row.cells.iter().map(|cell| match cell {
            Cell::Empty => String::new(),
            Cell::Bool(value) => value.to_string(),
            Cell::Int(value) => value.to_string(),
            Cell::Float(value) => value.to_string(),
            Cell::Text(text) => spreadsheet_safe(text).into_owned(),
        });
        csv.write_record(fields).map_err(csv_error)?;
    }
    csv.flush()
}

/// Keeps the kind of an I/O error, so that the caller can still recognise a closed pipe.
#[doc(hidden)]
pub fn csv_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(cause) => cause,
        other => io::Error::other(format!("{other:?}")),
    }
}

/// Writes an array with an object for each row, each on a line of its own.
pub fn write_json(table: &Table, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(b"[")?;
    for (index, row) in table.rows.iter().enumerate() {
        out.write_all(if index == 0 { b"\n" } else { b",\n" })?;
        let names = table.columns.iter().map(|column| &column.name);
        serde_json::Serializer::new(&mut *out).collect_map(names.zip(&row.cells))?;
    }
    out.write_all(if table.rows.is_empty() {
        b"]\n"
    } else {
        b"\n]\n"
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cells;
    use crate::table::Unit;

    #[test]
    fn csv_keeps_text_as_text_and_unknown_as_empty() {
        let mut table = Table::new(&[
            ("name", Unit::Text),
            ("delta", Unit::Number),
            ("total_ns", Unit::Duration),
        ]);
        table.push(cells!["=SUM(A1,\"x\")", -5, None::<i64>]);
        let mut csv = Vec::new();
        write_csv(&table, true, &mut csv).unwrap();

        assert_eq!(
            String::from_utf8(csv).unwrap(),
            "name,delta,total_ns\n\"'=SUM(A1,\"\"x\"\")\",-5,\n"
        );
    }
}
