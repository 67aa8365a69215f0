//! The parts of a SQL query that need no database, so that the agent and the viewer treat one alike.

use std::collections::HashSet;

use super::{Relation, SEAPI_TABLES, SEAPI_VIEW, TABLES};
use crate::analysis::tasks;
use crate::table::{Column, Role, Table, Total, Unit};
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

/// The tables whose names are among the words of a query. That may include one that the query does not read, but it
/// never misses one that it does.
pub fn named_in(sql: &str) -> impl Iterator<Item = &'static Relation> + use<> {
    let words = sql.split(|each: char| !each.is_ascii_alphanumeric() && each != '_');
    let words: HashSet<String> = words
        .map(|word| word.to_lowercase().replace("by_begin_time", "tasks"))
        .collect();
    all().filter(move |relation| words.contains(relation.name))
}

/// An empty table for the result of a query with these columns.
pub fn result_table<'a>(columns: impl IntoIterator<Item = &'a str>) -> Table {
    let mut names: Vec<String> = Vec::new();
    for name in columns {
        // A JSON object cannot hold two members of one name.
        let mut candidates = [name.to_owned()]
            .into_iter()
            .chain((2..).map(|number| format!("{name}_{number}")));
        names.extend(candidates.find(|candidate| !names.contains(candidate)));
    }
    Table::with_columns(names.iter().map(|name| result_column(name)).collect())
}

/// SQLite gives a result's column nothing but a name. One that is named as a column of the documented tables is shown
/// as that one is. Any other may hold a mean or a median, so it has no total.
fn result_column(name: &str) -> Column {
    let mut known = tasks::columns();
    known.push(Column::new("ts_ns", Unit::Time).titled("time"));
    known.push(
        Column::new("dur_ns", Unit::Duration)
            .with_role(Role::EventDuration)
            .titled("duration"),
    );
    known.push(Column::new("self_ns", Unit::Duration));
    let declared = known.into_iter().find(|column| column.name == name);
    Column {
        unit: unit_of(name),
        is_detail: false,
        ..declared.unwrap_or_else(|| Column::new(name, Unit::Number).totalled(Total::None))
    }
}

pub fn with_columns(result: Table) -> Result<Table> {
    if result.columns.is_empty() {
        let message = "the SQL has no statement that gives rows";
        return Err(Error::Usage(message.to_owned()));
    }
    Ok(result)
}

/// The manual promises that the name of a result's column chooses the unit in which people see it.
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
