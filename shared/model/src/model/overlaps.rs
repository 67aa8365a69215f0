//! The self time of a part of a slice, by the rule that `build/innermost.rs` applies to whole slices.
//!
//! A *pile* is a lane of depth 0 together with the deeper lanes that follow it. A track has more than one only if some
//! of its slices overlap without nesting.

use std::cmp::Reverse;

use super::{Flags, LaneId, OrderedRows, Row, Trace, TrackKind};
use crate::Result;
use crate::time::Span;

/// Clipping a slice reads from every pile that shares time with it, so their number is limited.
const MAX_SHARING_PILES: usize = 32;

/// Whether a slice on this pile takes self time from the slices on other piles, and loses self time to them.
///
/// A slice whose end was lost is drawn to the end of the trace, beside its parent. It must not take all that time.
#[inline]
pub(crate) fn shares_time(kind: TrackKind, pile: usize, row: &Row) -> bool {
    kind == TrackKind::Slices
        && (pile == 0 || (pile < MAX_SHARING_PILES && !row.has(Flags::UNFINISHED)))
}

/// How much of `part`, which lies within `slice`, is not the self time of that slice.
pub(super) fn time_in_children(
    trace: &Trace,
    lane: LaneId,
    slice: &Row,
    part: Span,
) -> Result<i64> {
    let Some((track, _)) = trace.lane(lane) else {
        return Ok(0);
    };
    let piles = || {
        let piles = track.lanes.chunk_by(|_, next| next.depth > 0);
        let ranges = piles.scan(0, |end, pile| {
            let start = *end;
            *end += pile.len() as u32;
            Some(start..*end)
        });
        ranges.take(MAX_SHARING_PILES).enumerate()
    };
    let pile_of = |index| {
        let found = piles().find(|(_, lanes)| lanes.contains(&index));
        found.map_or(MAX_SHARING_PILES, |(pile, _)| pile)
    };
    let at = |index| LaneId { index, ..lane };

    let mut lanes = Vec::new();
    let below = at(lane.index + 1);
    if trace.lane(below).is_some_and(|(_, below)| below.depth > 0) {
        lanes.push(below);
    }
    let own_pile = pile_of(lane.index);
    let is_sharing = shares_time(track.kind, own_pile, slice);
    // A slice that takes time from this one begins later, or at the same time and is shorter.
    let order = |row: &Row| (row.start_ns, Reverse(row.dur_ns));
    let takes_time = |index, row: &Row| {
        order(row) >= order(slice) && shares_time(track.kind, pile_of(index), row)
    };
    if is_sharing {
        for (_, other_lanes) in piles().filter(|&(pile, _)| pile != own_pile) {
            for index in other_lanes {
                lanes.push(at(index));
                // Deeper lanes add nothing, unless they lie under a slice that takes no time itself.
                let first = trace.row_at_or_before(at(index), part.start_ns)?;
                let last = trace.row_at_or_before(at(index), part.end_ns)?;
                let hides_children =
                    |(_, row): (_, Row)| row.end_ns() > part.start_ns && !takes_time(index, &row);
                if !first.into_iter().chain(last).any(hides_children) {
                    break;
                }
            }
        }
    }

    let mut rows = OrderedRows::new(lanes.into_iter().map(|lane| trace.rows(lane, part)))?;
    let mut total_ns = 0i64;
    let mut counted_until_ns = part.start_ns;
    while let Some((row, cursor)) = rows.next_row()? {
        let index = cursor.id().lane.index;
        let is_child = index == below.index && pile_of(index) == own_pile;
        let start_ns = row.start_ns.max(counted_until_ns);
        let end_ns = row.end_ns().min(part.end_ns);
        if end_ns > start_ns && (is_child || takes_time(index, &row)) {
            total_ns = total_ns.saturating_add(end_ns.saturating_sub(start_ns));
            counted_until_ns = end_ns;
        }
    }
    Ok(total_ns)
}
