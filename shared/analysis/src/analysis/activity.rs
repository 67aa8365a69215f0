//! How many tracks are busy at each moment of a whole trace, which the viewer draws above the timeline.
//!
//! That takes a summary of every thread, so a large `.twl` carries the result.

use rustc_hash::FxHashSet;

use crate::model::{Catalog, LaneId, Owner, Trace, Track, TrackId, TrackKind};
use crate::sorting::Sorting;
use crate::table::{Table, Unit};
use crate::time::Span;
use crate::{Result, cells};

/// The name and revision under which a file stores the table.
pub const ANSWER: &str = "overview/1";
const BINS: usize = 2048;

/// The kinds of track that tell when a thread was at work, the best first.
pub const ACTIVITY_KINDS: [TrackKind; 7] = {
    use TrackKind::{AsyncSlices, Cpu, Instants, Samples, Slices, States, Syscalls};
    [
        Cpu,
        States,
        Slices,
        Syscalls,
        AsyncSlices,
        Samples,
        Instants,
    ]
};

/// The main tracks of a thread or a CPU are drawn together, on one row of the timeline.
pub fn is_main(track: &Track) -> bool {
    match track.kind {
        TrackKind::Counter | TrackKind::AsyncSlices => false,
        TrackKind::Samples => true,
        _ => track.name.is_empty(),
    }
}

/// A row for each equal part of the trace's time, with the mean number of tracks that are busy in it.
pub fn over_time(trace: &Trace) -> Result<Option<Table>> {
    let Some(whole) = trace.catalog().span else {
        return Ok(None);
    };
    let tracks = telling_tracks(trace.catalog());
    let bin_ns = whole.duration_ns().max(1) as f64 / BINS as f64;
    // Summaries are read in steps of `2^shift` ns: about one bin, or two where there are many tracks.
    let shift = bin_ns.log2().round().clamp(0.0, 62.0) as u8 + u8::from(tracks.len() > 8);

    let mut busy = vec![0.0f32; BINS];
    for track in tracks {
        let is_states = trace
            .catalog()
            .track(track)
            .is_some_and(|track| track.kind == TrackKind::States);
        for mark in trace.marks(LaneId { track, index: 0 }, whole, shift)? {
            let busy_ns = if is_states {
                mark.active_ns()[0]
            } else {
                mark.covered_ns
            };
            if busy_ns > 0 || !is_states {
                let span = Span::new(mark.start_ns, mark.end_ns);
                let start = span.start_ns.saturating_sub(whole.start_ns) as f64 / bin_ns;
                let end = span.end_ns.saturating_sub(whole.start_ns) as f64 / bin_ns;
                spread(
                    &mut busy,
                    start,
                    end,
                    busy_ns as f64 / span.duration_ns().max(1) as f64,
                );
            }
        }
    }
    let mut table = Table::new(&[("busy", Unit::Number)]);
    for mean in busy {
        table.push(cells![f64::from(mean)]);
    }
    Ok(Some(table))
}

/// What [`over_time`] gave when the file was written, if the file stores it.
pub fn stored_over_time(trace: &Trace) -> Result<Option<Vec<f32>>> {
    let answers = &trace.catalog().answers;
    let Some(&(_, block)) = answers.iter().find(|(name, _)| name == ANSWER) else {
        return Ok(None);
    };
    let table: Table = trace.blocks.json(block)?;
    let busy = |row| table.cell(row, "busy").as_f64().unwrap_or(0.0) as f32;
    Ok(Some((0..table.rows.len()).map(busy).collect()))
}

/// Adds `density` to the bins from `start` to `end`, and a share of it to those that are partly covered. An instant
/// adds the least amount there is, so that its bin is not drawn as idle.
fn spread(bins: &mut [f32], start: f64, end: f64, density: f64) {
    let first = start as usize;
    let after = (end.ceil() as usize).max(first.saturating_add(1));
    for (index, bin) in bins.iter_mut().enumerate().take(after).skip(first) {
        let overlap = end.min(index as f64 + 1.0) - start.max(index as f64);
        *bin += ((overlap * density) as f32).max(f32::MIN_POSITIVE);
    }
}

/// The tracks of the best kind that the trace has, with one for each thread or CPU. The busiest comes first.
pub fn telling_tracks(catalog: &Catalog) -> Vec<TrackId> {
    let timed = |kind| {
        catalog
            .tracks_of_kind(kind)
            .filter(|(_, track)| catalog.is_timed(track) && !track.is_summary())
    };
    let Some(kind) = ACTIVITY_KINDS
        .into_iter()
        .find(|&kind| timed(kind).next().is_some())
    else {
        return Vec::new();
    };
    let mut counted_owners = FxHashSet::default();
    let mut tracks = Vec::new();
    for (id, track) in timed(kind) {
        let shares_band = is_main(track) && matches!(track.owner, Owner::Task(_) | Owner::Cpu(_));
        if !shares_band || counted_owners.insert(track.owner) {
            tracks.push(id);
        }
    }
    tracks.order_by_key(|&id| std::cmp::Reverse(catalog.track(id).map(|track| track.busy_ns)));
    tracks
}
