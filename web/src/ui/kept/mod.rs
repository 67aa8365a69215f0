//! What the viewer keeps of traces in the browser's storage: copies of local files, and the names of pinned tracks.
//!
//! Storage belongs to an origin, and only a page of that origin can list or delete it. So something is kept only where
//! the user can come back to such a page; see [`Place`]. Everything that is kept is filed under the title of a trace,
//! and [`Shelf`] shows each title with a button that deletes all that goes with it.

mod copies;
mod list;
mod pins;

use leptos::{prelude::*, task::spawn_local};

pub use self::list::Shelf;
use super::dom;
use super::state::{Drawing, OpenTrace, Pins};
use crate::Host;

/// Where the page came from, which decides what it may keep.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// A viewer or a site on a web host. It keeps copies and pins, and lists them.
    Site,
    /// A one-file report on a web host. It keeps nothing, but lists what other pages of that host have kept.
    HostedReport,
    /// A page from `agent open`, whose port is gone when the agent ends, or a file on disk. It keeps nothing, and
    /// deletes whatever it finds.
    Temporary,
}

impl Place {
    fn of(host: &Host) -> Self {
        let is_from_agent = dom::exists("meta[name=tracewell-temporary]");
        let is_from_web = window()
            .location()
            .protocol()
            .is_ok_and(|protocol| protocol.starts_with("http"));
        if is_from_agent || !is_from_web {
            Self::Temporary
        } else if host.is_single_file() {
            Self::HostedReport
        } else {
            Self::Site
        }
    }
}

/// The page's state of what is kept.
#[derive(Clone, Copy)]
pub struct Kept {
    place: Place,
    /// The pins of the open trace.
    pins: Pins,
    /// Notified when storage has changed, so that lists read it again.
    changes: Trigger,
    shows_dialog: RwSignal<bool>,
    /// The title of the trace that is about to be copied, and a number that tells this copy from later ones.
    planned_copy: StoredValue<Option<(String, u32)>>,
    copies_planned: StoredValue<u32>,
}

impl Kept {
    pub fn new(host: &Host, pins: Pins) -> Self {
        Self {
            place: Place::of(host),
            pins,
            changes: Trigger::new(),
            shows_dialog: RwSignal::new(false),
            planned_copy: StoredValue::new(None),
            copies_planned: StoredValue::new(0),
        }
    }

    /// True if there may be something to list here.
    pub fn has_list(self) -> bool {
        self.place != Place::Temporary
    }

    /// Call this once, before any trace is opened.
    pub fn start(self, trace: OpenTrace, drawing: Drawing) {
        match self.place {
            Place::Site => self.store_pin_changes(trace, drawing),
            Place::HostedReport => {}
            Place::Temporary => self.delete(Deletion::All),
        }
    }

    fn delete(self, deletion: Deletion) {
        self.delete_pins(&deletion);
        spawn_local(async move {
            self.delete_copies(deletion).await;
            self.changes.notify();
        });
    }
}

#[derive(Clone)]
enum Deletion {
    All,
    /// What is filed under this title.
    One(String),
}

impl Deletion {
    fn covers(&self, title: &str) -> bool {
        match self {
            Self::All => true,
            Self::One(deleted) => deleted == title,
        }
    }
}
