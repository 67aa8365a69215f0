//! Says what a format leaves out.

use super::edges::{EVENT_KINDS, is_heap};
use super::ids::Ids;
use super::{Omissions, chrome};
use crate::import;
use crate::model::{Catalog, Track, TrackKind};
use crate::table::format_count;

const KINDS: [(TrackKind, &str); 12] = [
    (TrackKind::Slices, "slices"),
    (TrackKind::AsyncSlices, "async slices"),
    (TrackKind::Syscalls, "system calls"),
    (TrackKind::PolledCalls, "polled calls"),
    (TrackKind::Instants, "instants"),
    (TrackKind::Counter, "counter values"),
    (TrackKind::FlowsOut, "flows"),
    (TrackKind::Samples, "samples"),
    (TrackKind::OffCpuSamples, "off-CPU samples"),
    (TrackKind::Cpu, "runs on CPUs"),
    (TrackKind::States, "thread states"),
    (TrackKind::Wakeups, "wakeups"),
];

const NEEDS_TIMES: &str =
    "this format needs times, and an input has none; try folded, sqlite or twl";

/// What is left out by a format that carries only the tracks of these kinds, and only if they have a clock.
pub fn unless_shown(catalog: &Catalog, kinds: &[TrackKind]) -> Omissions {
    let mut omissions = unless(catalog, shows(catalog, kinds));
    if catalog.tracks.iter().any(|track| !catalog.is_timed(track)) {
        omissions.push(NEEDS_TIMES.to_owned());
    }
    omissions
}

/// What is left out by a format that carries only the tracks for which `is_carried` holds.
pub fn unless(catalog: &Catalog, is_carried: impl Fn(&Track) -> bool) -> Omissions {
    let mut parts = count_rows(catalog, |track| !is_carried(track));
    parts.extend(besides_rows(catalog));
    Vec::from_iter(sentence("this format leaves out", &parts))
}

/// What is left out by a format that has our annex, and what only the annex holds. Other tools see the tracks of
/// `kinds`.
pub(super) fn with_annex(catalog: &Catalog, kinds: &[TrackKind]) -> Omissions {
    let mut omissions = Vec::new();
    let untimed = count_rows(catalog, |track| !catalog.is_timed(track));
    if let Some(left_out) = sentence("this format leaves out", &untimed) {
        omissions.extend([left_out, NEEDS_TIMES.to_owned()]);
    }
    let is_shown = shows(catalog, kinds);
    let mut ours = count_rows(catalog, |track| catalog.is_timed(track) && !is_shown(track));
    ours.extend(besides_rows(catalog));
    omissions.extend(sentence("other tools will not see", &ours));
    if catalog.tasks.iter().any(|task| task.cmdline.is_some()) {
        let message =
            "the file holds the tasks' command lines, although other tools do not show them";
        omissions.push(message.to_owned());
    }
    let mut formats = catalog.sources.iter().map(|source| source.format.as_str());
    if formats.any(|format| import::is_stream(format) && format != chrome::EXPORTER.name) {
        let message = "the tracer's original events are not kept, so `events` and `latency` will see only the rows \
            that were made of them";
        omissions.push(message.to_owned());
    }
    omissions
}

/// What Chrome JSON and Perfetto's protobuf both lack.
pub(super) fn of_chrome_and_perfetto(catalog: &Catalog, ids: &Ids) -> Omissions {
    use TrackKind::{Cpu, FlowsOut, Samples};
    let kinds = [EVENT_KINDS.as_slice(), &[FlowsOut, Samples, Cpu]].concat();
    let mut omissions = with_annex(catalog, &kinds);
    omissions.extend(ids.omission());
    if catalog.has(Cpu) {
        let message = "other tools will see thread states only from each thread's first switch on, an unsplit wait as \
            sleep, a CPU that was not watched as idle, and tasks outside the recording as a thread named \"other\"";
        omissions.push(message.to_owned());
    }
    omissions
}

/// Tells whether other tools see a track. Thread states and wakeups count as shown if the runs on CPUs are,
/// since a reader derives them from those.
fn shows(catalog: &Catalog, kinds: &[TrackKind]) -> impl Fn(&Track) -> bool {
    let has_switches = kinds.contains(&TrackKind::Cpu) && catalog.has(TrackKind::Cpu);
    move |track| {
        let is_of_kind = match track.kind {
            TrackKind::States | TrackKind::Wakeups => has_switches,
            kind => kinds.contains(&kind),
        };
        is_of_kind && catalog.is_timed(track) && !is_heap(track)
    }
}

/// Names and counts the rows of the tracks for which `is_counted` holds, as in `flows (3)`.
fn count_rows(catalog: &Catalog, is_counted: impl Fn(&Track) -> bool) -> Vec<String> {
    let mut parts = Vec::new();
    let mut add = |name: &str, is_of_name: &dyn Fn(&Track) -> bool| {
        let tracks = catalog.tracks.iter();
        let rows = tracks
            .filter(|track| is_of_name(track) && is_counted(track))
            .fold(0i64, |sum, track| sum.saturating_add_unsigned(track.rows()));
        if rows > 0 {
            parts.push(format!("{name} ({})", format_count(rows)));
        }
    };
    for (kind, name) in KINDS {
        add(name, &|track| track.kind == kind && !is_heap(track));
    }
    add("allocations and frees", &is_heap);
    parts
}

fn besides_rows(catalog: &Catalog) -> Vec<String> {
    let mut parts = Vec::new();
    if catalog.tasks.iter().any(|task| !task.stats.is_empty()) {
        parts.push("totals that the source gives for each thread".to_owned());
    }
    if !catalog.losses.is_empty() {
        parts.push("the record of where the tracer lost events".to_owned());
    }
    parts
}

fn sentence(opening: &str, parts: &[String]) -> Option<String> {
    (!parts.is_empty()).then(|| format!("{opening}: {}", parts.join(", ")))
}
