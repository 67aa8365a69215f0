//! One module for each format.

pub mod ctf;
pub mod linux;
pub mod tracepoint;
