//! Below the timeline: a tab for each question, and the details of the selected event.

mod changes;
mod chart;
mod choices;
mod details;
mod files;
mod grid;
mod settings;
pub mod sql;
mod table;

use std::sync::Arc;

use leptos::prelude::*;
use tracewell::analysis;
use tracewell::model::State;
use tracewell::time::format_duration;
use tracewell_view::timeline::Ink;
use web_sys::{KeyboardEvent, PointerEvent};

use super::dom::{self, icons, percent};
use super::state::App;
use super::widgets::icon_button;
use crate::protocol::Summary;
pub use changes::CHANGES_TAB;
pub use choices::TabChoices;

pub const EVENTS_TAB: &str = "events";
const FLAME_TAB: &str = "flame";
const SQL_TAB: &str = "sql";
pub const FILES_TAB: &str = "files";

/// Their names and titles.
pub fn tabs(summary: &Summary) -> Vec<(&'static str, &'static str)> {
    let analyses = summary
        .analyses
        .iter()
        .filter_map(|name| analysis::find(name))
        .map(|found| (found.name, found.title));
    let own = [
        (FLAME_TAB, "Flame graph", !summary.measures.is_empty()),
        (EVENTS_TAB, "Events", summary.has_events),
        (FILES_TAB, "Files", true),
        (SQL_TAB, "SQL", true),
    ];
    analyses
        .chain(
            own.into_iter()
                .filter_map(|(name, title, applies)| applies.then_some((name, title))),
        )
        .collect()
}

/// The first stands in for one that the trace does not have.
pub fn open_tab(app: App) -> &'static str {
    let tabs = [
        changes::tabs(app),
        app.summary
            .with(|summary| summary.as_deref().map(tabs))
            .unwrap_or_default(),
    ]
    .concat();
    tabs.iter()
        .find(|(name, _)| app.tab.with(|tab| tab == name))
        .or(tabs.first())
        .map_or("", |&(name, _)| name)
}

pub fn panel(app: App, summary: Arc<Summary>) -> impl IntoView {
    sql::load_tracks(app);
    let tabs = StoredValue::new([changes::tabs(app), tabs(&summary)].concat());
    let current = Memo::new(move |_| {
        tabs.with_value(|tabs| {
            tabs.iter()
                .position(|(name, _)| app.tab.with(|tab| tab == name))
                .unwrap_or(0)
        })
    });
    let choose = move |index: usize| {
        let (name, _) = tabs.with_value(|tabs| tabs[index % tabs.len()]);
        app.tab.set(name.to_owned());
        dom::focus(&format!("tab-{name}"));
    };
    let on_key = move |event: KeyboardEvent| {
        match event.key().as_str() {
            "ArrowRight" => choose(current.get_untracked() + 1),
            "ArrowLeft" => choose(current.get_untracked() + tabs.with_value(Vec::len) - 1),
            _ => return,
        }
        event.prevent_default();
    };
    let tab = move |(index, (name, title)): (usize, (&'static str, &'static str))| {
        view! {
            <button
                id=format!("tab-{name}")
                role="tab"
                title=analysis::find(name).map(|found| found.about)
                aria-selected=move || (current.get() == index).to_string()
                tabindex=move || if current.get() == index { 0 } else { -1 }
                on:click=move |_| choose(index)
                on:keydown=on_key
            >
                {title}
            </button>
        }
    };
    let has_timeline = summary.span.is_some();
    let has_states = summary.has_states;
    let content = move || {
        let (name, title) = tabs.with_value(|tabs| tabs[current.get()]);
        let choices = app.choices.of(name).unwrap_or_default();
        untrack(|| match analysis::find(name) {
            Some(found) if found.presentation == analysis::Presentation::HeatMap => {
                chart::heat_map(app, found, choices)
            }
            Some(found) => table::of_analysis(app, found, choices, ().into_any()),
            None if name == CHANGES_TAB => changes::changes(app, choices),
            None if name == changes::FLAME_CHANGES_TAB => changes::flame_changes(app),
            None if name == FLAME_TAB => chart::flame_graph(app, &summary.measures),
            None if name == EVENTS_TAB => table::of_events(app, title, choices),
            None if name == SQL_TAB => sql::tab(app, title, choices),
            None => files::files(app, &summary),
        })
    };

    let share = RwSignal::new(
        dom::stored("panel")
            .and_then(|share| share.parse().ok())
            .unwrap_or(0.36),
    );
    let hides_tables = app.sides()[1].hides_tables;
    // Whatever asks for a tab wants to see it.
    Effect::watch(
        move || (app.tab.track(), share.track()),
        move |_, _, _| hides_tables.set(false),
        false,
    );
    let is_hidden = move || has_timeline && hides_tables.get();
    let height = move || {
        percent(if is_hidden() {
            0.0
        } else if has_timeline {
            share.get()
        } else {
            1.0
        })
    };
    let legend = State::ALL
        .map(|state| view! { <span>{app.swatch(Ink::of_state(state))}{state.name()}</span> });
    view! {
        <section class="panel" aria-label="Tables" style:height=height>
            {has_timeline.then(|| splitter(share))}
            <div class="tabs">
                <div role="tablist" aria-label="Questions">{tabs.get_value().into_iter().enumerate().map(tab).collect_view()}</div>
                {move || range_chip(app)}
                <span class="legend muted">{has_states.then_some(legend)}</span>
            </div>
            <div class="panes" hidden=is_hidden>
                <div class="tab-content" role="tabpanel" aria-label=move || tabs.with_value(|tabs| tabs[current.get()].1)>{content}</div>
                {details::details(app)}
            </div>
        </section>
    }
}

fn range_chip(app: App) -> Option<impl IntoView> {
    let range = app.range.get()?;
    let tracks = match range.bands.len() {
        0 => String::new(),
        1 => " of 1 track".to_owned(),
        count => format!(" of {count} tracks"),
    };
    let ends = [range.span.start_ns, range.span.end_ns].map(tracewell::time::format_seconds);
    Some(view! {
        <span class="chip" title=format!("--begin {} --end {}", ends[0], ends[1])>
            {format!("Only {}{tracks}", format_duration(range.span.duration_ns()))}
            {icon_button("Clear the range", icons::CLOSE, move || app.range.set(None))}
        </span>
    })
}

fn splitter(share: RwSignal<f64>) -> impl IntoView {
    let resize = move |to: f64| {
        share.set(to.clamp(0.05, 0.85));
        dom::store("panel", &share.get_untracked().to_string());
    };
    let follow = move |event: PointerEvent| {
        if let Some(main) = document()
            .query_selector("main")
            .ok()
            .flatten()
            .filter(|_| event.buttons() == 1)
        {
            resize(1.0 - dom::place_on(&main, &event).1 / f64::from(main.client_height()));
        }
    };
    let on_key = move |event: KeyboardEvent| {
        match event.key().as_str() {
            "ArrowUp" => resize(share.get_untracked() + 0.05),
            "ArrowDown" => resize(share.get_untracked() - 0.05),
            _ => return,
        }
        event.prevent_default();
    };
    view! {
        <div
            class="splitter"
            role="separator"
            tabindex="0"
            aria-label="Height of the tables"
            aria-valuenow=move || (share.get() * 100.0).round()
            on:pointerdown=|event| dom::capture(&event)
            on:pointermove=follow
            on:keydown=on_key
        />
    }
}
