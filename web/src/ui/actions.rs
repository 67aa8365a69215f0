//! Everything that a key or the command palette can do.

use js_sys::Array;
use leptos::prelude::*;
use tracewell::timeline::{Colouring, Step, Target, Theme, Viewport};
use wasm_bindgen::prelude::*;
use web_sys::{Blob, Element, Event, HtmlCanvasElement, KeyboardEvent};

use super::opening::Purpose;
use super::state::App;
use super::{dialogs, dom, intake, search, timeline};
use crate::protocol::{Range, Request};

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
    action("Open files", "Ctrl+O", |app| intake::pick(app, "pick-files", Purpose::Replace)),
    action("Open a folder", "", |app| intake::pick(app, "pick-folder", Purpose::Replace)),
    action("Add files to this trace", "", |app| intake::pick(app, "pick-files", Purpose::Add)),
    action("Add a folder to this trace", "", |app| intake::pick(app, "pick-folder", Purpose::Add)),
    action("Command palette", "Ctrl+K", |_| dialogs::show(dialogs::PALETTE_ID)),
    action("Keys and gestures", "?", |_| dialogs::show(dialogs::HELP_ID)),
    action("Search names and arguments", "/", |_| dom::focus(search::INPUT_ID)),
    action("Next hit", "N", |app| search::go_to_hit(app, true)),
    action("Previous hit", "P", |app| search::go_to_hit(app, false)),
    action("Filter tracks", "T", |_| dom::focus(timeline::FILTER_ID)),
    action("Zoom to the selection", "F", |app| app.zoom_to_selection()),
    action("Show the whole trace", "0", |app| app.jump(|_| Viewport::of(app.bounds()))),
    action("Back to the view before", "", |_| drop(window().history().and_then(|history| history.back()))),
    action("Forward to the next view", "", |_| drop(window().history().and_then(|history| history.forward()))),
    action("Select the parent", "ArrowUp", |app| step(app, Step::Parent)),
    action("Select the first child", "ArrowDown", |app| step(app, Step::Child)),
    action("Select the event before", "ArrowLeft", |app| step(app, Step::Previous)),
    action("Select the event after", "ArrowRight", |app| step(app, Step::Next)),
    action("Go to the waker, or back along a flow", "[", |app| step(app, Step::Cause)),
    action("Go forward along a flow", "]", |app| step(app, Step::Effect)),
    action("Make the event or the view the range", "R", select_range),
    action("Put down a marker", "M", add_marker),
    action("Clear the selection", "Escape", clear_selection),
    action("Collapse all tracks", "", |app| app.fold_all(true)),
    action("Expand all tracks", "", |app| app.fold_all(false)),
    action("Unpin all tracks", "", |app| app.arrangement.update(|arrangement| arrangement.pinned.clear())),
    action("Switch dragging between pan and select", "V", |app| {
        set_drag_selects(app, !app.drag_selects.get_untracked())
    }),
    action("Colour by name", "", |app| app.colouring.set(Colouring::Name)),
    action("Colour by category", "", |app| app.colouring.set(Colouring::Category)),
    action("Switch between light and dark", "", switch_theme),
    action("Save the tracks as PNG", "", |app| _ = save_picture(app)),
];

pub fn is_typing(event: &Event) -> bool {
    let target = event.target().and_then(|target| target.dyn_into::<Element>().ok());
    target.is_some_and(|element| {
        element.closest("input:not([type=checkbox]), select, textarea, dialog").is_ok_and(|found| found.is_some())
    })
}

fn chord(event: &KeyboardEvent) -> String {
    let key = if event.key().len() == 1 { event.key().to_uppercase() } else { event.key() };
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
            || (chord == "Escape" && document().query_selector(":popover-open").is_ok_and(|open| open.is_some()));
        if let Some(action) =
            ALL.iter().find(|action| action.key == chord && !is_for_others && !event.default_prevented())
        {
            event.prevent_default();
            untrack(|| (action.run)(app));
        }
    });
}

fn step(app: App, step: Step) {
    app.selected.get_untracked().inspect(|&id| app.go_to(Target::From(id, step)));
}

pub fn select_range(app: App) {
    let selected = app.scene.get_untracked().selected.map(|(span, _)| span);
    app.range.set(Some(Range { span: selected.unwrap_or(app.viewport.get_untracked().span()), bands: Vec::new() }));
}

fn add_marker(app: App) {
    let selected = app.scene.get_untracked().selected.map(|(span, _)| span.start_ns);
    let ts_ns = selected.unwrap_or_else(|| app.time_at(app.anchor.get_untracked()));
    app.markers.update(|markers| markers.push((ts_ns, format!("Marker {}", markers.len() + 1))));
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
    app.theme.set(if is_dark { Theme::Dark } else { Theme::Light });
}

/// The name of the first open file, with another ending.
pub fn file_name(app: App, ending: &str) -> String {
    let title = app.title.get_untracked();
    let name = title.split(['.', ' ']).next();
    format!("{}{ending}", name.filter(|name| !name.is_empty()).unwrap_or("trace"))
}

pub fn save_picture(app: App) -> Option<()> {
    let picture: HtmlCanvasElement = timeline::picture(app)?;
    let save = Closure::once_into_js(move |blob: Blob| _ = dom::save(&file_name(app, ".png"), &blob));
    picture.to_blob(save.unchecked_ref()).ok()
}

/// Of the selected range, if there is one.
pub fn export(app: App, exporter: &'static tracewell::export::Exporter) -> Option<()> {
    let request = Request::Export(exporter.name.to_owned(), app.range.get_untracked().map(|range| range.span));
    let name = file_name(app, exporter.extensions.first().unwrap_or(&""));
    app.notice.set(Some(format!("Writing {name}…")));
    app.client()?.exchange(request, &Array::new(), move |reply: Result<Vec<String>, String>, blobs| {
        app.notice.set(
            reply
                .as_ref()
                .ok()
                .filter(|left_out| !left_out.is_empty())
                .map(|left_out| format!("{name}: {}", left_out.join(" "))),
        );
        match reply {
            Ok(_) => _ = dom::save(&name, blobs.get(0).unchecked_ref()),
            Err(message) => app.fail(format!("{name}: {message}")),
        }
    });
    Some(())
}
