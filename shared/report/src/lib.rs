//! What needs both a format and an analysis: reports, SQL tables, and the files that carry answers.
//!
//! Use it through the crate `tracewell`, whose documented names are the ones that stay from release to release.

#![forbid(unsafe_code)]

pub mod export;
pub mod palette;

use tracewell_analysis::analysis;
use tracewell_formats::import;
use tracewell_model::{
    Error, Result, build, cells, event, model, parallel, sorting, source, store, table,
};
