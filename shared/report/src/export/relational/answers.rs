//! The table of each analysis, as an SQL table.
//!
//! Its columns depend on the trace, and its name may be one that a query wants for a table of its own. So it is not
//! part of the schema: it is created when SQLite says that a statement needs it.

use std::collections::HashSet;

use super::{Datum, Sink, query};
use crate::analysis::{self, Analysis, Query};
use crate::model::Trace;
use crate::table::{Cell, Table, Unit};
use crate::{Error, Result};

/// The table has the name of the command. If a table of events has that name already, `_summary` is added.
pub fn table_name(analysis: &Analysis) -> String {
    if query::all().any(|relation| relation.name == analysis.name) {
        format!("{}_summary", analysis.name)
    } else {
        analysis.name.to_owned()
    }
}

/// A table that a statement reads, and how to work it out.
pub struct Wanted {
    pub name: String,
    analysis: &'static Analysis,
    settings: Vec<(String, String)>,
}

/// The table that a statement lacks, given the message with which SQLite refused the statement.
///
/// A quoted name may go on with flags, as in `"syscalls --by file"`. A flag's value reaches to the next flag.
pub fn missing_in(message: &str) -> Option<Wanted> {
    let (_, name) = message.split_once("no such table: ")?;
    let name = name.strip_prefix("main.").unwrap_or(name);
    let mut parts = name.split(" --").map(str::trim);
    let first_word = parts.next()?;
    let settings: Vec<_> = parts
        .map(|flag| flag.split_once([' ', '=']).unwrap_or((flag, "on")))
        .map(|(flag, value)| (flag.to_owned(), value.trim().trim_matches('\'').to_owned()))
        .collect();
    let analysis = analysis::ALL.iter().find(|analysis| {
        table_name(analysis).eq_ignore_ascii_case(first_word)
            || (!settings.is_empty() && analysis.name.eq_ignore_ascii_case(first_word))
    })?;
    let name = if settings.is_empty() {
        table_name(analysis)
    } else {
        name.to_owned()
    };
    Some(Wanted {
        name,
        analysis,
        settings,
    })
}

/// What an analysis gives.
pub struct Answer {
    pub name: String,
    table: Table,
}

impl Answer {
    pub fn of(wanted: Wanted, trace: &Trace) -> Result<Self> {
        let mut query = Query::new(trace);
        query.settings = wanted.settings;
        let table = wanted.analysis.run(query).map_err(|error| match error {
            Error::Usage(advice) => Error::Unanswerable(format!(
                "{advice}; in SQL, flags go into the table's name, as in \"{} --FLAG VALUE\"",
                wanted.analysis.name
            )),
            other => other,
        })?;
        Ok(Self {
            name: wanted.name,
            table,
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
            columns.push(format!("{} {kind}", quoted(&name)));
        }
        format!(
            "CREATE TABLE main.{} ({})",
            quoted(&self.name),
            columns.join(", ")
        )
    }

    pub fn insert_statement(&self) -> String {
        let placeholders = vec!["?"; self.table.columns.len()].join(", ");
        let name = quoted(&self.name);
        format!("INSERT INTO main.{name} VALUES ({placeholders})")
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

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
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
