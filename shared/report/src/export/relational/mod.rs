//! A trace as flat, typed tables: the one schema of SQL queries, SQLite files and Parquet files.

pub mod answers;
mod events;
mod owners;
pub mod query;
mod samples;
mod schedule;
mod seapi;

use std::fmt::Write;
use std::sync::Arc;

use crate::Result;
use crate::model::{Catalog, Owner, Row, Trace, Track, TrackKind};

pub const TABLES: &[Relation] = &[
    owners::SOURCES,
    owners::THREADS,
    events::SLICES,
    events::SYSCALLS,
    events::EVENTS,
    events::ARGS,
    events::COUNTERS,
    events::FLOWS,
    schedule::STATES,
    schedule::SCHED,
    schedule::WAKEUPS,
    samples::SAMPLES,
    samples::FRAMES,
];

/// The tables of Intel SEAPI's database, and its view.
pub const SEAPI_TABLES: &[Relation] = &[
    seapi::TASKS,
    seapi::META,
    seapi::RELATION,
    seapi::CONTEXT_SWITCH,
];
pub const SEAPI_VIEW: &str = "CREATE VIEW by_begin_time AS \
    SELECT json_extract(\"begin\", '$.time') AS begin_time, * FROM tasks ORDER BY begin_time";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Type {
    /// An integer that no two rows share.
    Key,
    Integer,
    Real,
    /// It is given as a [`Datum::Real`], which SQLite stores as an integer if it is whole.
    Number,
    Text,
    Json,
}

/// A value of its column's type, or none.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Datum<'a> {
    Null,
    Integer(i64),
    Real(f64),
    Text(&'a str),
}

pub type Sink<'a> = dyn FnMut(&[Datum<'_>]) -> Result<()> + 'a;

#[non_exhaustive]
pub struct Relation {
    pub name: &'static str,
    pub columns: &'static [(&'static str, Type)],
    /// Gives each row in turn, and holds none.
    pub rows: fn(&Trace, &mut Sink<'_>) -> Result<()>,
}

impl Relation {
    pub fn create_statement(&self) -> String {
        let column = |&(name, kind): &(&str, Type)| {
            let kind = match kind {
                Type::Key => "INTEGER PRIMARY KEY",
                Type::Integer => "INTEGER",
                Type::Real => "REAL",
                Type::Number => "NUMERIC",
                Type::Text => "TEXT",
                Type::Json => "JSON",
            };
            format!("\"{name}\" {kind}")
        };
        format!(
            "CREATE TABLE {} ({})",
            self.name,
            self.columns
                .iter()
                .map(column)
                .collect::<Vec<_>>()
                .join(", ")
        )
    }

    pub fn insert_statement(&self) -> String {
        format!(
            "INSERT INTO main.{} VALUES ({})",
            self.name,
            vec!["?"; self.columns.len()].join(", ")
        )
    }
}

/// An id that distinguishes a trace from the others in a data set: its first file's name, and a checksum of what it holds.
pub fn trace_id(catalog: &Catalog) -> String {
    let mut summary = String::new();
    for source in &catalog.sources {
        _ = write!(
            summary,
            "{} {} {:?};",
            source.name, source.events, source.span
        );
    }
    for track in catalog.tracks.iter() {
        _ = write!(summary, "{} {};", track.count, track.busy_ns);
    }
    let file = catalog
        .sources
        .first()
        .and_then(|source| source.name.rsplit('/').next())
        .unwrap_or_default();
    format!("{file}-{:08x}", crc32fast::hash(summary.as_bytes()))
}

/// What the tables do not hold.
pub fn omissions(catalog: &Catalog) -> super::Omissions {
    let columns = catalog
        .stat_columns
        .iter()
        .map(|column| column.name.as_str());
    let mut parts: Vec<_> = columns
        .filter(|name| {
            owners::THREADS
                .columns
                .iter()
                .all(|(known, _)| known != name)
        })
        .collect();
    if catalog.has(TrackKind::PolledCalls) {
        parts.push("polled calls");
    }
    if !catalog.losses.is_empty() {
        parts.push("the record of where the tracer lost events");
    }
    if parts.is_empty() {
        return Vec::new();
    }
    vec![format!("the tables leave out: {}", parts.join(", "))]
}

/// Converts each value to a [`Datum`].
macro_rules! data {
    ($($value:expr),* $(,)?) => { &[$($crate::export::relational::Datum::from($value)),*] };
}
use data;

/// The columns `thread_id`, `pid` and `tid`.
fn ids_of(catalog: &Catalog, owner: Owner) -> [Option<i64>; 3] {
    [
        owner.task().map(|task| task.0.into()),
        catalog.pid_of(owner),
        catalog.tid_of(owner),
    ]
}

/// The time of a row, unless its track has only order.
fn time_of(catalog: &Catalog, track: &Track, row: &Row) -> Option<i64> {
    catalog.is_timed(track).then_some(row.start_ns)
}

fn unless_empty(text: &str) -> Option<&str> {
    (!text.is_empty()).then_some(text)
}

macro_rules! datum_from {
    ($($from:ty: $convert:expr,)*) => {$(
        impl<'a> From<$from> for Datum<'a> {
            fn from(value: $from) -> Self {
                let convert: fn($from) -> Self = $convert;
                convert(value)
            }
        }
    )*};
}

datum_from! {
    i64: Self::Integer,
    u32: |value| Self::Integer(value.into()),
    bool: |value| Self::Integer(value.into()),
    f64: Self::Real,
    &'a str: Self::Text,
    &'a String: |text| Self::Text(text),
    &'a Arc<str>: |text| Self::Text(text),
}

impl<'a, T: Into<Datum<'a>>> From<Option<T>> for Datum<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
