//! Short ways from an input to an answer, for unit tests.

use tracewell_analysis::analysis::{self, Query};
use tracewell_formats::import::{self, Options};
use tracewell_model::build::Builder;
use tracewell_model::model::Trace;
use tracewell_model::source::{Input, ScratchSpace};
use tracewell_model::table::{Cell, Table};

pub fn import_bytes(bytes: impl Into<Vec<u8>>) -> Trace {
    tracewell_model::sizes::shrink_for_tests();
    import::load(vec![Input::from_bytes("input", bytes)], &Options::default()).unwrap()
}

pub fn build(report: impl FnOnce(&mut Builder)) -> Trace {
    tracewell_model::sizes::shrink_for_tests();
    let mut builder = Builder::new("input", "test", &ScratchSpace::default());
    report(&mut builder);
    builder.finish(true).unwrap()
}

pub fn table(trace: &Trace, analysis: &str) -> Table {
    answer(Query::new(trace), analysis)
}

pub fn answer(query: Query, analysis: &str) -> Table {
    analysis::find(analysis).unwrap().run(query).unwrap()
}

/// Integer cells of the one row whose `key` column holds `value`.
#[track_caller]
pub fn ints<const N: usize>(
    table: &Table,
    (key, value): (&str, impl Into<Cell>),
    columns: [&str; N],
) -> [Option<i64>; N] {
    let value = value.into();
    let rows: Vec<usize> = (0..table.rows.len())
        .filter(|&row| *table.cell(row, key) == value)
        .collect();
    assert_eq!(rows.len(), 1, "rows with {key} = {value:?} in {table:?}");
    columns
        .map(|column| table.rows[rows[0]].cells[table.column_index(column).expect(column)].as_i64())
}

pub fn warnings(trace: &Trace) -> Vec<String> {
    trace
        .catalog()
        .warnings
        .iter()
        .map(ToString::to_string)
        .collect()
}
