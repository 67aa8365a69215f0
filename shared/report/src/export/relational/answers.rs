//! The table of each analysis, as an SQL table.
//!
//! Its columns depend on the trace, and its name may be one that a query wants for a table of its own. So it is not
//! part of the schema: it is created when SQLite says that a statement needs it.

use std::collections::HashSet;

use super::{Datum, Sink, query};
use crate::Result;
use crate::analysis::{self, Analysis, Query};
use crate::model::Trace;
use crate::table::{Cell, Table, Unit};

/// The table has the name of the command. If a table of events has that name already, `_summary` is added.
pub fn table_name(analysis: &Analysis) -> String {
    if query::all().any(|relation| relation.name == analysis.name) {
        format!("{}_summary", analysis.name)
    } else {
        analysis.name.to_owned()
    }
}

/// The analysis whose table a statement lacks, given the message with which SQLite refused the statement.
pub fn missing_in(message: &str) -> Option<&'static Analysis> {
    let (_, name) = message.split_once("no such table: ")?;
    let name = name.strip_prefix("main.").unwrap_or(name);
    analysis::ALL
        .iter()
        .find(|analysis| table_name(analysis).eq_ignore_ascii_case(name))
}

/// What an analysis gives with its default settings.
pub struct Answer {
    pub name: String,
    table: Table,
}

impl Answer {
    pub fn of(analysis: &Analysis, trace: &Trace) -> Result<Self> {
        Ok(Self {
            name: table_name(analysis),
            table: analysis.run(Query::new(trace))?,
        })
    }

    pub fn create_statement(&self) -> String {
        let mut taken = HashSet::new();
        let mut columns = Vec::new();
        for column in &self.table.columns {
            // A name may come from the trace. SQL ends at a NUL, and does not tell upper from lower case.
            let mut name = column.name.replace('\0', " ");
            while !taken.insert(name.to_ascii_lowercase()) {
                name.push('_');
            }
            let kind = match column.unit {
                Unit::Text => "TEXT",
                Unit::Share => "REAL",
                // A column without a type keeps integers and fractions as they are.
                Unit::Number => "",
                Unit::Id | Unit::Count | Unit::Duration | Unit::Time | Unit::Bytes => "INTEGER",
            };
            columns.push(format!("\"{}\" {kind}", name.replace('"', "\"\"")));
        }
        format!(
            "CREATE TABLE main.\"{}\" ({})",
            self.name,
            columns.join(", ")
        )
    }

    pub fn insert_statement(&self) -> String {
        let placeholders = vec!["?"; self.table.columns.len()].join(", ");
        format!("INSERT INTO main.\"{}\" VALUES ({placeholders})", self.name)
    }

    pub fn rows(&self, sink: &mut Sink<'_>) -> Result<()> {
        for row in &self.table.rows {
            let data: Vec<Datum<'_>> = row.cells.iter().map(Datum::from).collect();
            sink(&data)?;
        }
        Ok(())
    }

    /// What the analysis says is missing or estimated. A query's result passes this on.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let notes = self.table.notes.iter();
        notes.map(|note| format!("{}: {note}", self.name))
    }
}

impl<'a> From<&'a Cell> for Datum<'a> {
    fn from(cell: &'a Cell) -> Self {
        match cell {
            Cell::Empty => Self::Null,
            Cell::Bool(value) => Self::from(*value),
            Cell::Int(value) => Self::Integer(*value),
            Cell::Float(value) => Self::Real(*value),
            Cell::Text(text) => Self::Text(text),
        }
    }
}
