//! Pins that carry over to the next trace. A pin is the name of a track, which may hold a command line, so each is
//! stored with the title of the trace in which it was set, and is deleted with that trace.

use leptos::prelude::*;
use tracewell::sorting::Sorting;

use super::{Deletion, Kept, Place};
use crate::ui::dom;
use crate::ui::state::{Drawing, OpenTrace};

const STORAGE_KEY: &str = "pins";
/// Each line is a track's name, this character, and the URL-encoded title of its trace.
const SEPARATOR: char = '\u{1f}';

pub struct Pin {
    pub track: String,
    /// Empty if the pin was stored without one.
    pub trace_title: String,
}

pub fn read() -> Vec<Pin> {
    let parse = |line: &str| {
        let (track, title) = line.rsplit_once(SEPARATOR).unwrap_or((line, ""));
        let trace_title = js_sys::decode_uri_component(title)
            .map(String::from)
            .unwrap_or_default();
        Pin {
            track: track.to_owned(),
            trace_title,
        }
    };
    dom::stored(STORAGE_KEY)
        .unwrap_or_default()
        .lines()
        .map(parse)
        .collect()
}

fn write(pins: &[Pin]) {
    let line = |pin: &Pin| {
        format!(
            "{}{SEPARATOR}{}",
            pin.track,
            js_sys::encode_uri_component(&pin.trace_title)
        )
    };
    let lines: Vec<String> = pins
        .iter()
        .filter(|pin| !pin.track.contains('\n'))
        .map(line)
        .collect();
    if lines.is_empty() {
        dom::unstore(STORAGE_KEY);
    } else {
        dom::store(STORAGE_KEY, &lines.join("\n"));
    }
}

impl Kept {
    /// The tracks to pin in a trace that opens with no view of its own.
    pub fn stored_pins(self) -> Vec<String> {
        if self.place != Place::Site {
            return Vec::new();
        }
        read().into_iter().map(|pin| pin.track).collect()
    }

    /// Stores each pin that the user sets, and removes each that they take away. The pins that a trace opens with are
    /// not stored again, so a tab that is still open cannot bring back what was deleted in another.
    pub(super) fn store_pin_changes(self, trace: OpenTrace, drawing: Drawing) {
        let pinned = Memo::new(move |_| drawing.is_drawn().then(|| self.pins.all()));
        Effect::new(move |before: Option<Option<Vec<String>>>| {
            let now = pinned.get()?;
            if let Some(before) = before.flatten() {
                store_change(&before, &now, &untrack(|| trace.title()));
                self.changes.notify();
            }
            Some(now)
        });
    }

    /// Also unpins the tracks on the page, since its address would go on naming them.
    pub(super) fn delete_pins(self, deletion: &Deletion) {
        // A pin with no title may have come from any trace, so it goes with the first one that is deleted.
        let is_deleted =
            |pin: &Pin| pin.trace_title.is_empty() || deletion.covers(&pin.trace_title);
        let (deleted, remaining): (Vec<Pin>, Vec<Pin>) = read().into_iter().partition(is_deleted);
        write(&remaining);
        self.pins
            .retain(|track| !deleted.iter().any(|pin| pin.track == track));
    }
}

fn store_change(before: &[String], now: &[String], trace_title: &str) {
    let mut pins = read();
    pins.retain(|pin| now.contains(&pin.track) || !before.contains(&pin.track));
    for track in now.iter().filter(|track| !before.contains(track)) {
        if !pins.iter().any(|pin| pin.track == *track) {
            pins.push(Pin {
                track: track.clone(),
                trace_title: trace_title.to_owned(),
            });
        }
    }
    // The user may have reordered the pins.
    pins.order_by_key(|pin| now.iter().position(|track| *track == pin.track));
    write(&pins);
}
