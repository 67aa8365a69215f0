//! Cuts a thread's time into pieces, in each of which no slice begins or ends.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::Result;
use crate::model::{Flags, LaneId, Row, RowId, Seeker, TaskId, TaskRows, Trace, TrackKind};
use crate::time::Span;

/// Each open lane holds a chunk of rows in memory. Beyond this many, all are closed, and opened again when needed.
const MAX_OPEN_LANES: usize = 512;

pub struct Piece {
    pub task: TaskId,
    /// When a slice of the task last began or ended. `None` before its first slice.
    pub start_ns: Option<i64>,
    pub end_ns: i64,
    /// The innermost slice that the task is in. `None` in a gap between slices.
    pub innermost: Option<(RowId, Row)>,
    /// The outermost slice that begins where the piece ends.
    pub next: Option<(RowId, Row)>,
}

impl Piece {
    pub fn span(&self) -> Span {
        Span::new(self.start_ns.unwrap_or(i64::MIN), self.end_ns)
    }
}

pub struct Slices<'t> {
    trace: &'t Trace,
    seekers: FxHashMap<LaneId, Seeker>,
}

impl<'t> Slices<'t> {
    pub fn new(trace: &'t Trace) -> Self {
        Self {
            trace,
            seekers: FxHashMap::default(),
        }
    }

    /// The piece that ends at `end_ns`. A slice that never ends is ignored: its end event may simply have been lost.
    pub fn piece_before(&mut self, rows: &TaskRows, task: TaskId, end_ns: i64) -> Result<Piece> {
        if self.seekers.len() > MAX_OPEN_LANES {
            self.seekers.clear();
        }
        let mut piece = Piece {
            task,
            start_ns: None,
            end_ns,
            innermost: None,
            next: None,
        };
        let mut is_parent_open = false;
        for id in rows.lanes_of(task, TrackKind::Slices) {
            let Some((track, lane)) = self.trace.lane(id) else {
                continue;
            };
            if track.is_summary() {
                continue;
            }
            // The children of a slice that is over are over too.
            if (lane.depth > 0 && !is_parent_open) || !self.trace.catalog().is_timed(track) {
                continue;
            }
            is_parent_open = self.read_lane(id, &mut piece)?;
        }
        Ok(piece)
    }

    /// Narrows the piece by one lane, and returns whether the lane has a slice open at the end of the piece.
    fn read_lane(&mut self, lane: LaneId, piece: &mut Piece) -> Result<bool> {
        let seeker = self
            .seekers
            .entry(lane)
            .or_insert_with(|| Seeker::new(lane, false));
        let mut last = seeker.before(self.trace, piece.end_ns.saturating_add(1))?;
        if let Some((id, row)) = last
            && row.start_ns == piece.end_ns
        {
            if piece.next.is_none_or(|(_, next)| row.dur_ns > next.dur_ns) {
                piece.next = Some((id, row));
            }
            last = seeker.before(self.trace, piece.end_ns)?;
        }
        let Some((id, row)) = last else {
            return Ok(false);
        };

        let is_finished = !row.has(Flags::UNFINISHED);
        if is_finished && row.end_ns() < piece.end_ns {
            piece.start_ns = piece.start_ns.max(Some(row.end_ns()));
            return Ok(false);
        }
        piece.start_ns = piece.start_ns.max(Some(row.start_ns));
        let nesting = |row: Row| (row.start_ns, Reverse(row.dur_ns));
        let is_inside = |(_, outer): (RowId, Row)| nesting(row) >= nesting(outer);
        if is_finished && piece.innermost.is_none_or(is_inside) {
            piece.innermost = Some((id, row));
        }
        Ok(true)
    }
}
