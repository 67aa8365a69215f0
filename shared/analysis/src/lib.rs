//! Tracewell's analyses. They read the model, and know nothing of the format that a trace came from.
//!
//! Use it through the crate `tracewell`, whose documented names are the ones that stay from release to release.

#![forbid(unsafe_code)]

pub mod analysis;
#[cfg(test)]
mod testing;

use tracewell_model::{Error, Result, build, cells, event, model, sorting, store, table, time};
