//! One module for each format.

pub mod linux;
pub mod tracepoint;
