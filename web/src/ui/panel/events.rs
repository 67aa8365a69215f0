//! The Events tab. Its filter applies while the trace is read, since the list holds only so many rows.

use leptos::prelude::*;
use tracewell::time::format_duration;
use tracewell_view::grid::{Shape, View};
use tracewell_view::timeline::{EventExtent, EventFilter};

use super::choices::Choices;
use super::table::{filter_box, table};
use crate::protocol::Subject;
use crate::ui::dom::icons;
use crate::ui::state::{Run, Tabs};
use crate::ui::widgets::icon_button;

/// Which events the tab lists.
#[derive(Clone, Copy)]
pub struct EventList {
    tabs: Tabs,
    filter: RwSignal<EventFilter>,
}

impl EventList {
    pub fn new(tabs: Tabs) -> Self {
        Self {
            tabs,
            filter: RwSignal::default(),
        }
    }

    /// Opens the tab on the events that pass `filter`.
    pub fn list(self, filter: EventFilter) {
        self.filter.set(filter);
        self.tabs.choose(super::EVENTS_TAB);
    }

    /// The text in the tab's filter box.
    pub fn text(self) -> String {
        self.filter.with(|filter| filter.search.text.clone())
    }

    pub fn set_text(self, text: String) {
        self.filter.update(|filter| filter.search.text = text);
    }

    pub fn clear(self) {
        self.filter.set(EventFilter::default());
    }
}

pub fn tab(run: Run, title: &'static str, choices: Choices) -> AnyView {
    let events = run.events;
    let text = Signal::derive(move || events.text());
    let controls = view! {
        {filter_box("Filter rows", text, move |text| events.set_text(text))}
        {move || chip(events)}
    };
    let subject = Signal::derive(move || {
        Subject::Events(EventFilter {
            extent: choices.view.with(extent_for),
            ..events.filter.get()
        })
    });
    table(run, title, subject, choices.view, controls.into_any())
}

/// Says so if only the events of one name are listed.
fn chip(events: EventList) -> Option<impl IntoView> {
    let filter = events.filter.get();
    filter.like?;
    let lasting = filter.durations.map(|durations| {
        format!(
            ", {} to {}",
            format_duration(durations.start_ns),
            format_duration(durations.end_ns)
        )
    });
    let clear = icon_button("List all events", icons::CLOSE, move || events.clear());
    Some(view! { <span class="chip">"One name" {lasting} {clear}</span> })
}

/// Which events have to be read for `view`. Sorting or grouping only the first ones would give a wrong answer.
fn extent_for(view: &View) -> EventExtent {
    let sort = view
        .sort
        .as_ref()
        .map(|(column, descends)| (column.as_str(), *descends));
    match (&view.shape, sort) {
        (Shape::Flat, None) => EventExtent::First,
        (Shape::Flat, Some(("dur_ns", true))) => EventExtent::Longest,
        _ => EventExtent::AllToArrange,
    }
}
