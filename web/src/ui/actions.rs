//! Everything that a key or the command palette can do.

use leptos::prelude::*;
use tracewell_view::timeline::{Arrangement, Band, Colouring, Step, Target, Theme, Viewport};
use wasm_bindgen::prelude::*;
use web_sys::{Element, Event, KeyboardEvent};

use super::opening::Purpose;
use super::state::{App, TimeBase};
use super::{dialogs, dom, intake, panel, saving, search, timeline};
use crate::protocol::Range;

pub struct Action {
    pub name: &'static str,
    /// As [`chord`] writes it; empty for none.
    pub key: &'static str,
    pub run: fn(App),
}

const fn action(name: &'static str, key: &'static str, run: fn(App)) -> Action {
    Action { name, key, run }
}

pub const ALL: &[Action] = &[
    action("Open files", "Ctrl+O", |app| {
        intake::pick(app, "pick-files", Purpose::Replace)
    }),
    action("Open a folder", "", |app| {
        intake::pick(app, "pick-folder", Purpose::Replace)
    }),
    action("Add files to this trace", "", |app| {
        intake::pick(app, "pick-files", Purpose::Add)
    }),
    action("Add a folder to this trace", "", |app| {
        intake::pick(app, "pick-folder", Purpose::Add)
    }),
    action("Compare with another run", "", |app| {
        intake::pick(app, "pick-files", Purpose::Compare)
    }),
    action(
        "Show or delete the copies kept in this browser",
        "",
        super::kept::show_dialog,
    ),
    action(
        "Explain the selection, and draw its critical path",
        "E",
        super::why::explain_selection,
    ),
    action("Command palette", "Ctrl+K", |_| {
        dialogs::show(dialogs::PALETTE_ID)
    }),
    action("Keys and gestures", "?", |_| {
        dialogs::show(dialogs::HELP_ID)
    }),
    action("Search names and arguments", "/", |_| {
        dom::focus(search::INPUT_ID)
    }),
    action("Next hit", "N", |app| search::go_to_hit(app, true)),
    action("Previous hit", "P", |app| search::go_to_hit(app, false)),
    action("Show only the hits, or all events", "O", |app| {
        app.arrangement.update(|now| now.only_hits ^= true)
    }),
    action("Filter tracks", "T", |_| dom::focus(timeline::FILTER_ID)),
    action("Zoom to the selection", "F", |app| app.zoom_to_selection()),
    action("Show the whole trace", "0", |app| {
        app.jump(|_| Viewport::of(app.bounds()))
    }),
    action("Back to the view before", "", |_| {
        drop(window().history().and_then(|history| history.back()))
    }),
    action("Forward to the next view", "", |_| {
        drop(window().history().and_then(|history| history.forward()))
    }),
    action("Select the parent", "ArrowUp", |app| {
        step(app, Step::Parent)
    }),
    action("Select the first child", "ArrowDown", |app| {
        step(app, Step::Child)
    }),
    action("Select the event before", "ArrowLeft", |app| {
        step(app, Step::Previous)
    }),
    action("Select the event after", "ArrowRight", |app| {
        step(app, Step::Next)
    }),
    action("Go to the waker, or back along a flow", "[", |app| {
        step(app, Step::Cause)
    }),
    action("Go forward along a flow", "]", |app| {
        step(app, Step::Effect)
    }),
    action("Make the event or the view the range", "R", select_range),
    action("Put down a marker", "M", add_marker),
    action("Clear the selection", "Escape", clear_selection),
    action("Collapse all tracks", "", |app| app.fold_all(true)),
    action("Expand all tracks", "", |app| app.fold_all(false)),
    action("Pin or unpin the selected event's track", "", |app| {
        _ = arrange_selected(app, |now, band| timeline::toggle_pin(now, &band.key))
    }),
    action("Hide the selected event's track", "", |app| {
        _ = arrange_selected(app, |now, band| _ = now.hidden.insert(band.id))
    }),
    action("Show the hidden tracks", "", |app| {
        app.arrangement.update(|now| now.hidden.clear())
    }),
    action("Reset the order and heights of tracks", "", reset_tracks),
    action("Unpin all tracks", "", |app| {
        app.arrangement
            .update(|arrangement| arrangement.pinned.clear())
    }),
    action("Switch dragging between pan and select", "V", |app| {
        set_drag_selects(app, !app.drag_selects.get_untracked())
    }),
    action("Colour by name", "", |app| {
        app.colouring.set(Colouring::Name)
    }),
    action("Colour by category", "", |app| {
        app.colouring.set(Colouring::Category)
    }),
    action("Colour by cname", "", |app| {
        app.colouring.set(Colouring::Cname)
    }),
    action("Show time from the start", "", |app| {
        app.time_base.set(TimeBase::Start)
    }),
    action("Show time on the trace's clock", "", |app| {
        app.time_base.set(TimeBase::Trace)
    }),
    action("Show time as UTC", "", |app| {
        app.time_base.set(TimeBase::Wall)
    }),
    action("Write SQL", ":", panel::sql::edit),
    action("Hide or show the tables", "Q", |app| {
        app.hides_tables.update(|hides| *hides ^= true)
    }),
    action(
        "Show the SQL's result as a track",
        "",
        panel::sql::show_as_track,
    ),
    action("Save a report of this view", "", saving::report),
    action("Switch between light and dark", "", switch_theme),
    action("Save the tracks as PNG", "", |app| _ = saving::picture(app)),
];

