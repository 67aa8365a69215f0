//! The search box.

use gloo_timers::callback::Timeout;
use leptos::prelude::*;
use tracewell::model::RowId;
use tracewell::table::format_count;
use tracewell_view::timeline::{EventFilter, Found, Target};
use web_sys::KeyboardEvent;

use super::dom::{self, icons};
use super::state::App;
use super::widgets::icon_button;
use crate::protocol::{Request, STOPPED};

pub const INPUT_ID: &str = "search";
const TYPING_PAUSE_MS: u32 = 120;

pub fn go_to_hit(app: App, is_forward: bool) {
    let request = Request::NextHit {
        from: app.selected.get_untracked(),
        ts_ns: app.time_at(0.0),
        is_forward,
    };
    app.ask(request, move |hit: Option<(u64, RowId)>| {
        app.hit.set(hit);
        if let Some((_, id)) = hit {
            app.go_to(Target::Event(id));
        }
    });
}

pub fn search_box(app: App) -> impl IntoView {
    let trouble = RwSignal::new(None::<String>);
    let is_busy = RwSignal::new(false);
    let steps_when_done = RwSignal::new(false);
    Effect::new(move |_: Option<Timeout>| {
        let search = app.search.get();
        app.summary.track();
        is_busy.set(!search.text.is_empty());
        Timeout::new(TYPING_PAUSE_MS, move || {
            app.try_ask(
                Request::Search(search),
                move |reply: Result<Option<Found>, String>| {
                    app.hit.set(None);
                    app.found.maybe_update(|found| {
                        std::mem::replace(found, reply.clone().ok().flatten())
                            .or(*found)
                            .is_some()
                    });
                    trouble.try_set(reply.err());
                    is_busy.try_set(false);
                    if steps_when_done.try_update(std::mem::take) == Some(true) {
                        go_to_hit(app, true);
                    }
                },
            );
        })
    });
    let tally = move || match (trouble.get(), app.found.get()) {
        _ if is_busy.get() => "…".to_owned(),
        (Some(cause), _) if cause == STOPPED => "Stopped".to_owned(),
        (Some(cause), _) if cause.starts_with("not a regular expression") => "Invalid".to_owned(),
        (Some(_), _) => "Failed".to_owned(),
        (_, None) => String::new(),
        (_, Some(Found { count, is_complete })) => {
            let count = format!(
                "{}{}",
                format_count(count as i64),
                if is_complete { "" } else { "+" }
            );
            let at = app
                .hit
                .get()
                .filter(|&(_, id)| app.selected.get() == Some(id));
            at.map_or(format!("{count} found"), |(number, _)| {
                format!("{} of {count}", format_count(number as i64))
            })
        }
    };
    let on_key = move |event: KeyboardEvent| match event.key().as_str() {
        "Enter" if is_busy.get_untracked() => steps_when_done.set(true),
        "Enter" => go_to_hit(app, !event.shift_key()),
        "Escape" => {
            app.search.update(|search| search.text.clear());
            dom::focus(super::timeline::SCROLLER_ID);
        }
        _ => {}
    };
    let list = move |_| {
        app.event_filter.set(EventFilter {
            search: app.search.get_untracked(),
            ..EventFilter::default()
        });
        app.tab.set(super::panel::EVENTS_TAB.to_owned());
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
                prop:value=move || app.search.with(|search| search.text.clone())
                on:input=move |event| app.search.update(|search| search.text = event_target_value(&event))
                on:keydown=on_key
            />
            <output class="muted" title=trouble>{tally}</output>
            <span class="row" hidden=move || app.found.get().is_none_or(|found| found.count == 0)>
                {icon_button("Previous hit", icons::UP, move || go_to_hit(app, false))}
                {icon_button("Next hit", icons::DOWN, move || go_to_hit(app, true))}
                <button
                    class="quiet"
                    title="Show only the hits"
                    aria-pressed=move || app.arrangement.with(|now| now.only_hits.to_string())
                    on:click=move |_| app.arrangement.update(|now| now.only_hits ^= true)
                >
                    "Only"
                </button>
                <button class="quiet" title="List the hits in the Events tab" on:click=list>"List"</button>
            </span>
            <button
                class="quiet"
                title="Regular expression"
                aria-label="Regular expression"
                aria-pressed=move || app.search.with(|search| search.is_regex.to_string())
                on:click=move |_| app.search.update(|search| search.is_regex = !search.is_regex)
            >
                ".*"
            </button>
        </div>
    }
}
