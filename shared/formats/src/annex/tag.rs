//! What an event of an export must say besides its time, name and arguments, to become the same row again.

use std::collections::hash_map::Entry;
use std::fmt;

use rustc_hash::FxHashMap;

use crate::Result;
use crate::build::Nesting;
use crate::export::edges::Edge;
use crate::model::{Cursor, Flags, LaneId, Row, Trace, TrackId};
use crate::time::Span;

/// The tag of an event that only repeats, for other tools, what another event or the annex says.
pub const COPY: &str = "";

/// It is written as `TRACK:DURATION:FLAGS:PILE:CEDED`, without the zeros at the end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tag {
    pub track: TrackId,
    /// 0 if the event itself gives its duration.
    pub dur_ns: i64,
    pub flags: Flags,
    pub nesting: Nesting,
}

impl Tag {
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut parts = std::str::from_utf8(text).ok()?.split(':');
        let mut next = || parts.next().unwrap_or("0");
        Some(Self {
            track: TrackId(next().parse().ok()?),
            dur_ns: next().parse().ok()?,
            flags: Flags(next().parse().ok()?),
            nesting: Nesting {
                pile: next().parse().ok()?,
                ceded_ns: next().parse().ok()?,
            },
        })
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Nesting { pile, ceded_ns } = self.nesting;
        let numbers = [self.dur_ns, self.flags.0.into(), pile.into(), ceded_ns];
        let last_needed = numbers.iter().rposition(|&number| number != 0);
        write!(out, "{}", self.track.0)?;
        for number in &numbers[..last_needed.map_or(0, |index| index + 1)] {
            write!(out, ":{number}")?;
        }
        Ok(())
    }
}

/// Makes the tags of an export. It must be given every row of a lane once, and in order.
pub struct Tags<'a> {
    trace: &'a Trace,
    /// For each lane that is being written: a cursor on the lane below, and the first row there that is not yet summed.
    below: FxHashMap<LaneId, (Cursor, Option<Row>)>,
}

impl<'a> Tags<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        Self {
            trace,
            below: FxHashMap::default(),
        }
    }

    /// The tag of an event that marks the beginning of a row.
    pub fn of(&mut self, edge: &Edge<'_>) -> Result<Tag> {
        let lane = edge.id.lane;
        let depth = edge.track.lanes[lane.index as usize].depth;
        let mut ceded_ns = 0;
        if edge.track.kind.holds_slices() {
            let children_ns = edge.row.as_slice().children_ns();
            ceded_ns = children_ns.saturating_sub(self.time_on_lane_below(edge)?);
        }
        Ok(Tag {
            track: lane.track,
            dur_ns: edge.row.dur_ns,
            flags: edge.row.flags,
            nesting: Nesting {
                pile: lane.index.saturating_sub(depth),
                ceded_ns,
            },
        })
    }

    /// The total duration of a slice's children.
    fn time_on_lane_below(&mut self, edge: &Edge<'_>) -> Result<i64> {
        let lane = edge.id.lane;
        let lanes = &edge.track.lanes[lane.index as usize..];
        if lanes.get(1).is_none_or(|below| below.depth == 0) {
            return Ok(0);
        }
        let (children, next) = match self.below.entry(lane) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let index = lane.index + 1;
                let mut children = self.trace.rows(LaneId { index, ..lane }, Span::ALL);
                let first = children.next_row()?;
                place.insert((children, first))
            }
        };
        let mut total_ns = 0i64;
        while let Some(child) = next.take_if(|child| child.start_ns < edge.row.end_ns()) {
            total_ns = total_ns.saturating_add(child.dur_ns);
            *next = children.next_row()?;
        }
        if edge.id.ordinal + 1 == lanes[0].rows() {
            self.below.remove(&lane);
        }
        Ok(total_ns)
    }
}
