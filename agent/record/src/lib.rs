//! Tracewell's recorder and counters, for Linux.
//!
//! It serves the `agent` command, and makes no promise to stay the same from release to release.

#![cfg(target_os = "linux")]

pub mod count;
pub mod events;
pub mod record;

use tracewell_host::{files, output, terminal};
