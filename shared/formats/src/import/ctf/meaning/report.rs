//! What every meaning needs to turn an event into a slice or an instant.

use super::open_slices::OpenSlices;
use crate::build::{Builder, Label};
use crate::event::Event;
use crate::model::{Args, ArgsWriter, Owner, StringId, TrackId, TrackKind};

/// One event on its way into the trace.
pub struct Report<'a> {
    pub trace: &'a mut Builder,
    pub event: &'a Event<'a>,
    pub ts_ns: i64,
    /// The event's name, with its provider as the category.
    pub label: Label,
    /// The event's thread, or its CPU if it names no thread, or else the whole trace.
    pub owner: Owner,
    /// True if the owner is a CPU that several threads share, since the event does not say which one it is of.
    pub lacks_thread: bool,
    pub open_slices: &'a mut OpenSlices,
    pub args: &'a mut ArgsWriter,
}

impl Report<'_> {
    pub fn int(&self, field: &str) -> Option<i64> {
        self.event.fields.int(field)
    }

    pub fn track(&mut self, kind: TrackKind) -> TrackId {
        match self.owner {
            Owner::Task(task) => self.trace.task_track(task, kind),
            owner => self.trace.track(owner, kind, ""),
        }
    }

    /// Reports the event as an instant, with its own name and fields.
    pub fn instant(&mut self) {
        let track = self.track(TrackKind::Instants);
        self.trace.instant(
            track,
            self.ts_ns,
            self.label,
            self.args.clear().fields(self.event.fields).args(),
        );
    }

    pub fn begin(&mut self, name: StringId) {
        let track = self.track(TrackKind::Slices);
        let label = Label { name, ..self.label };
        self.args.clear().fields(self.event.fields);
        if self.lacks_thread {
            self.open_slices
                .begin_on_cpu(track, self.ts_ns, label, self.args.clone());
        } else {
            self.open_slices.begin_on_thread(track);
            self.trace.begin(track, self.ts_ns, label, self.args.args());
        }
    }

    pub fn end(&mut self, name: StringId, begin_fields: &[String]) {
        self.new_fields(begin_fields);
        self.end_with_args(name);
    }

    /// The fields of an end that its beginning does not have.
    pub fn new_fields(&mut self, begin_fields: &[String]) -> Args<'_> {
        self.args.clear();
        self.event.fields.each(&mut |key, value| {
            if !begin_fields.iter().any(|known| known == key) {
                self.args.value(key, &value);
            }
        });
        self.args.args()
    }

    /// Ends a slice without adding arguments to it. An empty name ends the innermost slice.
    pub fn end_bare(&mut self, name: StringId) {
        self.args.clear();
        self.end_with_args(name);
    }

    fn end_with_args(&mut self, name: StringId) {
        let track = self.track(TrackKind::Slices);
        let args = self.args.args();
        if self.lacks_thread {
            self.open_slices
                .end_on_cpu(track, self.ts_ns, name, args, self.trace);
        } else {
            self.trace.end(track, self.ts_ns, name, args);
        }
    }
}
