//! Which slices stand for the work of which thread.

use std::collections::BTreeMap;

use crate::model::{Catalog, LaneId, Owner, ProcessId, TaskId, Track, TrackId, TrackKind};

/// True for a track of slices that says what a thread did when.
pub fn is_work(catalog: &Catalog, track: &Track) -> bool {
    track.kind == TrackKind::Slices
        && track.owner.task().is_some()
        && !track.is_summary()
        && catalog.is_timed(track)
}

/// The tracks of each thread that has slices.
pub struct Threads(BTreeMap<TaskId, Vec<TrackId>>);

impl Threads {
    pub fn new(catalog: &Catalog) -> Self {
        let mut threads = BTreeMap::<TaskId, Vec<TrackId>>::new();
        let mut of_process = BTreeMap::<ProcessId, Vec<TaskId>>::new();
        for (id, track) in catalog.tracks_of_kind(TrackKind::Slices) {
            if let Owner::Task(task) = track.owner
                && is_work(catalog, track)
            {
                threads.entry(task).or_default().push(id);
                if let Some(process) = catalog.process_of(track.owner) {
                    of_process.entry(process).or_default().push(task);
                }
            }
        }
        for (id, track) in catalog.tracks_of_kind(TrackKind::AsyncSlices) {
            let process = catalog.process_of(track.owner);
            if let Some([task]) = process
                .and_then(|process| of_process.get(&process))
                .map(Vec::as_slice)
                && is_clangs_headers(track)
            {
                threads.entry(*task).or_default().push(id);
            }
        }
        Self(threads)
    }

    pub fn tasks(&self) -> impl Iterator<Item = TaskId> {
        self.0.keys().copied()
    }

    fn tracks_of<'c>(
        &self,
        catalog: &'c Catalog,
        task: TaskId,
    ) -> impl Iterator<Item = (TrackId, &'c Track)> {
        let ids = self.0.get(&task).into_iter().flatten();
        ids.map(|&id| (id, &catalog.tracks[id.0 as usize]))
    }

    pub fn lanes_of(&self, catalog: &Catalog, task: TaskId) -> Vec<LaneId> {
        let tracks = self.tracks_of(catalog, task);
        tracks.flat_map(|(id, track)| track.lane_ids(id)).collect()
    }

    /// At least the time that a thread spends in slices.
    pub fn most_busy_ns(&self, catalog: &Catalog, task: TaskId) -> i64 {
        let tracks = self.tracks_of(catalog, task);
        tracks.fold(0, |sum, (_, track)| sum.saturating_add(track.busy_ns))
    }

    /// The made-up threads on which a profiler marks its own session, as PyTorch does. Such a thread is alone in its
    /// process, and has one slice, which lasts longer than the work of any other thread.
    pub fn session_markers(&self, catalog: &Catalog) -> Vec<TaskId> {
        let all = || self.tasks().flat_map(|task| self.tracks_of(catalog, task));
        if all().all(|(_, track)| track.rows() == 1) {
            return Vec::new();
        }
        let mut tracks_in = BTreeMap::<_, usize>::new();
        let mut longest_other_ns = 0;
        for (_, track) in all() {
            *tracks_in
                .entry(catalog.process_of(track.owner))
                .or_default() += 1;
            if track.rows() > 1 {
                longest_other_ns =
                    longest_other_ns.max(track.span().map_or(0, |span| span.duration_ns()));
            }
        }
        let is_marker = |track: &Track| {
            let is_made_up = catalog.tid_of(track.owner).is_none();
            let is_alone = tracks_in[&catalog.process_of(track.owner)] == 1;
            is_made_up && is_alone && track.rows() == 1 && track.busy_ns >= longest_other_ns
        };
        let markers = all().filter(|(_, track)| is_marker(track));
        markers
            .filter_map(|(_, track)| track.owner.task())
            .collect()
    }
}

/// Since version 19, Clang writes the time that it spends on headers as async slices, though it is its one thread's work.
fn is_clangs_headers(track: &Track) -> bool {
    track.name == "Source" && track.is_nested()
}
