//! The SQL tab, and the loading of the results that are shown as tracks.

use std::collections::BTreeSet;

use js_sys::Array;
use leptos::prelude::*;
use tracewell::analysis::{self, Analysis};
use tracewell::export::relational::{Relation, TABLES, answers};
use web_sys::KeyboardEvent;

use super::choices::Choices;
use super::table;
use crate::protocol::{Request, STOPPED, Subject};
use crate::ui::dom;
use crate::ui::state::App;

const EDITOR_ID: &str = "sql-editor";
const EXAMPLE: &str =
    "select name, ts_ns, dur_ns, thread_id\nfrom slices order by dur_ns desc limit 20";

pub fn tab(app: App, title: &'static str, choices: Choices) -> AnyView {
    app.finish_without_timeline();
    let draft = app.sql_draft;
    let runs = app.sql_runs;
    let stop = move || {
        app.querier.stop();
        app.sql.set(String::new());
    };
    let run = move || {
        if untrack(|| app.querier.is_busy()) {
            stop();
        }
        if draft.with_untracked(|draft| draft.trim().is_empty()) {
            draft.set(EXAMPLE.to_owned());
        }
        choices.view.set(Default::default());
        runs.update(|runs| *runs += 1);
        app.sql.set(draft.get_untracked());
    };
    let on_key = move |event: KeyboardEvent| {
        if event.key() == "Enter" && (event.ctrl_key() || event.meta_key()) {
            event.prevent_default();
            run();
        }
    };
    let has_query = Memo::new(move |_| app.sql.with(|sql| !sql.is_empty()));
    let answer = move || {
        if !has_query.get() {
            return schema(move |sql| {
                draft.set(sql);
                run();
                dom::focus(EDITOR_ID);
            });
        }
        let subject = Signal::derive(move || Subject::Sql {
            text: app.sql.get(),
            run: runs.get(),
        });
        untrack(|| table::table(app, title, subject, choices.view, choices.row_filter()))
    };
    let has_timeline = app.own_span().is_some();
    view! {
        <div class="sql">
            <div class="editor">
                <textarea
                    id=EDITOR_ID
                    aria-label="SQL"
                    placeholder=EXAMPLE
                    spellcheck="false"
                    autocapitalize="off"
                    prop:value=draft
                    on:input=move |event| draft.set(event_target_value(&event))
                    on:keydown=on_key
                />
                <div class="row">
                    <button class="primary" title="Ctrl+Enter" on:click=move |_| run()>"Run"</button>
                    <button
                        title="Draw the rows by their ts_ns, and dur_ns or value"
                        hidden=!has_timeline
                        disabled=move || draft.with(|draft| draft.trim().is_empty())
                        on:click=move |_| show_as_track(app)
                    >
                        "Show as track"
                    </button>
                    <button class="quiet" hidden=move || !has_query.get() || app.querier.is_busy() on:click=move |_| app.sql.set(String::new())>"Tables"</button>
                    <button hidden=move || !app.querier.is_busy() on:click=move |_| stop()>"Stop"</button>
                </div>
            </div>
            <div class="tab-content">{answer}</div>
        </div>
    }
    .into_any()
}

fn schema(run: impl Fn(String) + Copy + 'static) -> AnyView {
    let table = move |table: &'static Relation| {
        let columns: Vec<_> = table.columns.iter().map(|&(name, _)| name).collect();
        let show = move |_| run(format!("select * from {} limit 100", table.name));
        view! { <dt><button class="link" on:click=show>{table.name}</button></dt><dd class="muted">{columns.join(", ")}</dd> }
    };
    let table_of_analysis = move |analysis: &'static Analysis| {
        let name = answers::table_name(analysis);
        let sql = format!("select * from {name} limit 100");
        let show = move |_| run(sql.clone());
        view! { <dt class="analysis"><button class="link" on:click=show>{name}</button></dt><dd class="muted">{analysis.about}</dd> }
    };
    view! {
        <dl class="schema" aria-label="Tables and their columns">
            {TABLES.iter().map(table).collect_view()}
            {analysis::ALL.iter().map(table_of_analysis).collect_view()}
        </dl>
    }
    .into_any()
}

pub fn edit(app: App) {
    app.tab.set(super::SQL_TAB.to_owned());
    request_animation_frame(|| dom::focus(EDITOR_ID));
}

pub fn show_as_track(app: App) {
    let sql = app.sql_draft.get_untracked();
    if !sql.trim().is_empty()
        && app
            .arrangement
            .with_untracked(|now| !now.queries.contains(&sql))
    {
        app.error.set(None);
        app.arrangement.update(|now| now.queries.push(sql));
    }
}

/// One at a time: the querying worker makes a small trace of each, and the drawing worker opens it.
pub fn load_tracks(app: App) {
    let loaded = RwSignal::new(BTreeSet::new());
    let is_loading = RwSignal::new(false);
    let wanted = Memo::new(move |_| app.arrangement.with(|now| now.queries.clone()));
    dom::effect(move || {
        let sql = wanted
            .get()
            .into_iter()
            .find(|sql| loaded.with(|loaded| !loaded.contains(sql)))?;
        if is_loading.get() {
            return None;
        }
        is_loading.set(true);
        let request = Request::ResultTrack(sql.clone());
        let addition = Request::AddTrack(sql.clone());
        let finish = move |outcome: Result<(), String>| {
            if is_loading.try_set(false).is_some() {
                return;
            }
            let Err(message) = outcome else {
                loaded.update(|loaded| _ = loaded.insert(sql));
                return app.found.notify();
            };
            app.arrangement
                .update(|now| now.queries.retain(|other| *other != sql));
            if message != STOPPED {
                app.fail(format!("The query's track: {message}"));
            }
        };
        app.querier.exchange(
            app,
            request,
            app.host.sql_module(),
            move |made: Result<(), String>, twl: Array| match app.client().filter(|_| made.is_ok())
            {
                Some(client) => client.exchange(addition, &twl, |added, _| finish(added)),
                None => finish(made),
            },
        );
        Some(())
    });
}
