//! SQLite, in memory. It knows nothing of traces: the viewer's worker gives it tables and takes rows.

#![cfg(target_arch = "wasm32")]

mod wire;

use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::ValueRef;
use rusqlite::{Batch, Connection, Statement};
use wasm_bindgen::prelude::*;
use wire::{Rows, Value};

type Result<T> = std::result::Result<T, JsError>;

#[wasm_bindgen]
pub struct Database {
    connection: Connection,
    is_changed: bool,
}

#[wasm_bindgen]
impl Database {
    #[wasm_bindgen(constructor)]
    pub fn new(schema: &str) -> Result<Self> {
        let connection = Connection::open_in_memory()?;
        connection.execute_batch(schema)?;
        Ok(Self {
            connection,
            is_changed: false,
        })
    }

    /// Runs `statement` for each row of the encoded `values`.
    pub fn insert(&mut self, statement: &str, mut values: &[u8]) -> Result<()> {
        let transaction = self.connection.transaction()?;
        let mut insert = transaction.prepare(statement)?;
        while !values.is_empty() {
            for number in 1..=insert.parameter_count() {
                let value;
                (value, values) = postcard::take_from_bytes(values)?;
                match value {
                    Value::Null => insert.raw_bind_parameter(number, rusqlite::types::Null),
                    Value::Integer(value) => insert.raw_bind_parameter(number, value),
                    Value::Real(value) => insert.raw_bind_parameter(number, value),
                    Value::Text(text) => insert.raw_bind_parameter(number, &*text),
                    Value::Blob(bytes) => insert.raw_bind_parameter(number, bytes),
                }?;
            }
            insert.raw_execute()?;
        }
        drop(insert);
        Ok(transaction.commit()?)
    }

    /// Fails if the first statement is not understood.
    pub fn check(&self, sql: &str) -> Result<()> {
        Batch::new(&self.connection, sql)
            .next()
            .map(drop)
            .map_err(explain)
    }

    /// Runs statements, and gives the encoded [`Rows`] of the last that has columns.
    pub fn query(&mut self, sql: &str, max_rows: usize) -> Result<Vec<u8>> {
        let mut statements = Batch::new(&self.connection, sql);
        let mut last = Rows::default();
        while let Some(mut statement) = statements.next().map_err(explain)? {
            self.is_changed |= !statement.readonly() || statement.column_count() == 0;
            let rows = rows_of(&mut statement, max_rows)?;
            if !rows.columns.is_empty() {
                last = rows;
            }
        }
        Ok(postcard::to_stdvec(&last)?)
    }

    /// True if a query may have changed the database since it was filled.
    pub fn is_changed(&self) -> bool {
        self.is_changed
    }

    /// The bytes of the database as a file.
    pub fn to_file(&mut self) -> Result<js_sys::Uint8Array> {
        Ok((*self.connection.serialize(rusqlite::MAIN_DB)?).into())
    }
}

/// Keeps only the cause of a syntax error, since rusqlite's own message repeats the whole of the SQL.
fn explain(error: rusqlite::Error) -> JsError {
    if let rusqlite::Error::SqlInputError { msg, .. } = &error {
        JsError::new(msg)
    } else {
        error.into()
    }
}

fn rows_of(statement: &mut Statement<'_>, max_rows: usize) -> Result<Rows> {
    let columns: Vec<_> = statement.column_names().map(str::to_owned).collect();
    let mut rows = statement.query([])?;
    let mut values = Vec::new();
    for _ in 0..max_rows {
        let Some(row) = rows.next()? else { break };
        for index in 0..columns.len() {
            let value = match row.get_ref(index)? {
                ValueRef::Null => Value::Null,
                ValueRef::Integer(value) => Value::Integer(value),
                ValueRef::Real(value) => Value::Real(value),
                ValueRef::Text(text) => Value::Text(String::from_utf8_lossy(text)),
                ValueRef::Blob(bytes) => Value::Blob(bytes.to_vec()),
            };
            postcard::to_io(&value, &mut values)?;
        }
    }
    Ok(Rows {
        columns,
        values,
        is_complete: rows.next()?.is_none(),
    })
}
