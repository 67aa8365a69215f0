//! The shared test helpers, with those that run an analysis replaced by ones that run this build's.

pub use tracewell_testing::{build, import_bytes, ints};

use crate::analysis::{self, Query};
use crate::model::Trace;
use crate::table::Table;

pub fn table(trace: &Trace, analysis: &str) -> Table {
    answer(Query::new(trace), analysis)
}

pub fn answer(query: Query, analysis: &str) -> Table {
    analysis::find(analysis).unwrap().run(query).unwrap()
}