pub fn is_typing(event: &Event) -> bool {
    let target = event
        .target()
        .and_then(|target| target.dyn_into::<Element>().ok());
    target.is_some_and(|element| {
        element
            .closest("input:not([type=checkbox]), select, textarea, dialog")
            .is_ok_and(|found| found.is_some())
    })
}

fn chord(event: &KeyboardEvent) -> String {
    let key = if event.key().len() == 1 {
        event.key().to_uppercase()
    } else {
        event.key()
    };
    // AltGr, which some layouts need for brackets, may be reported as Ctrl and Alt.
    match (event.ctrl_key() || event.meta_key(), event.alt_key()) {
        (true, false) => format!("Ctrl+{key}"),
        (false, true) if key.starts_with(char::is_alphanumeric) => format!("Alt+{key}"),
        _ => key,
    }
}

pub fn bind_keys(app: App) {
    dom::listen(&window(), "keydown", move |event: &KeyboardEvent| {
        let chord = chord(event);
        let is_for_others = (is_typing(event) && !chord.starts_with("Ctrl+"))
            || (chord.starts_with("Arrow") && app.selected.with_untracked(Option::is_none))
            || (chord == "Escape"
                && document()
                    .query_selector(":popover-open")
                    .is_ok_and(|open| open.is_some()));
        if let Some(action) = ALL
            .iter()
            .find(|action| action.key == chord && !is_for_others && !event.default_prevented())
        {
            event.prevent_default();
            untrack(|| (action.run)(app));
        }
    });
}

fn step(app: App, step: Step) {
    if let Some(id) = app.selected.get_untracked() {
        app.go_to(Target::From(id, step));
    }
}

pub fn select_range(app: App) {
    let selected = app.scene.get_untracked().selected.map(|(span, _)| span);
    app.range.set(Some(Range {
        span: selected.unwrap_or(app.viewport.get_untracked().span()),
        bands: Vec::new(),
    }));
}

fn arrange_selected(app: App, change: impl FnOnce(&mut Arrangement, &Band)) -> Option<()> {
    let scene = app.scene.get_untracked();
    let (_, place) = scene.selected?;
    let mut bands = scene
        .bands
        .iter()
        .map(|(band, _)| band)
        .filter(|band| band.place.is_pinned == place.is_pinned);
    let band = bands.rfind(|band| band.place.top_px <= place.top_px)?;
    app.arrangement.update(|now| change(now, band));
    Some(())
}

pub fn reset_tracks(app: App) {
    app.arrangement
        .update(|now| (now.moves, now.heights) = Default::default());
}

fn add_marker(app: App) {
    let selected = app
        .scene
        .get_untracked()
        .selected
        .map(|(span, _)| span.start_ns);
    let ts_ns = selected.unwrap_or_else(|| app.time_at(app.anchor.get_untracked()));
    app.markers
        .update(|markers| markers.push((ts_ns, format!("Marker {}", markers.len() + 1))));
}

fn clear_selection(app: App) {
    if app.selected.get_untracked().is_none() && app.target.get_untracked().is_none() {
        app.range.set(None);
    }
    app.selected.set(None);
    app.target.set(None);
}

pub fn set_drag_selects(app: App, selects: bool) {
    dom::store("drag", if selects { "select" } else { "pan" });
    app.drag_selects.set(selects);
}

pub fn switch_theme(app: App) {
    let is_dark = app.theme.get_untracked() == Theme::Light;
    dom::store("theme", if is_dark { "dark" } else { "light" });
    app.theme
        .set(if is_dark { Theme::Dark } else { Theme::Light });
}
