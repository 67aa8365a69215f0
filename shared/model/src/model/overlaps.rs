//! The self time of a part of a slice, by the rule that `build/innermost.rs` applies to whole slices.
//!
//! A *pile* is a lane of depth 0 together with the deeper lanes that follow it. A track has more than one only if some
//! of its slices overlap without nesting.

use std::sync::{Mutex, PoisonError};

use rustc_hash::FxHashMap;

use super::{Flags, LaneId, OrderedRows, Row, Trace, Track, TrackId, TrackKind};
use crate::Result;
use crate::build::innermost::Innermost;
use crate::time::Span;

/// Whether a slice on this pile takes self time from the slices on other piles, and loses self time to them.
///
/// A slice whose end was lost is drawn to the end of the trace, beside its parent. It must not take all that time.
#[inline]
pub(crate) fn shares_time(kind: TrackKind, pile: usize, row: &Row) -> bool {
    kind == TrackKind::Slices && (pile == 0 || !row.has(Flags::UNFINISHED))
}

/// The last sweep of a trace. Each lane of a track needs the same one, and a sweep reads all lanes. So without this,
/// the time to clip a track would grow with the square of their number.
#[derive(Default)]
pub(super) struct LastSweep(Mutex<Option<Sweep>>);

/// The time in children of each slice of a track that crosses an edge of a range.
struct Sweep {
    track: TrackId,
    range: Span,
    /// The key is the index of the slice's lane, and its start.
    children_ns: FxHashMap<(usize, i64), i64>,
}

/// How much of the part of `slice` that lies in `range` is not its self time. The slice must cross an edge of the range.
pub(super) fn time_in_children(
    trace: &Trace,
    lane: LaneId,
    slice: &Row,
    range: Span,
) -> Result<i64> {
    let Some((track, _)) = trace.lane(lane) else {
        return Ok(0);
    };
    // If the last lane is as deep as its index, the track has one pile.
    let last_depth = track.lanes.last().map_or(0, |last| last.depth as usize);
    if track.kind != TrackKind::Slices || last_depth + 1 == track.lanes.len() {
        return time_on_lane_below(trace, lane, slice, range);
    }

    let last_sweep = trace.last_sweep.0.lock();
    let mut last_sweep = last_sweep.unwrap_or_else(PoisonError::into_inner);
    let sweep = match last_sweep.take() {
        Some(sweep) if sweep.track == lane.track && sweep.range == range => sweep,
        _ => Sweep::of(trace, lane.track, track, range)?,
    };
    let key = (lane.index as usize, slice.start_ns);
    let children_ns = sweep.children_ns.get(&key).copied().unwrap_or(0);
    *last_sweep = Some(sweep);
    Ok(children_ns)
}

fn time_on_lane_below(trace: &Trace, lane: LaneId, slice: &Row, range: Span) -> Result<i64> {
    let index = lane.index + 1;
    let below = LaneId { index, ..lane };
    let has_children = trace.lane(below).is_some_and(|(_, below)| below.depth > 0);
    let Some(part) = slice.span().intersection(range).filter(|_| has_children) else {
        return Ok(0);
    };
    let mut children = trace.rows(below, part);
    let mut total_ns = 0i64;
    while let Some(child) = children.next_row()? {
        let inside = child.span().intersection(part);
        total_ns = total_ns.saturating_add(inside.map_or(0, Span::duration_ns));
    }
    Ok(total_ns)
}

/// The slice that a sweep saw last on a lane.
#[derive(Clone, Copy, Default)]
struct Latest {
    start_ns: i64,
    crosses_edge: bool,
    is_sharing: bool,
}

impl Sweep {
    /// Divides the time in `range` among the track's slices, as the layout divided all of its time.
    fn of(trace: &Trace, id: TrackId, track: &Track, range: Span) -> Result<Self> {
        let mut children_ns = FxHashMap::<(usize, i64), i64>::default();
        let mut latest = vec![Latest::default(); track.lanes.len()];
        let mut innermost = Innermost::default();
        let mut rows = OrderedRows::new(track.lane_ids(id).map(|lane| trace.rows(lane, range)))?;
        while let Some((row, cursor)) = rows.next_row()? {
            let Some(inside) = row.span().intersection(range) else {
                continue;
            };
            let mut lose = |loser: usize, lost_ns: i64| {
                if latest[loser].crosses_edge {
                    let sum_ns = children_ns
                        .entry((loser, latest[loser].start_ns))
                        .or_default();
                    *sum_ns = sum_ns.saturating_add(lost_ns);
                }
            };
            let lane = cursor.id().lane.index as usize;
            let depth = track.lanes[lane].depth as usize;
            if lane > 0 && depth > 0 && !latest[lane - 1].is_sharing {
                lose(lane - 1, inside.duration_ns());
            }
            // The index of a pile's first lane stands for the pile.
            let is_sharing = shares_time(track.kind, lane.saturating_sub(depth), &row);
            if is_sharing {
                innermost.begin(inside, lane, lose);
            }
            latest[lane] = Latest {
                start_ns: row.start_ns,
                crosses_edge: inside != row.span(),
                is_sharing,
            };
        }
        Ok(Self {
            track: id,
            range,
            children_ns,
        })
    }
}
