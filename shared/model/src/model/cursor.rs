//! Reads the rows of one lane that fall in a span of time, with one chunk in memory.

use std::sync::atomic::Ordering;

use super::{Args, Flags, LaneId, Row, RowId, SampleRow, SliceRow, Trace, TrackKind, overlaps};
use crate::Result;
use crate::store::{self, Node, PackedArgs};
use crate::time::Span;

pub struct Cursor {
    trace: Trace,
    lane: LaneId,
    span: Span,
    reads_args: bool,
    clips: bool,
    /// A stack of the nodes of the lane's index that are still to be visited.
    unvisited: Vec<Node>,
    rows: Vec<Row>,
    args: PackedArgs,
    first_ordinal: u64,
    /// `rows[next..end]` are in the span, and have yet to be returned.
    next: usize,
    end: usize,
}

impl Cursor {
    pub(super) fn new(trace: &Trace, lane: LaneId, span: Span) -> Self {
        let unvisited = trace
            .lane(lane)
            .map(|(_, found)| found.root)
            .into_iter()
            .collect();

        Self {
            trace: trace.clone(),
            lane,
            span,
            reads_args: false,
            clips: false,
            unvisited,
            rows: Vec::new(),
            args: PackedArgs::default(),
            first_ordinal: 0,
            next: 0,
            end: 0,
        }
    }

    /// Without this, [`args`](Self::args) is always empty.
    #[doc(hidden)]
    pub fn with_args(mut self) -> Self {
        self.reads_args = true;
        self
    }

    /// Shortens the rows that cross an edge of the span, with their self time or their weight.
    pub fn clipped(mut self) -> Self {
        self.clips = true;
        self
    }

    #[inline]
    pub fn next_row(&mut self) -> Result<Option<Row>> {
        while self.next == self.end {
            if !self.read_chunk()? {
                return Ok(None);
            }
        }
        self.next += 1;
        Ok(Some(self.rows[self.next - 1]))
    }

    /// The arguments of the row that [`next_row`](Self::next_row) gave last.
    #[inline]
    pub fn args(&self) -> Args<'_> {
        self.args.get(self.next.wrapping_sub(1))
    }

    /// The id of the row that [`next_row`](Self::next_row) gave last.
    #[inline]
    pub fn id(&self) -> RowId {
        RowId {
            lane: self.lane,
            ordinal: (self.first_ordinal + self.next as u64).saturating_sub(1),
        }
    }

    fn read_chunk(&mut self) -> Result<bool> {
        let blocks = &self.trace.blocks;
        let span = self.span;
        let leaf = loop {
            match self.unvisited.pop() {
                None => return Ok(false),
                Some(node) if node.span.intersection(span).is_none() => {}
                Some(node) if node.is_leaf() => break node,
                Some(node) => self.unvisited.extend(blocks.children(&node)?.iter().rev()),
            }
        };
        self.next = 0;
        self.end = 0;
        // A scan would push what the screen needs out of the cache, so only the chunks at its edges go through it.
        if span.covers(leaf.span) {
            blocks.decode(leaf.block, |bytes| {
                store::decode_rows(bytes, &mut self.rows)
            })?;
        } else {
            self.rows.clone_from(&*blocks.rows(&leaf)?);
        }
        if self.reads_args {
            self.args = blocks.decode_args(&leaf)?;
        }
        self.first_ordinal = leaf.first_ordinal;
        self.end = self.rows.partition_point(|row| row.start_ns <= span.end_ns);
        let is_before = |row: &Row| row.start_ns < span.start_ns && row.end_ns() <= span.start_ns;
        self.next = self.rows[..self.end].partition_point(is_before);
        blocks
            .rows_scanned
            .fetch_add((self.end - self.next) as u64, Ordering::Relaxed);
        if self.clips && self.next < self.end {
            self.clip(self.next)?;
            self.clip(self.end - 1)?;
        }
        Ok(true)
    }

    fn clip(&mut self, index: usize) -> Result<()> {
        let mut row = self.rows[index];
        let Some(inside) = self
            .span
            .intersection(row.span())
            .filter(|inside| *inside != row.span())
        else {
            return Ok(());
        };
        // Some flags describe how the row began or ended, and are untrue of an edge that is cut off.
        let before = (Flags::MIGRATED | Flags::NEW_TASK).when(row.start_ns < inside.start_ns);
        let after = (Flags::SWITCHED_OUT | Flags::PREEMPTED | Flags::NO_REASON)
            .when(row.end_ns() > inside.end_ns);
        row.flags = row.flags.without(before | after) | Flags::CLIPPED;
        row.start_ns = inside.start_ns;
        row.dur_ns = inside.duration_ns();
        let kind = self.trace.lane(self.lane).map(|(track, _)| track.kind);
        if kind == Some(TrackKind::Samples) {
            SampleRow::weigh_by_duration(&mut row);
        }
        if kind.is_some_and(TrackKind::holds_slices) && row.as_slice().children_ns() != 0 {
            let whole = &self.rows[index];
            let children_ns = overlaps::time_in_children(&self.trace, self.lane, whole, self.span)?;
            SliceRow::set_children_ns(&mut row, children_ns);
        }
        self.rows[index] = row;
        Ok(())
    }
}
