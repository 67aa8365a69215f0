//! Takes back the parts of a trace that was built before. Nothing is derived again but the lanes.

use super::{Builder, Label, Outcome};
use crate::model::{Args, Flags, Row, SliceRow, Source, StringId, SyscallRow, TrackId};
use crate::table::Column;

/// How a slice stood among the others of its track.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Nesting {
    /// It nests only in slices of the same pile.
    pub pile: u32,
    /// The part of its duration that is neither its self time nor that of its children on the pile. That part went to
    /// a slice that overlaps it, or to children that were left out.
    pub ceded_ns: i64,
}

impl Row {
    #[doc(hidden)]
    pub fn of_slice(start_ns: i64, dur_ns: i64, label: Label) -> Self {
        SliceRow::pack(start_ns, dur_ns, label, Flags::NONE)
    }

    #[doc(hidden)]
    pub fn of_syscall(start_ns: i64, dur_ns: i64, name: StringId, outcome: Outcome) -> Self {
        SyscallRow::pack(start_ns, Some(dur_ns), name, outcome)
    }
}

impl Builder {
    /// Adds a whole row with its flags.
    #[inline]
    #[doc(hidden)]
    pub fn stored_row(&mut self, track: TrackId, mut row: Row, nesting: Nesting, args: Args<'_>) {
        row.flags = row.flags.without(Flags::BEGIN | Flags::END);
        if self.track_mut(track).kind.holds_slices() {
            row = row.with_nesting(0, nesting.pile);
            let ceded_ns = nesting.ceded_ns.min(row.dur_ns);
            if ceded_ns > 0 {
                row = row.with_children_ns(ceded_ns, nesting.pile).unwrap_or(row);
            }
        }
        self.push(track, row, args);
    }

    /// Adds a source after the builder's own, for a file that holds several. Gives the index for its tracks.
    #[doc(hidden)]
    pub fn stored_source(&mut self, source: Source) -> u32 {
        self.catalog.sources.push(source);
        self.catalog.sources.len() as u32
    }

    /// Finds or adds a column of the totals of tasks, and gives its index.
    #[doc(hidden)]
    pub fn stored_stat_column(&mut self, column: Column) -> u32 {
        let columns = &mut self.catalog.stat_columns;
        let indexes = &mut self.tasks.stat_columns;
        *indexes.entry(column.name.clone()).or_insert_with(|| {
            columns.push(column);
            columns.len() as u32 - 1
        })
    }
}
