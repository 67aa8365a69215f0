//! A trace as the beginnings and ends of its rows, in time order, which is how most formats want it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::Result;
use crate::build::heap::HEAP_TRACK;
use crate::model::{
    Args, Catalog, Cursor, Flags, OrderedRows, Row, RowId, Trace, Track, TrackId, TrackKind,
};
use crate::time::Span;

/// The kinds of track whose rows every timeline format has events for.
pub const EVENT_KINDS: [TrackKind; 5] = [
    TrackKind::Slices,
    TrackKind::AsyncSlices,
    TrackKind::Syscalls,
    TrackKind::Instants,
    TrackKind::Counter,
];

const MAX_SAMPLE_EVENTS: i64 = 10_000;

pub struct Edge<'a> {
    pub is_end: bool,
    pub ts_ns: i64,
    pub row: Row,
    pub id: RowId,
    pub track: &'a Track,
    /// Empty at an end.
    pub args: Args<'a>,
}

/// The tracks of these kinds that have a clock.
pub fn timed<'a>(
    catalog: &'a Catalog,
    kinds: &'a [TrackKind],
) -> impl Iterator<Item = (TrackId, &'a Track)> + Clone {
    let tracks = (0..).map(TrackId).zip(&catalog.tracks);
    tracks.filter(|(_, track)| kinds.contains(&track.kind) && catalog.is_timed(track))
}

/// As [`timed`], without the tracks of allocations, which other tools would show as markers that the program set.
pub fn shown<'a>(
    catalog: &'a Catalog,
    kinds: &'a [TrackKind],
) -> impl Iterator<Item = (TrackId, &'a Track)> + Clone {
    timed(catalog, kinds).filter(|(_, track)| !is_heap(track))
}

/// True for a track whose instants are allocations and frees.
pub fn is_heap(track: &Track) -> bool {
    track.kind == TrackKind::Instants && track.name == HEAP_TRACK
}

/// How many events to write for a row of samples, in a format that has one for each sample. The limit keeps a small
/// input from making an endless export.
pub fn sample_events(row: &Row) -> i64 {
    let sample = row.as_sample();
    // A weight that comes with no number of samples still needs an event to carry it.
    let least = sample.is_weighted().into();
    sample.samples().clamp(least, MAX_SAMPLE_EVENTS)
}

/// For each lane of a track, the first lane of its pile. Slices of one pile nest; those of two may overlap.
pub fn piles(track: &Track) -> Vec<u32> {
    (0..)
        .zip(&track.lanes)
        .map(|(index, lane): (u32, _)| index.saturating_sub(lane.depth))
        .collect()
}

fn ordered<'a>(
    trace: &Trace,
    tracks: impl IntoIterator<Item = (TrackId, &'a Track)>,
) -> Result<OrderedRows> {
    let lanes = tracks
        .into_iter()
        .flat_map(|(id, track)| track.lane_ids(id));
    OrderedRows::new(lanes.map(|lane| trace.rows(lane, Span::ALL).with_args()))
}

fn beginning<'a>(trace: &'a Trace, row: Row, cursor: &'a Cursor) -> Edge<'a> {
    let id = cursor.id();
    let args = cursor.args();
    Edge {
        is_end: false,
        ts_ns: row.start_ns,
        row,
        id,
        track: &trace.catalog().tracks[id.lane.track.0 as usize],
        args,
    }
}

/// Visits the beginning of each row, in time order.
pub fn each_row<'a>(
    trace: &Trace,
    tracks: impl IntoIterator<Item = (TrackId, &'a Track)>,
    mut visit: impl FnMut(&Edge<'_>) -> Result<()>,
) -> Result<()> {
    let mut rows = ordered(trace, tracks)?;
    while let Some((row, cursor)) = rows.next_row()? {
        visit(&beginning(trace, row, cursor))?;
    }
    Ok(())
}

/// Visits the beginnings and the ends of rows, in time order.
///
/// Parents begin before their children and end after them. Only finished slices, calls and runs have an end.
pub fn each_edge<'a>(
    trace: &Trace,
    tracks: impl IntoIterator<Item = (TrackId, &'a Track)>,
    mut visit: impl FnMut(&Edge<'_>) -> Result<()>,
) -> Result<()> {
    let mut rows = ordered(trace, tracks)?;
    // For each open row: its end, the serial number of its beginning, and its index in `open`. The earliest end comes
    // first, and of equal ends the one that began last.
    let mut ends = BinaryHeap::new();
    let mut open = Vec::<(Row, RowId, &Track)>::new();
    let mut free_slots = Vec::new();
    for serial in 0u64.. {
        let next = rows.next_row()?;
        let now_ns = next.map_or(i64::MAX, |(row, _)| row.start_ns);
        while let Some(&(Reverse(ts_ns), _, slot)) = ends.peek()
            && ts_ns <= now_ns
        {
            let (row, id, track): (Row, RowId, &Track) = open[slot];
            ends.pop();
            free_slots.push(slot);
            visit(&Edge {
                is_end: true,
                ts_ns,
                row,
                id,
                track,
                args: Args::NONE,
            })?;
        }
        let Some((row, cursor)) = next else { break };
        let id = cursor.id();
        let track = &trace.catalog().tracks[cursor.id().lane.track.0 as usize];
        visit(&beginning(trace, row, cursor))?;
        let has_length =
            track.kind.holds_slices() || matches!(track.kind, TrackKind::Syscalls | TrackKind::Cpu);
        if has_length && !never_ends(track, &row) {
            let slot = free_slots.pop().unwrap_or(open.len());
            if slot == open.len() {
                open.push((row, id, track));
            } else {
                open[slot] = (row, id, track);
            }
            ends.push((Reverse(row.end_ns()), serial, slot));
        }
    }
    Ok(())
}

/// True for a slice whose end is not in the trace. A system call that never returned still ends,
/// with its task or at the next call.
pub fn never_ends(track: &Track, row: &Row) -> bool {
    row.has(Flags::UNFINISHED) && track.kind.holds_slices()
}
