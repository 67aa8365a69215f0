//! The parts of a SQL query that need no database, so that the agent and the viewer treat one alike.

use std::collections::HashSet;

use super::{Relation, SEAPI_TABLES, SEAPI_VIEW, TABLES};
use crate::table::{Table, Unit};
use crate::{Error, Result};

pub fn all() -> impl Iterator<Item = &'static Relation> {
    TABLES.iter().chain(SEAPI_TABLES)
}

/// The statements that make every table, with no rows.
pub fn schema() -> String {
    all()
        .map(|relation| relation.create_statement() + ";\n")
        .collect::<String>()
        + SEAPI_VIEW
}

/// Going by the words may fill a table in vain, but never leaves one empty that is read.
pub fn named_in(sql: &str) -> impl Iterator<Item = &'static Relation> + use<> {
    let words = sql.split(|each: char| !each.is_ascii_alphanumeric() && each != '_');
    let words: HashSet<String> = words
        .map(|word| word.to_lowercase().replace("by_begin_time", "tasks"))
        .collect();
    all().filter(move |relation| words.contains(relation.name))
}

/// With no rows yet.
pub fn result_table<'a>(columns: impl IntoIterator<Item = &'a str>) -> Table {
    let mut names: Vec<String> = Vec::new();
    for name in columns {
        // A JSON object cannot hold two members of one name.
        let mut candidates = [name.to_owned()]
            .into_iter()
            .chain((2..).map(|number| format!("{name}_{number}")));
        names.extend(candidates.find(|candidate| !names.contains(candidate)));
    }
    Table::new(
        &names
            .iter()
            .map(|name| (name.as_str(), unit_of(name)))
            .collect::<Vec<_>>(),
    )
}

pub fn with_columns(result: Table) -> Result<Table> {
    let has_columns = Some(result).filter(|table| !table.columns.is_empty());
    has_columns.ok_or_else(|| Error::Usage("the SQL has no statement that gives rows".to_owned()))
}

/// For people, a column's name tells its unit.
fn unit_of(column: &str) -> Unit {
    match column {
        "ts_ns" | "start_ns" | "end_ns" => Unit::Time,
        "id" | "pid" | "tid" | "cpu" => Unit::Id,
        _ if column.ends_with("_id") || column.ends_with("_tid") || column.ends_with("_pid") => {
            Unit::Id
        }
        _ if column.ends_with("_ns") => Unit::Duration,
        _ if column.ends_with("_bytes") => Unit::Bytes,
        _ => Unit::Number,
    }
}
