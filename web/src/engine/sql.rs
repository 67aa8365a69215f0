//! SQL over the trace's tables. SQLite is a module of its own, which the page sends along with each request for it.

#[path = "../../sql/src/wire.rs"]
mod wire;

use std::cell::RefCell;
use std::collections::HashSet;

use js_sys::{Object, Reflect, Uint8Array};
use tracewell::export::relational::answers::{self, Answer};
use tracewell::export::relational::{Datum, Relation, Sink, query};
use tracewell::model::Trace;
use tracewell::table::{Cell, Table, Unit, format_count};
use tracewell::time::Span;
use tracewell::{Error, Result, compose, event};
use tracewell_view::timeline;
use wasm_bindgen::prelude::*;
use wire::{Rows, Value};

use super::options;
use crate::protocol::describe;

/// A result is held in memory, where it takes several times as much space as in SQLite.
const MAX_ROWS: usize = 1_000_000;
const BATCH_BYTES: usize = 1 << 20;

#[wasm_bindgen(js_namespace = sql_bindgen)]
extern "C" {
    /// Instantiates SQLite's module. Later calls do nothing.
    #[wasm_bindgen(catch, js_name = initSync)]
    fn start(options: &Object) -> Result<JsValue, JsValue>;

    /// The type of the same name in `web/sql`, where its methods are described.
    type Database;
    #[wasm_bindgen(constructor, catch)]
    fn new(schema: &str) -> Result<Database, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn insert(this: &Database, statement: &str, values: &[u8]) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch)]
    fn check(this: &Database, sql: &str) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch)]
    fn query(this: &Database, sql: &str, max_rows: usize) -> Result<Vec<u8>, JsValue>;
    #[wasm_bindgen(method)]
    fn is_changed(this: &Database) -> bool;
    #[wasm_bindgen(method, catch)]
    fn to_file(this: &Database) -> Result<Uint8Array, JsValue>;
    #[wasm_bindgen(method)]
    fn free(this: &Database);
}

fn failed(error: JsValue) -> Error {
    Error::Unanswerable(format!("SQLite: {}", describe(&error)))
}

fn garbled(error: postcard::Error) -> Error {
    Error::Unanswerable(format!(
        "sql.wasm is from another version of the viewer ({error}); reload the page"
    ))
}

pub fn load(module: &JsValue) -> Result<()> {
    let options = Object::new();
    Reflect::set(&options, &"module".into(), module)
        .and_then(|_| start(&options))
        .map(drop)
        .map_err(failed)
}

/// The tables of a stretch of the trace, each filled when it is first named.
struct Tables {
    database: Database,
    span: Span,
    trace: Trace,
    filled: HashSet<&'static str>,
}

impl Tables {
    /// `answers` are the tables of analyses to add to the schema.
    fn new(trace: &Trace, span: Span, answers: &[Answer]) -> Result<Self> {
        let trace = compose::clip(trace, span, &options())?;
        let mut schema = query::schema();
        for answer in answers {
            schema += &format!(";\n{}", answer.create_statement());
        }
        let tables = Self {
            database: Database::new(&schema).map_err(failed)?,
            span,
            trace,
            filled: HashSet::new(),
        };
        for answer in answers {
            tables.insert_rows(&answer.insert_statement(), |sink| answer.rows(sink))?;
        }
        Ok(tables)
    }

    fn fill(&mut self, relation: &'static Relation) -> Result<()> {
        if !self.filled.insert(relation.name) {
            return Ok(());
        }
        self.insert_rows(&relation.insert_statement(), |sink| {
            (relation.rows)(&self.trace, sink)
        })
    }

    /// The outer error is a failure to fill a table, and the inner one is SQLite's refusal of the query.
    fn query(&mut self, sql: &str) -> Result<std::result::Result<Vec<u8>, JsValue>> {
        if let Err(refusal) = self.database.check(sql) {
            return Ok(Err(refusal));
        }
        for relation in query::named_in(sql) {
            self.fill(relation)?;
        }
        Ok(self.database.query(sql, MAX_ROWS))
    }

