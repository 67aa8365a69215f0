//! What the user made: markers with their notes, pinned tracks, and SQL.

use leptos::prelude::*;

use crate::ui::aside::Aside;

#[derive(Clone)]
pub struct Marker {
    pub ts_ns: i64,
    pub note: String,
}

#[derive(Clone, Copy, Default)]
pub struct Markers(RwSignal<Vec<Marker>>);

impl Markers {
    pub fn all(self) -> Vec<Marker> {
        self.0.get()
    }

    pub fn track(self) {
        self.0.track();
    }

    pub fn set(self, markers: Vec<Marker>) {
        self.0.set(markers);
    }

    pub fn add(self, ts_ns: i64) {
        self.0.update(|markers| {
            let note = format!("Marker {}", markers.len() + 1);
            markers.push(Marker { ts_ns, note });
        });
    }

    /// An empty note removes the marker.
    pub fn set_note(self, index: usize, note: String) {
        self.0.update(|markers| {
            if note.is_empty() {
                markers.remove(index);
            } else {
                markers[index].note = note;
            }
        });
    }
}

/// The keys of the pinned tracks, in their order on screen.
#[derive(Clone, Copy, Default)]
pub struct Pins(RwSignal<Vec<String>>);

impl Pins {
    pub fn all(self) -> Vec<String> {
        self.0.get()
    }

    pub fn set(self, keys: Vec<String>) {
        self.0.set(keys);
    }

    pub fn toggle(self, key: &str) {
        self.0.update(|keys| {
            if keys.iter().any(|pinned| pinned == key) {
                keys.retain(|pinned| pinned != key);
            } else {
                keys.push(key.to_owned());
            }
        });
    }

    pub fn retain(self, stays: impl Fn(&str) -> bool) {
        self.0.update(|keys| keys.retain(|key| stays(key)));
    }
}

/// The user's SQL, and the worker that runs it.
#[derive(Clone, Copy)]
pub struct Queries {
    worker: Aside,
    /// What the editor holds.
    draft: RwSignal<String>,
    /// The query whose result the SQL tab shows. It is empty while the tab lists the tables.
    shown: RwSignal<String>,
    /// How often Run was pressed.
    runs: RwSignal<u32>,
    /// The queries whose results are drawn as tracks.
    tracks: RwSignal<Vec<String>>,
}

impl Queries {
    pub(super) fn new(worker: Aside) -> Self {
        Self {
            worker,
            draft: RwSignal::default(),
            shown: RwSignal::default(),
            runs: RwSignal::default(),
            tracks: RwSignal::default(),
        }
    }

    pub fn worker(self) -> Aside {
        self.worker
    }

    pub fn draft(self) -> String {
        self.draft.get()
    }

    pub fn is_draft_blank(self) -> bool {
        self.draft.with(|draft| draft.trim().is_empty())
    }

    pub fn set_draft(self, sql: String) {
        self.draft.set(sql);
    }

    pub fn shown(self) -> String {
        self.shown.get()
    }

    pub fn runs(self) -> u32 {
        self.runs.get()
    }

    pub fn run_draft(self) {
        self.runs.update(|runs| *runs += 1);
        self.shown.set(self.draft.get_untracked());
    }

    pub fn close_result(self) {
        self.shown.set(String::new());
    }

    /// Shows the query of a link. If it is shown already, the user's edits to the draft are left alone.
    pub fn restore(self, sql: &str) {
        if self.shown.with_untracked(|shown| shown != sql) {
            self.draft.set(sql.to_owned());
            self.shown.set(sql.to_owned());
        }
    }

    pub fn tracks(self) -> Vec<String> {
        self.tracks.get()
    }

    pub fn set_tracks(self, queries: Vec<String>) {
        self.tracks.set(queries);
    }

    /// Returns false if the draft is blank or has a track already.
    pub fn add_draft_as_track(self) -> bool {
        let sql = self.draft.get_untracked();
        if sql.trim().is_empty() || self.tracks.with_untracked(|tracks| tracks.contains(&sql)) {
            return false;
        }
        self.tracks.update(|tracks| tracks.push(sql));
        true
    }

    pub fn remove_track(self, sql: &str) {
        self.tracks
            .update(|tracks| tracks.retain(|other| other != sql));
    }
}
