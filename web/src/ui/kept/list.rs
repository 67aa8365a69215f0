//! The list of what is kept, with its Delete buttons. It is on the empty page, and in a dialog while a trace is open.

use leptos::{prelude::*, task::spawn_local};

use super::{Deletion, Kept, copies, pins};
use crate::ui::dom::{icons, listen};
use crate::ui::opening::Opener;
use crate::ui::state::{Messages, OpenTrace};
use crate::ui::widgets::icon_button;
use crate::ui::{dialogs, fragment};

const DIALOG_ID: &str = "kept";
const HEADING: &str = "Kept in this browser";

/// All that is kept under one title.
#[derive(Clone, PartialEq)]
struct Entry {
    title: String,
    has_copy: bool,
    pinned_tracks: Vec<String>,
}

/// The copies come first, from the newest to the oldest.
async fn read_entries() -> Vec<Entry> {
    let with_copy = |title| Entry {
        title,
        has_copy: true,
        pinned_tracks: Vec::new(),
    };
    let mut entries: Vec<Entry> = copies::titles().await.into_iter().map(with_copy).collect();
    for pin in pins::read() {
        match entries
            .iter_mut()
            .find(|entry| entry.title == pin.trace_title)
        {
            Some(entry) => entry.pinned_tracks.push(pin.track),
            None => entries.push(Entry {
                title: pin.trace_title,
                has_copy: false,
                pinned_tracks: vec![pin.track],
            }),
        }
    }
    entries
}

impl Kept {
    pub fn show_dialog(self) {
        self.changes.notify();
        self.shows_dialog.set(true);
        dialogs::show(DIALOG_ID);
    }
}

/// Shows what is kept, and lets the user open or delete it.
#[derive(Clone, Copy)]
pub struct Shelf {
    kept: Kept,
    trace: OpenTrace,
    opener: Opener,
    messages: Messages,
}

impl Shelf {
    pub fn new(kept: Kept, trace: OpenTrace, opener: Opener, messages: Messages) -> Self {
        Self {
            kept,
            trace,
            opener,
            messages,
        }
    }

    /// The entries, read again whenever they may have changed.
    fn entries(self) -> Memo<Vec<Entry>> {
        let entries = RwSignal::new(Vec::new());
        Effect::new(move || {
            self.kept.changes.track();
            if self.kept.has_list() {
                spawn_local(async move {
                    entries.try_set(read_entries().await);
                });
            }
        });
        Memo::new(move |_| entries.get())
    }

    /// For the empty page.
    pub fn list(self) -> impl IntoView {
        let entries = self.entries();
        move || {
            (!entries.with(Vec::is_empty))
                .then(|| view! { <h3>{HEADING}</h3> {self.rows(entries.get())} })
        }
    }

    pub fn dialog(self) -> impl IntoView {
        // Another tab may have kept or deleted something meanwhile.
        listen(&window(), "focus", move |_: &web_sys::Event| {
            self.kept.changes.notify();
        });
        let entries = self.entries();
        let content = move || {
            if !self.kept.has_list() {
                view! { <p class="muted">"This page keeps no copies of traces, and no pins."</p> }
                    .into_any()
            } else if entries.with(Vec::is_empty) {
                view! { <p class="muted">"No copies of traces are kept, and no pins."</p> }
                    .into_any()
            } else {
                self.rows(entries.get())
            }
        };
        view! {
            <dialog id=DIALOG_ID aria-label=HEADING on:close=move |_: web_sys::Event| self.kept.shows_dialog.set(false)>
                <div class="row spread">
                    <h2>{HEADING}</h2>
                    {icon_button("Close", icons::CLOSE, || dialogs::close(DIALOG_ID))}
                </div>
                {move || self.kept.shows_dialog.get().then(content)}
            </dialog>
        }
    }

    fn rows(self, entries: Vec<Entry>) -> AnyView {
        view! {
            <div class="kept">
                <ul>{entries.into_iter().map(|entry| self.row(entry)).collect_view()}</ul>
                <p class="row spread">
                    <span class="muted">"Copies are not masked. Deleting one leaves your own file alone."</span>
                    <button on:click=move |_| self.delete(Deletion::All)>"Delete all"</button>
                </p>
            </div>
        }
        .into_any()
    }

    fn row(self, entry: Entry) -> impl IntoView {
        let Entry {
            title,
            has_copy,
            pinned_tracks,
        } = entry;
        let label = if title.is_empty() {
            "Earlier traces".to_owned()
        } else {
            title.clone()
        };
        let contents = match (has_copy, pinned_tracks.len()) {
            (true, 0) => "a copy".to_owned(),
            (true, 1) => "a copy and 1 pin".to_owned(),
            (true, count) => format!("a copy and {count} pins"),
            (false, 1) => "1 pin".to_owned(),
            (false, count) => format!("{count} pins"),
        };
        let name = if has_copy {
            let title = title.clone();
            let reopen = move |_| {
                dialogs::close(DIALOG_ID);
                self.kept.reopen(title.clone(), self.opener, self.messages);
            };
            view! { <button class="link" on:click=reopen>{label.clone()}</button> }.into_any()
        } else {
            view! { <span>{label.clone()}</span> }.into_any()
        };
        view! {
            <li>
                {name}
                <span class="muted" title=pinned_tracks.join("\n")>{contents}</span>
                <button aria-label=format!("Delete {label}") on:click=move |_| self.delete(Deletion::One(title.clone()))>
                    "Delete"
                </button>
            </li>
        }
    }

    fn delete(self, deletion: Deletion) {
        self.kept.delete(deletion);
        // The address may still hold the pins, notes and search of a trace that is no longer open.
        if !untrack(|| self.trace.is_open()) {
            fragment::clear();
        }
    }
}
