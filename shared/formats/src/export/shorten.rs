//! Drops short slices before an export, for `--min-duration`.

use std::cell::Cell;

use crate::Result;
use crate::compose::{self, Edit};
use crate::import::Options;
use crate::model::{Flags, Row, Trace, Track, TrackKind};
use crate::time::Span;

struct MinDuration {
    min_ns: i64,
    dropped: Cell<u64>,
}

impl Edit for MinDuration {
    fn keeps(&self, track: &Track, row: &Row) -> bool {
        let has_duration = track.kind.holds_slices() || track.kind == TrackKind::Syscalls;
        let is_short = has_duration && !row.has(Flags::NO_DURATION) && row.dur_ns < self.min_ns;
        self.dropped.set(self.dropped.get() + u64::from(is_short));
        !is_short
    }
}

/// Copies a trace without the slices and system calls that are shorter than `min_ns`, and counts those.
pub fn without_short_slices(trace: &Trace, min_ns: i64, options: &Options) -> Result<(Trace, u64)> {
    let edit = MinDuration {
        min_ns,
        dropped: Cell::new(0),
    };
    Ok((
        compose::edit(trace, Span::ALL, &edit, options)?,
        edit.dropped.get(),
    ))
}
