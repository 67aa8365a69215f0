//! SQLite over a trace's tables: as a file, and for queries.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::ValueRef;
use rusqlite::{Batch, Connection, Statement};
use tracewell::Error;
use tracewell::event::Value;
use tracewell::export::relational::answers::{self, Answer};
use tracewell::export::relational::{Datum, Relation, Sink, query};
use tracewell::model::Trace;
use tracewell::table::{Cell, Table};

use crate::output::{HIDDEN_PREFIX, HeldSignals};

/// Creates a database with every table and no rows. An empty path gives a temporary database, which
/// spills to a file when it grows.
fn create(path: &Path) -> Result<Connection> {
    let database = Connection::open(path)?;
    // The file is a draft until it is whole, so it needs no journal. A negative cache size is in KiB: 256 MiB.
    database.execute_batch(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -262144",
    )?;
    database.execute_batch(&query::schema())?;
    Ok(database)
}

fn fill(database: &Connection, relation: &Relation, trace: &Trace) -> Result<()> {
    insert_rows(database, &relation.insert_statement(), |sink| {
        (relation.rows)(trace, sink)
    })
}

/// Runs `statement` for each row that `rows` gives.
fn insert_rows(
    database: &Connection,
    statement: &str,
    rows: impl FnOnce(&mut Sink<'_>) -> tracewell::Result<()>,
) -> Result<()> {
    database.execute_batch("SAVEPOINT fill")?;
    let mut insert = database.prepare(statement)?;
    rows(&mut |row| {
        let values = row.iter().map(|&datum| match datum {
            Datum::Null => ValueRef::Null,
            Datum::Integer(value) => ValueRef::Integer(value),
            Datum::Real(value) => ValueRef::Real(value),
            Datum::Text(text) => ValueRef::Text(text.as_bytes()),
        });
        insert
            .execute(rusqlite::params_from_iter(values))
            .map_err(|cause| Error::Write(io::Error::other(cause)))?;
        Ok(())
    })?;
    Ok(database.execute_batch("RELEASE fill")?)
}

/// SQLite seeks as it writes, so the database is made in a scratch file in `scratch_folder`, and then copied to `out`.
pub fn write_database(trace: &Trace, scratch_folder: &Path, out: &mut dyn Write) -> Result<()> {
    // SQLite opens a file only by its name. Once it has, the name is removed, so that no signal can leave it behind.
    let held = HeldSignals::hold();
    let (mut scratch, name) = tempfile::Builder::new()
        .prefix(HIDDEN_PREFIX)
        .tempfile_in(scratch_folder)?
        .into_parts();
    let database = create(&name).map_err(as_write_error)?;
    // Windows does not remove a file that is open.
    #[cfg(unix)]
    name.close()?;
    drop(held);

    query::all()
        .try_for_each(|relation| fill(&database, relation, trace))
        .map_err(as_write_error)?;
    database
        .close()
        .map_err(|(_, cause)| as_write_error(cause.into()))?;
    io::copy(&mut scratch, out)?;
    Ok(())
}

/// While it fills a file, an error of SQLite's, such as a full disk, is a failure to write that file.
fn as_write_error(error: anyhow::Error) -> anyhow::Error {
    match error.downcast::<rusqlite::Error>() {
        Ok(cause) => Error::Write(io::Error::other(cause)).into(),
        Err(other) => other,
    }
}

/// Runs statements, and gives the rows of the last that has columns.
///
/// The trace is loaded once the first statement is understood, so a mistake in that shows at once.
pub fn query(sql: &str, load: impl Fn() -> Result<Trace>) -> Result<Table> {
    let database = create("".as_ref())?;
    let load_and_fill = || -> Result<Trace> {
        let trace = load()?;
        for relation in query::named_in(sql) {
            fill(&database, relation, &trace)?;
        }
        Ok(trace)
    };
    let mut loaded = None;
    let mut statements = Batch::new(&database, sql);
    let mut result = Table::default();
    let mut notes = Vec::new();
    while let Some(prepared) = statements.next().map_err(message_of).transpose() {
        let statement_or_missing = match prepared {
            Ok(statement) => Ok(statement),
            Err(message) => Err(answers::missing_in(&message).ok_or_else(|| explain(&message))?),
        };
        let trace = match &loaded {
            Some(trace) => trace,
            None => &*loaded.insert(load_and_fill()?),
        };
        match statement_or_missing {
            Ok(mut statement) => {
                let table = rows_of(&mut statement).context("the query failed")?;
                if !table.columns.is_empty() {
                    result = table;
                }
            }
            // The batch stays at a statement that it could not prepare, and tries it again in the next round.
            Err(wanted) => {
                let answer = Answer::of(wanted, trace)?;
                add_answer(&database, &answer)
                    .with_context(|| format!("could not make the table {}", answer.name))?;
                notes.extend(answer.notes());
            }
        }
    }
    result.notes = notes;
    Ok(query::with_columns(result)?)
}

fn add_answer(database: &Connection, answer: &Answer) -> Result<()> {
    let created = database.execute_batch(&answer.create_statement());
    created.map_err(|error| anyhow!(message_of(error)))?;
    insert_rows(database, &answer.insert_statement(), |sink| {
        answer.rows(sink)
    })
}

/// SQLite's usual message repeats the whole of the SQL.
fn message_of(error: rusqlite::Error) -> String {
    match error {
        rusqlite::Error::SqlInputError { msg, .. } => msg,
        other => other.to_string(),
    }
}

fn explain(message: &str) -> Error {
    Error::Usage(format!(
        "in the SQL: {message}; `agent query --help` lists the tables and their columns"
    ))
}

fn rows_of(statement: &mut Statement<'_>) -> Result<Table> {
    let mut table = query::result_table(statement.column_names());
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        let cell = |index| {
            Ok(match row.get_ref(index)? {
                ValueRef::Null => Cell::Empty,
                ValueRef::Integer(value) => value.into(),
                ValueRef::Real(value) => value.into(),
                ValueRef::Text(text) => String::from_utf8_lossy(text).into_owned().into(),
                ValueRef::Blob(bytes) => Value::Bytes(bytes.into()).to_string().into(),
            })
        };
        table.push((0..table.columns.len()).map(cell).collect::<Result<_>>()?);
    }
    Ok(table)
}
