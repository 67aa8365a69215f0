//! Dependencies in a trace of slices: a flow from one thread starts work on another.
//!
//! A flow proves that its target could not begin before the flow left. It ended a wait only if the target's thread had
//! nothing else to do by then.
//!
//! # Example
//!
//! ```text
//! ms       0    10   20   30   40   50   60   70   80
//! main     [prepare--]                        [draw]
//!               a    b                        ^
//!               v    +--------------v         c
//! worker        [decode-------------][resize--]
//! ```
//!
//! `draw` begins at 70 after a gap, and flow `c` left in that gap, so the walk goes to `worker`. `resize` begins at 50, but
//! its flow `b` left at 20, while `worker` was still in `decode`. It was only queued, so the walk stays on `worker`.
//! `decode` begins at 10 after a gap, and flow `a` leads back to `main`. The path is `prepare` 0–10, `decode` 10–50,
//! `resize` 50–70 and `draw` 70–80. The second half of `prepare` is not on it.
//!
//! In a trace without flows, the path stays on one thread.

pub(super) mod arguments;
mod arrivals;
mod choice;
mod claims;
#[cfg(test)]
mod claims_tests;
pub(super) mod facts;
pub(super) mod findings;
pub(super) mod names;
mod slices;
#[cfg(test)]
pub(super) mod tests;
pub(super) mod threads;
pub(super) mod tree;

use rustc_hash::FxHashSet;

use self::arrivals::Arrivals;
use self::slices::Slices;
use super::kernel::has_activity;
use super::segment::{Cause, Inference, Object, Segment};
use super::walker::{Handover, Path, Provider};
use crate::Result;
use crate::analysis::Query;
use crate::model::{Catalog, StringId, TaskId, TaskRows, TrackKind};

pub(super) fn has_flows(catalog: &Catalog) -> bool {
    catalog.records(TrackKind::FlowsIn) && catalog.records(TrackKind::Slices)
}

/// Whether some thread has slices that a path can go through.
pub(super) fn has_slices(catalog: &Catalog) -> bool {
    let mut tracks = catalog.tracks.iter();
    tracks.any(|track| threads::is_work(catalog, track))
}

/// The tasks that slices and flows explain. The kernel's events say more, so a task that has those is left to them.
pub(super) fn tasks_explained(catalog: &Catalog) -> FxHashSet<TaskId> {
    if !has_activity(catalog) {
        return (0..catalog.tasks.len() as u32).map(TaskId).collect();
    }
    if !has_flows(catalog) {
        return FxHashSet::default();
    }
    let owners = |kind| {
        let tracks = catalog.tracks_of_kind(kind);
        tracks.filter_map(|(_, track)| track.owner.task())
    };
    let mut tasks: FxHashSet<_> = owners(TrackKind::Slices).collect();
    for task in owners(TrackKind::States).chain(owners(TrackKind::Syscalls)) {
        tasks.remove(&task);
    }
    tasks
}

/// The end of a task's last slice, or `until_ns` if it is still in a slice then. Slices that never end do not count.
pub(super) fn last_in_slice_ns(
    query: &Query,
    rows: &TaskRows,
    task: TaskId,
    until_ns: i64,
) -> Result<Option<i64>> {
    let piece = Slices::new(&query.trace).piece_before(rows, task, until_ns)?;
    Ok(match piece.innermost {
        Some(_) => Some(until_ns),
        None => piece.start_ns,
    })
}

pub(super) struct Flows<'q> {
    query: &'q Query,
    tasks: FxHashSet<TaskId>,
    /// Built when a path first reaches one of `tasks`, so that a kernel trace does not pay for it.
    rows: Option<TaskRows>,
    slices: Slices<'q>,
}

impl<'q> Flows<'q> {
    pub fn new(query: &'q Query) -> Self {
        Self {
            query,
            tasks: tasks_explained(query.catalog()),
            rows: None,
            slices: Slices::new(&query.trace),
        }
    }
}

impl Provider for Flows<'_> {
    #[inline]
    fn knows(&self, task: TaskId) -> bool {
        !self.tasks.is_empty() && self.tasks.contains(&task)
    }

    async fn step(&mut self, path: &mut Path<impl FnMut(Segment)>) -> Result<()> {
        /// A step looks into several lanes, so it counts as this many rows read.
        const ROWS_PER_STEP: u64 = 16;
        self.query.pause(ROWS_PER_STEP).await;

        let trace = &self.query.trace;
        let rows = self.rows.get_or_insert_with(|| TaskRows::new(trace));
        let piece = self.slices.piece_before(rows, path.task(), path.now_ns())?;
        let (cause, object) = match piece.innermost {
            Some((id, row)) => {
                let name = row.as_slice().name();
                (Cause::Slice, Object::Slice { id, name })
            }
            None => (Cause::NoSlice, Object::None),
        };

        let arrivals = Arrivals {
            trace,
            rows,
            piece: &piece,
        };
        if let Some(edge) = arrivals.that_ended_wait()?
            && (edge.left_ns < path.now_ns() || path.may_go_to(edge.sender))
        {
            path.emit(edge.arrived_ns, cause, object);
            if path.now_ns() > edge.arrived_ns {
                // The interval that is being explained begins after the flow arrived.
                return Ok(());
            }
            let flow = Object::Flow {
                name: edge.name,
                sender: edge.sender,
            };
            path.mark(edge.inference);
            path.emit(edge.left_ns, Cause::Flow, flow);
            if path.go_to(edge.sender) && piece.start_ns.is_some() {
                path.remember(Segment {
                    span: piece.span(),
                    task: piece.task,
                    cause,
                    object,
                    inference: None,
                });
                // A slice is only guessed to have waited, and before this piece its thread was at work on something else.
                // So the sender answers for the piece alone.
                if edge.inference == Some(Inference::WaitInSlice) {
                    path.plan_handover(Handover {
                        to: piece.task,
                        ts_ns: piece.span().start_ns,
                        inference: None,
                    });
                }
            }
            return Ok(());
        }
        match piece.start_ns {
            Some(start_ns) => path.emit(start_ns, cause, object),
            None => path.fall_back(Cause::NoSlice),
        }
        Ok(())
    }

    fn stack_of(&mut self, segment: &Segment) -> Result<Vec<StringId>> {
        let trace = &self.query.trace;
        let rows = self.rows.get_or_insert_with(|| TaskRows::new(trace));
        let mut names = Vec::new();
        for lane in rows.lanes_of(segment.task, TrackKind::Slices) {
            if let Some((_, row)) = trace.row_at_or_before(lane, segment.span.start_ns)?
                && row.span().covers(segment.span)
            {
                names.push(row.as_slice().name());
            }
        }
        names.reverse();
        Ok(names)
    }
}
