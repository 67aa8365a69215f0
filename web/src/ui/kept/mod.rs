//! What the viewer keeps of traces in the browser's storage: copies of local files, and the names of pinned tracks.
//!
//! Storage belongs to an origin, and only a page of that origin can list or delete it. So something is kept only where
//! the user can come back to such a page; see [`Place`]. Everything that is kept is filed under the title of a trace,
//! and [`list`] shows each title with a button that deletes all that goes with it.

mod copies;
mod list;
mod pins;

use leptos::{prelude::*, task::spawn_local};

pub use self::copies::{keep_copy, reopen_after_reload};
pub use self::list::{dialog, list, show_dialog};
pub use self::pins::stored_pins;
use super::state::App;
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
        let is_from_agent = document()
            .query_selector("meta[name=tracewell-temporary]")
            .is_ok_and(|tag| tag.is_some());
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
pub struct Kept {
    place: Place,
    /// Notified when storage has changed, so that lists read it again.
    changes: Trigger,
    shows_dialog: RwSignal<bool>,
    /// The title of the trace that is about to be copied, and a number that tells this copy from later ones.
    planned_copy: StoredValue<Option<(String, u32)>>,
    copies_planned: StoredValue<u32>,
}

impl Kept {
    pub fn new(host: &Host) -> Self {
        Self {
            place: Place::of(host),
            changes: Trigger::new(),
            shows_dialog: RwSignal::new(false),
            planned_copy: StoredValue::new(None),
            copies_planned: StoredValue::new(0),
        }
    }

    /// True if there may be something to list here.
    pub fn has_list(&self) -> bool {
        self.place != Place::Temporary
    }
}

/// Call this once, before any trace is opened.
pub fn start(app: App) {
    match app.kept.place {
        Place::Site => pins::store_changes(app),
        Place::HostedReport => {}
        Place::Temporary => delete(app, Deletion::All),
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

fn delete(app: App, deletion: Deletion) {
    pins::delete(app, &deletion);
    spawn_local(async move {
        copies::delete(app, deletion).await;
        app.kept.changes.notify();
    });
}
