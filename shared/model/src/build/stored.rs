//! Takes back the parts of a trace that was built before. Nothing is derived again but the lanes.

use super::{Builder, Label, Outcome};
use crate::model::{Args, Flags, Row, SliceRow, Source, StringId, SyscallRow, TrackId};
use crate::table::Column;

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
    /// Adds a whole row with its flags. A slice nests only in others of the same `pile`.
    #[inline]
    #[doc(hidden)]
    pub fn stored_row(&mut self, track: TrackId, mut row: Row, pile: u32, args: Args<'_>) {
        row.flags = row.flags.without(Flags::BEGIN | Flags::END);
        if self.track_mut(track).kind.holds_slices() {
            row = row.with_nesting(0, pile);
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
