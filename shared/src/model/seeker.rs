//! Look-ups by time in one lane, for walks that mostly stay within a chunk.

use std::sync::Arc;

use super::{LaneId, Row, RowId, Trace};
use crate::Result;

pub(crate) struct Seeker {
    lane: LaneId,
    rows: Arc<Vec<Row>>,
    first_ordinal: u64,
    /// No later chunk starts before this.
    holds_until_ns: i64,
    /// How many of `rows` started before the last time asked for.
    earlier: usize,
}

impl Seeker {
    pub fn new(lane: LaneId) -> Self {
        Self { lane, rows: Arc::default(), first_ordinal: 0, holds_until_ns: i64::MIN, earlier: 0 }
    }

    /// The last row that starts before `ts_ns`.
    #[inline]
    pub fn before(&mut self, trace: &Trace, ts_ns: i64) -> Result<Option<(RowId, Row)>> {
        if ts_ns > self.holds_until_ns || self.rows.first().is_none_or(|first| first.start_ns >= ts_ns) {
            let Some(leaf) = trace.leaf_at_or_before(self.lane, ts_ns.saturating_sub(1))? else { return Ok(None) };
            (self.rows, self.first_ordinal) = (trace.blocks.rows(&leaf)?, leaf.first_ordinal);
            (self.holds_until_ns, self.earlier) = (ts_ns.max(leaf.span.end_ns), 0);
        }
        let is_earlier = |index: usize| self.rows.get(index).is_some_and(|row| row.start_ns < ts_ns);
        let nearby = [self.earlier, self.earlier.saturating_sub(1)];
        let found = nearby.into_iter().find(|&count| is_earlier(count.wrapping_sub(1)) && !is_earlier(count));
        self.earlier = found.unwrap_or_else(|| self.rows.partition_point(|row| row.start_ns < ts_ns));
        let index = self.earlier.checked_sub(1);
        Ok(index.map(|index| (RowId { lane: self.lane, ordinal: self.first_ordinal + index as u64 }, self.rows[index])))
    }

    /// The row after the one that [`before`](Self::before) gave last.
    pub fn following(&self, trace: &Trace) -> Result<Option<Row>> {
        match self.rows.get(self.earlier) {
            Some(&row) => Ok(Some(row)),
            None => trace.row(RowId { lane: self.lane, ordinal: self.first_ordinal + self.earlier as u64 }),
        }
    }
}
