//! Each process's counter tracks. Totals become rates, which show when the work was done.

use rustc_hash::FxHashMap;

use super::Usage;
use crate::build::Builder;
use crate::model::{Owner, ProcessId, TrackId};
use crate::table::Unit;

/// The kernel adds to a running task's CPU time once a tick, so a shorter interval gives noise.
const MIN_INTERVAL_NS: i64 = 30_000_000;
const TRACKS: [(&str, Unit); 6] = [
    ("CPU use (%)", Unit::Number),
    ("page faults/s", Unit::Number),
    ("context switches/s", Unit::Number),
    ("read/s", Unit::Bytes),
    ("written/s", Unit::Bytes),
    ("resident memory", Unit::Bytes),
];
const RESIDENT: usize = 5;

#[derive(Default)]
struct History {
    /// The time and totals at which the current interval began.
    since: Option<(i64, [Option<u64>; RESIDENT])>,
    switches: u64,
    /// Each track, with its last value.
    tracks: [Option<(TrackId, i64)>; TRACKS.len()],
}

#[derive(Default)]
pub(super) struct UsageTracks(FxHashMap<u32, History>);

impl UsageTracks {
    pub fn begin(&mut self, ts_ns: i64, pid: u32) {
        self.0.insert(
            pid,
            History {
                since: Some((ts_ns, [Some(0); RESIDENT])),
                ..History::default()
            },
        );
    }

    #[inline]
    pub fn count_switches(&mut self, pid: u32, switches: u64) {
        if let Some(history) = self.0.get_mut(&pid) {
            history.switches = history.switches.saturating_add(switches);
        }
    }

    pub fn add(
        &mut self,
        ts_ns: i64,
        pid: u32,
        process: ProcessId,
        usage: Usage,
        trace: &mut Builder,
    ) {
        let history = self.0.entry(pid).or_default();
        let totals = [
            usage.cpu_ns,
            Some(usage.faults),
            Some(history.switches),
            usage.read_bytes,
            usage.written_bytes,
        ];
        let (since_ns, before) = *history.since.get_or_insert((ts_ns, totals));
        if ts_ns - since_ns < MIN_INTERVAL_NS {
            return;
        }
        history.since = Some((ts_ns, totals));
        for (index, (before, after)) in before.into_iter().zip(totals).enumerate() {
            if let Some((before, after)) = before.zip(after) {
                let scale = if index == 0 { 100.0 } else { 1e9 };
                let rate = after.saturating_sub(before) as f64 * scale / (ts_ns - since_ns) as f64;
                history.set(since_ns, process, index, rate.round() as i64, trace);
            }
        }
        // A process that is exiting has given up its memory.
        if usage.resident_bytes > 0 {
            history.set(ts_ns, process, RESIDENT, usage.resident_bytes as i64, trace);
        }
    }

    /// Its tracks drop to 0, so that the last value is not drawn on to the end of the trace.
    pub fn end(&mut self, ts_ns: i64, pid: u32, trace: &mut Builder) {
        let tracks = self
            .0
            .remove(&pid)
            .map(|history| history.tracks)
            .unwrap_or_default();
        for (track, _) in tracks.into_iter().flatten().filter(|&(_, last)| last != 0) {
            trace.counter(track, ts_ns, 0);
        }
    }
}

impl History {
    /// A track starts with its first value that is not 0.
    fn set(
        &mut self,
        ts_ns: i64,
        process: ProcessId,
        index: usize,
        value: i64,
        trace: &mut Builder,
    ) {
        if self.tracks[index].map_or(0, |(_, last)| last) != value {
            let (name, unit) = TRACKS[index];
            let track = self.tracks[index].map_or_else(
                || trace.counter_track(Owner::Process(process), name, unit),
                |(track, _)| track,
            );
            trace.counter(track, ts_ns, value);
            self.tracks[index] = Some((track, value));
        }
    }
}
