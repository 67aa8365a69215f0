//! Stops an end from closing a slice that it may not belong to.
//!
//! An end does not name its beginning: it closes the innermost open slice. That is right only if the trace has every
//! event of the thread. Where it may not, the slices that are open are cut, and count as unfinished.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use crate::build::Builder;
use crate::model::{StringId, TrackId};

#[derive(Default)]
pub struct OpenSlices {
    /// The tracks on which a slice has begun since the last cut.
    tracks: FxHashSet<TrackId>,
    /// The names of the open slices on each CPU, for events that could be of any thread.
    by_cpu: BTreeMap<TrackId, Vec<StringId>>,
}

impl OpenSlices {
    #[inline]
    pub fn begin(&mut self, track: TrackId, name: StringId, lacks_thread: bool) {
        if lacks_thread {
            self.by_cpu.entry(track).or_default().push(name);
        } else {
            self.tracks.insert(track);
        }
    }

    /// Call it before an end that names no thread is reported. An empty name matches any slice.
    ///
    /// If the end does not match the innermost slice of its CPU, a thread has moved or was preempted, and nothing says
    /// any longer which open slice is whose.
    pub fn check_end_on_cpu(
        &mut self,
        track: TrackId,
        name: StringId,
        ts_ns: i64,
        trace: &mut Builder,
    ) {
        let innermost = self.by_cpu.get_mut(&track).and_then(Vec::pop);
        if !innermost.is_some_and(|open| open == name || name == StringId::EMPTY) {
            self.cut_those_by_cpu(ts_ns, trace);
        }
    }

    /// Cuts every open slice, after a loss of events. Any thread may have moved to the CPU that lost them.
    pub fn cut_all(&mut self, ts_ns: i64, trace: &mut Builder) {
        let mut tracks = Vec::from_iter(std::mem::take(&mut self.tracks));
        tracks.sort();
        for track in tracks {
            trace.cut_open_slices(track, ts_ns);
        }
        self.cut_those_by_cpu(ts_ns, trace);
    }

    fn cut_those_by_cpu(&mut self, ts_ns: i64, trace: &mut Builder) {
        for track in std::mem::take(&mut self.by_cpu).into_keys() {
            trace.cut_open_slices(track, ts_ns);
        }
    }
}
