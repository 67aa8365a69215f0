//! The lowest layer of Tracewell: time, errors, sources of bytes, tables, the trace, its builder and its store.
//!
//! Use it through the crate `tracewell`, whose documented names are the ones that stay from release to release.

#![forbid(unsafe_code)]

pub mod build;
mod error;
pub mod event;
pub mod model;
pub mod parallel;
pub mod sizes;
pub mod sorting;
pub mod source;
pub mod store;
pub mod table;
pub mod time;
mod warning;

pub use error::{Error, Place, Position, Result};
pub use warning::{Severity, Warning, WarningKind, Warnings};
