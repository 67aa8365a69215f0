//! The command palette and the list of keys.

use std::sync::Arc;

use leptos::prelude::*;
use wasm_bindgen::JsCast;
use web_sys::{HtmlDialogElement, KeyboardEvent};

use super::dom::{self, icons};
use super::state::App;
use super::widgets::icon_button;
use super::{actions, panel, saving};

pub const PALETTE_ID: &str = "palette";
pub const HELP_ID: &str = "help";

const GESTURES: [(&str, &str); 11] = [
    ("Zoom", "Ctrl+wheel, pinch, W, S"),
    ("Pan", "Drag, sideways wheel, A, D"),
    ("Scroll the tracks", "Wheel"),
    ("Select a range on some tracks", "Shift+drag"),
    ("Select or measure a range on all", "Drag on the ruler"),
    ("Show details", "Click"),
    ("Zoom to an event", "Double-click"),
    ("Move a track", "Drag its title, or Alt+↑ ↓ on it"),
    ("Resize a track", "Drag its lower edge, or Shift+↑ ↓ on it"),
    ("Run the SQL", "Ctrl+Enter"),
    ("Back to the view before", "The browser's Back"),
];

fn dialog(id: &str) -> Option<HtmlDialogElement> {
    dom::by_id(id).map(JsCast::unchecked_into)
}

pub fn show(id: &str) {
    if let Some(dialog) = dialog(id) {
        // This fails only if the dialog is open already.
        let _ = dialog.show_modal();
    }
}

pub fn close(id: &str) {
    if let Some(dialog) = dialog(id) {
        dialog.close();
    }
}

fn key_name(key: &'static str) -> &'static str {
    match key {
        "ArrowUp" => "↑",
        "ArrowDown" => "↓",
        "ArrowLeft" => "←",
        "ArrowRight" => "→",
        _ => key,
    }
}

#[derive(Clone)]
struct Command {
    name: String,
    key: &'static str,
    run: Arc<dyn Fn() + Send + Sync>,
}

/// The commands whose names contain every word of `wanted`.
fn commands(app: App, wanted: &str) -> Vec<Command> {
    let mut all: Vec<Command> = Vec::new();
    let mut add = |name: String, key, run| all.push(Command { name, key, run });
    for action in actions::ALL {
        add(
            action.name.to_owned(),
            key_name(action.key),
            Arc::new(move || (action.run)(app)),
        );
    }
    if let Some(summary) = app.main.trace.summary() {
        for panel::Tab { name, title } in panel::tabs(&summary) {
            add(
                format!("Show the tab {title}"),
                "",
                Arc::new(move || app.shared.tabs.choose(name)),
            );
        }
        for format in saving::formats() {
            add(
                format!("Export as {}", format.about),
                "",
                Arc::new(move || app.saving.export(format, app.main.selection)),
            );
        }
    }
    all.retain(|command| {
        wanted
            .to_lowercase()
            .split_whitespace()
            .all(|word| command.name.to_lowercase().contains(word))
    });
    all
}

pub fn palette(app: App) -> impl IntoView {
    let wanted = RwSignal::new(String::new());
    let current = RwSignal::new(0);
    let run = move |index: usize| {
        let command = untrack(|| commands(app, &wanted.get()))
            .into_iter()
            .nth(index);
        close(PALETTE_ID);
        if let Some(command) = command {
            (command.run)();
        }
    };
    let on_key = move |event: KeyboardEvent| {
        let count = untrack(|| commands(app, &wanted.get())).len().max(1);
        match event.key().as_str() {
            "ArrowDown" => current.update(|index| *index = (*index + 1) % count),
            "ArrowUp" => current.update(|index| *index = (*index + count - 1) % count),
            "Enter" => run(current.get_untracked()),
            _ => return,
        }
        event.prevent_default();
        if let Some(item) = dom::by_id(&format!("command-{}", current.get_untracked())) {
            item.scroll_into_view_with_bool(false);
        }
    };
    let item = move |(index, command): (usize, Command)| {
        let is_current = move || (current.get() == index).to_string();
        view! {
            <li id=format!("command-{index}") role="option" aria-selected=is_current on:click=move |_| run(index)>
                {command.name}
                <kbd>{command.key}</kbd>
            </li>
        }
    };
    let want = move |text| {
        wanted.set(text);
        current.set(0);
    };
    view! {
        <dialog id=PALETTE_ID aria-label="Command palette" on:close=move |_: web_sys::Event| want(String::new())>
            <input
                role="combobox"
                placeholder="Type a command"
                aria-label="Command"
                aria-expanded="true"
                aria-controls="commands"
                aria-activedescendant=move || format!("command-{}", current.get())
                prop:value=wanted
                on:input=move |event| want(event_target_value(&event))
                on:keydown=on_key
            />
            <ul id="commands" role="listbox" aria-label="Commands" tabindex="0">
                {move || commands(app, &wanted.get()).into_iter().enumerate().map(item).collect_view()}
            </ul>
        </dialog>
    }
}

pub fn help() -> impl IntoView {
    let keys = actions::ALL
        .iter()
        .filter(|action| !action.key.is_empty())
        .map(|action| (action.name, key_name(action.key)));
    let lines = GESTURES
        .into_iter()
        .chain(keys)
        .map(|(what, how)| view! { <li>{what}<kbd>{how}</kbd></li> });
    view! {
        <dialog id=HELP_ID aria-label="Keys and gestures">
            <div class="row spread">
                <h2>"Keys and gestures"</h2>
                {icon_button("Close", icons::CLOSE, || close(HELP_ID))}
            </div>
            <ul>{lines.collect_view()}</ul>
        </dialog>
    }
}
