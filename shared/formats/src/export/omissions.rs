//! Says what a format leaves out.

use super::Omissions;
use crate::model::{Catalog, Track, TrackKind};
use crate::table::format_count;

const KINDS: [(TrackKind, &str); 11] = [
    (TrackKind::Slices, "slices"),
    (TrackKind::AsyncSlices, "async slices"),
    (TrackKind::Syscalls, "system calls"),
    (TrackKind::Instants, "instants"),
    (TrackKind::Counter, "counter values"),
    (TrackKind::FlowsOut, "flows"),
    (TrackKind::Samples, "samples"),
    (TrackKind::OffCpuSamples, "off-CPU samples"),
    (TrackKind::Cpu, "runs on CPUs"),
    (TrackKind::States, "thread states"),
    (TrackKind::Wakeups, "wakeups"),
];

/// What is left out by a format that carries only the tracks of these kinds, and only if they have a clock. Thread
/// states and wakeups count as carried if the runs on CPUs are, since a reader derives them from those.
pub fn unless_timed(catalog: &Catalog, kinds: &[TrackKind]) -> Omissions {
    let has_switches = kinds.contains(&TrackKind::Cpu) && catalog.has(TrackKind::Cpu);
    let mut omissions = unless(catalog, |track| {
        let is_schedule = matches!(track.kind, TrackKind::States | TrackKind::Wakeups);
        catalog.is_timed(track)
            && if is_schedule {
                has_switches
            } else {
                kinds.contains(&track.kind)
            }
    });
    if catalog.tracks.iter().any(|track| !catalog.is_timed(track)) {
        omissions.push(
            "this format needs times, and an input has none; try folded, sqlite or twl".to_owned(),
        );
    }
    omissions
}

/// What is left out by a format that carries only the tracks for which `is_carried` holds.
pub fn unless(catalog: &Catalog, is_carried: impl Fn(&Track) -> bool) -> Omissions {
    let rows = |kind| {
        let left_out = catalog
            .tracks_of_kind(kind)
            .filter(|(_, track)| !is_carried(track));
        left_out.fold(0i64, |sum, (_, track)| {
            sum.saturating_add_unsigned(track.rows())
        })
    };
    let counted = KINDS
        .into_iter()
        .map(|(kind, name)| (rows(kind), name))
        .filter(|&(rows, _)| rows > 0);
    let mut parts: Vec<String> = counted
        .map(|(rows, name)| format!("{name} ({})", format_count(rows)))
        .collect();
    if catalog.tasks.iter().any(|task| !task.stats.is_empty()) {
        parts.push("totals that the source gives for each thread".to_owned());
    }
    if !catalog.losses.is_empty() {
        parts.push("the record of where the tracer lost events".to_owned());
    }
    if parts.is_empty() {
        return Vec::new();
    }
    vec![format!("this format leaves out: {}", parts.join(", "))]
}
