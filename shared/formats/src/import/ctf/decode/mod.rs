//! From field classes to values.
//!
//! Metadata is compiled once. `nodes` gives each use of a type its own node, and each length and selector a register.
//! `plan` flattens the nodes into steps, which find an event's end and load only those registers. Nothing else is
//! decoded until `values` is asked for a field.

mod bits;
mod header;
mod layout;
mod nodes;
mod plan;
mod values;

pub use bits::{PADDING_BYTES, Window};
pub use layout::{EventLayout, Layout, StreamLayout};
pub use plan::{Fault, Member, Scan, advanced};
pub use values::View;
