//! Which parts of a trace a caller will read.

use super::TrackKind;

/// An analysis declares this, and an importer may then leave the rest out, which saves time and memory.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reads {
    #[default]
    Everything,
    /// The catalog, and the rows of these kinds of track without their arguments.
    Rows(&'static [TrackKind]),
}
