//! Look-ups by time in one lane, for walks that mostly stay within a chunk.

use std::sync::Arc;

use super::{LaneId, Row, RowId, Trace};
use crate::Result;

#[doc(hidden)]
pub struct Seeker {
    lane: LaneId,
    /// True if it will not come back to a chunk that it has left, so that there is no use in caching them.
    is_one_way: bool,
    rows: Arc<Vec<Row>>,
    first_ordinal: u64,
    /// No later chunk starts before this.
    holds_until_ns: i64,
    /// How many of `rows` started before the last time asked for.
    earlier: usize,
}

impl Seeker {
    pub fn new(lane: LaneId, is_one_way: bool) -> Self {
        Self {
            lane,
            is_one_way,
            rows: Arc::default(),
            first_ordinal: 0,
            holds_until_ns: i64::MIN,
            earlier: 0,
        }
    }

    /// The last row that starts before `ts_ns`.
    #[inline]
    pub fn before(&mut self, trace: &Trace, ts_ns: i64) -> Result<Option<(RowId, Row)>> {
        if ts_ns > self.holds_until_ns
            || self
                .rows
                .first()
                .is_none_or(|first| first.start_ns >= ts_ns)
        {
            let Some(leaf) = trace.leaf_at_or_before(self.lane, ts_ns.saturating_sub(1))? else {
                return Ok(None);
            };
            self.rows = if self.is_one_way {
                trace.blocks.rows_once(&leaf)?
            } else {
                trace.blocks.rows(&leaf)?
            };
            self.first_ordinal = leaf.first_ordinal;
            self.holds_until_ns = ts_ns.max(leaf.span.end_ns);
            self.earlier = 0;
        }
        let is_earlier =
            |index: usize| self.rows.get(index).is_some_and(|row| row.start_ns < ts_ns);
        // A walk most often asks for the same row again, or for the one before it.
        let is_answer = |count: usize| count > 0 && is_earlier(count - 1) && !is_earlier(count);
        if !is_answer(self.earlier) {
            let one_fewer = self.earlier.saturating_sub(1);
            self.earlier = if is_answer(one_fewer) {
                one_fewer
            } else {
                self.rows.partition_point(|row| row.start_ns < ts_ns)
            };
        }
        let Some(index) = self.earlier.checked_sub(1) else {
            return Ok(None);
        };
        let id = RowId {
            lane: self.lane,
            ordinal: self.first_ordinal + index as u64,
        };
        Ok(Some((id, self.rows[index])))
    }

    /// The row after the one that [`before`](Self::before) gave last.
    pub fn following(&self, trace: &Trace) -> Result<Option<Row>> {
        match self.rows.get(self.earlier) {
            Some(&row) => Ok(Some(row)),
            None => trace.row(RowId {
                lane: self.lane,
                ordinal: self.first_ordinal + self.earlier as u64,
            }),
        }
    }
}
