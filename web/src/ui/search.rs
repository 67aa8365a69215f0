//! The search, and its box in the toolbar.

use gloo_timers::callback::Timeout;
use leptos::prelude::*;
use tracewell::model::RowId;
use tracewell::table::format_count;
use tracewell_view::timeline::{EventFilter, Found, Search};
use web_sys::KeyboardEvent;

use super::dom::{self, icons};
use super::panel::EventList;
use super::state::{Drawing, Navigator, OpenTrace, Selection, Tracks};
use super::widgets::icon_button;
use crate::protocol::STOPPED;
use crate::protocol::requests::FindEvents;

pub const INPUT_ID: &str = "search";
const TYPING_PAUSE_MS: u32 = 120;

#[derive(Clone, Copy)]
pub struct Searching {
    trace: OpenTrace,
    drawing: Drawing,
    selection: Selection,
    search: RwSignal<Search>,
    found: RwSignal<Option<Found>>,
    /// The hit that was visited last, with its number among the hits.
    visited_hit: RwSignal<Option<(u64, RowId)>>,
}

impl Searching {
    pub fn new(trace: OpenTrace, drawing: Drawing, selection: Selection) -> Self {
        Self {
            trace,
            drawing,
            selection,
            search: RwSignal::default(),
            found: RwSignal::default(),
            visited_hit: RwSignal::default(),
        }
    }

    pub fn search(self) -> Search {
        self.search.get()
    }

    pub fn set_search(self, search: Search) {
        self.search.set(search);
    }

    pub fn set_visited_hit(self, hit: Option<(u64, RowId)>) {
        self.visited_hit.set(hit);
    }

    pub fn forget_hits(self) {
        self.found.set(None);
    }

    fn set_text(self, text: String) {
        self.search.update(|search| search.text = text);
    }

    fn set_found(self, found: Option<Found>) {
        self.visited_hit.set(None);
        // If there was no search and there is none now, nothing needs to be drawn again.
        if found.is_some() || self.found.get_untracked().is_some() {
            self.found.set(found);
            self.drawing.invalidate();
        }
    }

    /// "12 found", or "3 of 12" while a hit is selected.
    fn tally(self) -> String {
        let Some(found) = self.found.get() else {
            return String::new();
        };
        let mut count = format_count(found.count as i64);
        if !found.is_complete {
            count.push('+');
        }
        match self.visited_hit.get() {
            Some((number, id)) if self.selection.event() == Some(id) => {
                format!("{} of {count}", format_count(number as i64))
            }
            _ => format!("{count} found"),
        }
    }
}

pub fn search_box(
    searching: Searching,
    navigator: Navigator,
    tracks: Tracks,
    events: EventList,
) -> impl IntoView {
    let trouble = RwSignal::new(None::<String>);
    let is_busy = RwSignal::new(false);
    // True if the user pressed Enter before the hits were known.
    let steps_when_done = RwSignal::new(false);
    let finish = move |reply: Result<Option<Found>, String>| {
        searching.set_found(reply.clone().ok().flatten());
        trouble.try_set(reply.err());
        is_busy.try_set(false);
        if steps_when_done.try_update(std::mem::take) == Some(true) {
            navigator.go_to_hit(true);
        }
    };
    // Each keystroke drops the timeout of the one before, which cancels it.
    Effect::new(move |_: Option<Timeout>| {
        let search = searching.search();
        searching.trace.track();
        is_busy.set(!search.text.is_empty());
        Timeout::new(TYPING_PAUSE_MS, move || {
            searching.trace.try_ask(FindEvents(search), finish);
        })
    });
    let tally = move || match trouble.get() {
        _ if is_busy.get() => "…".to_owned(),
        Some(cause) if cause == STOPPED => "Stopped".to_owned(),
        Some(cause) if cause.starts_with("not a regular expression") => "Invalid".to_owned(),
        Some(_) => "Failed".to_owned(),
        None => searching.tally(),
    };
    let on_key = move |event: KeyboardEvent| match event.key().as_str() {
        "Enter" if is_busy.get_untracked() => steps_when_done.set(true),
        "Enter" => navigator.go_to_hit(!event.shift_key()),
        "Escape" => {
            searching.set_text(String::new());
            dom::focus(super::timeline::SCROLLER_ID);
        }
        _ => {}
    };
    let list = move |_| {
        events.list(EventFilter {
            search: searching.search.get_untracked(),
            ..EventFilter::default()
        });
    };
    view! {
        <div class="search" role="search">
            <input
                id=INPUT_ID
                type="search"
                placeholder="Search names and arguments"
                aria-label="Search names and arguments"
                autocomplete="off"
                spellcheck="false"
                prop:value=move || searching.search().text
                on:input=move |event| searching.set_text(event_target_value(&event))
                on:keydown=on_key
            />
            <output class="muted" title=trouble>{tally}</output>
            <span class="row" hidden=move || searching.found.get().is_none_or(|found| found.count == 0)>
                {icon_button("Previous hit", icons::UP, move || navigator.go_to_hit(false))}
                {icon_button("Next hit", icons::DOWN, move || navigator.go_to_hit(true))}
                <button
                    class="quiet"
                    title="Show only the hits"
                    aria-pressed=move || tracks.shows_only_hits().to_string()
                    on:click=move |_| tracks.toggle_only_hits()
                >
                    "Only"
                </button>
                <button class="quiet" title="List the hits in the Events tab" on:click=list>"List"</button>
            </span>
            <button
                class="quiet"
                title="Regular expression"
                aria-label="Regular expression"
                aria-pressed=move || searching.search.with(|search| search.is_regex.to_string())
                on:click=move |_| searching.search.update(|search| search.is_regex = !search.is_regex)
            >
                ".*"
            </button>
        </div>
    }
}
