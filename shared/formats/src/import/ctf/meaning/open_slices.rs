//! Stops an end from closing a slice that it may not belong to.
//!
//! An end does not name its beginning: it closes the innermost open slice. That is right only if the trace has every
//! event of the thread. Where it may not, the slices that are open are cut, and count as unfinished.
//!
//! Events that name no thread are paired on their CPU. That is certain only while a single slice of that name is open
//! anywhere: if two are, their threads may have taken turns on one CPU or swapped CPUs. Those slices say in their name
//! that they are inferred, so no table mixes them with the certain ones.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::build::{Builder, Label};
use crate::model::{Args, ArgsWriter, StringId, TrackId};

/// The label of a slice whose end may belong to another beginning.
pub fn inferred(label: Label, trace: &mut Builder) -> Label {
    let name = format!("{} (inferred)", trace.text(label.name));
    Label {
        name: trace.string(&name),
        ..label
    }
}

struct Begun {
    ts_ns: i64,
    label: Label,
    args: ArgsWriter,
}

/// The open slices that one end could close.
#[derive(Default)]
struct Rivals {
    open: usize,
    /// True from when two are open until none is.
    are_confusable: bool,
}

#[derive(Default)]
pub struct OpenSlices {
    /// The tracks on which a slice has begun since the last cut.
    tracks: FxHashSet<TrackId>,
    /// The open slices on each CPU, for events that could be of any thread.
    by_cpu: BTreeMap<TrackId, Vec<Begun>>,
    /// By the name that an end has. An end with the empty name could close any slice.
    rivals: FxHashMap<StringId, Rivals>,
}

impl OpenSlices {
    #[inline]
    pub fn begin_on_thread(&mut self, track: TrackId) {
        self.tracks.insert(track);
    }

    /// The slice is reported once it ends.
    pub fn begin_on_cpu(&mut self, track: TrackId, ts_ns: i64, label: Label, args: ArgsWriter) {
        for name in [label.name, StringId::EMPTY] {
            let rivals = self.rivals.entry(name).or_default();
            rivals.open += 1;
            rivals.are_confusable = rivals.open > 1;
        }
        let begun = Begun { ts_ns, label, args };
        self.by_cpu.entry(track).or_default().push(begun);
    }

    /// If the end does not match the innermost slice of its CPU, a thread has moved or was preempted, and nothing says
    /// any longer which open slice is whose.
    pub fn end_on_cpu(
        &mut self,
        track: TrackId,
        ts_ns: i64,
        name: StringId,
        args: Args<'_>,
        trace: &mut Builder,
    ) {
        let matches = |open: &mut Begun| open.label.name == name || name == StringId::EMPTY;
        let open = self.by_cpu.get_mut(&track);
        let Some(mut begun) = open.and_then(|open| open.pop_if(matches)) else {
            self.cut_those_by_cpu(ts_ns, trace);
            // The builder counts it as an end without a beginning.
            trace.end(track, ts_ns, name, args);
            return;
        };
        for name in [begun.label.name, StringId::EMPTY] {
            self.rivals.entry(name).or_default().open -= 1;
        }
        if self.rivals.entry(name).or_default().are_confusable {
            begun.label = inferred(begun.label, trace);
        }
        let dur_ns = ts_ns.saturating_sub(begun.ts_ns);
        let args = begun.args.extend(args).args();
        trace.slice(track, begun.ts_ns, dur_ns, begun.label, args);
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
        for track in self.leave_unfinished(trace) {
            trace.cut_open_slices(track, ts_ns);
        }
    }

    /// Reports the beginnings of the slices that are open on CPUs, and gives the tracks of those CPUs.
    pub fn leave_unfinished(&mut self, trace: &mut Builder) -> Vec<TrackId> {
        self.rivals = FxHashMap::default();
        let by_cpu = std::mem::take(&mut self.by_cpu);
        for (&track, open) in &by_cpu {
            for begun in open {
                trace.begin(track, begun.ts_ns, begun.label, begun.args.args());
            }
        }
        let with_slices = by_cpu.into_iter().filter(|(_, open)| !open.is_empty());
        with_slices.map(|(track, _)| track).collect()
    }
}
