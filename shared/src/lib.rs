//! Trace parsers, a columnar trace model and analyses. The same code runs natively and in WebAssembly.
//!
//! Data flows one way: [`source`] → [`import`] → [`model`] → [`analysis`] or [`export`].
//!
//! ```
//! use tracewell::analysis::{self, Query};
//! use tracewell::import::{self, Options};
//! use tracewell::source::Input;
//!
//! let json = r#"[{"name":"draw","ph":"X","pid":1,"tid":1,"ts":0,"dur":1.5}]"#;
//! let trace = import::load(vec![Input::from_bytes("app.json", json)], &Options::default())?;
//! let table = analysis::find("slices").unwrap().run(Query::new(&trace))?;
//! assert_eq!(table.cell(0, "total_ns").as_i64(), Some(1500));
//! # Ok::<(), tracewell::Error>(())
//! ```
//!
//! What these pages show is kept from release to release. Hidden modules serve the agent and the viewer, and may change.

#![forbid(unsafe_code)]

#[doc(hidden)]
pub mod address_space;
pub mod analysis;
#[doc(hidden)]
pub mod build;
#[doc(hidden)]
pub mod compose;
mod error;
pub mod event;
pub mod export;
#[doc(hidden)]
pub mod grid;
pub mod import;
pub mod model;
mod parallel;
mod protobuf;
#[doc(hidden)]
pub mod sorting;
pub mod source;
mod store;
pub mod table;
#[cfg(test)]
mod testing;
pub mod time;
#[doc(hidden)]
pub mod timeline;

pub use error::{Error, Place, Position, Result, Warning, Warnings};