    /// Runs `statement` for each row that `rows` gives.
    fn insert_rows(
        &self,
        statement: &str,
        rows: impl FnOnce(&mut Sink<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut batch = Vec::new();
        rows(&mut |row| {
            for &datum in row {
                let value = match datum {
                    Datum::Null => Value::Null,
                    Datum::Integer(value) => Value::Integer(value),
                    Datum::Real(value) => Value::Real(value),
                    Datum::Text(text) => Value::Text(text.into()),
                };
                postcard::to_io(&value, &mut batch).map_err(garbled)?;
            }
            if batch.len() >= BATCH_BYTES {
                self.database.insert(statement, &batch).map_err(failed)?;
                batch.clear();
            }
            Ok(())
        })?;
        self.database.insert(statement, &batch).map_err(failed)
    }
}

impl Drop for Tables {
    fn drop(&mut self) {
        self.database.free();
    }
}

#[derive(Default)]
pub struct Sql(RefCell<Option<Tables>>);

impl Sql {
    /// Each query sees the tables as `agent query` would: they are kept for the next only if it left them alone.
    pub fn run(&self, sql: &str, trace: &Trace, span: Span) -> Result<Table> {
        let kept = self.0.take().filter(|tables| tables.span == span);
        let mut tables = kept.map_or_else(|| Tables::new(trace, span, &[]), Ok)?;
        let mut used: Vec<Answer> = Vec::new();
        let mut rows = tables.query(sql)?;
        // The statements before the one that was refused may have changed the database, so each round starts afresh.
        while let Err(refusal) = &rows
            && let Some(wanted) = answers::missing_in(&describe(refusal))
            && used.iter().all(|answer| answer.name != wanted.name)
        {
            used.push(Answer::of(wanted, &tables.trace)?);
            tables = Tables::new(trace, span, &used)?;
            rows = tables.query(sql)?;
        }
        if used.is_empty() && !tables.database.is_changed() {
            self.0.replace(Some(tables));
        }
        let mut table = table_of(&rows.map_err(failed)?).map_err(garbled)?;
        table.notes.extend(used.iter().flat_map(Answer::notes));
        timeline::link_result(&mut table, trace.catalog());
        query::with_columns(table)
    }

    /// A database file with every table.
    pub fn write(trace: &Trace, span: Span) -> Result<Uint8Array> {
        let mut tables = Tables::new(trace, span, &[])?;
        for relation in query::all() {
            tables.fill(relation)?;
        }
        tables.database.to_file().map_err(failed)
    }
}

fn table_of(rows: &[u8]) -> postcard::Result<Table> {
    let Rows {
        columns,
        values,
        is_complete,
    } = postcard::from_bytes(rows)?;
    let mut table = query::result_table(columns.iter().map(String::as_str));
    let mut values = values.as_slice();
    while !values.is_empty() {
        let mut cells = Vec::with_capacity(columns.len());
        for _ in &columns {
            let value;
            (value, values) = postcard::take_from_bytes(values)?;
            cells.push(match value {
                Value::Null => Cell::Empty,
                Value::Integer(value) => value.into(),
                Value::Real(value) => value.into(),
                Value::Text(text) => text.into_owned().into(),
                Value::Blob(bytes) => event::Value::Bytes(bytes.into()).to_string().into(),
            });
        }
        table.push(cells);
    }
    // The grid aligns and filters a column by its unit, which a name alone does not tell for text.
    for (index, column) in table.columns.iter_mut().enumerate() {
        if column.unit == Unit::Number
            && table
                .rows
                .iter()
                .any(|row| row.cells[index].as_str().is_some())
        {
            column.unit = Unit::Text;
        }
    }
    if !is_complete {
        let most = format_count(MAX_ROWS as i64);
        table.notes.push(format!(
            "These are the first {most} rows; `agent query` gives all."
        ));
    }
    Ok(table)
}
