//! Decides which of the flows that arrive at a thread, if any, ended a wait.

use super::slices::Piece;
use crate::Result;
use crate::analysis::why::segment::Inference;
use crate::model::{Flags, Flow, Row, RowId, StringId, TaskId, TaskRows, Trace, TrackKind};
use crate::time::Span;

/// A thread that is waiting takes up new work within this time, even on a busy machine.
const PROMPT_NS: i64 = 1_000_000;
/// The most flows that are examined for one piece. With more, the walk may stay on the thread when it could have left.
const MAX_FLOWS: usize = 256;

/// A flow that ended a wait.
#[derive(Clone, Copy)]
pub struct Edge {
    pub name: StringId,
    pub sender: TaskId,
    pub left_ns: i64,
    /// When the work that it leads to began.
    pub arrived_ns: i64,
    pub inference: Option<Inference>,
}

/// The flows that arrive during one piece of a thread's time, or at the slice that follows it.
pub struct Arrivals<'a> {
    pub trace: &'a Trace,
    pub rows: &'a TaskRows,
    pub piece: &'a Piece,
}

fn sent_ns(arrival: &Row) -> i64 {
    arrival.as_flow().other_ns()
}

impl Arrivals<'_> {
    pub fn that_ended_wait(&self) -> Result<Option<Edge>> {
        match self.at_next_slice()? {
            Some(edge) => Ok(Some(edge)),
            None => self.within_piece(),
        }
    }

    /// The flow that made the next slice begin.
    fn at_next_slice(&self) -> Result<Option<Edge>> {
        let Some((next_id, next)) = self.piece.next else {
            return Ok(None);
        };
        // If the slice before runs right up to the next one, the thread was never free.
        if let Some((_, current)) = self.piece.innermost
            && current.end_ns() == next.start_ns
        {
            return Ok(None);
        }

        // A flow that is bound to the next slice arrives ahead of it. If it is far ahead, the thread was waiting for
        // something else.
        let earliest_ns = next.start_ns.saturating_sub(PROMPT_NS);
        let window = Span::new(earliest_ns.max(self.piece.span().start_ns), next.end_ns());
        let mut arrivals = self.arrivals_in(window)?;
        arrivals.retain(|row| {
            let leads_to_next = row.start_ns >= next.start_ns || row.has(Flags::BINDS_TO_NEXT);
            leads_to_next && sent_ns(row) <= next.start_ns
        });
        if !arrivals.iter().any(|row| self.may_end_wait(row)) {
            return Ok(None);
        }

        // Tracers wrap a task in slices of their own, so the flow may lead to a slice just inside the next one. Only the
        // first target counts: later ones were queued behind it.
        let mut first_target = None;
        let mut edges = Vec::new();
        for row in &arrivals {
            let flow = self.rows.flow(self.piece.task, TrackKind::FlowsIn, row)?;
            let after_start_ns = flow.to.ts_ns.saturating_sub(next.start_ns);
            let is_just_inside =
                (0..=PROMPT_NS).contains(&after_start_ns) && after_start_ns < next.dur_ns.max(1);
            if flow.to.row != Some(next_id) && !is_just_inside {
                continue;
            }
            if *first_target.get_or_insert(flow.to.row) == flow.to.row
                && self.may_end_wait(row)
                && let Some(edge) = self.edge_of(&flow, next.start_ns)?
            {
                edges.push(edge);
            }
        }
        Ok(last_to_leave(edges))
    }

    /// A flow that arrives where no slice begins, such as at the end of a slice that waits for a result.
    fn within_piece(&self) -> Result<Option<Edge>> {
        let span = self.piece.span();
        let mut edges = Vec::new();
        for row in self.arrivals_in(span)? {
            let leads_to_later_slice = row.has(Flags::BINDS_TO_NEXT)
                || (row.start_ns == span.end_ns && self.piece.next.is_some());
            if leads_to_later_slice || row.start_ns == span.start_ns || !self.may_end_wait(&row) {
                continue;
            }
            let flow = self.rows.flow(self.piece.task, TrackKind::FlowsIn, &row)?;
            if let Some(edge) = self.edge_of(&flow, row.start_ns)? {
                edges.push(edge);
            }
        }
        Ok(last_to_leave(edges))
    }

    /// A quick test that spares looking up the rows of most flows.
    fn may_end_wait(&self, arrival: &Row) -> bool {
        let is_in_gap = self.piece.innermost.is_none();
        arrival.as_flow().other_task() != self.piece.task
            && sent_ns(arrival) <= arrival.start_ns
            && (is_in_gap || sent_ns(arrival) > self.piece.span().start_ns)
    }

    /// The edge that a flow gives, if the thread can have been waiting for it until `arrived_ns`.
    fn edge_of(&self, flow: &Flow, arrived_ns: i64) -> Result<Option<Edge>> {
        let free_since_ns = self.piece.span().start_ns;
        let left_ns = self.latest_departure_ns(flow)?;
        let was_free_when_sent = flow.from.ts_ns >= free_since_ns;
        let was_free_when_sender_ended = (free_since_ns..=arrived_ns).contains(&left_ns);
        if !was_free_when_sent && !was_free_when_sender_ended {
            return Ok(None);
        }

        let left_ns = left_ns.min(arrived_ns);
        let delay_ns = arrived_ns.saturating_sub(left_ns);
        let inference = if self.piece.innermost.is_some() {
            // A slice may be working or waiting. It looks like waiting if it went on for a while, and then moved on as
            // soon as the flow left.
            let waited_ns = flow.from.ts_ns.saturating_sub(free_since_ns);
            if delay_ns > PROMPT_NS || delay_ns >= waited_ns {
                return Ok(None);
            }
            Some(Inference::WaitInSlice)
        } else if delay_ns > PROMPT_NS {
            Some(Inference::SlowFlow)
        } else if !was_free_when_sent || left_ns.saturating_sub(flow.from.ts_ns) > PROMPT_NS {
            Some(Inference::SentAtSliceEnd)
        } else {
            None
        };
        Ok(Some(Edge {
            name: flow.name,
            sender: flow.from.task,
            left_ns,
            arrived_ns,
            inference,
        }))
    }

    /// Perfetto, PyTorch and Chrome's `bind_id` attach a flow to a whole slice, and give it the time of the slice's start.
    /// Such a flow may have left at any time until the slice's end.
    fn latest_departure_ns(&self, flow: &Flow) -> Result<i64> {
        if let Some(id) = flow.from.row
            && let Some((track, _)) = self.trace.lane(id.lane)
            && track.kind == TrackKind::Slices
            && let Some(slice) = self.trace.row(id)?
            && slice.start_ns == flow.from.ts_ns
            && !slice.has(Flags::UNFINISHED)
        {
            return Ok(slice.end_ns());
        }
        Ok(flow.from.ts_ns)
    }

    /// The first flows that arrive at the thread within `window`, both ends included.
    fn arrivals_in(&self, window: Span) -> Result<Vec<Row>> {
        let mut arrivals = Vec::new();
        for lane in self.rows.lanes_of(self.piece.task, TrackKind::FlowsIn) {
            // A cursor would copy a whole chunk for these few rows.
            let before_ns = window.start_ns.saturating_sub(1);
            let before = self.trace.row_at_or_before(lane, before_ns)?;
            let mut ordinal = before.map_or(0, |(id, _)| id.ordinal + 1);
            while arrivals.len() < MAX_FLOWS
                && let Some(row) = self.trace.row(RowId { lane, ordinal })?
                && row.start_ns <= window.end_ns
            {
                arrivals.push(row);
                ordinal += 1;
            }
        }
        Ok(arrivals)
    }
}

/// Work that needs several flows waits for the last of them.
fn last_to_leave(edges: Vec<Edge>) -> Option<Edge> {
    edges.into_iter().max_by_key(|edge| edge.left_ns)
}
