//! Finds the time that a name's total counts more than once, because its slices nest in each other or overlap.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::Result;
use crate::analysis::Query;
use crate::model::{Flags, LaneId, OrderedRows, StringId, Track, TrackId};
use crate::time::Span;

/// Rows are counted as read in batches of this many.
const ROWS_PER_PAUSE: u64 = 1024;

#[derive(Default)]
pub struct Overlaps {
    /// The lanes of the current track that have a name in common with another. Only these are read a second time.
    suspects: BTreeSet<u32>,
    repeated_ns: FxHashMap<StringId, i64>,
}

impl Overlaps {
    /// Notes that both lanes have a slice of one name. The slices of a single lane never overlap.
    #[inline]
    pub fn suspect(&mut self, first: LaneId, second: LaneId) {
        if first.index != second.index && first.track == second.track {
            self.suspects.extend([first.index, second.index]);
        }
    }

    /// Measures the overlaps on the suspected lanes. Call it after each track.
    pub async fn measure(&mut self, query: &Query, id: TrackId, track: &Track) -> Result<()> {
        let span = if query.catalog().is_timed(track) {
            query.span
        } else {
            Span::ALL
        };
        let lanes = std::mem::take(&mut self.suspects).into_iter();
        let cursors = lanes.map(|index| query.trace.rows(LaneId { track: id, index }, span));
        let mut rows = OrderedRows::new(cursors)?;
        let mut open_until_ns = FxHashMap::<StringId, i64>::default();
        let mut rows_read = 0u64;
        while let Some((row, _)) = rows.next_row()? {
            if !row.has(Flags::UNFINISHED)
                && let Some(inside) = row.span().intersection(span)
            {
                let until_ns = open_until_ns.entry(row.name_id()).or_insert(i64::MIN);
                if *until_ns > inside.start_ns {
                    let twice = Span::new(inside.start_ns, inside.end_ns.min(*until_ns));
                    let repeated_ns = self.repeated_ns.entry(row.name_id()).or_default();
                    *repeated_ns = repeated_ns.saturating_add(twice.duration_ns());
                }
                *until_ns = inside.end_ns.max(*until_ns);
            }
            rows_read += 1;
            if rows_read.is_multiple_of(ROWS_PER_PAUSE) {
                query.pause(ROWS_PER_PAUSE).await;
            }
        }
        Ok(())
    }

    pub fn repeated_ns(&self, name: StringId) -> i64 {
        self.repeated_ns.get(&name).copied().unwrap_or(0)
    }
}
