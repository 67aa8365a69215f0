//! Takes back the parts of a trace that was built before. Nothing is derived again but the lanes.

use std::collections::BTreeMap;

use super::{Builder, Label, Outcome};
use crate::model::{Args, Flags, Row, SliceRow, Source, StringId, SyscallRow, Track, TrackId};
use crate::table::Column;
use crate::time::Span;

/// How a slice stood among the others of its track.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Nesting {
    /// It nests only in slices of the same pile.
    pub pile: u32,
    /// The part of its duration that is neither its self time nor that of its children on the pile. That part went to
    /// a slice that overlaps it, or to children that were left out. It is negative if a child took no time from it.
    pub ceded_ns: i64,
}

/// The layout puts a slice on the first pile that is free, which need not be the one that it had. So each pile but the
/// first is laid out as a temporary track. This gives that track for a real track and a pile.
#[derive(Default)]
pub(super) struct StoredPiles(BTreeMap<(TrackId, u32), TrackId>);

impl StoredPiles {
    /// Moves the lanes of the temporary tracks to their real ones, and leaves the former empty.
    pub fn join(self, tracks: &mut [Track]) {
        for ((track, _), temporary) in self.0 {
            let temporary = &mut tracks[temporary.0 as usize];
            let lanes = std::mem::take(&mut temporary.lanes);
            let count = std::mem::take(&mut temporary.count);
            let busy_ns = temporary.busy_ns;
            let track = &mut tracks[track.0 as usize];
            track.lanes.extend(lanes);
            track.count += count;
            track.busy_ns = track.busy_ns.saturating_add(busy_ns);
        }
    }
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
    pub fn stored_row(
        &mut self,
        mut track: TrackId,
        mut row: Row,
        nesting: Nesting,
        args: Args<'_>,
    ) {
        row.flags = row.flags.without(Flags::BEGIN | Flags::END);
        if self.track_mut(track).kind.holds_slices() {
            let limit_ns = row.dur_ns.clamp(0, Span::VALID.end_ns);
            row = row.with_children_ns(nesting.ceded_ns.clamp(-limit_ns, limit_ns));
            if nesting.pile > 0 {
                track = self.track_for_pile(track, nesting.pile);
            }
        }
        self.push(track, row, args);
    }

    fn track_for_pile(&mut self, track: TrackId, pile: u32) -> TrackId {
        if let Some(&known) = self.stored_piles.0.get(&(track, pile)) {
            return known;
        }
        let Track { owner, kind, .. } = *self.track_mut(track);
        let temporary = self.add_track(owner, kind, "");
        self.stored_piles.0.insert((track, pile), temporary);
        temporary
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
